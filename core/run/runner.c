#include "run/runner.h"

#include "cache/cache.h"
#include "container/docker.h"
#include "job/edits.h"
#include "job/places/devices.h"
#include "job/places/runtime.h"
#include "net/downloads.h"
#include "run/completeness.h"
#include "run/wait_queue.h"
#include "session/secret_refs.h"
#include "session/timings.h"
#include "store/concurrency.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>

/* Other processes change a concurrency group without telling us. */
enum { GROUP_POLL_MS = 50, CONDITION_LIMIT_MS = 60000 };

/* A cell on its thread. */
typedef struct task {
    struct task *next;
    struct runner *owner;
    wf_cell *cell;
    wf_lease *lease;
    const wf_kept_job *resumed;
    wf_alarm cancel;
    pthread_t thread;
    atomic_bool done;
    bool is_on_cluster;
    int64_t started; /* 0 while it is in a cluster's queue */
    wf_job_outcome outcome;
} task;

/* A cell's place in a concurrency group. */
typedef struct membership {
    struct membership *next;
    wf_cell *cell;
    const char *group;
    wf_ticket ticket;
    bool announced, admitted, cancelled;
} membership;

typedef struct runner {
    wf_session *session;
    wf_rerun *rerun;
    wf_cluster *cluster;
    wf_arena *arena;
    wf_schedule *schedule;
    task *tasks;
    size_t running, on_cluster, started; /* `on_cluster` is a part of `running` */
    membership *groups;
    wf_wait_queue wait_queue;
    int woken; /* by a task that is done */
    wf_stop_reason heeded;
    size_t foreign;
    bool reused_stub;
    wf_completeness completeness;
    const wf_value *lack; /* what an incomplete run is missing, as run.end says it */
} runner;

static wf_value *cell_event(wf_arena *arena, const char *type, const wf_cell *cell)
{
    wf_value *event = wf_event(arena, type);
    wf_set_number(arena, event, "job", cell->number);
    wf_set_text(arena, event, "id", cell->id);
    wf_set_text(arena, event, "name", cell->name);
    if (wf_value_get(cell->contexts, "matrix"))
        wf_set(arena, event, "matrix", wf_value_get(cell->contexts, "matrix"));
    if (cell->caller)
        wf_set_number(arena, event, "caller", cell->caller);
    if (cell->needed)
        wf_set(arena, event, "needed", cell->needed);
    return event;
}

static void emit(runner *r, const wf_value *event)
{
    wf_session_emit(r->session, event);
}

static int ask(bool *answer, void *user, const wf_value *function, const wf_scope *scope, wf_error *err)
{
    wf_session *session = ((runner *)user)->session;
    const wf_run_config *config = wf_session_config(session);
    wf_stop cancel = wf_next_cancel(session);
    wf_stop stop = {&cancel, WF_TIMED_OUT, NULL, wf_now() + CONDITION_LIMIT_MS};
    wf_script *script = NULL;
    wf_script_call call = {WF_CALL_CONDITION, function, NULL, scope, &stop};
    int status = config->scripting->call(&script, session, &call, err);
    config->scripting->close(script);
    *answer = call.answer;
    if (status == WF_ESTOPPED && wf_stop_check(&stop) == WF_TIMED_OUT) {
        wf_error_set(err, WF_EINVAL, "the job's condition did not answer within a minute");
        return wf_wrap_pos(err, function->pos);
    }
    return status;
}

static bool is_stubbed(void *user, const wf_cell *cell)
{
    return wf_stub_for_job(&wf_session_config(((runner *)user)->session)->stubs, cell) != NULL;
}

static bool will_not_run(void *user, const wf_cell *cell)
{
    return wf_rerun_will_not_run(((runner *)user)->rerun, cell);
}

static bool is_urgent(void *user, const wf_cell *cell)
{
    return wf_rerun_is_urgent(((runner *)user)->rerun, cell);
}

