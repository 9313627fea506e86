#include "cache/cache.h"

#include "base/budget.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { MAX_KEY = 512, EMPTY_FOLDER_SECONDS = 86400 };

int wf_cache_check_key(const char *key, wf_error *err)
{
    if (!*key)
        return wf_fail(err, WF_EINVAL, "the cache key is empty");
    if (wf_utf8_count(wf_span_of(key)) > MAX_KEY || strchr(key, ','))
        return wf_fail(err, WF_EINVAL, "a cache key must have no comma and at most 512 characters: %s", key);
    return WF_OK;
}

/* The entries of one scope and version: their local folder, and those of the tiers. */
typedef struct entry_folder {
    wf_arena *arena;
    const wf_cache *cache;
    const wf_cache_query *query;
    const char *path;
    wf_open_tiers tiers;
    const char *missing; /* the entry that was last listed, and then not there */
} entry_folder;

static const char *folder_name(wf_arena *arena, const wf_value *scope, const wf_cache_query *query)
{
    return wf_digest_name(arena, wf_format(arena, "%s\n%s", wf_value_text(scope), query->version));
}

static void open_folder(entry_folder *folder, wf_arena *arena, const wf_cache *cache,
                        const wf_cache_query *query, const char *name)
{
    *folder = (entry_folder){
        .arena = arena, .cache = cache, .query = query, .path = wf_path_join(arena, cache->folder, name)};
    wf_tiers_open(&folder->tiers, arena, &cache->tiers, query->stop,
                  wf_format(arena, "%s/%s", cache->server, cache->repository), name);
}

static void close_folder(entry_folder *folder)
{
    wf_tiers_close(&folder->tiers);
}

#define AUTO_FOLDER __attribute__((cleanup(close_folder)))

/* `layout` is "" for an entry that fits any. */
static const char *entry_path(const entry_folder *folder, const char *key, const char *changes,
                              const char *layout)
{
    wf_arena *arena = folder->arena;
    return wf_path_join(arena, folder->path,
                        wf_digest_name(arena, wf_format(arena, "%s\n%s%s", key, changes, layout)));
}

/* Finds the local entry, if any, that wfrun or a client in the job's layout has saved for one kind of source.
 */
static const wf_value *describe_entry(const entry_folder *folder, const char *key, const char *changes)
{
    const wf_value *label = wf_stored_archive_describe(folder->arena, entry_path(folder, key, changes, ""));
    if (label)
        return label;
    return wf_stored_archive_describe(folder->arena,
                                      entry_path(folder, key, changes, folder->cache->tiers.layout));
}

/* Whether the job may have a local entry. 0.1.0 gave no `changes` to most of what uncommitted work saved. */
static bool is_visible(const wf_cache *cache, const wf_value *label)
{
    const char *changes = wf_text_at(label, "changes");
    if (!wf_fits_layout(label, cache->tiers.layout))
        return false;
    if (wf_flag_at(label, "clean"))
        return true;
    return label && *cache->changes &&
           (!*changes || wf_streq(changes, WF_UNCOMMITTED) || wf_streq(changes, cache->changes));
}

/* Finds the local entry with this very key. What the job's own kind of source has saved comes first. */
static const wf_value *find_exact(const entry_folder *folder, const char *key)
{
    const char *const sources[] = {folder->cache->changes, WF_UNCOMMITTED, ""};
    for (size_t i = 0; i < WF_COUNT(sources); i++) {
        const wf_value *label = describe_entry(folder, key, sources[i]);
        if (is_visible(folder->cache, label) && wf_streq(wf_text_at(label, "key"), key))
            return label;
    }
    return NULL;
}

/* Finds the newest local entry whose key starts with `prefix`. A compiler's cache has thousands, so their
 * labels are not all held at once. */
