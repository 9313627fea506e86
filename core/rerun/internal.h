/* internal.h: the inside of a rerun, for the files of this folder. */
#pragma once

#include "rerun/rerun.h"

struct wf_rerun {
    wf_rerun_options options;
    wf_session *session;
    wf_arena *arena;
    bool is_newer;      /* the source differs from the earlier run's */
    wf_value *by_key;   /* the earlier cells, in lists */
    wf_value *fresh;    /* the ids of the jobs that have run anew, as keys */
    wf_value *rebuilt;  /* the ids of those that have run only because their results were outdated */
    wf_value *repeated; /* "number N" of the earlier cells that have run again, and the ids of new cells */
    const wf_value *needed; /* the ids of the jobs that those which are to run need, as keys */
    const wf_value *urgent; /* the ids of the jobs that the failed ones need, as keys */
    wf_value *reused;       /* by the new number, the earlier cell */
    const wf_value *read;   /* the ids of the jobs whose outputs are read but not known, as keys */
    wf_kept_job *resumed;   /* the kept jobs that it has taken over */
};
