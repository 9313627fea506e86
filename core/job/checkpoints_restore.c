/* Lets a job go on in a kept job's folder: updates its checkouts, and gives back what the
 * earlier steps left. */
#include "base/open_beneath.h"
#include "git/dissociate.h"
#include "git/snapshot.h"
#include "git/update.h"
#include "job/debug_parts.h"
#include "session/secret_refs.h"

/* Applies to each of the kept job's checkouts what has changed in the run's source since. */
static int update_checkouts(wf_job_run *job, wf_error *err)
{
    wf_arena *arena = &job->sequence.arena;
    const wf_value *state = job->checkpoints.resumed->state;
    WF_AUTO_FD int root = open(job->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    size_t changed = 0;
    wf_span rest = wf_span_of(wf_text_at(state, "checkouts"));
    wf_span line;
    while (wf_split(&rest, '\n', &line) && line.len > 2) {
        wf_span path = {line.ptr + 2, line.len - 2};
        WF_AUTO_FD int target = -1;
        if (root >= 0)
            target = wf_open_beneath(root, path, WF_BENEATH_FIND);
        if (target < 0)
            return wf_fail_errno(err, "apply the changes to %s/%.*s", job->folder, (int)path.len, path.ptr);
        WF_TRY(wf_git_update(&changed, arena, target, wf_value_get(state, "snapshot"), job->config->snapshot,
                             err));
    }
    wf_log_line(&job->log, 0, "applied %zu changed file%s to the workspace", changed,
                changed == 1 ? "" : "s");
    return WF_OK;
}

/* Updates the kept job's checkouts unless their source `is_same`, and collects the edits in them. The state
 * was written when the job ended, so whatever has changed since then, a person has changed. */
static int bring_up_to_date(wf_job_run *job, bool is_same, wf_error *err)
{
    wf_arena *arena = &job->sequence.arena;
    const char *path = wf_path_join(arena, job->places.layers, WF_KEPT_STATE);
    struct stat kept;
    if (stat(path, &kept) < 0)
        return wf_fail_errno(err, "read %s", path);
    if (!is_same) {
        WF_TRY(wf_edits_back_up(job, wf_value_get(job->checkpoints.resumed->state, "snapshot"), kept.st_mtim,
                                err));
        WF_TRY(update_checkouts(job, err));
    }
    WF_TRY(wf_edits_collect(job, kept.st_mtim, err));
    wf_value *updated = wf_object_clone(arena, job->checkpoints.resumed->state);
    wf_set(arena, updated, "snapshot", job->config->snapshot);
    wf_set(arena, updated, "own_objects", wf_bool(true));
    wf_set(arena, updated, "updated", wf_bool(job->checkpoints.is_newer));
    wf_set(arena, updated, "edited", job->checkpoints.edited);
    return wf_checkpoints_write_state(job, updated, err);
}

/* Warns of the ways in which a kept job may no longer be as it was at its failure. */
static void warn_of_differences(wf_job_run *job, const wf_value *state)
{
    WF_AUTO_BUF wf_buf later = {0};
    WF_EACH(name, wf_value_get(state, "later"))
        wf_buf_printf(&later, "%s'%s'", later.len ? ", " : "", wf_value_text(name->value));
    if (later.len)
        wf_job_warn(job,
                    "these steps ran after the failure, and may have changed the workspace: %s. "
                    "`wfrun rerun --failed --shell-on-failure` stops before them",
                    later.ptr);
    if (wf_word_in(wf_text_at(state, "engine"), "docker podman"))
        wf_job_warn(
            job, "%s keeps only the job's folder: what the steps changed elsewhere in the container is gone",
            wf_text_at(state, "engine"));
}

static int take_over_kept_job(wf_job_run *job, const wf_value *state, wf_error *err)
{
    wf_arena *arena = &job->sequence.arena;
    wf_checkpoints *checkpoints = &job->checkpoints;
    wf_extend(arena, checkpoints->edited, wf_value_get(state, "edited"));
    /* Files in the workspace may hold what any step masked, also one that is now repeated. */
    checkpoints->has_masked = wf_value_get(state, "masks") != NULL;
    if (checkpoints->has_masked)
        WF_TRY(wf_masker_restore(job->masker, wf_value_get(state, "masks"), err));
    wf_buf_puts(&checkpoints->checkouts, wf_text_at(state, "checkouts"));
    WF_TRY(wf_box_reuse_layer(wf_path_join(arena, job->places.layers, "job"), err));
    if (!wf_flag_at(state, "own_objects"))
        WF_TRY(wf_git_dissociate(job->folder, wf_value_get(state, "snapshot"),
                                 wf_path_join(arena, job->config->store.cache, "git"), &job->limit, err));
    warn_of_differences(job, state);
    bool is_same = wf_snapshot_is_same(job->config->snapshot, wf_value_get(state, "snapshot"));
    checkpoints->is_newer = !is_same || wf_flag_at(state, "updated"); /* by an attempt that then broke off */
    if (!checkpoints->is_altered)
        checkpoints->is_altered = wf_kept_job_is_stale(checkpoints->resumed, job->config->snapshot);
    if (job->is_reopened)
        return WF_OK;
    return bring_up_to_date(job, is_same, err);
}

int wf_checkpoints_begin(wf_job_run *job, wf_error *err)
{
    wf_arena *arena = &job->sequence.arena;
    wf_checkpoints *checkpoints = &job->checkpoints;
    checkpoints->first_env = wf_object_clone(arena, job->sequence.env);
    checkpoints->list = wf_array(arena);
    checkpoints->later_steps = wf_array(arena);
    checkpoints->edited = wf_map(arena);
    checkpoints->is_altered = job->cell->follows_altered;
    const wf_value *state = wf_checkpoints_kept_state(job);
    if (!state)
        return WF_OK;
    return take_over_kept_job(job, state, err);
}

/* Emits the end of a step that is not run again, as its checkpoint has it. */
static void report_passed_over(wf_job_run *job, wf_value *checkpoint, const wf_step *step)
{
    static const char *const keys[] = {"name", "outcome", "conclusion", "reused_from", "older_source"};
    wf_arena *arena = &job->sequence.arena;
    if (!wf_find(checkpoint, "reused_from"))
        wf_set(arena, checkpoint, "reused_from", wf_value_get(job->checkpoints.resumed->state, "run"));
    if (job->checkpoints.is_newer)
        wf_set(arena, checkpoint, "older_source", wf_bool(true));
    wf_value *event = wf_job_event(arena, job, "step.end");
    wf_set_number(arena, event, "step", atomic_fetch_add(&job->step_count, 1) + 1);
    wf_set_text(arena, event, "id", wf_get_text(step->document, "id"));
    wf_set_number(arena, event, "index", (double)(step - job->cell->job->steps.items + 1));
    wf_set_number(arena, event, "duration_ms", 0);
    for (size_t i = 0; i < WF_COUNT(keys); i++)
        if (wf_find(checkpoint, keys[i]))
            wf_set(arena, event, keys[i], wf_value_get(checkpoint, keys[i]));
    wf_job_emit(job, event);
    if (!wf_streq(wf_text_at(checkpoint, "outcome"), "skipped") &&
        wf_stub_for_step(&job->config->stubs, job->cell, step))
        wf_job_warn_stubbed_step(job, wf_text_at(checkpoint, "name"));
    if (wf_flag_at(checkpoint, "post"))
        wf_job_warn(job, "the step '%s' is passed over, so its post stage does not run either",
                    wf_text_at(checkpoint, "name"));
}

/* Gives the job back the checkpoint and the result of a step that is not run again. */
static void restore_step(wf_frame *frame, const wf_value *state, size_t index)
{
    wf_job_run *job = frame->sequence->job;
    wf_arena *arena = &frame->sequence->arena;
    const wf_step *step = &job->cell->job->steps.items[index];
    const wf_value *result = wf_value_get(wf_value_get(state, "steps"), step->id);
    wf_value *checkpoint = wf_object_clone(arena, wf_value_at(wf_value_get(state, "points"), index));
    const char *outcome = "success";
    const char *conclusion = "success";
    if (result) {
        wf_set(arena, frame->steps, step->id, wf_ignoring_case(arena, result));
        outcome = wf_text_at(result, "outcome");
        conclusion = wf_text_at(result, "conclusion");
    }
    if (!wf_find(checkpoint, "outcome")) { /* a background step */
        wf_set_text(arena, checkpoint, "outcome", outcome);
        wf_set_text(arena, checkpoint, "conclusion", conclusion);
    }
    report_passed_over(job, checkpoint, step);
    wf_push(arena, job->checkpoints.list, checkpoint);
}

void wf_checkpoints_restore(wf_frame *frame)
{
    wf_step_sequence *sequence = frame->sequence;
    wf_arena *arena = &sequence->arena;
    wf_job_run *job = sequence->job;
    const wf_kept_job *resumed = job->checkpoints.resumed;
    const wf_value *state =
        wf_secrets_from_refs(arena, resumed->state, wf_job_unstored_values(arena, job, false), wf_map(arena));
    const wf_value *checkpoint = wf_value_at(wf_value_get(state, "points"), resumed->first_step);
    wf_extend(arena, sequence->env, wf_value_get(checkpoint, "env"));
    sequence->paths = wf_array(arena);
    wf_extend(arena, sequence->paths, wf_value_get(checkpoint, "paths"));
    const wf_value *reports = wf_value_get(checkpoint, "reports");
    if (reports)
        sequence->reports = wf_object_clone(arena, reports);
    wf_error err;
    if (wf_value_get(checkpoint, "matchers") &&
        wf_job_add_matchers(job, wf_value_get(checkpoint, "matchers"), &err) < 0)
        wf_job_warn(job, "the problem matchers of the earlier steps are not applied: %s", err.message);
    for (size_t i = 0; i < resumed->first_step; i++)
        restore_step(frame, state, i);
}
