/* probe.h: a probe is one of the runs by which `wfrun bisect` tries a failed run's job on another commit.
 *
 * It has the failed run's branch, base, commits of other repositories, and workflow files that git lacks. It
 * deploys nothing, and has machines, cache entries and concurrency groups of its own. */
#pragma once

#include "store/stored_run.h"

/* All of it must last as long as the run. */
typedef struct wf_probe {
    const wf_stored_run *failed;
    const char *commit;     /* among the objects of that run's snapshot */
    const wf_value *search; /* as in wf_run_config */
    bool is_repeated;       /* the commit is tried several times, so no job may be reused */
} wf_probe;
