/* What a running job records for `wfrun why`. */
#include "job/context_parts.h"

void wf_step_explain(wf_step_run *run, const wf_condition *condition, bool holds)
{
    wf_privacy privacy = {run->job->masker, run->job->config->input.privacy.by_name};
    run->explanation = wf_explain(&run->arena, condition, &run->scope, holds, &privacy);
    run->scope.trace = NULL;
}

void wf_job_on_suspect_read(const wf_scope *scope, const char *message)
{
    wf_job_run *job = scope->user;
    unsigned hash = 5381;
    for (const char *c = message; *c; c++)
        hash = hash * 33 + (unsigned char)*c;
    hash |= 1U << 31;
    for (size_t i = 0; i < WF_COUNT(job->suspect_reads); i++) {
        unsigned known = 0;
        if (atomic_compare_exchange_strong(&job->suspect_reads[i], &known, hash))
            wf_job_warn(job, "%s", message);
        if (!known || known == hash)
            return;
    }
}
