#include "store/gc.h"

#include "base/budget.h"
#include "base/digest.h"
#include "base/json.h"
#include "base/stop.h"
#include "cache/artifact.h"
#include "cache/cache.h"
#include "cache/lasting.h"
#include "cache/packages.h"
#include "cache/toolchains.h"
#include "git/mirror/store.h"
#include "git/snapshot.h"
#include "net/downloads.h"
#include "process/subids.h"
#include "store/internal.h"
#include "store/ownership.h"
#include "store/stable_folder.h"
#include "store/warm_record.h"

#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#define DAY_MS 86400000.0

/* How long a source stays that no run names. A run takes its snapshot and loads its workflow before it has a
 * record that names its source. */
enum { SOURCE_GRACE_SECONDS = 600 };
enum { DRAFT_GRACE_SECONDS = 3600 };

/* Ends the name of a run or source that is being removed. The rename hides it from readers at once, and tells
 * the next collection that what a killed one has left is wfrun's. */
#define REMOVING_SUFFIX ".wfrun-old"

/* A run that stays, and whose job folders are yet to be looked at. */
typedef struct kept_run {
    uint64_t id;
    double folders_size; /* as its record has it, or -1 */
} kept_run;

/* A collection in progress. */
typedef struct collector {
    const wf_store *store;
    wf_collection *collection;
    wf_budget budget;
    wf_arena arena;
    wf_value *sources;  /* the object stores that are still needed, as keys */
    bool unknown_runs;  /* some run could not be read, so no source is safe to remove */
    wf_buf runs;        /* of kept_run, newest first */
    wf_value *searched; /* the runs that a bisect is at work on, as keys */
    uint64_t kept;      /* bytes */
    wf_error failure;
} collector;

static void note_failure(collector *gc, const wf_error *err)
{
    wf_error previous = gc->failure;
    if (previous.code)
        wf_error_set(&gc->failure, previous.code, "%s. Also, %s", previous.message, err->message);
    else
        gc->failure = *err;
}

static bool remove_tree(collector *gc, const char *path)
{
    wf_error err;
    uint64_t size = wf_tree_size(AT_FDCWD, path);
    if (wf_remove_owned(path, &err) < 0) {
        note_failure(gc, &err);
        return false;
    }
    gc->collection->freed += size;
    return true;
}

/* Returns whether something of this size stays. It does if it fits or is `spared`, and is then counted. */
static bool keep(collector *gc, uint64_t size, bool spared)
{
    if (!wf_budget_take(&gc->budget, size) && !spared)
        return false;
    gc->kept += size;
    return true;
}

/* Removes a run's job folders, each with its layers: all of them, or those that do not fit. */
static void remove_job_folders(collector *gc, wf_arena *arena, const char *work, bool all)
{
    const wf_value *names = wf_names_in(arena, work);
    wf_value *handled = wf_map(arena);
    WF_EACH(name, names) {
        const char *folder = wf_path_join(arena, work, wf_value_text(name->value));
        const char *layers = wf_format(arena, "%s" WF_LAYERS_SUFFIX, folder);
        wf_set(arena, handled, layers, NULL);
        if (wf_find(handled, folder))
            continue;
        if (!all && keep(gc, wf_tree_size(AT_FDCWD, folder) + wf_tree_size(AT_FDCWD, layers), false))
            continue;
        remove_tree(gc, layers);
        if (remove_tree(gc, folder) && !wf_ends_with(folder, WF_LAYERS_SUFFIX))
            gc->collection->folders++;
    }
    rmdir(work);
}

/* Removes a run with its job folders. Returns false if one of those is left. The run then stays, since only
 * its record says whose that is. */
static bool remove_run(collector *gc, wf_arena *arena, const char *folder, const char *work)
{
    remove_job_folders(gc, arena, work, true);
    if (wf_exists(work))
        return false;
    const char *renamed = wf_format(arena, "%s" REMOVING_SUFFIX, folder);
    if (rename(folder, renamed) < 0) { /* a full disk is when removing matters most */
        remove_tree(gc, wf_path_join(arena, folder, "run.json"));
        renamed = folder;
    }
    if (remove_tree(gc, renamed))
        gc->collection->runs++;
    return true;
}

/* Tells whether a newer release has taken a kept job over, which is then not ours to remove. */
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

/* Tells whether a folder whose record is missing or damaged is a run's. */
static bool was_a_run(wf_arena *arena, const char *folder)
{
    return wf_exists(wf_path_join(arena, folder, "events.jsonl")) &&
           wf_exists(wf_path_join(arena, folder, "logs")) && wf_is_own_run(arena, folder);
}

/* Writes a new size into the record of a run that has ended. */
static void record_size(wf_arena *arena, const char *folder, uint64_t size)
{
    const char *path = wf_path_join(arena, folder, "run.json");
    const wf_value *stored;
    wf_error err;
    if (wf_json_load(&stored, arena, path, &err) < 0)
        return;
    wf_value *record = wf_object_clone(arena, stored);
    wf_set_number(arena, record, "size", (double)size);
    if (!arena->failed && wf_json_save(path, record, &err) < 0)
        return; /* the earlier size is only too high */
}

