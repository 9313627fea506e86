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
    const char *folder, *stand_in; /* the same, unless the workspace is on the node's disk */
    const char *scripts;
    int lock;
} wf_node_folders;

/* Waits a little for the run's folder to show, and fails unless it is that of the run with this start. */
WF_MUST_USE int wf_node_folders_check(wf_session *session, double started, wf_error *err);
/* Fill the first four fields and set `lock` to -1. Sets the setup's `commands` and `record.work`.
 * `workspaces` and `resumed` may be NULL. */
WF_MUST_USE int wf_node_folders_open(wf_node_folders *folders, const char *workspaces, const wf_cell *cell,
                                     const wf_kept_job *resumed, wf_error *err);
/* Also after a failure of wf_node_folders_open. */
WF_MUST_USE int wf_node_folders_close(wf_node_folders *folders, bool is_kept, wf_error *err);
