/* Background steps. Each runs on a thread and in a lane of its own; as on GitHub, its outputs, variables and
 * result reach the job only when something waits for it. */
#include "job/actions/internal.h"
#include "job/lifecycle_parts.h"

#include <stdlib.h>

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

static void free_one(wf_background *self)
{
    self->sequence.job->config->scripting->close(self->sequence.script);
    wf_alarm_free(&self->cancel);
    wf_arena_free(&self->run.arena);
    wf_step_sequence_free(&self->sequence);
    free(self);
}

int wf_background_start(const wf_step_run *run, wf_error *err)
{
    wf_job_run *job = run->job;
    wf_action_run *action_run = run->step->uses ? wf_action_run_of(run->frame, run->step) : NULL;
    wf_background *self = calloc(1, sizeof *self);
    if (!self)
        return wf_fail_memory(err);
    wf_arena *arena = &self->sequence.arena;
    self->sequence.job = job;
    self->sequence.env = wf_object_clone(arena, job->sequence.env);
    self->sequence.exported = wf_map(arena);
    self->paths_before = self->sequence.paths = job->sequence.paths;
    self->limit = (wf_stop){run->frame->limits, WF_CANCELLED, &self->cancel, 0};
    self->frame = (wf_frame){&self->sequence, wf_object_clone(arena, run->frame->steps), run->frame->inputs,
                             .limits = &self->limit};
    int status = wf_alarm_init(&self->cancel, err);
    if (status == 0) {
        wf_step_begin(&self->run, &self->frame, run->step, WF_MAIN, action_run);
        self->run.outlives_cancel = run->outlives_cancel;
        self->run.explanation = wf_value_copy(&self->run.arena, run->explanation);
        status = self->run.error ? wf_fail(err, WF_EINVAL, "%s", self->run.error)
                                 : wf_thread_start(&self->thread, execute, &self->run, err);
    }
    if (status < 0) {
        free_one(self);
        return status;
    }
    wf_background **last = &job->background;
    while (*last)
        last = &(*last)->next;
    *last = self;
    return WF_OK;
}

/* From here on the job's own lane runs whatever is left of this one's actions. */
static void hand_over(wf_action_run *action_run, const wf_step_sequence *from, wf_step_sequence *to)
{
    for (; action_run; action_run = action_run->next) {
        action_run->inner.sequence = action_run->inner.sequence == from ? to : action_run->inner.sequence;
        hand_over(action_run->inner.action_runs, from, to);
    }
}

static void join(wf_background *self, wf_frame *frame)
{
    wf_step_sequence *sequence = frame->sequence;
    if (self->joined)
        return;
    pthread_join(self->thread, NULL);
    self->joined = true;
    wf_step_publish(&self->run, frame);
    wf_extend(&sequence->arena, sequence->env, self->sequence.exported);
    WF_EACH(path, self->sequence.paths) {
        bool known = false;
        WF_EACH(before, self->paths_before)
            known |= before->value == path->value;
        if (!known)
            wf_step_sequence_add_path(sequence, wf_value_span(path->value));
    }
    if (self->run.action_run && self->run.action_run->inner.sequence) {
        self->run.action_run->inner.sequence = sequence;
        hand_over(self->run.action_run->inner.action_runs, &self->sequence, sequence);
    }
    wf_action_run **last = &self->sequence.posts;
    while (*last)
        last = &(*last)->next_post;
    *last = sequence->posts;
    sequence->posts = self->sequence.posts;
}

static bool is_target(const wf_step *control, const wf_background *self)
{
    WF_EACH(id, control->targets) {
        if (wf_equal_folded(wf_value_text(id->value), self->run.step->id))
            return true;
    }
    return !control->targets && !self->joined;
}

void wf_step_perform_control(wf_step_run *run)
{
    for (wf_background *self = run->job->background; self; self = self->next) {
        if (!is_target(run->step, self))
            continue;
        if (run->step->kind == WF_STEP_CANCEL)
            wf_alarm_ring(&self->cancel);
        join(self, run->frame);
        wf_log_line(&run->job->log, run->number, "%s: %s", self->run.name,
                    wf_result_name(self->run.conclusion));
        if (run->step->kind == WF_STEP_WAIT && !wf_alarm_is_due(&self->cancel))
            run->outcome = WF_MAX(run->outcome, self->run.conclusion);
    }
    run->inherits_result = true;
}

void wf_background_wait_all(wf_frame *frame)
{
    wf_job_run *job = frame->sequence->job;
    for (wf_background *self = job->background; self; self = self->next) {
        join(self, frame);
        if (self->run.conclusion == WF_FAILURE)
            wf_job_fail(job, wf_format(&job->sequence.arena, "the step '%s' failed", self->run.name));
    }
}

bool wf_background_is_busy(const wf_job_run *job)
{
    const wf_background *self = job->background;
    while (self && self->joined)
        self = self->next;
    return self != NULL;
}

void wf_background_run_deferred(wf_job_run *job)
{
    for (wf_background *self = job->background; self; self = self->next) {
        self->frame.limits = &job->limit;
        wf_run_deferred(&self->frame);
    }
}

void wf_background_free(wf_job_run *job)
{
    for (wf_background *self; (self = job->background);) {
        job->background = self->next;
        free_one(self);
    }
}
