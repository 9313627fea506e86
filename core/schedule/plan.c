#include "schedule/plan.h"

#include "model/inputs.h"

typedef struct planner {
    wf_arena *arena;
    wf_filter *filter;
    bool open; /* some matrix that --matrix applies to is known only during the run */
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

static int plan_workflow(const wf_value **out, planner *p, const wf_workflow *workflow,
                         const wf_value *contexts, wf_job_selection selection, const char *prefix);

static int plan_call(wf_value *entry, planner *p, const wf_job *job, const wf_value *contexts,
                     wf_job_selection selection)
{
    wf_value *inner = wf_object(p->arena);
    wf_set(p->arena, inner, "github", wf_value_get(contexts, "github"));
    wf_set(p->arena, inner, "vars", wf_value_get(contexts, "vars"));
    const wf_value *inputs, *jobs;
    wf_error later; /* the job may never run, so a bad input is its own to report */
    if (wf_is_known(job->with, contexts) &&
        wf_inputs_from_call(&inputs, p->arena, job, &(wf_scope){contexts}, &later) == 0)
        wf_set(p->arena, inner, "inputs", inputs);
    WF_TRY(plan_workflow(&jobs, p, job->called, inner, selection,
                         wf_format(p->arena, "%s/", wf_text_at(entry, "id"))));
    wf_set(p->arena, entry, "jobs", jobs);
    return WF_OK;
}

static const wf_value *plan_cell(planner *p, const char *id, const wf_job *job, const wf_value *contexts,
                                 const wf_strategy *strategy, size_t index)
{
    wf_scope scope = {wf_cell_contexts(p->arena, contexts, strategy, index)};
    const wf_value *values = wf_value_at(strategy->cells, index);
    wf_job unnamed = {.id = job->id};
    const char *name, *foreign = NULL;
    wf_error later;
    if (wf_cell_name(&name, p->arena, wf_is_known(job->name, scope.contexts) ? job : &unnamed, values, &scope,
                     &later) < 0 ||
        !wf_is_known(job->runs_on, scope.contexts) ||
        wf_foreign_label(&foreign, p->arena, job, &scope, &later) < 0)
        foreign = NULL;
    wf_value *cell = wf_object(p->arena);
    wf_set_text(p->arena, cell, "name", name);
    wf_set(p->arena, cell, "matrix", wf_value_get(values, "matrix"));
    wf_set_text(p->arena, cell, "not_run", foreign);
    const wf_value *environment = wf_value_get(job->document, "environment");
    const char *held;
    if (!foreign &&
        wf_is_known(wf_find(environment, "name") ? wf_value_get(environment, "name") : environment,
                    scope.contexts) &&
        wf_held_environment(&held, p->arena, p->approval, id, job, &scope, &later) == 0)
        wf_set_text(p->arena, cell, "held_for", held);
    return cell;
}

static int plan_cells(wf_value *entry, planner *p, const wf_job *job, const wf_value *contexts, bool narrow,
                      bool sure)
{
    wf_strategy strategy;
    bool known = wf_is_known(job->strategy, contexts);
    int status = known ? wf_strategy_expand(&strategy, p->arena, job->strategy, &(wf_scope){contexts}, p->err)
                       : WF_EINVAL;
    if (status < 0) { /* a job that may be skipped reports a bad matrix only if it is not */
        p->open |= narrow;
        wf_set(p->arena, entry, "cells", NULL);
        return known && sure ? status : WF_OK;
    }
    wf_value *cells = wf_array(p->arena);
    const wf_value *indexes = wf_filter_cells(p->filter, p->arena, &strategy, narrow);
    if ((p->cells += wf_value_count(indexes)) > WF_MAX_JOBS)
        return wf_fail(p->err, WF_EINVAL, "the run has more than the limit of 100,000 jobs");
    WF_EACH(index, indexes)
        wf_push(p->arena, cells,
                plan_cell(p, wf_text_at(entry, "id"), job, contexts, &strategy,
                          (size_t)wf_value_number(index->value)));
    wf_set(p->arena, entry, "cells", cells);
    return WF_OK;
}

static const char *condition_text(wf_arena *arena, wf_condition condition)
{
    const char *expression = condition.expression ? condition.expression->text : NULL;
    if (!condition.function)
        return expression;
    return wf_format(arena, "%s%sa function at %s", expression ? expression : "", expression ? " and " : "",
                     wf_pos_text(arena, condition.function->pos));
}

static int plan_workflow(const wf_value **out, planner *p, const wf_workflow *workflow,
                         const wf_value *contexts, wf_job_selection selection, const char *prefix)
{
    wf_arena *arena = p->arena;
    wf_choice *choices;
    WF_TRY(wf_choose_jobs(&choices, arena, workflow, selection, p->err));
    wf_value *jobs = wf_array(arena);
    for (size_t i = 0; i < workflow->job_count; i++) {
        const wf_job *job = &workflow->jobs[i];
        if (!choices[i].selected)
            continue;
        wf_value *entry = wf_object(arena), *needs = wf_array(arena);
        for (size_t n = 0; n < job->need_count; n++)
            wf_push(arena, needs,
                    wf_string(arena, wf_format(arena, "%s%s", prefix, workflow->jobs[job->needs[n]].id)));
        wf_set_text(arena, entry, "id", wf_format(arena, "%s%s", prefix, job->id));
        wf_set(arena, entry, "needs", needs);
        wf_set_text(arena, entry, "if", condition_text(arena, job->condition));
        wf_set_text(arena, entry, "uses", job->uses ? job->uses->text : NULL);
        WF_TRY(plan_cells(entry, p, job, contexts, choices[i].narrow,
                          !*prefix && !job->need_count && !wf_find(entry, "if")));
        if (job->called)
            WF_TRY(plan_call(entry, p, job, contexts, choices[i].inner));
        wf_push(arena, jobs, entry);
    }
    *out = jobs;
    return wf_arena_check(arena, p->err);
}

int wf_plan_jobs(const wf_value **out, wf_arena *arena, const wf_schedule_input *input, wf_error *err)
{
    planner p = {arena, input->filter, false, err, &input->approval};
    WF_TRY(plan_workflow(out, &p, input->workflow, input->contexts, input->selection, ""));
    return p.open ? WF_OK : wf_filter_check(input->filter, err);
}
