#include "job/internal.h"

int wf_packages_provide(wf_job_run *job, wf_box *box, wf_error *err)
{
    (void)job;
    (void)box;
    (void)err;
    return WF_OK;
}

void wf_packages_keep(wf_job_run *job, wf_box *box)
{
    (void)job;
    (void)box;
}
