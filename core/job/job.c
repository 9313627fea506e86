#include "job/job.h"

#include "job/actions/internal.h"
#include "job/command_parts.h"
#include "job/context_parts.h"
#include "job/debug_parts.h"
#include "job/lifecycle_parts.h"
#include "job/precheck.h"
#include "job/test_parts.h"
#include "process/subids.h"
#include "session/timings.h"

#include <math.h>

/* GitHub's. */
enum { DEFAULT_TIMEOUT_MINUTES = 360 };

/* Logs an error and makes the job fail, unless `status` is a success or says that the job was stopped. */
static void fail_on(wf_job_run *job, int status, const wf_error *err)
{
    if (status >= 0 || status == WF_ESTOPPED)
        return;
    wf_log_line(&job->log, 0, "error: %s", err->message);
    wf_job_fail(job, wf_strdup(&job->sequence.arena, err->message));
}

static int make_folders(wf_job_run *job, wf_error *err)
{
    wf_arena *arena = &job->sequence.arena;
    const char *workspace = wf_job_host_path(arena, job, job->workspace);
    const char *work = wf_job_host_path(arena, job, job->view.work);
    const char *commands = wf_path_join(arena, wf_path_name(work), WF_COMMANDS_FOLDER);
    WF_TRY(wf_arena_check(arena, err));
    job->history.is_warm = !job->checkpoints.resumed && wf_warm_take_machine(job);
    if (!job->checkpoints.resumed && !job->history.is_warm)
        wf_folder_pool_provide(wf_session_folder_pool(job->session), job->stored_folder,
                               (const char *[]){wf_path_within(job->folder, workspace), commands});
    WF_TRY(wf_job_enter_stable_path(job, err));
    WF_TRY(wf_make_folders(workspace, 0777, err));
    WF_TRY(wf_checkpoints_begin(job, err));
    if (job->config->commands) /* otherwise that folder is inside this one */
        WF_TRY(wf_make_folders(wf_path_join(arena, work, "_temp"), 0777, err));
    return wf_job_make_commands_folder(job, err);
}

/* Opens the job's places. As on GitHub, a service that fails to start fails the job, and its always() steps
 * still run. */
static int open_places(wf_job_run *job, wf_frame *frame, wf_error *err)
{
    wf_scope scope = wf_frame_scope(frame, &job->sequence.arena);
    wf_stop stop = {.outer = &job->limit, .reason = WF_CANCELLED, .alarm = job->cancel};
    int status = wf_job_open_places(&(wf_step_ref){.job = job, .stop = &stop}, &scope, err);
    if (!job->place)
        return status;
    wf_job_pin_stable_path(job);
    fail_on(job, status, err);
    if (!job->shell && job->cell->workflow->dialect == WF_LUA)
        job->shell = wf_job_lua_shell(job);
    WF_TRY(wf_github_write_remote_helper(job, err));
    return wf_monitor_start(&job->monitor, job, err);
}

static void run_steps(wf_job_run *job, wf_frame *frame)
{
    const wf_steps *steps = &job->cell->job->steps;
    size_t first = 0;
    job->checkpoints.own_leases = job->leases.held;
    if (job->checkpoints.resumed) {
        first = job->checkpoints.resumed->first_step;
        wf_checkpoints_restore(frame);
    }
    wf_run_pre_steps(frame, &(wf_steps){.items = steps->items + first, .count = steps->count - first});
    if (!job->checkpoints.resumed)
        wf_precheck_programs(frame);
    for (size_t i = first; i < steps->count; i++) {
        wf_checkpoints_take(frame, &steps->items[i]);
        wf_run_step(frame, &steps->items[i], WF_MAIN, NULL);
    }
    wf_background_wait_all(frame);
    if (job->junit && !job->sequence.reports && wf_job_status(job) == WF_SUCCESS && !wf_job_is_idle(job))
        wf_job_fail(job, wf_format(&job->sequence.arena,
                                   "no step wrote a test report that matches %s, as the settings require",
                                   wf_join_lines(&job->sequence.arena, job->junit)));
    while (job->sequence.posts) {
        wf_action_run *action_run = job->sequence.posts;
        job->sequence.posts = action_run->next_post;
        wf_run_post_steps(action_run);
    }
    wf_background_run_deferred(job);
    wf_run_deferred(frame);
}