static int enter(void *user, wf_cell *cell, const wf_concurrency *concurrency, wf_error *err)
{
    runner *r = user;
    membership *member = WF_NEW(r->arena, membership);
    if (!member)
        return wf_fail_memory(err);
    *member = (membership){r->groups, cell, concurrency->group};
    const wf_run_config *config = wf_session_config(r->session);
    wf_ticket_options options = {.state = config->store.state,
                                 .scope = config->cache_folder,
                                 .group = concurrency->group,
                                 .cancel_in_progress = concurrency->cancel_in_progress,
                                 .queue = concurrency->queue};
    WF_TRY(wf_ticket_take(&member->ticket, r->arena, &options, err));
    r->groups = member;
    eventfd_write(r->woken, 1);
    return WF_OK;
}

static void stop(void *user, wf_cell *cell)
{
    if (cell->user)
        wf_alarm_ring(&((task *)cell->user)->cancel);
    else
        wf_wait_queue_cancel(&((runner *)user)->wait_queue, cell);
}

static void ended(void *user, wf_cell *cell)
{
    runner *r = user;
    for (membership *member = r->groups; member; member = member->next) {
        if (member->cell == cell) {
            wf_ticket_return(&member->ticket);
            eventfd_write(r->woken, 1);
        }
    }
    if (!cell->job)
        return;
    r->foreign += cell->omission == WF_FOREIGN;
    if (cell->omission)
        wf_emit_gap(wf_session_events(r->session), wf_session_masker(r->session),
                    (wf_gap){WF_GAP_UNRUN_JOB, .name = cell->name}, "%s was not run: %s", cell->name,
                    cell->reason);
    WF_AUTO_ARENA wf_arena scratch = {0};
    const task *ran = cell->user;
    wf_value *event = cell_event(&scratch, "job.end", cell);
    wf_set_text(&scratch, event, "result", wf_result_name(cell->result));
    wf_set_text(&scratch, event, "conclusion", wf_result_name(cell->conclusion));
    wf_set_text(&scratch, event, "reason", cell->reason);
    static const char *const omissions[] = {
        [WF_FOREIGN] = "system", [WF_HELD] = "held", [WF_BLOCKED] = "needs"};
    wf_set_text(&scratch, event, "omitted", omissions[cell->omission]);
    if (cell->explanation)
        wf_set(&scratch, event, "condition", cell->explanation);
    wf_set(&scratch, event, "outputs", cell->outputs ? cell->outputs : wf_object(&scratch));
    if (cell->is_call && (cell->result == WF_SUCCESS || !cell->reason))
        wf_set(&scratch, event, "call", wf_bool(true));
    if (ran && ran->started)
        wf_set_number(&scratch, event, "duration_ms", (double)(wf_now() - ran->started));
    /* Stored outputs are masked, and a rerun must not take them for the real ones. */
    WF_EACH(output, cell->outputs) {
        if (wf_holds_secret(wf_session_masker(r->session), wf_value_span(output->value)))
            wf_set(&scratch, event, "outputs_unknown", wf_bool(true));
    }
    wf_rerun_end(event, &scratch, r->rerun, cell);
    if (ran) {
        wf_set_text(&scratch, event, "workspace", ran->outcome.kept);
        wf_set_text(&scratch, event, "patch", wf_edits_patch(&scratch, wf_session_config(r->session), cell));
    }
    cell->is_altered |= wf_find(event, "patch") || wf_flag_at(event, "older_source");
    wf_completeness_add(&r->completeness, cell, event);
    emit(r, event);
}

static void warn(void *user, const char *message)
{
    wf_session *session = ((runner *)user)->session;
    wf_session_warn(session, "%s", message);
}

