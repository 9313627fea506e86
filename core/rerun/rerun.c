#include "rerun/internal.h"

#include "base/file.h"
#include "cache/artifact.h"
#include "cache/stored_archive.h"
#include "git/runs_copy.h"
#include "rerun/needed_jobs.h"

#include <inttypes.h>

enum { WHOLE_JOB = -1 };

/* Tells whether `job` needs, however indirectly, a job whose id is a key of `ids`. `prefix` is the ids of the
 * workflow's callers, each with a slash. */
static bool needs_any(const wf_value *ids, wf_arena *arena, const wf_workflow *workflow, const wf_job *job,
                      const char *prefix, bool *seen)
{
    for (size_t i = 0; i < job->need_count; i++) {
        const wf_job *need = &workflow->jobs[job->needs[i]];
        if (seen[job->needs[i]])
            continue;
        seen[job->needs[i]] = true;
        if (wf_find(ids, wf_format(arena, "%s%s", prefix, need->id)) ||
            needs_any(ids, arena, workflow, need, prefix, seen))
            return true;
    }
    return false;
}

/* Tells whether the cell with this id, or one of its callers, needs a job whose id is a key of `ids`. In
 * doubt it does. */
static bool follows(const wf_value *ids, const wf_workflow *workflow, const char *id)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    for (wf_span rest = wf_span_of(id), part; workflow && wf_split(&rest, '/', &part);) {
        const wf_job *job = wf_workflow_job(workflow, wf_strndup(&arena, part.ptr, part.len));
        bool *seen = WF_NEW_ARRAY(&arena, bool, workflow->job_count);
        if (!job || !seen)
            return true;
        const char *prefix = wf_strndup(&arena, id, (size_t)(part.ptr - id));
        if (needs_any(ids, &arena, workflow, job, prefix, seen))
            return true;
        workflow = job->called;
    }
    return arena.failed;
}

/* Tells whether the jobs that the cell needs still have the results on which it had its own. */
static bool has_same_needs(const wf_rerun *rerun, const wf_value *stored, const char *id)
{
    const wf_workflow *workflow = rerun->config->input.workflow;
    if (!stored)
        return false;
    if (wf_rerun_is_from_github(rerun))
        return true;
    if (follows(rerun->fresh, workflow, id))
        return false;
    /* A rebuilt job does not outdate a stale result further, or one failed shard would have all the others
     * run again. */
    if (wf_rerun_is_stale(rerun, stored) || !wf_value_count(rerun->rebuilt))
        return true;
    return !follows(rerun->rebuilt, workflow, id);
}

/* What becomes of a ready cell. */
typedef enum treatment {
    SKIP,    /* it failed on GitHub, but is not among the failures that were asked for */
    REUSE,   /* it keeps its stored result */
    REPEAT,  /* it runs for the outputs or files that it leaves, which outdates nothing */
    REBUILD, /* it runs because its result is stale, and a job that runs needs it */
    RUN      /* it runs anew, and so do the jobs that need it */
} treatment;

static treatment treatment_of(const wf_rerun *rerun, const wf_value *stored, const char *id)
{
    const wf_rerun_options *options = &rerun->options;
    if (wf_flag_at(stored, "left_out") && options->failed_only && !wf_value_count(options->jobs))
        return SKIP;
    if (wf_rerun_wants(rerun, stored) || !has_same_needs(rerun, stored, id))
        return RUN;
    if (wf_rerun_is_stale(rerun, stored) && wf_has_job_or_caller(rerun->needed, id))
        return REBUILD;
    if (wf_flag_at(stored, "must_run") || (wf_flag_at(stored, "outputs_unknown") && wf_find(rerun->read, id)))
        return REPEAT;
    return REUSE;
}

bool wf_rerun_will_not_run(const wf_rerun *rerun, const wf_cell *cell)
{
    if (!rerun)
        return false;
    const wf_value *stored = wf_rerun_find_stored(rerun, cell);
    if (cell->job->member)
        return wf_streq(wf_get_text(stored, "result"), "success") && !rerun->is_newer &&
               !wf_find(rerun->to_run, cell->id);
    treatment chosen = treatment_of(rerun, stored, cell->id);
    return chosen == SKIP || chosen == REUSE || wf_rerun_lacks_tests(rerun, cell);
}

