#include "store/folder_pool.h"

#include "base/file.h"
#include "process/subids.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* With more than these, going through them twice would cost more than it saves. */
enum { MOST_FOLDERS = 16 };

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

static bool make_spare(const wf_janitor *janitor)
{
    wf_error ignored; /* the job meets the same fault */
    return wf_make_folders(janitor->spare_parts[0], 0777, &ignored) == 0 &&
           wf_make_folders(janitor->spare_parts[1], 0777, &ignored) == 0;
}

/* Does what waits, without the lock meanwhile. */
static void do_chores(wf_janitor *janitor)
{
    char *doomed = janitor->doomed;
    bool wanted = janitor->spare_state == WF_SPARE_WANTED;
    janitor->doomed = NULL;
    pthread_mutex_unlock(&janitor->lock);
    bool made = wanted && make_spare(janitor);
    if (doomed)
        wf_discard_tree(doomed); /* gc deals with what is left */
    free(doomed);
    pthread_mutex_lock(&janitor->lock);
    if (wanted)
        janitor->spare_state = made ? WF_SPARE_READY : WF_SPARE_NONE;
}

static void *serve(void *argument)
{
    wf_janitor *janitor = argument;
    pthread_mutex_lock(&janitor->lock);
    while (janitor->doomed || !janitor->closing) {
        if (janitor->doomed || janitor->spare_state == WF_SPARE_WANTED)
            do_chores(janitor);
        else
            pthread_cond_wait(&janitor->called, &janitor->lock);
    }
    pthread_mutex_unlock(&janitor->lock);
    return NULL;
}

static void name_spare(wf_janitor *janitor, const char *folder, const char *const parts[2])
{
    janitor->spare = wf_format(&janitor->arena, "%s.next", folder);
    for (size_t i = 0; i < WF_COUNT(janitor->spare_parts); i++)
        janitor->spare_parts[i] = wf_path_join(&janitor->arena, janitor->spare, parts[i]);
}

/* The thread starts when a job has ended, so a run of one job makes no spare. */
void wf_janitor_provide(wf_janitor *janitor, const char *folder, const char *const parts[2])
{
    pthread_mutex_lock(&janitor->lock);
    if (janitor->started && !janitor->spare)
        name_spare(janitor, folder, parts);
    if (janitor->spare_state == WF_SPARE_READY && rename(janitor->spare, folder) == 0)
        janitor->spare_state = WF_SPARE_NONE;
    if (janitor->spare && janitor->spare_state == WF_SPARE_NONE && !janitor->arena.failed)
        janitor->spare_state = WF_SPARE_WANTED;
    pthread_mutex_unlock(&janitor->lock);
    pthread_cond_signal(&janitor->called);
}

/* Returns false if the thread is behind with its work, or cannot be had. */
static bool hand_over(wf_janitor *janitor, const char *folder)
{
    char *aside = NULL;
    wf_error ignored;
    if (asprintf(&aside, "%s.empty", folder) < 0)
        return false;
    pthread_mutex_lock(&janitor->lock);
    janitor->started = janitor->started || wf_thread_start(&janitor->thread, serve, janitor, &ignored) == 0;
    bool taken = janitor->started && !janitor->doomed && rename(folder, aside) == 0;
    if (taken)
        janitor->doomed = aside;
    else
        free(aside);
    pthread_mutex_unlock(&janitor->lock);
    pthread_cond_signal(&janitor->called);
    return taken;
}

int wf_janitor_remove(wf_janitor *janitor, const char *folder, wf_error *err)
{
    return remove_files(AT_FDCWD, folder, &(int){MOST_FOLDERS}) && hand_over(janitor, folder)
               ? WF_OK
               : wf_remove_owned(folder, err);
}

void wf_janitor_finish(wf_janitor *janitor)
{
    pthread_mutex_lock(&janitor->lock);
    janitor->closing = true;
    pthread_cond_signal(&janitor->called);
    pthread_mutex_unlock(&janitor->lock);
    if (janitor->started)
        pthread_join(janitor->thread, NULL);
    if (janitor->spare)
        wf_discard_tree(janitor->spare);
    wf_arena_free(&janitor->arena);
    janitor->spare = NULL;
    janitor->spare_state = WF_SPARE_NONE;
    janitor->started = janitor->closing = false;
}