static int find_newest(const wf_value **out, const entry_folder *folder, const char *prefix, wf_error *err)
{
    const wf_value *names = wf_names_in(folder->arena, folder->path);
    *out = NULL;
    WF_EACH(name, names) {
        WF_AUTO_ARENA wf_arena scratch = {0};
        const wf_value *label = wf_stored_archive_describe(
            &scratch, wf_path_join(&scratch, folder->path, wf_value_text(name->value)));
        if (is_visible(folder->cache, label) && wf_starts_with(wf_text_at(label, "key"), prefix) &&
            wf_number_at(label, "created") >= wf_number_at(*out, "created"))
            *out = wf_value_copy(folder->arena, label);
        WF_TRY(wf_arena_check(&scratch, err));
    }
    return WF_OK;
}

/* Finds this very key, locally or in the first tier that has it; or else the newest entry of all with it as a
 * prefix. */
static int find_anywhere(const wf_value **out, entry_folder *folder, const char *key, wf_error *err)
{
    *out = find_exact(folder, key);
    if (!*out)
        WF_TRY(wf_tiers_find(out, &folder->tiers, key, err));
    if (*out)
        return WF_OK;
    WF_TRY(find_newest(out, folder, key, err));
    const wf_value *shared = NULL;
    WF_TRY(wf_tiers_find_newest(&shared, &folder->tiers, key, err));
    if (shared && (!*out || wf_number_at(shared, "created") > wf_number_at(*out, "created")))
        *out = shared;
    return WF_OK;
}

static int find_by_keys(const wf_value **out, entry_folder *folder, wf_error *err)
{
    const wf_value *keys = folder->query->restore_keys;
    WF_TRY(find_anywhere(out, folder, folder->query->key, err));
    for (size_t i = 0; !*out && i < wf_value_count(keys); i++)
        WF_TRY(find_anywhere(out, folder, wf_value_text(wf_value_at(keys, i)), err));
    return WF_OK;
}

/* Hands a label's entry to the query's reader, after downloading it if it is a tier's. WF_ENOTFOUND if the
 * entry is gone, or after a warning if it was damaged. */
static int read_entry(wf_cache_result *out, entry_folder *folder, const wf_value *label, wf_error *err)
{
    const char *key = wf_text_at(label, "key");
    const char *path = wf_get_text(label, "path");
    if (!path) {
        path = entry_path(folder, key, "", wf_text_at(label, "layout"));
        /* An entry of 0.1.0's uncommitted work may be in the way. */
        const wf_value *present = wf_stored_archive_describe(folder->arena, path);
        if (present && !wf_flag_at(present, "clean"))
            WF_TRY(wf_stored_archive_remove(path, err));
        WF_TRY(wf_tiers_download(&folder->tiers, label, path, err));
        out->grew = true;
    }
    int status = folder->query->read(folder->query->user, path, label, err);
    if (status != WF_EINVAL && status != WF_ENOTFOUND)
        return status;
    /* Another process may have evicted it. It is damaged only if the next listing still has it. */
    if (status == WF_ENOTFOUND && !wf_streq(folder->missing, path)) {
        folder->missing = path;
        return status;
    }
    wf_say(&folder->cache->tiers.messages, true, "the cache entry '%s' was dropped: %s", key, err->message);
    if (wf_stored_archive_remove(path, err) < 0)
        return wf_recode(err, WF_ESYSTEM);
    return WF_ENOTFOUND;
}

static int find_in(wf_cache_result *out, wf_arena *arena, const wf_cache *cache, const wf_cache_query *query,
                   const char *name, wf_error *err)
{
    AUTO_FOLDER entry_folder folder;
    open_folder(&folder, arena, cache, query, name);
    for (;;) {
        const wf_value *label;
        WF_TRY(find_by_keys(&label, &folder, err));
        int status = WF_OK;
        if (label && query->read)
            status = read_entry(out, &folder, label, err);
        const char *key = wf_get_text(label, "key");
        if (status == WF_EDAMAGED) {
            wf_say(&cache->tiers.messages, true, "the cache entry '%s' counts as a miss: %s", key,
                   err->message);
            return WF_OK;
        }
        if (status == WF_OK) {
            out->key = key;
            out->size = (uint64_t)wf_number_at(label, "size");
            return WF_OK;
        }
        if (status != WF_ENOTFOUND)
            return wf_wrap(err, "cache '%s'", key);
        WF_TRY(wf_arena_check(arena, err));
    }
}

