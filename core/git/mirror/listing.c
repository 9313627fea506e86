#include "git/mirror/internal.h"

/* git is silent until it has the whole list. With a stored copy to fall back on, less patience will do. */
enum { SHORT_SECONDS = 20, LONG_SECONDS = 60 };

static bool is_hex(const char *name, size_t least)
{
    size_t length = name ? strspn(name, "0123456789abcdefABCDEF") : 0;
    return length >= least && length <= GIT_OID_HEXSZ && !name[length];
}

bool wf_git_is_id(const char *name)
{
    return is_hex(name, GIT_OID_HEXSZ);
}

bool wf_git_is_ref_name(const char *name)
{
    for (const char *c = name; *c; c++)
        if ((unsigned char)*c <= ' ' || strchr("~^:?*[\\\x7f", *c))
            return false;
    return *name && !strchr("-/.", *name) && !strstr(name, "..") && !strstr(name, "//") &&
           !strstr(name, "/.") && !strstr(name, "@{") && !wf_ends_with(name, "/") &&
           !wf_ends_with(name, ".lock");
}

bool wf_is_branch_or_tag(const char *ref)
{
    return wf_starts_with(ref, "refs/heads/") || wf_starts_with(ref, "refs/tags/");
}

/* A server may have 100,000 refs for pull requests, so those are asked for one at a time. */
static const char *special_ref(const wf_mirror_request *g)
{
    const char *ref = g->options->ref;
    return ref && wf_starts_with(ref, "refs/") && !wf_is_branch_or_tag(ref) ? ref : NULL;
}

static const wf_value *parse_listing(wf_arena *arena, wf_span text)
{
    wf_value *listing = wf_object(arena), *refs = wf_map(arena);
    double now = (double)wf_wall_time();
    for (wf_span line, first; wf_split(&text, '\n', &line);) {
        if (!wf_split(&line, '\t', &first))
            continue;
        const char *id = wf_strndup(arena, first.ptr, first.len),
                   *name = wf_strndup(arena, line.ptr, line.len);
        if (wf_starts_with(id, "ref: ") && wf_streq(name, "HEAD") && wf_git_is_ref_name(id + strlen("ref: ")))
            wf_set_text(arena, listing, "head", id + strlen("ref: "));
        if (!wf_git_is_id(id) || !wf_git_is_ref_name(name))
            continue;
        wf_value *entry = wf_object(arena);
        wf_set_text(arena, entry, "id", id);
        wf_set_number(arena, entry, "checked", now);
        wf_set(arena, refs, name, entry);
    }
    wf_set(arena, listing, "refs", refs);
    return listing;
}

/* git sends only --heads and --tags on to the server as a filter, and HEAD is neither. */
int wf_listing_ask(wf_mirror_request *g)
{
    wf_git_call call = wf_mirror_call(g->arena, g->mirrors, g->options);
    call.folder = NULL;
    call.failure = &g->failure;
    call.quiet_seconds = g->record ? SHORT_SECONDS : LONG_SECONDS;
    WF_AUTO_BUF wf_buf text = {0};
    const char *url = g->options->address.url;
    const char *const all[] = {"ls-remote",    "--symref",    "--",           url, "HEAD",
                               "refs/heads/*", "refs/tags/*", special_ref(g), NULL};
    const char *const usual[] = {"ls-remote", "--heads", "--tags", "--", url, NULL};
    bool narrow = g->options->ref && !special_ref(g);
    WF_TRY(wf_git_run(&text, &call, narrow ? usual : all, g->err));
    g->listing = parse_listing(g->arena, wf_span_of(wf_buf_text(&text)));
    return WF_OK;
}

bool wf_listing_resolve(wf_mirror_request *g)
{
    const char *name = g->options->ref, *head = wf_get_text(g->listing, "head");
    const char *branch = name ? wf_format(g->arena, "refs/heads/%s", name) : NULL;
    const char *tag = name ? wf_format(g->arena, "refs/tags/%s", name) : NULL;
    const char *candidates[] = {!name                           ? head
                                : wf_starts_with(name, "refs/") ? name
                                                                : NULL,
                                g->options->tags_first ? tag : branch, g->options->tags_first ? branch : tag,
                                name ? NULL : "HEAD"};
    g->ref = NULL;
    g->id = wf_git_is_id(name) ? name : NULL;
    for (size_t i = 0; i < WF_COUNT(candidates) && !g->id; i++) {
        const wf_value *entry =
            candidates[i] ? wf_value_get(wf_value_get(g->listing, "refs"), candidates[i]) : NULL;
        if (wf_git_is_id(wf_get_text(entry, "id"))) {
            g->ref = candidates[i];
            g->id = wf_get_text(entry, "id");
        }
    }
    if (!g->id && is_hex(name, 7))
        g->id = name;
    return g->id;
}

wf_value *wf_listing_wanted(const wf_mirror_request *g, bool everything)
{
    wf_value *refs = wf_map(g->arena);
    WF_EACH(entry, wf_value_get(g->listing, "refs")) {
        if ((everything && wf_is_branch_or_tag(entry->key)) || wf_streq(entry->key, g->ref))
            wf_set(g->arena, refs, entry->key, wf_value_get(entry->value, "id"));
    }
    return refs;
}

int wf_listing_lacks(const wf_mirror_request *g)
{
    wf_nearest nearest = {.name = g->options->ref};
    if (!nearest.name)
        return wf_fail(g->err, WF_ENOTFOUND, "it has no default branch");
    WF_EACH(entry, wf_value_get(g->listing, "refs")) {
        if (wf_is_branch_or_tag(entry->key))
            wf_nearest_offer(&nearest, strchr(entry->key + strlen("refs/"), '/') + 1);
    }
    return wf_fail(g->err, WF_ENOTFOUND, "it has no branch, tag or commit '%s'%s", nearest.name,
                   wf_nearest_hint(&nearest, g->arena));
}
