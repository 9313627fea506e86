/* Writes repositories into a job's folder: a step's checkouts, and copies of the actions' repositories. */
#include "base/open_beneath.h"
#include "git/origin.h"
#include "git/snapshot.h"
#include "job/actions/internal.h"
#include "job/debug_parts.h"
#include "remote/remote.h"

#include <errno.h>

static void log_message(void *user, bool warning, const char *line)
{
    const wf_step_ref *caller = user;
    wf_log_line(&caller->job->log, caller->step, "%s%s", warning ? "warning: " : "", line);
    if (warning)
        wf_job_warn(caller->job, "%s", line);
}

static void warn_stale(void *user, const char *message)
{
    const wf_step_ref *caller = user;
    wf_job_run *job = caller->job;
    wf_log_line(&job->log, caller->step, "warning: %s", message);
    wf_emit_gap(wf_session_events(job->session), job->masker,
                (wf_gap){.kind = WF_GAP_STALE_REF, .job = job->cell->number}, "%s", message);
}

/* Makes a fetch context that logs for `caller`, which must outlive it. */
static wf_fetch_context fetch_context_for(wf_step_ref *caller, wf_arena *arena, wf_error *err)
{
    return (wf_fetch_context){.session = caller->job->session,
                              .arena = arena,
                              .messages = {.say = log_message, .user = caller},
                              .stop = caller->stop,
                              .err = err,
                              .is_isolated = !caller->job->places.trusted || caller->job->places.box,
                              .warn_stale = warn_stale};
}

/* Opens a folder inside the job's, making it if need be, and names a scratch folder to go with it. Follows no
 * link. */
