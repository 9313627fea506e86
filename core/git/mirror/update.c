/* Objects are fetched by id, and a ref named after the id keeps them, so a later forced push takes nothing
 * from a job that is running. */
#include "git/mirror/internal.h"

#include "git/mirror/store.h"

enum { MAX_PACK_FILES = 100 };

int wf_mirror_describe(const wf_value **out, const wf_mirror_request *g, wf_error *err)
{
    wf_arena *arena = g->arena;
    wf_git_extent extent = g->options->extent;
    const char *objects = wf_path_join(arena, g->folder, "objects");
    if (!g->record || (extent >= WF_GIT_HISTORY && !wf_flag_at(g->record, "history")) ||
        (extent == WF_GIT_EVERYTHING && !wf_flag_at(g->record, "everything")))
        return wf_fail(err, WF_EINVAL, "the mirror lacks it");
    wf_value *found = wf_object(arena);
    WF_TRY(wf_git_describe_commit(found, arena, objects, g->id, err));
    WF_AUTO_BUF wf_buf shallow = {0};
    if (wf_read_file(&shallow, wf_path_join(arena, g->folder, "shallow"), SIZE_MAX, err) == 0)
        wf_set(arena, found, "shallow", wf_string_from(arena, &shallow));
    wf_set_text(arena, found, "mirror", g->folder);
    wf_set_text(arena, found, "objects", objects);
    wf_set_text(arena, found, "origin", g->options->address.url);
    wf_set_text(arena, found, "ref", wf_streq(g->ref, "HEAD") ? NULL : g->ref);
    wf_set(arena, found, "refs", wf_listing_wanted(g, extent == WF_GIT_EVERYTHING));
    if (wf_flag_at(g->listing, "stored") && g->ref) {
        wf_set(arena, found, "checked",
               wf_value_get(wf_value_get(wf_value_get(g->listing, "refs"), g->ref), "checked"));
        wf_set(arena, found, "cause", wf_value_get(g->listing, "cause"));
    }
    *out = found;
    return wf_arena_check(arena, err);
}

static bool is_kept(const wf_mirror_request *g, const char *id)
{
    return wf_exists(wf_format(g->arena, "%s/refs/kept/%s", g->folder, id));
}

static const char *refspecs(const wf_mirror_request *g, const wf_value *refs, bool even_if_kept)
{
    WF_AUTO_BUF wf_buf lines = {0};
    wf_value *ids = wf_map(g->arena);
    WF_EACH(entry, refs)
        wf_set(g->arena, ids, wf_value_text(entry->value), NULL);
    if (!g->ref && wf_git_is_id(g->id) && !wf_value_count(refs))
        wf_set(g->arena, ids, g->id, NULL);
    WF_EACH(id, ids) {
        if (even_if_kept || !is_kept(g, id->key))
            wf_buf_printf(&lines, "+%s:refs/kept/%s\n", id->key, id->key);
    }
    return wf_buf_keep(&lines, g->arena);
}

static int run_fetch(wf_mirror_request *g, const char *from, const char *lines, const char *depth)
{
    wf_git_call call = wf_mirror_call(g->arena, g->mirrors, g->options);
    call.input = lines;
    call.failure = &g->failure;
    return wf_git_run(NULL, &call,
                      (const char *[]){"fetch", "--progress", "--no-tags", "--no-prune",
                                       "--no-write-fetch-head", "--no-recurse-submodules", "--update-shallow",
                                       "--stdin", depth ? depth : "--force", "--", from, NULL},
                      g->err);
}

/* A mirror holds single commits until some history is wanted of it; from then on, whole histories. */
static int fetch(wf_mirror_request *g, const wf_value *refs, bool *history)
{
    const char *url = g->options->address.url;
    bool deepen = *history && !wf_flag_at(g->record, "history");
    const char *lines = refspecs(g, refs, deepen || !g->record);
    if (!*lines)
        return WF_OK;
    WF_TRY(wf_mirror_prepare(g->folder, g->err));
    wf_say(&g->options->messages, false, "fetching %s%s%s", url, g->options->ref ? " at " : "",
           g->options->ref ? g->options->ref : "");
    if (deepen && g->options->is_own && g->mirrors->root && /* spares the server what the user has already */
        run_fetch(g, g->mirrors->root, "+refs/remotes/*:refs/seeds/*\n", NULL) == WF_ESTOPPED)
        return WF_ESTOPPED;
    bool shallow = wf_exists(wf_path_join(g->arena, g->folder, "shallow"));
    int status = run_fetch(g, url, lines, !*history ? "--depth=1" : deepen && shallow ? "--unshallow" : NULL);
    if (status == WF_EUNREACHABLE && !*history && !shallow && g->failure.lacks_shallow) {
        *history = true;
        status = run_fetch(g, url, lines, NULL);
    }
    return status;
}

