#include "schedule/schedule.h"

#include "expr/trace.h"
#include "model/inputs.h"

enum { MAX_CELLS_IN_RUN = 100000 };

typedef struct cell cell;

/* One call of a workflow. */
typedef struct instance {
    cell *caller;
    const wf_workflow *workflow;
    const wf_value *contexts, *secrets;
    struct node *nodes; /* one for each of its jobs */
    size_t unfinished;
    const char *cancelled; /* why, or NULL */
} instance;

typedef struct edge {
    struct edge *next;
    struct node *to;
} edge;

/* One job of an instance, with all its cells. */
typedef struct node {
    instance *owner;
    const wf_job *job;
    wf_choice choice;
    edge *dependants, **last_dependant;
    size_t waiting_for;
    bool all_succeeded, any_failed; /* of all its ancestors */
    bool others_succeeded;          /* all its ancestors that were not omitted */
    const wf_cell *omitted_before;  /* the foreign or held cell for which an ancestor was omitted, or NULL */
    const wf_cell *omitted;         /* the one for which this job itself was, or NULL */
    bool is_altered;                /* one of its cells or ancestors ran on edits or older source */
    wf_value *contexts, *needed;
    const wf_value *explanation;
    wf_strategy strategy;
    cell *cells;
    size_t cell_count, released, active, unfinished;
    wf_result result;
    wf_value *outputs;
    struct node *next_due;
    bool is_due;
} node;

struct cell {
    wf_cell is;
    node *node; /* NULL for the run itself */
    enum { HELD, GATED, READY, RUNNING, DONE } state;
    wf_concurrency gates[2]; /* the job's, and the called workflow's */
    size_t gate_count, gates_entered;
    bool excused;
    instance *inner;
    wf_job_selection selection;
    cell *next_ready;
};

typedef struct queue {
    cell *first, **last;
} queue;

struct wf_schedule {
    wf_arena *arena;
    wf_schedule_hooks hooks;
    wf_filter *filter;
    cell root;
    queue urgent, ready;
    node *due, **last_due; /* nodes with something to decide; a queue, since chains may be long */
    int cell_total;
    const char *halted;
    wf_privacy privacy;
    wf_approval approval;
    wf_value *suspect_reads; /* that have been warned of, as keys */
};

const char *wf_result_name(wf_result result)
{
    return (const char *[]){"skipped", "success", "cancelled", "failure"}[result];
}

static void mark_due(wf_schedule *s, node *n)
{
    if (n->is_due)
        return;
    n->is_due = true;
    n->next_due = NULL;
    *s->last_due = n;
    s->last_due = &n->next_due;
}

static void cancel_cell(wf_schedule *s, cell *c, const char *reason);

static void end_cell(wf_schedule *s, cell *c, wf_result result, const char *reason)
{
    node *n = c->node;
    if (n && c->state != HELD)
        n->active--;
    c->state = DONE;
    c->is.result = result;
    c->is.conclusion = result == WF_FAILURE && c->excused ? WF_SUCCESS : result;
    if (result == WF_SUCCESS || (reason && (result != WF_RESULT_CANCELLED || !c->is.reason)))
        c->is.reason = result == WF_SUCCESS ? NULL : wf_strdup(s->arena, reason);
    s->hooks.ended(s->hooks.user, &c->is);
    if (!n)
        return;
    WF_EACH(output, c->is.outputs) {
        if (wf_value_length(output->value)) /* an empty value never replaces another cell's */
            wf_set(s->arena, n->outputs, output->key, output->value);
    }
    n->result = WF_MAX(n->result, c->is.conclusion);
    n->is_altered |= c->is.is_altered;
    n->unfinished--;
    mark_due(s, n);
    if (c->is.conclusion != WF_FAILURE || !n->strategy.fail_fast)
        return;
    const char *cause = wf_format(s->arena, "%s failed, and fail-fast is on", c->is.name);
    for (size_t i = 0; i < n->cell_count; i++)
        cancel_cell(s, &n->cells[i], cause);
}

static void warn_of_suspect_read(const wf_scope *scope, const char *message)
{
    wf_schedule *s = scope->user;
    if (wf_find(s->suspect_reads, message))
        return;
    wf_set(s->arena, s->suspect_reads, wf_strdup(s->arena, message), NULL);
    s->hooks.warn(s->hooks.user, message);
}

