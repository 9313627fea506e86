#include "cache/cache.h"

#include "base/budget.h"

#include <stdlib.h>

enum { MAX_KEY = 512, SHORT_COMMIT = 7 };

static int check_key(const char *key, wf_error *err)
{
    if (!*key)
        return wf_fail(err, WF_EINVAL, "the cache key is empty");
    if (strlen(key) > MAX_KEY || strchr(key, ','))
        return wf_fail(err, WF_EINVAL, "a cache key must have no comma and at most 512 characters: %s", key);
    return WF_OK;
}

/* Checks the request, and finds the folder for its paths. Entries belong to their list of paths, as
 * written. */
static int prepare(const char **folder, wf_arena *arena, const wf_cache *cache, wf_cache_request *request,
                   wf_error *err)
{
    WF_TRY(check_key(request->key, err));
    WF_EACH(key, request->restore_keys)
        WF_TRY(check_key(wf_value_text(key->value), err));
    WF_TRY(wf_glob_compile(&request->glob, arena, request->paths, err));
    if (!wf_value_count(request->glob.roots))
        return wf_fail(err, WF_EINVAL, "the cache needs at least one path");
    WF_AUTO_BUF wf_buf identity = {0};
    for (wf_span rest = wf_span_of(request->paths), line; wf_split(&rest, '\n', &line);) {
        line = wf_trim(line);
        const char *text = wf_strndup(arena, line.ptr, line.len);
        const char *own = strstr(text, cache->work_folder);
        if (own)
            wf_buf_printf(&identity, "%.*s<job>/_work%s\n", (int)(own - text), text,
                          own + strlen(cache->work_folder));
        else if (*text)
            wf_buf_printf(&identity, "%s\n", text);
    }
    *folder = wf_path_join(arena, cache->folder, wf_digest_name(arena, wf_buf_keep(&identity, arena)));
    return wf_arena_check(arena, err);
}

static bool names_commit(const wf_cache *cache, const char *key)
{
    return strlen(cache->commit) >= SHORT_COMMIT && memmem(key, strlen(key), cache->commit, SHORT_COMMIT);
}

/* Gives the uncommitted changes that join a key, or "". They join one with the commit's id, since that no
 * longer names the source. */
static const char *changes_for(const wf_cache *cache, const char *key)
{
    if (cache->changes && names_commit(cache, key))
        return cache->changes;
    return "";
}

static const char *entry_path(wf_arena *arena, const char *folder, const char *key, const char *changes)
{
    return wf_path_join(arena, folder, wf_digest_name(arena, wf_format(arena, "%s\n%s", key, changes)));
}

static bool is_same_source(const wf_cache *cache, const wf_value *label)
{
    return wf_streq(wf_text_at(label, "changes"), changes_for(cache, wf_text_at(label, "key")));
}

/* Finds the local entry with this very key, or else the newest with it as a prefix. `labels` are oldest
 * first. */
static const wf_value *find_by(const wf_cache *cache, const wf_value *labels, const char *key)
{
    const wf_value *newest = NULL;
    WF_EACH(entry, labels) {
        const char *stored = wf_text_at(entry->value, "key");
        bool same_source = is_same_source(cache, entry->value);
        if (same_source && wf_streq(stored, key))
            return entry->value;
        if (wf_starts_with(stored, key) && (same_source || !names_commit(cache, key)))
            newest = entry->value;
    }
    return newest;
}

/* One request, in the local folder for its paths and in the tiers. */
typedef struct request_state {
    wf_arena *arena;
    const wf_cache *cache;
    wf_cache_request *request;
    const char *folder;
    wf_open_tiers tiers;
    const char *missing; /* the entry that was last listed, and then not there */
} request_state;

/* Finds this very key, locally or in the first tier that has it; or else the newest entry of all with it as a
 * prefix. */
