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

/* Gives the variables in `env` that steps have set. What the run was given and what the workflow says is
 * worked out again on a rerun, and so is never stored. */
static const wf_value *changes_in(wf_arena *arena, const wf_job_run *job, const wf_value *env)
{
    wf_value *changes = wf_map(arena);
    WF_EACH(entry, env) {
        if (has_same(job->checkpoints.first_env, entry) || has_same(job->places.env, entry) ||
            has_same(job->variables, entry))
            continue;
        const wf_value *value = entry->value;
        if (env != job->sequence.env) /* only those values last as long as the job */
            value = wf_value_copy(arena, value);
        wf_set(arena, changes, wf_strdup(arena, entry->key), value);
    }
    return changes;
}

static bool has_function_container(wf_job_places *places)
{
    bool found = false;
    pthread_mutex_lock(&places->lock);
    for (const wf_container *container = places->containers; container; container = container->next) {
        if (container->role == WF_FOR_FUNCTION && container->box && wf_box_is_running(container->box))
            found = true;
    }
    pthread_mutex_unlock(&places->lock);
    return found;
}

/* Names what the job now has that cannot be stored, so that no rerun can start here; NULL if
 * there is none. */
static const char *obstacle_to_resuming(wf_job_run *job)
{
    bool has_container = has_function_container(&job->places);
    if (job->checkpoints.has_deferred)
        return "a deferred function";
    if (has_container)
        return "a container";
    if (wf_background_is_busy(job))
        return "a background step";
    if (job->leases.held != job->checkpoints.own_leases)
        return "a device lease";
    return NULL;
}

/* Writes a value and all that it holds as text, for a digest. */
static void write_value(wf_buf *text, wf_arena *arena, const wf_value *value)
{
    wf_buf_printf(text, "%s(", wf_to_text(arena, value));
    WF_EACH(entry, value) {
        wf_buf_printf(text, "%s:", entry->key ? entry->key : "");
        write_value(text, arena, entry->value);
    }
    wf_buf_putc(text, ')');
}

const char *wf_step_digest(wf_arena *arena, const wf_step *step)
{
    WF_AUTO_BUF wf_buf text = {0};
    write_value(&text, arena, step->document);
    if (text.failed)
        arena->failed = true;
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
    wf_set(arena, checkpoint, "matchers", wf_job_list_matchers(arena, job));
    const wf_value *reports = NULL;
    if (sequence->reports)
        reports = wf_object_clone(arena, sequence->reports);
    wf_set(arena, checkpoint, "reports", reports);
    wf_set(arena, checkpoint, "failed", wf_bool(wf_job_status(job) != WF_SUCCESS));
    wf_set_number(arena, checkpoint, "artifacts", wf_session_last_artifact_id(job->session));
    wf_set_text(arena, checkpoint, "obstacle", obstacle_to_resuming(job));
    wf_push(arena, job->checkpoints.list, checkpoint);
}

static const wf_value *name_of(const wf_step_run *run)
{
    return wf_string_copy(&run->sequence->arena, wf_span_of(run->name));
}

static const wf_value *failure_state_of(wf_step_run *run)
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

/* Marks the checkpoint of the job's own step whose post stage, or that of an action inside it, has failed. */
static void note_failed_post(const wf_step_run *run)
{
    const wf_step *step = run->step;
    for (const wf_action_run *caller = run->frame->caller; caller; caller = caller->frame->caller)
        step = caller->step;
    WF_EACH(checkpoint, run->job->checkpoints.list) {
        if (wf_streq(wf_text_at(checkpoint->value, "id"), step->id))
            wf_set(&run->sequence->arena, (wf_value *)checkpoint->value, "post_failed", wf_bool(true));
    }
}

/* Enters the result of one of the job's own steps in its checkpoint. */
static void note_own_result(wf_value *checkpoint, const wf_step_run *run)
{
    wf_arena *arena = &run->sequence->arena;
    wf_set(arena, checkpoint, "name", name_of(run));
    wf_set_text(arena, checkpoint, "outcome", wf_result_name(run->outcome));
    wf_set_text(arena, checkpoint, "conclusion", wf_result_name(run->conclusion));
    wf_set(arena, checkpoint, "post", wf_bool(run->action_run && run->action_run->post_is_due));
}

void wf_checkpoints_note_result(wf_step_run *run)
{
    wf_job_run *job = run->job;
    wf_checkpoints *checkpoints = &job->checkpoints;
    wf_value *checkpoint = (wf_value *)wf_value_at(checkpoints->list, wf_value_count(checkpoints->list) - 1);
    if (run->sequence != &job->sequence || !checkpoint)
        return;
    bool is_own = !run->frame->caller;
    bool has_failed = run->conclusion > WF_SUCCESS;
    if (is_own && run->stage == WF_MAIN && !run->is_deferred)
        note_own_result(checkpoint, run);
    if (has_failed && run->stage == WF_POST)
        note_failed_post(run);
    if (checkpoints->failure_state && run->started && (checkpoints->is_failure_final || !is_own))
        wf_push(&job->sequence.arena, checkpoints->later_steps, name_of(run));
    if (has_failed && !checkpoints->failure_state)
        checkpoints->failure_state = failure_state_of(run);
    if (!is_own || checkpoints->is_failure_final)
        return;

    /* A failure inside an action gives the failure state, unless the step that uses the action is excused. */
    if (has_failed) {
        checkpoints->is_failure_final = true;
    } else {
        checkpoints->failure_state = NULL;
        checkpoints->later_steps->count = 0;
    }
}

