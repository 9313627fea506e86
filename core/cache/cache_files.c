#include "cache/cache_files.h"

/* Stands for the job's work folder in a version. It is the one that a client has on GitHub and in a sandbox.
 */
#define HOSTED_WORK_FOLDER "/home/runner/work"

/* Lists the paths as the real action reads them, each with `end` after it, and with `stand_in` for the job's
 * work folder. */
static const char *list_paths(wf_arena *arena, const char *paths, const char *work_folder,
                              const char *stand_in, char end)
{
    WF_AUTO_BUF wf_buf list = {0};
    for (wf_span rest = wf_span_of(paths), line; wf_split(&rest, '\n', &line);) {
        line = wf_trim(line);
        const char *text = wf_strndup(arena, line.ptr, line.len);
        const char *own = strstr(text, work_folder);
        if (own)
            wf_buf_printf(&list, "%.*s%s%s%c", (int)(own - text), text, stand_in, own + strlen(work_folder),
                          end);
        else if (*text)
            wf_buf_printf(&list, "%s%c", text, end);
    }
    return wf_buf_keep(&list, arena);
}

/* Gives the version that @actions/cache works out for these paths where it has zstd. */
static const char *version_of(wf_arena *arena, const wf_cache_request *request)
{
    const char *paths = list_paths(arena, request->paths, request->work_folder, HOSTED_WORK_FOLDER, '|');
    const char *text = wf_format(arena, "%szstd-without-long|1.0", paths);
    wf_hasher hasher;
    wf_hasher_start(&hasher);
    wf_hasher_add(&hasher, text, strlen(text));
    wf_digest digest = wf_hasher_finish(&hasher);
    return wf_strdup(arena, digest.hex);
}

/* A request while it is served. */
typedef struct request_state {
    wf_arena *arena;
    const wf_cache *cache;
    wf_cache_request *request;
} request_state;

static int make_query(wf_cache_query *out, request_state *state, wf_cache_request *request, wf_error *err)
{
    wf_arena *arena = state->arena;
    WF_TRY(wf_glob_compile(&request->glob, arena, request->paths, err));
    if (!wf_value_count(request->glob.roots))
        return wf_fail(err, WF_EINVAL, "the cache needs at least one path");
    const char *old_identity = list_paths(arena, request->paths, request->work_folder, "<job>/_work", '\n');
    *out = (wf_cache_query){.version = version_of(arena, request),
                            .unscoped = wf_digest_name(arena, old_identity),
                            .key = request->key,
                            .restore_keys = request->restore_keys,
                            .stop = request->glob.stop,
                            .user = state};
    return wf_arena_check(arena, err);
}

static bool is_a_clients(const wf_value *label)
{
    return wf_find(label, "version") && !wf_find(label, "paths");
}

/* Turns a name that starts from the workspace into one that starts with the number of its path. */
static const char *numbered_name(wf_arena *arena, const char *name, const void *user)
{
    const wf_cache_request *request = user;
    const char *path = wf_path_resolve(arena, request->workspace, name);
    for (size_t i = 0; i < wf_value_count(request->glob.roots); i++) {
        const char *below = wf_path_within(wf_value_text(wf_value_at(request->glob.roots, i)), path);
        if (below)
            return wf_path_join(arena, wf_format(arena, "%zu", i), below);
    }
    return NULL;
}

/* Turns a name that starts with the number of its path into one that starts from the workspace. */
static const char *workspace_name(wf_arena *arena, const char *name, const void *user)
{
    const wf_glob *glob = user;
    wf_span rest = wf_span_of(name), number;
    uint64_t index;
    if (!wf_split(&rest, '/', &number) || !wf_parse_digits(number, 10, &index) ||
        index >= wf_value_count(glob->roots))
        return NULL;
    const char *root = wf_value_text(wf_value_at(glob->roots, index));
    const char *path = wf_path_resolve(arena, root, wf_strndup(arena, rest.ptr, rest.len));
    if (!wf_path_within(root, path))
        return NULL;
    return wf_path_relative(arena, glob->base, path);
}

/* Writes an archive again under other names, as a new file of the draft folder. */
static int convert(int *fd, const char **file, wf_arena *arena, const wf_draft_folder *drafts, int from,
                   const wf_repacking *repacking, wf_error *err)
{
    if (wf_open_draft_file(fd, file, arena, drafts->path, err) < 0)
        return wf_recode(err, WF_ESYSTEM);
    int status = wf_repack(*fd, from, repacking, err);
    return status == WF_EINVAL ? wf_recode(err, WF_EDAMAGED) : status;
}

