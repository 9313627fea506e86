/* Makes the cells of a job from its matrix, and evaluates their concurrency groups. */
#include "schedule/internal.h"

enum { MAX_CELLS_IN_RUN = 100000 };

const char *wf_cell_isolation(const wf_cell *caller, const wf_workflow *workflow, const wf_job *job)
{
    if (caller->isolation)
        return caller->isolation;
    if (workflow->dialect == WF_YAML)
        return "sandbox";
    return wf_get_text(job->document, "isolation");
}

void wf_schedule_init_cell(wf_schedule *schedule, scheduled_job *job, scheduled_cell *cell,
                           const wf_value *contexts, const char *name)
{
    const scheduled_call *call = job->call;
    const wf_cell *caller = &call->caller->base;
    const char *id = job->model->id;
    if (caller->job) {
        id = wf_format(schedule->arena, "%s/%s", caller->id, id);
        name = wf_format(schedule->arena, "%s / %s", caller->name, name);
    }
    schedule->cell_total++;
    cell->job = job;
    cell->selection = job->choice.inner;
    cell->base = (wf_cell){.number = schedule->cell_total,
                           .workflow = call->workflow,
                           .job = job->model,
                           .member = job->model->member ? job->model->member : caller->member,
                           .id = id,
                           .name = name,
                           .contexts = contexts,
                           .secrets = call->secrets,
                           .isolation = wf_cell_isolation(caller, call->workflow, job->model),
                           .caller = caller->number,
                           .needed = job->needed,
                           .explanation = job->explanation,
                           .follows_altered = job->is_altered};
}

/* Gives the indexes of the job's cells that are to run. */
static const wf_value *select_cells(wf_schedule *schedule, const scheduled_job *job)
{
    wf_filter *filter = schedule->filter;
    const wf_value *indexes = wf_filter_cells(filter, schedule->arena, &job->strategy, job->choice.narrow);
    wf_error unmatched;
    /* A job that others need runs whole if the wanted cells are elsewhere. */
    if (!wf_value_count(indexes) && job->choice.has_dependants && wf_filter_check(filter, &unmatched) == 0)
        return wf_filter_cells(filter, schedule->arena, &job->strategy, false);
    return indexes;
}

int wf_schedule_make_cells(wf_schedule *schedule, scheduled_job *job, wf_error *err)
{
    wf_arena *arena = schedule->arena;
    wf_scope scope = wf_schedule_job_scope(schedule, job);
    WF_TRY(wf_strategy_expand(&job->strategy, arena, job->model->strategy, &scope, err));
    const wf_value *indexes = select_cells(schedule, job);
    size_t count = wf_value_count(indexes);
    size_t total = wf_value_count(job->strategy.cells);
    if ((size_t)schedule->cell_total + count > MAX_CELLS_IN_RUN)
        return wf_fail(err, WF_EINVAL, "the run has more than the limit of 100,000 jobs");
    if (count < total)
        schedule->hooks.warn(schedule->hooks.user, true,
                             wf_format(arena, "--matrix left out %zu of the %zu cells of %s", total - count,
                                       total, job->model->id));

    scheduled_cell *cells = WF_NEW_ARRAY(arena, scheduled_cell, count);
    for (size_t i = 0; cells && i < count; i++) {
        size_t index = (size_t)wf_value_number(wf_value_at(indexes, i));
        wf_scope own = {.contexts = wf_cell_contexts(arena, job->contexts, &job->strategy, index)};
        const char *name;
        WF_TRY(wf_cell_name(&name, arena, job->model, wf_value_at(job->strategy.cells, index), &own, err));
        wf_schedule_init_cell(schedule, job, &cells[i], own.contexts, name);
    }
    WF_TRY(wf_arena_check(arena, err));
    job->cells = cells;
    job->cell_count = count;
    job->unfinished = count;
    return WF_OK;
}

/* Tells whether the cell, or a call that it is inside, has this concurrency group. */
static bool has_group(const scheduled_cell *cell, const char *group)
{
    for (size_t i = 0; i < cell->group_count; i++)
        if (wf_equal_folded(cell->groups[i].group, group))
            return true;
    return cell->job && has_group(cell->job->call->caller, group);
}

static int read_concurrency(wf_concurrency *out, wf_arena *arena, const scheduled_cell *cell,
                            const wf_value *value, wf_error *err)
{
    const wf_value *group = value;
    if (wf_kind_of(value) == WF_OBJECT)
        group = wf_value_get(value, "group");
    *out = (wf_concurrency){.group = wf_to_text(arena, group),
                            .cancel_in_progress = wf_flag_at(value, "cancel-in-progress"),
                            .queue = wf_streq(wf_text_at(value, "queue"), "max")};
    if (has_group(cell, out->group))
        return wf_fail(
            err, WF_EINVAL,
            "the concurrency group '%s' is also held by what contains this, so it could never start",
            out->group);
    if (!wf_is_scalar(group) || !*out->group)
        return wf_fail(err, WF_EINVAL, "the concurrency group must be a string that is not empty");
    const wf_entry *cancel = wf_find(value, "cancel-in-progress");
    if (cancel && wf_kind_of(cancel->value) != WF_BOOL)
        return wf_fail(err, WF_EINVAL, "'cancel-in-progress' must be a boolean");
    return WF_OK;
}

int wf_schedule_add_group(wf_schedule *schedule, scheduled_cell *cell, const wf_value *written,
                          const wf_value *contexts, wf_error *err)
{
    if (!written)
        return WF_OK;
    const wf_value *value;
    WF_TRY(wf_expand(&value, schedule->arena, written, &(wf_scope){.contexts = contexts}, err));
    wf_concurrency concurrency;
    if (read_concurrency(&concurrency, schedule->arena, cell, value, err) < 0)
        return wf_wrap_pos(err, wf_pos_of(written));
    cell->groups[cell->group_count++] = concurrency;
    return WF_OK;
}
