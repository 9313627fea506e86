/* folder_pool.h: makes and removes the empty folders of jobs on a thread of its own. They are much of what a
 * short job costs, since removing a folder can wait for the disk, where removing a fresh file does not. */
#pragma once

#include "base/arena.h"
#include "base/stop.h"

/* Starts as all zeros. Any thread may use it. */
typedef struct wf_folder_pool {
    pthread_mutex_t lock;
    pthread_cond_t called;
    pthread_t thread;
    bool started, closing;
    char *doomed; /* an empty tree that waits for the thread */

    wf_arena arena;
    const char *spare, *spare_parts[2]; /* a folder for the next job, and the deepest ones in it */
    enum { WF_SPARE_NONE, WF_SPARE_WANTED, WF_SPARE_READY } spare_state;
} wf_folder_pool;

/* Puts a new folder at `folder` if one is ready; otherwise the caller makes it. `parts` are the two relative
 * paths below it that every job of the run needs. */
void wf_folder_pool_provide(wf_folder_pool *folder_pool, const char *folder, const char *const parts[2]);
/* As wf_remove_owned: the files and the path are gone on return. A few empty folders may stay beside it for a
 * moment. */
WF_MUST_USE int wf_folder_pool_remove(wf_folder_pool *folder_pool, const char *folder, wf_error *err);
/* Waits until nothing of the janitor's is left. Call it when no job runs any more. */
void wf_folder_pool_finish(wf_folder_pool *folder_pool);
