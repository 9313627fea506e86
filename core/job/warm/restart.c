/* Starts a job again from clean: when its machine turns out to have misled it, and the first time that a
 * step fails in it. That trial shows whether the step cannot run twice, or has failed for a reason of its
 * own. */
#include "job/warm/internal.h"

#include "base/digest.h"
#include "job/artifacts.h"

/* The key of a failure that is no step's. */
#define WHOLE_JOB "job"

bool wf_warm_is_abandoned(const wf_warm_job *warm)
{
    return warm && atomic_load(&warm->is_abandoned);
}

int wf_warm_earlier_steps(const wf_warm_job *warm)
{
    return warm ? warm->earlier_steps : -1;
}

bool wf_warm_abandon(wf_warm_job *warm, const char *reason)
{
    pthread_mutex_lock(&warm->lock);
    bool does = warm->attempt.is_warm && !warm->attempt.has_effects && !wf_warm_is_abandoned(warm);
    if (does) {
        warm->change = (wf_warm_change){.reason = wf_strdup(&warm->arena, reason), .needs_clean = true};
        atomic_store(&warm->is_abandoned, true);
    } else {
        warm->attempt.is_spoilt = true;
    }
    pthread_mutex_unlock(&warm->lock);
    return does;
}

int wf_warm_check(wf_warm_job *warm, int status, wf_error *err)
{
    if (status != WF_ENOTWARM)
        return status;
    wf_warm_abandon(warm, err->message);
    return wf_wrap(err, "the job cannot go on warm");
}

/* Gives a digest of the lines at the end of a step's output that say that something is there already, or "".
 * They tell `mkdir build && make check` failing at its start from a red test, when both attempts fail. */
static const char *signs_of_repetition(wf_arena *arena, wf_span tail)
{
    WF_AUTO_BUF wf_buf signs = {0};
    for (wf_span line; wf_split(&tail, '\n', &line);) {
        const char *text = wf_lower_ascii(arena, line);
        if (!strstr(text, "exists") && !strstr(text, "already") && !strstr(text, "not empty"))
            continue;
        for (; *text; text++)
            if (!wf_is_digit(*text))
                wf_buf_putc(&signs, *text);
    }
    return signs.len ? wf_digest_name(arena, signs.ptr) : "";
}

/* What has ended: a step, or the job without a step having failed. */
typedef struct ending {
    const char *key;
    const char *name;  /* masked */
    const char *signs; /* NULL if it has passed */
    bool is_expected;  /* it has failed in the way that a bisect looks for, which a clean run will confirm */
} ending;

/* A step that has passed warm before can run twice, so the machine was merely stale or the step is flaky. Nor
 * is a step to blame for what a cancel has left half done. */
static void conclude_trial(wf_warm_job *warm, ending step)
{
    wf_arena *arena = &warm->arena;
    bool may_be_unrepeatable = !wf_find(warm->repeatable, step.key) && !wf_flag_at(warm->record, "cancelled");
    if (wf_streq(step.signs, warm->trial_signs) || (step.signs && !may_be_unrepeatable))
        wf_set_text(arena, warm->own_failures, warm->trial_step, warm->trial_signs);
    else if (may_be_unrepeatable)
        warm->unrepeatable = wf_format(arena, "its step '%s' cannot run twice in one machine", step.name);
    warm->trial_step = NULL;
}

static void judge(wf_job_run *job, ending step)
{
    wf_warm_job *warm = job->warm;
    WF_AUTO_ARENA wf_arena scratch = {0};
    if (wf_warm_is_abandoned(warm) || wf_alarm_is_due(job->cancel))
        return;
    pthread_mutex_lock(&warm->lock);
    if (wf_streq(warm->trial_step, step.key))
        conclude_trial(warm, step);
    pthread_mutex_unlock(&warm->lock);
    if (!warm->attempt.is_warm)
        return;
    if (!step.signs) {
        wf_warm_put(warm, warm->repeatable, step.key, NULL);
        return;
    }
    if (step.is_expected)
        return;
    /* After a failure that was the job's own, the later ones may only follow from it. */
    if (wf_streq(wf_get_text(warm->own_failures, step.key), step.signs) || job->config->debugger.on_failure ||
        (job->failed && !wf_streq(step.key, WHOLE_JOB)))
        return;
    if (!wf_warm_abandon(warm, wf_format(&scratch, "'%s' has failed warm for the first time", step.name)))
        return;
    pthread_mutex_lock(&warm->lock);
    warm->trial_step = wf_strdup(&warm->arena, step.key);
    warm->trial_signs = wf_strdup(&warm->arena, step.signs);
    pthread_mutex_unlock(&warm->lock);
}

