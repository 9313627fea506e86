/* Keeps what a job needs to go on from each of its steps, and gives it back. */
#include "job/step.h"

#include "base/digest.h"
#include "base/json.h"
#include "base/open_beneath.h"
#include "git/snapshot.h"
#include "git/update.h"
#include "job/edits.h"
#include "session/secret_refs.h"

static bool has_same(const wf_value *object, const wf_entry *entry)
{
    return wf_value_get(object, entry->key) == entry->value;
}

/* What the run was given and the workflow says is worked out again, and so is never stored. */
static const wf_value *changes_in(wf_arena *arena, const wf_job_run *job, const wf_value *env)
{
    wf_value *changes = wf_map(arena);
    WF_EACH(entry, env) {
        if (!has_same(job->checkpoints.first_env, entry) && !has_same(job->places.env, entry) &&
            !has_same(job->variables, entry))
            wf_set(arena, changes, wf_strdup(arena, entry->key),
                   env == job->sequence.env ? entry->value : wf_value_copy(arena, entry->value));
    }
    return changes;
}

static const char *obstacle_in(wf_job_run *job)
{
    bool has_box = false;
    pthread_mutex_lock(&job->places.lock);
    for (const wf_container *c = job->places.containers; c; c = c->next)
        has_box |= c->role == WF_FOR_FUNCTION && c->box && wf_box_is_running(c->box);
    pthread_mutex_unlock(&job->places.lock);
    return job->checkpoints.has_deferred                     ? "a deferred function"
           : has_box                                         ? "a container"
           : wf_background_is_busy(job)                      ? "a background step"
           : job->leases.held != job->checkpoints.own_leases ? "a device lease"
                                                             : NULL;
}

static void write_out(wf_buf *text, wf_arena *arena, const wf_value *value)
{
    wf_buf_printf(text, "%s(", wf_to_text(arena, value));
    WF_EACH(entry, value) {
        wf_buf_printf(text, "%s:", entry->key ? entry->key : "");
        write_out(text, arena, entry->value);
    }
    wf_buf_putc(text, ')');
}

const char *wf_step_digest(wf_arena *arena, const wf_step *step)
{
    WF_AUTO_BUF wf_buf text = {0};
    write_out(&text, arena, step->document);
    arena->failed |= text.failed;
    return wf_digest_name(arena, wf_buf_text(&text));
}

void wf_checkpoints_take(wf_frame *frame, const wf_step *step)
{
    wf_step_sequence *sequence = frame->sequence;
    wf_arena *arena = &sequence->arena;
    wf_job_run *job = sequence->job;
    wf_value *checkpoint = wf_object(arena);
    wf_set_text(arena, checkpoint, "id", step->id);
    wf_set_text(arena, checkpoint, "name", step->name ? wf_value_text(step->name) : step->id);
    wf_set(arena, checkpoint, "masked", wf_bool(job->checkpoints.has_masked));
    wf_set(arena, checkpoint, "env", changes_in(arena, job, sequence->env));
    wf_set(arena, checkpoint, "paths", sequence->paths);
    wf_set(arena, checkpoint, "reports",
           sequence->reports ? wf_object_clone(arena, sequence->reports) : NULL);
    wf_set(arena, checkpoint, "failed", wf_bool(wf_job_status(job) != WF_SUCCESS));
    wf_set_number(arena, checkpoint, "artifacts", wf_session_last_artifact_id(job->session));
    wf_set_text(arena, checkpoint, "obstacle", obstacle_in(job));
    wf_push(arena, job->checkpoints.points, checkpoint);
}

static const wf_value *name_of(const wf_step_run *run)
{
    return wf_string_copy(&run->sequence->arena, wf_span_of(run->name));
}

static const wf_value *scene_of(wf_step_run *run)
{
    wf_arena *arena = &run->sequence->arena;
    wf_value *failure_state = wf_object(arena);
    wf_set_number(arena, failure_state, "step", (double)wf_value_count(run->job->checkpoints.points) - 1);
    wf_set(arena, failure_state, "name", name_of(run));
    wf_set(arena, failure_state, "command", wf_value_copy(arena, wf_step_command(run)));
    wf_set_text(arena, failure_state, "cwd", wf_strdup(arena, run->cwd));
    wf_set(arena, failure_state, "env",
           changes_in(arena, run->job, wf_step_exec_context(run, &run->arena).env));
    return failure_state;
}

/* A post stage fails long after its step, whose point must show that. */
static void blame_owner(const wf_step_run *run)
{
    const wf_step *step = run->step;
    for (const wf_action_run *caller = run->frame->caller; caller; caller = caller->frame->caller)
        step = caller->step;
    WF_EACH(checkpoint, run->job->checkpoints.points) {
        if (wf_streq(wf_text_at(checkpoint->value, "id"), step->id))
            wf_set(&run->sequence->arena, (wf_value *)checkpoint->value, "post_failed", wf_bool(true));
    }
}