/* Removes the artifacts of a run whose retention is over, and corrects *size. Returns whether any is left. */
static bool expire_artifacts(collector *gc, wf_arena *arena, const char *folder, double age, uint64_t *size)
{
    uint64_t freed = 0;
    bool is_any_left = wf_artifacts_expire(arena, wf_path_join(arena, folder, "artifacts"), age,
                                           gc->collection->bounds.days, &freed);
    gc->collection->freed += freed;
    if (freed) {
        *size = wf_tree_size(AT_FDCWD, folder);
        record_size(arena, folder, *size);
    }
    return is_any_left;
}

/* Keeps or removes one run. The sources of one that stays are noted as needed. With `deferred`, a run of a
 * bisect is only added to that. */
static void collect_run(collector *gc, uint64_t id, wf_value *deferred)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *folder = wf_store_path(&arena, gc->store, "runs", id);
    bool active = is_in_use(&arena, gc->store, id);
    bool spared = active || id == gc->collection->spared || wf_find(gc->searched, wf_path_name(folder));
    const wf_value *run = NULL;
    wf_error err;
    int status = wf_store_read_run(&run, &arena, gc->store, id, &err);
    if (status < 0 && (active || (status != WF_ENOTFOUND && status != WF_EINVAL))) {
        gc->unknown_runs = true;
        return;
    }
    if (status < 0 && !was_a_run(&arena, folder))
        return;
    if (deferred && wf_find(run, "bisect_of")) {
        if (spared)
            wf_set(&gc->arena, gc->searched, wf_to_text(&gc->arena, wf_value_get(run, "bisect_of")), NULL);
        wf_push(&gc->arena, deferred, wf_number(&gc->arena, (double)id));
        return;
    }
    uint64_t size = (uint64_t)wf_number_at(run, "size");
    if (!wf_find(run, "size"))
        size = wf_tree_size(AT_FDCWD, folder);
    double age = ((double)wf_wall_time() - wf_number_at(run, "started")) / DAY_MS;
    bool is_old = !spared && age >= gc->collection->bounds.days;
    bool has_artifacts = !spared && expire_artifacts(gc, &arena, folder, age, &size);
    if ((!is_old || has_artifacts) && keep(gc, size, spared)) {
        if (is_old)
            remove_job_folders(gc, &arena, wf_store_path(&arena, gc->store, "work", id), true);
        kept_run kept = {.id = id, .folders_size = -1};
        if (wf_find(run, "kept_size") && !wf_flag_at(run, "warm")) /* later runs take its machines away */
            kept.folders_size = wf_number_at(run, "kept_size");
        wf_buf_add(&gc->runs, &kept, sizeof kept);
    } else if (remove_run(gc, &arena, folder, wf_store_path(&arena, gc->store, "work", id))) {
        return;
    }
    wf_snapshot_stores(&gc->arena, gc->sources, wf_value_get(run, "snapshot"));
}

/* Keeps or removes the job folders of a run that stays. */
static void collect_job_folders(collector *gc, const kept_run *run)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *work = wf_store_path(&arena, gc->store, "work", run->id);
    bool all = gc->collection->job_folders;
    bool is_recorded = run->folders_size >= 0;
    if (!wf_exists(work))
        return;
    if (run->id == gc->collection->spared)
        keep(gc, wf_tree_size(AT_FDCWD, work), true);
    else if (is_in_use(&arena, gc->store, run->id)) /* one that is running counts its own when it ends */
        keep(gc, is_recorded ? (uint64_t)run->folders_size : 0, true);
    else if (all || !is_recorded || !keep(gc, (uint64_t)run->folders_size, false))
        remove_job_folders(gc, &arena, work, all);
}

/* Goes through the runs, then those of bisects, and then the job folders. The later kinds can be made again,
 * so they get the space that is left. */
static void collect_runs(collector *gc)
{
    const wf_value *ids = wf_store_run_ids(&gc->arena, gc->store);
    wf_value *deferred = wf_array(&gc->arena);
    gc->searched = wf_map(&gc->arena);
    WF_EACH(id, ids)
        collect_run(gc, (uint64_t)wf_value_number(id->value), deferred);
    WF_EACH(id, deferred)
        collect_run(gc, (uint64_t)wf_value_number(id->value), NULL);
    const kept_run *runs = (const kept_run *)gc->runs.ptr;
    for (size_t i = 0; i < gc->runs.len / sizeof *runs; i++)
        collect_job_folders(gc, &runs[i]);
    wf_buf_free(&gc->runs);
}

