/* Gives a run its id, and writes, reads and finds the records of runs. */
#include "store/internal.h"

#include "base/digest.h"
#include "base/json.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

static const char *repository_file(wf_arena *arena, const wf_store *store, const char *root, const char *name)
{
    return wf_format(arena, "%s/repositories/%s.%s", store->state, wf_digest_name(arena, root), name);
}

/* Reads a counter. One that is missing or damaged starts again from 0. */
static int read_counter(uint64_t *out, const char *path, wf_error *err)
{
    int status = wf_read_count(out, path, err);
    if (status != WF_ENOTFOUND && status != WF_EINVAL)
        return status;
    *out = 0;
    return WF_OK;
}

/* Tells whether the state folder has anything under this id, which may be the user's. */
static bool is_taken(wf_arena *arena, const wf_store *store, uint64_t id)
{
    struct stat info;
    for (const char *const *kind = (const char *[]){"runs", "work", "active", NULL}; *kind; kind++)
        if (lstat(wf_store_path(arena, store, *kind, id), &info) == 0)
            return true;
    return false;
}

int wf_record_begin(wf_record *out, wf_arena *arena, const wf_store *store, const char *root, wf_error *err)
{
    WF_AUTO_FD int lock = -1;
    WF_TRY(wf_store_lock(&lock, arena, store, err));
    wf_store_recover_locked(store);
    const char *ids = wf_path_join(arena, store->state, "last-run");
    const char *numbers = repository_file(arena, store, root, "count");
    WF_TRY(read_counter(&out->id, ids, err));
    WF_TRY(read_counter(&out->number, numbers, err));
    out->number++;
    do
        out->id++;
    while (is_taken(arena, store, out->id));
    out->folder = wf_store_path(arena, store, "runs", out->id);
    out->work = wf_store_path(arena, store, "work", out->id);
    const char *mark = wf_store_path(arena, store, "active", out->id);
    WF_TRY(wf_arena_check(arena, err));
    WF_TRY(wf_make_folders(wf_path_parent(arena, mark), 0700, err));
    WF_TRY(wf_make_folders(wf_path_parent(arena, numbers), 0700, err));
    WF_TRY(wf_write_count(arena, ids, out->id, err));
    WF_TRY(wf_write_count(arena, numbers, out->number, err));
    WF_TRY(wf_lock(&out->lock, mark, LOCK_EX, err));
    WF_TRY(wf_make_folders(out->work, 0700, err));
    WF_TRY(wf_make_folders(wf_path_join(arena, store->cache, "tools"), 0700, err));
    return wf_make_folders(wf_path_join(arena, out->folder, "logs"), 0700, err);
}

int wf_record_save(const wf_record *record, const wf_store *store, const wf_value *description, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_TRY(wf_json_save(wf_path_join(&arena, record->folder, "run.json"), description, err));
    if (wf_find(description, "result") || wf_find(description, "bisect_of"))
        return WF_OK;
    return wf_write_count(&arena, repository_file(&arena, store, wf_text_at(description, "root"), "latest"),
                          record->id, err);
}

int wf_record_load(const wf_value **out, wf_arena *arena, const wf_record *record, wf_error *err)
{
    return wf_json_load(out, arena, wf_path_join(arena, record->folder, "run.json"), err);
}

void wf_record_end(wf_record *record, const wf_store *store)
{
    if (record->lock < 0)
        return;
    WF_AUTO_ARENA wf_arena arena = {0};
    bool is_clean = rmdir(record->work) == 0 || wf_remove_job_scripts(&arena, record->work);
    /* Otherwise the mark stays, and the next run removes the rest. */
    if (is_clean && wf_exists(wf_path_join(&arena, record->folder, "run.json")))
        unlink(wf_store_path(&arena, store, "active", record->id));
    wf_close(&record->lock);
}

int wf_store_read_run(const wf_value **out, wf_arena *arena, const wf_store *store, uint64_t id,
                      wf_error *err)
{
    bool active = wf_is_locked(wf_store_path(arena, store, "active", id));
    const wf_value *stored;
    int status = wf_json_load(&stored, arena,
                              wf_path_join(arena, wf_store_path(arena, store, "runs", id), "run.json"), err);
    if (status == WF_ENOTFOUND)
        return wf_fail(err, status, "there is no run %" PRIu64 "; `wfrun runs` lists those that are kept",
                       id);
    WF_TRY(status);
    if (wf_number_at(stored, "format") > WF_STORE_FORMAT)
        return wf_fail(err, WF_EEXISTS, "run %" PRIu64 " was stored by a newer wfrun", id);
    if (!wf_find(stored, "format") || !wf_find(stored, "started"))
        return wf_fail(err, WF_ENOTFOUND, "%s holds no record of wfrun's",
                       wf_store_path(arena, store, "runs", id));
    wf_value *run = wf_object_clone(arena, stored);
    if (!wf_find(run, "result"))
        wf_set_text(arena, run, "result", active ? "running" : "interrupted");
    *out = run;
    return wf_arena_check(arena, err);
}

static int newest_first(const void *a, const void *b)
{
    double first = wf_value_number(((const wf_entry *)a)->value);
    double second = wf_value_number(((const wf_entry *)b)->value);
    if (first > second)
        return -1;
    if (first < second)
        return 1;
    return 0;
}

const wf_value *wf_store_run_ids(wf_arena *arena, const wf_store *store)
{
    wf_value *ids = wf_array(arena);
    const wf_value *names = wf_names_in(arena, wf_path_join(arena, store->state, "runs"));
    WF_EACH(name, names) {
        uint64_t id;
        if (wf_parse_digits(wf_value_span(name->value), 10, &id))
            wf_push(arena, ids, wf_number(arena, (double)id));
    }
    if (wf_value_count(ids) > 1)
        qsort(ids->entries, ids->count, sizeof *ids->entries, newest_first);
    return ids;
}

int wf_store_latest(uint64_t *out, const wf_store *store, const char *root, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_TRY(read_counter(out, repository_file(&arena, store, root, "latest"), err));
    if (!*out)
        return wf_fail(err, WF_ENOTFOUND, "there has been no run in %s yet", root);
    return WF_OK;
}

int wf_store_find_run(uint64_t *out, const wf_store *store, const char *root, const char *named,
                      wf_error *err)
{
    WF_TRY(wf_store_open(store, false, err));
    if (!named || wf_streq(named, "latest"))
        return wf_store_latest(out, store, root, err);
    if (!wf_parse_digits(wf_span_of(named), 10, out))
        return wf_fail(err, WF_EINVAL, "'%s' is not a run's number; `wfrun runs` lists them", named);
    return WF_OK;
}
