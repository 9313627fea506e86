#include "container/sandbox/skeleton.h"

#include "base/digest.h"
#include "container/sandbox/sandbox.h"
#include "process/subids.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/utsname.h>
#include <unistd.h>

/* Past these, folders stay read-only. */
enum { MOST_FOLDERS = 300000, MOST_DEPTH = 64 };
enum { MAX_STAMPS = 256 << 20 };

/* A walk of one system folder. */
typedef struct listing {
    uint32_t id_count;
    bool lists_files; /* those that not everybody may read, which costs a stat of every file */
    size_t folder_count;
    wf_buf path; /* from the system folder */
    wf_buf list, stamps;
} listing;

static intmax_t stamp_of(const struct stat *info)
{
    return (intmax_t)info->st_ctim.tv_sec * 1000000000 + info->st_ctim.tv_nsec;
}

static void add_record(listing *walk, char kind, const struct stat *info)
{
    wf_buf_printf(&walk->list, "%c %u %u %o %s", kind,
                  wf_sandbox_outer_id(info->st_uid, geteuid(), walk->id_count),
                  wf_sandbox_outer_id(info->st_gid, getegid(), walk->id_count), info->st_mode & 07777,
                  wf_buf_text(&walk->path));
    wf_buf_putc(&walk->list, '\0');
    if (kind == WF_SKELETON_FILE)
        return;
    wf_buf_printf(&walk->stamps, "%jd %s", stamp_of(info), wf_buf_text(&walk->path));
    wf_buf_putc(&walk->stamps, '\0');
    walk->folder_count++;
}

static int list_content(listing *walk, int at, const char *name, int depth);

static int list_entry(listing *walk, int at, const char *name, int depth)
{
    struct stat info;
    if (fstatat(at, name, &info, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) < 0)
        return 0; /* it has just gone */
    if (S_ISREG(info.st_mode) && !(info.st_mode & S_IROTH))
        add_record(walk, WF_SKELETON_FILE, &info);
    if (!S_ISDIR(info.st_mode) || walk->folder_count >= MOST_FOLDERS)
        return 0;
    bool is_open = (info.st_mode & (S_IROTH | S_IXOTH)) == (S_IROTH | S_IXOTH);
    add_record(walk, is_open || !depth ? WF_SKELETON_FOLDER : WF_SKELETON_CLOSED, &info);
    if (!is_open || depth == MOST_DEPTH || (depth && wf_is_mount_point(at, name)))
        return 0;
    return list_content(walk, at, name, depth);
}

/* Lists what is in a folder. Sets errno and returns -1 if something has run out. */
static int list_content(listing *walk, int at, const char *name, int depth)
{
    int fd = openat(at, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    if (!entries) {
        wf_close(&fd);
        return wf_is_resource_error(errno) ? -1 : 0;
    }
    size_t length = walk->path.len;
    int status = 0;
    for (const struct dirent *entry; status == 0 && (entry = readdir(entries));) {
        bool may_be_folder = entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN;
        if ((!may_be_folder && !walk->lists_files) || wf_streq(entry->d_name, ".") ||
            wf_streq(entry->d_name, ".."))
            continue;
        wf_buf_printf(&walk->path, "/%s", entry->d_name);
        status = list_entry(walk, fd, entry->d_name, depth + 1);
        wf_buf_resize(&walk->path, length);
    }
    int cause = errno;
    closedir(entries);
    errno = cause;
    return status;
}

/* Writes a system folder's list and stamps into `store`, and gives the list's digest. */
static int write_list(const char **digest, wf_arena *arena, listing *walk, const char *folder,
                      const char *store, wf_error *err)
{
    wf_buf_puts(&walk->path, ".");
    if (list_entry(walk, AT_FDCWD, folder, 0) < 0)
        return wf_fail_errno(err, "list the folders in %s", folder);
    WF_TRY(wf_buf_check(&walk->path, err));
    WF_TRY(wf_buf_check(&walk->list, err));
    wf_hasher hasher;
    wf_hasher_start(&hasher);
    wf_hasher_add(&hasher, walk->list.ptr, walk->list.len);
    *digest = wf_strdup(arena, wf_hasher_finish(&hasher).hex);
    WF_AUTO_BUF wf_buf stamps = {0};
    wf_buf_add(&stamps, *digest, strlen(*digest) + 1);
    wf_buf_add(&stamps, walk->stamps.ptr, walk->stamps.len);
    WF_TRY(wf_buf_check(&walk->stamps, err));
    WF_TRY(wf_buf_check(&stamps, err));
    WF_TRY(
        wf_replace_file(wf_path_join(arena, store, "list"), (wf_span){walk->list.ptr, walk->list.len}, err));
    return wf_replace_file(wf_path_join(arena, store, "stamps"), (wf_span){stamps.ptr, stamps.len}, err);
}

/* Gives the digest of the stored list, or NULL if a folder has changed since. */
static const char *current_digest(wf_arena *arena, const char *folder, const char *store)
{
    WF_AUTO_BUF wf_buf stamps = {0};
    WF_AUTO_FD int top = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    wf_error ignored;
    if (top < 0 || wf_read_file(&stamps, wf_path_join(arena, store, "stamps"), MAX_STAMPS, &ignored) < 0)
        return NULL;
    const char *digest = wf_buf_text(&stamps);
    if (!wf_starts_with_digest(digest) || strchr(digest, '/'))
        return NULL;
    for (const char *record = digest + strlen(digest) + 1; record < digest + stamps.len;
         record += strlen(record) + 1) {
        char *path;
        intmax_t stamp = strtoll(record, &path, 10);
        struct stat info;
        if (*path != ' ' || fstatat(top, path + 1, &info, AT_SYMLINK_NOFOLLOW) < 0 ||
            stamp_of(&info) != stamp)
            return NULL;
    }
    return wf_strdup(arena, digest);
}

/* Removes the skeletons in `store` that no sandbox uses, and any that was left half made. */
static void remove_unused(wf_arena *arena, const char *store)
{
    const wf_value *names = wf_names_in(arena, store);
    WF_EACH(name, names) {
        const char *path = wf_path_join(arena, store, wf_value_text(name->value));
        const char *aside = wf_path_join(arena, store, "unused");
        WF_AUTO_FD int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        wf_error ignored;
        if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 ||
            (!wf_streq(path, aside) && wf_remove_owned(aside, &ignored) < 0))
            continue;
        if (rename(path, aside) == 0 && wf_remove_owned(aside, &ignored) < 0)
            return;
    }
}

