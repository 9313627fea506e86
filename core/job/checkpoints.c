/* Records a job's state before each of its steps and at its failure, and stores that if the job is kept. */
#include "base/digest.h"
#include "base/json.h"
#include "job/command_parts.h"
#include "job/context_parts.h"
#include "job/debug_parts.h"
#include "job/lifecycle_parts.h"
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
    wf_push(arena, job->checkpoints.list, checkpoint);
}

static const wf_value *name_of(const wf_step_run *run)
{
    return wf_string_copy(&run->sequence->arena, wf_span_of(run->name));
}

static const wf_value *scene_of(wf_step_run *run)
{
    wf_arena *arena = &run->sequence->arena;
    wf_value *failure_state = wf_object(arena);
    wf_set_number(arena, failure_state, "step", (double)wf_value_count(run->job->checkpoints.list) - 1);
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
    WF_EACH(checkpoint, run->job->checkpoints.list) {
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
    wf_value *checkpoint = (wf_value *)wf_value_at(checkpoints->list, wf_value_count(checkpoints->list) - 1);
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
    if (checkpoints->failure_state && run->started && (checkpoints->is_failure_final || !is_own))
        wf_push(arena, checkpoints->later_steps, name_of(run));
    if (is_bad && !checkpoints->failure_state)
        checkpoints->failure_state = scene_of(run);
    if (is_own && !checkpoints->is_failure_final && !(checkpoints->is_failure_final = is_bad)) {
        checkpoints->failure_state = NULL;
        checkpoints->later_steps->count = 0;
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

int wf_checkpoints_write_state(wf_job_run *job, const wf_value *state, wf_error *err)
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
    for (size_t i = 0; i < wf_value_count(checkpoints->list); i++) {
        wf_value *checkpoint = (wf_value *)wf_value_at(checkpoints->list, i);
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
        wf_set(arena, state, "later", wf_mask_value(job->masker, arena, checkpoints->later_steps));
    }
    wf_set_number(arena, state, "format", WF_STORE_FORMAT);
    wf_set_number(arena, state, "run", (double)job->config->record.id);
    wf_set(arena, state, "snapshot", job->config->snapshot);
    wf_set(arena, state, "edited", checkpoints->edited);
    wf_set_text(arena, state, "checkouts", wf_buf_keep(&checkpoints->checkouts, arena));
    wf_set_text(arena, state, "isolation", !job->place ? NULL : job->places.trusted ? "host" : "sandbox");
    wf_set_text(arena, state, "image", job->places.image_id);
    wf_set_text(arena, state, "engine", job->places.image_id ? wf_runtime_name(job->places.runtime) : NULL);
    return wf_checkpoints_write_state(job, state, err);
}
