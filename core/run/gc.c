#include "run/gc.h"

#include "base/json.h"
#include "base/stop.h"
#include "cache/cache.h"
#include "git/mirror_store.h"
#include "git/snapshot.h"
#include "net/downloads.h"
#include "process/owners.h"

#include <stdio.h>
#include <sys/file.h>
#include <time.h>

#define DAY_MS 86400000.0

/* A run takes its snapshot and loads its workflow before it has a record that names its source. */
enum { SOURCE_GRACE_SECONDS = 600 };
enum { DRAFT_GRACE_SECONDS = 3600 };

typedef struct sweep {
    const wf_store *store;
    wf_collection *collection;
    wf_arena arena;
    wf_value *sources; /* the object stores that are still needed, as keys */
    bool unknown_runs; /* some run could not be read, so no source is safe to remove */
    uint64_t seen, kept;
    wf_error failure;
} sweep;

static bool remove_tree(sweep *s, const char *path)
{
    wf_error err;
    uint64_t size = wf_tree_size(AT_FDCWD, path);
    if (wf_remove_owned(path, &err) < 0) {
        s->failure = s->failure.code ? s->failure : err;
        return false;
    }
    s->collection->freed += size;
    return true;
}

/* The record goes first and at once, so that no reader finds a run with parts missing. */
static void remove_run(sweep *s, wf_arena *arena, const char *folder, const char *work)
{
    remove_tree(s, wf_path_join(arena, folder, "run.json"));
    if (remove_tree(s, work) && remove_tree(s, folder))
        s->collection->runs++;
}

/* A newer release may have taken the workspace over, which is then not ours to remove. */
static bool is_kept_by_newer(wf_arena *arena, const char *layers)
{
    const wf_value *state;
    wf_error ignored;
    return wf_json_load(&state, arena, wf_path_join(arena, layers, WF_KEPT_STATE), &ignored) == 0 &&
           wf_number_at(state, "format") > WF_STORE_FORMAT;
}

static bool is_in_use(wf_arena *arena, const wf_store *store, uint64_t id)
{
    const char *work = wf_store_path(arena, store, "work", id);
    const wf_value *names = wf_names_in(arena, work);
    WF_EACH(name, names) {
        const char *layers = wf_path_join(arena, work, name->value->text);
        if (wf_ends_with(layers, WF_LAYERS_SUFFIX) &&
            (wf_is_locked(wf_path_join(arena, layers, WF_KEPT_LOCK)) || is_kept_by_newer(arena, layers)))
            return true;
    }
    return arena->failed || wf_is_locked(wf_store_path(arena, store, "active", id));
}

static void visit_run(sweep *s, uint64_t id)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_collection *collection = s->collection;
    const char *folder = wf_store_path(&arena, s->store, "runs", id),
               *work = wf_store_path(&arena, s->store, "work", id);
    bool active = is_in_use(&arena, s->store, id);
    const wf_value *run = NULL;
    wf_error err;
    int status = wf_store_read_run(&run, &arena, s->store, id, &err);
    if (status < 0 && (active || (status != WF_ENOTFOUND && status != WF_EINVAL))) {
        s->unknown_runs = true;
        return;
    }
    if (!active && collection->job_folders && wf_exists(work)) {
        const wf_value *names = wf_names_in(&arena, work);
        size_t count = 0;
        WF_EACH(name, names)
            count += !wf_ends_with(wf_value_text(name->value), WF_LAYERS_SUFFIX);
        collection->folders += remove_tree(s, work) ? count : 0;
    }
    uint64_t size =
        wf_find(run, "size") ? (uint64_t)wf_number_at(run, "size") : wf_tree_size(AT_FDCWD, folder);
    if (wf_exists(work))
        size += wf_find(run, "kept_size") ? (uint64_t)wf_number_at(run, "kept_size")
                : active                  ? 0
                                          : wf_tree_size(AT_FDCWD, work);
    s->seen += size;
    bool expired = (double)wf_wall_time() - wf_number_at(run, "started") >= collection->bounds.days * DAY_MS;
    if (!active && id != collection->spared && (expired || s->seen > collection->bounds.run_bytes)) {
        remove_run(s, &arena, folder, work);
        return;
    }
    s->kept += size;
    wf_snapshot_stores(&s->arena, s->sources, wf_value_get(run, "snapshot"));
}

