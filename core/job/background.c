/* Background steps. Each runs on a thread and in a step sequence of its own. As on GitHub, its outputs,
 * variables and result reach the job only when something waits for it. */
#include "job/actions/internal.h"
#include "job/lifecycle_parts.h"

#include <stdlib.h>

/* One background step. The job lists them in the order of their starts. */
typedef struct wf_background {
    struct wf_background *next;
    wf_step_sequence sequence;
    wf_frame frame;
    wf_step_run run;
    const wf_value *paths_before;
    wf_alarm cancel;
    wf_stop limit;
    pthread_t thread;
    bool joined;
} wf_background;

static void *execute(void *run)
{
    wf_step_execute(run);
    return NULL;
}

static void free_background(wf_background *background)
{
    background->sequence.job->config->scripting->close(background->sequence.script);
    wf_alarm_free(&background->cancel);
    wf_arena_free(&background->run.arena);
    wf_step_sequence_free(&background->sequence);
    free(background);
}

/* Gives a background step its own copies of the job's variables and of the `steps` context. */
static void copy_job_state(wf_background *background, const wf_step_run *run)
{
    wf_job_run *job = run->job;
    wf_step_sequence *sequence = &background->sequence;
    sequence->job = job;
    sequence->env = wf_object_clone(&sequence->arena, job->sequence.env);
    sequence->exported = wf_map(&sequence->arena);
    sequence->paths = job->sequence.paths;
    background->paths_before = job->sequence.paths;
    background->limit =
        (wf_stop){.outer = run->frame->limits, .reason = WF_CANCELLED, .alarm = &background->cancel};
    background->frame = (wf_frame){.sequence = sequence,
                                   .steps = wf_object_clone(&sequence->arena, run->frame->steps),
                                   .inputs = run->frame->inputs,
                                   .limits = &background->limit};
}

static int start_thread(wf_background *background, const wf_step_run *run, wf_action_run *action_run,
                        wf_error *err)
{
    wf_step_run *copy = &background->run;
    WF_TRY(wf_alarm_init(&background->cancel, err));
    wf_step_begin(copy, &background->frame, run->step, WF_MAIN, action_run);
    copy->outlives_cancel = run->outlives_cancel;
    copy->explanation = wf_value_copy(&copy->arena, run->explanation);
    if (copy->error)
        return wf_fail(err, WF_EINVAL, "%s", copy->error);
    return wf_thread_start(&background->thread, execute, copy, err);
}

int wf_background_start(const wf_step_run *run, wf_error *err)
{
    wf_action_run *action_run = NULL;
    if (run->step->uses)
        action_run = wf_action_run_of(run->frame, run->step);
    wf_background *background = calloc(1, sizeof *background);
    if (!background)
        return wf_fail_memory(err);
    copy_job_state(background, run);
    int status = start_thread(background, run, action_run, err);
    if (status < 0) {
        free_background(background);
        return status;
    }
    wf_background **last = &run->job->background;
    while (*last)
        last = &(*last)->next;
    *last = background;
    return WF_OK;
}

/* Lets the sequence `to` run whatever is left of the actions that `from` has begun. */
static void move_action_runs(wf_action_run *action_run, const wf_step_sequence *from, wf_step_sequence *to)
{
    for (; action_run; action_run = action_run->next) {
        if (action_run->inner.sequence == from)
            action_run->inner.sequence = to;
        move_action_runs(action_run->inner.action_runs, from, to);
    }
}

static bool had_path_before(const wf_background *background, const wf_value *path)
{
    WF_EACH(before, background->paths_before) {
        if (before->value == path)
            return true;
    }
    return false;
}

/* Waits for a background step, and gives the frame its result, variables, paths and post stages. */
static void join(wf_background *background, wf_frame *frame)
{
    wf_step_sequence *sequence = frame->sequence;
    if (background->joined)
        return;
    pthread_join(background->thread, NULL);
    background->joined = true;
    wf_step_publish(&background->run, frame);
    wf_extend(&sequence->arena, sequence->env, background->sequence.exported);
    WF_EACH(path, background->sequence.paths) {
        if (!had_path_before(background, path->value))
            wf_step_sequence_add_path(sequence, wf_value_span(path->value));
    }
    wf_action_run *action_run = background->run.action_run;
    if (action_run && action_run->inner.sequence) {
        action_run->inner.sequence = sequence;
        move_action_runs(action_run->inner.action_runs, &background->sequence, sequence);
    }
    wf_action_run **last = &background->sequence.posts;
    while (*last)
        last = &(*last)->next_post;
    *last = sequence->posts;
    sequence->posts = background->sequence.posts;
}

/* Says whether a `wait` or `cancel` step means this background step. `wait-all` means all that are left. */
static bool is_target(const wf_step *control, const wf_background *background)
{
    WF_EACH(id, control->targets) {
        if (wf_equal_folded(wf_value_text(id->value), background->run.step->id))
            return true;
    }
    return !control->targets && !background->joined;
}

void wf_step_perform_control(wf_step_run *run)
{
    for (wf_background *background = run->job->background; background; background = background->next) {
        if (!is_target(run->step, background))
            continue;
        if (run->step->kind == WF_STEP_CANCEL)
            wf_alarm_ring(&background->cancel);
        join(background, run->frame);
        wf_log_line(&run->job->log, run->number, "%s: %s", background->run.name,
                    wf_result_name(background->run.conclusion));
        if (run->step->kind == WF_STEP_WAIT && !wf_alarm_is_due(&background->cancel))
            run->outcome = WF_MAX(run->outcome, background->run.conclusion);
    }
    run->inherits_result = true;
}

void wf_background_wait_all(wf_frame *frame)
{
    wf_job_run *job = frame->sequence->job;
    for (wf_background *background = job->background; background; background = background->next) {
        join(background, frame);
        if (background->run.conclusion == WF_FAILURE)
            wf_job_fail(job, wf_format(&job->sequence.arena, "the step '%s' failed", background->run.name));
    }
}

bool wf_background_is_busy(const wf_job_run *job)
{
    const wf_background *background = job->background;
    while (background && background->joined)
        background = background->next;
    return background != NULL;
}

void wf_background_run_deferred(wf_job_run *job)
{
    for (wf_background *background = job->background; background; background = background->next) {
        background->frame.limits = &job->limit;
        wf_run_deferred(&background->frame);
    }
}

void wf_background_free(wf_job_run *job)
{
    while (job->background) {
        wf_background *background = job->background;
        job->background = background->next;
        free_background(background);
    }
}
