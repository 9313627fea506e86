/* Gives each ready cell a thread, unless a rerun has its result already, and reaps the threads. */
#include "run/internal.h"

#include "job/precheck.h"
#include "job/warm/warm.h"
#include "session/timings.h"

#include <stdlib.h>
#include <sys/eventfd.h>

static void on_node_start(void *user, const wf_value *place)
{
    wf_task *task = user;
    wf_runner_emit_job_start(task->runner->session, task->cell, place);
    task->started = wf_now();
}

static void *run_task(void *argument)
{
    wf_task *task = argument;
    const wf_runner *runner = task->runner;
    if (task->is_on_cluster) {
        wf_cluster_job job = {.cluster = runner->cluster,
                              .cell = task->cell,
                              .resumed = task->resumed,
                              .cancel = &task->cancel,
                              .on_start = on_node_start,
                              .user = task};
        wf_cluster_run_job(&task->outcome, &job);
    } else {
        wf_run_job(&task->outcome, runner->session, task->cell, task->lease, task->resumed, &task->cancel);
    }
    atomic_store(&task->done, true);
    eventfd_write(runner->wake_fd, 1);
    return NULL;
}

static void announce_local_start(wf_session *session, const wf_cell *cell, const wf_lease *lease)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_value *place = NULL;
    if (lease) {
        place = wf_object(&scratch);
        wf_set(&scratch, place, "devices", wf_lease_describe(&scratch, lease));
    }
    wf_runner_emit_job_start(session, cell, place);
}

/* Makes a task and starts its thread. Gives NULL after a failure. */
static wf_task *new_task(wf_runner *runner, wf_cell *cell, wf_lease *lease, bool is_on_cluster, wf_error *err)
{
    wf_task *task = calloc(1, sizeof *task);
    if (!task) {
        wf_error_set(err, WF_ENOMEM, "out of memory");
        return NULL;
    }
    *task = (wf_task){.next = runner->tasks,
                      .runner = runner,
                      .cell = cell,
                      .lease = lease,
                      .resumed = wf_rerun_kept_job(runner->rerun, cell),
                      .is_on_cluster = is_on_cluster,
                      .started = is_on_cluster ? 0 : wf_now()};
    if (wf_alarm_init(&task->cancel, err) < 0 || wf_thread_start(&task->thread, run_task, task, err) < 0) {
        wf_alarm_free(&task->cancel);
        free(task);
        return NULL;
    }
    return task;
}

/* Starts a cell, or fails it. Takes `lease` (may be NULL) over. */
static void start_task(wf_runner *runner, wf_cell *cell, wf_lease *lease, bool is_on_cluster)
{
    wf_precheck_values(runner->session, cell);
    if (!is_on_cluster)
        announce_local_start(runner->session, cell, lease);
    wf_error err;
    wf_task *task = new_task(runner, cell, lease, is_on_cluster, &err);
    if (!task) {
        wf_lease_release(&lease);
        wf_schedule_finish(runner->schedule, cell, WF_FAILURE, NULL, err.message);
        return;
    }
    cell->user = task;
    runner->tasks = task;
    runner->started++;
    runner->running++;
    if (is_on_cluster)
        runner->on_cluster++;
}

/* Notes what was stubbed or not run in a reused job, since --strict holds that against this run too. */
static void note_reused_gaps(wf_runner *runner, const wf_cell *cell)
{
    const wf_value *events = wf_rerun_reused_events(runner->rerun, cell);
    WF_EACH(event, events) {
        const char *gap = wf_text_at(event->value, "gap");
        if (wf_streq(gap, WF_GAP_STUBBED_JOB) || wf_streq(gap, WF_GAP_STUBBED_STEP))
            runner->reused_stub = true;
        if (wf_streq(gap, WF_GAP_UNRUN_STEP))
            wf_session_set_flag(runner->session, WF_WORK_LEFT_OUT);
    }
}

/* Has the rerun decide on a cell. Returns whether the cell has thereby ended without running. */
static bool end_by_rerun(wf_runner *runner, wf_cell *cell)
{
    const wf_value *outputs = NULL;
    wf_error err;
    if (wf_rerun_decide(&outputs, runner->rerun, cell, &err) < 0) {
        wf_result result = err.code == WF_ELEFT_OUT ? WF_SKIPPED : WF_FAILURE;
        wf_schedule_finish(runner->schedule, cell, result, NULL, err.message);
    } else if (!outputs) {
        return false;
    } else if (wf_timings_reuse(runner->session, cell, &err) < 0) {
        wf_schedule_finish(runner->schedule, cell, WF_FAILURE, NULL, err.message);
    } else {
        wf_schedule_finish(runner->schedule, cell, WF_SUCCESS, outputs, NULL);
    }
    note_reused_gaps(runner, cell);
    runner->started++;
    return true;
}

/* Tells whether a warm run has a result that is sure to hold, where the rerun has only one from older source.
 */
static bool has_better_result(const wf_runner *runner, const wf_cell *cell)
{
    return runner->config->warm && wf_rerun_would_keep_stale(runner->rerun, cell) &&
           wf_warm_is_unchanged(runner->session, cell);
}

static void start_ready(wf_runner *runner, wf_cell *cell, bool has_room_here)
{
    if (runner->rerun && !has_better_result(runner, cell) && end_by_rerun(runner, cell))
        return;
    bool is_on_cluster = wf_cluster_takes(runner->cluster, cell, wf_rerun_kept_job(runner->rerun, cell));
    if (is_on_cluster || !wf_wait_queue_add(&runner->wait_queue, cell, has_room_here))
        start_task(runner, cell, NULL, is_on_cluster);
}

/* Gives the most tasks that may exist at once, here and on the cluster together. */
static unsigned task_limit(const wf_runner *runner)
{
    if (runner->cluster)
        return wf_cluster_queue_limit(runner->cluster);
    return runner->config->parallel;
}

void wf_runner_start_tasks(wf_runner *runner)
{
    for (;;) {
        bool has_room = runner->running < task_limit(runner);
        bool has_room_here = has_room && runner->running - runner->on_cluster < runner->config->parallel;
        wf_lease *lease = NULL;
        wf_cell *waited = wf_wait_queue_next(&lease, &runner->wait_queue, has_room_here);
        if (waited) {
            start_task(runner, waited, lease, false);
            continue;
        }
        if (!has_room)
            return;
        wf_cell *ready = wf_schedule_next(runner->schedule);
        if (!ready)
            return;
        start_ready(runner, ready, has_room_here);
    }
}

static void reap_task(wf_runner *runner, wf_task *task)
{
    wf_job_outcome *outcome = &task->outcome;
    runner->running--;
    if (task->is_on_cluster)
        runner->on_cluster--;
    pthread_join(task->thread, NULL);
    wf_lease_release(&task->lease);
    if (outcome->result == WF_SKIPPED)
        wf_wait_queue_skip(&runner->wait_queue, task->cell, outcome->reason);
    else
        wf_schedule_finish(runner->schedule, task->cell, outcome->result, outcome->outputs, outcome->reason);
    task->cell->user = NULL;
    wf_arena_free(&outcome->arena);
    wf_alarm_free(&task->cancel);
    free(task);
}

void wf_runner_reap_tasks(wf_runner *runner)
{
    for (wf_task **link = &runner->tasks; *link;) {
        wf_task *task = *link;
        if (atomic_load(&task->done)) {
            *link = task->next;
            reap_task(runner, task);
        } else {
            link = &task->next;
        }
    }
}
