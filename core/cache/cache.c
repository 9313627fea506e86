#include "cache/cache.h"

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

/* Entries belong to their list of paths, as written. */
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
        const char *text = wf_strndup(arena, line.ptr, line.len), *own = strstr(text, cache->job_folder);
        if (own)
            wf_buf_printf(&identity, "%.*s<job>%s\n", (int)(own - text), text,
                          own + strlen(cache->job_folder));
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

/* With uncommitted changes the commit id no longer names the source, so the changes join such a key. */
static const char *changes_for(const wf_cache *cache, const char *key)
{
    return cache->changes && names_commit(cache, key) ? cache->changes : "";
}

static const char *entry_path(wf_arena *arena, const wf_cache *cache, const char *folder, const char *key)
{
    return wf_path_join(arena, folder,
                        wf_digest_name(arena, wf_format(arena, "%s\n%s", key, changes_for(cache, key))));
}

static bool is_same_source(const wf_cache *cache, const wf_value *label)
{
    return wf_streq(wf_text_at(label, "changes"), changes_for(cache, wf_text_at(label, "key")));
}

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

static const wf_value *find(wf_arena *arena, const wf_cache *cache, const char *folder,
                            const wf_cache_request *request)
{
    const wf_value *labels = wf_parcel_list(arena, folder), *label = find_by(cache, labels, request->key);
    for (size_t i = 0; !label && i < wf_value_count(request->restore_keys); i++)
        label = find_by(cache, labels, wf_value_text(wf_value_at(request->restore_keys, i)));
    return label;
}

int wf_cache_restore(wf_cache_result *out, wf_arena *arena, const wf_cache *cache, wf_cache_request *request,
                     wf_error *err)
{
    const char *folder;
    WF_TRY(prepare(&folder, arena, cache, request, err));
    *out = (wf_cache_result){0};
    wf_unpacking unpacking = {request->glob.fs, request->glob.stop, .roots = request->glob.roots};
    for (const wf_value *label; (label = find(arena, cache, folder, request));) {
        const char *key = wf_text_at(label, "key"), *path = wf_text_at(label, "path");
        int status = request->lookup_only ? WF_OK : wf_parcel_unpack(path, &unpacking, err);
        if (status == 0) {
            /* The caller compares keys to tell an exact hit, which this must not pass for. */
            out->key = is_same_source(cache, label) ? key : wf_format(arena, "%s+other-source", key);
            out->size = (uint64_t)wf_number_at(label, "size");
            break;
        }
        if (status != WF_EINVAL && status != WF_ENOTFOUND)
            return wf_wrap(err, "cache '%s'", key);
        out->note = wf_format(arena, "the cache entry '%s' was dropped: %s", key, err->message);
        WF_TRY(wf_parcel_remove(path, err));
    }
    return wf_arena_check(arena, err);
}

int wf_cache_save(wf_cache_result *out, wf_arena *arena, const wf_cache *cache, wf_cache_request *request,
                  wf_error *err)
{
    const char *folder, *key = request->key;
    WF_TRY(prepare(&folder, arena, cache, request, err));
    *out = (wf_cache_result){0};
    wf_value *label = wf_object(arena);
    wf_set_text(arena, label, "key", key);
    wf_set_text(arena, label, "changes", changes_for(cache, key));
    wf_set_text(arena, label, "repository", cache->repository);
    int status = wf_parcel_save(entry_path(arena, cache, folder, key), arena, label,
                                &(wf_packing){.glob = &request->glob}, false, err);
    if (status == WF_ENOTFOUND)
        out->note = wf_format(arena, "the cache '%s' was not saved: its paths match nothing", key);
    else if (status == 0)
        *out = (wf_cache_result){key, (uint64_t)wf_number_at(label, "size"), NULL};
    else if (status != WF_EEXISTS)
        return wf_wrap(err, "cache '%s'", key);
    return WF_OK;
}

wf_value *wf_cache_list(wf_arena *arena, const char *folder)
{
    wf_value *labels = wf_array(arena);
    const wf_value *lists = wf_names_in(arena, folder);
    WF_EACH(name, lists) {
        const char *path = wf_path_join(arena, folder, wf_value_text(name->value));
        wf_parcel_tidy(path);
        wf_extend(arena, labels, wf_parcel_list(arena, path));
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

    uint64_t seen = 0, freed = 0;
    WF_EACH(entry, labels) {
        uint64_t size = (uint64_t)wf_number_at(entry->value, "size");
        wf_error ignored;
        if ((seen += size) > limit && wf_parcel_remove(wf_text_at(entry->value, "path"), &ignored) == 0) {
            ++*removed;
            freed += size;
        }
    }
    return freed;
}