static wf_scope scope_with(wf_schedule *s, const wf_value *contexts)
{
    return (wf_scope){contexts, .user = s, .on_suspect_read = warn_of_suspect_read};
}

static wf_scope scope_of(wf_schedule *s, const node *n)
{
    wf_scope scope = scope_with(s, n->contexts);
    scope.cancelled = n->owner->cancelled != NULL;
    scope.success = n->all_succeeded && !scope.cancelled;
    scope.failure = n->any_failed;
    return scope;
}

/* A function is not asked twice: it has agreed already, so only the status check before it can change. */
static bool outlives_cancel(wf_schedule *s, const node *n)
{
    wf_scope scope = scope_of(s, n);
    bool holds = false;
    wf_error ignored;
    return !s->halted &&
           wf_condition_eval(&holds, s->arena, n->job->condition.expression, &scope, &ignored) == 0 && holds;
}

static void cancel_cell(wf_schedule *s, cell *c, const char *reason)
{
    if (c->state == DONE)
        return;
    c->is.reason = c->is.reason ? c->is.reason : reason;
    if (c->state != RUNNING) {
        end_cell(s, c, WF_RESULT_CANCELLED, reason);
    } else if (!c->inner) {
        s->hooks.stop(s->hooks.user, &c->is);
    } else {
        c->inner->cancelled = c->is.reason;
        for (node *n = c->inner->nodes; n < c->inner->nodes + c->inner->workflow->job_count; n++)
            for (size_t i = n->unfinished && !outlives_cancel(s, n) ? 0 : n->cell_count; i < n->cell_count;
                 i++)
                cancel_cell(s, &n->cells[i], reason);
    }
}

static int read_concurrency(wf_schedule *s, cell *c, const wf_value *written, const wf_value *contexts,
                            wf_error *err)
{
    const wf_value *value;
    if (!written)
        return WF_OK;
    WF_TRY(wf_expand(&value, s->arena, written, &(wf_scope){contexts}, err));
    const wf_value *group = wf_kind_of(value) == WF_OBJECT ? wf_value_get(value, "group") : value;
    const wf_entry *cancel = wf_find(value, "cancel-in-progress");
    wf_concurrency concurrency = {wf_to_text(s->arena, group), wf_flag_at(value, "cancel-in-progress"),
                                  wf_streq(wf_text_at(value, "queue"), "max")};
    const char *fault = !wf_is_scalar(group) || !*concurrency.group
                            ? "the concurrency group must be a string that is not empty"
                        : cancel && wf_kind_of(cancel->value) != WF_BOOL
                            ? "'cancel-in-progress' must be a boolean"
                            : NULL;
    for (const cell *holder = c; holder; holder = holder->node ? holder->node->owner->caller : NULL)
        for (size_t i = 0; i < holder->gate_count; i++)
            if (wf_equal_folded(holder->gates[i].group, concurrency.group))
                fault = wf_format(
                    s->arena,
                    "the concurrency group '%s' is also held by what contains this, so it could never start",
                    concurrency.group);
    if (fault) {
        wf_error_set(err, WF_EINVAL, "%s", fault);
        return wf_wrap_pos(err, wf_pos_of(written));
    }
    c->gates[c->gate_count++] = concurrency;
    return WF_OK;
}

static int new_instance(wf_schedule *s, cell *c, const wf_workflow *workflow, const wf_value *contexts,
                        const wf_value *secrets, wf_error *err)
{
    instance *inner = WF_NEW(s->arena, instance);
    node *nodes = WF_NEW_ARRAY(s->arena, node, workflow->job_count);
    wf_choice *choices;
    if (!inner || !nodes)
        return wf_fail_memory(err);
    WF_TRY(wf_choose_jobs(&choices, s->arena, workflow, c->selection, err));
    *inner = (instance){c, workflow, contexts, secrets, nodes};
    for (size_t i = 0; i < workflow->job_count; i++)
        nodes[i] = (node){inner,
                          &workflow->jobs[i],
                          choices[i],
                          .last_dependant = &nodes[i].dependants,
                          .all_succeeded = true,
                          .others_succeeded = true,
                          .is_altered = c->is.follows_altered};
    for (node *n = nodes; n < nodes + workflow->job_count; n++) {
        inner->unfinished += n->choice.selected;
        for (; n->choice.selected && n->waiting_for < n->job->need_count; n->waiting_for++) {
            node *need = &nodes[n->job->needs[n->waiting_for]];
            edge *link = WF_NEW(s->arena, edge);
            if (!link)
                return wf_fail_memory(err);
            link->to = n;
            *need->last_dependant = link;
            need->last_dependant = &link->next;
        }
    }
    c->inner = inner;
    return read_concurrency(s, c, workflow->concurrency, contexts, err);
}

