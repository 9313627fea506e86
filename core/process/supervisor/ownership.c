/* The library reads and writes a container's files as its own user, who may have fewer rights there than the
 * commands have. What is in its way becomes its own until the next command starts. Never a mount's files. */
#include "process/supervisor/internal.h"

#include <dirent.h>
#include <ftw.h>
#include <time.h>

enum { OPEN_FOLDERS = 64 };

typedef struct loan {
    struct loan *next;
    struct stat had;
    bool is_written;
    char path[];
} loan;

static loan *loans;
static time_t since;

static bool is_in_image(const char *path)
{
    struct statx root, file;
    return statx(AT_FDCWD, "/", 0, STATX_MNT_ID, &root) == 0 &&
           statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_MNT_ID, &file) == 0 &&
           root.stx_mnt_id == file.stx_mnt_id;
}

/* `needs` are bits such as S_IROTH. Only what the commands' user may use itself is lent. */
static void borrow(const char *path, mode_t needs)
{
    parties ids = who();
    struct stat info;
    if (lstat(path, &info) < 0 || S_ISLNK(info.st_mode) || (ids.user && info.st_uid != ids.user) ||
        !is_in_image(path))
        return;
    mode_t has = info.st_uid == ids.home ? info.st_mode >> 6 : info.st_mode;
    bool is_written = needs & S_IWOTH && ids.user != ids.home;
    loan *made = (has & needs) != needs || is_written ? malloc(sizeof *made + strlen(path) + 1) : NULL;
    if (!made)
        return;
    since = loans ? since : time(NULL) - 1;
    *made = (loan){loans, info, is_written};
    memcpy(made->path, path, strlen(path) + 1);
    loans = made;
    give(AT_FDCWD, path, ids.home, (gid_t)-1, info.st_mode, info.st_mode | needs << 6);
}

static int borrow_folder(const char *path, const struct stat *info, int kind, struct FTW *where)
{
    (void)info;
    (void)where;
    if (kind == FTW_D)
        borrow(path, S_IRWXO);
    return 0;
}

int do_borrow(char *path, bool to_write)
{
    char real[PATH_MAX];
    bool exists = true;
    for (char *slash; !realpath(path, real); exists = false) {
        if (!(slash = strrchr(path, '/')) || !path[1])
            return 0;
        slash[slash == path] = '\0';
    }
    for (char *slash = real; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        borrow(real, S_IXOTH);
    }
    struct stat info;
    if (to_write && exists && is_in_image(real))
        nftw(real, borrow_folder, OPEN_FOLDERS, FTW_PHYS | FTW_MOUNT);
    else if (stat(real, &info) == 0)
        borrow(real, to_write ? S_IRWXO : S_ISDIR(info.st_mode) ? S_IROTH | S_IXOTH : S_IROTH);
    return 0;
}

static int adopt(const char *path, const struct stat *info, int kind, struct FTW *where)
{
    (void)where;
    parties ids = who();
    if (kind == FTW_NS || info->st_uid != ids.home || info->st_ctime < since || !is_in_image(path))
        return FTW_SKIP_SUBTREE;
    give(AT_FDCWD, path, ids.user, ids.group, info->st_mode, info->st_mode);
    return FTW_CONTINUE;
}

/* What the library has made in the folder goes to the commands' user. */
static void adopt_content(const char *folder)
{
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        char path[PATH_MAX];
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
            snprintf(path, sizeof path, "%s/%s", folder, entry->d_name) < (int)sizeof path)
            nftw(path, adopt, OPEN_FOLDERS, FTW_PHYS | FTW_ACTIONRETVAL);
    }
    if (entries)
        closedir(entries);
}

void return_loans(void)
{
    for (const loan *old = loans; old; old = old->next)
        give(AT_FDCWD, old->path, old->had.st_uid, old->had.st_gid, 0, old->had.st_mode);
    for (loan *old; (old = loans); free(old)) {
        loans = old->next;
        if (old->is_written)
            adopt_content(old->path);
    }
}
