/* rerun.h: the runs that wfrun.h does not offer: those that repeat an earlier one, or that stop for a person.
 */
#pragma once

#include "api/request.h"
#include "job/breakpoints.h"

typedef struct wf_private_options {
    const wf_rerun_options *rerun; /* or NULL; it must last as long as the run */
    wf_debugger debugger;
    bool is_night;         /* --cron */
    const wf_value *flags; /* words for the run's record, of the flags that only the command line obeys */
    /* Called just before the run is stored. From then on only a cancel leaves its record whole. May be NULL.
     */
    void (*before_storing)(wf_run *run);
} wf_private_options;

/* Between wf_run_new and wf_run_start. */
void wf_run_set_private_options(wf_run *run, const wf_private_options *private_options);

/* For prepare.c, in place of wf_request_snapshot: takes the earlier run's source, and the commits that its
 * refs meant. */
WF_MUST_USE int wf_request_use_earlier_source(wf_request *request, wf_error *err);
/* Once the run has its source: keeps an imported one from what is the user's. `imported` may be NULL. */
WF_MUST_USE int wf_request_guard(wf_request *request, const wf_value *imported, wf_error *err);
/* Gives the run the earlier one's github.run_id and run_number, as GitHub does, and the next attempt. */
void wf_request_number_attempt(wf_request *request);
