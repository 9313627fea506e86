#include "run/janitor.h"

#include "base/file.h"
#include "process/owners.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* With more than these, going through them twice would cost more than it saves. */
enum { MOST_FOLDERS = 16 };

/* Returns whether nothing is left but folders, and no more of them than *allowed. */
static bool remove_files(int at, const char *name, int *allowed)
{
    WF_AUTO_FD int fd =
        --*allowed < 0 ? -1 : openat(at, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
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

static void *serve(void *argument)
{
    wf_janitor *janitor = argument;
    for (;;) {
        pthread_mutex_lock(&janitor->lock);
        while (!janitor->folder && !janitor->closing)
            pthread_cond_wait(&janitor->called, &janitor->lock);
        char *folder = janitor->folder;
        janitor->folder = NULL;
        pthread_mutex_unlock(&janitor->lock);
        if (!folder)
            return NULL;
        wf_discard_tree(folder); /* gc deals with what is left */
        free(folder);
    }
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
    bool taken = janitor->started && !janitor->folder && rename(folder, aside) == 0;
    if (taken)
        janitor->folder = aside;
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
    janitor->started = janitor->closing = false;
}