static void open_instance(wf_schedule *s, instance *inner)
{
    WF_AUTO_BUF wf_buf others = {0};
    const char *caller = inner->caller->is.id;
    for (node *n = inner->nodes; n < inner->nodes + inner->workflow->job_count; n++) {
        if (!n->choice.selected)
            wf_buf_printf(&others, "%s%s%s%s", others.len ? ", " : "not selected by --job: ", caller,
                          *caller ? "/" : "", n->job->id);
        else if (!n->waiting_for)
            mark_due(s, n);
    }
    if (others.len)
        s->hooks.warn(s->hooks.user, others.ptr);
}

/* Moves a released cell through its concurrency groups, and then starts it or makes it ready. */
static void advance(wf_schedule *s, cell *c)
{
    wf_error err;
    if (c->gates_entered < c->gate_count) {
        c->state = GATED;
        if (s->hooks.enter(s->hooks.user, &c->is, &c->gates[c->gates_entered++], &err) < 0)
            end_cell(s, c, WF_FAILURE, err.message);
    } else if (c->inner) {
        c->state = RUNNING;
        open_instance(s, c->inner);
    } else {
        bool is_urgent = s->hooks.is_urgent && s->hooks.is_urgent(s->hooks.user, &c->is);
        queue *ready = is_urgent ? &s->urgent : &s->ready;
        c->state = READY;
        *ready->last = c;
        ready->last = &c->next_ready;
    }
}

static int prepare_call(wf_schedule *s, cell *c, wf_error *err)
{
    const wf_job *job = c->is.job;
    if (!job->called)
        return wf_fail(
            err, WF_ENOTFOUND,
            "the workflow %s is in another repository. Supply it with --action OWNER/REPO@REF=DIR, or "
            "stand in for it with --stub job:%s",
            job->uses->text, c->is.id);
    wf_value *contexts = wf_object_clone(s->arena, c->node->owner->contexts), *passed = wf_object(s->arena);
    wf_value *with_secrets = wf_object_clone(s->arena, c->is.contexts);
    const wf_value *inputs;
    wf_scope scope = scope_with(s, c->is.contexts);
    WF_TRY(wf_inputs_from_call(&inputs, s->arena, job, &scope, err));
    wf_set(s->arena, contexts, "inputs", inputs);
    wf_set(s->arena, with_secrets, "secrets", c->is.secrets);
    wf_set(s->arena, passed, "GITHUB_TOKEN", wf_value_get(c->is.secrets, "GITHUB_TOKEN"));
    bool inherits = wf_kind_of(job->secrets) == WF_STRING;
    if (!inherits)
        WF_TRY(wf_expand_strings(passed, s->arena, job->secrets, &(wf_scope){with_secrets}, err));
    c->is.is_call = true;
    return new_instance(s, c, job->called, contexts, inherits ? c->is.secrets : passed, err);
}

/* Of two omitted cells, either of which may be NULL, gives the one that has more effect on what follows. */
static const wf_cell *weightier(const wf_cell *known, const wf_cell *other)
{
    return !known || (other && other->holds_back && !known->holds_back) ? other : known;
}

/* Marks a cell that is for another system, or is to be held back. */
static int find_omission(wf_schedule *s, wf_cell *c, const wf_scope *scope, wf_error *err)
{
    const char *label, *environment;
    /* What was asked for is a deployment of the run's source. */
    wf_approval approval = c->follows_altered ? (wf_approval){s->approval.all} : s->approval;
    WF_TRY(wf_foreign_label(&label, s->arena, c->job, scope, err));
    WF_TRY(wf_held_environment(&environment, s->arena, &approval, c->id, c->job, scope, err));
    c->holds_back = environment && !(s->hooks.will_not_run && s->hooks.will_not_run(s->hooks.user, c));
    if (label || c->holds_back) {
        c->omission = label ? WF_FOREIGN : WF_HELD;
        c->wanted = label ? label : environment;
    }
    return WF_OK;
}