bool wf_rerun_would_keep_stale(const wf_rerun *rerun, const wf_cell *cell)
{
    const wf_value *stored = wf_rerun_find_stored(rerun, cell);
    return treatment_of(rerun, stored, cell->id) == REUSE && wf_rerun_is_stale(rerun, stored);
}

/* Lists the labels of the earlier run's artifacts, the replaced ones too. */
static const wf_value *list_artifacts(wf_arena *arena, const wf_stored_run *earlier_run)
{
    const char *folder = wf_path_join(arena, earlier_run->folder, "artifacts");
    wf_value *labels = wf_stored_archive_list(arena, folder);
    wf_extend(arena, labels, wf_stored_archive_list(arena, wf_replaced_artifacts(arena, folder)));
    return labels;
}

/* Links the artifact with this id into the new run, and sets *found if the earlier run still has it. */
static int link_artifact(bool *found, const wf_rerun *rerun, wf_arena *arena, const wf_value *labels,
                         double id, wf_error *err)
{
    WF_EACH(label, labels) {
        if (wf_number_at(label->value, "id") != id)
            continue;
        *found = true;
        const char *folder = wf_path_join(arena, rerun->config->record.folder, "artifacts");
        WF_TRY(wf_artifact_adopt(arena, folder, label->value, err));
    }
    return WF_OK;
}

/* Deletes the new run's artifact with this id, if it has one, as a reused job did in the earlier run. */
static int delete_artifact(const wf_rerun *rerun, wf_arena *arena, double id, wf_error *err)
{
    const wf_value *labels =
        wf_stored_archive_list(arena, wf_path_join(arena, rerun->config->record.folder, "artifacts"));
    WF_EACH(label, labels) {
        if (wf_number_at(label->value, "id") == id)
            WF_TRY(wf_artifact_delete(arena, label->value, err));
    }
    return WF_OK;
}

/* Changes a ref in the new run's copy as a reused job's write did in the earlier run's. An imported run has
 * no such copy. On newer source, no job that runs needs a reused one. */
static int repeat_push(const wf_rerun *rerun, wf_arena *arena, const wf_cell *cell, const wf_value *push,
                       wf_error *err)
{
    const char *earlier = wf_path_join(arena, rerun->options.earlier->folder, WF_RUNS_COPY);
    const char *folder = wf_path_join(arena, rerun->config->record.folder, WF_RUNS_COPY);
    if (rerun->is_newer || !wf_exists(earlier))
        return WF_OK;
    WF_TRY(wf_runs_copy_make(folder, rerun->config->snapshot, wf_value_get(cell->contexts, "github"), err));
    return wf_runs_copy_repeat_push(folder, earlier, wf_text_at(push, "ref"), wf_get_text(push, "after"),
                                    err);
}

/* Emits a stored cell's events under the cell's new number, and links its artifacts. Unless `last_artifact`
 * is WHOLE_JOB, it takes only the artifacts up to that id, and no other events. */
static int carry_over(const wf_rerun *rerun, const wf_value *stored, const wf_cell *cell,
                      double last_artifact, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_stored_run *earlier_run = rerun->options.earlier;
    bool is_whole = last_artifact < 0;
    const wf_value *labels = NULL;
    WF_EACH(entry, wf_value_get(stored, "events")) {
        bool is_artifact = wf_streq(wf_text_at(entry->value, "type"), "artifact");
        bool is_carried = is_whole && !is_artifact;
        if (is_artifact && !labels)
            labels = list_artifacts(&arena, earlier_run);
        double id = wf_number_at(entry->value, "id");
        if (is_artifact && (is_whole || id <= last_artifact))
            WF_TRY(link_artifact(&is_carried, rerun, &arena, labels, id, err));
        if (!is_carried)
            continue;
        if (wf_streq(wf_text_at(entry->value, "type"), "artifact.delete"))
            WF_TRY(delete_artifact(rerun, &arena, id, err));
        if (wf_streq(wf_get_text(entry->value, "kind"), "push"))
            WF_TRY(repeat_push(rerun, &arena, cell, wf_value_get(entry->value, "details"), err));
        WF_TRY(wf_stored_run_link_asset(earlier_run, entry->value, rerun->config->record.folder, err));
        wf_value *event = wf_object_clone(&arena, entry->value);
        wf_set_number(&arena, event, "job", cell->number);
        wf_set_number(&arena, event, "time", (double)wf_wall_time());
        wf_session_emit(rerun->session, event);
    }
    if (!wf_is_folder(earlier_run->folder))
        return wf_fail(err, WF_ENOTFOUND, "run %" PRIu64 " was collected, so the artifacts of %s are gone",
                       earlier_run->id, cell->name);
    return wf_arena_check(&arena, err);
}