/* A failure inside an action is the scene, unless the step that uses the action is then excused. */
void wf_checkpoints_note_result(wf_step_run *run)
{
    wf_job_run *job = run->job;
    wf_checkpoints *checkpoints = &job->checkpoints;
    wf_arena *arena = &job->sequence.arena;
    bool is_own = !run->frame->caller, is_bad = run->conclusion > WF_SUCCESS;
    wf_value *checkpoint =
        (wf_value *)wf_value_at(checkpoints->points, wf_value_count(checkpoints->points) - 1);
    if (run->sequence != &job->sequence || !checkpoint)
        return;
    if (is_own && run->stage == WF_MAIN && !run->is_deferred) {
        wf_set(arena, checkpoint, "name", name_of(run));
        wf_set_text(arena, checkpoint, "outcome", wf_result_name(run->outcome));
        wf_set_text(arena, checkpoint, "conclusion", wf_result_name(run->conclusion));
        wf_set(arena, checkpoint, "post", wf_bool(run->action_run && run->action_run->post_is_due));
    }
    if (is_bad && run->stage == WF_POST)
        blame_owner(run);
    if (checkpoints->failure_state && run->started && (checkpoints->is_settled || !is_own))
        wf_push(arena, checkpoints->later, name_of(run));
    if (is_bad && !checkpoints->failure_state)
        checkpoints->failure_state = scene_of(run);
    if (is_own && !checkpoints->is_settled && !(checkpoints->is_settled = is_bad)) {
        checkpoints->failure_state = NULL;
        checkpoints->later->count = 0;
    }
}

void wf_checkpoints_add_checkout(wf_job_run *job, const char *folder, bool is_plain)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *line = wf_format(&arena, "%d %s\n", !is_plain, wf_path_within(job->folder, folder));
    pthread_mutex_lock(&job->places.lock);
    if (!strstr(wf_buf_text(&job->checkpoints.checkouts), line))
        wf_buf_puts(&job->checkpoints.checkouts, line);
    pthread_mutex_unlock(&job->places.lock);
}

static int write_state(wf_job_run *job, const wf_value *state, wf_error *err)
{
    WF_TRY(wf_arena_check(&job->sequence.arena, err));
    WF_TRY(wf_make_folders(job->places.layers, 0700, err));
    return wf_json_save(wf_path_join(&job->sequence.arena, job->places.layers, WF_KEPT_STATE), state, err);
}

/* The name is only shown, so masking does for it. */
static const wf_value *seal_parts(wf_job_run *job, const wf_value *object, const char *keys,
                                  const wf_value *unstorable)
{
    wf_arena *arena = &job->sequence.arena;
    wf_value *copy = wf_object_clone(arena, object);
    WF_EACH(part, object) {
        if (wf_word_in(part->key, keys))
            wf_set(arena, copy, part->key, wf_secrets_to_refs(arena, part->value, unstorable, job->masker));
        else if (wf_streq(part->key, "name"))
            wf_set(arena, copy, part->key, wf_mask_value(job->masker, arena, part->value));
    }
    return copy;
}

int wf_checkpoints_save(wf_frame *frame, wf_error *err)
{
    wf_job_run *job = frame->sequence->job;
    wf_arena *arena = &job->sequence.arena;
    const wf_checkpoints *checkpoints = &job->checkpoints;
    const wf_value *before = checkpoints->resumed ? checkpoints->resumed->state : NULL;
    const wf_value *unstorable = wf_unstored_values(arena, job->config, true);
    wf_value *state = wf_object_clone(arena, before), *points = wf_array(arena), *steps = wf_map(arena);
    for (size_t i = 0; i < wf_value_count(checkpoints->points); i++) {
        wf_value *checkpoint = (wf_value *)wf_value_at(checkpoints->points, i);
        wf_set_text(arena, checkpoint, "digest", wf_step_digest(arena, &job->cell->job->steps.items[i]));
        wf_push(arena, points, seal_parts(job, checkpoint, "env paths reports", unstorable));
    }
    WF_EACH(step, frame->steps)
        wf_set(arena, steps, step->key, seal_parts(job, step->value, "outputs", unstorable));
    wf_set(arena, state, "updated", wf_bool(checkpoints->is_newer && !wf_value_count(points)));
    if (!before || wf_value_count(points)) { /* else it did not get as far as a step */
        wf_set(arena, state, "points", points);
        wf_set(arena, state, "masks", checkpoints->has_masked ? wf_masker_save(job->masker, arena) : NULL);
        wf_set(arena, state, "steps", steps);
        wf_set(arena, state, "scene",
               seal_parts(job, checkpoints->failure_state, "command cwd env", unstorable));
        wf_set(arena, state, "later", wf_mask_value(job->masker, arena, checkpoints->later));
    }
    wf_set_number(arena, state, "format", WF_STORE_FORMAT);
    wf_set_number(arena, state, "run", (double)job->config->record.id);
    wf_set(arena, state, "snapshot", job->config->snapshot);
    wf_set(arena, state, "edited", checkpoints->edited);
    wf_set_text(arena, state, "checkouts", wf_buf_keep(&checkpoints->checkouts, arena));
    wf_set_text(arena, state, "isolation", !job->place ? NULL : job->places.trusted ? "host" : "sandbox");
    wf_set_text(arena, state, "image", job->places.image_id);
    wf_set_text(arena, state, "engine", job->places.image_id ? wf_runtime_name(job->places.runtime) : NULL);
    return write_state(job, state, err);
}

