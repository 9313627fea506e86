/* folder_pool.h: makes and removes the folders of jobs on a thread of its own. They are much of what a
 * short job costs, since removing a folder can wait for the disk, where removing a fresh file does not. */
#pragma once

#include "base/arena.h"
#include "base/stop.h"

/* Any thread may use a pool. */
typedef struct wf_folder_pool wf_folder_pool;

/* Gives NULL when out of memory. The thread starts only once there is work for it. */
wf_folder_pool *wf_folder_pool_new(void);
/* Finishes the pool's work, and frees it. Accepts NULL. */
void wf_folder_pool_free(wf_folder_pool *pool);
/* Puts a new folder at `folder` if one is ready; otherwise the caller makes it. `parts` are the two relative
 * paths below it that the job needs; the first tells one kind of folder from another. */
void wf_folder_pool_provide(wf_folder_pool *pool, const char *folder, const char *const parts[2]);
/* Removes a job's folder as wf_remove_owned does: the files and the path are gone on return. A few empty
 * folders may stay beside it for a moment. */
WF_MUST_USE int wf_folder_pool_remove(wf_folder_pool *pool, const char *folder, wf_error *err);
/* Renames a folder aside, and has the thread call `discard` on it. Returns false, and does nothing, if the
 * thread is behind with its work or cannot be had. */
bool wf_folder_pool_discard(wf_folder_pool *pool, const char *folder, void (*discard)(const char *path));
/* Waits until none of the pool's own folders is left. Call it when no job runs any more. */
void wf_folder_pool_finish(wf_folder_pool *pool);
