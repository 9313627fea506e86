#include "cluster/node_folders.h"

#include "base/digest.h"
#include "base/json.h"
#include "process/subids.h"
#include "store/stable_folder.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

enum { VISIBLE_WITHIN_MS = 5000, POLL_MS = 200, UNLOCKED_SECONDS = 60 };

/* Opens a folder and those above it. NFS remembers that a name was missing until it looks at the folder
 * again, which this makes it do. */
static void refresh(wf_arena *arena, const char *folder)
{
    if (folder[0] == '/' && folder[1])
        refresh(arena, wf_path_parent(arena, folder));
    WF_AUTO_FD int opened = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    (void)opened;
}

int wf_node_folders_check(wf_session *session, double started, wf_error *err)
{
    const wf_run_config *config = wf_session_config(session);
    wf_stop stop = {.reason = WF_CANCELLED, .alarm = wf_session_cancel_alarm(session)};
    for (int64_t until = wf_now() + VISIBLE_WITHIN_MS;;) {
        WF_AUTO_ARENA wf_arena arena = {0};
        const wf_value *record = NULL;
        refresh(&arena, wf_path_join(&arena, config->record.folder, "artifacts"));
        refresh(&arena, wf_text_at(config->snapshot, "objects"));
        refresh(&arena, config->record.work);
        if (wf_record_load(&record, &arena, &config->record, err) == 0 &&
            wf_number_at(record, "started") == started)
            return WF_OK;
        if (wf_now() >= until)
            return wf_fail(
                err, WF_ENOTFOUND,
                "it does not see the state folder %s (%s). Set WFRUN_HOME to a folder that all nodes share, at the same path",
                config->store.state,
                record ? "it has another at that path" : wf_strdup(&arena, err->message));
        WF_TRY(wf_stop_wait(&stop, -1, 0, wf_now() + POLL_MS, err));
    }
}

/* Makes this user's folder in `parent`. Others may write there, so the folder must prove to be ours. */
static int make_private(const char **out, wf_arena *arena, const char *parent, const char *name,
                        wf_error *err)
{
    struct stat info;
    WF_TRY(wf_make_folders(parent, 0777, err));
    *out = wf_format(arena, "%s/%s-%u", wf_real_path(arena, parent), name, geteuid());
    if (mkdir(*out, 0700) < 0 && errno != EEXIST)
        return wf_fail_errno(err, "make the folder %s", *out);
    if (lstat(*out, &info) < 0 || !S_ISDIR(info.st_mode) || info.st_uid != geteuid() || info.st_mode & 077)
        return wf_fail(err, WF_ESYSTEM, "%s is not a private folder", *out);
    return WF_OK;
}

/* Tells whether a scripts folder was left by a job that was killed outright. */
static bool is_abandoned(wf_arena *arena, const char *folder)
{
    struct stat info;
    bool was_locked = wf_exists(wf_path_join(arena, folder, "commands"));
    /* A folder that is new may be about to be locked. */
    if (!was_locked && (lstat(folder, &info) < 0 || time(NULL) - info.st_mtime <= UNLOCKED_SECONDS))
        return false;
    return !wf_is_locked(wf_path_join(arena, folder, "lock")) && !arena->failed;
}

static void sweep_scripts(wf_arena *arena, const char *parent)
{
    const wf_value *names = wf_names_in(arena, parent);
    WF_EACH(name, names) {
        const char *folder = wf_path_join(arena, parent, wf_value_text(name->value));
        wf_error ignored;
        if (is_abandoned(arena, folder) && wf_remove_owned(folder, &ignored) < 0)
            continue; /* the next job tries again */
    }
}

static int make_scripts_folder(wf_node_folders *folders, wf_error *err)
{
    const char *parent;
    WF_TRY(make_private(&parent, folders->arena, "/tmp", "wfrun-scripts", err));
    sweep_scripts(folders->arena, parent);
    char *folder = (char *)wf_path_join(folders->arena, parent, "XXXXXX");
    WF_TRY(wf_arena_check(folders->arena, err));
    if (!mkdtemp(folder))
        return wf_fail_errno(err, "make a folder in %s", parent);
    folders->scripts = folder;
    folders->config->commands = wf_path_join(folders->arena, folder, "commands");
    WF_TRY(wf_lock(&folders->lock, wf_path_join(folders->arena, folder, "lock"), LOCK_EX, err));
    return wf_make_folders(folders->config->commands, 0777, err);
}

static bool is_missing(const char *path)
{
    return access(path, F_OK) < 0 && errno == ENOENT;
}

/* Removes a job's folder, and the one beside it that has its state. */
static int remove_job_folder(wf_arena *arena, const char *folder, wf_error *err)
{
    WF_TRY(wf_arena_check(arena, err));
    WF_TRY(wf_remove_owned(folder, err));
    return wf_remove_owned(wf_kept_job_file(arena, folder, ""), err);
}

/* Removes the workspaces whose stand-ins are gone. A stand-in is made before its workspace and removed after
 * it. */
static void sweep_workspaces(const wf_store *store, const char *parent)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_error ignored;
    wf_stable_folders_recover(store, parent, NULL, &ignored);
    const wf_value *runs = wf_names_in(&arena, parent);
    WF_EACH(run, runs) {
        if (wf_is_stable_folder(wf_value_text(run->value)))
            continue;
        const char *local = wf_path_join(&arena, parent, wf_value_text(run->value));
        const char *shared = wf_format(&arena, "%s/work/%s", store->state, wf_value_text(run->value));
        const wf_value *jobs = wf_names_in(&arena, local);
        refresh(&arena, shared);
        WF_EACH(job, jobs) {
            const char *name = wf_value_text(job->value);
            if (is_missing(wf_path_join(&arena, shared, name)) && !arena.failed &&
                wf_remove_owned(wf_path_join(&arena, local, name), &ignored) < 0)
                break;
        }
        if (is_missing(shared))
            rmdir(local);
    }
}