static int update_checkouts(wf_job_run *job, wf_error *err)
{
    wf_arena *arena = &job->sequence.arena;
    const wf_value *state = job->checkpoints.resumed->state;
    WF_AUTO_FD int root = open(job->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    size_t changed = 0;
    for (wf_span rest = wf_span_of(wf_text_at(state, "checkouts")), line;
         wf_split(&rest, '\n', &line) && line.len > 2;) {
        wf_span path = {line.ptr + 2, line.len - 2};
        WF_AUTO_FD int target = root < 0 ? -1 : wf_open_beneath(root, path, WF_BENEATH_FIND);
        if (target < 0)
            return wf_fail_errno(err, "apply the changes to %s/%.*s", job->folder, (int)path.len, path.ptr);
        WF_TRY(wf_git_update(&changed, arena, target, wf_value_get(state, "snapshot"), job->config->snapshot,
                             err));
    }
    wf_log_line(&job->log, 0, "applied %zu changed file%s to the workspace", changed,
                changed == 1 ? "" : "s");
    return WF_OK;
}

/* The state was written when the job ended, so whatever has changed since then, a person has changed. */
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
    wf_set(arena, updated, "updated", wf_bool(job->checkpoints.is_newer));
    wf_set(arena, updated, "edited", job->checkpoints.edited);
    return write_state(job, updated, err);
}

int wf_checkpoints_begin(wf_job_run *job, wf_error *err)
{
    wf_arena *arena = &job->sequence.arena;
    wf_checkpoints *checkpoints = &job->checkpoints;
    checkpoints->first_env = wf_object_clone(arena, job->sequence.env);
    checkpoints->points = wf_array(arena);
    checkpoints->later = wf_array(arena);
    const wf_value *state = checkpoints->resumed ? checkpoints->resumed->state : NULL;
    checkpoints->edited = wf_map(arena);
    checkpoints->is_altered = job->cell->follows_altered;
    if (!state)
        return WF_OK;
    wf_extend(arena, checkpoints->edited, wf_value_get(state, "edited"));
    /* Files in the workspace may hold what any step masked, also one that is now repeated. */
    checkpoints->has_masked = wf_value_get(state, "masks") != NULL;
    if (checkpoints->has_masked)
        WF_TRY(wf_masker_restore(job->masker, wf_value_get(state, "masks"), err));
    wf_buf_puts(&checkpoints->checkouts, wf_text_at(state, "checkouts"));
    WF_TRY(wf_box_reuse_layer(wf_path_join(arena, job->places.layers, "job"), err));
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
    bool is_same = wf_snapshot_is_same(job->config->snapshot, wf_value_get(state, "snapshot"));
    checkpoints->is_newer = !is_same || wf_flag_at(state, "updated"); /* by an attempt that then broke off */
    checkpoints->is_altered =
        checkpoints->is_altered || wf_kept_job_is_stale(checkpoints->resumed, job->config->snapshot);
    return job->is_reopened ? WF_OK : bring_up_to_date(job, is_same, err);
}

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

void wf_checkpoints_restore(wf_frame *frame)
{
    wf_step_sequence *sequence = frame->sequence;
    wf_arena *arena = &sequence->arena;
    wf_job_run *job = sequence->job;
    const wf_kept_job *resumed = job->checkpoints.resumed;
    const wf_value *state = wf_secrets_from_refs(
        arena, resumed->state, wf_unstored_values(arena, job->config, false), wf_map(arena));
    const wf_value *points = wf_value_get(state, "points"),
                   *checkpoint = wf_value_at(points, resumed->first_step);
    wf_extend(arena, sequence->env, wf_value_get(checkpoint, "env"));
    sequence->paths = wf_array(arena);
    wf_extend(arena, sequence->paths, wf_value_get(checkpoint, "paths"));
    sequence->reports = wf_value_get(checkpoint, "reports")
                            ? wf_object_clone(arena, wf_value_get(checkpoint, "reports"))
                            : NULL;
    for (size_t i = 0; i < resumed->first_step; i++) {
        const wf_step *step = &job->cell->job->steps.items[i];
        const wf_value *result = wf_value_get(wf_value_get(state, "steps"), step->id);
        wf_value *own = wf_object_clone(arena, wf_value_at(points, i));
        if (result)
            wf_set(arena, frame->steps, step->id, wf_ignoring_case(arena, result));
        if (!wf_find(own, "outcome")) { /* a background step */
            wf_set_text(arena, own, "outcome", result ? wf_text_at(result, "outcome") : "success");
            wf_set_text(arena, own, "conclusion", result ? wf_text_at(result, "conclusion") : "success");
        }
        report_passed_over(job, own, step);
        wf_push(arena, job->checkpoints.points, own);
    }
}
