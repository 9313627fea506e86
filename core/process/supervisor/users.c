/* Commands that run as another user than the library's, and the files that pass between the two. */
#include "process/supervisor/internal.h"

#include <ftw.h>
#include <grp.h>
#include <time.h>

enum { MAX_GROUPS = 64, MAX_SHARED = 128, OPEN_FOLDERS = 64 };

static struct {
    bool is_set;
    uid_t user;               /* until then root, or the only user there is */
    gid_t groups[MAX_GROUPS]; /* the primary one first */
    size_t group_count;
} identity;

static struct {
    char *path;
    wf_sharing how;
} shared[MAX_SHARED];
static size_t shared_count;
static struct stat library;   /* the library's user, as it appears here */
static struct timespec began; /* by the clock that stamps files */
static bool is_commands_turn;

/* For nftw, whose callbacks take no argument of ours. */
typedef int (*visitor)(const char *path, const struct stat *info, int kind, struct FTW *where);
static visitor visiting;
static wf_sharing current_sharing;
static FILE *listing;
static size_t prefix_length;

int do_set_user(const char *ids)
{
    char *rest;
    identity.user = (uid_t)strtoul(ids, &rest, 10);
    for (identity.group_count = 0; *rest == ' ' && identity.group_count < MAX_GROUPS;)
        identity.groups[identity.group_count++] = (gid_t)strtoul(rest, &rest, 10);
    identity.is_set = true;
    return 0;
}

int take_identity(void)
{
    if (!identity.is_set)
        return 0;
    /* The streams become the user's, or the command could not open /dev/stdout. */
    for (int fd = 0; fd < 3; fd++) {
        struct stat info;
        bool is_made_for_it =
            fstat(fd, &info) == 0 && (S_ISFIFO(info.st_mode) || !info.st_nlink || isatty(fd));
        if (is_made_for_it && fchown(fd, identity.user, (gid_t)-1) < 0)
            fchmod(fd, 0666);
    }
    if (setgroups(identity.group_count, identity.groups) < 0 || setgid(identity.groups[0]) < 0)
        return -1;
    return setuid(identity.user);
}

int do_share(const char *path, wf_sharing how, int owned)
{
    errno = E2BIG;
    if (shared_count == MAX_SHARED || fstat(owned, &library) < 0)
        return -1;
    shared[shared_count].path = strdup(path);
    if (!shared[shared_count].path)
        return -1;
    shared[shared_count++].how = how;
    clock_gettime(CLOCK_REALTIME_COARSE, &began);
    return 0;
}

owner_ids current_owner_ids(void)
{
    return (owner_ids){.user = identity.user, .group = identity.groups[0], .library = library.st_uid};
}

static bool users_differ(void)
{
    return identity.user != library.st_uid;
}

static bool is_mount_point(const char *path)
{
    struct statx info;
    return statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, 0, &info) == 0 &&
           info.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

/* Skips mount points. FTW_MOUNT compares devices, so it takes a bind mount from the same file system for a
 * plain folder. */
static int visit_unless_mounted(const char *path, const struct stat *info, int kind, struct FTW *where)
{
    if (where->level && is_mount_point(path + where->base))
        return FTW_SKIP_SUBTREE;
    return visiting(path, info, kind, where);
}

/* Visits `path` and what is below it, but no mount there. */
static int walk(const char *path, visitor visit)
{
    visiting = visit;
    return nftw(path, visit_unless_mounted, OPEN_FOLDERS,
                FTW_PHYS | FTW_MOUNT | FTW_CHDIR | FTW_ACTIONRETVAL);
}

static void walk_shared(wf_sharing how, visitor visit)
{
    current_sharing = how;
    for (size_t i = 0; i < shared_count; i++)
        if (shared[i].how == how)
            walk(shared[i].path, visit);
}