static void collect_sources(collector *gc)
{
    const char *folder = wf_path_join(&gc->arena, gc->store->state, "sources");
    const wf_value *names = wf_names_in(&gc->arena, folder);
    WF_EACH(name, names) {
        const char *path = wf_path_join(&gc->arena, folder, wf_value_text(name->value));
        const char *renamed = wf_format(&gc->arena, "%s" REMOVING_SUFFIX, path);
        struct stat info;
        if (gc->unknown_runs || gc->arena.failed || wf_find(gc->sources, wf_path_name(path)) ||
            wf_ends_with(path, REMOVING_SUFFIX) || !wf_is_own_source(&gc->arena, path))
            continue;
        if (stat(path, &info) == 0 && time(NULL) - info.st_mtime > SOURCE_GRACE_SECONDS &&
            rename(path, renamed) == 0)
            remove_tree(gc, renamed);
    }
}

static bool is_being_removed(const char *name)
{
    return wf_ends_with(name, REMOVING_SUFFIX);
}

static void remove_matching(collector *gc, const char *parent, const char *folder_name,
                            bool (*matches)(const char *name))
{
    const char *folder = wf_path_join(&gc->arena, parent, folder_name);
    const wf_value *names = wf_names_in(&gc->arena, folder);
    WF_EACH(name, names) {
        if (matches(wf_value_text(name->value)))
            remove_tree(gc, wf_path_join(&gc->arena, folder, wf_value_text(name->value)));
    }
}

/* Removes the drafts of writers that were killed, from a folder that no bound empties. */
static void remove_drafts(collector *gc, const char *folder)
{
    const wf_value *names = wf_names_in(&gc->arena, folder);
    WF_EACH(name, names) {
        const char *path = wf_path_join(&gc->arena, folder, wf_value_text(name->value));
        struct stat info;
        if (wf_is_own_draft(wf_path_name(path)) && lstat(path, &info) == 0 && S_ISREG(info.st_mode) &&
            time(NULL) - info.st_mtime > DRAFT_GRACE_SECONDS)
            remove_tree(gc, path);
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
    collector gc = {
        .store = store, .collection = collection, .budget = {.left = collection->bounds.run_bytes}};
    gc.sources = wf_map(&gc.arena);
    if (wf_stable_folders_recover(store, wf_path_join(&gc.arena, store->state, "work"), NULL, err) < 0)
        note_failure(&gc, err);
    wf_store_recover(store);
    remove_matching(&gc, store->state, "runs", is_being_removed);
    remove_matching(&gc, store->state, "sources", is_being_removed);
    collect_runs(&gc);
    wf_warm_records_collect(store, collection->job_folders);
    collect_sources(&gc);
    remove_drafts(&gc, store->state);
    remove_drafts(&gc, wf_path_join(&gc.arena, store->state, "repositories"));
    remove_drafts(&gc, wf_path_join(&gc.arena, store->state, "nights"));
    remove_drafts(&gc, wf_path_join(&gc.arena, store->state, "warm"));
    /* Node.js and the skeletons' lists go only when no run is left that could be using them. */
    if (!collection->bounds.cache_bytes && !gc.kept && !gc.arena.failed) {
        remove_matching(&gc, store->cache, "node", wf_starts_with_digest);
        remove_matching(&gc, store->cache, "skeletons", wf_starts_with_digest);
    }
    collection->freed += wf_cache_trim(wf_path_join(&gc.arena, store->cache, "cache"),
                                       collection->bounds.cache_bytes, &collection->cache_entries);
    collection->freed += wf_toolchains_trim(store->cache, collection->bounds.cache_bytes);
    collection->freed += wf_packages_trim(store->cache, collection->bounds.cache_bytes);
    collection->freed += wf_lasting_trim(store->cache, collection->bounds.cache_bytes);
    collection->freed += wf_downloads_trim(store->cache, collection->bounds.cache_bytes);
    collection->freed +=
        wf_mirrors_trim(wf_path_join(&gc.arena, store->cache, "git"), collection->bounds.cache_bytes);
    int status = wf_arena_check(&gc.arena, err);
    if (status == 0)
        status = save_tally(&gc.arena, store, (double)gc.kept, (double)wf_wall_time(), err);
    wf_arena_free(&gc.arena);
    if (!gc.failure.code)
        return status;
    *err = gc.failure;
    return gc.failure.code;
}

static int lock_collector(int *out, wf_arena *arena, const wf_store *store, int flags, wf_error *err)
{
    return wf_lock(out, wf_path_join(arena, store->state, WF_GC_LOCK), LOCK_EX | flags, err);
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
    if (status == WF_EEXISTS) /* a total that misses a run is put right within a day */
        return WF_OK;
    WF_TRY(status);
    const wf_value *tally = NULL;
    bool known = wf_json_load(&tally, &arena, wf_path_join(&arena, store->state, "tally.json"), err) == 0;
    double total = wf_number_at(tally, "bytes") + (double)bytes;
    double collected = wf_number_at(tally, "collected");
    if (known && total <= (double)bounds->run_bytes &&
        (double)wf_wall_time() - collected < WF_MIN(bounds->days, 1) * DAY_MS)
        return save_tally(&arena, store, total, collected, err);
    return collect(store, &(wf_collection){.bounds = *bounds, .spared = run}, err);
}
