#include "rerun/needed_jobs.h"

typedef struct search {
    wf_arena *arena;
    const wf_value *ids;
    bool with_dependants;
    wf_value *found;
} search;

typedef struct mark {
    const char *id;
    bool runs;
    bool follows; /* it runs because a job that it needs does */
    bool is_needed;
} mark;

static void mark_dependants(mark *marks, const wf_workflow *workflow, const wf_choice *choices)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t i = 0; i < workflow->job_count; i++) {
            const wf_job *job = &workflow->jobs[i];
            for (size_t n = 0; n < job->need_count && choices[i].selected && !marks[i].follows; n++)
                if (marks[job->needs[n]].runs)
                    changed = marks[i].follows = marks[i].runs = true;
        }
    }
}

static void mark_needs(mark *marks, wf_arena *arena, const wf_workflow *workflow)
{
    /* A job is pending at most twice: because it runs, and because it is needed. */
    size_t *pending = WF_NEW_ARRAY(arena, size_t, 2 * workflow->job_count), count = 0;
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

/* `callers` is the ids of the workflow's callers, each with a slash. */
static void search_workflow(search *s, const wf_workflow *workflow, wf_job_selection selection,
                            const char *callers, bool all_follow)
{
    mark *marks = WF_NEW_ARRAY(s->arena, mark, workflow->job_count);
    wf_choice *choices;
    wf_error reported_by_the_plan;
    if (!marks || wf_choose_jobs(&choices, s->arena, workflow, selection, &reported_by_the_plan) < 0)
        return;
    for (size_t i = 0; i < workflow->job_count; i++) {
        const char *id = wf_format(s->arena, "%s%s", callers, workflow->jobs[i].id);
        marks[i] = (mark){id, .runs = choices[i].selected && (all_follow || wf_find(s->ids, id))};
    }
    if (s->with_dependants)
        mark_dependants(marks, workflow, choices);
    mark_needs(marks, s->arena, workflow);
    for (size_t i = 0; i < workflow->job_count; i++) {
        const wf_workflow *called = workflow->jobs[i].called;
        if (marks[i].is_needed)
            wf_set(s->arena, s->found, marks[i].id, NULL);
        else if (marks[i].runs && called)
            search_workflow(s, called, choices[i].inner, wf_format(s->arena, "%s/", marks[i].id),
                            all_follow || marks[i].follows);
    }
}

const wf_value *wf_needed_jobs(wf_arena *arena, const wf_workflow *workflow, wf_job_selection selection,
                               const wf_value *ids, bool with_dependants)
{
    search s = {arena, ids, with_dependants, wf_object(arena)};
    search_workflow(&s, workflow, selection, "", false);
    return s.found;
}

bool wf_has_job_or_caller(const wf_value *ids, const char *id)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    for (wf_span rest = wf_span_of(id), part; wf_split(&rest, '/', &part);)
        if (wf_find(ids, wf_strndup(&arena, id, (size_t)(part.ptr - id) + part.len)))
            return true;
    return false;
}
