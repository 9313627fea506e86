#include "run/internal.h"

#include "cache/cache.h"
#include "container/docker.h"
#include "job/places/runtime.h"
#include "net/downloads.h"
#include "session/history.h"

#include <errno.h>
#include <sys/eventfd.h>

enum {
    GROUP_POLL_MS = 50, /* other processes change a concurrency group without waking us */
    CONDITION_LIMIT_MS = 60000
};

static int ask(bool *answer, void *user, const wf_value *function, const wf_scope *scope, wf_error *err)
{
    const wf_runner *runner = user;
    const wf_scripting *scripting = runner->config->scripting;
    wf_stop cancel = wf_next_cancel(runner->session);
    wf_stop stop = {.outer = &cancel, .reason = WF_TIMED_OUT, .time = wf_now() + CONDITION_LIMIT_MS};
    wf_script *script = NULL;
    wf_script_call call = {.kind = WF_CALL_CONDITION, .function = function, .scope = scope, .stop = &stop};
    int status = scripting->call(&script, runner->session, &call, err);
    scripting->close(script);
    *answer = call.answer;
    if (status == WF_ESTOPPED && wf_stop_check(&stop) == WF_TIMED_OUT) {
        wf_error_set(err, WF_EINVAL, "the job's condition did not answer within a minute");
        return wf_wrap_pos(err, function->pos);
    }
    return status;
}

static bool is_stubbed(void *user, const wf_cell *cell)
{
    const wf_runner *runner = user;
    return wf_stub_for_job(&runner->config->stubs, cell) != NULL;
}

static bool will_not_run(void *user, const wf_cell *cell)
{
    const wf_runner *runner = user;
    return wf_rerun_will_not_run(runner->rerun, cell);
}

static bool is_urgent(void *user, const wf_cell *cell)
{
    const wf_runner *runner = user;
    return wf_rerun_is_urgent(runner->rerun, cell) || wf_urgent_has(&runner->urgent, cell);
}

static int enter(void *user, wf_cell *cell, const wf_concurrency *concurrency, wf_error *err)
{
    return wf_runner_enter_group(user, cell, concurrency, err);
}

static void stop(void *user, wf_cell *cell)
{
    wf_runner *runner = user;
    wf_task *task = cell->user;
    if (task)
        wf_alarm_ring(&task->cancel);
    else
        wf_wait_queue_cancel(&runner->wait_queue, cell);
}

static void ended(void *user, wf_cell *cell)
{
    wf_runner *runner = user;
    wf_runner_leave_groups(runner, cell);
    if (cell->job)
        wf_runner_emit_job_end(runner, cell);
}

static void warn(void *user, bool is_routine, const char *message)
{
    const wf_runner *runner = user;
    if (is_routine)
        wf_session_warn_routinely(runner->session, "%s", message);
    else
        wf_session_warn(runner->session, "%s", message);
}

/* Cancels or halts the schedule, unless that has been done for this reason already. */
static void handle_stop(wf_runner *runner, wf_stop_reason reason)
{
    if (reason <= runner->handled_stop)
        return;
    runner->handled_stop = reason;
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_value *event = wf_event(&scratch, "run.cancel");
    wf_set(&scratch, event, "hurried", wf_bool(reason == WF_KILLED));
    const char *message = "the run was cancelled";
    const char *cause = wf_session_cancel_cause(runner->session);
    if (cause)
        message = wf_format(&scratch, "%s %s", message, cause);
    if (reason == WF_KILLED)
        wf_schedule_halt(runner->schedule, wf_format(&scratch, "%s, and hurried", message));
    else
        wf_schedule_cancel(runner->schedule, wf_schedule_root(runner->schedule), message);
    wf_session_emit(runner->session, event);
}

/* Gives the moment at which to look again at what other processes hold. */
static int64_t next_poll_time(const wf_runner *runner)
{
    if (runner->wait_queue.first)
        return wf_now() + WF_LEASE_POLL_MS;
    if (runner->group_members)
        return wf_now() + GROUP_POLL_MS;
    return WF_NEVER;
}

