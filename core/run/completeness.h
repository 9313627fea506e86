/* completeness.h: what a run in which nothing failed is still missing, and the command that completes it.
 *
 * A run passes only if all that was asked for, and can run on this system, ran on this source. Otherwise it
 * is incomplete. docs/cli.md lists the cases. Only the runner's thread uses this. */
#pragma once

#include "rerun/rerun.h"

/* What the cells that have ended so far say about the run. */
typedef struct wf_completeness {
    wf_arena *arena;
    wf_session *session;
    const wf_run_config *config;
    const wf_rerun *rerun; /* or NULL */
    wf_value *missing;     /* "KIND ID" -> {kind, id, message} */
    wf_value *ran;         /* the ids of the jobs that ran or were reused, and of their callers, as keys */
    wf_value *skipped;     /* id -> why its first skipped cell was */
    wf_value *foreign;     /* the ids of the jobs with a cell for another system, as keys */
    wf_value *blocked;     /* the ids of the jobs that need an omitted one, and of their callers */
    bool needs_current;    /* the completing rerun must run everything on the working tree */
    wf_value *flags;       /* that the completing rerun needs, as keys */
    wf_value *patches;     /* digest -> the path of a patch that it needs applied first */
    wf_value *outdated;    /* the names of the cells whose results are from older source */
    wf_value *without_devices; /* the ids of the jobs that were skipped for want of devices, as keys */
    const char *refusal;       /* why GitHub would not run the workflow, or NULL */
    bool has_stale_remote;     /* a stored commit stood in for a server's */
    bool lacked_server;        /* a job has one of WF_JOB_GAPS */
} wf_completeness;

wf_completeness wf_completeness_new(wf_arena *arena, wf_session *session, const wf_rerun *rerun);
/* Takes note of a cell that has ended, and of its job.end event. */
void wf_completeness_add(wf_completeness *self, const wf_cell *cell, const wf_value *end);
/* Gives {reason, missing, command} once all cells have ended, or NULL if nothing is missing. */
const wf_value *wf_completeness_finish(wf_completeness *self);
