/* Puts the run's writes to GitHub in order, and stores them as events. */
#include "job/internal.h"

#include <sys/file.h>

int wf_github_lock_writes(int *lock, const wf_incoming *request, wf_error *err)
{
    enum { RETRY_MS = 5 };
    const wf_job_run *job = request->user;
    const char *path = wf_path_join(request->arena, job->config->record.folder, "writes.lock");
    WF_TRY(wf_arena_check(request->arena, err));
    while (wf_lock(lock, path, LOCK_EX | LOCK_NB, err) == WF_EEXISTS)
        WF_TRY(wf_stop_wait(request->stop, -1, 0, wf_now() + RETRY_MS, err));
    return WF_OK;
}

/* Copies a value with its keys masked. Events have only their strings masked, but here a job chose the keys.
 */
static const wf_value *mask_keys(wf_masker *masker, wf_arena *arena, const wf_value *value)
{
    if (wf_is_scalar(value))
        return value;
    wf_value *copy = value->kind == WF_ARRAY ? wf_array(arena) : wf_map(arena);
    WF_EACH(entry, value) {
        const wf_value *inner = mask_keys(masker, arena, entry->value);
        if (entry->key)
            wf_set(arena, copy, wf_value_text(wf_mask_value(masker, arena, wf_string(arena, entry->key))),
                   inner);
        else
            wf_push(arena, copy, inner);
    }
    return copy;
}

void wf_github_store_write(const wf_job_run *job, wf_github_write write)
{
    enum { MAX_DESCRIPTION = 300 };
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *event = wf_job_event(&arena, job, "github.write");
    wf_set_text(&arena, event, "kind", write.kind);
    wf_set_text(&arena, event, "description",
                wf_excerpt(&arena, wf_span_of(write.description), MAX_DESCRIPTION));
    wf_set(&arena, event, "sent", wf_bool(write.is_sent));
    wf_set_text(&arena, event, "reason", write.reason);
    if (write.subject > 0)
        wf_set_number(&arena, event, "subject", write.subject);
    if (write.deletes)
        wf_set(&arena, event, "deleted", wf_bool(true));
    if (write.details)
        wf_set(&arena, event, "details", mask_keys(job->masker, &arena, write.details));
    wf_job_emit(job, event);
    wf_warm_note_effect(job->warm, "it writes to GitHub");
}