static int build(wf_arena *arena, const char *store, const char *skeleton, wf_error *err)
{
    remove_unused(arena, store);
    const char *draft = wf_path_join(arena, store, "draft");
    WF_TRY(wf_as_root(WF_DO_SKELETON, draft, wf_path_join(arena, store, "list"), err));
    WF_AUTO_FD int fd = open(draft, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || rename(draft, skeleton) < 0)
        return wf_fail_errno(err, "make %s", skeleton);
    return WF_OK;
}

/* Builds a stored skeleton unless it is there, and keeps it from being removed while the sandbox lasts. */
static int hold(wf_root_plan *plan, const char *store, wf_error *err)
{
    if (!wf_exists(plan->skeleton))
        WF_TRY(build(plan->arena, store, plan->skeleton, err));
    WF_AUTO_FD int fd = open(plan->skeleton, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || flock(fd, LOCK_SH) < 0)
        return wf_fail_errno(err, "use %s", plan->skeleton);
    wf_buf_add(&plan->sandbox->holds, &fd, sizeof fd);
    WF_TRY(wf_buf_check(&plan->sandbox->holds, err));
    wf_take_fd(&fd);
    return WF_OK;
}

int wf_skeleton_use(wf_root_plan *plan, const char *folder, wf_error *err)
{
    wf_arena *arena = plan->arena;
    struct utsname machine = {0};
    uname(&machine);
    /* Packages write to such files in /etc and /var. Elsewhere they only have to stay unreadable. */
    listing walk = {.id_count = plan->sandbox->box->id_count,
                    .lists_files = wf_streq(folder, "/etc") || wf_path_within("/var", folder) ||
                                   (plan->is_machines_root && !wf_root_can_stack(folder))};
    const char *name = wf_digest_name(
        arena, wf_format(arena, "%s\n%u\n%d\n%s", machine.nodename, walk.id_count, walk.lists_files, folder));
    const char *store = wf_path_join(arena, plan->sandbox->skeletons, name);
    WF_AUTO_FD int lock = -1;
    WF_TRY(wf_make_folders(store, 0700, err));
    WF_TRY(wf_lock(&lock, wf_path_join(arena, store, "lock"), LOCK_EX, err));
    const char *digest = current_digest(arena, folder, store);
    int status = WF_OK;
    if (!digest)
        status = write_list(&digest, arena, &walk, folder, store, err);
    wf_buf_free(&walk.path);
    wf_buf_free(&walk.list);
    wf_buf_free(&walk.stamps);
    WF_TRY(status);
    WF_TRY(wf_arena_check(arena, err));
    plan->skeleton_of = folder;
    if (!plan->in_memory) {
        plan->skeleton = wf_path_join(arena, store, digest);
        return hold(plan, store, err);
    }
    /* A file system that cannot hold an overlay's changes, such as NFS, seldom takes other owners. */
    plan->skeleton = wf_format(arena, "%s/memory/%s-%d", plan->spec->layer, name, plan->is_late);
    wf_root_add(plan, WF_DO_SKELETON, 0, 0, plan->skeleton, wf_path_join(arena, store, "list"));
    return WF_OK;
}
