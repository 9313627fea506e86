#include "schedule/plan.h"

#include "model/inputs.h"

typedef struct planner {
    wf_arena *arena;
    wf_filter *filter;
    bool has_unknown_matrix; /* some matrix that --matrix applies to is known only during the run */
    wf_error *err;
    const wf_approval *approval;
    size_t cells;
} planner;

bool wf_is_known(const wf_value *tree, const wf_value *contexts)
{
    static const char *const late[] = {"needs", "inputs", "matrix", "strategy",
                                       "steps", "job",    "runner", "env"};
    for (size_t i = 0; i < WF_COUNT(late); i++)
        if (!wf_find(contexts, late[i]) && wf_tree_reads(tree, late[i]))
            return false;
    return true;
}

static int plan_workflow(const wf_value **out, planner *plan, const wf_workflow *workflow,
                         const wf_value *contexts, wf_job_selection selection, const char *prefix);

wf_value *wf_known_call_contexts(wf_arena *arena, const wf_job *job, const wf_value *contexts)
{
    if (job->member)
        return wf_member_contexts(arena, job->member, contexts);
    wf_value *inner = wf_object(arena);
    wf_set(arena, inner, "github", wf_value_get(contexts, "github"));
    wf_set(arena, inner, "vars", wf_value_get(contexts, "vars"));
    const wf_value *inputs;
    wf_error ignored; /* the job may never run, so a bad input is its own to report */
    if (wf_is_known(job->with, contexts) &&
        wf_inputs_from_call(&inputs, arena, job, &(wf_scope){.contexts = contexts}, &ignored) == 0)
        wf_set(arena, inner, "inputs", inputs);
    return inner;
}

static int plan_call(wf_value *entry, planner *plan, const wf_job *job, const wf_value *contexts,
                     wf_job_selection selection)
{
    const wf_value *inner = wf_known_call_contexts(plan->arena, job, contexts);
    const char *prefix = wf_format(plan->arena, "%s/", wf_text_at(entry, "id"));
    const wf_value *jobs;
    WF_TRY(plan_workflow(&jobs, plan, job->called, inner, selection, prefix));
    wf_set(plan->arena, entry, "jobs", jobs);
    return WF_OK;
}

const char *wf_known_foreign_label(wf_arena *arena, const wf_job *job, const wf_scope *scope)
{
    const char *label;
    wf_error ignored;
    if (!wf_is_known(job->runs_on, scope->contexts) ||
        wf_foreign_label(&label, arena, job, scope, &ignored) < 0)
        return NULL;
    return label;
}

/* Gives the environment for which a cell is sure to be held back, or NULL. */
static const char *known_held_environment(planner *plan, const char *id, const wf_job *job,
                                          const wf_scope *scope)
{
    const wf_value *written = wf_value_get(job->document, "environment");
    if (wf_find(written, "name"))
        written = wf_value_get(written, "name");
    const char *environment;
    wf_error ignored;
    if (!wf_is_known(written, scope->contexts) ||
        wf_held_environment(&environment, plan->arena, plan->approval, id, job, scope, &ignored) < 0)
        return NULL;
    return environment;
}

static const wf_value *plan_cell(planner *plan, const char *id, const wf_job *job, const wf_value *contexts,
                                 const wf_strategy *strategy, size_t index)
{
    wf_arena *arena = plan->arena;
    wf_scope scope = {.contexts = wf_cell_contexts(arena, contexts, strategy, index)};
    const wf_value *values = wf_value_at(strategy->cells, index);
    wf_job unnamed = {.id = job->id};
    const wf_job *named = wf_is_known(job->name, scope.contexts) ? job : &unnamed;
    const char *name;
    const char *foreign = NULL;
    wf_error ignored;
    if (wf_cell_name(&name, arena, named, values, &scope, &ignored) == 0)
        foreign = wf_known_foreign_label(arena, job, &scope);
    wf_value *cell = wf_object(arena);
    wf_set_text(arena, cell, "name", name);
    wf_set(arena, cell, "matrix", wf_value_get(values, "matrix"));
    if (foreign)
        wf_set_text(arena, cell, "not_run", foreign);
    else
        wf_set_text(arena, cell, "held_for", known_held_environment(plan, id, job, &scope));
    return cell;
}