/* With the run's own record, these values are all that the job is a function of. */
static void announce(runner *r, const wf_cell *cell, const wf_value *place)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_value *event = cell_event(&scratch, "job.start", cell);
    wf_set_text(&scratch, event, "file", cell->workflow->label);
    wf_extend(&scratch, event, place);
    wf_set(&scratch, event, "inputs",
           wf_inputs_to_refs(&scratch, wf_value_get(cell->contexts, "inputs"), r->session));
    wf_set(&scratch, event, "needs", wf_value_get(cell->contexts, "needs"));
    wf_set(&scratch, event, "strategy", wf_value_get(cell->contexts, "strategy"));
    emit(r, event);
}

static void arrive(void *user, const wf_value *place)
{
    task *self = user;
    announce(self->owner, self->cell, place);
    self->started = wf_now();
}

static void *work(void *argument)
{
    task *self = argument;
    wf_session *session = self->owner->session;
    int woken = self->owner->woken;
    if (self->is_on_cluster)
        wf_cluster_run_job(&self->outcome, &(wf_cluster_job){self->owner->cluster, self->cell, self->resumed,
                                                             &self->cancel, arrive, self});
    else
        wf_run_job(&self->outcome, session, self->cell, self->lease, self->resumed, &self->cancel);
    atomic_store(&self->done, true);
    eventfd_write(woken, 1);
    return NULL;
}

static void start_task(runner *r, wf_cell *cell, wf_lease *lease, bool is_on_cluster)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_error err = {WF_ENOMEM, "out of memory"};
    task *self = calloc(1, sizeof *self);
    wf_value *place = lease ? wf_object(&scratch) : NULL;
    if (lease)
        wf_set(&scratch, place, "devices", wf_lease_describe(&scratch, lease));
    if (!is_on_cluster)
        announce(r, cell, place);
    if (self)
        *self = (task){r->tasks,
                       r,
                       cell,
                       lease,
                       wf_rerun_kept_job(r->rerun, cell),
                       .is_on_cluster = is_on_cluster,
                       .started = is_on_cluster ? 0 : wf_now()};
    if (self && wf_alarm_init(&self->cancel, &err) == 0 &&
        wf_thread_start(&self->thread, work, self, &err) == 0) {
        cell->user = r->tasks = self;
        r->running++;
        r->on_cluster += is_on_cluster;
        r->started++;
        return;
    }
    if (self)
        wf_alarm_free(&self->cancel);
    free(self);
    wf_lease_release(&lease);
    wf_schedule_finish(r->schedule, cell, WF_FAILURE, NULL, err.message);
}

/* --strict holds against a reused job what was stubbed or not run in it. */
static void note_gaps(runner *r, const wf_cell *cell)
{
    const wf_value *events = wf_rerun_reused_events(r->rerun, cell);
    WF_EACH(event, events) {
        const char *gap = wf_text_at(event->value, "gap");
        r->reused_stub |= wf_streq(gap, WF_GAP_STUBBED_JOB) || wf_streq(gap, WF_GAP_STUBBED_STEP);
        if (wf_streq(gap, WF_GAP_UNRUN_STEP))
            wf_session_set_flag(r->session, WF_WORK_LEFT_OUT);
    }
}

/* Returns whether the cell has ended without running. */
static bool reuse(runner *r, wf_cell *cell)
{
    const wf_value *outputs = NULL;
    wf_error err;
    if (r->rerun && wf_rerun_decide(&outputs, r->rerun, cell, &err) < 0)
        wf_schedule_finish(r->schedule, cell, err.code == WF_ELEFT_OUT ? WF_SKIPPED : WF_FAILURE, NULL,
                           err.message);
    else if (outputs && wf_timings_reuse(r->session, cell, &err) < 0)
        wf_schedule_finish(r->schedule, cell, WF_FAILURE, NULL, err.message);
    else if (outputs)
        wf_schedule_finish(r->schedule, cell, WF_SUCCESS, outputs, NULL);
    else
        return false;
    note_gaps(r, cell);
    r->started++;
    return true;
}