int wf_cache_find(wf_cache_result *out, wf_arena *arena, const wf_cache *cache, const wf_cache_query *query,
                  wf_error *err)
{
    *out = (wf_cache_result){0};
    WF_TRY(wf_cache_check_key(query->key, err));
    WF_EACH(key, query->restore_keys)
        WF_TRY(wf_cache_check_key(wf_value_text(key->value), err));
    WF_EACH(scope, cache->scopes) {
        if (!out->key)
            WF_TRY(find_in(out, arena, cache, query, folder_name(arena, scope->value, query), err));
    }
    if (!out->key && query->unscoped)
        WF_TRY(find_in(out, arena, cache, query, query->unscoped, err));
    return wf_arena_check(arena, err);
}

int wf_cache_add(wf_cache_result *out, wf_arena *arena, const wf_cache *cache, const wf_cache_query *query,
                 wf_error *err)
{
    *out = (wf_cache_result){0};
    WF_TRY(wf_cache_check_key(query->key, err));
    const wf_value *scope = wf_value_at(cache->scopes, 0);
    AUTO_FOLDER entry_folder folder;
    open_folder(&folder, arena, cache, query, folder_name(arena, scope, query));
    const char *layout = query->is_clients ? cache->tiers.layout : NULL;
    const char *path = wf_get_text(describe_entry(&folder, query->key, cache->changes), "path");
    if (!path)
        path = entry_path(&folder, query->key, cache->changes, layout ? layout : "");
    wf_value *label = wf_object(arena);
    wf_set_text(arena, label, "layout", layout);
    wf_set_text(arena, label, "key", query->key);
    wf_set(arena, label, "scope", scope);
    wf_set_text(arena, label, "version", query->version);
    wf_set_text(arena, label, "changes", cache->changes);
    wf_set(arena, label, "clean", wf_bool(!*cache->changes));
    wf_set_text(arena, label, "repository", cache->repository);
    WF_TRY(wf_arena_check(arena, err));
    int status = WF_EEXISTS;
    if (query->write)
        status = query->write(query->user, path, label, err);
    else if (!wf_exists(path))
        return WF_OK;
    if (status < 0 && status != WF_EEXISTS)
        return status;
    out->existed = status == WF_EEXISTS;
    if (!out->existed)
        *out =
            (wf_cache_result){.key = query->key, .size = (uint64_t)wf_number_at(label, "size"), .grew = true};
    WF_TRY(wf_tiers_share(&folder.tiers, folder.tiers.count, path, err));
    return wf_arena_check(arena, err);
}

int wf_cache_open_draft(wf_draft_folder *draft, wf_arena *arena, const char *folder, wf_error *err)
{
    return wf_draft_folder_open(draft, arena, wf_path_join(arena, folder, wf_digest_name(arena, "drafts")),
                                err);
}

double wf_cache_entry_id(wf_arena *arena, const char *path)
{
    enum { DIGITS = 12 };
    const char *name = wf_digest_name(arena, path);
    uint64_t id = 0;
    wf_parse_digits((wf_span){name, strnlen(name, DIGITS)}, 16, &id);
    return (double)id;
}

/* Removes a folder that has long been empty, such as that of a branch which is gone. */
static void remove_if_abandoned(const char *path)
{
    struct stat info;
    if (stat(path, &info) == 0 && time(NULL) - info.st_mtime > EMPTY_FOLDER_SECONDS)
        rmdir(path);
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
        remove_if_abandoned(path);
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