static const char *omission_reason(wf_schedule *s, const wf_cell *c)
{
    if (c->omission == WF_FOREIGN)
        return wf_foreign_reason(s->arena, c->wanted);
    if (c->omission == WF_HELD)
        return wf_format(s->arena, "%s, and is held back %s", wf_held_reason(s->arena, c->wanted),
                         c->follows_altered ? "since a job that it needs ran on edits or older source"
                                            : "until --environment asks for that");
    if (c->cause->omission == WF_HELD)
        return wf_format(s->arena, "it needs %s, which is held back", c->cause->id);
    return wf_format(s->arena, "it needs %s, which is for %s", c->cause->id, c->cause->wanted);
}

/* An omitted cell enters no concurrency group, where it could cancel a job that does run. */
static void release(wf_schedule *s, cell *c)
{
    const wf_job *job = c->is.job;
    wf_scope scope = scope_with(s, c->is.contexts);
    bool stubbed = s->hooks.is_stubbed(s->hooks.user, &c->is);
    wf_error err;
    c->node->active++;
    c->state = GATED;
    if (wf_expand_bool(&c->excused, s->arena, job->continue_on_error, &scope, &err) < 0 ||
        read_concurrency(s, c, job->concurrency, c->is.contexts, &err) < 0 ||
        (!stubbed && find_omission(s, &c->is, &scope, &err) < 0) ||
        (job->uses && !stubbed && prepare_call(s, c, &err) < 0)) {
        c->is.is_call = c->excused = false;
        end_cell(s, c, WF_FAILURE, err.message);
    } else if (c->is.omission) {
        c->node->omitted = weightier(c->node->omitted, &c->is);
        end_cell(s, c, WF_SKIPPED, omission_reason(s, &c->is));
    } else {
        advance(s, c);
    }
}

static void init_cell(wf_schedule *s, node *n, cell *c, const wf_value *contexts, const char *name)
{
    const wf_cell *caller = &n->owner->caller->is;
    const char *own =
        n->owner->workflow->dialect == WF_YAML ? "sandbox" : wf_get_text(n->job->document, "isolation");
    c->node = n;
    c->selection = n->choice.inner;
    c->is = (wf_cell){.number = ++s->cell_total,
                      .workflow = n->owner->workflow,
                      .job = n->job,
                      .id = caller->job ? wf_format(s->arena, "%s/%s", caller->id, n->job->id) : n->job->id,
                      .name = caller->job ? wf_format(s->arena, "%s / %s", caller->name, name) : name,
                      .contexts = contexts,
                      .secrets = n->owner->secrets,
                      .isolation = caller->isolation ? caller->isolation : own,
                      .caller = caller->number,
                      .needed = n->needed,
                      .explanation = n->explanation,
                      .follows_altered = n->is_altered};
}

static int make_cells(wf_schedule *s, node *n, wf_error *err)
{
    wf_scope scope = scope_of(s, n);
    WF_TRY(wf_strategy_expand(&n->strategy, s->arena, n->job->strategy, &scope, err));
    const wf_value *kept = wf_filter_cells(s->filter, s->arena, &n->strategy, n->choice.narrow);
    wf_error unmatched;
    if (!wf_value_count(kept) && n->choice.has_dependants && wf_filter_check(s->filter, &unmatched) == 0)
        kept = wf_filter_cells(s->filter, s->arena, &n->strategy, false); /* the wanted cells are elsewhere */
    size_t count = wf_value_count(kept), total = wf_value_count(n->strategy.cells);
    if ((size_t)s->cell_total + count > MAX_CELLS_IN_RUN)
        return wf_fail(err, WF_EINVAL, "the run has more than the limit of 100,000 jobs");
    if (count < total)
        s->hooks.warn(s->hooks.user, wf_format(s->arena, "--matrix left out %zu of the %zu cells of %s",
                                               total - count, total, n->job->id));

    cell *cells = WF_NEW_ARRAY(s->arena, cell, count);
    for (size_t i = 0; cells && i < count; i++) {
        size_t index = (size_t)wf_value_number(wf_value_at(kept, i));
        wf_scope own = {wf_cell_contexts(s->arena, n->contexts, &n->strategy, index)};
        const char *name;
        WF_TRY(wf_cell_name(&name, s->arena, n->job, wf_value_at(n->strategy.cells, index), &own, err));
        init_cell(s, n, &cells[i], own.contexts, name);
    }
    WF_TRY(wf_arena_check(s->arena, err));
    n->cells = cells;
    n->cell_count = n->unfinished = count;
    return WF_OK;
}