/* Tells whether a path is on a network file system, where an overlay's upper folder cannot be. */
static bool is_on_network(const char *path)
{
    static const unsigned kinds[] = {0x6969 /* NFS */,        0x0bd00bd0 /* Lustre */, 0x47504653 /* GPFS */,
                                     0x19830326 /* BeeGFS */, 0x00c36400 /* Ceph */,   0xff534d42 /* CIFS */};
    struct statfs info;
    for (size_t i = 0; i < WF_COUNT(kinds); i++)
        if (statfs(path, &info) == 0 && (unsigned)info.f_type == kinds[i])
            return true;
    return false;
}

static bool may_need_overlay(const wf_run_config *config, const wf_cell *cell)
{
    const char *isolation = config->isolation ? config->isolation : cell->isolation;
    return wf_streq(isolation, "sandbox") || wf_value_count(config->platforms) ||
           wf_find(cell->job->document, "container") || wf_find(cell->job->document, "services");
}

/* Makes the stand-in, and writes beside it on which node the job's folder is. */
static int write_node_file(const wf_node_folders *folders, wf_error *err)
{
    wf_arena *arena = folders->arena;
    wf_value *about = wf_object(arena);
    wf_set_number(arena, about, "format", WF_STORE_FORMAT);
    wf_set_text(arena, about, "node", folders->node);
    wf_set_text(arena, about, "folder", folders->folder);
    wf_set(arena, about, "needs", folders->resources);
    WF_TRY(wf_arena_check(arena, err));
    WF_TRY(wf_make_folders(folders->stand_in, 0700, err));
    WF_TRY(wf_make_folders(wf_kept_job_file(arena, folders->stand_in, ""), 0700, err));
    return wf_json_save(wf_kept_job_file(arena, folders->stand_in, WF_KEPT_NODE), about, err);
}

/* Puts the job's folder under `workspaces`, on the node's own disk. */
static int move_to_disk(wf_node_folders *folders, const char *workspaces, int job, wf_error *err)
{
    wf_arena *arena = folders->arena;
    wf_run_config *config = folders->config;
    const char *own;
    WF_TRY(make_private(&own, arena, workspaces, "wfrun-work", err));
    const char *parent = wf_format(arena, "%s/%.12s", own, wf_digest_name(arena, config->store.state));
    sweep_workspaces(&config->store, parent);
    config->record.work = wf_format(arena, "%s/%" PRIu64, parent, config->record.id);
    folders->folder = wf_format(arena, "%s/%d", config->record.work, job);
    /* It may be left from a state folder that was at the same path before this one. */
    WF_TRY(remove_job_folder(arena, folders->folder, err));
    WF_TRY(write_node_file(folders, err));
    return wf_make_folders(config->record.work, 0700, err);
}

static int use_kept_folder(wf_node_folders *folders, const char *folder, wf_error *err)
{
    wf_arena *arena = folders->arena;
    refresh(arena, wf_kept_job_file(arena, folder, ""));
    if (!wf_is_folder(folder))
        return wf_fail(err, WF_ENOTFOUND, "the workspace %s is gone; `wfrun rerun --failed` makes a new one",
                       folder);
    folders->folder = folder;
    folders->stand_in = wf_kept_job_shared_folder(arena, &folders->config->store, folder);
    folders->config->record.work = wf_path_parent(arena, folder);
    return wf_arena_check(arena, err);
}

int wf_node_folders_open(wf_node_folders *folders, const char *workspaces, const wf_cell *cell,
                         const wf_kept_job *resumed, wf_error *err)
{
    wf_arena *arena = folders->arena;
    wf_run_config *config = folders->config;
    WF_TRY(make_scripts_folder(folders, err));
    if (resumed)
        return use_kept_folder(folders, resumed->folder, err);
    refresh(arena, "/");
    folders->folder = wf_format(arena, "%s/%d", config->record.work, cell->number);
    folders->stand_in = wf_kept_job_shared_folder(arena, &config->store, folders->folder);
    if (!workspaces && is_on_network(config->store.state) && may_need_overlay(config, cell))
        workspaces = "/tmp";
    if (workspaces)
        return move_to_disk(folders, workspaces, cell->number, err);
    return wf_arena_check(arena, err);
}

/* Notes a kept job's node, and copies its state to the stand-in, where the submitter can read it. */
static int keep_state(const wf_node_folders *folders, wf_error *err)
{
    WF_AUTO_BUF wf_buf state = {0};
    WF_TRY(write_node_file(folders, err));
    if (wf_streq(folders->folder, folders->stand_in))
        return WF_OK;
    WF_TRY(wf_read_file(&state, wf_kept_job_file(folders->arena, folders->folder, WF_KEPT_STATE),
                        SIZE_MAX / 2, err));
    return wf_replace_file(wf_kept_job_file(folders->arena, folders->stand_in, WF_KEPT_STATE),
                           (wf_span){wf_buf_text(&state), state.len}, err);
}

int wf_node_folders_close(wf_node_folders *folders, bool is_kept, wf_error *err)
{
    int status = WF_OK;
    if (folders->scripts)
        status = wf_remove_owned(folders->scripts, err);
    wf_close(&folders->lock);
    if (status < 0 || !folders->folder)
        return status;
    if (is_kept)
        return keep_state(folders, err);
    if (wf_streq(folders->folder, folders->stand_in))
        return WF_OK;
    return remove_job_folder(folders->arena, folders->stand_in, err);
}
