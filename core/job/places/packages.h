/* packages.h: lets apt in a sandbox use what the repository's earlier jobs have downloaded. apt_method.sh
 * does the work inside the sandbox, and cache/packages.h has the store. */
#pragma once

#include "container/box.h"

struct wf_job_run;

/* Offers the stored packages to a sandbox whose system has just become writable, if it has apt. A store
 * that cannot be used is only warned of. Any thread. */
WF_MUST_USE int wf_packages_provide(struct wf_job_run *job, wf_box *box, wf_error *err);
/* Stores what apt has downloaded in the box. The job's processes must be gone, and the box not yet closed. */
void wf_packages_keep(struct wf_job_run *job, wf_box *box);