/* {result, outputs} of the jobs at these indexes, or of all. */
static const wf_value *results_of(wf_schedule *s, const instance *owner, const size_t *indexes, size_t count)
{
    wf_value *results = wf_object(s->arena);
    for (size_t i = 0; i < count; i++) {
        const node *n = &owner->nodes[indexes ? indexes[i] : i];
        wf_value *entry = wf_object(s->arena);
        wf_set_text(s->arena, entry, "result", wf_result_name(n->result));
        wf_set(s->arena, entry, "outputs", n->outputs);
        wf_set(s->arena, results, n->job->id, entry);
    }
    return results;
}

static const char *skip_reason(wf_schedule *s, const node *n)
{
    const wf_value *condition = n->job->condition.expression;
    if (s->halted || (n->owner->cancelled && !(condition && wf_expr_calls_status(condition->code))))
        return s->halted ? s->halted : n->owner->cancelled;
    if (n->all_succeeded || (condition && wf_expr_calls_status(condition->code)))
        return condition && !n->job->condition.function
                   ? wf_format(s->arena, "its condition is false: %s", condition->text)
                   : "its condition is false";
    for (size_t i = 0; i < n->job->need_count; i++) {
        const node *need = &n->owner->nodes[n->job->needs[i]];
        if (need->result != WF_SUCCESS)
            return wf_format(s->arena, "it needs %s, which %s", need->job->id,
                             need->result == WF_FAILURE   ? "failed"
                             : need->result == WF_SKIPPED ? "was skipped"
                                                          : "was cancelled");
    }
    return "a job before those it needs did not succeed";
}

static int consult(bool *runs, wf_schedule *s, node *n, wf_error *err)
{
    const wf_condition *condition = &n->job->condition;
    wf_scope scope = scope_of(s, n);
    scope.trace = wf_explain_begin(s->arena, condition);
    int status = wf_condition_eval(runs, s->arena, condition->expression, &scope, err);
    if (status == 0 && *runs && condition->function)
        status = s->hooks.ask(runs, s->hooks.user, condition->function, &scope, err);
    n->explanation = wf_explain(s->arena, condition, &scope, status == 0 && *runs, &s->privacy);
    return status;
}

/* Whether an evaluation looked at outputs that only the omitted jobs could have given. */
static bool has_read(const wf_trace *trace, const wf_value *unknown_outputs)
{
    for (const wf_traced *part = trace->parts; part; part = part->next)
        if (part->value == unknown_outputs)
            return true;
    WF_EACH(read, trace->reads) {
        if (!wf_value_length(read->value) && wf_starts_with(read->key, "ctx.needs.") &&
            strstr(read->key, ".outputs."))
            return true;
    }
    return false;
}

/* Whether the job would run if its omitted ancestors had passed. Where that cannot be told, it would. */
static bool would_run(wf_schedule *s, const node *n)
{
    wf_value *contexts = wf_object_clone(s->arena, n->contexts), *passed = wf_object(s->arena),
             *needs = wf_object_clone(s->arena, wf_value_get(n->contexts, "needs"));
    wf_set_text(s->arena, passed, "result", wf_result_name(WF_SUCCESS));
    wf_set(s->arena, passed, "outputs", wf_object(s->arena));
    for (size_t i = 0; i < n->job->need_count; i++) {
        const node *need = &n->owner->nodes[n->job->needs[i]];
        if (need->omitted)
            wf_set(s->arena, needs, need->job->id, passed);
    }
    wf_set(s->arena, contexts, "needs", needs);
    wf_trace trace = {s->arena};
    wf_scope scope = {contexts, .success = n->others_succeeded, .failure = n->any_failed, .trace = &trace};
    const wf_condition *condition = &n->job->condition;
    bool holds = false;
    wf_error err;
    int status = wf_condition_eval(&holds, s->arena, condition->expression, &scope, &err);
    if (status == 0 && holds && condition->function)
        status = s->hooks.ask(&holds, s->hooks.user, condition->function, &scope, &err);
    return status < 0 || holds || has_read(&trace, wf_value_get(passed, "outputs"));
}