static const wf_value *stored_outputs(wf_arena *arena, const wf_value *stored)
{
    const wf_value *outputs = wf_value_get(stored, "outputs");
    if (wf_kind_of(outputs) != WF_OBJECT)
        return wf_object(arena);
    return wf_ignoring_case(arena, outputs);
}

/* Has a cell that runs go on in its kept job, if it has one and that is still of use. */
static int resume(wf_rerun *rerun, const wf_value *stored, const wf_cell *cell, wf_error *err)
{
    wf_kept_job *kept = rerun->kept_jobs;
    while (kept && kept->stored != stored)
        kept = kept->next;
    if (!kept)
        return WF_OK;
    if (!has_same_needs(rerun, stored, cell->id)) {
        wf_session_notice(rerun->session, "%s starts anew, since a job that it needs has", cell->name);
        return WF_OK;
    }
    kept->cell = cell;
    return carry_over(rerun, stored, cell, wf_number_at(kept->checkpoint, "artifacts"), err);
}

int wf_rerun_decide(const wf_value **outputs, wf_rerun *rerun, const wf_cell *cell, wf_error *err)
{
    const wf_value *stored = wf_rerun_find_stored(rerun, cell);
    const char *number = wf_format(rerun->arena, "%d", cell->number);
    if (wf_rerun_lacks_tests(rerun, cell))
        return wf_fail(err, WF_ELEFT_OUT, "not selected by --test");
    if (!stored && wf_rerun_is_from_github(rerun))
        wf_session_notice(rerun->session, "GitHub had no job named %s, so it runs", cell->name);
    switch (treatment_of(rerun, stored, cell->id)) {
    case SKIP:
        wf_set(rerun->arena, rerun->reused, number, stored);
        return wf_fail(err, WF_ELEFT_OUT, "it is not among the failures on GitHub that were asked for");
    case REUSE:
        WF_TRY(carry_over(rerun, stored, cell, WHOLE_JOB, err));
        wf_set(rerun->arena, rerun->reused, number, stored);
        *outputs = stored_outputs(rerun->arena, stored);
        break;
    case REPEAT:
        break;
    case REBUILD:
        wf_add_with_callers(rerun->arena, rerun->rebuilt, cell->id);
        break;
    case RUN:
        wf_add_with_callers(rerun->arena, rerun->fresh, cell->id);
        WF_TRY(resume(rerun, stored, cell, err));
        break;
    }
    return wf_arena_check(rerun->arena, err);
}

bool wf_rerun_is_urgent(const wf_rerun *rerun, const wf_cell *cell)
{
    return rerun && (wf_has_job_or_caller(rerun->urgent, cell->id) ||
                     wf_stored_cell_failed(wf_rerun_find_stored(rerun, cell)));
}

const wf_kept_job *wf_rerun_kept_job(const wf_rerun *rerun, const wf_cell *cell)
{
    if (!rerun)
        return NULL;
    const wf_kept_job *kept = rerun->kept_jobs;
    while (kept && kept->cell != cell)
        kept = kept->next;
    return kept;
}

bool wf_rerun_has_newer_source(const wf_rerun *rerun)
{
    return rerun && rerun->is_newer;
}