/* Runs a stubbed job as one step, and gives that step's outputs as the job's. */
static const wf_value *run_stub(wf_job_run *job, wf_frame *frame)
{
    static const wf_value name = {.kind = WF_STRING, .text = "Stub", .count = 4};
    static const wf_step step = {.id = "stub", .name = &name, .run = &name, .attempts = 1};
    wf_emit_gap(wf_session_events(job->session), job->masker,
                (wf_gap){.kind = WF_GAP_STUBBED_JOB, .job = job->cell->number}, "the job was stubbed by '%s'",
                job->stub->pattern);
    wf_run_step(frame, &step, WF_MAIN, NULL);
    return wf_dig(frame->steps, "stub.outputs");
}

static const wf_value *evaluate_outputs(wf_job_run *job, wf_frame *frame)
{
    wf_arena *arena = &job->sequence.arena;
    wf_value *outputs = wf_object(arena);
    wf_scope scope = wf_frame_scope(frame, arena);
    wf_error err;
    const char *url = NULL;
    if (wf_expand_strings(outputs, arena, job->cell->job->outputs, &scope, &err) < 0 ||
        wf_expand_text(&url, arena, wf_dig(job->cell->job->document, "environment.url"), &scope, &err) < 0) {
        wf_log_line(&job->log, 0, "error: %s", err.message);
        wf_job_fail(job, wf_strdup(arena, err.message));
    }
    return wf_api_export_outputs(arena, job, outputs);
}

static const wf_value *without_secrets(wf_job_run *job, wf_arena *arena, const wf_value *outputs)
{
    wf_value *safe = wf_object(arena);
    WF_EACH(output, outputs) {
        if (wf_holds_own_secret(job->masker, wf_value_span(output->value)))
            wf_job_warn(job, "the output '%s' was dropped because it holds a secret", output->key);
        else
            wf_set(arena, safe, wf_strdup(arena, output->key), wf_value_copy(arena, output->value));
    }
    return safe;
}

/* Ends all that runs for the job, releases its devices and closes its log. */
static void tear_down(wf_job_run *job)
{
    wf_error err;
    job->config->scripting->close(job->sequence.script);
    wf_monitor_end(&job->monitor);
    wf_github_close(job);
    fail_on(job, wf_job_close_places(job, &err), &err);
    wf_job_leave_stable_path(job);
    wf_job_release(job, 0, 0);
    if (wf_log_close(&job->log, &err) < 0 && !job->log_failed)
        fail_on(job, err.code, &err);
}

/* Gets a job ready for its steps, and returns whether that worked. Without `log`, a path, it
 * has no timeout. */
static bool set_up(wf_job_run *job, wf_frame *frame, double *timeout, const char *log)
{
    wf_error err;
    wf_job_claim_stable_path(job);
    bool is_restart = wf_warm_earlier_steps(job->warm) >= 0;
    int status = wf_log_open(&job->log, wf_session_events(job->session), job->masker, job->cell->number,
                             is_restart ? NULL : log, &err);
    if (is_restart)
        status = wf_log_continue(&job->log, log, &err);
    if (status == 0)
        status = wf_github_open(job, &err);
    if (status == 0)
        status = wf_job_read_settings(timeout, frame, &err);
    if (status == 0)
        status = make_folders(job, &err);
    job->deadline = WF_NEVER;
    if (log)
        job->deadline = wf_later(wf_now(), ceil(*timeout * 60000));
    wf_alarm_set(job->cancel, job->deadline);
    if (status == 0)
        status = open_places(job, frame, &err);
    atomic_store(&job->github.is_ready, status == 0);
    fail_on(job, status, &err);
    if (status < 0 && !wf_alarm_is_due(job->cancel))
        wf_job_fail(job, "it could not be started");
    return status == 0;
}

/* Removes the job's folders, or with `keep` only what a kept job does not need. */
static void remove_folders(wf_job_run *job, bool keep)
{
    if (job->sequence.arena.failed) /* the paths cannot be relied on */
        return;
    wf_error err;
    int status;
    if (keep)
        status = wf_job_remove_commands_folder(job, &err);
    else
        status = wf_folder_pool_remove(wf_session_folder_pool(job->session), job->folder, &err);
    if (status < 0 || wf_job_clear_layers(job, keep, &err) < 0)
        wf_job_warn(job, "%s", err.message);
}

