/* Clears up after killed runs: their scripts, half-written artifacts, and folders without a record. */
#include "store/internal.h"

#include "cache/stored_archive.h"
#include "process/subids.h"
#include "store/ownership.h"
#include "store/stable_folder.h"

#include <unistd.h>

/* Removes the scripts in a job's work folder, but not through a link that the job has made. Returns false if
 * that fails. */
static bool remove_scripts(wf_arena *arena, const char *folder, const char *work)
{
    const char *scripts = wf_format(arena, "%s/%s/" WF_COMMANDS_FOLDER, folder, work);
    const char *above = wf_path_parent(arena, scripts);
    wf_error ignored;
    if (!wf_exists(scripts) || !wf_streq(wf_real_path(arena, above), above))
        return true;
    return wf_remove_owned(scripts, &ignored) == 0;
}

int wf_remove_engine_with_secrets(const char *layers, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *engine = wf_path_join(&arena, layers, WF_ENGINE_LAYER);
    const char *mark = wf_path_join(&arena, engine, WF_ENGINE_SECRETS_MARK);
    const char *data = wf_path_join(&arena, engine, "root");
    WF_TRY(wf_arena_check(&arena, err));
    if (!wf_exists(mark))
        return WF_OK;
    WF_TRY(wf_remove_owned(data, err)); /* the mark must outlast it */
    return wf_remove_owned(engine, err);
}

bool wf_remove_job_scripts(wf_arena *arena, const char *work)
{
    wf_value *jobs;
    wf_error err;
    if (wf_list_folder(&jobs, arena, AT_FDCWD, work, &err) < 0)
        return err.code == WF_ENOTFOUND;
    bool are_gone = true;
    WF_EACH(job, jobs) {
        const char *folder = wf_path_join(arena, work, wf_value_text(job->value));
        if (wf_is_locked(wf_format(arena, "%s" WF_LAYERS_SUFFIX "/" WF_KEPT_LOCK, folder))) {
            are_gone = false; /* a shell or a rerun is at work there */
            continue;
        }
        if (!remove_scripts(arena, folder, WF_HOST_WORK_FOLDER))
            are_gone = false;
        if (!remove_scripts(arena, folder, WF_BOX_WORK_FOLDER))
            are_gone = false;
        if (wf_remove_engine_with_secrets(wf_format(arena, "%s" WF_LAYERS_SUFFIX, folder), &err) < 0)
            are_gone = false;
    }
    return are_gone && !arena->failed;
}

static void recover_run(wf_arena *arena, const wf_store *store, uint64_t id)
{
    const char *work = wf_store_path(arena, store, "work", id);
    const char *folder = wf_store_path(arena, store, "runs", id);
    bool is_clean = wf_remove_job_scripts(arena, work);
    wf_stored_archive_tidy(wf_path_join(arena, folder, "artifacts"));
    bool has_record = wf_exists(wf_path_join(arena, folder, "run.json"));
    bool is_leftover = !has_record && (!wf_exists(folder) || wf_is_own_run(arena, folder));
    if (is_leftover && !arena->failed) {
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

void wf_store_recover_locked(const wf_store *store)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_error ignored;
    wf_stable_folders_recover(store, wf_path_join(&arena, store->state, "work"), NULL, &ignored);
    const wf_value *names = wf_names_in(&arena, wf_path_join(&arena, store->state, "active"));
    WF_EACH(name, names) {
        uint64_t id;
        if (!wf_parse_digits(wf_value_span(name->value), 10, &id))
            continue;
        const char *mark = wf_store_path(&arena, store, "active", id);
        if (!is_empty_file(mark) || wf_is_locked(mark))
            continue;
        const wf_value *run;
        bool is_of_newer_release = wf_store_read_run(&run, &arena, store, id, &ignored) == WF_EEXISTS;
        if (!is_of_newer_release)
            recover_run(&arena, store, id);
    }
}

void wf_store_recover(const wf_store *store)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_FD int lock = -1;
    wf_error ignored;
    if (wf_store_lock(&lock, &arena, store, &ignored) == 0)
        wf_store_recover_locked(store);
}

int wf_store_reopen(const wf_store *store, const char *job_folder, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_FD int lock = -1;
    WF_TRY(wf_store_lock(&lock, &arena, store, err));
    const char *run = wf_path_name(wf_path_parent(&arena, job_folder));
    return wf_write_file(wf_format(&arena, "%s/active/%s", store->state, run), wf_span_of(""), err);
}
