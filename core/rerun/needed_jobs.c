#include "rerun/needed_jobs.h"

typedef struct job_search {
    wf_arena *arena;
    const wf_value *ids;
    bool with_dependants;
    wf_value *found;
} job_search;

/* What is known of one job of a workflow. */
typedef struct job_mark {
    const char *id;
    bool runs;
    bool follows; /* it runs because a job that it needs does */
    bool is_needed;
} job_mark;

static bool needs_one_that_runs(const job_mark *marks, const wf_job *job)
{
    for (size_t i = 0; i < job->need_count; i++)
        if (marks[job->needs[i]].runs)
            return true;
    return false;
}

static void mark_dependants(job_mark *marks, const wf_workflow *workflow, const wf_choice *choices)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t i = 0; i < workflow->job_count; i++) {
            if (!choices[i].selected || marks[i].follows || !needs_one_that_runs(marks, &workflow->jobs[i]))
                continue;
            marks[i].follows = true;
            marks[i].runs = true;
            changed = true;
        }
    }
}

static void mark_needs(job_mark *marks, wf_arena *arena, const wf_workflow *workflow)
{
    /* A job is pending at most twice: because it runs, and because it is needed. */
    size_t *pending = WF_NEW_ARRAY(arena, size_t, 2 * workflow->job_count);
    size_t count = 0;
    for (size_t i = 0; pending && i < workflow->job_count; i++)
        if (marks[i].runs)
            pending[count++] = i;
    while (count) {
        const wf_job *job = &workflow->jobs[pending[--count]];
        for (size_t n = 0; n < job->need_count; n++) {
            if (!marks[job->needs[n]].is_needed)
                pending[count++] = job->needs[n];
            marks[job->needs[n]].is_needed = true;
        }
    }
}

/* Adds the needed jobs of one workflow and of those that it calls. `callers` is the ids of its callers, each
 * with a slash. */
static void search_workflow(job_search *search, const wf_workflow *workflow, wf_job_selection selection,
                            const char *callers, bool all_follow)
{
    job_mark *marks = WF_NEW_ARRAY(search->arena, job_mark, workflow->job_count);
    wf_choice *choices;
    wf_error reported_by_the_plan;
    if (!marks || wf_choose_jobs(&choices, search->arena, workflow, selection, &reported_by_the_plan) < 0)
        return;
    for (size_t i = 0; i < workflow->job_count; i++) {
        const char *id = wf_format(search->arena, "%s%s", callers, workflow->jobs[i].id);
        marks[i] =
            (job_mark){.id = id, .runs = choices[i].selected && (all_follow || wf_find(search->ids, id))};
    }
    if (search->with_dependants)
        mark_dependants(marks, workflow, choices);
    mark_needs(marks, search->arena, workflow);
    for (size_t i = 0; i < workflow->job_count; i++) {
        const wf_workflow *called = workflow->jobs[i].called;
        if (marks[i].is_needed)
            wf_set(search->arena, search->found, marks[i].id, NULL);
        else if (marks[i].runs && called)
            search_workflow(search, called, choices[i].inner, wf_format(search->arena, "%s/", marks[i].id),
                            all_follow || marks[i].follows);
    }
}

const wf_value *wf_needed_jobs(wf_arena *arena, const wf_workflow *workflow, wf_job_selection selection,
                               const wf_value *ids, bool with_dependants)
{
    job_search search = {
        .arena = arena, .ids = ids, .with_dependants = with_dependants, .found = wf_object(arena)};
    search_workflow(&search, workflow, selection, "", false);
    return search.found;
}

bool wf_has_job_or_caller(const wf_value *ids, const char *id)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    for (wf_span rest = wf_span_of(id), part; wf_split(&rest, '/', &part);)
        if (wf_find(ids, wf_strndup(&arena, id, (size_t)(part.ptr - id) + part.len)))
            return true;
    return false;
}
