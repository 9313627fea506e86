#include "store/gc.h"

#include "base/budget.h"
#include "base/digest.h"
#include "base/json.h"
#include "base/stop.h"
#include "cache/cache.h"
#include "git/mirror/store.h"
#include "git/snapshot.h"
#include "net/downloads.h"
#include "process/subids.h"
#include "store/ownership.h"

#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#define DAY_MS 86400000.0

/* A run takes its snapshot and loads its workflow before it has a record that names its source. */
enum { SOURCE_GRACE_SECONDS = 600 };
enum { DRAFT_GRACE_SECONDS = 3600 };

/* Ends the name of a run or source that is being removed. The rename hides it from readers at once, and tells
 * the next collection that what a killed one has left is wfrun's. */
#define DOOMED ".wfrun-old"

/* A run that stays, and whose job folders are yet to be looked at. */
typedef struct kept_run {
    uint64_t id;
    double folders_size; /* as its record has it, or -1 */
} kept_run;

typedef struct sweep {
    const wf_store *store;
    wf_collection *collection;
    wf_budget budget;
    wf_arena arena;
    wf_value *sources; /* the object stores that are still needed, as keys */
    bool unknown_runs; /* some run could not be read, so no source is safe to remove */
    wf_buf runs;       /* of kept_run, newest first */
    uint64_t kept;
    wf_error failure;
} sweep;

static void note_failure(sweep *s, const wf_error *err)
{
    wf_error earlier = s->failure;
    if (earlier.code)
        wf_error_set(&s->failure, earlier.code, "%s. Also, %s", earlier.message, err->message);
    else
        s->failure = *err;
}

static bool remove_tree(sweep *s, const char *path)
{
    wf_error err;
    uint64_t size = wf_tree_size(AT_FDCWD, path);
    if (wf_remove_owned(path, &err) < 0) {
        note_failure(s, &err);
        return false;
    }
    s->collection->freed += size;
    return true;
}

/* Returns whether something of this size stays. It does if it fits or is `spared`, and is then tallied. */
static bool keep(sweep *s, uint64_t size, bool spared)
{
    if (!wf_budget_take(&s->budget, size) && !spared)
        return false;
    s->kept += size;
    return true;
}

/* Removes a run's job folders, each with its layers: all of them, or those that do not fit. */
static void remove_job_folders(sweep *s, wf_arena *arena, const char *work, bool all)
{
    const wf_value *names = wf_names_in(arena, work);
    wf_value *handled = wf_map(arena);
    WF_EACH(name, names) {
        const char *folder = wf_path_join(arena, work, wf_value_text(name->value)),
                   *layers = wf_format(arena, "%s" WF_LAYERS_SUFFIX, folder);
        wf_set(arena, handled, layers, NULL);
        if (wf_find(handled, folder) ||
            (!all && keep(s, wf_tree_size(AT_FDCWD, folder) + wf_tree_size(AT_FDCWD, layers), false)))
            continue;
        remove_tree(s, layers);
        if (remove_tree(s, folder) && !wf_ends_with(folder, WF_LAYERS_SUFFIX))
            s->collection->folders++;
    }
    rmdir(work);
}

/* Returns false if a job folder is left. The run then stays, since only its record says whose that is. */
static bool remove_run(sweep *s, wf_arena *arena, const char *folder, const char *work)
{
    remove_job_folders(s, arena, work, true);
    if (wf_exists(work))
        return false;
    const char *doomed = wf_format(arena, "%s" DOOMED, folder);
    if (rename(folder, doomed) < 0) { /* a full disk is when removing matters most */
        remove_tree(s, wf_path_join(arena, folder, "run.json"));
        doomed = folder;
    }
    s->collection->runs += remove_tree(s, doomed);
    return true;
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

/* For a folder whose record is missing or damaged. */
static bool was_a_run(wf_arena *arena, const char *folder)
{
    return wf_exists(wf_path_join(arena, folder, "events.jsonl")) &&
           wf_exists(wf_path_join(arena, folder, "logs")) && wf_is_own_run(arena, folder);
}

static void visit_run(sweep *s, uint64_t id)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *folder = wf_store_path(&arena, s->store, "runs", id);
    bool active = is_in_use(&arena, s->store, id), spared = active || id == s->collection->spared;
    const wf_value *run = NULL;
    wf_error err;
    int status = wf_store_read_run(&run, &arena, s->store, id, &err);
    if (status < 0 && (active || (status != WF_ENOTFOUND && status != WF_EINVAL))) {
        s->unknown_runs = true;
        return;
    }
    if (status < 0 && !was_a_run(&arena, folder))
        return;
    uint64_t size =
        wf_find(run, "size") ? (uint64_t)wf_number_at(run, "size") : wf_tree_size(AT_FDCWD, folder);
    bool expired =
        (double)wf_wall_time() - wf_number_at(run, "started") >= s->collection->bounds.days * DAY_MS;
    if ((spared || !expired) && keep(s, size, spared)) {
        kept_run kept = {id, wf_find(run, "kept_size") ? wf_number_at(run, "kept_size") : -1};
        wf_buf_add(&s->runs, &kept, sizeof kept);
    } else if (remove_run(s, &arena, folder, wf_store_path(&arena, s->store, "work", id))) {
        return;
    }
    wf_snapshot_stores(&s->arena, s->sources, wf_value_get(run, "snapshot"));
}