static void start_ready(runner *r, wf_cell *cell, bool has_room_here)
{
    if (reuse(r, cell))
        return;
    bool is_on_cluster = wf_cluster_takes(r->cluster, cell, wf_rerun_kept_job(r->rerun, cell));
    if (is_on_cluster || !wf_wait_queue_add(&r->wait_queue, cell, has_room_here))
        start_task(r, cell, NULL, is_on_cluster);
}

static void start_tasks(runner *r)
{
    const wf_run_config *config = wf_session_config(r->session);
    for (;;) {
        wf_lease *lease = NULL;
        bool has_room = r->running < (r->cluster ? wf_cluster_queue_limit(r->cluster) : config->parallel),
             has_room_here = has_room && r->running - r->on_cluster < config->parallel;
        wf_cell *cell = wf_wait_queue_next(&lease, &r->wait_queue, has_room_here);
        if (cell)
            start_task(r, cell, lease, false);
        else if (has_room && (cell = wf_schedule_next(r->schedule)))
            start_ready(r, cell, has_room_here);
        else
            return;
    }
}

static void reap_tasks(runner *r)
{
    for (task **link = &r->tasks, *self; (self = *link);) {
        if (!atomic_load(&self->done)) {
            link = &self->next;
            continue;
        }
        *link = self->next;
        r->running--;
        r->on_cluster -= self->is_on_cluster;
        pthread_join(self->thread, NULL);
        wf_lease_release(&self->lease);
        if (self->outcome.result == WF_SKIPPED)
            wf_wait_queue_skip(&r->wait_queue, self->cell, self->outcome.reason);
        else
            wf_schedule_finish(r->schedule, self->cell, self->outcome.result, self->outcome.outputs,
                               self->outcome.reason);
        self->cell->user = NULL;
        wf_arena_free(&self->outcome.arena);
        wf_alarm_free(&self->cancel);
        free(self);
    }
}

static void tend_member(runner *r, membership *member)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    if (!member->cancelled && wf_ticket_is_cancelled(&member->ticket)) {
        member->cancelled = true;
        wf_schedule_cancel(r->schedule, member->cell,
                           wf_format(&scratch, "a newer member of the concurrency group '%s' took its place",
                                     member->group));
    } else if (!member->admitted && wf_ticket_is_first(&member->ticket)) {
        member->admitted = true;
        wf_schedule_admit(r->schedule, member->cell);
    } else if (!member->admitted && !member->announced) {
        member->announced = true;
        wf_session_notice(r->session, "%s waits for the concurrency group '%s'", member->cell->name,
                          member->group);
    }
}

static void tend_groups(runner *r)
{
    for (membership *member = r->groups; member; member = member->next)
        if (member->ticket.fd >= 0)
            tend_member(r, member);
    for (membership **link = &r->groups; *link;) {
        if ((*link)->ticket.fd < 0)
            *link = (*link)->next;
        else
            link = &(*link)->next;
    }
}

static void heed(runner *r, wf_stop_reason reason)
{
    if (reason <= r->heeded)
        return;
    r->heeded = reason;
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_value *event = wf_event(&scratch, "run.cancel");
    wf_set(&scratch, event, "hurried", wf_bool(reason == WF_KILLED));
    const char *who = wf_session_cancel_cause(r->session),
               *cause = wf_format(&scratch, "the run was cancelled%s%s", who ? " " : "", who ? who : "");
    if (reason == WF_KILLED)
        wf_schedule_halt(r->schedule, wf_format(&scratch, "%s, and hurried", cause));
    else
        wf_schedule_cancel(r->schedule, wf_schedule_root(r->schedule), cause);
    emit(r, event);
}

