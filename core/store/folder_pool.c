#include "store/folder_pool.h"

#include "base/file.h"
#include "process/subids.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The largest tree that the thread takes. Going through a larger one twice would cost more than it saves. */
enum { MOST_FOLDERS = 16 };

enum { MOST_WAITING = 2 }; /* a job's folder and its layers */

typedef struct removal {
    char *path;
    void (*discard)(const char *path);
} removal;

struct wf_folder_pool {
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    pthread_t thread;
    bool started, closing;
    removal waiting[MOST_WAITING];
    size_t waiting_count;

    wf_arena arena;
    const char *spare, *spare_parts[2]; /* a folder for the next job, and the deepest ones in it */
    enum { WF_SPARE_NONE, WF_SPARE_WANTED, WF_SPARE_READY } spare_state;
};

/* Removes the files of a tree. Returns whether nothing is left but folders, and no more of them than
 * *allowed. Stops at a mount. */
static bool remove_files(int at, const char *name, int *allowed)
{
    if (*allowed == 0 || wf_is_mount_point(at, name))
        return false;
    (*allowed)--;
    WF_AUTO_FD int fd = openat(at, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return false;
    _Alignas(struct dirent64) char entries[2048];
    for (;;) {
        ssize_t length = getdents64(fd, entries, sizeof entries);
        if (length <= 0)
            return length == 0;
        for (ssize_t offset = 0; offset < length;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + offset);
            offset += entry->d_reclen;
            if (entry->d_type != DT_DIR) {
                if (unlinkat(fd, entry->d_name, 0) < 0)
                    return false;
            } else if (!wf_word_in(entry->d_name, ". ..") && !remove_files(fd, entry->d_name, allowed)) {
                return false;
            }
        }
    }
}

static bool make_spare(const wf_folder_pool *pool)
{
    wf_error ignored; /* the job meets the same error */
    return wf_make_folders(pool->spare_parts[0], 0777, &ignored) == 0 &&
           wf_make_folders(pool->spare_parts[1], 0777, &ignored) == 0;
}

/* Makes the spare and removes a tree, whichever waits. Releases the lock meanwhile. */
static void do_pending_work(wf_folder_pool *pool)
{
    removal next = {0};
    if (pool->waiting_count)
        next = pool->waiting[--pool->waiting_count];
    bool wanted = pool->spare_state == WF_SPARE_WANTED;
    pthread_mutex_unlock(&pool->lock);
    bool made = wanted && make_spare(pool);
    if (next.path)
        next.discard(next.path); /* gc deals with what is left */
    free(next.path);
    pthread_mutex_lock(&pool->lock);
    if (wanted)
        pool->spare_state = made ? WF_SPARE_READY : WF_SPARE_NONE;
}

static void *pool_thread(void *argument)
{
    wf_folder_pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    while (pool->waiting_count || !pool->closing) {
        if (pool->waiting_count || pool->spare_state == WF_SPARE_WANTED)
            do_pending_work(pool);
        else
            pthread_cond_wait(&pool->has_work, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static void name_spare(wf_folder_pool *pool, const char *folder, const char *const parts[2])
{
    pool->spare = wf_format(&pool->arena, "%s.next", folder);
    for (size_t i = 0; i < WF_COUNT(pool->spare_parts); i++)
        pool->spare_parts[i] = wf_path_join(&pool->arena, pool->spare, parts[i]);
}

void wf_folder_pool_provide(wf_folder_pool *pool, const char *folder, const char *const parts[2])
{
    pthread_mutex_lock(&pool->lock);
    /* The thread starts when a job has ended, so a run of one job makes no spare. */
    if (pool->started && !pool->spare)
        name_spare(pool, folder, parts);
    bool fits = pool->spare_state == WF_SPARE_READY &&
                wf_streq(wf_path_within(pool->spare, pool->spare_parts[0]), parts[0]);
    if (fits && rename(pool->spare, folder) == 0)
        pool->spare_state = WF_SPARE_NONE;
    if (pool->spare && pool->spare_state == WF_SPARE_NONE && !pool->arena.failed)
        pool->spare_state = WF_SPARE_WANTED;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->has_work);
}

bool wf_folder_pool_discard(wf_folder_pool *pool, const char *folder, void (*discard)(const char *path))
{
    char *aside = NULL;
    wf_error ignored;
    if (asprintf(&aside, "%s.old", folder) < 0)
        return false;
    pthread_mutex_lock(&pool->lock);
    if (!pool->started)
        pool->started = wf_thread_start(&pool->thread, pool_thread, pool, &ignored) == 0;
    bool taken = pool->started && pool->waiting_count < MOST_WAITING && rename(folder, aside) == 0;
    if (taken)
        pool->waiting[pool->waiting_count++] = (removal){.path = aside, .discard = discard};
    else
        free(aside);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->has_work);
    return taken;
}

int wf_folder_pool_remove(wf_folder_pool *pool, const char *folder, wf_error *err)
{
    int allowed = MOST_FOLDERS;
    if (remove_files(AT_FDCWD, folder, &allowed) && wf_folder_pool_discard(pool, folder, wf_discard_tree))
        return WF_OK;
    return wf_remove_owned(folder, err);
}

void wf_folder_pool_finish(wf_folder_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_signal(&pool->has_work);
    pthread_mutex_unlock(&pool->lock);
    if (pool->started)
        pthread_join(pool->thread, NULL);
    if (pool->spare)
        wf_discard_tree(pool->spare);
    wf_arena_free(&pool->arena);
    pool->spare = NULL;
    pool->spare_state = WF_SPARE_NONE;
    pool->started = false;
    pool->closing = false;
}

wf_folder_pool *wf_folder_pool_new(void)
{
    wf_folder_pool *pool = malloc(sizeof *pool);
    if (pool)
        *pool = (wf_folder_pool){.lock = PTHREAD_MUTEX_INITIALIZER, .has_work = PTHREAD_COND_INITIALIZER};
    return pool;
}

void wf_folder_pool_free(wf_folder_pool *pool)
{
    if (pool)
        wf_folder_pool_finish(pool);
    free(pool);
}