/* For a job that does not run: finds out whether that is only because an ancestor was omitted. */
static void find_block(wf_schedule *s, node *n, wf_cell *only)
{
    if (!n->omitted_before || s->halted || n->owner->cancelled || !would_run(s, n))
        return;
    n->omitted = n->omitted_before;
    wf_scope scope = {n->contexts};
    if (wf_is_all_foreign(n->job, &scope) || s->hooks.is_stubbed(s->hooks.user, only))
        return;
    only->omission = WF_BLOCKED;
    only->cause = n->omitted;
}

/* All that the job needs has ended. One that does not run is reported as a single cell. */
static void decide(wf_schedule *s, node *n)
{
    n->outputs = wf_object(s->arena);
    n->contexts = wf_object_clone(s->arena, n->owner->contexts);
    wf_set(s->arena, n->contexts, "needs", results_of(s, n->owner, n->job->needs, n->job->need_count));
    n->needed = n->job->need_count ? wf_object(s->arena) : NULL;
    WF_EACH(need, wf_value_get(n->contexts, "needs"))
        wf_set(s->arena, n->needed, need->key, wf_value_get(need->value, "result"));
    /* Whatever its condition, a job must not act on a deployment that has not taken place. */
    bool follows_held = n->omitted_before && n->omitted_before->holds_back, runs = false;
    wf_error err;
    int status = s->halted || follows_held ? WF_OK : consult(&runs, s, n, &err);
    if (status == 0 && runs)
        status = make_cells(s, n, &err);
    if (n->cell_count)
        return;
    cell only = {0};
    init_cell(s, n, &only, n->contexts,
              wf_kind_of(n->job->name) == WF_STRING ? n->job->name->text : n->job->id);
    n->unfinished = 1;
    if (status < 0) {
        end_cell(s, &only, status == WF_ESTOPPED ? WF_RESULT_CANCELLED : WF_FAILURE, err.message);
    } else if (runs) {
        end_cell(s, &only, WF_SKIPPED, "--matrix selects none of its cells");
    } else {
        find_block(s, n, &only.is);
        end_cell(s, &only, WF_SKIPPED, only.is.omission ? omission_reason(s, &only.is) : skip_reason(s, n));
    }
}

static void close_instance(wf_schedule *s, instance *inner)
{
    wf_result result = inner->cancelled ? WF_RESULT_CANCELLED : WF_SKIPPED;
    node *outer = inner->caller->node;
    bool is_partial = wf_value_count(inner->caller->selection.jobs) > 0;
    for (size_t i = 0; i < inner->workflow->job_count; i++) {
        result = WF_MAX(result, inner->nodes[i].result);
        is_partial |= inner->nodes[i].omitted != NULL;
        inner->caller->is.is_altered |= inner->nodes[i].is_altered;
        if (outer)
            outer->omitted = weightier(outer->omitted, inner->nodes[i].omitted);
    }
    wf_value *contexts = wf_object_clone(s->arena, inner->contexts), *outputs = wf_object(s->arena);
    wf_set(s->arena, contexts, "jobs", results_of(s, inner, NULL, inner->workflow->job_count));
    wf_error err;
    wf_scope scope = scope_with(s, contexts);
    inner->caller->is.outputs = outputs;
    /* An output that cannot be made is a fault of its own only where the jobs gave all that it reads. */
    if (wf_expand_strings(outputs, s->arena, inner->workflow->outputs, &scope, &err) < 0 &&
        result == WF_SUCCESS && !is_partial) {
        inner->caller->is.is_call = false;
        end_cell(s, inner->caller, WF_FAILURE, err.message);
    } else {
        end_cell(s, inner->caller, result, NULL);
    }
}