static void run_cells(runner *r)
{
    wf_stop hurry = {NULL, WF_KILLED, wf_session_hurry_alarm(r->session), 0},
            cancel = {&hurry, WF_CANCELLED, wf_session_cancel_alarm(r->session), 0};
    while (!wf_schedule_is_done(r->schedule)) {
        eventfd_t ignored;
        eventfd_read(r->woken, &ignored);
        heed(r, wf_stop_check(&cancel));
        reap_tasks(r);
        tend_groups(r);
        start_tasks(r);
        if (!wf_schedule_is_done(r->schedule))
            wf_stop_poll(&cancel, r->heeded, &(struct pollfd){r->woken, POLLIN, 0}, 1,
                         r->wait_queue.first ? wf_now() + WF_LEASE_POLL_MS
                         : r->groups         ? wf_now() + GROUP_POLL_MS
                                             : WF_NEVER);
    }
}

static bool report_stubs(const runner *r)
{
    const wf_run_config *config = wf_session_config(r->session);
    bool any = false;
    for (size_t i = 0; i < config->stubs.count; i++) {
        const wf_stub *stub = &config->stubs.items[i];
        any |= stub->used;
        if (stub->from_flag && !stub->used)
            wf_session_warn(r->session, "--stub %s matched nothing that ran", stub->pattern);
    }
    return any;
}

/* Sets `err` to the reason for any verdict that no job explains. */
static wf_verdict judge(runner *r, wf_error *err)
{
    const wf_cell *root = wf_schedule_root(r->schedule);
    bool stubbed = report_stubs(r) || r->reused_stub;
    if (wf_events_check(wf_session_events(r->session), err) < 0 || wf_arena_check(r->arena, err) < 0)
        return WF_FAILED;
    if (root->result > WF_SUCCESS) {
        wf_error_set(err, WF_EINVAL, "%s", root->reason ? root->reason : "");
        return WF_FAILED;
    }
    if (wf_filter_check(wf_session_config(r->session)->input.filter, err) < 0)
        return WF_NOTHING_RUN;
    if (wf_rerun_skipped_all(r->rerun)) {
        wf_error_set(err, WF_EINVAL, "every job that had not passed is left out; name one with --job");
        return WF_NOTHING_RUN;
    }
    r->lack = wf_completeness_finish(&r->completeness);
    if (wf_arena_check(r->arena, err) < 0)
        return WF_FAILED;
    if (r->foreign && !r->started && !r->lack) {
        wf_error_set(err, WF_EINVAL, "no job is for this platform");
        return WF_NOTHING_RUN;
    }
    if (wf_session_config(r->session)->strict &&
        (stubbed || r->foreign || wf_session_has_flag(r->session, WF_WORK_LEFT_OUT))) {
        wf_error_set(err, WF_EINVAL, "--strict: something was %s", stubbed ? "stubbed" : "not run");
        return WF_FAILED;
    }
    return r->lack ? WF_INCOMPLETE : WF_PASSED;
}

static const char *result_name(const runner *r, wf_verdict verdict)
{
    if (verdict == WF_PASSED)
        return "success";
    if (verdict == WF_INCOMPLETE)
        return "incomplete";
    bool cancelled =
        r->schedule && (r->heeded || wf_schedule_root(r->schedule)->result == WF_RESULT_CANCELLED);
    return verdict == WF_FAILED && cancelled ? "cancelled" : "failure";
}

static void add_result(runner *r, wf_value *object, wf_verdict verdict, const wf_error *err, int64_t started)
{
    wf_set_text(r->arena, object, "result", result_name(r, verdict));
    if (verdict == WF_INCOMPLETE)
        wf_extend(r->arena, object, wf_mask_value(wf_session_masker(r->session), r->arena, r->lack));
    else if (verdict != WF_PASSED && *err->message)
        wf_set(r->arena, object, "reason",
               wf_mask_value(wf_session_masker(r->session), r->arena, wf_string(r->arena, err->message)));
    wf_set_number(r->arena, object, "duration_ms", (double)(wf_now() - started));
}

