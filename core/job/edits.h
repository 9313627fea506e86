/* edits.h: keeps what a person changes in a job's checkouts, in a shell or while the job is kept.
 *
 * A job that passes loses its workspace, and has then passed on other files than the run's source. So the
 * edits are stored with the run as a patch, and the run is incomplete. */
#pragma once

#include "schedule/schedule.h"
#include "session/config.h"

/* Gives the path of the patch of a cell that has run, or NULL if it has none. */
const char *wf_edits_patch(wf_arena *arena, const wf_run_config *config, const wf_cell *cell);

/* What a stored patch holds. */
typedef struct wf_patch_summary {
    const char *digest; /* of what git would apply, or NULL if that is nothing */
    bool has_notes;     /* on edits that git would not apply */
} wf_patch_summary;

/* Reads a stored patch. One that cannot be read counts as having only notes. */
wf_patch_summary wf_edits_summary(wf_arena *arena, const char *path);
