#include "schedule/internal.h"

const char *wf_result_name(wf_result result)
{
    return (const char *[]){"skipped", "success", "cancelled", "failure"}[result];
}

/* Queues a job for process_due_jobs. */
static void mark_due(wf_schedule *schedule, scheduled_job *job)
{
    if (job->is_due)
        return;
    job->is_due = true;
    job->next_due = NULL;
    *schedule->last_due = job;
    schedule->last_due = &job->next_due;
}

static void cancel_cell(wf_schedule *schedule, scheduled_cell *cell, const char *reason);

static void cancel_cells(wf_schedule *schedule, scheduled_job *job, const char *reason)
{
    for (size_t i = 0; i < job->cell_count; i++)
        cancel_cell(schedule, &job->cells[i], reason);
}

static void set_result(wf_arena *arena, scheduled_cell *cell, wf_result result, const char *reason)
{
    wf_cell *base = &cell->base;
    base->result = result;
    base->conclusion = result;
    if (result == WF_FAILURE && cell->continues_on_error)
        base->conclusion = WF_SUCCESS;
    bool has_cancel_reason = result == WF_RESULT_CANCELLED && base->reason;
    if (result == WF_SUCCESS)
        base->reason = NULL;
    else if (reason && !has_cancel_reason)
        base->reason = wf_strdup(arena, reason);
}

/* Takes the result and the outputs of a cell that has ended into its job. */
static void add_to_job(wf_schedule *schedule, scheduled_job *job, const wf_cell *ended)
{
    WF_EACH(output, ended->outputs) {
        if (wf_value_length(output->value)) /* an empty value never replaces another cell's */
            wf_set(schedule->arena, job->outputs, output->key, output->value);
    }
    job->result = WF_MAX(job->result, ended->conclusion);
    if (ended->is_altered)
        job->is_altered = true;
    job->unfinished--;
    mark_due(schedule, job);
    if (ended->conclusion == WF_FAILURE && job->strategy.fail_fast && !schedule->ignores_fail_fast)
        cancel_cells(schedule, job,
                     wf_format(schedule->arena, "%s failed, and fail-fast is on", ended->name));
}

static void end_cell(wf_schedule *schedule, scheduled_cell *cell, wf_result result, const char *reason)
{
    scheduled_job *job = cell->job;
    if (job && cell->state != UNRELEASED)
        job->active--;
    cell->state = DONE;
    set_result(schedule->arena, cell, result, reason);
    schedule->hooks.ended(schedule->hooks.user, &cell->base);
    if (job)
        add_to_job(schedule, job, &cell->base);
}

static void cancel_call(wf_schedule *schedule, scheduled_call *call, const char *reason)
{
    call->cancelled = call->caller->base.reason;
    for (size_t i = 0; i < call->workflow->job_count; i++) {
        scheduled_job *job = &call->jobs[i];
        if (job->unfinished && !wf_schedule_outlives_cancel(schedule, job))
            cancel_cells(schedule, job, reason);
    }
}

static void cancel_cell(wf_schedule *schedule, scheduled_cell *cell, const char *reason)
{
    if (cell->state == DONE)
        return;
    if (!cell->base.reason)
        cell->base.reason = reason;
    if (cell->state != RUNNING)
        end_cell(schedule, cell, WF_RESULT_CANCELLED, reason);
    else if (cell->inner)
        cancel_call(schedule, cell->inner, reason);
    else
        schedule->hooks.stop(schedule->hooks.user, &cell->base);
}

/* Makes the jobs that need nothing due, and warns of those that are not selected. */
static void start_call(wf_schedule *schedule, scheduled_call *call)
{
    WF_AUTO_BUF wf_buf unselected = {0};
    const char *caller = call->caller->base.id;
    const char *slash = *caller ? "/" : "";
    const char *first = "not selected by --job: ";
    if (schedule->root.selection.is_by_tests)
        first = "not selected by --test: ";
    for (size_t i = 0; i < call->workflow->job_count; i++) {
        scheduled_job *job = &call->jobs[i];
        if (!job->choice.selected) {
            const char *lead = unselected.len ? ", " : first;
            wf_buf_printf(&unselected, "%s%s%s%s", lead, caller, slash, job->model->id);
        } else if (!job->waiting_for) {
            mark_due(schedule, job);
        }
    }
    if (unselected.len)
        schedule->hooks.warn(schedule->hooks.user, true, unselected.ptr);
}

