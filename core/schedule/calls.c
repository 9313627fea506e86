/* Sets up the call of a workflow, with its inputs and secrets, and collects its jobs' results. */
#include "model/secrets.h"
#include "schedule/internal.h"

#include "model/inputs.h"

/* Has a job wait for each job that it needs. */
static int link_to_needs(wf_arena *arena, scheduled_job *job, wf_error *err)
{
    for (size_t i = 0; i < job->model->need_count; i++) {
        scheduled_job *need = &job->call->jobs[job->model->needs[i]];
        dependant *entry = WF_NEW(arena, dependant);
        if (!entry)
            return wf_fail_memory(err);
        entry->job = job;
        *need->last_dependant = entry;
        need->last_dependant = &entry->next;
        job->waiting_for++;
    }
    return WF_OK;
}

int wf_schedule_new_call(wf_schedule *schedule, scheduled_cell *cell, const wf_workflow *workflow,
                         const wf_value *contexts, const wf_value *secrets, wf_error *err)
{
    wf_arena *arena = schedule->arena;
    scheduled_call *call = WF_NEW(arena, scheduled_call);
    scheduled_job *jobs = WF_NEW_ARRAY(arena, scheduled_job, workflow->job_count);
    if (!call || !jobs)
        return wf_fail_memory(err);
    wf_choice *choices;
    WF_TRY(wf_choose_jobs(&choices, arena, workflow, cell->selection, err));
    *call = (scheduled_call){
        .caller = cell, .workflow = workflow, .contexts = contexts, .secrets = secrets, .jobs = jobs};
    for (size_t i = 0; i < workflow->job_count; i++)
        jobs[i] = (scheduled_job){.call = call,
                                  .model = &workflow->jobs[i],
                                  .choice = choices[i],
                                  .last_dependant = &jobs[i].dependants,
                                  .all_succeeded = true,
                                  .others_succeeded = true,
                                  .is_altered = cell->base.follows_altered};
    for (size_t i = 0; i < workflow->job_count; i++) {
        if (!choices[i].selected)
            continue;
        call->unfinished++;
        WF_TRY(link_to_needs(arena, &jobs[i], err));
    }
    cell->inner = call;
    return wf_schedule_add_group(schedule, cell, workflow->concurrency, contexts, err);
}

/* Gives the secrets that a cell passes to the workflow that it calls. */
static int passed_secrets(const wf_value **out, wf_arena *arena, const wf_cell *cell, wf_error *err)
{
    if (wf_kind_of(cell->job->secrets) == WF_STRING) { /* secrets: inherit */
        *out = cell->secrets;
        return WF_OK;
    }
    wf_value *contexts = wf_object_clone(arena, cell->contexts);
    wf_value *secrets = wf_object_clone(arena, cell->secrets);
    if (!*wf_text_at(secrets, "GITHUB_TOKEN"))
        wf_set_text(arena, secrets, "GITHUB_TOKEN", WF_PLACEHOLDER_PREFIX);
    wf_set(arena, contexts, "secrets", secrets);
    wf_value *passed = wf_object(arena);
    wf_set(arena, passed, "GITHUB_TOKEN", wf_value_get(cell->secrets, "GITHUB_TOKEN"));
    *out = passed;
    return wf_expand_strings(passed, arena, cell->job->secrets, &(wf_scope){.contexts = contexts}, err);
}

static int prepare_member(wf_schedule *schedule, scheduled_cell *cell, wf_error *err)
{
    const wf_member *member = cell->base.member;
    if (member->fault)
        return wf_fail(err, WF_EINVAL, "%s", member->fault);
    cell->base.is_call = true;
    const wf_value *contexts = wf_member_contexts(schedule->arena, member, cell->job->call->contexts);
    WF_TRY(wf_schedule_new_call(schedule, cell, member->workflow, contexts, cell->base.secrets, err));
    /* A workflow whose results are all reused must not cancel one that runs again. */
    if (wf_schedule_will_not_run(schedule, &cell->base))
        cell->group_count = 0;
    return WF_OK;
}

int wf_schedule_prepare_call(wf_schedule *schedule, scheduled_cell *cell, wf_error *err)
{
    wf_arena *arena = schedule->arena;
    const wf_job *job = cell->base.job;
    if (job->member)
        return prepare_member(schedule, cell, err);
    if (!job->called)
        return wf_fail(
            err, WF_ENOTFOUND,
            "the workflow %s is in another repository. Supply it with --action OWNER/REPO@REF=DIR, or "
            "stand in for it with --stub job:%s",
            job->uses->text, cell->base.id);
    wf_value *contexts = wf_object_clone(arena, cell->job->call->contexts);
    wf_scope scope = wf_schedule_scope(schedule, cell->base.contexts);
    const wf_value *inputs;
    WF_TRY(wf_inputs_from_call(&inputs, arena, job, &scope, err));
    wf_set(arena, contexts, "inputs", inputs);
    const wf_value *secrets;
    WF_TRY(passed_secrets(&secrets, arena, &cell->base, err));
    cell->base.is_call = true;
    return wf_schedule_new_call(schedule, cell, job->called, contexts, secrets, err);
}

/* Adds a job's {result, outputs} under its id. */
static void add_result(wf_arena *arena, wf_value *results, const scheduled_job *job)
{
    wf_value *entry = wf_object(arena);
    wf_set_text(arena, entry, "result", wf_result_name(job->result));
    wf_set(arena, entry, "outputs", job->outputs);
    wf_set(arena, results, job->model->id, entry);
}

const wf_value *wf_schedule_needs_context(wf_schedule *schedule, const scheduled_job *job)
{
    wf_value *needs = wf_object(schedule->arena);
    for (size_t i = 0; i < job->model->need_count; i++)
        add_result(schedule->arena, needs, &job->call->jobs[job->model->needs[i]]);
    return needs;
}

int wf_schedule_set_call_outputs(wf_schedule *schedule, scheduled_call *call, wf_error *err)
{
    wf_arena *arena = schedule->arena;
    wf_value *contexts = wf_object_clone(arena, call->contexts);
    wf_value *outputs = wf_object(arena);
    wf_value *jobs = wf_object(arena);
    for (size_t i = 0; i < call->workflow->job_count; i++)
        add_result(arena, jobs, &call->jobs[i]);
    wf_set(arena, contexts, "jobs", jobs);
    call->caller->base.outputs = outputs;
    wf_scope scope = wf_schedule_scope(schedule, contexts);
    return wf_expand_strings(outputs, arena, call->workflow->outputs, &scope, err);
}