static void remove_sources(sweep *s)
{
    const char *folder = wf_path_join(&s->arena, s->store->state, "sources");
    const wf_value *names = wf_names_in(&s->arena, folder);
    WF_EACH(name, names) {
        const char *path = wf_path_join(&s->arena, folder, wf_value_text(name->value));
        const char *doomed = wf_format(&s->arena, "%s.old", path);
        struct stat info;
        if (s->unknown_runs || s->arena.failed || wf_find(s->sources, wf_path_name(path)) ||
            stat(path, &info) < 0)
            continue;
        /* Renamed first, so that a run never adopts a half-removed store. */
        if (wf_ends_with(path, ".old"))
            remove_tree(s, path);
        else if (time(NULL) - info.st_mtime > SOURCE_GRACE_SECONDS && remove_tree(s, doomed) &&
                 rename(path, doomed) == 0)
            remove_tree(s, doomed);
    }
}

/* Those of writers that were killed, in the folders that no bound empties. */
static void remove_drafts(sweep *s, const char *folder)
{
    const wf_value *names = wf_names_in(&s->arena, folder);
    WF_EACH(name, names) {
        const char *mark = strstr(wf_value_text(name->value), WF_DRAFT_MARK);
        const char *path = wf_path_join(&s->arena, folder, wf_value_text(name->value));
        struct stat info;
        if (mark && strlen(mark) == strlen(WF_DRAFT_MARK "XXXXXX") && lstat(path, &info) == 0 &&
            S_ISREG(info.st_mode) && time(NULL) - info.st_mtime > DRAFT_GRACE_SECONDS)
            remove_tree(s, path);
    }
}

static int save_tally(wf_arena *arena, const wf_store *store, double bytes, double collected, wf_error *err)
{
    wf_value *tally = wf_object(arena);
    wf_set_number(arena, tally, "bytes", bytes);
    wf_set_number(arena, tally, "collected", collected);
    return wf_json_save(wf_path_join(arena, store->state, "tally.json"), tally, err);
}

static int collect(const wf_store *store, wf_collection *collection, wf_error *err)
{
    sweep s = {store, collection};
    s.sources = wf_map(&s.arena);
    wf_store_recover(store);
    const wf_value *ids = wf_store_run_ids(&s.arena, store);
    WF_EACH(id, ids)
        visit_run(&s, (uint64_t)wf_value_number(id->value));
    remove_sources(&s);
    remove_drafts(&s, store->state);
    remove_drafts(&s, wf_path_join(&s.arena, store->state, "repositories"));
    remove_drafts(&s, wf_path_join(&s.arena, store->state, "nights"));
    if (!collection->bounds.cache_bytes && !s.kept &&
        !s.arena.failed) /* no run is left that could be using it */
        remove_tree(&s, wf_path_join(&s.arena, store->cache, "node"));
    collection->freed += wf_cache_trim(wf_path_join(&s.arena, store->cache, "cache"),
                                       collection->bounds.cache_bytes, &collection->cache_entries);
    collection->freed += wf_downloads_trim(store->cache, collection->bounds.cache_bytes);
    collection->freed +=
        wf_mirrors_trim(wf_path_join(&s.arena, store->cache, "git"), collection->bounds.cache_bytes);
    int status = wf_arena_check(&s.arena, err);
    if (status == 0)
        status = save_tally(&s.arena, store, (double)s.kept, (double)wf_wall_time(), err);
    wf_arena_free(&s.arena);
    if (s.failure.code)
        *err = s.failure;
    return s.failure.code ? s.failure.code : status;
}

static int lock_collector(int *out, wf_arena *arena, const wf_store *store, int flags, wf_error *err)
{
    return wf_lock(out, wf_path_join(arena, store->state, "gc.lock"), LOCK_EX | flags, err);
}

int wf_collect(const wf_store *store, wf_collection *collection, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_FD int lock = -1;
    if (!wf_exists(wf_path_join(&arena, store->state, "format"))) /* not a folder of ours */
        return WF_OK;
    WF_TRY(lock_collector(&lock, &arena, store, 0, err));
    return collect(store, collection, err);
}

int wf_collect_if_due(const wf_store *store, const wf_bounds *bounds, uint64_t run, uint64_t bytes,
                      wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_FD int lock = -1;
    int status = lock_collector(&lock, &arena, store, LOCK_NB, err);
    if (status < 0) /* a tally that misses a run is put right within a day */
        return status == WF_EEXISTS ? WF_OK : status;
    const wf_value *tally = NULL;
    bool known = wf_json_load(&tally, &arena, wf_path_join(&arena, store->state, "tally.json"), err) == 0;
    double total = wf_number_at(tally, "bytes") + (double)bytes, collected = wf_number_at(tally, "collected");
    if (known && total <= (double)bounds->run_bytes &&
        (double)wf_wall_time() - collected < WF_MIN(bounds->days, 1) * DAY_MS)
        return save_tally(&arena, store, total, collected, err);
    return collect(store, &(wf_collection){*bounds, .spared = run}, err);
}
