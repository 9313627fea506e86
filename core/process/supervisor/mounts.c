/* Puts a new root together. */
#include "process/supervisor/internal.h"

#include <grp.h>
#include <linux/mount.h>
#include <linux/openat2.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

/* <sys/mount.h> clashes with <linux/mount.h> in some C libraries, so these are system calls. */
enum { DETACH = 2, NOBODY = 65534, MAX_QUEUED = 512, MAX_OPTIONS = 4096 };

static int root = -1;
static int queue[MAX_QUEUED]; /* the layers of the next overlay, or the sources that were taken */
static size_t queue_start, queue_end;

typedef struct fd_name {
    char text[32];
} fd_name;

static fd_name name_of(int fd)
{
    fd_name name;
    snprintf(name.text, sizeof name.text, "/proc/self/fd/%d", fd);
    return name;
}

static int enqueue(int fd)
{
    if (fd < 0)
        return -1;
    if (queue_end >= MAX_QUEUED) {
        errno = E2BIG;
        close_fd(&fd);
        return -1;
    }
    queue[queue_end++] = fd;
    return fd;
}

/* Opens a path in the new root, or in the present one until there is a new one. */
static int open_inside(const char *path, int flags, mode_t mode)
{
    struct open_how how = {.flags = (unsigned)(flags | O_CLOEXEC), .mode = mode};
    int at = AT_FDCWD;
    if (root >= 0) {
        at = root;
        how.resolve = RESOLVE_IN_ROOT;
    }
    int fd;
    do /* a mount or rename anywhere on the machine interrupts the lookup */
        fd = (int)syscall(SYS_openat2, at, path, &how, sizeof how);
    while (fd < 0 && errno == EAGAIN);
    return fd;
}

static int open_or_make(const char *path, bool is_folder);

/* Opens the folder above `path`, making it if it is missing, and gives the path's last name. */
static int open_parent(const char **name, const char *path)
{
    char above[PATH_MAX] = "/";
    const char *slash = strrchr(path, '/');
    *name = slash ? slash + 1 : path;
    if (slash && slash != path)
        snprintf(above, sizeof above, "%.*s", (int)(slash - path), path);
    return open_or_make(above, true);
}

/* Opens a path in the new root, making it an empty folder or file if it is missing. */
static int open_or_make(const char *path, bool is_folder)
{
    int fd = open_inside(path, O_PATH, 0);
    if (fd >= 0 || errno != ENOENT || !path[1])
        return fd;
    const char *name;
    AUTO_FD int parent = open_parent(&name, path);
    if (parent < 0)
        return -1;
    unlinkat(parent, name, 0); /* a link that leads nowhere */
    int status;
    if (is_folder)
        status = mkdirat(parent, name, 0755);
    else
        status = mknodat(parent, name, S_IFREG | 0644, 0);
    if (status < 0)
        return -1;
    return open_inside(path, O_PATH, 0);
}

static int mount_on(const char *target, const char *type, unsigned long flags, const char *options)
{
    AUTO_FD int fd = open_or_make(target, true);
    if (fd < 0)
        return -1;
    return (int)syscall(SYS_mount, type, name_of(fd).text, type, flags, options);
}

static int set_propagation(unsigned long kind)
{
    return (int)syscall(SYS_mount_setattr, root, "", AT_EMPTY_PATH, &(struct mount_attr){.propagation = kind},
                        sizeof(struct mount_attr));
}

/* Makes the new root unbindable: while it is being built, a bind of a folder above it must not take
 * it along. */
int do_root(const char *path)
{
    close_fd(&root);
    root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return -1;
    if (strcmp(path, "/") == 0)
        return 0;
    return set_propagation(MS_UNBINDABLE);
}

int do_mount(const char *target, char *how, bool allows_set_id)
{
    const char *type = strsep(&how, " ");
    unsigned long flags = MS_NODEV;
    if (strcmp(type, "proc") == 0)
        flags = MS_NODEV | MS_NOEXEC;
    else if (strcmp(type, "devpts") == 0)
        flags = MS_NOEXEC;
    return mount_on(target, type, allows_set_id ? flags : flags | MS_NOSUID, how);
}

