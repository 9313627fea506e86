/* Why a job waits or has ended, from what srun prints and the queue lists. srun's exit status is no guide: it
 * can be 0 after scancel and after a node's failure. */
#include "executor/slurm.h"

#include <stdio.h>
#include <stdlib.h>

enum { QUICK_MS = 300, MAX_PRINTED = 400 };

/* The ways in which Slurm ends a job. The first that applies is the cause. Phrases have `|` between them. */
static const struct {
    const char *phrases, *states, *why;
} endings[] = {
    {"DUE TO NODE FAILURE|Node failure on", "NODE_FAIL BOOT_FAIL NodeDown", "its node failed (NODE_FAIL)"},
    {"DUE TO PREEMPTION", "PREEMPTED", "it was preempted (PREEMPTED)"},
    {"DUE TO TIME LIMIT|exceeded its time limit", "TIMEOUT DEADLINE TimeLimit",
     "it reached its time limit (TIMEOUT)"},
    {"oom-kill|oom_kill|Out Of Memory|xceeded memory limit|xceeded job memory limit|exceeded virtual memory limit",
     "OUT_OF_MEMORY OutOfMemory", "it ran out of memory (OUT_OF_MEMORY)"},
    {" CANCELLED AT |has been revoked|Job step aborted|Force Terminated job|Job has been cancelled", "",
     "it was cancelled from outside, as by scancel"}};

#define WITHDRAWN (WF_COUNT(endings) - 1)
#define UNREACHABLE                                                                                          \
    "Unable to contact slurm controller|Socket timed out|Zero Bytes were|in standby mode|"                   \
    "Communication connection failure|Connection reset by peer|Connection refused|Unable to confirm allocation"
#define REFUSED "Unable to allocate resources|Unable to create step|Invalid generic resource"
#define PROGRESS                                                                                             \
    "queued and waiting for resources|has been allocated resources|Step created for|not available now"
/* Reasons for which a job would wait until an administrator changes something. */
#define HOPELESS                                                                                             \
    "PartitionConfig|PartitionTimeLimit|PartitionNodeLimit|BadConstraints|InvalidAccount|InvalidQOS|AccountNotAllowed|QOSNotAllowed|PerJob|QOSMin"

static bool mentions(wf_span text, const char *phrases)
{
    for (wf_span rest = wf_span_of(phrases), phrase; wf_split(&rest, '|', &phrase);)
        if (memmem(text.ptr, text.len, phrase.ptr, phrase.len))
            return true;
    return false;
}

bool wf_slurm_is_unreachable(const char *words)
{
    return mentions(wf_span_of(words), UNREACHABLE);
}

void wf_slurm_on_line(wf_submission *submission, wf_span line)
{
    wf_slurm_submission *self = (wf_slurm_submission *)submission;
    bool has_to_wait = mentions(line, "step creation temporarily disabled|step creation still disabled");
    if (has_to_wait)
        self->has_to_wait = true;
    for (size_t i = 0; i < WF_COUNT(endings); i++)
        if (mentions(line, endings[i].phrases))
            self->causes |= 1U << i;
    line = wf_trim(line);
    if (!line.len || has_to_wait || mentions(line, PROGRESS))
        return;
    if (self->printed.len + line.len > MAX_PRINTED) /* whole lines, so that the masker finds what they hold */
        wf_buf_resize(&self->printed, 0);
    if (line.len <= MAX_PRINTED)
        wf_buf_printf(&self->printed, "%s%.*s", self->printed.len ? "; " : "", (int)line.len, line.ptr);
}

/* Says how a job stands that has not arrived, with the queue's lock held. The reason for a job with several
 * partitions is that of only one. srun does not notice a node that dies during the launch, nor a controller
 * that has come back without its jobs. */
static wf_queue_status status_before_arrival(wf_slurm_submission *self)
{
    const wf_slurm_queue *queue = &self->slurm->queue;
    double patience = self->slurm->base.patience_seconds * 1000;
    bool is_waiting = wf_word_in(self->state, "PENDING CONFIGURING") || wf_streq(self->reason, "Prolog");
    if (!*self->state || is_waiting)
        self->placed_at = 0;
    else if (!self->placed_at)
        self->placed_at = wf_now();
    wf_queue_status status = {.state = WF_DROPPED};
    if (queue->unreachable_since && queue->was_unreachable) {
        if ((double)(wf_now() - WF_MAX(queue->unreachable_since, self->submitted_at)) <= patience)
            status.state = WF_QUEUED;
        snprintf(status.why, sizeof status.why, "%.500s", queue->failure.message);
    } else if (wf_streq(self->state, WF_SLURM_UNLISTED)) {
        snprintf(status.why, sizeof status.why, "Slurm has lost it from its queue");
    } else if (is_waiting && !self->has_several_partitions && mentions(wf_span_of(self->reason), HOPELESS)) {
        snprintf(status.why, sizeof status.why, "Slurm can never start it: %s, for%s", self->reason,
                 *self->arguments ? self->arguments : " any job");
    } else if (is_waiting) {
        status.state = WF_QUEUED;
        snprintf(status.why, sizeof status.why, "%s",
                 wf_streq(self->reason, "None") ? self->state : self->reason);
    } else if (self->placed_at && (double)(wf_now() - self->placed_at) > patience) {
        snprintf(status.why, sizeof status.why, "Slurm lists it as %s, but wfrun has not started on the node",
                 self->state);
    } else {
        status.state = WF_SUBMITTED;
    }
    return status;
}

