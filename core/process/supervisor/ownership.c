/* The library reads and writes a container's files as its own user, who may have fewer rights there than the
 * commands have. What is in its way becomes its own until the next command starts. Never a mount's files. */
#include "process/supervisor/internal.h"

#include <dirent.h>
#include <ftw.h>
#include <time.h>

enum { OPEN_FOLDERS = 64 };

/* A file whose owner and mode are to be restored. */
typedef struct change {
    struct change *next;
    struct stat had;
    bool is_written;
    char path[];
} change;

static change *changes;
static time_t changed_since;

static bool is_in_image(const char *path)
{
    struct statx root, file;
    return statx(AT_FDCWD, "/", 0, STATX_MNT_ID, &root) == 0 &&
           statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_MNT_ID, &file) == 0 &&
           root.stx_mnt_id == file.stx_mnt_id;
}

/* Gives the library's user the access `wanted`, in bits such as S_IROTH, to one file. It gets only what the
 * commands' user may use itself. */
static void allow(const char *path, mode_t wanted)
{
    owner_ids ids = current_owner_ids();
    struct stat info;
    if (lstat(path, &info) < 0 || S_ISLNK(info.st_mode))
        return;
    if ((ids.user && info.st_uid != ids.user) || !is_in_image(path))
        return;
    mode_t has = info.st_uid == ids.library ? info.st_mode >> 6 : info.st_mode;
    bool is_written = wanted & S_IWOTH && ids.user != ids.library;
    if ((has & wanted) == wanted && !is_written)
        return;
    change *made = malloc(sizeof *made + strlen(path) + 1);
    if (!made)
        return;
    if (!changes)
        changed_since = time(NULL) - 1;
    *made = (change){.next = changes, .had = info, .is_written = is_written};
    memcpy(made->path, path, strlen(path) + 1);
    changes = made;
    change_owner(AT_FDCWD, path, ids.library, (gid_t)-1, info.st_mode, info.st_mode | wanted << 6);
}

static int allow_folder(const char *path, const struct stat *info, int kind, struct FTW *where)
{
    (void)info;
    (void)where;
    if (kind == FTW_D)
        allow(path, S_IRWXO);
    return 0;
}

static mode_t access_for(const struct stat *info, bool to_write)
{
    if (to_write)
        return S_IRWXO;
    return S_ISDIR(info->st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
}

int do_allow(char *path, bool to_write)
{
    char real[PATH_MAX];
    bool exists = true;
    while (!realpath(path, real)) { /* go up to the nearest folder that exists */
        char *slash = strrchr(path, '/');
        if (!slash || !path[1])
            return 0;
        if (slash == path)
            slash++;
        *slash = '\0';
        exists = false;
    }
    for (char *slash = strchr(real + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        allow(real, S_IXOTH);
        *slash = '/';
    }
    struct stat info;
    if (to_write && exists && is_in_image(real))
        nftw(real, allow_folder, OPEN_FOLDERS, FTW_PHYS | FTW_MOUNT);
    else if (stat(real, &info) == 0)
        allow(real, access_for(&info, to_write));
    return 0;
}

static int give_new_file(const char *path, const struct stat *info, int kind, struct FTW *where)
{
    (void)where;
    owner_ids ids = current_owner_ids();
    if (kind == FTW_NS || info->st_uid != ids.library || info->st_ctime < changed_since || !is_in_image(path))
        return FTW_SKIP_SUBTREE;
    change_owner(AT_FDCWD, path, ids.user, ids.group, info->st_mode, info->st_mode);
    return FTW_CONTINUE;
}

/* Gives what the library has made in a folder to the commands' user. */
static void give_new_files(const char *folder)
{
    DIR *entries = opendir(folder);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        char path[PATH_MAX];
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        if (snprintf(path, sizeof path, "%s/%s", folder, entry->d_name) < (int)sizeof path)
            nftw(path, give_new_file, OPEN_FOLDERS, FTW_PHYS | FTW_ACTIONRETVAL);
    }
    closedir(entries);
}

void restore_owners(void)
{
    for (const change *old = changes; old; old = old->next)
        change_owner(AT_FDCWD, old->path, old->had.st_uid, old->had.st_gid, 0, old->had.st_mode);
    while (changes) {
        change *old = changes;
        changes = old->next;
        if (old->is_written)
            give_new_files(old->path);
        free(old);
    }
}