int clone_tree(const char *source, unsigned flags, int idmap)
{
    unsigned depth = flags & WF_BIND_ALONE ? 0 : AT_RECURSIVE;
    struct mount_attr attributes = {0};
    if (flags & WF_BIND_READ_ONLY)
        attributes.attr_set |= MOUNT_ATTR_RDONLY;
    if (!(flags & WF_BIND_DEVICES))
        attributes.attr_set |= MOUNT_ATTR_NODEV;
    if (flags & WF_BIND_IDMAPPED) {
        attributes.attr_set |= MOUNT_ATTR_IDMAP;
        attributes.userns_fd = (unsigned)idmap;
    }
    int tree = (int)syscall(SYS_open_tree, AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | depth);
    if (tree < 0)
        return -1;
    if (syscall(SYS_mount_setattr, tree, "", AT_EMPTY_PATH | depth, &attributes, sizeof attributes) == 0)
        return tree;
    close_fd(&tree);
    return -1;
}

int do_take(const char *source, unsigned flags)
{
    return enqueue(clone_tree(source, flags, -1));
}

/* Gives the mount to bind: a copy of `source`, or for "" the passed one, or else the oldest that do_take has
 * queued. */
static int tree_to_bind(const char *source, unsigned flags, int passed)
{
    if (*source)
        return clone_tree(source, flags, passed);
    if (passed >= 0)
        return fcntl(passed, F_DUPFD_CLOEXEC, 3);
    if (queue_start < queue_end)
        return queue[queue_start++];
    return -1;
}

