/* Finds what the names of --job mean among several workflows. */
#include "api/candidates.h"
#include "api/internal.h"

/* The ways to read a name. The first that finds something counts. */
typedef enum reading { WORKFLOW_AND_JOB, JOB, WORKFLOW, READING_COUNT } reading;

/* Tells whether the file has the job that a local id starts with. One that cannot be read may have. */
static bool may_have_job(wf_arena *arena, const wf_candidate *file, const char *local_id)
{
    if (!file->workflow)
        return file->diagnostics.errors > 0;
    return wf_workflow_job(file->workflow, wf_strndup(arena, local_id, strcspn(local_id, "/"))) != NULL;
}

/* Tells whether a name means something in a file, and sets *local_id to that: "" for all its jobs. */
static bool find_meaning(const char **local_id, wf_arena *arena, const wf_candidate *file, const char *name,
                         reading how)
{
    *local_id = name;
    if (how == JOB)
        return may_have_job(arena, file, name);
    size_t length = strcspn(name, "/");
    if (wf_compare_folded((wf_span){name, length}, wf_span_of(file->id)) != 0)
        return false;
    if (!name[length]) {
        *local_id = "";
        return how == WORKFLOW;
    }
    *local_id = name + length + 1;
    return how == WORKFLOW_AND_JOB && may_have_job(arena, file, *local_id);
}

static void select_job(wf_arena *arena, wf_candidate *file, const char *local_id)
{
    bool is_whole = !*local_id || (file->is_selected && !file->jobs);
    file->is_selected = true;
    if (is_whole) {
        file->jobs = NULL;
        return;
    }
    if (!file->jobs)
        file->jobs = wf_array(arena);
    wf_push(arena, file->jobs, wf_string(arena, local_id));
}

/* Selects what a name means when it is read in one way, and lists the ids of that. */
static const wf_value *select_by(wf_arena *arena, wf_candidates candidates, const char *name, reading how,
                                 bool *is_certain)
{
    wf_value *ids = wf_array(arena);
    for (wf_candidate *file = candidates.first; file < candidates.end; file++) {
        const char *local_id;
        if (file->left_out || !find_meaning(&local_id, arena, file, name, how))
            continue;
        select_job(arena, file, local_id);
        wf_push(arena, ids, wf_string(arena, wf_format(arena, "%s/%s", file->id, local_id)));
        if (file->workflow || how != JOB)
            *is_certain = true;
    }
    return ids;
}

static int fail_left_out(const wf_candidate *file, const char *name, wf_error *err)
{
    return wf_fail(err, WF_EINVAL, "--job %s is in %s, which is left out (%s); %s runs it all the same", name,
                   file->label, file->left_out, file->is_filtered ? "--ignore-filters" : "naming that file");
}

/* Finds a workflow that is left out, and in which a name means something; or gives NULL. */
static const wf_candidate *find_left_out(wf_arena *arena, wf_candidates candidates, const char *name)
{
    const char *local_id;
    for (const wf_candidate *file = candidates.first; file < candidates.end; file++)
        for (reading how = WORKFLOW_AND_JOB; file->left_out && how < READING_COUNT; how++)
            if (find_meaning(&local_id, arena, file, name, how))
                return file;
    return NULL;
}

/* Fails for a name that means nothing in the workflows that start. The hook has its --job for every push,
 * also for those that do not start that job, so there only a name that looks misspelt is an error. */
static int refuse_name(wf_request *request, wf_candidates candidates, const char *name, wf_error *err)
{
    const wf_candidate *left_out = find_left_out(&request->arena, candidates, name);
    if (left_out)
        return request->push ? WF_OK : fail_left_out(left_out, name, err);
    WF_AUTO_BUF wf_buf all = {0};
    for (const wf_candidate *file = candidates.first; file < candidates.end; file++) {
        for (size_t i = 0; !file->left_out && file->workflow && i < file->workflow->job_count; i++)
            wf_buf_printf(&all, "%s%s/%s", all.len ? ", " : "; their jobs are ", file->id,
                          file->workflow->jobs[i].id);
    }
    if (request->push && !all.len)
        return WF_OK;
    return wf_fail(err, WF_EINVAL, "no workflow that would start has a job '%s'%s", name, wf_buf_text(&all));
}

/* Tells whether the user gave a name, rather than the maker of a bundle. */
static bool is_users_own(const wf_request *request, const char *name)
{
    WF_EACH(own, request->config.input.approval.jobs) {
        if (wf_streq(wf_value_text(own->value), name))
            return true;
    }
    return false;
}

static int select_name(wf_value *approved, wf_request *request, wf_candidates candidates, const char *name,
                       wf_error *err)
{
    wf_arena *arena = &request->arena;
    bool is_certain = false;
    wf_value *ids = wf_array(arena);
    for (reading how = WORKFLOW_AND_JOB; how < READING_COUNT && !is_certain; how++) {
        wf_extend(arena, ids, select_by(arena, candidates, name, how, &is_certain));
    }
    if (!wf_value_count(ids))
        return refuse_name(request, candidates, name, err);
    if (wf_value_count(ids) == 1 && is_users_own(request, name))
        wf_extend(arena, approved, ids);
    return WF_OK;
}

int wf_select_candidates(wf_request *request, wf_candidates candidates, wf_error *err)
{
    wf_value *approved = wf_array(&request->arena);
    for (wf_candidate *file = candidates.first; file < candidates.end; file++)
        file->is_selected = !file->left_out && !wf_value_count(request->given.jobs);
    WF_EACH(name, request->given.jobs)
        WF_TRY(select_name(approved, request, candidates, wf_value_text(name->value), err));
    request->config.input.approval.jobs = approved;
    return wf_arena_check(&request->arena, err);
}