static void leave_cells_unknown(wf_value *entry, planner *plan, bool narrow)
{
    if (narrow)
        plan->has_unknown_matrix = true;
    wf_set(plan->arena, entry, "cells", NULL);
}

static int plan_cells(wf_value *entry, planner *plan, const wf_job *job, const wf_value *contexts,
                      bool narrow, bool is_sure_to_run)
{
    wf_strategy strategy;
    if (!wf_is_known(job->strategy, contexts)) {
        leave_cells_unknown(entry, plan, narrow);
        return WF_OK;
    }
    int status = wf_strategy_expand(&strategy, plan->arena, job->strategy, &(wf_scope){.contexts = contexts},
                                    plan->err);
    if (status < 0) {
        leave_cells_unknown(entry, plan, narrow);
        if (is_sure_to_run)
            return status;
        return WF_OK; /* a job that may be skipped reports a bad matrix only when it runs */
    }
    wf_value *cells = wf_array(plan->arena);
    const wf_value *indexes = wf_filter_cells(plan->filter, plan->arena, &strategy, narrow);
    plan->cells += wf_value_count(indexes);
    if (plan->cells > WF_MAX_JOBS)
        return wf_fail(plan->err, WF_EINVAL, "the run has more than the limit of 100,000 jobs");
    WF_EACH(index, indexes)
        wf_push(plan->arena, cells,
                plan_cell(plan, wf_text_at(entry, "id"), job, contexts, &strategy,
                          (size_t)wf_value_number(index->value)));
    wf_set(plan->arena, entry, "cells", cells);
    return WF_OK;
}

static const char *condition_text(wf_arena *arena, wf_condition condition)
{
    if (!condition.function)
        return condition.expression ? condition.expression->text : NULL;
    const char *where = wf_pos_text(arena, condition.function->pos);
    if (!condition.expression)
        return wf_format(arena, "a function at %s", where);
    return wf_format(arena, "%s and a function at %s", condition.expression->text, where);
}

static int plan_workflow(const wf_value **out, planner *plan, const wf_workflow *workflow,
                         const wf_value *contexts, wf_job_selection selection, const char *prefix)
{
    wf_arena *arena = plan->arena;
    wf_choice *choices;
    WF_TRY(wf_choose_jobs(&choices, arena, workflow, selection, plan->err));
    wf_value *jobs = wf_array(arena);
    for (size_t i = 0; i < workflow->job_count; i++) {
        const wf_job *job = &workflow->jobs[i];
        if (!choices[i].selected)
            continue;
        wf_value *entry = wf_object(arena);
        wf_value *needs = wf_array(arena);
        for (size_t n = 0; n < job->need_count; n++)
            wf_push(arena, needs,
                    wf_string(arena, wf_format(arena, "%s%s", prefix, workflow->jobs[job->needs[n]].id)));
        wf_set_text(arena, entry, "id", wf_format(arena, "%s%s", prefix, job->id));
        wf_set(arena, entry, "needs", needs);
        wf_set_text(arena, entry, "if", condition_text(arena, job->condition));
        if (job->member)
            wf_set_text(arena, entry, "file", job->member->label);
        else if (job->uses)
            wf_set_text(arena, entry, "uses", job->uses->text);
        bool is_sure_to_run = !*prefix && !job->need_count && !wf_find(entry, "if");
        WF_TRY(plan_cells(entry, plan, job, contexts, choices[i].narrow, is_sure_to_run));
        if (job->called)
            WF_TRY(plan_call(entry, plan, job, contexts, choices[i].inner));
        wf_push(arena, jobs, entry);
    }
    *out = jobs;
    return wf_arena_check(arena, plan->err);
}

int wf_plan_jobs(const wf_value **out, wf_arena *arena, const wf_schedule_input *input, wf_error *err)
{
    planner plan = {.arena = arena, .filter = input->filter, .err = err, .approval = &input->approval};
    WF_TRY(plan_workflow(out, &plan, input->workflow, input->contexts, input->selection, ""));
    if (plan.has_unknown_matrix)
        return WF_OK;
    return wf_filter_check(input->filter, err);
}
