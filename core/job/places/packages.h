/* packages.h: the system packages that sandboxed jobs have downloaded. */
#pragma once

#include "container/box.h"

struct wf_job_run;

/* Offers the stored packages to a sandbox whose system has just become writable. */
WF_MUST_USE int wf_packages_provide(struct wf_job_run *job, wf_box *box, wf_error *err);
/* Stores what the job has downloaded. Its processes must be gone, and its box not yet closed. Does nothing
 * unless wf_packages_provide was called. */
void wf_packages_keep(struct wf_job_run *job, wf_box *box);
