#include "api/only_tests.h"

#include "api/internal.h"
#include "job/only_tests.h"

/* A search for the selected jobs that have test reports. */
typedef struct job_search {
    wf_request *request;
    wf_value *named;  /* the ids of those that --job names; without --job, of all */
    wf_value *needed; /* the ids of the others */
} job_search;

static int search_workflow(job_search *search, const wf_workflow *workflow, wf_job_selection selection,
                           const wf_member *member, const char *callers, wf_error *err)
{
    wf_arena *arena = &search->request->arena;
    const wf_run_config *config = &search->request->config;
    wf_choice *choices;
    WF_TRY(wf_choose_jobs(&choices, arena, workflow, selection, err));
    for (size_t i = 0; i < workflow->job_count; i++) {
        const wf_job *job = &workflow->jobs[i];
        const char *id = wf_format(arena, "%s%s", callers, job->id);
        if (!choices[i].selected)
            continue;
        if (job->called) {
            WF_TRY(search_workflow(search, job->called, choices[i].inner, job->member ? job->member : member,
                                   wf_format(arena, "%s/", id), err));
        } else if (wf_job_has_tests(config, job, wf_local_id(member, id))) {
            bool is_named = wf_is_among_jobs(id, config->input.selection.jobs);
            wf_push(arena, is_named ? search->named : search->needed, wf_string(arena, id));
        }
    }
    return WF_OK;
}

int wf_request_select_test_jobs(wf_request *request, wf_error *err)
{
    wf_schedule_input *input = &request->config.input;
    if (!wf_value_count(request->config.only_tests))
        return WF_OK;
    job_search search = {
        .request = request, .named = wf_array(&request->arena), .needed = wf_array(&request->arena)};
    WF_TRY(search_workflow(&search, input->workflow, input->selection, NULL, "", err));
    WF_TRY(wf_arena_check(&request->arena, err));
    const wf_value *jobs = wf_value_count(search.named) ? search.named : search.needed;
    if (!wf_value_count(jobs))
        return wf_fail(err, WF_EINVAL,
                       "--test needs a job with test reports, and none is selected: use the pytest or ctest "
                       "recipe, or name the reports in a step's or the settings' `junit`");
    if (request->rerun)
        jobs = wf_rerun_find_tests(request->rerun, request->rerun_options->earlier, jobs);
    input->selection.jobs = jobs;
    input->selection.is_by_tests = true;
    return wf_arena_check(&request->arena, err);
}