static int open_folder(int *out, const char **scratch, wf_arena *arena, wf_job_run *job, const char *path,
                       wf_error *err)
{
    const char *inside = wf_path_within(job->view.target, path);
    if (!inside)
        return wf_fail_beneath(err, path);
    WF_AUTO_FD int root = open(job->view.source, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (root < 0)
        return wf_fail_beneath(err, path);
    *out = wf_open_beneath(root, wf_span_of(inside), WF_BENEATH_MAKE);
    if (*out < 0)
        return wf_fail_beneath(err, path);
    *scratch =
        wf_format(arena, "%s.checkout-%d", job->stored_folder, atomic_fetch_add(&job->script_count, 1));
    return wf_arena_check(arena, err);
}

/* Finds the real path of a checkout's folder. The folder is emptied, so neither `..` nor a link may lead out
 * of the workspace. */
static int find_checkout_path(const char **out, wf_arena *arena, const wf_step_run *run, const char *path,
                              wf_error *err)
{
    const char *workspace = run->job->workspace;
    const char *target = wf_path_resolve(arena, run->cwd, path);
    const char *existing = target;
    const char *real;
    while (!(real = wf_fs_real_path(arena, &run->job->place->fs, existing))) {
        if (!*existing || !existing[1] || wf_is_resource_error(errno))
            return wf_fail_errno(err, "open %s", existing);
        existing = wf_path_parent(arena, existing);
    }
    /* A step may have removed the workspace itself. */
    bool is_above_workspace = wf_streq(real, existing) && wf_path_within(real, workspace);
    if (!wf_path_within(workspace, target) || (!wf_path_within(workspace, real) && !is_above_workspace))
        return wf_fail(err, WF_EINVAL, "the path '%s' is outside the workspace", path);
    *out = wf_format(arena, "%s%s", real, target + strlen(existing));
    return WF_OK;
}

int wf_step_open_checkout(wf_checkout_folder *out, wf_arena *arena, wf_step_run *run, const wf_value *options,
                          wf_error *err)
{
    WF_AUTO_FD int fd = -1;
    WF_TRY(find_checkout_path(&out->path, arena, run, wf_text_at(options, "path"), err));
    WF_TRY(open_folder(&fd, &out->scratch, arena, run->job, out->path, err));
    out->fd = wf_take_fd(&fd);
    return WF_OK;
}

static bool is_own_repository(const wf_job_run *job, const wf_value *options)
{
    const char *repository = wf_text_at(options, "repository");
    return !*repository ||
           wf_equal_folded(repository, wf_value_text(wf_dig(job->contexts, "github.repository")));
}

static wf_checkout_source source_of(const wf_job_run *job, const wf_value *options,
                                    const wf_checked_out *result)
{
    if (wf_value_truthy(wf_value_get(options, "merge")))
        return WF_OF_MOVING_REF;
    bool is_fixed = wf_equal_folded(wf_text_at(options, "ref"), result->commit);
    if (!is_own_repository(job, options) || !(result->is_from_run || is_fixed))
        return is_fixed ? WF_OF_FIXED_COMMIT : WF_OF_MOVING_REF;
    if (!is_fixed && wf_streq(result->commit, wf_snapshot_sha(job->config->snapshot)))
        return WF_OF_TESTED_FILES;
    return WF_OF_RUNS_COMMITS;
}

/* Adds a checkout to the job's checkpoints if it holds the run's own source. */
static void note_own_source(wf_job_run *job, const wf_value *options, const char *path,
                            const wf_checked_out *result)
{
    if (!is_own_repository(job, options))
        return;
    const wf_value *snapshot = job->config->snapshot;
    bool is_merged = wf_value_truthy(wf_value_get(options, "merge"));
    bool is_tested = wf_streq(result->commit, wf_snapshot_sha(snapshot));
    if (!is_merged && !is_tested && !wf_streq(result->commit, wf_snapshot_tip(snapshot)))
        return;
    bool has_other_files = is_merged || (!is_tested && wf_find(snapshot, "tested_tree"));
    bool is_sparse = wf_value_truthy(wf_value_get(options, "sparse-checkout"));
    wf_checkpoints_add_checkout(job, path, !has_other_files && !is_sparse && !wf_flag_at(options, "lfs"));
}

static void warn_of_short_history(wf_step_run *run, const char *cause)
{
    wf_job_run *job = run->job;
    const char *message =
        wf_format(&run->arena,
                  "the checkout has less history than on GitHub: %s. `git fetch --unshallow` in "
                  "your clone, or `wfrun bundle --history`, gives it the rest",
                  cause);
    wf_log_line(&job->log, run->number, "warning: %s", message);
    wf_emit_gap(wf_session_events(job->session), job->masker,
                (wf_gap){.kind = WF_GAP_SHORT_HISTORY, .job = job->cell->number}, "%s", message);
    wf_session_note_gap(job->session, job->cell->number, WF_GAP_SHORT_HISTORY);
}

int wf_step_check_out(wf_checked_out *out, wf_arena *arena, wf_step_run *run, const wf_value *options,
                      const wf_checkout_folder *folder, wf_error *err)
{
    wf_job_run *job = run->job;
    wf_checkout_request request = {.options = options,
                                   .github = wf_value_get(job->contexts, "github"),
                                   .fs = &job->place->fs,
                                   .masker = job->masker,
                                   .target = folder->fd,
                                   .scratch = folder->scratch,
                                   .own_config = wf_github_origin_config(arena, job),
                                   .work_config = wf_github_guard_config(arena, job),
                                   .update = wf_warm_begin_checkout(arena, job, folder->path)};
    wf_step_ref caller = {.job = job, .step = run->number, .stop = run->stop};
    wf_fetch_context fetch = fetch_context_for(&caller, arena, err);
    int status = wf_warm_check(job->warm, wf_remote_checkout(out, &fetch, &request), err);
    if (status < 0)
        wf_warm_spoil_machine(job->warm);
    if (status == WF_EUNREACHABLE && job->config->net.offline)
        return wf_wrap(err, "--offline needs `wfrun fetch`, or a run with a network, first");
    WF_TRY(status);
    if (out->short_history)
        warn_of_short_history(run, out->short_history);
    note_own_source(job, options, folder->path, out);
    wf_warm_end_checkout(job, folder->path, request.update, source_of(job, options, out));
    return WF_OK;
}

static int fetch_own_objects(void *user, const char *ids, wf_error *err)
{
    wf_step_ref *caller = user;
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_fetch_context fetch = fetch_context_for(caller, &arena, err);
    return wf_remote_fetch_objects(&fetch, caller->job->config->snapshot, ids);
}

int wf_job_complete_origin(wf_job_run *job, bool history, const wf_stop *stop, wf_error *err)
{
    wf_step_ref caller = {.job = job, .stop = stop};
    wf_promisor promisor = {.fetch = fetch_own_objects, .user = &caller};
    return wf_git_complete_origin(job->config->snapshot, wf_value_get(job->cell->contexts, "github"),
                                  &promisor, history, err);
}

/* Names the folder for a copy of a repository. The job's own steps share one. A background step gets another,
 * as that one may be in use. */
static const char *folder_for_copy(wf_step_sequence *sequence, const wf_reference *reference)
{
    wf_job_run *job = sequence->job;
    if (reference && sequence == &job->sequence)
        return wf_format(&sequence->arena, "%s/_actions/%s/%s", job->view.work, reference->repository,
                         reference->ref);
    return wf_format(&sequence->arena, "%s/_actions/_%d", job->view.work,
                     atomic_fetch_add(&job->script_count, 1));
}

static int copy_own_repository(const char *folder, const wf_step_ref *caller, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_FD int target = -1;
    const char *scratch = NULL;
    WF_TRY(open_folder(&target, &scratch, &arena, caller->job, folder, err));
    wf_checkout checkout = {.snapshot = caller->job->config->snapshot,
                            .target = target,
                            .scratch = scratch,
                            .depth = 1,
                            .env = caller->job->config->net.env,
                            .stop = caller->stop};
    wf_checked_out result;
    WF_TRY(wf_git_checkout(&result, &arena, &checkout, err));
    wf_warm_watch_action(caller->job, folder, true);
    return WF_OK;
}

/* Unpacks another repository into `folder`, unless a mark beside that says that it is there already. */
static int copy_remote_repository(const char *folder, const wf_reference *reference, wf_step_ref *caller,
                                  wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_FD int target = -1;
    wf_fetch_context fetch = fetch_context_for(caller, &arena, err);
    const char *mark = wf_format(&arena, "%s.completed", folder);
    const wf_value *found;
    WF_TRY(wf_remote_repository(&found, &fetch, reference)); /* before its names are used as a path */
    struct stat info;
    if (lstat(wf_job_host_path(&arena, caller->job, mark), &info) == 0)
        return WF_OK;

    const char *scratch = NULL;
    const char *commit = NULL;
    WF_TRY(open_folder(&target, &scratch, &arena, caller->job, folder, err));
    WF_TRY(wf_remote_unpack(&commit, &fetch, reference, target, scratch));
    wf_close(&target);
    WF_TRY(open_folder(&target, &scratch, &arena, caller->job, mark, err));
    wf_warm_note(caller->job->warm, WF_INPUT_ACTION,
                 wf_format(&arena, "%s@%s", reference->repository, reference->ref), commit);
    wf_warm_watch_action(caller->job, folder, false);
    wf_say(&fetch.messages, false, "%s@%s is %s", reference->repository, reference->ref, commit);
    return WF_OK;
}

int wf_job_copy_repository(const char **out, wf_step_sequence *sequence, const wf_reference *reference,
                           int step, const wf_stop *stop, wf_error *err)
{
    wf_step_ref caller = {.job = sequence->job, .step = step, .stop = stop};
    const char *folder = folder_for_copy(sequence, reference);
    if (reference)
        WF_TRY(copy_remote_repository(folder, reference, &caller, err));
    else
        WF_TRY(copy_own_repository(folder, &caller, err));
    *out = folder;
    return WF_OK;
}
