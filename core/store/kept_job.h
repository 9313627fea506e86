/* kept_job.h: a failed job whose folder was kept, so that a shell or a later run can go on in it.
 *
 * Its state is stored beside its folder: a checkpoint before each of its steps, the results of those steps,
 * and the failed step's variables, folder and command. docs/storage.md gives the format. */
#pragma once

#include "store/store.h"

/* Beside the state of a job that ran on a cluster: {format, node, folder, needs}. */
#define WF_KEPT_NODE "node.json"

/* A kept job that has been taken over. */
typedef struct wf_kept_job {
    struct wf_kept_job *next;
    const wf_value *stored; /* its cell in the earlier run */
    int lock;
    const char *folder;
    const wf_value *state;
    size_t first_step;
    const wf_value *checkpoint; /* before that step */
    const struct wf_cell *cell; /* that goes on in it, once known */
    const char *node;           /* of a cluster, if the folder is on that one's own disk */
} wf_kept_job;

/* Tells whether the kept folder has something that steps made from other source than `snapshot`. */
bool wf_kept_job_is_stale(const wf_kept_job *kept, const wf_value *snapshot);
/* Gives the path of a file, such as WF_KEPT_STATE, in the folder beside a job's. "" gives that folder. */
const char *wf_kept_job_file(wf_arena *arena, const char *job_folder, const char *name);
/* Gives the place of a job's folder in the state folder. For a job folder on a node's own disk, that is a
 * stand-in which says where it is. */
const char *wf_kept_job_shared_folder(wf_arena *arena, const wf_store *store, const char *job_folder);
/* Reads WF_KEPT_NODE of the job that was kept with this workspace. Gives NULL if it has none. */
const wf_value *wf_kept_job_node(wf_arena *arena, const wf_store *store, const char *workspace);
