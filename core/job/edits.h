/* edits.h: keeps what a person changes in a job's checkouts, in a shell or while the job is kept.
 *
 * A job that passes loses its workspace, and has then passed on other files than the run's source. So the
 * edits are stored with the run as a patch, and the run is incomplete. */
#pragma once

#include "schedule/schedule.h"
#include "session/config.h"

#include <time.h>

struct wf_job_run;
struct wf_session;

/* Adds the files that have changed after `since` to the job's edits, and writes the patch of them all. */
WF_MUST_USE int wf_edits_collect(struct wf_job_run *job, struct timespec since, wf_error *err);
/* Before newer files replace those of `snapshot`: saves the edits so far as a patch of their own. */
WF_MUST_USE int wf_edits_back_up(struct wf_job_run *job, const wf_value *snapshot, struct timespec since,
                                 wf_error *err);
/* Gives the moment, by the clock of the job's file system, after which a change counts as an edit. */
WF_MUST_USE int wf_edits_begin(struct timespec *since, struct wf_job_run *job, wf_error *err);
/* The path of the patch of a cell that has run, or NULL if it has none. */
const char *wf_edits_patch(wf_arena *arena, const wf_run_config *config, const wf_cell *cell);

typedef struct wf_patch_summary {
    const char *digest; /* of what git would apply, or NULL if that is nothing */
    bool has_notes;     /* on edits that git would not apply */
} wf_patch_summary;

wf_patch_summary wf_edits_summary(wf_arena *arena, const char *path);