wf_queue_status wf_slurm_status(wf_submission *submission, bool is_silent)
{
    wf_slurm_submission *self = (wf_slurm_submission *)submission;
    wf_slurm_queue *queue = &self->slurm->queue;
    wf_queue_status status = {.state = WF_SUBMITTED};
    if (self->slurm->allocation) {
        if (self->has_to_wait && !submission->has_arrived)
            return (wf_queue_status){.state = WF_QUEUED, .why = "the allocation is busy"};
        return status;
    }
    if (submission->has_arrived)
        wf_slurm_queue_watch(self, is_silent);
    else
        wf_slurm_queue_watch(self, wf_now() - self->submitted_at >= QUICK_MS);
    pthread_mutex_lock(&queue->lock);
    if (!*submission->id)
        snprintf(submission->id, sizeof submission->id, "%s", self->listed_id);
    if (!submission->has_arrived)
        status = status_before_arrival(self);
    else if (wf_word_in(self->state, "SUSPENDED STOPPED"))
        status.state = WF_SUSPENDED;
    pthread_mutex_unlock(&queue->lock);
    return status;
}

/* Says why a job has ended, from what srun printed and the last listing. */
static wf_queue_status status_at_end(wf_slurm_submission *self)
{
    const char *printed = wf_buf_text(&self->printed);
    wf_queue_status status = {.state = WF_SUBMITTED};
    if (!self->base.has_arrived && wf_slurm_is_unreachable(printed))
        status.state = WF_RETRY_IT;
    bool was_refused =
        status.state == WF_SUBMITTED && *self->arguments && mentions(wf_span_of(printed), REFUSED);
    if (was_refused)
        snprintf(status.why, sizeof status.why, "%s, for%s", printed, self->arguments);
    else
        snprintf(status.why, sizeof status.why, "%s", printed);
    pthread_mutex_lock(&self->slurm->queue.lock);
    for (size_t i = 0; i < WF_COUNT(endings) && status.state == WF_SUBMITTED; i++) {
        bool is_listed = (*self->state && wf_word_in(self->state, endings[i].states)) ||
                         (*self->reason && wf_word_in(self->reason, endings[i].states));
        /* srun also speaks of cancelling when it gives up a launch by itself. */
        bool is_own =
            i == WITHDRAWN && !self->base.has_arrived && mentions(wf_span_of(printed), "aunch failed|execve");
        if ((self->causes >> i & 1 || is_listed) && !is_own) {
            status.state = i == WITHDRAWN ? WF_WITHDRAWN : WF_DROPPED;
            snprintf(status.why, sizeof status.why, "%s", endings[i].why);
        }
    }
    pthread_mutex_unlock(&self->slurm->queue.lock);
    return status;
}

wf_queue_status wf_slurm_finish(wf_submission *submission, bool as_planned, const wf_stop *stop)
{
    wf_slurm_submission *self = (wf_slurm_submission *)submission;
    bool is_job = !self->slurm->allocation;
    bool was_forced = submission->launcher.output >= 0;
    bool is_explained = self->causes & ~(1U << WITHDRAWN);
    if (is_job && !as_planned && !is_explained && (*submission->id || self->causes))
        wf_slurm_queue_refresh(self, stop);
    wf_queue_status status = status_at_end(self);
    int signal = wf_launcher_end(&submission->launcher);
    if (signal && !was_forced && !as_planned && status.state != WF_DROPPED) {
        const char *name = sigabbrev_np(signal);
        status.state = WF_DROPPED;
        snprintf(status.why, sizeof status.why, "its srun was killed on this machine, by SIG%s",
                 name ? name : "RT");
    }
    status.cannot_execute = mentions(wf_span_of(status.why), "execve");
    /* srun gives its allocation back, unless it was killed or could not reach the controller. */
    bool ended_badly = was_forced || !as_planned || !submission->has_arrived ||
                       mentions(wf_span_of(wf_buf_text(&self->printed)), "error");
    wf_slurm_queue_remove(self, is_job && ended_badly);
    wf_buf_free(&self->printed);
    free(self);
    return status;
}