static void make_ready(wf_schedule *schedule, scheduled_cell *cell)
{
    ready_queue *queue = &schedule->ready;
    if (schedule->hooks.is_urgent && schedule->hooks.is_urgent(schedule->hooks.user, &cell->base))
        queue = &schedule->urgent;
    cell->state = READY;
    *queue->last = cell;
    queue->last = &cell->next_ready;
}

/* Moves a released cell through its concurrency groups, and then starts its call or makes it ready. */
static void advance(wf_schedule *schedule, scheduled_cell *cell)
{
    if (cell->groups_entered < cell->group_count) {
        const wf_concurrency *group = &cell->groups[cell->groups_entered++];
        cell->state = ENTERING_GROUPS;
        wf_error err;
        if (schedule->hooks.enter(schedule->hooks.user, &cell->base, group, &err) < 0)
            end_cell(schedule, cell, WF_FAILURE, err.message);
    } else if (cell->inner) {
        cell->state = RUNNING;
        cell->base.has_begun = true;
        start_call(schedule, cell->inner);
    } else {
        make_ready(schedule, cell);
    }
}

/* Evaluates what decides how a cell starts: its continue-on-error, concurrency, omission and call. */
static int prepare_cell(wf_schedule *schedule, scheduled_cell *cell, wf_error *err)
{
    const wf_job *job = cell->base.job;
    wf_scope scope = wf_schedule_scope(schedule, cell->base.contexts);
    bool is_stubbed = schedule->hooks.is_stubbed(schedule->hooks.user, &cell->base);
    WF_TRY(wf_expand_bool(&cell->continues_on_error, schedule->arena, job->continue_on_error, &scope, err));
    WF_TRY(wf_schedule_add_group(schedule, cell, job->concurrency, cell->base.contexts, err));
    if (is_stubbed)
        return WF_OK;
    WF_TRY(wf_schedule_mark_omitted(schedule, &cell->base, &scope, err));
    if (job->uses)
        return wf_schedule_prepare_call(schedule, cell, err);
    return WF_OK;
}

/* Takes up a cell that max-parallel now has room for. An omitted one enters no concurrency group, where it
 * could cancel a job that does run. */
static void release(wf_schedule *schedule, scheduled_cell *cell)
{
    cell->job->active++;
    cell->state = ENTERING_GROUPS;
    wf_error err;
    if (prepare_cell(schedule, cell, &err) < 0) {
        cell->base.is_call = false;
        cell->continues_on_error = false;
        end_cell(schedule, cell, WF_FAILURE, err.message);
    } else if (cell->base.omission) {
        cell->job->omitted = wf_stronger_omission(cell->job->omitted, &cell->base);
        end_cell(schedule, cell, WF_SKIPPED, wf_schedule_omission_reason(schedule, &cell->base));
    } else {
        advance(schedule, cell);
    }
}

static void set_contexts(wf_schedule *schedule, scheduled_job *job)
{
    wf_arena *arena = schedule->arena;
    job->contexts = wf_object_clone(arena, job->call->contexts);
    wf_set(arena, job->contexts, "needs", wf_schedule_needs_context(schedule, job));
    if (job->model->need_count)
        job->needed = wf_object(arena);
    WF_EACH(need, wf_value_get(job->contexts, "needs"))
        wf_set(arena, job->needed, need->key, wf_value_get(need->value, "result"));
}

/* Evaluates a job's condition, and makes its cells if that holds. */
static int expand_job(bool *holds, wf_schedule *schedule, scheduled_job *job, wf_error *err)
{
    /* Whatever its condition, a job must not act on a deployment that has not taken place. */
    bool follows_held = job->omitted_before && job->omitted_before->holds_back;
    if (schedule->halted || follows_held)
        return WF_OK;
    WF_TRY(wf_schedule_check_condition(holds, schedule, job, err));
    if (!*holds)
        return WF_OK;
    return wf_schedule_make_cells(schedule, job, err);
}

