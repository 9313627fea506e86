/* outputs_read.h: whose outputs a run depends on, for when some of the earlier run's are not known. */
#pragma once

#include "run/selection.h"

typedef struct wf_reading {
    wf_arena *arena;
    /* Jobs by their ids with callers, as keys. */
    wf_value *running;       /* those whose steps run; it grows if it `spreads` */
    const wf_value *unknown; /* those whose outputs are not known */
    bool spreads;            /* what needs a job in `running` runs too */

    /* Results. */
    wf_value *read;     /* id -> the id of a job that reads its unknown outputs */
    wf_value *selected; /* every job that the wish selects */
} wf_reading;

/* A job that does not run still has its condition, matrix, name and inputs evaluated. */
WF_MUST_USE int wf_find_outputs_read(wf_reading *reading, const wf_workflow *workflow, wf_wish wish,
                                     wf_error *err);