static int find_anywhere(const wf_value **out, request_state *state, const wf_value *labels, const char *key,
                         wf_error *err)
{
    const wf_value *local = find_by(state->cache, labels, key);
    const wf_value *shared = NULL;
    *out = local;
    /* Tiers hold only what committed source made, which a key with the commit's id does not mean now. */
    if (wf_streq(wf_text_at(local, "key"), key) || *changes_for(state->cache, key))
        return WF_OK;
    WF_TRY(wf_tiers_find(&shared, &state->tiers, key, err));
    bool exact = shared != NULL;
    if (!exact)
        WF_TRY(wf_tiers_find_newest(&shared, &state->tiers, key, err));
    if (shared && (exact || !local || wf_number_at(shared, "created") > wf_number_at(local, "created")))
        *out = shared;
    return WF_OK;
}

static int find(const wf_value **out, request_state *state, wf_error *err)
{
    const wf_value *labels = wf_stored_archive_list(state->arena, state->folder);
    const wf_value *keys = state->request->restore_keys;
    WF_TRY(find_anywhere(out, state, labels, state->request->key, err));
    for (size_t i = 0; !*out && i < wf_value_count(keys); i++)
        WF_TRY(find_anywhere(out, state, labels, wf_value_text(wf_value_at(keys, i)), err));
    return WF_OK;
}

/* Unpacks a label's entry, after downloading it if it is a tier's. WF_ENOTFOUND if the entry is gone, or
 * after a warning if it is of no use. */
static int unpack(wf_cache_result *out, request_state *state, const wf_value *label, wf_error *err)
{
    const wf_glob *glob = &state->request->glob;
    const char *key = wf_text_at(label, "key");
    const char *path = wf_get_text(label, "path");
    if (!path) {
        path = entry_path(state->arena, state->folder, key, "");
        WF_TRY(wf_tiers_download(&state->tiers, label, path, err));
        out->grew = true;
    }
    wf_unpacking unpacking = {.fs = glob->fs, .stop = glob->stop, .roots = glob->roots};
    int status = wf_stored_archive_unpack(path, &unpacking, err);
    if (status != WF_EINVAL && status != WF_ENOTFOUND)
        return status;
    /* Another process may have evicted it. It is damaged only if the next listing still has it. */
    if (status == WF_ENOTFOUND && !wf_streq(state->missing, path)) {
        state->missing = path;
        return status;
    }
    wf_say(&state->cache->tiers.messages, true, "the cache entry '%s' was dropped: %s", key, err->message);
    if (wf_stored_archive_remove(path, err) < 0)
        return wf_recode(err, WF_ESYSTEM);
    return WF_ENOTFOUND;
}

static int restore(wf_cache_result *out, request_state *state, wf_error *err)
{
    for (;;) {
        const wf_value *label;
        WF_TRY(find(&label, state, err));
        int status = WF_OK;
        if (label && !state->request->lookup_only)
            status = unpack(out, state, label, err);
        const char *key = wf_get_text(label, "key");
        if (status == WF_OK) {
            out->key = key;
            /* The caller compares keys, and must not take another source's entry for an exact hit. */
            if (key && !is_same_source(state->cache, label))
                out->key = wf_format(state->arena, "%s+other-source", key);
            out->size = (uint64_t)wf_number_at(label, "size");
            return WF_OK;
        }
        if (status != WF_ENOTFOUND)
            return wf_wrap(err, "cache '%s'", key);
        WF_TRY(wf_arena_check(state->arena, err));
    }
}

/* Whether uncommitted changes made the entry that is there. Such a one is never shared, so it gives way. */
static bool is_unclean(wf_arena *arena, const char *path)
{
    WF_AUTO_FD int archive = -1;
    const wf_value *label;
    wf_error ignored;
    return wf_stored_archive_open(&archive, &label, arena, path, &ignored) == WF_OK &&
           !wf_flag_at(label, "clean");
}