static void close_node(wf_schedule *s, node *n)
{
    /* A job that ran in part counts as run, unless a part of it was held back. */
    if (n->omitted && n->result != WF_SKIPPED && (n->omitted->omission != WF_HELD || n->result != WF_SUCCESS))
        n->omitted = NULL;
    for (const edge *link = n->dependants; link; link = link->next) {
        link->to->others_succeeded &= n->others_succeeded && (n->result == WF_SUCCESS || n->omitted);
        link->to->omitted_before =
            weightier(link->to->omitted_before, weightier(n->omitted, n->omitted_before));
        link->to->all_succeeded &= n->all_succeeded && n->result == WF_SUCCESS;
        link->to->is_altered |= n->is_altered;
        link->to->any_failed |= n->any_failed || n->result == WF_FAILURE;
        if (!--link->to->waiting_for)
            mark_due(s, link->to);
    }
    if (!--n->owner->unfinished)
        close_instance(s, n->owner);
}

static void settle(wf_schedule *s)
{
    for (node *n; (n = s->due);) {
        if (!(s->due = n->next_due))
            s->last_due = &s->due;
        if (!n->contexts)
            decide(s, n);
        for (; n->released < n->cell_count && n->active < n->strategy.max_parallel; n->released++)
            if (n->cells[n->released].state == HELD)
                release(s, &n->cells[n->released]);
        /* It stays marked while it is worked on, and for good once it has ended. */
        n->is_due = !n->unfinished;
        if (!n->unfinished)
            close_node(s, n);
    }
}

wf_schedule *wf_schedule_start(wf_arena *arena, const wf_schedule_input *input,
                               const wf_schedule_hooks *hooks)
{
    wf_schedule *s = WF_NEW(arena, wf_schedule);
    if (!s)
        return NULL;
    *s = (wf_schedule){arena,
                       *hooks,
                       input->filter,
                       .urgent.last = &s->urgent.first,
                       .ready.last = &s->ready.first,
                       .last_due = &s->due,
                       .privacy = input->privacy,
                       .approval = input->approval,
                       .suspect_reads = wf_map(arena)};
    s->root =
        (cell){.is = {.workflow = input->workflow, .id = "", .name = input->workflow->name, .is_call = true},
               .selection = input->selection};
    wf_error err;
    if (new_instance(s, &s->root, input->workflow, input->contexts, input->secrets, &err) < 0)
        end_cell(s, &s->root, WF_FAILURE, err.message);
    else
        advance(s, &s->root);
    settle(s);
    return s;
}

/* Passes over the cells that were cancelled while they waited. */
static wf_cell *take_from(queue *ready)
{
    for (cell *c; (c = ready->first);) {
        if (!(ready->first = c->next_ready))
            ready->last = &ready->first;
        if (c->state == READY) {
            c->state = RUNNING;
            return &c->is;
        }
    }
    return NULL;
}

wf_cell *wf_schedule_next(wf_schedule *s)
{
    wf_cell *urgent = take_from(&s->urgent);
    return urgent ? urgent : take_from(&s->ready);
}

void wf_schedule_finish(wf_schedule *s, wf_cell *ended, wf_result result, const wf_value *outputs,
                        const char *reason)
{
    ended->outputs = wf_value_copy(s->arena, outputs);
    end_cell(s, (cell *)ended, result, reason);
    settle(s);
}

void wf_schedule_admit(wf_schedule *s, wf_cell *admitted)
{
    if (((cell *)admitted)->state == GATED)
        advance(s, (cell *)admitted);
    settle(s);
}

void wf_schedule_cancel(wf_schedule *s, wf_cell *target, const char *reason)
{
    cancel_cell(s, (cell *)target, wf_strdup(s->arena, reason));
    settle(s);
}

void wf_schedule_halt(wf_schedule *s, const char *reason)
{
    s->halted = wf_strdup(s->arena, reason);
    wf_schedule_cancel(s, &s->root.is, reason);
}

wf_cell *wf_schedule_root(wf_schedule *s)
{
    return &s->root.is;
}

bool wf_schedule_is_done(const wf_schedule *s)
{
    return s->root.state == DONE;
}