static void tidy_store(wf_session *session, wf_arena *arena, uint64_t size)
{
    const wf_run_config *config = wf_session_config(session);
    size_t removed = 0;
    wf_error err;
    if (wf_session_has_flag(session, WF_CACHE_GREW)) {
        wf_cache_trim(wf_path_join(arena, config->store.cache, "cache"), config->bounds.cache_bytes,
                      &removed);
        wf_downloads_trim(config->store.cache, config->bounds.cache_bytes);
    }
    if (wf_collect_if_due(&config->store, &config->bounds, config->record.id, size, &err) < 0)
        wf_session_warn(session, "old runs were not collected: %s", err.message);
}

/* The end is stored before anyone hears of it, since a run whose end is lost has not passed. */
static wf_verdict conclude(runner *r, wf_value *description, wf_verdict verdict, const wf_error *why,
                           int64_t started)
{
    wf_session *session = r->session;
    const wf_run_config *config = wf_session_config(session);
    wf_error lost, later;
    add_result(r, description, verdict, why, started);
    int status = wf_record_save(&config->record, &config->store, description, &lost);
    verdict = status < 0 ? WF_FAILED : verdict;
    wf_value *event = wf_event(r->arena, "run.end");
    wf_set_number(r->arena, event, "run", (double)config->record.id);
    add_result(r, event, verdict, status < 0 ? &lost : why, started);
    wf_set(r->arena, event, "outputs", r->schedule ? wf_schedule_root(r->schedule)->outputs : NULL);
    if (wf_events_conclude(wf_session_events(session), wf_session_masker(session), event, &lost) < 0 &&
        (verdict == WF_PASSED || verdict == WF_INCOMPLETE)) {
        verdict = WF_FAILED;
        add_result(r, description, verdict, &lost, started);
        bool is_corrected = wf_record_save(&config->record, &config->store, description, &later) == 0;
        add_result(r, event, verdict, is_corrected ? &lost : &later, started);
    }
    emit(r, event);
    return verdict;
}

wf_verdict wf_runner_run(const wf_runner_input *input)
{
    wf_session *session = input->session;
    const wf_run_config *config = wf_session_config(session);
    wf_arena *arena = input->arena;
    wf_value *description = input->description;
    runner r = {.session = session,
                .rerun = input->rerun,
                .cluster = input->cluster,
                .arena = arena,
                .woken = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    int cause = errno;
    wf_schedule_hooks hooks = {&r, ask, is_stubbed, enter, stop, ended, warn, will_not_run, is_urgent};
    r.completeness = wf_completeness_new(arena, session, r.rerun);
    int64_t started = wf_now();
    wf_stop cancel = wf_next_cancel(session);
    wf_container_host host = wf_container_host_of_run(arena, config, &cancel);
    wf_docker_clear_up(&host);
    wf_verdict verdict = WF_FAILED;
    wf_error err = {0};
    if (r.woken < 0 || !(r.schedule = wf_schedule_start(arena, &config->input, &hooks))) {
        errno = r.woken < 0 ? cause : ENOMEM;
        wf_error_set_errno(&err, "start the run");
    } else {
        r.wait_queue = (wf_wait_queue){session, arena, r.schedule, r.completeness.without_devices};
        if (r.cluster)
            wf_cluster_set_run_start(r.cluster, wf_number_at(description, "started"));
        run_cells(&r);
        wf_cluster_close(r.cluster);
        verdict = judge(&r, &err);
    }
    wf_session_end_jobs(session);
    wf_close(&r.woken);

    uint64_t size = wf_tree_size(AT_FDCWD, config->record.folder),
             kept = wf_tree_size(AT_FDCWD, config->record.work);
    tidy_store(session, arena, size + kept);
    wf_set_number(arena, description, "size", (double)size);
    wf_set_number(arena, description, "kept_size", (double)kept);
    return conclude(&r, description, verdict, &err, started);
}
