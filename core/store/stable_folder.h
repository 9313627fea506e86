/* stable_folder.h: a path at which a job on the host has its folder, the same in every run.
 *
 * A job's folder belongs at WORK/RUN/JOB, its origin. While the job runs it is moved to WORK/NAME, and the
 * link WORK/NAME.owner says from where. Making that link is what claims the name: that is atomic also across
 * machines. */
#pragma once

#include "store/store.h"

/* A claim on a stable path. Zeroed, there is none. */
typedef struct wf_stable_folder {
    const char *path, *origin;
    int lock; /* on the folder, once it is at `path`. Whatever may still write there should hold a copy */
} wf_stable_folder;

/* Makes a NAME from a text that identifies a job. */
const char *wf_stable_folder_name(wf_arena *arena, const char *identity);
/* Tells whether an entry of a work folder is a stable folder or its link. */
bool wf_is_stable_folder(const char *name);

/* Claims `name` for the folder at `origin`, which need not exist yet. Gives WF_EEXISTS, naming the other's
 * run, if another job has it. */
WF_MUST_USE int wf_stable_folder_claim(wf_stable_folder *out, wf_arena *arena, const char *origin,
                                       const char *name, wf_error *err);
/* Moves the folder from its origin to the claimed path, or makes it there. With `leaves_link`, the origin
 * leads there meanwhile. */
WF_MUST_USE int wf_stable_folder_enter(wf_stable_folder *folder, bool leaves_link, wf_error *err);
/* Moves the folder back, and gives up the claim if there is one. */
WF_MUST_USE int wf_stable_folder_release(wf_stable_folder *folder, wf_error *err);

/* Releases the claims in `work` of jobs that were killed. A claim counts as such also if its origin is `own`,
 * a kept job that the caller has locked. `own` may be NULL. It goes on after a failure, and gives the last.
 */
int wf_stable_folders_recover(const wf_store *store, const char *work, const char *own, wf_error *err);