static void run_main_loop(wf_runner *runner)
{
    wf_stop hurry = {.reason = WF_KILLED, .alarm = wf_session_hurry_alarm(runner->session)};
    wf_stop cancel = {
        .outer = &hurry, .reason = WF_CANCELLED, .alarm = wf_session_cancel_alarm(runner->session)};
    while (!wf_schedule_is_done(runner->schedule)) {
        eventfd_t ignored;
        eventfd_read(runner->wake_fd, &ignored);
        handle_stop(runner, wf_stop_check(&cancel));
        wf_runner_reap_tasks(runner);
        wf_runner_poll_groups(runner);
        wf_runner_start_tasks(runner);
        struct pollfd wake = {runner->wake_fd, POLLIN, 0};
        if (!wf_schedule_is_done(runner->schedule))
            wf_stop_poll(&cancel, runner->handled_stop, &wake, 1, next_poll_time(runner));
    }
}

static wf_verdict fail_to_start(int cause, wf_error *err)
{
    errno = cause;
    wf_error_set_errno(err, "start the run");
    return WF_FAILED;
}

/* Runs all the jobs. Sets `err` to the reason for any verdict that no job explains. */
static wf_verdict run_jobs(wf_runner *runner, const wf_value *description, wf_error *err)
{
    wf_schedule_hooks hooks = {.user = runner,
                               .ask = ask,
                               .is_stubbed = is_stubbed,
                               .enter = enter,
                               .stop = stop,
                               .ended = ended,
                               .warn = warn,
                               .will_not_run = will_not_run,
                               .is_urgent = is_urgent};
    runner->schedule = wf_schedule_start(runner->arena, &runner->config->input, &hooks);
    if (!runner->schedule)
        return fail_to_start(ENOMEM, err);
    runner->wait_queue = (wf_wait_queue){.session = runner->session,
                                         .arena = runner->arena,
                                         .schedule = runner->schedule,
                                         .skipped = runner->completeness.without_devices};
    if (runner->cluster)
        wf_cluster_set_run_start(runner->cluster, wf_number_at(description, "started"));
    run_main_loop(runner);
    wf_cluster_close(runner->cluster);
    return wf_runner_judge(runner, err);
}

/* Trims the caches and collects old runs, now that this one has added `size` bytes. */
static void tidy_store(const wf_runner *runner, uint64_t size)
{
    const wf_run_config *config = runner->config;
    if (wf_session_has_flag(runner->session, WF_CACHE_GREW)) {
        size_t removed = 0;
        wf_cache_trim(wf_path_join(runner->arena, config->store.cache, "cache"), config->bounds.cache_bytes,
                      &removed);
        wf_downloads_trim(config->store.cache, config->bounds.cache_bytes);
    }
    wf_error err;
    if (wf_collect_if_due(&config->store, &config->bounds, config->record.id, size, &err) < 0)
        wf_session_warn(runner->session, "old runs were not collected: %s", err.message);
}

wf_verdict wf_runner_run(const wf_runner_input *input)
{
    wf_session *session = input->session;
    const wf_run_config *config = wf_session_config(session);
    wf_arena *arena = input->arena;
    wf_runner runner = {.session = session,
                        .config = config,
                        .rerun = input->rerun,
                        .cluster = input->cluster,
                        .arena = arena};
    runner.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int wake_errno = errno;
    runner.completeness = wf_completeness_new(arena, runner.session, input->rerun);
    runner.urgent = wf_urgent_find(arena, &config->input, input->failed_before);
    runner.began = wf_now();
    wf_session_start_history(session, input->description);

    wf_stop cancel = wf_next_cancel(session);
    wf_container_host host = wf_container_host_of_run(arena, config, &cancel);
    wf_docker_clear_up(&host);

    wf_error why = {0};
    wf_verdict verdict;
    if (runner.wake_fd < 0)
        verdict = fail_to_start(wake_errno, &why);
    else
        verdict = run_jobs(&runner, input->description, &why);
    wf_session_end_jobs(session);
    wf_close(&runner.wake_fd);

    uint64_t size = wf_tree_size(AT_FDCWD, config->record.folder);
    const wf_warm_cache *machines = wf_session_warm(session); /* which their jobs have measured already */
    uint64_t kept_size = config->warm ? machines->kept_bytes : wf_tree_size(AT_FDCWD, config->record.work);
    tidy_store(&runner, size + kept_size - WF_MIN(machines->taken_bytes, kept_size));
    wf_session_end_history(session);
    wf_set_number(arena, input->description, "size", (double)size);
    wf_set_number(arena, input->description, "kept_size", (double)kept_size);
    return wf_runner_end_record(&runner, input->description, verdict, &why);
}