/* Removes the folders of an abandoned attempt, whose paths the next one needs. */
static void remove_abandoned(wf_job_run *job)
{
    wf_error err;
    if (wf_remove_owned(job->folder, &err) < 0 || wf_remove_owned(job->places.layers, &err) < 0)
        wf_job_warn(job, "%s", err.message);
}

static void reopen_job(wf_job_outcome *out, wf_job_run *job, wf_frame *frame)
{
    double timeout = 0;
    wf_error err;
    bool is_open = set_up(job, frame, &timeout, NULL);
    if (is_open)
        fail_on(job, wf_pause_in_kept_job(frame, &err), &err);
    out->result = is_open ? WF_SUCCESS : WF_FAILURE;
    job->failed = false; /* or the services' output would follow */
    tear_down(job);
    remove_folders(job, true);
}

static const char *timeout_reason(wf_arena *arena, double minutes)
{
    char number[WF_NUMBER_SIZE];
    return wf_format(arena, "it timed out after %s minute%s", wf_number_text(number, minutes, 15),
                     minutes == 1 ? "" : "s");
}

static const char *failure_reason(wf_arena *arena, const wf_job_run *job)
{
    WF_AUTO_BUF wf_buf masked = {0};
    wf_span failure = wf_mask(job->masker, &masked, wf_span_of(job->failure ? job->failure : ""));
    return wf_strndup(arena, failure.ptr, failure.len);
}

/* Keeps or removes the folders of a job that has its outcome, and stores what later runs need of it. */
static void leave_behind(wf_job_outcome *out, wf_frame *frame, bool keep)
{
    wf_job_run *job = frame->sequence->job;
    wf_error err;
    /* What a warm job has measured says nothing of a clean one. */
    if (out->result == WF_SUCCESS && !job->config->warm &&
        wf_timings_pass(job->session, job->cell, job->items.measured, &err) < 0)
        wf_job_warn(job, "the timings were not stored: %s", err.message);
    wf_job_record_history(job, out->result == WF_RESULT_CANCELLED);
    if (keep)
        out->kept = wf_strdup(&out->arena, wf_job_host_path(&job->sequence.arena, job, job->workspace));
    bool is_machine = wf_warm_end_attempt(job, out);
    remove_folders(job, keep || is_machine);
    if (keep && wf_checkpoints_save(frame, &err) < 0)
        wf_job_warn(job, "the job cannot be opened again: %s", err.message);
    wf_warm_save(job, out);
}

/* Returns false, and gives no outcome, if the job is to start again from clean. */
static bool run_job(wf_job_outcome *out, wf_job_run *job, wf_frame *frame)
{
    wf_arena *arena = &job->sequence.arena;
    double timeout = DEFAULT_TIMEOUT_MINUTES;
    const char *log = wf_format(arena, "%s/logs/%d.log", job->config->record.folder, job->cell->number);
    bool is_open = set_up(job, frame, &timeout, log);
    if (is_open && job->stub) {
        out->outputs = without_secrets(job, &out->arena, run_stub(job, frame));
    } else if (is_open) {
        run_steps(job, frame);
        out->outputs = without_secrets(job, &out->arena, evaluate_outputs(job, frame));
    }
    bool cancelled = (is_open || !job->failed) && wf_alarm_is_due(job->cancel);
    bool timed_out = cancelled && atomic_load(&job->cancel->at) == job->deadline;
    tear_down(job);
    if (arena->failed || out->arena.failed)
        wf_job_fail(job, "out of memory");
    if (!is_open && job->failed)
        wf_warm_spoil_machine(job->warm);
    if (wf_warm_restart(job)) {
        wf_arena_free(&out->arena);
        remove_abandoned(job);
        return false;
    }

    if (cancelled || wf_warm_is_abandoned(job->warm))
        out->result = WF_RESULT_CANCELLED;
    else
        out->result = job->failed ? WF_FAILURE : WF_SUCCESS;
    if (timed_out)
        out->reason = timeout_reason(&out->arena, timeout);
    else if (job->failed)
        out->reason = failure_reason(&out->arena, job);
    else
        out->reason = NULL;

    bool keep = is_open && (job->failed || timed_out);
    if (job->checkpoints.resumed) /* a folder that was taken over is given up only by passing in it */
        keep = out->result != WF_SUCCESS;
    leave_behind(out, frame, keep);
    return true;
}

