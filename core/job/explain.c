/* What a running job records for `wfrun why`. */
#include "job/context_parts.h"

void wf_step_explain(wf_step_run *run, const wf_condition *condition, bool holds)
{
    wf_privacy privacy = {.masker = run->job->masker, .by_name = run->job->config->input.privacy.by_name};
    run->explanation = wf_explain(&run->arena, condition, &run->scope, holds, &privacy);
    run->scope.trace = NULL;
}

/* Hashes a text to a number that is never 0, which marks a free slot. */
static unsigned hash_of(const char *text)
{
    unsigned hash = 5381;
    for (const char *c = text; *c; c++)
        hash = hash * 33 + (unsigned char)*c;
    return hash | 1U << 31;
}

void wf_job_on_suspect_read(const wf_scope *scope, const char *message)
{
    wf_job_run *job = scope->user;
    unsigned hash = hash_of(message);
    for (size_t i = 0; i < WF_COUNT(job->suspect_reads); i++) {
        unsigned known = 0;
        if (atomic_compare_exchange_strong(&job->suspect_reads[i], &known, hash)) {
            wf_job_warn(job, "%s", message);
            return;
        }
        if (known == hash)
            return;
    }
}
