#include "job/stable_path.h"

#include "base/json.h"
#include "job/internal.h"

static bool has_matrix(const wf_job *job)
{
    return job->strategy && (wf_kind_of(job->strategy) != WF_OBJECT || wf_find(job->strategy, "matrix"));
}

/* Gives the job whose path `job` gets. On GitHub all jobs have one path, which lets a build tree pass from
 * job to job. Here that can be had along a chain: a job hands its path on to the first that names it first in
 * `needs`. */
static const wf_job *start_of_chain(wf_arena *arena, const wf_workflow *workflow, const wf_job *job)
{
    if (!job->need_count)
        return job;
    const wf_job **successors = WF_NEW_ARRAY(arena, const wf_job *, workflow->job_count);
    if (!successors)
        return job;
    for (const wf_job *each = workflow->jobs; each < workflow->jobs + workflow->job_count; each++)
        if (each->need_count && !successors[each->needs[0]] && !has_matrix(each))
            successors[each->needs[0]] = each;
    while (job->need_count && successors[job->needs[0]] == job && !has_matrix(&workflow->jobs[job->needs[0]]))
        job = &workflow->jobs[job->needs[0]];
    return job;
}

const char *wf_cell_caller_names(wf_arena *arena, const wf_cell *cell)
{
    const char *name = wf_local_name(cell->member, cell->name);
    bool is_called = strchr(wf_local_id(cell->member, cell->id), '/') != NULL;
    const char *end = name;
    for (const char *found = end; is_called && (found = strstr(found, " / ")); found++)
        end = found;
    return wf_strndup(arena, name, (size_t)(end - name));
}

/* Names the job's stable folder. Clones that share their cache entries share the name too. */
static const char *name_for(wf_arena *arena, const wf_job_run *job)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const wf_cell *cell = job->cell;
    const char *identity = wf_format(
        &scratch, "%s\n%s\n%s\n%s\n%s", wf_path_name(job->config->cache_folder),
        wf_path_name(wf_started_workflow(cell->member, job->config->input.workflow)->path),
        wf_cell_caller_names(&scratch, cell), start_of_chain(&scratch, cell->workflow, cell->job)->id,
        wf_json_text(&scratch, wf_value_get(cell->contexts, "matrix"), WF_JSON_BYTES));
    if (scratch.failed)
        arena->failed = true;
    return wf_stable_folder_name(arena, identity);
}

void wf_job_claim_stable_path(wf_job_run *job)
{
    wf_arena *arena = &job->sequence.arena;
    const wf_kept_job *resumed = job->checkpoints.resumed;
    if (!wf_streq(job->view.target, job->folder)) /* its steps see GitHub's paths */
        return;
    const char *name = resumed ? wf_text_at(resumed->state, "stable_folder") : name_for(arena, job);
    if (!wf_is_stable_folder(name))
        return;
    wf_error err;
    int status = wf_stable_folder_claim(&job->stable.folder, arena, job->stored_folder, name, &err);
    const char *work = wf_path_parent(arena, wf_path_parent(arena, job->stored_folder));
    /* A cluster's node cannot tell from the locks in the shared folder whether a job elsewhere is alive. */
    bool is_shared_with_nodes = job->config->commands && wf_path_within(job->config->store.state, work);
    if (status == WF_EEXISTS && !is_shared_with_nodes) {
        wf_stable_folders_recover(&job->config->store, work, job->stored_folder, &err);
        status = wf_stable_folder_claim(&job->stable.folder, arena, job->stored_folder, name, &err);
    }
    if (status < 0) {
        job->stable.obstacle = wf_strdup(arena, err.message);
        return;
    }
    job->stable.name = name;
    job->folder = job->stable.folder.path;
    wf_job_choose_paths(job);
}

int wf_job_enter_stable_path(wf_job_run *job, wf_error *err)
{
    if (job->stable.folder.path)
        return wf_stable_folder_enter(&job->stable.folder, job->checkpoints.resumed != NULL, err);
    if (!job->stable.obstacle)
        return WF_OK;
    if (job->checkpoints.resumed)
        return wf_fail(
            err, WF_EEXISTS,
            "the kept files need the path at which they were made, but %s; try again once it is free",
            job->stable.obstacle);
    wf_log_line(&job->log, 0, "the job has another path than usual, as %s", job->stable.obstacle);
    return WF_OK;
}

void wf_job_pin_stable_path(wf_job_run *job)
{
    if (job->stable.folder.path)
        job->place->hold(job->place, job->stable.folder.lock);
}

void wf_job_leave_stable_path(wf_job_run *job)
{
    if (!job->stable.folder.path)
        return;
    wf_error err;
    if (wf_stable_folder_release(&job->stable.folder, &err) < 0) {
        wf_job_warn(job, "%s", err.message);
        return;
    }
    job->folder = job->stored_folder;
    wf_job_choose_paths(job);
}