void wf_checkpoints_add_checkout(wf_job_run *job, const char *folder, bool is_plain)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *line = wf_format(&arena, "%d %s\n", !is_plain,
                                 wf_path_within(job->folder, wf_job_host_path(&arena, job, folder)));
    pthread_mutex_lock(&job->places.lock);
    if (!strstr(wf_buf_text(&job->checkpoints.checkouts), line))
        wf_buf_puts(&job->checkpoints.checkouts, line);
    pthread_mutex_unlock(&job->places.lock);
}

const wf_value *wf_checkpoints_kept_state(const wf_job_run *job)
{
    return job->checkpoints.resumed ? job->checkpoints.resumed->state : NULL;
}

int wf_checkpoints_write_state(wf_job_run *job, const wf_value *state, wf_error *err)
{
    WF_TRY(wf_arena_check(&job->sequence.arena, err));
    WF_TRY(wf_make_folders(job->places.layers, 0700, err));
    return wf_json_save(wf_path_join(&job->sequence.arena, job->places.layers, WF_KEPT_STATE), state, err);
}

/* Copies an object for storing: in its fields `keys`, references replace the secrets. Its name is only shown,
 * so masking does for that. */
static const wf_value *without_secrets(wf_job_run *job, const wf_value *object, const char *keys,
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

/* Adds to `state` what the job's steps have done, unless the job took over a kept one and got to no step. */
static void add_progress(wf_value *state, wf_frame *frame)
{
    wf_job_run *job = frame->sequence->job;
    wf_arena *arena = &job->sequence.arena;
    const wf_checkpoints *checkpoints = &job->checkpoints;
    const wf_value *unstorable = wf_job_unstored_values(arena, job, true);
    wf_value *list = wf_array(arena);
    for (size_t i = 0; i < wf_value_count(checkpoints->list); i++) {
        wf_value *checkpoint = (wf_value *)wf_value_at(checkpoints->list, i);
        wf_set_text(arena, checkpoint, "digest", wf_step_digest(arena, &job->cell->job->steps.items[i]));
        wf_push(arena, list, without_secrets(job, checkpoint, "env paths matchers reports", unstorable));
    }
    wf_value *steps = wf_map(arena);
    WF_EACH(step, frame->steps)
        wf_set(arena, steps, step->key, without_secrets(job, step->value, "outputs", unstorable));
    bool reached_a_step = wf_value_count(list) > 0;
    wf_set(arena, state, "updated", wf_bool(checkpoints->is_newer && !reached_a_step));
    if (wf_checkpoints_kept_state(job) && !reached_a_step)
        return;
    wf_set(arena, state, "points", list);
    const wf_value *masks = NULL;
    if (checkpoints->has_masked)
        masks = wf_masker_save(job->masker, arena);
    wf_set(arena, state, "masks", masks);
    wf_set(arena, state, "steps", steps);
    wf_set(arena, state, "scene",
           without_secrets(job, checkpoints->failure_state, "command cwd env", unstorable));
    wf_set(arena, state, "later", wf_mask_value(job->masker, arena, checkpoints->later_steps));
}

int wf_checkpoints_save(wf_frame *frame, wf_error *err)
{
    wf_job_run *job = frame->sequence->job;
    wf_arena *arena = &job->sequence.arena;
    wf_value *state = wf_object_clone(arena, wf_checkpoints_kept_state(job));
    add_progress(state, frame);
    wf_set_number(arena, state, "format", WF_STORE_FORMAT);
    wf_set(arena, state, "own_objects", wf_bool(true));
    wf_set_number(arena, state, "run", (double)job->config->record.id);
    wf_set(arena, state, "snapshot", job->config->snapshot);
    wf_set(arena, state, "edited", job->checkpoints.edited);
    wf_set_text(arena, state, "checkouts", wf_buf_keep(&job->checkpoints.checkouts, arena));
    if (job->stable.name)
        wf_set_text(arena, state, "stable_folder", job->stable.name);
    wf_set(arena, state, "hosted_paths", wf_bool(!wf_streq(job->view.target, job->folder)));
    wf_set(arena, state, "lasting_caches", wf_bool(wf_lasting_caches_apply(job)));
    if (job->place)
        wf_set_text(arena, state, "isolation", job->places.trusted ? "host" : "sandbox");
    if (job->places.image_id) {
        wf_set_text(arena, state, "image", job->places.image_id);
        wf_set_text(arena, state, "engine", wf_runtime_name(job->places.runtime));
    }
    return wf_checkpoints_write_state(job, state, err);
}
