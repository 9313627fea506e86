#include "cluster/node_folders.h"

#include "base/digest.h"
#include "base/json.h"
#include "process/subids.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

enum { SHOWING_MS = 5000, LOOK_MS = 200, UNLOCKED_SECONDS = 60 };

/* NFS remembers that a name was missing until it looks at the folder again, which opening that makes it do.
 */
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
    wf_stop stop = {NULL, WF_CANCELLED, wf_session_cancel_alarm(session), 0};
    for (int64_t until = wf_now() + SHOWING_MS;;) {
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
        WF_TRY(wf_stop_wait(&stop, -1, 0, wf_now() + LOOK_MS, err));
    }
}

/* Others may write to `parent`, so the folder must prove to be ours. */
static int make_own(const char **out, wf_arena *arena, const char *parent, const char *name, wf_error *err)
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

/* Those of jobs that were killed outright. A lock file that is new may be about to be locked. */
static void sweep_scripts(wf_arena *arena, const char *parent)
{
    const wf_value *names = wf_names_in(arena, parent);
    WF_EACH(name, names) {
        const char *folder = wf_path_join(arena, parent, wf_value_text(name->value));
        struct stat info;
        wf_error later;
        bool was_taken = wf_exists(wf_path_join(arena, folder, "commands"));
        if ((was_taken || (lstat(folder, &info) == 0 && time(NULL) - info.st_mtime > UNLOCKED_SECONDS)) &&
            !wf_is_locked(wf_path_join(arena, folder, "lock")) && !arena->failed &&
            wf_remove_owned(folder, &later) < 0)
            continue;
    }
}

static int take_scripts(wf_node_folders *self, wf_error *err)
{
    const char *parent;
    WF_TRY(make_own(&parent, self->arena, "/tmp", "wfrun-scripts", err));
    sweep_scripts(self->arena, parent);
    char *folder = (char *)wf_path_join(self->arena, parent, "XXXXXX");
    WF_TRY(wf_arena_check(self->arena, err));
    if (!mkdtemp(folder))
        return wf_fail_errno(err, "make a folder in %s", parent);
    self->scripts = folder;
    self->config->commands = wf_path_join(self->arena, folder, "commands");
    WF_TRY(wf_lock(&self->lock, wf_path_join(self->arena, folder, "lock"), LOCK_EX, err));
    return wf_make_folders(self->config->commands, 0777, err);
}

static bool is_missing(const char *path)
{
    return access(path, F_OK) < 0 && errno == ENOENT;
}

static int remove_both(wf_arena *arena, const char *folder, wf_error *err)
{
    WF_TRY(wf_arena_check(arena, err));
    WF_TRY(wf_remove_owned(folder, err));
    return wf_remove_owned(wf_kept_job_file(arena, folder, ""), err);
}

/* A stand-in is made before its workspace and removed after it. */
static void sweep_workspaces(const wf_store *store, const char *parent)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *runs = wf_names_in(&arena, parent);
    WF_EACH(run, runs) {
        const char *local = wf_path_join(&arena, parent, wf_value_text(run->value)),
                   *shared = wf_format(&arena, "%s/work/%s", store->state, wf_value_text(run->value));
        const wf_value *jobs = wf_names_in(&arena, local);
        wf_error later;
        refresh(&arena, shared);
        WF_EACH(job, jobs) {
            const char *name = wf_value_text(job->value);
            if (is_missing(wf_path_join(&arena, shared, name)) && !arena.failed &&
                wf_remove_owned(wf_path_join(&arena, local, name), &later) < 0)
                break;
        }
        if (is_missing(shared))
            rmdir(local);
    }
}

/* An overlay's upper folder cannot be on these. */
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
    return wf_streq(config->isolation ? config->isolation : cell->isolation, "sandbox") ||
           wf_value_count(config->platforms) || wf_find(cell->job->document, "container") ||
           wf_find(cell->job->document, "services");
}