static int update_record(wf_mirror_request *g, const wf_value *fetched, bool history, bool everything)
{
    wf_arena *arena = g->arena;
    const wf_value *listed = wf_value_get(g->listing, "refs");
    wf_value *record = wf_object_clone(arena, g->record), *refs = wf_map(arena);
    WF_EACH(old, wf_value_get(g->record, "refs")) {
        const wf_value *now = wf_value_get(listed, old->key);
        if (now || !listed || !wf_is_branch_or_tag(old->key))
            wf_set(arena, refs, old->key,
                   wf_streq(wf_get_text(now, "id"), wf_get_text(old->value, "id")) ? now : old->value);
    }
    WF_EACH(entry, fetched)
        wf_set(arena, refs, entry->key, wf_value_get(listed, entry->key));
    wf_set_number(arena, record, "format", WF_MIRROR_FORMAT);
    wf_set_text(arena, record, "url", g->options->address.url);
    wf_set_text(arena, record, "head", wf_get_text(g->listing, "head"));
    wf_set(arena, record, "history", wf_bool(history));
    wf_set(arena, record, "everything", wf_bool(everything || wf_flag_at(g->record, "everything")));
    wf_set(arena, record, "refs", refs);
    g->record = record;
    WF_TRY(wf_arena_check(arena, g->err));
    return wf_mirror_write_record(g->folder, record, g->err);
}

static int update(wf_mirror_request *g, bool everything)
{
    bool history = everything || g->options->extent >= WF_GIT_HISTORY || wf_flag_at(g->record, "history");
    const wf_value *refs = wf_listing_wanted(g, everything);
    WF_TRY(fetch(g, refs, &history));
    WF_TRY(update_record(g, refs, history, everything));
    if (wf_value_count(wf_names_in(g->arena, wf_path_join(g->arena, g->folder, "objects/pack"))) <=
        MAX_PACK_FILES)
        return WF_OK;
    wf_git_call call = {g->mirrors->net.env, .folder = g->folder, .stop = g->options->stop};
    int status =
        wf_git_run(NULL, &call, (const char *[]){"repack", "-adkq", "--no-write-bitmap-index", NULL}, g->err);
    return status == WF_ESTOPPED ? status : WF_OK; /* many packs are only slower */
}

static bool set_aside_if_damaged(const wf_mirrors *mirrors, const char *folder,
                                 const wf_message_sink *messages, const wf_stop *stop)
{
    wf_error damage, failure;
    wf_git_call call = {mirrors->net.env, .folder = folder, .stop = stop};
    if (!wf_exists(folder) || wf_mirror_prepare(folder, &failure) < 0)
        return false;
    int status =
        wf_git_run(NULL, &call, (const char *[]){"fsck", "--no-dangling", "--no-progress", NULL}, &damage);
    if (status == 0 || status == WF_ESTOPPED || status == WF_ESYSTEM ||
        wf_mirror_set_aside(folder, &failure) < 0)
        return false;
    wf_say(messages, true, "the mirror %s was damaged, and is set aside", folder);
    return true;
}

bool wf_mirror_discard_if_damaged(wf_mirrors *mirrors, const char *folder, const wf_message_sink *messages,
                                  const wf_stop *stop)
{
    WF_AUTO_FD int lock = -1;
    wf_error ignored;
    return wf_mirror_lock(&lock, folder, messages, stop, &ignored) == 0 &&
           set_aside_if_damaged(mirrors, folder, messages, stop);
}

static int bring(const wf_value **out, wf_mirror_request *g)
{
    bool by_id = !g->ref && wf_git_is_id(g->id);
    bool everything = g->options->extent == WF_GIT_EVERYTHING || (!g->ref && !by_id);
    int status = by_id ? update(g, false) : WF_OK;
    everything |= status == WF_ENOTFOUND; /* some servers give out only what a ref leads to */
    if (status == WF_ENOTFOUND || (status == 0 && (!by_id || everything)))
        status = update(g, everything);
    WF_TRY(status);
    status = wf_mirror_describe(out, g, g->err);
    if (status == WF_ENOTFOUND && !is_kept(g, g->id))
        return wf_listing_lacks(g);
    return status < 0 ? g->err->code = WF_ESYSTEM : WF_OK;
}

static bool hints_at_damage(int status, const wf_git_failure *failure)
{
    if (status == WF_EUNREACHABLE)
        return !failure->stalled && !failure->in_transport;
    return status == WF_ESYSTEM;
}

int wf_mirror_update(const wf_value **out, wf_mirror_request *g)
{
    if (!wf_listing_resolve(g))
        return wf_listing_lacks(g);
    int status = bring(out, g);
    if (hints_at_damage(status, &g->failure) &&
        set_aside_if_damaged(g->mirrors, g->folder, &g->options->messages, g->options->stop)) {
        g->record = NULL;
        status = bring(out, g);
    }
    return status;
}
