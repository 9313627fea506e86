#include "store/store.h"

#include "base/digest.h"
#include "base/json.h"
#include "cache/stored_archive.h"
#include "process/subids.h"
#include "store/ownership.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

static const char *xdg_folder(wf_arena *arena, const wf_value *environment, const char *name,
                              const char *usual)
{
    const char *given = wf_text_at(environment, name), *home = wf_text_at(environment, "HOME");
    if (*given == '/')
        return wf_path_resolve(arena, given, "wfrun");
    if (*home != '/' || wf_streq(home, "/"))
        return NULL;
    const char *folder = wf_path_join(arena, wf_path_join(arena, home, usual), "wfrun");
    return access(home, W_OK) == 0 || wf_exists(folder) ? folder : NULL;
}

/* Others can write to /var/tmp, so the folder must prove to be ours. */
static int private_folder(const char **out, wf_arena *arena, wf_error *err)
{
    struct stat info;
    *out = wf_format(arena, "/var/tmp/wfrun-%u", geteuid());
    mkdir(*out, 0700);
    if (lstat(*out, &info) < 0 || !S_ISDIR(info.st_mode) || info.st_uid != geteuid() || info.st_mode & 077)
        return wf_fail(err, WF_ESYSTEM,
                       "there is no home folder, and %s is not a private folder; set WFRUN_HOME", *out);
    return WF_OK;
}

int wf_store_locate(wf_store *out, wf_arena *arena, const wf_value *environment, const char *cwd,
                    wf_error *err)
{
    const char *home = wf_text_at(environment, "WFRUN_HOME");
    const char *state = *home ? wf_path_resolve(arena, cwd, home)
                              : xdg_folder(arena, environment, "XDG_STATE_HOME", ".local/state");
    const char *cache = *home ? NULL : xdg_folder(arena, environment, "XDG_CACHE_HOME", ".cache");
    if (!state)
        WF_TRY(private_folder(&state, arena, err));
    *out = (wf_store){wf_resolve_links(arena, state), wf_resolve_links(arena, cache ? cache : state)};
    return wf_arena_check(arena, err);
}

static int read_count(uint64_t *out, const char *path, wf_error *err)
{
    WF_AUTO_BUF wf_buf text = {0};
    WF_TRY(wf_read_file(&text, path, 1 << 20, err));
    if (!wf_parse_digits(wf_trim(wf_span_of(wf_buf_text(&text))), 10, out))
        return wf_fail(err, WF_EINVAL, "%s is damaged: it should hold a number", path);
    return WF_OK;
}

static int write_count(wf_arena *arena, const char *path, uint64_t count, wf_error *err)
{
    return wf_replace_file(path, wf_span_of(wf_format(arena, "%" PRIu64 "\n", count)), err);
}

static int check_format(const char *folder, const char *path, wf_error *err)
{
    struct stat info;
    uint64_t format = 0;
    if (stat(path, &info) < 0)
        return wf_fail_errno(err, "read %s", path);
    int status = S_ISREG(info.st_mode) ? read_count(&format, path, err) : WF_EINVAL;
    if (status == WF_EINVAL || (status == 0 && !format))
        return wf_fail(err, WF_EINVAL,
                       "%s is not wfrun's folder, or its file `format` is damaged. " WF_HOME_ADVICE, folder);
    if (status == 0 && format > WF_STORE_FORMAT)
        return wf_fail(err, WF_EINVAL,
                       "%s has format %" PRIu64
                       ", from a newer wfrun; this one reads format %d. " WF_HOME_ADVICE,
                       folder, format, WF_STORE_FORMAT);
    return status;
}

/* wfrun writes `format` for its owner alone. A file with another mode may be a copy of that, or a user's file
 * of the same name, so it does not settle whose folder this is. */
static bool is_marked(const char *folder, const char *path)
{
    struct stat info;
    wf_error ignored;
    return lstat(path, &info) == 0 && !(info.st_mode & 077) && check_format(folder, path, &ignored) == 0;
}

static int check_folder(wf_arena *arena, const char *folder, wf_error *err)
{
    const char *path = wf_path_join(arena, folder, "format");
    if (is_marked(folder, path))
        return WF_OK;
    int status = check_format(folder, path, err);
    if (status < 0 && status != WF_ENOTFOUND)
        return status;
    status = wf_check_own_folder(folder, err);
    /* Another wfrun may have marked the folder meanwhile, and begun to fill it. */
    return status < 0 && is_marked(folder, path) ? WF_OK : status;
}

static int mark_folder(wf_arena *arena, const char *folder, wf_error *err)
{
    const char *path = wf_path_join(arena, folder, "format");
    if (wf_exists(path))
        return WF_OK;
    WF_TRY(wf_make_folders(folder, 0700, err));
    return write_count(arena, path, WF_STORE_FORMAT, err);
}

int wf_store_open(const wf_store *store, bool create, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *folders[] = {store->state, store->cache};
    size_t count = wf_streq(store->cache, store->state) ? 1 : 2;
    for (size_t i = 0; i < count; i++)
        WF_TRY(check_folder(&arena, folders[i], err));
    for (size_t i = 0; create && i < count; i++)
        WF_TRY(mark_folder(&arena, folders[i], err));
    return WF_OK;
}

const char *wf_store_path(wf_arena *arena, const wf_store *store, const char *kind, uint64_t run)
{
    return wf_format(arena, "%s/%s/%" PRIu64, store->state, kind, run);
}

const char *wf_store_cache(wf_arena *arena, const wf_store *store, const char *origin, const char *root)
{
    return wf_format(arena, "%s/cache/%s", store->cache,
                     wf_digest_name(arena, origin && strchr(origin, ':') ? origin : root));
}

