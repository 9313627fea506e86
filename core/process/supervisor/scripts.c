/* Removes a job's scripts and command files, which hold secrets and must not outlive a killed library.
 *
 * The folder is known by its path: a step may remove it and have it made again, and a descriptor from outside
 * would give a box's commands a way out. */
#include "process/supervisor/internal.h"

#include <dirent.h>
#include <ftw.h>

enum { OPEN_FOLDERS = 32 };

static struct {
    char folder[PATH_MAX]; /* "" for none */
    wf_script_use use;
    uint64_t mount;
} scripts;

static uint64_t mount_of(const char *path)
{
    struct statx info;
    if (statx(AT_FDCWD, path, 0, STATX_MNT_ID, &info) < 0)
        return 0;
    return info.stx_mnt_id;
}

void note_scripts(const char *folder, wf_script_use use)
{
    snprintf(scripts.folder, sizeof scripts.folder, "%s", folder);
    scripts.use = use;
    scripts.mount = mount_of(folder);
}

/* Checks that no step has put a link or a mount in the folder's place, or above it. */
static bool is_still_the_jobs(const char *folder)
{
    char real[PATH_MAX];
    return realpath(folder, real) && strcmp(real, folder) == 0 && mount_of(folder) == scripts.mount;
}

static void remove_files(const char *folder)
{
    if (access(folder, R_OK | W_OK | X_OK) < 0)
        chmod(folder, 0700);
    DIR *entries = opendir(folder);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (entry->d_type != DT_DIR)
            unlinkat(dirfd(entries), entry->d_name, 0);
    closedir(entries);
}

static int remove_file(const char *path, const struct stat *info, int kind, struct FTW *where)
{
    (void)info;
    (void)where;
    if (kind == FTW_F)
        unlink(path);
    return 0;
}

void remove_scripts(bool is_asked)
{
    bool are_needed = is_asked && scripts.use != WF_SCRIPTS_OWN;
    if (*scripts.folder && !are_needed && is_still_the_jobs(scripts.folder)) {
        if (scripts.use == WF_SCRIPTS_TREE)
            nftw(scripts.folder, remove_file, OPEN_FOLDERS, FTW_PHYS | FTW_MOUNT);
        else
            remove_files(scripts.folder);
    }
    *scripts.folder = '\0';
}
