/* Asks a server for its refs, and finds what a name means among them. */
#include "git/mirror/internal.h"

/* git is silent until it has the whole list. With a stored copy to fall back on, a shorter wait will do. */
enum { SHORT_SECONDS = 20, LONG_SECONDS = 60 };
enum { SHORTEST_ID = 7 };

/* Gives the full ref that is asked for, if it is no branch or tag; else NULL. A server may have 100,000 refs
 * for pull requests, so those are asked for one at a time. */
static const char *special_ref(const wf_mirror_request *request)
{
    const char *ref = request->options->ref;
    if (ref && wf_starts_with(ref, "refs/") && !wf_git_is_branch_or_tag(ref))
        return ref;
    return NULL;
}

static const wf_value *parse_listing(wf_arena *arena, wf_span text)
{
    wf_value *listing = wf_object(arena);
    wf_value *refs = wf_map(arena);
    double now = (double)wf_wall_time();
    for (wf_span line, first; wf_split(&text, '\n', &line);) {
        if (!wf_split(&line, '\t', &first))
            continue;
        const char *id = wf_strndup(arena, first.ptr, first.len);
        const char *name = wf_strndup(arena, line.ptr, line.len);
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

int wf_listing_fetch(wf_mirror_request *request)
{
    wf_git_call call = wf_mirror_call(request->arena, request->mirrors, request->options);
    call.folder = NULL;
    call.failure = &request->failure;
    call.quiet_seconds = request->record ? SHORT_SECONDS : LONG_SECONDS;
    WF_AUTO_BUF wf_buf text = {0};
    const char *url = request->options->address.url;
    const char *const all[] = {"ls-remote",   "--symref",           "--", url, "HEAD", "refs/heads/*",
                               "refs/tags/*", special_ref(request), NULL};
    const char *const usual[] = {"ls-remote", "--heads", "--tags", "--", url, NULL};
    /* git sends only --heads and --tags on to the server as a filter, and HEAD is neither. */
    bool narrow = request->options->ref && !special_ref(request);
    WF_TRY(wf_git_run(&text, &call, narrow ? usual : all, request->err));
    request->listing = parse_listing(request->arena, wf_span_of(wf_buf_text(&text)));
    return WF_OK;
}

/* Sets request->ref and request->id if the listing has the full ref `ref` (may be NULL). */
static bool try_ref(wf_mirror_request *request, const char *ref)
{
    if (!ref)
        return false;
    const char *id = wf_get_text(wf_value_get(wf_value_get(request->listing, "refs"), ref), "id");
    if (!wf_git_is_id(id))
        return false;
    request->ref = ref;
    request->id = id;
    return true;
}

/* Tries a name as a full ref, and then as a branch and a tag. */
static bool try_name(wf_mirror_request *request, const char *name)
{
    if (wf_starts_with(name, "refs/") && try_ref(request, name))
        return true;
    const char *branch = wf_format(request->arena, "refs/heads/%s", name);
    const char *tag = wf_format(request->arena, "refs/tags/%s", name);
    if (request->options->tags_first)
        return try_ref(request, tag) || try_ref(request, branch);
    return try_ref(request, branch) || try_ref(request, tag);
}

bool wf_listing_resolve(wf_mirror_request *request)
{
    const char *name = request->options->ref;
    request->ref = NULL;
    request->id = NULL;
    if (!name)
        return try_ref(request, wf_get_text(request->listing, "head")) || try_ref(request, "HEAD");
    if (!wf_git_is_id(name) && try_name(request, name))
        return true;
    if (!wf_git_is_id_prefix(name, SHORTEST_ID))
        return false;
    request->id = name;
    return true;
}

wf_value *wf_listing_wanted(const wf_mirror_request *request, bool everything)
{
    wf_value *refs = wf_map(request->arena);
    WF_EACH(entry, wf_value_get(request->listing, "refs")) {
        if ((everything && wf_git_is_branch_or_tag(entry->key)) || wf_streq(entry->key, request->ref))
            wf_set(request->arena, refs, entry->key, wf_value_get(entry->value, "id"));
    }
    return refs;
}

int wf_listing_fail_missing(const wf_mirror_request *request)
{
    wf_nearest nearest = {.name = request->options->ref};
    if (request->options->lacks_ref)
        *request->options->lacks_ref = true;
    if (!nearest.name)
        return wf_fail(request->err, WF_ENOTFOUND, "it has no default branch");
    WF_EACH(entry, wf_value_get(request->listing, "refs")) {
        if (wf_git_is_branch_or_tag(entry->key))
            wf_nearest_offer(&nearest, strchr(entry->key + strlen("refs/"), '/') + 1);
    }
    return wf_fail(request->err, WF_ENOTFOUND, "it has no branch, tag or commit '%s'%s", nearest.name,
                   wf_nearest_hint(&nearest, request->arena));
}