static void name_folders(wf_job_run *job)
{
    wf_arena *arena = &job->sequence.arena;
    if (job->checkpoints.resumed)
        job->stored_folder = job->checkpoints.resumed->folder;
    else
        job->stored_folder = wf_format(arena, "%s/%d", job->config->record.work, job->cell->number);
    job->folder = job->stored_folder;
    job->places.layers = wf_format(arena, "%s" WF_LAYERS_SUFFIX, job->folder);
    wf_job_choose_paths(job);
}

/* Makes a job's structs, runs or reopens the job, and frees them. Returns as run_job does. */
static bool with_job(wf_job_outcome *out, wf_session *session, const wf_cell *cell, const wf_lease *lease,
                     const wf_kept_job *resumed, wf_alarm *cancel, wf_warm_job *warm, bool is_reopened)
{
    const wf_run_config *config = wf_session_config(session);
    *out = (wf_job_outcome){.result = WF_FAILURE, .reason = "out of memory"};
    wf_job_run job = {.session = session,
                      .config = config,
                      .cell = cell,
                      .stub = wf_stub_for_job(&config->stubs, cell),
                      .masker = wf_masker_new(wf_session_masker(session)),
                      .is_reopened = is_reopened,
                      .warm = warm,
                      .step_count = WF_MAX(wf_warm_earlier_steps(warm), 0),
                      .cancel = cancel,
                      .checkpoints.resumed = resumed,
                      .lease = lease,
                      .places = {.network = WF_NETWORK_INIT(false), .lock = PTHREAD_MUTEX_INITIALIZER},
                      .docker = WF_JOB_DOCKER_INIT,
                      .leases.lock = PTHREAD_MUTEX_INITIALIZER,
                      .items.lock = PTHREAD_MUTEX_INITIALIZER,
                      .history.lock = PTHREAD_MUTEX_INITIALIZER,
                      .github.blobs.lock = PTHREAD_MUTEX_INITIALIZER,
                      .subjects.lock = PTHREAD_MUTEX_INITIALIZER,
                      .matchers.lock = PTHREAD_MUTEX_INITIALIZER,
                      .junit = wf_value_get(config->junit, wf_local_id(cell->member, cell->id)),
                      .limit = {.reason = WF_KILLED, .alarm = cancel}};
    wf_arena *arena = &job.sequence.arena;
    job.sequence.job = &job;
    job.sequence.env = wf_map(arena);
    name_folders(&job);
    wf_frame frame = {.sequence = &job.sequence,
                      .steps = wf_object(arena),
                      .inputs = wf_value_get(cell->contexts, "inputs"),
                      .foreign_root = cell->workflow->foreign_root,
                      .limits = &job.limit};
    bool has_outcome = true;
    if (job.masker && !arena->failed) {
        if (is_reopened)
            reopen_job(out, &job, &frame);
        else
            has_outcome = run_job(out, &job, &frame);
    }
    wf_buf_free(&job.checkpoints.checkouts);
    wf_background_free(&job);
    wf_masker_free(job.masker);
    wf_arena_free(&job.items.arena);
    wf_job_history_free(&job.history);
    wf_arena_free(&job.subjects.arena);
    wf_step_sequence_free(&job.sequence);
    wf_matchers_free(&job.matchers);
    return has_outcome;
}

void wf_run_job(wf_job_outcome *out, wf_session *session, const wf_cell *cell, const wf_lease *lease,
                const wf_kept_job *resumed, wf_alarm *cancel)
{
    wf_warm_job *warm = NULL;
    if (!resumed && !wf_stub_for_job(&wf_session_config(session)->stubs, cell))
        warm = wf_warm_job_new(session, cell, cancel);
    bool has_outcome = wf_warm_reuse(out, warm);
    while (!has_outcome)
        has_outcome = with_job(out, session, cell, lease, resumed, cancel, warm, false);
    wf_warm_job_free(warm, out);
}

void wf_pause_kept_job(wf_job_outcome *out, wf_session *session, const wf_cell *cell, const wf_lease *lease,
                       const wf_kept_job *kept)
{
    with_job(out, session, cell, lease, kept, wf_session_cancel_alarm(session), NULL, true);
}
