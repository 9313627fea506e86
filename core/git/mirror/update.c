/* Fetches into a mirror, and replaces a damaged one.
 *
 * Objects are fetched by id, and a ref named after the id keeps them, so a later forced push takes nothing
 * from a job that is running. */
#include "git/mirror/internal.h"

#include "git/mirror/store.h"

enum { MAX_PACK_FILES = 100 };

int wf_mirror_describe(const wf_value **out, const wf_mirror_request *request, wf_error *err)
{
    wf_arena *arena = request->arena;
    wf_git_extent extent = request->options->extent;
    const char *objects = wf_path_join(arena, request->folder, "objects");
    if (!request->record || (extent >= WF_GIT_HISTORY && !wf_flag_at(request->record, "history")) ||
        (extent == WF_GIT_EVERYTHING && !wf_flag_at(request->record, "everything")))
        return wf_fail(err, WF_EINVAL, "the mirror lacks it");
    wf_value *found = wf_object(arena);
    WF_TRY(wf_git_describe_commit(found, arena, objects, request->id, err));
    WF_AUTO_BUF wf_buf shallow = {0};
    if (wf_read_file(&shallow, wf_path_join(arena, request->folder, "shallow"), SIZE_MAX, err) == 0)
        wf_set(arena, found, "shallow", wf_string_from(arena, &shallow));
    wf_set_text(arena, found, "mirror", request->folder);
    wf_set_text(arena, found, "objects", objects);
    wf_set_text(arena, found, "origin", request->options->address.url);
    wf_set_text(arena, found, "ref", wf_streq(request->ref, "HEAD") ? NULL : request->ref);
    wf_set(arena, found, "refs", wf_listing_wanted(request, extent == WF_GIT_EVERYTHING));
    if (wf_flag_at(request->listing, "stored") && request->ref) {
        wf_set(arena, found, "checked",
               wf_value_get(wf_value_get(wf_value_get(request->listing, "refs"), request->ref), "checked"));
        wf_set(arena, found, "cause", wf_value_get(request->listing, "cause"));
    }
    *out = found;
    return wf_arena_check(arena, err);
}

static bool is_kept(const wf_mirror_request *request, const char *id)
{
    return wf_exists(wf_format(request->arena, "%s/refs/kept/%s", request->folder, id));
}

/* Gives the lines for `git fetch --stdin` that fetch `refs`, or the id that is asked for. */
static const char *refspecs(const wf_mirror_request *request, const wf_value *refs, bool even_if_kept)
{
    WF_AUTO_BUF wf_buf lines = {0};
    wf_value *ids = wf_map(request->arena);
    WF_EACH(entry, refs)
        wf_set(request->arena, ids, wf_value_text(entry->value), NULL);
    if (!request->ref && wf_git_is_id(request->id) && !wf_value_count(refs))
        wf_set(request->arena, ids, request->id, NULL);
    WF_EACH(id, ids) {
        if (even_if_kept || !is_kept(request, id->key))
            wf_buf_printf(&lines, "+%s:refs/kept/%s\n", id->key, id->key);
    }
    return wf_buf_keep(&lines, request->arena);
}

/* Runs `git fetch`. `depth` is its option for the depth, or NULL. */
static int run_fetch(wf_mirror_request *request, const char *from, const char *lines, const char *depth)
{
    wf_git_call call = wf_mirror_call(request->arena, request->mirrors, request->options);
    call.input = lines;
    call.failure = &request->failure;
    const char *option = depth ? depth : "--force";
    return wf_git_run(NULL, &call,
                      (const char *[]){"fetch", "--progress", "--no-tags", "--no-prune",
                                       "--no-write-fetch-head", "--no-recurse-submodules", "--update-shallow",
                                       "--stdin", option, "--", from, NULL},
                      request->err);
}

/* Fetches what the mirror lacks of `refs`. A mirror holds single commits until some history is wanted of it;
 * from then on, whole histories. *history is also set if the server can send nothing less. */
static int fetch(wf_mirror_request *request, const wf_value *refs, bool *history)
{
    const char *url = request->options->address.url;
    bool deepen = *history && !wf_flag_at(request->record, "history");
    const char *lines = refspecs(request, refs, deepen || !request->record);
    if (!*lines)
        return WF_OK;
    WF_TRY(wf_mirror_prepare(request->folder, request->err));
    if (request->options->ref)
        wf_say(&request->options->messages, false, "fetching %s at %s", url, request->options->ref);
    else
        wf_say(&request->options->messages, false, "fetching %s", url);
    if (deepen && request->options->is_own && request->mirrors->root) {
        /* This spares the server what the user has already. */
        if (run_fetch(request, request->mirrors->root, "+refs/remotes/*:refs/seeds/*\n", NULL) == WF_ESTOPPED)
            return WF_ESTOPPED;
    }
    bool shallow = wf_exists(wf_path_join(request->arena, request->folder, "shallow"));
    const char *depth = NULL;
    if (!*history)
        depth = "--depth=1";
    else if (deepen && shallow)
        depth = "--unshallow";
    int status = run_fetch(request, url, lines, depth);
    if (status == WF_EUNREACHABLE && !*history && !shallow && request->failure.lacks_shallow) {
        *history = true;
        status = run_fetch(request, url, lines, NULL);
    }
    return status;
}