static void visit_job_folders(sweep *s, const kept_run *run)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *work = wf_store_path(&arena, s->store, "work", run->id);
    bool all = s->collection->job_folders, is_recorded = run->folders_size >= 0;
    if (!wf_exists(work))
        return;
    if (run->id == s->collection->spared)
        keep(s, wf_tree_size(AT_FDCWD, work), true);
    else if (is_in_use(&arena, s->store, run->id)) /* one that is running tallies its own when it ends */
        keep(s, is_recorded ? (uint64_t)run->folders_size : 0, true);
    else if (all || !is_recorded || !keep(s, (uint64_t)run->folders_size, false))
        remove_job_folders(s, &arena, work, all);
}

/* A job folder can be made again and a run's history cannot, so the folders get the space that is left. */
static void remove_runs(sweep *s)
{
    const wf_value *ids = wf_store_run_ids(&s->arena, s->store);
    WF_EACH(id, ids)
        visit_run(s, (uint64_t)wf_value_number(id->value));
    const kept_run *runs = (const kept_run *)s->runs.ptr;
    for (size_t i = 0; i < s->runs.len / sizeof *runs; i++)
        visit_job_folders(s, &runs[i]);
    wf_buf_free(&s->runs);
}

static void remove_sources(sweep *s)
{
    const char *folder = wf_path_join(&s->arena, s->store->state, "sources");
    const wf_value *names = wf_names_in(&s->arena, folder);
    WF_EACH(name, names) {
        const char *path = wf_path_join(&s->arena, folder, wf_value_text(name->value));
        const char *doomed = wf_format(&s->arena, "%s" DOOMED, path);
        struct stat info;
        if (s->unknown_runs || s->arena.failed || wf_find(s->sources, wf_path_name(path)) ||
            wf_ends_with(path, DOOMED) || !wf_is_own_source(&s->arena, path))
            continue;
        if (stat(path, &info) == 0 && time(NULL) - info.st_mtime > SOURCE_GRACE_SECONDS &&
            rename(path, doomed) == 0)
            remove_tree(s, doomed);
    }
}

static bool is_doomed(const char *name)
{
    return wf_ends_with(name, DOOMED);
}

static void remove_matching(sweep *s, const char *parent, const char *folder_name,
                            bool (*matches)(const char *name))
{
    const char *folder = wf_path_join(&s->arena, parent, folder_name);
    const wf_value *names = wf_names_in(&s->arena, folder);
    WF_EACH(name, names) {
        if (matches(wf_value_text(name->value)))
            remove_tree(s, wf_path_join(&s->arena, folder, wf_value_text(name->value)));
    }
}

/* Those of writers that were killed, in the folders that no bound empties. */
static void remove_drafts(sweep *s, const char *folder)
{
    const wf_value *names = wf_names_in(&s->arena, folder);
    WF_EACH(name, names) {
        const char *path = wf_path_join(&s->arena, folder, wf_value_text(name->value));
        struct stat info;
        if (wf_is_own_draft(wf_path_name(path)) && lstat(path, &info) == 0 && S_ISREG(info.st_mode) &&
            time(NULL) - info.st_mtime > DRAFT_GRACE_SECONDS)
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
    sweep s = {store, collection, {collection->bounds.run_bytes}};
    s.sources = wf_map(&s.arena);
    wf_store_recover(store);
    remove_matching(&s, store->state, "runs", is_doomed);
    remove_matching(&s, store->state, "sources", is_doomed);
    remove_runs(&s);
    remove_sources(&s);
    remove_drafts(&s, store->state);
    remove_drafts(&s, wf_path_join(&s.arena, store->state, "repositories"));
    remove_drafts(&s, wf_path_join(&s.arena, store->state, "nights"));
    if (!collection->bounds.cache_bytes && !s.kept &&
        !s.arena.failed) /* no run is left that could be using it */
        remove_matching(&s, store->cache, "node", wf_starts_with_digest);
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
