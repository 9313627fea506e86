/* node_folders.h: a job's folders on a node.
 *
 * Its scripts and command files hold secrets, so they are always on the node itself. Its workspace may be
 * too. Then the shared folder has a stand-in at the usual place, which says where it is. Whatever removes the
 * stand-in, such as `wfrun gc`, has the next job on that node remove the workspace. */
#pragma once

#include "session/session.h"
#include "store/kept_job.h"

typedef struct wf_node_folders {
    wf_arena *arena;
    wf_run_config *config;
    const char *node;
    const wf_value *resources;

    /* Private. */
    const char *folder;   /* the job's */
    const char *stand_in; /* equal to `folder`, unless that is on the node's disk */
    const char *scripts;
    int lock;
} wf_node_folders;

/* Waits a little for the run's folder to show, and fails unless it is that of the run with this start. */
WF_MUST_USE int wf_node_folders_check(wf_session *session, double started, wf_error *err);
/* Makes the job's folders, and sets the configuration's `commands` and `record.work`. The caller fills the
 * first four fields, and sets `lock` to -1. `workspaces`, a folder on the node's own disk, and `resumed` may
 * be NULL. */
WF_MUST_USE int wf_node_folders_open(wf_node_folders *folders, const char *workspaces, const wf_cell *cell,
                                     const wf_kept_job *resumed, wf_error *err);
/* Removes the scripts, and the stand-in unless the job `is_kept`. Call it also after a failure of
 * wf_node_folders_open. */
WF_MUST_USE int wf_node_folders_close(wf_node_folders *folders, bool is_kept, wf_error *err);
