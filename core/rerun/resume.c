#include "rerun/resume.h"

#include "base/json.h"
#include "git/snapshot.h"
#include "job/job.h"
#include "session/secret_refs.h"

#include <inttypes.h>
#include <sys/file.h>

/* Locks a kept job and loads its state. The lock is always in the shared folder. So is a copy of the state,
 * for a folder that only a node has. */
static int read_state(wf_kept_job *kept, wf_arena *arena, const wf_run_config *config, wf_error *err)
{
    const char *workspace = wf_text_at(kept->stored, "workspace");
    kept->folder = wf_path_resolve(arena, workspace, "../../..");
    const char *shared = kept->folder;
    if (!wf_path_within(wf_path_join(arena, config->store.state, "work"), kept->folder)) {
        kept->node = wf_get_text(wf_kept_job_node(arena, &config->store, workspace), "node");
        if (!kept->node)
            return WF_ENOTFOUND;
        shared = wf_kept_job_shared_folder(arena, &config->store, kept->folder);
    }
    if (!wf_exists(shared))
        return WF_ENOTFOUND;
    bool is_here = wf_exists(kept->folder);
    if (!is_here && !config->has_cluster)
        return wf_fail(err, WF_EINVAL,
                       "its workspace was kept on the own disk of the node %s, and is not on this machine",
                       kept->node);
    WF_TRY(wf_lock(&kept->lock, wf_format(arena, "%s" WF_LAYERS_SUFFIX "/" WF_KEPT_LOCK, shared),
                   LOCK_EX | LOCK_NB, err));
    const char *folder = is_here ? kept->folder : shared;
    return wf_json_load(&kept->state, arena,
                        wf_format(arena, "%s" WF_LAYERS_SUFFIX "/" WF_KEPT_STATE, folder), err);
}

int wf_kept_job_open(wf_kept_job *kept, wf_arena *arena, const wf_run_config *config,
                     const wf_stored_run *earlier_run, wf_error *err)
{
    int status = read_state(kept, arena, config, err);
    if (status == WF_EEXISTS)
        return wf_fail(err, WF_EINVAL, "its workspace is in use by another shell or run");
    if (status == WF_ENOTFOUND)
        return wf_fail(err, WF_ENOTFOUND,
                       "its workspace is gone: it was collected, or a later run passed in it. "
                       "`wfrun rerun %" PRIu64 " --failed` makes a new one",
                       earlier_run->id);
    WF_TRY(status);
    double owner = wf_number_at(kept->state, "run");
    if (wf_number_at(kept->state, "format") > WF_STORE_FORMAT)
        return wf_fail(err, WF_EINVAL, "its workspace was kept by a newer wfrun");
    if (owner != (double)earlier_run->id)
        return wf_fail(err, WF_EINVAL, "run %.0f has taken its workspace over; name that run instead", owner);
    const wf_value *checkpoints = wf_value_get(kept->state, "points");
    size_t failed_step = (size_t)wf_number_at(wf_value_get(kept->state, "scene"), "step");
    kept->first_step = WF_MIN(failed_step, wf_value_count(checkpoints));
    kept->checkpoint = wf_value_at(checkpoints, kept->first_step);
    return WF_OK;
}

/* Gives what --from-step takes for a step: its id, or its number if wfrun made the id up. */
static const char *step_argument(wf_arena *arena, const wf_value *checkpoint, size_t index)
{
    const char *id = wf_text_at(checkpoint, "id");
    if (wf_starts_with(id, "__"))
        return wf_format(arena, "%zu", index + 1);
    return id;
}

/* Gives the variables and paths of a checkpoint that cannot be restored, as wf_secrets_from_refs
 * lists them. */
static const wf_value *missing_in(wf_arena *arena, const wf_value *checkpoint, const wf_value *given)
{
    wf_value *missing = wf_map(arena);
    wf_secrets_from_refs(arena, wf_value_get(checkpoint, "env"), given, missing);
    wf_secrets_from_refs(arena, wf_value_get(checkpoint, "paths"), given, missing);
    return missing;
}

/* Fails if step `index` left a value that is still needed and cannot be restored. What it left is in the next
 * checkpoint, and in its own outputs. */
