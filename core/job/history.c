#include "job/internal.h"

#include "session/history.h"
#include "store/stored_run.h"

#include <unistd.h>

void wf_step_record_metric(wf_step_run *run, const wf_value *event)
{
    wf_job_history *own = &run->job->history;
    pthread_mutex_lock(&own->lock);
    if (!own->metrics)
        own->metrics = wf_map(&own->arena);
    const wf_value *copy = wf_value_copy(&own->arena, event);
    wf_set(&own->arena, own->metrics, wf_text_at(copy, "name"), copy);
    pthread_mutex_unlock(&own->lock);
    wf_session_expect_result(run->job->session);
}

int wf_step_metrics_at(const wf_value **out, wf_arena *arena, wf_step_run *run, const char *commit,
                       wf_error *err)
{
    return wf_session_metrics_at(out, arena, run->job->session, run->job->cell, commit, err);
}

void wf_step_record_tests(wf_step_run *run)
{
    wf_job_history *own = &run->job->history;
    pthread_mutex_lock(&own->lock);
    wf_test_list_take(&own->tests, &run->reports.tests);
    pthread_mutex_unlock(&own->lock);
}

/* Masks the names one by one, but only after one search through all of them has found a secret. */
static void mask_names(wf_buf *names, wf_masker *masker)
{
    wf_span rest = {wf_buf_text(names), names->len};
    if (!wf_holds_secret(masker, rest))
        return;
    WF_AUTO_BUF wf_buf scratch = {0};
    wf_buf masked = {.failed = names->failed};
    for (wf_span name; wf_next_name(&rest, &name);) {
        name = wf_mask(masker, &scratch, name);
        wf_buf_add(&masked, name.ptr, name.len);
        wf_buf_putc(&masked, '\0');
    }
    masked.failed |= scratch.failed;
    wf_buf_free(names);
    *names = masked;
}

/* Gives the job's metrics as a masked list. What a cancel has cut short would read as a fall. */
static const wf_value *final_metrics(wf_job_run *job, bool was_cancelled)
{
    wf_arena *arena = &job->history.arena;
    if (!job->history.metrics || was_cancelled || wf_alarm_is_due(wf_session_cancel_alarm(job->session)))
        return NULL;
    wf_value *metrics = wf_array(arena);
    WF_EACH(entry, job->history.metrics) {
        wf_value *metric = wf_object_clone(arena, wf_mask_value(job->masker, arena, entry->value));
        wf_set_text(arena, metric, "better", wf_get_text(entry->value, "better"));
        wf_push(arena, metrics, metric);
    }
    return metrics;
}

static void store_test_names(const wf_job_run *job, wf_span names)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *path = wf_test_names_path(&arena, job->config->record.folder, job->cell->number);
    wf_error ignored; /* `rerun --test` then searches all cells */
    if (names.len && !arena.failed && wf_make_folders(wf_path_parent(&arena, path), 0700, &ignored) == 0 &&
        wf_write_file(path, names, &ignored) < 0)
        unlink(path);
}

void wf_job_record_history(wf_job_run *job, bool was_cancelled)
{
    wf_job_history *own = &job->history;
    const wf_value *metrics = final_metrics(job, was_cancelled);
    if (!own->tests.names.len && !metrics)
        return;
    if (own->is_void || job->checkpoints.is_altered || job->checkpoints.resumed ||
        wf_warm_is_abandoned(job->warm))
        return;
    mask_names(&own->tests.names, job->masker);
    store_test_names(job, wf_test_list_packed(&own->tests).names);
    wf_value *rest = wf_object(&own->arena);
    wf_set(&own->arena, rest, "metrics", metrics);
    wf_set(&own->arena, rest, "warm", wf_bool(own->is_warm));
    if (own->arena.failed)
        wf_job_warn(job, "the job is missing from the history: out of memory");
    else
        wf_session_record_tests(job->session, job->cell, &own->tests, rest);
}

void wf_job_history_free(wf_job_history *history)
{
    wf_test_list_free(&history->tests);
    wf_arena_free(&history->arena);
}
