/* A run's handle, from new to free. */
#include "api/internal.h"

#include "base/api_scope.h"
#include "run/runner.h"

#include <stdlib.h>
#include <sys/eventfd.h>

static void destroy(wf_run *run)
{
    wf_request_free(run->request);
    wf_value_free(run->result);
    wf_engine_free(run->engine);
    free(run);
}

static int init_run(wf_run *run, const char *path, const wf_options *options, wf_error *err)
{
    if (!run->result)
        return wf_fail_memory(err);
    WF_TRY(wf_request_new_for(&run->request, run->engine, path, options, err));
    run->path = wf_strdup(&run->request->arena, path);
    return wf_arena_check(&run->request->arena, err);
}

int wf_run_new(wf_run **out, wf_engine *engine, const char *path, const wf_options *options, wf_error *err)
{
    WF_ENTER(err);
    WF_NEED(err, out);
    WF_NEED(err, engine);
    WF_NEED(err, path);
    wf_run *run = malloc(sizeof *run);
    if (!run)
        return wf_fail_memory(err);
    *run =
        (wf_run){.engine = wf_engine_keep(engine), .result = wf_owned_new(), .has_cause = ATOMIC_FLAG_INIT};
    int status = init_run(run, path, options, err);
    if (status < 0) {
        status = wf_request_finish(run->request, status, err);
        destroy(run);
        return status;
    }
    *out = run;
    return WF_OK;
}

void wf_run_set_private_options(wf_run *run, const wf_private_options *private_options)
{
    run->private_options = *private_options;
}

/* Marks the run as busy with a call that may call the host. Fails if it is busy already. */
static int begin_call(wf_run *run, wf_error *err)
{
    if (atomic_exchange(&run->is_busy, true))
        return wf_fail(err, WF_ESTATE, "the run is in use by another call, or by the one that called back");
    return WF_OK;
}

/* Ends the call that begin_call began, and gives its `status`. Frees the run if the host has asked for that
 * meanwhile. */
static int end_call(wf_run *run, int status, wf_error *err)
{
    bool free_pending = run->free_pending;
    atomic_store(&run->is_busy, false);
    if (!free_pending)
        return status;
    wf_run_free(run);
    return wf_fail(err, WF_ESTOPPED, "the callback has freed the run");
}

static int start(wf_run *run, wf_error *err)
{
    wf_session *session = run->request->session;
    if (run->state != WF_RUN_NEW)
        return wf_fail(err, WF_ESTATE, "a run can be started only once");
    int status = wf_run_prepare(run, err);
    if (status == 0) {
        run->state = WF_RUN_PREPARED;
        wf_events_wake(wf_session_events(session));
        return WF_OK;
    }
    run->state = WF_RUN_REFUSED;
    wf_record_end(&run->request->config.record, &run->request->config.store);
    return wf_request_finish(run->request, status, err);
}

int wf_run_start(wf_run *run, wf_error *err)
{
    WF_ENTER(err);
    WF_NEED(err, run);
    WF_TRY(begin_call(run, err));
    return end_call(run, start(run, err), err);
}

/* Runs all the jobs and sets the verdict. It is the body of the run's thread. */
static void *run_jobs(void *argument)
{
    wf_run *run = argument;
    wf_session *session = run->request->session;
    wf_arena *arena = &run->request->arena;
    wf_verdict verdict;
    if (wf_run_reopens_job(run)) {
        verdict = wf_reopen_job(run->request->rerun);
    } else {
        verdict = wf_runner_run(&(wf_runner_input){.session = session,
                                                   .rerun = run->request->rerun,
                                                   .cluster = run->request->cluster,
                                                   .description = run->description,
                                                   .arena = arena,
                                                   .failed_before = run->private_options.failed_before});
        wf_record_end(&run->request->config.record, &run->request->config.store);
    }
    atomic_store(&run->verdict, (int)verdict);
    wf_events_wake(wf_session_events(session));
    return NULL;
}

