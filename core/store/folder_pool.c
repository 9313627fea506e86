#include "store/folder_pool.h"

#include "base/file.h"
#include "process/subids.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* With more than these, going through them twice would cost more than it saves. */
enum { MOST_FOLDERS = 16 };

struct wf_folder_pool {
    pthread_mutex_t lock;
    pthread_cond_t called;
    pthread_t thread;
    bool started, closing;
    char *doomed; /* an empty tree that waits for the thread */

    wf_arena arena;
    const char *spare, *spare_parts[2]; /* a folder for the next job, and the deepest ones in it */
    enum { WF_SPARE_NONE, WF_SPARE_WANTED, WF_SPARE_READY } spare_state;
};

/* Returns whether nothing is left but folders, and no more of them than *allowed. Stops at a mount. */
static bool remove_files(int at, const char *name, int *allowed)
{
    if (--*allowed < 0 || wf_is_mount_point(at, name))
        return false;
    WF_AUTO_FD int fd = openat(at, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    _Alignas(struct dirent64) char entries[2048];
    ssize_t length = -1;
    while (fd >= 0 && (length = getdents64(fd, entries, sizeof entries)) > 0) {
        const struct dirent64 *entry;
        for (ssize_t offset = 0; offset < length; offset += entry->d_reclen) {
            entry = (const struct dirent64 *)(entries + offset);
            if (entry->d_type == DT_DIR
                    ? !wf_word_in(entry->d_name, ". ..") && !remove_files(fd, entry->d_name, allowed)
                    : unlinkat(fd, entry->d_name, 0) < 0)
                return false;
        }
    }
    return length == 0;
}

static bool make_spare(const wf_folder_pool *folder_pool)
{
    wf_error ignored; /* the job meets the same fault */
    return wf_make_folders(folder_pool->spare_parts[0], 0777, &ignored) == 0 &&
           wf_make_folders(folder_pool->spare_parts[1], 0777, &ignored) == 0;
}

/* Does what waits, without the lock meanwhile. */
static void do_setup_ops(wf_folder_pool *folder_pool)
{
    char *doomed = folder_pool->doomed;
    bool wanted = folder_pool->spare_state == WF_SPARE_WANTED;
    folder_pool->doomed = NULL;
    pthread_mutex_unlock(&folder_pool->lock);
    bool made = wanted && make_spare(folder_pool);
    if (doomed)
        wf_discard_tree(doomed); /* gc deals with what is left */
    free(doomed);
    pthread_mutex_lock(&folder_pool->lock);
    if (wanted)
        folder_pool->spare_state = made ? WF_SPARE_READY : WF_SPARE_NONE;
}

static void *serve(void *argument)
{
    wf_folder_pool *folder_pool = argument;
    pthread_mutex_lock(&folder_pool->lock);
    while (folder_pool->doomed || !folder_pool->closing) {
        if (folder_pool->doomed || folder_pool->spare_state == WF_SPARE_WANTED)
            do_setup_ops(folder_pool);
        else
            pthread_cond_wait(&folder_pool->called, &folder_pool->lock);
    }
    pthread_mutex_unlock(&folder_pool->lock);
    return NULL;
}

static void name_spare(wf_folder_pool *folder_pool, const char *folder, const char *const parts[2])
{
    folder_pool->spare = wf_format(&folder_pool->arena, "%s.next", folder);
    for (size_t i = 0; i < WF_COUNT(folder_pool->spare_parts); i++)
        folder_pool->spare_parts[i] = wf_path_join(&folder_pool->arena, folder_pool->spare, parts[i]);
}

/* The thread starts when a job has ended, so a run of one job makes no spare. */
void wf_folder_pool_provide(wf_folder_pool *folder_pool, const char *folder, const char *const parts[2])
{
    pthread_mutex_lock(&folder_pool->lock);
    if (folder_pool->started && !folder_pool->spare)
        name_spare(folder_pool, folder, parts);
    if (folder_pool->spare_state == WF_SPARE_READY && rename(folder_pool->spare, folder) == 0)
        folder_pool->spare_state = WF_SPARE_NONE;
    if (folder_pool->spare && folder_pool->spare_state == WF_SPARE_NONE && !folder_pool->arena.failed)
        folder_pool->spare_state = WF_SPARE_WANTED;
    pthread_mutex_unlock(&folder_pool->lock);
    pthread_cond_signal(&folder_pool->called);
}

/* Returns false if the thread is behind with its work, or cannot be had. */
static bool hand_over(wf_folder_pool *folder_pool, const char *folder)
{
    char *aside = NULL;
    wf_error ignored;
    if (asprintf(&aside, "%s.empty", folder) < 0)
        return false;
    pthread_mutex_lock(&folder_pool->lock);
    folder_pool->started =
        folder_pool->started || wf_thread_start(&folder_pool->thread, serve, folder_pool, &ignored) == 0;
    bool taken = folder_pool->started && !folder_pool->doomed && rename(folder, aside) == 0;
    if (taken)
        folder_pool->doomed = aside;
    else
        free(aside);
    pthread_mutex_unlock(&folder_pool->lock);
    pthread_cond_signal(&folder_pool->called);
    return taken;
}

int wf_folder_pool_remove(wf_folder_pool *folder_pool, const char *folder, wf_error *err)
{
    return remove_files(AT_FDCWD, folder, &(int){MOST_FOLDERS}) && hand_over(folder_pool, folder)
               ? WF_OK
               : wf_remove_owned(folder, err);
}

void wf_folder_pool_finish(wf_folder_pool *folder_pool)
{
    pthread_mutex_lock(&folder_pool->lock);
    folder_pool->closing = true;
    pthread_cond_signal(&folder_pool->called);
    pthread_mutex_unlock(&folder_pool->lock);
    if (folder_pool->started)
        pthread_join(folder_pool->thread, NULL);
    if (folder_pool->spare)
        wf_discard_tree(folder_pool->spare);
    wf_arena_free(&folder_pool->arena);
    folder_pool->spare = NULL;
    folder_pool->spare_state = WF_SPARE_NONE;
    folder_pool->started = folder_pool->closing = false;
}

wf_folder_pool *wf_folder_pool_new(void)
{
    wf_folder_pool *folder_pool = malloc(sizeof *folder_pool);
    if (folder_pool)
        *folder_pool =
            (wf_folder_pool){.lock = PTHREAD_MUTEX_INITIALIZER, .called = PTHREAD_COND_INITIALIZER};
    return folder_pool;
}

void wf_folder_pool_free(wf_folder_pool *folder_pool)
{
    if (folder_pool)
        wf_folder_pool_finish(folder_pool);
    free(folder_pool);
}