int do_bind(const char *target, const char *source, unsigned flags, int passed)
{
    struct stat info;
    errno = EBADF;
    AUTO_FD int tree = tree_to_bind(source, flags, passed);
    if (tree < 0 || fstat(tree, &info) < 0)
        return -1;
    AUTO_FD int point = open_or_make(target, S_ISDIR(info.st_mode));
    if (point < 0)
        return -1;
    return (int)syscall(SYS_move_mount, tree, "", point, "",
                        MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

int do_mask(const char *target)
{
    struct stat info;
    AUTO_FD int fd = open_inside(target, O_PATH, 0);
    if (fd < 0 || fstat(fd, &info) < 0 || !S_ISSOCK(info.st_mode))
        return 0;
    return do_bind(target, "/dev/null", WF_BIND_READ_ONLY, -1);
}

int do_lower(const char *path, bool is_inside)
{
    if (is_inside)
        return enqueue(open_inside(path, O_PATH | O_DIRECTORY, 0));
    return enqueue(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
}

/* Opens one of an overlay's own folders, and makes it if it is missing. It then gets the mode of `like` and,
 * where that is allowed, its owner. */
static int open_part(int folder, const char *name, const struct stat *like)
{
    if (mkdirat(folder, name, like->st_mode & 07777) == 0) {
        if (fchownat(folder, name, like->st_uid, like->st_gid, 0) < 0 && errno != EINVAL && errno != EPERM)
            return -1;
    }
    return openat(folder, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* Adds the queued layers to an overlay's options. They are named by their descriptors: paths would need
 * escaping, and overflow the page for options. */
static int name_layers(char options[MAX_OPTIONS])
{
    size_t length = strlen(options);
    for (size_t i = 0; i < queue_end; i++)
        length += (size_t)snprintf(options + length, MAX_OPTIONS - length, "%s%d",
                                   i ? ":" : ",lowerdir=", queue[i]);
    return chdir("/proc/self/fd");
}

static void forget_layers(void)
{
    while (queue_end)
        close_fd(&queue[--queue_end]);
}

/* Mounts an overlay of the queued layers. `volatile` saves writing out the whole disk at the unmount. */
static int mount_overlay(const char *target, const char *changes, unsigned flags)
{
    struct stat top;
    struct stat private = {.st_mode = 0700, .st_uid = (uid_t)-1, .st_gid = (gid_t)-1};
    errno = ENOENT;
    if (!queue_end || fstat(queue[0], &top) < 0 || (mkdir(changes, 0700) < 0 && errno != EEXIST))
        return -1;
    if (flags & WF_OVERLAY_OURS) {
        top.st_uid = private.st_uid;
        top.st_gid = private.st_gid;
    }
    AUTO_FD int folder = open(changes, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return -1;
    AUTO_FD int upper = open_part(folder, "root", &top);
    if (upper < 0)
        return -1;
    AUTO_FD int work = open_part(folder, flags & WF_OVERLAY_SYSTEM ? WF_SYSTEM_WORK : "work", &private);
    if (work < 0)
        return -1;
    char options[MAX_OPTIONS];
    snprintf(options, sizeof options, "%s,index=off,volatile,upperdir=%d,workdir=%d",
             flags & WF_OVERLAY_TRUSTED ? "redirect_dir=on" : "userxattr", upper, work);
    if (name_layers(options) < 0)
        return -1;
    return mount_on(target, "overlay", flags & WF_OVERLAY_SYSTEM ? MS_NODEV | MS_NOSUID : MS_NODEV, options);
}

int do_overlay(const char *target, const char *changes, unsigned flags)
{
    int status = mount_overlay(target, changes, flags);
    if (status < 0) {
        /* An overlay that cannot make its own files gives some other reason. */
        int cause = errno;
        struct statvfs disk;
        bool lacks_inodes = statvfs(changes, &disk) == 0 && disk.f_files && !disk.f_favail;
        errno = lacks_inodes ? ENOSPC : cause;
    }
    forget_layers();
    return status;
}

/* An overlay reads its layers with the rights of whoever mounted it, whatever those of the reader. */
int do_filter(const char *target)
{
    char options[MAX_OPTIONS] = "ro";
    AUTO_FD int point = open_or_make(target, true);
    int status = -1;
    if (point >= 0 && name_layers(options) == 0 && setgroups(0, NULL) == 0) {
        setfsgid(NOBODY);
        setfsuid(NOBODY);
        if (setfsuid((uid_t)-1) == NOBODY && setfsgid((gid_t)-1) == NOBODY)
            status = (int)syscall(SYS_mount, "overlay", name_of(point).text, "overlay",
                                  MS_RDONLY | MS_NODEV | MS_NOSUID, options);
        else
            errno = EPERM;
        int cause = errno;
        setfsuid(0);
        setfsgid(0);
        prctl(PR_SET_DUMPABLE, 1);
        errno = cause;
    }
    forget_layers();
    return status;
}

int do_set_owner(const char *target, const char *ids, mode_t mode)
{
    char *rest;
    uid_t user = (uid_t)strtoul(ids, &rest, 10);
    gid_t group = (gid_t)strtoul(rest, NULL, 10);
    const char *name;
    AUTO_FD int parent = open_parent(&name, target);
    struct stat info;
    if (!*name)
        name = ".";
    if (parent < 0 || fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    return change_owner(parent, name, user, group, info.st_mode, mode);
}

int do_folder(const char *target, mode_t mode)
{
    const char *name;
    AUTO_FD int parent = open_parent(&name, target);
    if (parent < 0)
        return -1;
    if (mkdirat(parent, name, mode) < 0 && errno != EEXIST)
        return -1;
    return 0;
}

/* Opens the folder in which `target` is to be made. With `replaces`, it unlinks what is there. */
static int open_for_making(const char **name, const char *target, bool replaces)
{
    int parent = open_parent(name, target);
    if (parent >= 0 && replaces)
        unlinkat(parent, *name, 0);
    return parent;
}

int do_link(const char *target, const char *content, bool keeps_existing)
{
    const char *name;
    AUTO_FD int parent = open_for_making(&name, target, !keeps_existing);
    if (parent < 0)
        return -1;
    return symlinkat(content, parent, name);
}

int do_write(const char *target, const char *text, mode_t mode)
{
    const char *name;
    bool appends = mode == 0;
    AUTO_FD int parent = open_for_making(&name, target, !appends);
    if (parent < 0)
        return -1;
    AUTO_FD int fd = -1;
    if (appends)
        fd = open_inside(target, O_WRONLY | O_CREAT | O_APPEND, 0644);
    else
        fd = open_inside(target, O_WRONLY | O_CREAT | O_TRUNC, mode);
    if (fd < 0)
        return -1;
    errno = ENOSPC; /* for a short write */
    if (write(fd, text, strlen(text)) != (ssize_t)strlen(text))
        return -1;
    return 0;
}

int do_copy(const char *target, const char *source)
{
    struct stat info;
    AUTO_FD int from = open(source, O_RDONLY | O_CLOEXEC);
    AUTO_FD int to = -1;
    if (from >= 0 && fstat(from, &info) == 0)
        to = open_inside(target, O_WRONLY | O_CREAT | O_EXCL, info.st_mode & 0777);
    if (to < 0 && errno == EEXIST) /* a kept layer has its own */
        return 0;
    if (to < 0)
        return -1;
    return copy_content(to, from);
}

int do_pivot(void)
{
    if (set_propagation(MS_PRIVATE) < 0 || fchdir(root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0)
        return -1;
    if (syscall(SYS_umount2, ".", DETACH) < 0)
        return -1;
    return chdir("/");
}
