#include "container/sandbox/skeleton.h"

#include "base/digest.h"
#include "container/sandbox/sandbox.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

/* Past these, folders stay read-only. */
enum { MOST_FOLDERS = 300000, MOST_DEPTH = 64 };
enum { MAX_LIST = 256 << 20 };

/* A walk of one system folder. */
typedef struct listing {
    uint32_t id_count;
    bool lists_files; /* those that not everybody may read, which costs a stat of every file */
    size_t folder_count;
    wf_buf path; /* from the system folder */
    wf_buf list;
} listing;

static intmax_t stamp_of(const struct stat *info)
{
    return wf_nanoseconds(info->st_ctim);
}

static void add_record(listing *walk, char kind, const struct stat *info)
{
    wf_buf_printf(&walk->list, "%jd %c %u %u %o %s", stamp_of(info), kind,
                  wf_sandbox_outer_id(info->st_uid, geteuid(), walk->id_count),
                  wf_sandbox_outer_id(info->st_gid, getegid(), walk->id_count), info->st_mode & 07777,
                  wf_buf_text(&walk->path));
    wf_buf_putc(&walk->list, '\0');
    if (kind != WF_SKELETON_FILE)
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

static int write_list(const char *list, listing *walk, const char *folder, wf_error *err)
{
    wf_buf_puts(&walk->path, ".");
    if (list_entry(walk, AT_FDCWD, folder, 0) < 0)
        return wf_fail_errno(err, "list the folders in %s", folder);
    WF_TRY(wf_buf_check(&walk->path, err));
    WF_TRY(wf_buf_check(&walk->list, err));
    return wf_replace_file(list, (wf_span){walk->list.ptr, walk->list.len}, err);
}

/* Says whether a list is stored, and nothing that it lists has changed since. */
static bool is_current(const char *list, const char *folder)
{
    WF_AUTO_BUF wf_buf records = {0};
    WF_AUTO_FD int top = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    wf_error ignored;
    if (top < 0 || wf_read_file(&records, list, MAX_LIST, &ignored) < 0)
        return false;
    const char *first = wf_buf_text(&records);
    for (const char *record = first; record < first + records.len; record += strlen(record) + 1) {
        const char *path = strchr(record, '.');
        struct stat info;
        if (!path || fstatat(top, path, &info, AT_SYMLINK_NOFOLLOW) < 0 ||
            stamp_of(&info) != strtoll(record, NULL, 10))
            return false;
    }
    return records.len > 0;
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
    const char *list = wf_path_join(arena, plan->sandbox->skeletons, name);
    WF_TRY(wf_make_folders(plan->sandbox->skeletons, 0700, err));
    int status = WF_OK;
    if (!is_current(list, folder))
        status = write_list(list, &walk, folder, err);
    wf_buf_free(&walk.path);
    wf_buf_free(&walk.list);
    WF_TRY(status);
    plan->skeleton_of = folder;
    plan->skeleton = wf_path_join(arena, plan->spec->layer, "skeleton");
    wf_root_add(plan, WF_DO_SKELETON, 0, 0, plan->skeleton, list);
    return WF_OK;
}
