#include "job/repositories.h"

#include "base/open_beneath.h"
#include "job/step.h"

static void say(void *user, bool warning, const char *line)
{
    const wf_fetch_log *log = user;
    wf_log_line(&log->job->log, log->step, "%s%s", warning ? "warning: " : "", line);
    if (warning)
        wf_job_warn(log->job, "%s", line);
}

static void warn_stale(void *user, const char *message)
{
    const wf_fetch_log *log = user;
    wf_job_run *job = log->job;
    wf_log_line(&job->log, log->step, "warning: %s", message);
    wf_emit_gap(wf_session_events(job->session), job->masker,
                (wf_gap){.kind = WF_GAP_STALE_REF, .job = job->cell->number}, "%s", message);
}

wf_fetch_context wf_job_fetch_context(wf_fetch_log *log, wf_arena *arena, const wf_stop *stop, wf_error *err)
{
    return (wf_fetch_context){.session = log->job->session,
                              .arena = arena,
                              .messages = {.say = say, .user = log},
                              .stop = stop,
                              .err = err,
                              .warn_stale = warn_stale};
}

int wf_job_open_folder(int *out, const char **scratch, wf_arena *arena, wf_job_run *job, const char *path,
                       wf_error *err)
{
    const char *inside = wf_path_within(job->folder, path);
    WF_AUTO_FD int root = inside ? open(job->folder, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (root < 0 || (*out = wf_open_beneath(root, wf_span_of(inside), WF_BENEATH_MAKE)) < 0)
        return wf_fail_beneath(err, path);
    *scratch = wf_format(arena, "%s.checkout-%d", job->folder, atomic_fetch_add(&job->script_count, 1));
    return wf_arena_check(arena, err);
}

/* The copy of a repository is shared by a lane's steps. Another lane gets its own, as it may be in use. */
static const char *copy_folder(wf_step_sequence *sequence, const wf_reference *reference)
{
    wf_job_run *job = sequence->job;
    const char *name =
        reference ? wf_format(&sequence->arena, "%s/%s", reference->repository, reference->ref) : NULL;
    if (name && sequence == &job->sequence)
        return wf_format(&sequence->arena, "%s/_work/_actions/%s", job->folder, name);
    return wf_format(&sequence->arena, "%s/_work/_actions/_%d", job->folder,
                     atomic_fetch_add(&job->script_count, 1));
}

int wf_job_copy_repository(const char **out, wf_step_sequence *sequence, const wf_reference *reference,
                           int step, const wf_stop *stop, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_FD int target = -1;
    wf_job_run *job = sequence->job;
    wf_fetch_log log = {job, step};
    wf_fetch_context fetch = wf_job_fetch_context(&log, &arena, stop, err);
    const char *folder = copy_folder(sequence, reference), *scratch = NULL, *commit = NULL;
    const char *mark = wf_format(&arena, "%s.completed", folder);
    const wf_value *found;
    struct stat info;
    if (reference) /* before its names become a path */
        WF_TRY(wf_remote_repository(&found, &fetch, reference));
    if (reference && lstat(mark, &info) == 0) {
        *out = folder;
        return WF_OK;
    }
    WF_TRY(wf_job_open_folder(&target, &scratch, &arena, job, folder, err));
    wf_checkout own = {job->config->snapshot, .target = target, .scratch = scratch, .depth = 1, .stop = stop};
    wf_checked_out result;
    WF_TRY(reference ? wf_remote_unpack(&commit, &fetch, reference, target, scratch)
                     : wf_git_checkout(&result, &arena, &own, err));
    if (reference) {
        wf_close(&target);
        WF_TRY(wf_job_open_folder(&target, &scratch, &arena, job, mark, err));
        wf_say(&fetch.messages, false, "%s@%s is %s", reference->repository, reference->ref, commit);
    }
    *out = folder;
    return WF_OK;
}