static void start_jobs(wf_run *run)
{
    wf_session *session = run->request->session;
    wf_error err;
    wf_events_set_bounded(wf_session_events(session), true);
    run->state = WF_RUN_STARTED;
    if (wf_thread_start(&run->thread, run_jobs, run, &err) == 0)
        return;
    /* Without threads no job can start either; each says so, and the record is completed. */
    wf_events_set_bounded(wf_session_events(session), false);
    run->state = WF_RUN_ENDED;
    run_jobs(run);
}

static void on_event(const wf_value *event, void *user)
{
    wf_run *run = user;
    wf_run_add_to_result(run, event);
    wf_listener_send(event, &run->request->listener);
}

/* Starts the jobs if need be, waits for events and delivers them. The run counts as ended only once every
 * event has been delivered. */
static void take_events(wf_run *run, int timeout_ms)
{
    wf_events *events = wf_session_events(run->request->session);
    if (run->state == WF_RUN_PREPARED)
        start_jobs(run);
    if (atomic_load(&run->verdict) == WF_RUNNING)
        poll(&(struct pollfd){wf_events_fd(events), POLLIN, 0}, 1, timeout_ms);
    wf_events_dispatch(events, on_event, run);
    if (run->state == WF_RUN_STARTED && atomic_load(&run->verdict) != WF_RUNNING) {
        pthread_join(run->thread, NULL);
        run->state = WF_RUN_ENDED;
        wf_events_dispatch(events, on_event, run);
    }
}

static int dispatch(wf_verdict *out, wf_run *run, int timeout_ms, wf_error *err)
{
    wf_listener *listener = &run->request->listener;
    if (run->state < WF_RUN_PREPARED)
        return wf_fail(err, WF_ESTATE, "the run has not started");
    bool was_behind = listener->refused;
    wf_listener_resume(listener);
    if (!listener->refused)
        take_events(run, was_behind ? 0 : timeout_ms);
    if (listener->refused)
        wf_events_wake(wf_session_events(run->request->session));
    WF_TRY(wf_listener_check(listener, err));
    *out = run->state == WF_RUN_ENDED ? (wf_verdict)atomic_load(&run->verdict) : WF_RUNNING;
    return WF_OK;
}

int wf_run_dispatch(wf_verdict *out, wf_run *run, int timeout_ms, wf_error *err)
{
    WF_ENTER(err);
    WF_NEED(err, out);
    WF_NEED(err, run);
    WF_TRY(begin_call(run, err));
    return end_call(run, dispatch(out, run, timeout_ms, err), err);
}

int wf_run_fd(const wf_run *run)
{
    return run ? wf_events_fd(wf_session_events(run->request->session)) : -1;
}

/* Copies the first cause that the host names, and gives the copy. Gives NULL for any later one. */
static const char *keep_first_cause(wf_run *run, const char *cause)
{
    if (!cause || atomic_flag_test_and_set(&run->has_cause))
        return NULL;
    memcpy(run->cause, cause, strnlen(cause, sizeof run->cause - 1));
    return run->cause;
}

void wf_run_cancel(wf_run *run, const char *cause)
{
    if (run)
        wf_session_cancel(run->request->session, keep_first_cause(run, cause));
}

void wf_run_hurry(wf_run *run, const char *cause)
{
    if (run)
        wf_session_hurry(run->request->session, keep_first_cause(run, cause));
}

void wf_run_free(wf_run *run)
{
    wf_error *err = NULL;
    WF_ENTER(err);
    if (!run)
        return;
    run->request->listener.callback = NULL;
    wf_run_hurry(run, NULL);
    if (begin_call(run, err) < 0) {
        run->free_pending = true;
        return;
    }
    wf_listener_free(&run->request->listener);
    while (run->state == WF_RUN_PREPARED || run->state == WF_RUN_STARTED)
        take_events(run, -1);
    destroy(run);
}
