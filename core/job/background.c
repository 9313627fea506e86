/* Background steps. Each runs on a thread and in a lane of its own; as on GitHub, its outputs, variables and
 * result reach the job only when something waits for it. */
#include "job/step.h"

#include <stdlib.h>

typedef struct wf_background {
    struct wf_background *next;
    wf_lane lane;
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
    self->lane.job->setup->scripting->close(self->lane.script);
    wf_alarm_free(&self->cancel);
    wf_arena_free(&self->run.arena);
    wf_lane_free(&self->lane);
    free(self);
}

int wf_background_start(const wf_step_run *run, wf_error *err)
{
    wf_job_run *job = run->job;
    wf_use *use = run->step->uses ? wf_use_of(run->frame, run->step) : NULL;
    wf_background *self = calloc(1, sizeof *self);
    if (!self)
        return wf_fail_memory(err);
    wf_arena *arena = &self->lane.arena;
    self->lane.job = job;
    self->lane.env = wf_object_clone(arena, job->lane.env);
    self->lane.exported = wf_map(arena);
    self->paths_before = self->lane.paths = job->lane.paths;
    self->limit = (wf_stop){run->frame->limits, WF_CANCELLED, &self->cancel, 0};
    self->frame = (wf_frame){&self->lane, wf_object_clone(arena, run->frame->steps), run->frame->inputs,
                             .limits = &self->limit};
    int status = wf_alarm_init(&self->cancel, err);
    if (status == 0) {
        wf_step_begin(&self->run, &self->frame, run->step, WF_MAIN, use);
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
static void hand_over(wf_use *use, const wf_lane *from, wf_lane *to)
{
    for (; use; use = use->next) {
        use->inner.lane = use->inner.lane == from ? to : use->inner.lane;
        hand_over(use->inner.uses, from, to);
    }
}

static void join(wf_background *self, wf_frame *frame)
{
    wf_lane *lane = frame->lane;
    if (self->joined)
        return;
    pthread_join(self->thread, NULL);
    self->joined = true;
    wf_step_publish(&self->run, frame);
    wf_extend(&lane->arena, lane->env, self->lane.exported);
    WF_EACH(path, self->lane.paths) {
        bool known = false;
        WF_EACH(before, self->paths_before)
            known |= before->value == path->value;
        if (!known)
            wf_lane_add_path(lane, wf_value_span(path->value));
    }
    if (self->run.use && self->run.use->inner.lane) {
        self->run.use->inner.lane = lane;
        hand_over(self->run.use->inner.uses, &self->lane, lane);
    }
    wf_use **last = &self->lane.posts;
    while (*last)
        last = &(*last)->next_post;
    *last = lane->posts;
    lane->posts = self->lane.posts;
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
    run->relays = true;
}

void wf_background_wait_all(wf_frame *frame)
{
    wf_job_run *job = frame->lane->job;
    for (wf_background *self = job->background; self; self = self->next) {
        join(self, frame);
        if (self->run.conclusion == WF_FAILURE)
            wf_job_fail(job, wf_format(&job->lane.arena, "the step '%s' failed", self->run.name));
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