static int save(wf_cache_result *out, request_state *state, wf_error *err)
{
    const wf_cache *cache = state->cache;
    const char *key = state->request->key;
    const char *path = entry_path(state->arena, state->folder, key, changes_for(cache, key));
    wf_value *label = wf_object(state->arena);
    wf_set_text(state->arena, label, "key", key);
    wf_set_text(state->arena, label, "changes", changes_for(cache, key));
    wf_set(state->arena, label, "clean", wf_bool(cache->tiers.may_write));
    wf_set_text(state->arena, label, "repository", cache->repository);
    bool replace = wf_tiers_are_writable(&state->tiers) && is_unclean(state->arena, path);
    int status = wf_stored_archive_save(path, state->arena, label,
                                        &(wf_packing){.glob = &state->request->glob}, replace, err);
    if (status == WF_ENOTFOUND || status == WF_ESYSTEM) {
        wf_say(&cache->tiers.messages, true, "the cache '%s' was not saved: %s", key,
               status == WF_ENOTFOUND ? "its paths match nothing" : err->message);
        return WF_OK;
    }
    if (status < 0 && status != WF_EEXISTS)
        return wf_wrap(err, "cache '%s'", key);
    out->existed = status == WF_EEXISTS;
    if (!out->existed)
        *out = (wf_cache_result){.key = key, .size = (uint64_t)wf_number_at(label, "size"), .grew = true};
    return wf_tiers_share(&state->tiers, state->tiers.count, path, err);
}

/* Opens the tiers for a request, and restores or saves it by `act`. */
static int with_tiers(wf_cache_result *out, request_state state,
                      int (*act)(wf_cache_result *, request_state *, wf_error *), wf_error *err)
{
    WF_TRY(prepare(&state.folder, state.arena, state.cache, state.request, err));
    *out = (wf_cache_result){0};
    wf_tiers_open(&state.tiers, state.arena, &state.cache->tiers, state.request->glob.stop,
                  wf_format(state.arena, "%s/%s", state.cache->server, state.cache->repository),
                  wf_path_name(state.folder));
    int status = act(out, &state, err);
    wf_tiers_close(&state.tiers);
    WF_TRY(status);
    return wf_arena_check(state.arena, err);
}

int wf_cache_restore(wf_cache_result *out, wf_arena *arena, const wf_cache *cache, wf_cache_request *request,
                     wf_error *err)
{
    return with_tiers(out, (request_state){.arena = arena, .cache = cache, .request = request}, restore, err);
}

int wf_cache_save(wf_cache_result *out, wf_arena *arena, const wf_cache *cache, wf_cache_request *request,
                  wf_error *err)
{
    return with_tiers(out, (request_state){.arena = arena, .cache = cache, .request = request}, save, err);
}

wf_value *wf_cache_list(wf_arena *arena, const char *folder)
{
    wf_value *labels = wf_array(arena);
    const wf_value *lists = wf_names_in(arena, folder);
    WF_EACH(name, lists) {
        const char *path = wf_path_join(arena, folder, wf_value_text(name->value));
        if (!wf_starts_with_digest(wf_path_name(path)))
            continue;
        wf_stored_archive_tidy(path);
        wf_extend(arena, labels, wf_stored_archive_list(arena, path));
    }
    return labels;
}

static int latest_use_first(const void *a, const void *b)
{
    double order = wf_number_at(((const wf_entry *)b)->value, "used") -
                   wf_number_at(((const wf_entry *)a)->value, "used");
    return (order > 0) - (order < 0);
}

uint64_t wf_cache_trim(const char *root, uint64_t limit, size_t *removed)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *labels = wf_array(&arena);
    const wf_value *repositories = wf_names_in(&arena, root);
    WF_EACH(name, repositories)
        wf_extend(&arena, labels,
                  wf_cache_list(&arena, wf_path_join(&arena, root, wf_value_text(name->value))));
    if (wf_value_count(labels) > 1)
        qsort(labels->entries, labels->count, sizeof *labels->entries, latest_use_first);

    wf_budget budget = {.left = limit};
    uint64_t freed = 0;
    WF_EACH(entry, labels) {
        uint64_t size = (uint64_t)wf_number_at(entry->value, "size");
        wf_error ignored;
        if (!wf_budget_take(&budget, size) &&
            wf_stored_archive_remove(wf_text_at(entry->value, "path"), &ignored) == 0) {
            ++*removed;
            freed += size;
        }
    }
    return freed;
}