static void skip_job(wf_schedule *schedule, scheduled_job *job, scheduled_cell *only)
{
    wf_schedule_mark_blocked(schedule, job, &only->base);
    if (only->base.omission)
        end_cell(schedule, only, WF_SKIPPED, wf_schedule_omission_reason(schedule, &only->base));
    else
        end_cell(schedule, only, WF_SKIPPED, wf_schedule_skip_reason(schedule, job));
}

/* Decides whether a job runs, once all that it needs has ended. One that does not is reported as a single
 * cell. */
static void decide(wf_schedule *schedule, scheduled_job *job)
{
    job->outputs = wf_object(schedule->arena);
    set_contexts(schedule, job);
    bool holds = false;
    wf_error err;
    int status = expand_job(&holds, schedule, job, &err);
    if (job->cell_count)
        return;

    const char *name = job->model->id;
    if (wf_kind_of(job->model->name) == WF_STRING)
        name = job->model->name->text;
    scheduled_cell only = {0};
    wf_schedule_init_cell(schedule, job, &only, job->contexts, name);
    job->unfinished = 1;
    if (status == WF_ESTOPPED)
        end_cell(schedule, &only, WF_RESULT_CANCELLED, err.message);
    else if (status < 0)
        end_cell(schedule, &only, WF_FAILURE, err.message);
    else if (holds)
        end_cell(schedule, &only, WF_SKIPPED, "--matrix selects none of its cells");
    else
        skip_job(schedule, job, &only);
}

/* Ends the caller of a call whose jobs have all ended. */
static void end_call(wf_schedule *schedule, scheduled_call *call)
{
    scheduled_cell *caller = call->caller;
    wf_result result = call->cancelled ? WF_RESULT_CANCELLED : WF_SKIPPED;
    bool is_partial = wf_value_count(caller->selection.jobs) > 0;
    for (size_t i = 0; i < call->workflow->job_count; i++) {
        const scheduled_job *job = &call->jobs[i];
        result = WF_MAX(result, job->result);
        if (job->omitted)
            is_partial = true;
        if (job->is_altered)
            caller->base.is_altered = true;
        if (caller->job)
            caller->job->omitted = wf_stronger_omission(caller->job->omitted, job->omitted);
    }
    wf_error err;
    int status = wf_schedule_set_call_outputs(schedule, call, &err);
    /* An output that cannot be made is a failure of its own only where the jobs gave all that it reads. */
    if (status < 0 && result == WF_SUCCESS && !is_partial) {
        caller->base.is_call = false;
        end_cell(schedule, caller, WF_FAILURE, err.message);
    } else {
        end_cell(schedule, caller, result, NULL);
    }
}

/* Adds what `need` and its ancestors came to, to what `job` knows of its own ancestors. */
static void inherit_from(scheduled_job *job, const scheduled_job *need)
{
    bool succeeded = need->result == WF_SUCCESS;
    if (!need->all_succeeded || !succeeded)
        job->all_succeeded = false;
    if (!need->others_succeeded || (!succeeded && !need->omitted))
        job->others_succeeded = false;
    if (need->any_failed || need->result == WF_FAILURE)
        job->any_failed = true;
    if (need->is_altered)
        job->is_altered = true;
    const wf_cell *omitted = wf_stronger_omission(need->omitted, need->omitted_before);
    job->omitted_before = wf_stronger_omission(job->omitted_before, omitted);
}

/* Passes the result of a job whose cells have all ended on to its dependants and its call. */
static void end_job(wf_schedule *schedule, scheduled_job *job)
{
    /* A job that ran in part counts as run, unless that part passed and another was held back. */
    bool is_partly_held = job->omitted && job->omitted->omission == WF_HELD && job->result == WF_SUCCESS;
    if (job->result != WF_SKIPPED && !is_partly_held)
        job->omitted = NULL;
    for (const dependant *entry = job->dependants; entry; entry = entry->next) {
        inherit_from(entry->job, job);
        entry->job->waiting_for--;
        if (!entry->job->waiting_for)
            mark_due(schedule, entry->job);
    }
    job->call->unfinished--;
    if (!job->call->unfinished)
        end_call(schedule, job->call);
}

