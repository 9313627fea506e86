/* Takes a kept job over, and checks that it can go on from a step. */
#include "rerun/resume.h"

#include "base/json.h"
#include "git/snapshot.h"
#include "job/job.h"
#include "session/secret_refs.h"
#include "session/session.h"

#include <inttypes.h>
#include <sys/file.h>

/* The lock is always in the shared folder. So is a copy of the state, for a folder that only a node has. */
static int read_state(wf_kept_job *kept, wf_arena *arena, const wf_run_config *config, wf_error *err)
{
    const char *workspace = wf_text_at(kept->stored, "workspace"),
               *shared = kept->folder = wf_path_resolve(arena, workspace, "../../..");
    if (!wf_path_within(wf_path_join(arena, config->store.state, "work"), kept->folder)) {
        if (!(kept->node = wf_get_text(wf_kept_job_node(arena, &config->store, workspace), "node")))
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
    return wf_json_load(
        &kept->state, arena,
        wf_format(arena, "%s" WF_LAYERS_SUFFIX "/" WF_KEPT_STATE, is_here ? kept->folder : shared), err);
}

int wf_kept_job_open(wf_kept_job *kept, wf_arena *arena, const wf_run_config *config,
                     const wf_stored_run *earlier, wf_error *err)
{
    int status = read_state(kept, arena, config, err);
    if (status == WF_EEXISTS)
        return wf_fail(err, WF_EINVAL, "its workspace is in use by another shell or run");
    if (status == WF_ENOTFOUND)
        return wf_fail(err, WF_ENOTFOUND,
                       "its workspace is gone: it was collected, or a later run passed in it. "
                       "`wfrun rerun %" PRIu64 " --failed` makes a new one",
                       earlier->id);
    WF_TRY(status);
    double owner = wf_number_at(kept->state, "run");
    if (wf_number_at(kept->state, "format") > WF_STORE_FORMAT)
        return wf_fail(err, WF_EINVAL, "its workspace was kept by a newer wfrun");
    if (owner != (double)earlier->id)
        return wf_fail(err, WF_EINVAL, "run %.0f has taken its workspace over; name that run instead", owner);
    const wf_value *points = wf_value_get(kept->state, "points");
    kept->first_step =
        WF_MIN((size_t)wf_number_at(wf_value_get(kept->state, "scene"), "step"), wf_value_count(points));
    kept->checkpoint = wf_value_at(points, kept->first_step);
    return WF_OK;
}

static const char *call_for(wf_arena *arena, const wf_value *checkpoint, size_t index)
{
    const char *id = wf_text_at(checkpoint, "id");
    return wf_starts_with(id, "__") ? wf_format(arena, "%zu", index + 1) : id;
}

/* What step `index` left is in the next point, and in its own outputs. */
static int check_values(const wf_kept_job *kept, wf_arena *arena, const wf_run_config *config, size_t index,
                        wf_error *err)
{
    const wf_value *points = wf_value_get(kept->state, "points"), *checkpoint = wf_value_at(points, index);
    const wf_value *given = wf_unstored_values(arena, config, false);
    wf_value *missing = wf_map(arena), *still = wf_map(arena), *left = wf_map(arena);
    for (const char *const *part = (const char *[]){"env", "paths", NULL}; *part; part++) {
        wf_secrets_from_refs(arena, wf_value_get(kept->checkpoint, *part), given, still);
        wf_secrets_from_refs(arena, wf_value_get(wf_value_at(points, index + 1), *part), given, left);
    }
    wf_secrets_from_refs(arena,
                         wf_value_get(wf_value_get(kept->state, "steps"), wf_text_at(checkpoint, "id")),
                         given, missing);
    WF_EACH(entry, left) {
        if (wf_find(still, entry->key))
            wf_set(arena, missing, entry->key, entry->value);
    }
    const wf_entry *first = wf_value_count(missing) ? wf_entries(missing) : NULL;
    if (first && first->value)
        return wf_fail(err, WF_EINVAL, "'%s' needs the value of %s; give it with --secret or --env",
                       first->key, wf_value_text(first->value));
    if (first)
        return wf_fail(err, WF_EINVAL,
                       "'%s' was masked, so it was not kept. Repeat the step that set it with --from-step %s",
                       first->key, call_for(arena, checkpoint, index));
    return WF_OK;
}

static int check_passed_over(const wf_kept_job *kept, wf_arena *arena, const wf_run_config *config,
                             const wf_steps *steps, bool is_newer, wf_error *err)
{
    const wf_value *points = wf_value_get(kept->state, "points");
    for (size_t i = 0; i < kept->first_step; i++) {
        const wf_value *checkpoint = wf_value_at(points, i), *next = wf_value_at(points, i + 1);
        const char *left = wf_get_text(next, "obstacle"), *instead = call_for(arena, checkpoint, i);
        if (!wf_streq(wf_text_at(checkpoint, "id"), steps->items[i].id) ||
            (is_newer &&
             !wf_streq(wf_text_at(checkpoint, "digest"), wf_step_digest(arena, &steps->items[i]))))
            return wf_fail(err, WF_EINVAL, "the steps before it have changed. Try --from-step %zu", i + 1);
        /* A post stage or a background step fails the job only later. */
        const wf_value *result = wf_value_get(wf_value_get(kept->state, "steps"), steps->items[i].id);
        if (wf_flag_at(next, "failed") || wf_flag_at(checkpoint, "post_failed") ||
            wf_streq(wf_text_at(result, "conclusion"), "failure"))
            return wf_fail(err, WF_EINVAL, "that would pass over the failure. Try --from-step %s", instead);
        if (left && wf_get_text(kept->checkpoint, "obstacle"))
            return wf_fail(err, WF_EINVAL,
                           "an earlier step left %s, which ended with the job. Try --from-step %s", left,
                           instead);
        if (wf_flag_at(next, "masked") && !wf_value_get(kept->state, "masks"))
            return wf_fail(err, WF_EINVAL,
                           "an earlier step masked values, and those masks were not kept. Try --from-step %s",
                           instead);
        WF_TRY(check_values(kept, arena, config, i, err));
    }
    return WF_OK;
}

int wf_kept_job_choose(wf_kept_job *kept, wf_arena *arena, const wf_run_config *config, const char *step,
                       wf_error *err)
{
    const wf_workflow *workflow = config->input.workflow;
    const wf_steps *steps = &wf_job_by_path(&workflow, wf_text_at(kept->stored, "id"))->steps;
    kept->first_step = wf_step_index(steps, step);
    if (!(kept->checkpoint = wf_value_at(wf_value_get(kept->state, "points"), kept->first_step)))
        return wf_fail(err, WF_EINVAL, "the job had no such step when it failed. Try an earlier one");
    bool is_newer = !wf_snapshot_is_same(config->snapshot, wf_value_get(kept->state, "snapshot"));
    if (is_newer && strstr(wf_format(arena, "\n%s", wf_text_at(kept->state, "checkouts")), "\n1 "))
        return wf_fail(err, WF_EINVAL,
                       "its checkout is merged, sparse or uses LFS, so changes cannot be applied to it. "
                       "Leave out --from-step or --current");
    return check_passed_over(kept, arena, config, steps, is_newer, err);
}
