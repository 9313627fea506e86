/* needed_outputs.h: whose outputs a rerun depends on, for when some of the earlier run's are not known. */
#pragma once

#include "rerun/rerun.h"
#include "schedule/selection.h"

/* The result of wf_find_needed_outputs. Jobs are known by their ids with callers. */
typedef struct wf_needed_outputs {
    wf_value *read;     /* id -> the id of a job that reads its unknown outputs */
    wf_value *selected; /* as keys; empty if all outputs are known */

    /* Private. */
    wf_arena *arena;
    wf_value *running, *unknown;
    bool spreads; /* what needs a job in `running` runs too */
} wf_needed_outputs;

/* Finds the jobs whose outputs are unknown but read. `cells` are the earlier run's. A job that keeps its
 * result still has its condition, matrix, name and inputs evaluated, so it reads too. */
WF_MUST_USE int wf_find_needed_outputs(wf_needed_outputs *out, wf_arena *arena, const wf_value *cells,
                                       const wf_rerun_options *rerun, const wf_workflow *workflow,
                                       wf_job_selection selection, wf_error *err);