static int unpack_entry(void *user, const char *path, const wf_value *label, wf_error *err)
{
    const request_state *state = user;
    wf_cache_request *request = state->request;
    const wf_glob *glob = &request->glob;
    wf_unpacking unpacking = {.fs = glob->fs, .stop = glob->stop, .roots = glob->roots};
    wf_rewriting rewriting = {.latest = request->restore_before,
                              .only_adds = !wf_streq(request->entry, wf_text_at(label, "sha256"))};
    if (request->restore_before)
        unpacking.rewriting = &rewriting;
    request->entry = wf_text_at(label, "sha256");
    if (!is_a_clients(label))
        return wf_stored_archive_unpack(path, &unpacking, err);

    WF_AUTO_FD int archive = -1;
    WF_AUTO_FD int converted = -1;
    WF_AUTO_DRAFT wf_draft_folder drafts = {0};
    const char *file;
    wf_repacking repacking = {.stop = glob->stop, .rename = numbered_name, .user = request};
    WF_TRY(wf_stored_archive_open_checked(&archive, &label, state->arena, path, glob->stop, err));
    WF_TRY(wf_cache_open_draft(&drafts, state->arena, state->cache->folder, err));
    WF_TRY(convert(&converted, &file, state->arena, &drafts, archive, &repacking, err));
    unpacking.hard_links = true;
    int status = wf_unpack(converted, &unpacking, err);
    if (status == WF_OK || status == WF_ESTOPPED)
        return status;
    return wf_recode(err, WF_ESYSTEM);
}

int wf_cache_read_for_client(void *user, const char *path, const wf_value *label, wf_error *err)
{
    wf_cache_client *client = user;
    WF_AUTO_FD int archive = -1;
    client->sha256 = NULL;
    if (is_a_clients(label)) {
        WF_TRY(wf_stored_archive_open(&archive, &label, client->arena, path, err));
        client->file = wf_stored_archive_file(client->arena, path, label);
        client->sha256 = wf_text_at(label, "sha256");
        return WF_OK;
    }
    WF_TRY(wf_stored_archive_open_checked(&archive, &label, client->arena, path, client->glob.stop, err));
    if (wf_glob_compile(&client->glob, client->arena, wf_text_at(label, "paths"), err) < 0)
        return wf_recode(err, WF_EDAMAGED);
    WF_AUTO_FD int converted = -1;
    wf_repacking repacking = {.stop = client->glob.stop, .rename = workspace_name, .user = &client->glob};
    return convert(&converted, &client->file, client->arena, client->drafts, archive, &repacking, err);
}

int wf_cache_restore(wf_cache_result *out, wf_arena *arena, const wf_cache *cache, wf_cache_request *request,
                     wf_error *err)
{
    request_state state = {.arena = arena, .cache = cache, .request = request};
    wf_cache_query query;
    WF_TRY(make_query(&query, &state, request, err));
    if (!request->lookup_only)
        query.read = unpack_entry;
    return wf_cache_find(out, arena, cache, &query, err);
}

static int pack_entry(void *user, const char *path, wf_value *label, wf_error *err)
{
    const request_state *state = user;
    wf_cache_request *request = state->request;
    const char *paths = "";
    if (!request->has_secret)
        paths = list_paths(state->arena, request->paths, request->work_folder, HOSTED_WORK_FOLDER, '\n');
    wf_set_text(state->arena, label, "paths", paths);
    WF_TRY(
        wf_stored_archive_save(path, state->arena, label, &(wf_packing){.glob = &request->glob}, false, err));
    request->entry = wf_text_at(label, "sha256");
    return WF_OK;
}

int wf_cache_save(wf_cache_result *out, wf_arena *arena, const wf_cache *cache, wf_cache_request *request,
                  wf_error *err)
{
    request_state state = {.arena = arena, .cache = cache, .request = request};
    wf_cache_query query;
    WF_TRY(make_query(&query, &state, request, err));
    query.write = pack_entry;
    int status = wf_cache_add(out, arena, cache, &query, err);
    if (status != WF_ENOTFOUND && status != WF_ESYSTEM)
        return status;
    wf_say(&cache->tiers.messages, true, "the cache '%s' was not saved: %s", request->key,
           status == WF_ENOTFOUND ? "its paths match nothing" : err->message);
    return WF_OK;
}