static int update_record(wf_mirror_request *request, const wf_value *fetched, bool history, bool everything)
{
    wf_arena *arena = request->arena;
    const wf_value *listed = wf_value_get(request->listing, "refs");
    wf_value *record = wf_object_clone(arena, request->record);
    wf_value *refs = wf_map(arena);
    WF_EACH(old, wf_value_get(request->record, "refs")) {
        const wf_value *now = wf_value_get(listed, old->key);
        bool was_deleted = listed && !now && wf_git_is_branch_or_tag(old->key);
        if (was_deleted)
            continue;
        bool is_confirmed = wf_streq(wf_get_text(now, "id"), wf_get_text(old->value, "id"));
        wf_set(arena, refs, old->key, is_confirmed ? now : old->value);
    }
    WF_EACH(entry, fetched)
        wf_set(arena, refs, entry->key, wf_value_get(listed, entry->key));
    wf_set_number(arena, record, "format", WF_MIRROR_FORMAT);
    wf_set_text(arena, record, "url", request->options->address.url);
    wf_set_text(arena, record, "head", wf_get_text(request->listing, "head"));
    wf_set(arena, record, "history", wf_bool(history));
    wf_set(arena, record, "everything", wf_bool(everything || wf_flag_at(request->record, "everything")));
    wf_set(arena, record, "refs", refs);
    if (request->options->login.is_restricted)
        wf_set(arena, record, "readers", wf_mirror_readers(request));
    request->record = record;
    WF_TRY(wf_arena_check(arena, request->err));
    return wf_mirror_write_record(request->folder, record, request->err);
}

static int update(wf_mirror_request *request, bool everything)
{
    bool history =
        everything || request->options->extent >= WF_GIT_HISTORY || wf_flag_at(request->record, "history");
    const wf_value *refs = wf_listing_wanted(request, everything);
    WF_TRY(fetch(request, refs, &history));
    WF_TRY(update_record(request, refs, history, everything));
    const char *packs = wf_path_join(request->arena, request->folder, "objects/pack");
    if (wf_value_count(wf_names_in(request->arena, packs)) <= MAX_PACK_FILES)
        return WF_OK;
    wf_git_call call = {
        .env = request->mirrors->net.env, .folder = request->folder, .stop = request->options->stop};
    int status = wf_git_run(NULL, &call, (const char *[]){"repack", "-adkq", "--no-write-bitmap-index", NULL},
                            request->err);
    if (status == WF_ESTOPPED)
        return status;
    return WF_OK; /* many packs are only slower */
}

static bool set_aside_if_damaged(const wf_mirrors *mirrors, const char *folder,
                                 const wf_message_sink *messages, const wf_stop *stop)
{
    wf_error damage, failure;
    wf_git_call call = {.env = mirrors->net.env, .folder = folder, .stop = stop};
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

/* Fetches the ref or id that is asked for, or all branches and tags where that is needed to get it. */
static int update_as_needed(wf_mirror_request *request)
{
    bool everything = request->options->extent == WF_GIT_EVERYTHING;
    if (request->ref)
        return update(request, everything);
    if (!wf_git_is_id(request->id)) /* no server can be asked for the start of an id */
        return update(request, true);
    int status = update(request, false);
    if (status == WF_ENOTFOUND) /* some servers give out only what a ref leads to */
        return update(request, true);
    if (status == WF_OK && everything)
        return update(request, true);
    return status;
}

static int update_and_describe(const wf_value **out, wf_mirror_request *request)
{
    WF_TRY(update_as_needed(request));
    int status = wf_mirror_describe(out, request, request->err);
    if (status >= 0)
        return WF_OK;
    if (status == WF_ENOTFOUND && !is_kept(request, request->id))
        return wf_listing_fail_missing(request);
    return wf_recode(request->err, WF_ESYSTEM);
}

static bool hints_at_damage(int status, const wf_git_failure *failure)
{
    if (status == WF_EUNREACHABLE)
        return !failure->stalled && !failure->in_transport;
    return status == WF_ESYSTEM;
}

int wf_mirror_update(const wf_value **out, wf_mirror_request *request)
{
    if (!wf_listing_resolve(request))
        return wf_listing_fail_missing(request);
    int status = update_and_describe(out, request);
    if (hints_at_damage(status, &request->failure) &&
        set_aside_if_damaged(request->mirrors, request->folder, &request->options->messages,
                             request->options->stop)) {
        request->record = NULL;
        status = update_and_describe(out, request);
    }
    return status;
}