static int check_values(const wf_kept_job *kept, wf_arena *arena, const wf_run_config *config, size_t index,
                        wf_error *err)
{
    const wf_value *checkpoints = wf_value_get(kept->state, "points");
    const wf_value *checkpoint = wf_value_at(checkpoints, index);
    const wf_value *result = wf_value_get(wf_value_get(kept->state, "steps"), wf_text_at(checkpoint, "id"));
    const wf_value *given = wf_unstored_values(arena, config, false);
    const wf_value *missing_at_start = missing_in(arena, kept->checkpoint, given);
    const wf_value *missing_after_step = missing_in(arena, wf_value_at(checkpoints, index + 1), given);
    wf_value *missing = wf_map(arena);
    wf_secrets_from_refs(arena, result, given, missing);
    WF_EACH(entry, missing_after_step) {
        if (wf_find(missing_at_start, entry->key))
            wf_set(arena, missing, entry->key, entry->value);
    }
    if (!wf_value_count(missing))
        return WF_OK;
    const wf_entry *first = wf_entries(missing);
    if (first->value)
        return wf_fail(err, WF_EINVAL, "'%s' needs the value of %s; give it with --secret or --env",
                       first->key, wf_value_text(first->value));
    return wf_fail(err, WF_EINVAL,
                   "'%s' was masked, so it was not kept. Repeat the step that set it with --from-step %s",
                   first->key, step_argument(arena, checkpoint, index));
}

/* Tells whether a step is still the one that a checkpoint was taken before. */
static bool is_same_step(wf_arena *arena, const wf_value *checkpoint, const wf_step *step, bool is_newer)
{
    if (!wf_streq(wf_text_at(checkpoint, "id"), step->id))
        return false;
    return !is_newer || wf_streq(wf_text_at(checkpoint, "digest"), wf_step_digest(arena, step));
}

/* Fails unless each step before the first to run can be passed over. */
static int check_passed_over(const wf_kept_job *kept, wf_arena *arena, const wf_run_config *config,
                             const wf_steps *steps, bool is_newer, wf_error *err)
{
    const wf_value *checkpoints = wf_value_get(kept->state, "points");
    for (size_t i = 0; i < kept->first_step; i++) {
        const wf_value *checkpoint = wf_value_at(checkpoints, i);
        const wf_value *next = wf_value_at(checkpoints, i + 1);
        const char *obstacle = wf_get_text(next, "obstacle");
        const char *instead = step_argument(arena, checkpoint, i);
        if (!is_same_step(arena, checkpoint, &steps->items[i], is_newer))
            return wf_fail(err, WF_EINVAL, "the steps before it have changed. Try --from-step %zu", i + 1);
        /* A post stage or a background step fails the job only later. */
        const wf_value *result = wf_value_get(wf_value_get(kept->state, "steps"), steps->items[i].id);
        if (wf_flag_at(next, "failed") || wf_flag_at(checkpoint, "post_failed") ||
            wf_streq(wf_text_at(result, "conclusion"), "failure"))
            return wf_fail(err, WF_EINVAL, "that would pass over the failure. Try --from-step %s", instead);
        if (obstacle && wf_get_text(kept->checkpoint, "obstacle"))
            return wf_fail(err, WF_EINVAL,
                           "an earlier step left %s, which ended with the job. Try --from-step %s", obstacle,
                           instead);
        if (wf_flag_at(next, "masked") && !wf_value_get(kept->state, "masks"))
            return wf_fail(err, WF_EINVAL,
                           "an earlier step masked values, and those masks were not kept. Try --from-step %s",
                           instead);
        WF_TRY(check_values(kept, arena, config, i, err));
    }
    return WF_OK;
}

/* Tells whether the job has a checkout that newer source cannot be applied to. The state has a line for each
 * checkout, which starts with 1 for such a one. */
static bool has_fixed_checkout(wf_arena *arena, const wf_value *state)
{
    return strstr(wf_format(arena, "\n%s", wf_text_at(state, "checkouts")), "\n1 ") != NULL;
}

int wf_kept_job_choose(wf_kept_job *kept, wf_arena *arena, const wf_run_config *config, const char *step,
                       wf_error *err)
{
    const wf_workflow *workflow = config->input.workflow;
    const wf_steps *steps = &wf_job_by_path(&workflow, wf_text_at(kept->stored, "id"))->steps;
    kept->first_step = wf_step_index(steps, step);
    kept->checkpoint = wf_value_at(wf_value_get(kept->state, "points"), kept->first_step);
    if (!kept->checkpoint)
        return wf_fail(err, WF_EINVAL, "the job had no such step when it failed. Try an earlier one");
    bool is_newer = !wf_snapshot_is_same(config->snapshot, wf_value_get(kept->state, "snapshot"));
    if (is_newer && has_fixed_checkout(arena, kept->state))
        return wf_fail(err, WF_EINVAL,
                       "its checkout is merged, sparse or uses LFS, so changes cannot be applied to it. "
                       "Leave out --from-step or --current");
    return check_passed_over(kept, arena, config, steps, is_newer, err);
}
