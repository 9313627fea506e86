/* Removes or keeps the layer of a box that has ended, and readies it for another. */
#include "container/box.h"

#include "process/subids.h"

#include <unistd.h>

enum { MOST_REMOVERS = 16 };

static void *discard_part(void *path)
{
    wf_discard_tree(path);
    return NULL;
}

/* Even an unused layer has some fifty folders, and the removal of each may wait for the disk. */
void wf_box_discard_layer(const char *layer)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    pthread_t removers[MOST_REMOVERS];
    size_t count = 0;
    const wf_value *names = wf_names_in(&arena, layer);
    WF_EACH(name, names) {
        const char *part = wf_path_join(&arena, layer, wf_value_text(name->value));
        wf_error ignored;
        if (!arena.failed && count < MOST_REMOVERS && wf_is_folder(wf_path_join(&arena, part, "root")) &&
            wf_thread_start(&removers[count], discard_part, (void *)part, &ignored) == 0)
            count++;
    }
    while (count)
        pthread_join(removers[--count], NULL);
}

static int remove_work_folders(wf_arena *arena, const char *part, wf_error *err)
{
    WF_TRY(wf_remove_owned(wf_path_join(arena, part, "work"), err));
    return wf_remove_owned(wf_path_join(arena, part, WF_SYSTEM_WORK), err);
}

/* Gives a folder, and those down to `depth` below it, their owner's right to write. A sandbox's root has some
 * without, which `rm -r` could not empty. */
static void open_to_owner(wf_arena *arena, const char *folder, int depth)
{
    struct stat info;
    if (lstat(folder, &info) < 0 || !S_ISDIR(info.st_mode) || info.st_mode & S_IWUSR)
        return;
    chmod(folder, (info.st_mode & 07777) | S_IWUSR);
    const wf_value *names = depth ? wf_names_in(arena, folder) : NULL;
    WF_EACH(name, names)
        open_to_owner(arena, wf_path_join(arena, folder, wf_value_text(name->value)), depth - 1);
}

int wf_box_keep_layer(const char *layer, bool had_other_users, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *names = wf_names_in(&arena, layer);
    WF_EACH(name, names) {
        const char *part = wf_path_join(&arena, layer, wf_value_text(name->value));
        if (!wf_is_folder(wf_path_join(&arena, part, "root")))
            continue;
        WF_TRY(remove_work_folders(&arena, part, err));
        if (had_other_users && geteuid() != 0)
            WF_TRY(wf_layer_disown(part, err));
        open_to_owner(&arena, wf_path_join(&arena, part, "root"), 2);
        open_to_owner(&arena, wf_path_join(&arena, part, "root/lib"), 0); /* of /usr/local */
    }
    return wf_arena_check(&arena, err);
}

int wf_box_reuse_layer(const char *layer, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *names = wf_names_in(&arena, layer);
    WF_EACH(name, names) {
        const char *part = wf_path_join(&arena, layer, wf_value_text(name->value));
        const char *list = wf_path_join(&arena, part, "owners");
        if (wf_exists(list))
            WF_TRY(wf_layer_own(part, -1, err));
        unlink(list);
        if (wf_is_folder(part)) /* a killed wfrun leaves it, and an overlay would refuse it */
            WF_TRY(remove_work_folders(&arena, part, err));
    }
    return wf_arena_check(&arena, err);
}