int change_owner(int at, const char *name, uid_t user, gid_t group, mode_t had, mode_t wanted)
{
    if (fchownat(at, name, user, group, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    /* A change of owner clears the set-id bits, so then too the mode is set again. */
    if (!S_ISLNK(had) && (wanted != had || wanted & 06000))
        return fchmodat(at, name, wanted & 07777, 0);
    return 0;
}

/* Gives one file to the commands' user. The library's user keeps its way in through the group. */
static int give_to_commands(const char *path, const struct stat *info, int kind, struct FTW *where)
{
    if (kind == FTW_NS || info->st_uid != library.st_uid)
        return 0;
    mode_t wanted = info->st_mode;
    if (current_sharing == WF_SHARE_BOTH)
        wanted |= S_IRGRP | S_IWGRP;
    if (S_ISDIR(info->st_mode))
        wanted |= S_IRGRP | S_IXGRP;
    change_owner(AT_FDCWD, path + where->base, identity.user, (gid_t)-1, info->st_mode, wanted);
    return 0;
}

static int take_back(const char *path, const struct stat *info, int kind, struct FTW *where)
{
    if (kind != FTW_NS && info->st_uid == identity.user)
        change_owner(AT_FDCWD, path + where->base, library.st_uid, library.st_gid, info->st_mode,
                     info->st_mode);
    return 0;
}

void give_files_to_commands(void)
{
    restore_owners();
    if (!shared_count || !users_differ())
        return;
    walk_shared(WF_SHARE_BOTH, give_to_commands);
    if (!is_commands_turn)
        walk_shared(WF_SHARE_IN_TURNS, give_to_commands);
    is_commands_turn = true;
}

int do_reclaim(void)
{
    if (is_commands_turn && !watch_commands(NULL)) {
        walk_shared(WF_SHARE_IN_TURNS, take_back);
        is_commands_turn = false;
    }
    return 0;
}

static bool was_made_here(const char *name)
{
    struct statx info;
    if (statx(AT_FDCWD, name, AT_SYMLINK_NOFOLLOW, STATX_BTIME, &info) < 0 || !(info.stx_mask & STATX_BTIME))
        return false;
    if (info.stx_btime.tv_sec == began.tv_sec)
        return info.stx_btime.tv_nsec >= began.tv_nsec;
    return info.stx_btime.tv_sec > began.tv_sec;
}

static int give_to_library(const char *path, const struct stat *info, int kind, struct FTW *where)
{
    if (kind == FTW_NS || info->st_uid == library.st_uid || info->st_ctime < began.tv_sec - 1)
        return 0;
    bool only_created = current_sharing == WF_SHARE_CREATED || current_sharing == WF_SHARE_ALL_CREATED;
    if (only_created && !was_made_here(path + where->base))
        return 0;
    if (current_sharing == WF_SHARE_CREATED)
        return take_back(path, info, kind, where);
    change_owner(AT_FDCWD, path + where->base, library.st_uid, library.st_gid, info->st_mode, info->st_mode);
    return 0;
}

void give_files_to_library(void)
{
    restore_owners();
    walk_shared(WF_SHARE_IN_TURNS, give_to_library);
    walk_shared(WF_SHARE_AT_END, give_to_library);
    walk_shared(WF_SHARE_ALL_CREATED, give_to_library);
    if (users_differ())
        walk_shared(WF_SHARE_CREATED, give_to_library);
    while (shared_count)
        free(shared[--shared_count].path);
}

/* Applies one record of an `owners` list. An owner that is not mapped stays root, as it does where there are
 * no subordinate ids at all. */
static int own_one(int folder, const char *record)
{
    char *rest;
    uid_t user = (uid_t)strtoul(record, &rest, 10);
    gid_t group = (gid_t)strtoul(rest, &rest, 10);
    mode_t mode = (mode_t)strtoul(rest, &rest, 8);
    const char *path = *rest && rest[1] ? rest + 1 : ".";
    struct stat info;
    if (fstatat(folder, path, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : -1;
    mode_t wanted = (info.st_mode & S_IFMT) | (mode & 07777);
    if (change_owner(folder, path, user, group, info.st_mode, wanted) < 0 && errno != EINVAL)
        return -1;
    return 0;
}

int do_own(const char *folder, const char *list)
{
    FILE *records = fopen(list, "re");
    AUTO_FD int at = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int status = -1;
    if (records && at >= 0 && fchdir(at) == 0)
        status = chroot("."); /* so that no link leads out */
    char *record = NULL;
    for (size_t size = 0; status == 0 && getdelim(&record, &size, '\0', records) > 0;)
        status = own_one(at, record);
    int cause = errno;
    free(record);
    if (records)
        fclose(records);
    errno = cause;
    return status;
}

static int disown(const char *path, const struct stat *info, int kind, struct FTW *where)
{
    if (kind == FTW_NS || (!info->st_uid && !info->st_gid))
        return 0;
    if (listing) {
        const char *relative = path + prefix_length;
        if (*relative == '/')
            relative++;
        fprintf(listing, "%u %u %o %s%c", info->st_uid, info->st_gid, info->st_mode & 07777, relative, '\0');
    }
    change_owner(AT_FDCWD, path + where->base, 0, 0, info->st_mode, info->st_mode & ~06000U);
    return 0;
}

int do_disown(const char *folder, const char *list)
{
    errno = EBUSY;
    if (is_mount_point(folder))
        return -1;
    if (*list) {
        listing = fopen(list, "we");
        if (!listing)
            return -1;
    }
    prefix_length = strlen(folder);
    int status = walk(folder, disown);
    if (listing && fclose(listing) != 0)
        status = -1;
    listing = NULL;
    return status;
}