static int write_note(const wf_node_folders *self, wf_error *err)
{
    wf_arena *arena = self->arena;
    wf_value *note = wf_object(arena);
    wf_set_number(arena, note, "format", WF_STORE_FORMAT);
    wf_set_text(arena, note, "node", self->node);
    wf_set_text(arena, note, "folder", self->folder);
    wf_set(arena, note, "needs", self->resources);
    WF_TRY(wf_arena_check(arena, err));
    WF_TRY(wf_make_folders(self->stand_in, 0700, err));
    WF_TRY(wf_make_folders(wf_kept_job_file(arena, self->stand_in, ""), 0700, err));
    return wf_json_save(wf_kept_job_file(arena, self->stand_in, WF_KEPT_NODE), note, err);
}

static int move_to_disk(wf_node_folders *self, const char *workspaces, int job, wf_error *err)
{
    wf_arena *arena = self->arena;
    wf_run_config *config = self->config;
    const char *own;
    WF_TRY(make_own(&own, arena, workspaces, "wfrun-work", err));
    const char *parent = wf_format(arena, "%s/%.12s", own, wf_digest_name(arena, config->store.state));
    sweep_workspaces(&config->store, parent);
    config->record.work = wf_format(arena, "%s/%" PRIu64, parent, config->record.id);
    self->folder = wf_format(arena, "%s/%d", config->record.work, job);
    WF_TRY(remove_both(arena, self->folder, err)); /* of a state folder that was there before this one */
    WF_TRY(write_note(self, err));
    return wf_make_folders(config->record.work, 0700, err);
}

int wf_node_folders_open(wf_node_folders *self, const char *workspaces, const wf_cell *cell,
                         const wf_kept_job *resumed, wf_error *err)
{
    wf_arena *arena = self->arena;
    wf_run_config *config = self->config;
    WF_TRY(take_scripts(self, err));
    WF_TRY(wf_make_folders(wf_path_join(arena, config->tools_parent, "tools"), 0700, err));
    const char *folder =
        resumed ? resumed->folder : wf_format(arena, "%s/%d", config->record.work, cell->number);
    refresh(arena, resumed ? wf_kept_job_file(arena, folder, "") : "/");
    if (resumed && !wf_is_folder(folder))
        return wf_fail(err, WF_ENOTFOUND, "the workspace %s is gone; `wfrun rerun --failed` makes a new one",
                       folder);
    self->folder = folder;
    self->stand_in = wf_kept_job_shared_folder(arena, &config->store, folder);
    if (resumed)
        config->record.work = wf_path_parent(arena, folder);
    if (!workspaces && is_on_network(config->store.state) && may_need_overlay(config, cell))
        workspaces = "/tmp";
    return workspaces && !resumed ? move_to_disk(self, workspaces, cell->number, err)
                                  : wf_arena_check(arena, err);
}

static int keep(const wf_node_folders *self, wf_error *err)
{
    WF_AUTO_BUF wf_buf state = {0};
    WF_TRY(write_note(self, err));
    if (wf_streq(self->folder, self->stand_in))
        return WF_OK;
    WF_TRY(
        wf_read_file(&state, wf_kept_job_file(self->arena, self->folder, WF_KEPT_STATE), SIZE_MAX / 2, err));
    return wf_replace_file(wf_kept_job_file(self->arena, self->stand_in, WF_KEPT_STATE),
                           (wf_span){wf_buf_text(&state), state.len}, err);
}

int wf_node_folders_close(wf_node_folders *self, bool is_kept, wf_error *err)
{
    int status = self->scripts ? wf_remove_owned(self->scripts, err) : WF_OK;
    wf_close(&self->lock);
    WF_TRY(status);
    if (self->folder && is_kept)
        return keep(self, err);
    return !self->folder || wf_streq(self->folder, self->stand_in)
               ? WF_OK
               : remove_both(self->arena, self->stand_in, err);
}