static const char *repository_file(wf_arena *arena, const wf_store *store, const char *root, const char *name)
{
    return wf_format(arena, "%s/repositories/%s.%s", store->state, wf_digest_name(arena, root), name);
}

/* Scripts may hold secrets. Returns whether none is left in the jobs' folders below `work`. */
static bool remove_scripts(wf_arena *arena, const char *work)
{
    wf_value *jobs;
    wf_error err;
    if (wf_list_folder(&jobs, arena, AT_FDCWD, work, &err) < 0)
        return err.code == WF_ENOTFOUND;
    bool are_gone = true;
    WF_EACH(job, jobs) {
        const char *folder = wf_path_join(arena, work, wf_value_text(job->value)),
                   *scripts = wf_path_join(arena, folder, WF_COMMANDS_FOLDER),
                   *above = wf_path_parent(arena, scripts);
        if (wf_is_locked(wf_format(arena, "%s" WF_LAYERS_SUFFIX "/" WF_KEPT_LOCK, folder)))
            are_gone = false; /* a shell or a rerun is at work there */
        else if (wf_exists(scripts) &&
                 wf_streq(wf_real_path(arena, above), above)) /* not through a job's link */
            are_gone &= wf_remove_owned(scripts, &err) == 0;
    }
    return are_gone && !arena->failed;
}

static void recover_run(wf_arena *arena, const wf_store *store, uint64_t id)
{
    const char *work = wf_store_path(arena, store, "work", id),
               *folder = wf_store_path(arena, store, "runs", id);
    bool is_clean = remove_scripts(arena, work);
    wf_stored_archive_tidy(wf_path_join(arena, folder, "artifacts"));
    if (!wf_exists(wf_path_join(arena, folder, "run.json")) &&
        (!wf_exists(folder) || wf_is_own_run(arena, folder)) && !arena->failed) {
        wf_discard_tree(folder);
        rmdir(work);
    }
    if (is_clean && !arena->failed)
        unlink(wf_store_path(arena, store, "active", id));
}

static bool is_empty_file(const char *path)
{
    struct stat info;
    return lstat(path, &info) == 0 && S_ISREG(info.st_mode) && !info.st_size;
}

/* The caller holds the store's lock, so no run is between making its mark and locking it. */
static void recover_runs(const wf_store *store)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *names = wf_names_in(&arena, wf_path_join(&arena, store->state, "active"));
    WF_EACH(name, names) {
        uint64_t id;
        const wf_value *run;
        wf_error newer;
        if (wf_parse_digits(wf_value_span(name->value), 10, &id) &&
            is_empty_file(wf_store_path(&arena, store, "active", id)) &&
            !wf_is_locked(wf_store_path(&arena, store, "active", id)) &&
            wf_store_read_run(&run, &arena, store, id, &newer) != WF_EEXISTS)
            recover_run(&arena, store, id);
    }
}

static int lock_store(int *out, wf_arena *arena, const wf_store *store, wf_error *err)
{
    return wf_lock(out, wf_path_join(arena, store->state, "lock"), LOCK_EX, err);
}

void wf_store_recover(const wf_store *store)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_FD int guard = -1;
    wf_error ignored;
    if (lock_store(&guard, &arena, store, &ignored) == 0)
        recover_runs(store);
}

int wf_store_reopen(const wf_store *store, const char *job_folder, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_FD int guard = -1;
    WF_TRY(lock_store(&guard, &arena, store, err));
    const char *run = wf_path_name(wf_path_parent(&arena, job_folder));
    return wf_write_file(wf_format(&arena, "%s/active/%s", store->state, run), wf_span_of(""), err);
}

/* A counter that is missing or damaged starts again from 0. */
static int count_in(uint64_t *out, const char *path, wf_error *err)
{
    int status = read_count(out, path, err);
    if (status != WF_ENOTFOUND && status != WF_EINVAL)
        return status;
    *out = 0;
    return WF_OK;
}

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
    WF_AUTO_FD int guard = -1;
    WF_TRY(lock_store(&guard, arena, store, err));
    recover_runs(store);
    const char *ids = wf_path_join(arena, store->state, "last-run"),
               *numbers = repository_file(arena, store, root, "count");
    WF_TRY(count_in(&out->id, ids, err));
    WF_TRY(count_in(&out->number, numbers, err));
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
    WF_TRY(write_count(arena, ids, out->id, err));
    WF_TRY(write_count(arena, numbers, out->number, err));
    WF_TRY(wf_lock(&out->lock, mark, LOCK_EX, err));
    WF_TRY(wf_make_folders(out->work, 0700, err));
    WF_TRY(wf_make_folders(wf_path_join(arena, store->cache, "tools"), 0700, err));
    return wf_make_folders(wf_path_join(arena, out->folder, "logs"), 0700, err);
}

int wf_record_save(const wf_record *record, const wf_store *store, const wf_value *description, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_TRY(wf_json_save(wf_path_join(&arena, record->folder, "run.json"), description, err));
    if (wf_find(description, "result"))
        return WF_OK;
    return write_count(&arena, repository_file(&arena, store, wf_text_at(description, "root"), "latest"),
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
    bool is_clean = rmdir(record->work) == 0 || remove_scripts(&arena, record->work);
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
    double order =
        wf_value_number(((const wf_entry *)b)->value) - wf_value_number(((const wf_entry *)a)->value);
    return (order > 0) - (order < 0);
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
    WF_TRY(count_in(out, repository_file(&arena, store, root, "latest"), err));
    return *out ? WF_OK : wf_fail(err, WF_ENOTFOUND, "there has been no run in %s yet", root);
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