static void release_cells(wf_schedule *schedule, scheduled_job *job)
{
    while (job->released < job->cell_count && job->active < job->strategy.max_parallel) {
        scheduled_cell *cell = &job->cells[job->released++];
        if (cell->state == UNRELEASED)
            release(schedule, cell);
    }
}

/* Draws all the consequences of a change. Every function of the interface that makes one ends with this. */
static void process_due_jobs(wf_schedule *schedule)
{
    while (schedule->due) {
        scheduled_job *job = schedule->due;
        schedule->due = job->next_due;
        if (!schedule->due)
            schedule->last_due = &schedule->due;
        if (!job->contexts)
            decide(schedule, job);
        release_cells(schedule, job);
        /* It stays marked as due while it is worked on, and for good once it has ended. */
        if (job->unfinished)
            job->is_due = false;
        else
            end_job(schedule, job);
    }
}

wf_schedule *wf_schedule_start(wf_arena *arena, const wf_schedule_input *input,
                               const wf_schedule_hooks *hooks)
{
    wf_schedule *schedule = WF_NEW(arena, wf_schedule);
    if (!schedule)
        return NULL;
    *schedule = (wf_schedule){.arena = arena,
                              .hooks = *hooks,
                              .filter = input->filter,
                              .urgent.last = &schedule->urgent.first,
                              .ready.last = &schedule->ready.first,
                              .last_due = &schedule->due,
                              .privacy = input->privacy,
                              .approval = input->approval,
                              .ignores_fail_fast = input->ignores_fail_fast,
                              .suspect_reads = wf_map(arena)};
    scheduled_cell *root = &schedule->root;
    root->base =
        (wf_cell){.workflow = input->workflow, .id = "", .name = input->workflow->name, .is_call = true};
    root->selection = input->selection;
    wf_error err;
    if (wf_schedule_new_call(schedule, root, input->workflow, input->contexts, input->secrets, &err) < 0)
        end_cell(schedule, root, WF_FAILURE, err.message);
    else if (!input->workflow->job_count)
        end_cell(schedule, root, WF_SKIPPED, NULL);
    else
        advance(schedule, root);
    process_due_jobs(schedule);
    return schedule;
}

/* Takes the first cell that is still ready, passing over those that were cancelled while they waited. */
static wf_cell *take_from(ready_queue *queue)
{
    while (queue->first) {
        scheduled_cell *cell = queue->first;
        queue->first = cell->next_ready;
        if (!queue->first)
            queue->last = &queue->first;
        if (cell->state == READY) {
            cell->state = RUNNING;
            return &cell->base;
        }
    }
    return NULL;
}

wf_cell *wf_schedule_next(wf_schedule *schedule)
{
    wf_cell *urgent = take_from(&schedule->urgent);
    if (urgent)
        return urgent;
    return take_from(&schedule->ready);
}

void wf_schedule_finish(wf_schedule *schedule, wf_cell *cell, wf_result result, const wf_value *outputs,
                        const char *reason)
{
    cell->outputs = wf_value_copy(schedule->arena, outputs);
    end_cell(schedule, (scheduled_cell *)cell, result, reason);
    process_due_jobs(schedule);
}

void wf_schedule_admit(wf_schedule *schedule, wf_cell *cell)
{
    scheduled_cell *admitted = (scheduled_cell *)cell;
    if (admitted->state == ENTERING_GROUPS)
        advance(schedule, admitted);
    process_due_jobs(schedule);
}

void wf_schedule_cancel(wf_schedule *schedule, wf_cell *cell, const char *reason)
{
    cancel_cell(schedule, (scheduled_cell *)cell, wf_strdup(schedule->arena, reason));
    process_due_jobs(schedule);
}

void wf_schedule_halt(wf_schedule *schedule, const char *reason)
{
    schedule->halted = wf_strdup(schedule->arena, reason);
    wf_schedule_cancel(schedule, &schedule->root.base, reason);
}

wf_cell *wf_schedule_root(wf_schedule *schedule)
{
    return &schedule->root.base;
}

bool wf_schedule_is_done(const wf_schedule *schedule)
{
    return schedule->root.state == DONE;
}
