/* Builds a skeleton from its list; container/sandbox/skeleton.h says what that is. */
#include "process/supervisor/internal.h"

#include <sys/syscall.h>

/* Makes the folders above a relative path. */
static void make_parents(int at, char *path)
{
    for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdirat(at, path, 0755);
        *slash = '/';
    }
}

/* Makes what one record lists. */
static int make_entry(int folders, int stops, char *record)
{
    char *rest = record + strcspn(record, " ") + 1;
    char kind = *rest;
    uid_t user = (uid_t)strtoul(rest + 1, &rest, 10);
    gid_t group = (gid_t)strtoul(rest, &rest, 10);
    mode_t mode = (mode_t)strtoul(rest, &rest, 8);
    char *path = rest + 1;
    int status = 0;
    if (kind == WF_SKELETON_FILE)
        status = mknodat(folders, path, S_IFREG | mode, 0);
    else if (strcmp(path, ".") == 0)
        status = fchmodat(folders, path, mode, 0);
    else
        status = mkdirat(folders, path, mode);
    if (status == 0 && kind == WF_SKELETON_CLOSED) {
        make_parents(stops, path);
        status = mknodat(stops, path, S_IFREG | 0600, 0);
    }
    if (status < 0)
        return -1;
    return change_owner(folders, path, user, group, mode, mode);
}

static int open_new_folder(int at, const char *name)
{
    if (mkdirat(at, name, 0755) < 0)
        return -1;
    return openat(at, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int do_skeleton(const char *folder, const char *list)
{
    mkdir(folder, 0700);
    if (syscall(SYS_mount, "tmpfs", folder, "tmpfs", 0, NULL) < 0)
        return -1;
    AUTO_FD int top = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FD int folders = open_new_folder(top, WF_SKELETON_FOLDERS);
    AUTO_FD int stops = open_new_folder(top, WF_SKELETON_STOPS);
    if (folders < 0 || stops < 0)
        return -1;
    FILE *records = fopen(list, "re");
    if (!records)
        return -1;
    int status = 0;
    char *record = NULL;
    for (size_t size = 0; status == 0 && getdelim(&record, &size, '\0', records) > 0;)
        status = make_entry(folders, stops, record);
    int cause = errno;
    free(record);
    fclose(records);
    errno = cause;
    return status;
}