/* Tells whether this is the step whose failure the run's bisect looks for. */
static bool is_sought(const wf_step_run *run)
{
    const wf_value *search = run->job->config->search;
    const wf_cell *cell = run->job->cell;
    return wf_streq(wf_get_text(search, "job"), wf_local_id(cell->member, cell->id)) &&
           wf_streq(wf_get_text(search, "step"), run->name);
}

void wf_warm_judge_step(wf_step_run *run)
{
    wf_job_run *job = run->job;
    if (!job->warm || run->frame->caller || run->sequence != &job->sequence ||
        run->outcome == WF_RESULT_CANCELLED)
        return;
    ending step = {
        .key = wf_format(&run->arena, "%s %d", run->step->id, (int)run->stage),
        .name = wf_value_text(wf_mask_value(job->masker, &run->arena, wf_string(&run->arena, run->name)))};
    if (run->outcome == WF_FAILURE)
        step.signs = signs_of_repetition(&run->arena,
                                         wf_value_span(wf_log_tail(&job->log, &run->arena, run->log_offset)));
    step.is_expected = wf_streq(step.signs, "") && is_sought(run);
    if (run->conclusion == WF_FAILURE)
        job->warm->has_failed_step = true;
    judge(job, step);
}

/* Abandons an attempt that has passed without writing again what wfrun took back from its machine. The build
 * took that to be up to date. */
static void judge_pass(wf_job_run *job)
{
    wf_warm_job *warm = job->warm;
    WF_AUTO_ARENA wf_arena arena = {0};
    if (!warm->attempt.is_warm) {
        if (warm->trial_report && wf_warm_has_file(job, warm->trial_report))
            warm->unrepeatable = wf_format(&warm->arena, "it makes %s only once in a machine",
                                           wf_path_name(warm->trial_report));
        return;
    }
    const char *unwritten = wf_warm_unwritten_file(job);
    warm->trial_report = unwritten ? NULL : wf_warm_missing_report(&arena, job);
    if (unwritten)
        wf_warm_abandon(
            warm, wf_format(&arena, "it changed %s in an earlier attempt, and not in this one", unwritten));
    else if (warm->trial_report)
        wf_warm_abandon(warm,
                        wf_format(&arena, "it did not make %s again", wf_path_name(warm->trial_report)));
}

void wf_warm_note_toolchain(wf_warm_job *warm, const char *name)
{
    if (!warm)
        return;
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *earlier = warm->attempt.is_warm ? wf_dig(warm->record, "machine.toolchains") : NULL;
    WF_EACH(other, earlier) { /* a virtual environment or a configured build would go on with that one */
        if (!wf_find(earlier, name) && strncmp(other->key, name, strcspn(name, "/") + 1) == 0)
            wf_warm_abandon(warm, wf_format(&arena, "it uses %s, and had %s", name, other->key));
    }
    wf_warm_put(warm, warm->attempt.toolchains, name, NULL);
}

/* Takes the abandoned attempt's artifacts out of the run, which frees their names. */
static void delete_artifacts(wf_job_run *job)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *labels = wf_job_artifacts(&arena, job);
    WF_EACH(label, labels) {
        WF_EACH(id, job->warm->attempt.artifacts) {
            wf_error err;
            if (wf_value_number(id->value) == wf_number_at(label->value, "id") &&
                wf_job_delete_artifact(job, label->value, &err) < 0)
                wf_job_warn(job, "%s", err.message);
        }
    }
}

bool wf_warm_restart(wf_job_run *job)
{
    wf_warm_job *warm = job->warm;
    if (!warm)
        return false;
    if (!warm->has_failed_step)
        judge(job, (ending){.key = WHOLE_JOB, .name = "Set up job", .signs = job->failed ? "" : NULL});
    if (!job->failed && !wf_warm_is_abandoned(warm) && !wf_alarm_is_due(job->cancel))
        judge_pass(job);
    if (!wf_warm_is_abandoned(warm) || wf_alarm_is_due(job->cancel) ||
        !wf_alarm_move(job->cancel, job->deadline, WF_NEVER))
        return false;
    delete_artifacts(job);
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *event = wf_job_event(&arena, job, "job.restart");
    wf_set_text(&arena, event, "reason", warm->change.reason);
    wf_job_emit(job, event);
    warm->earlier_steps = atomic_load(&job->step_count);
    warm->has_failed_step = false;
    wf_warm_begin_attempt(warm);
    return true;
}
