/* A depot that is a folder, as a rule on shared storage. */
#include "net/object_store.h"

#include "net/atomic_copy.h"

#include <errno.h>
#include <unistd.h>

static int get(wf_depot *depot, const char *name, const wf_http_sink *sink, const char *label, wf_error *err)
{
    const char *path = wf_path_join(depot->arena, depot->base, name);
    WF_AUTO_FD int fd = wf_fs_open(depot->fs, path, O_RDONLY | O_NONBLOCK);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return wf_fail_errno(err, "read %s", path);
    if (!S_ISREG(info.st_mode))
        return wf_fail(err, WF_ENOTFOUND, "%s is not a file", path);
    wf_progress progress = {depot->voice, label, (uint64_t)info.st_size};
    char chunk[128 * 1024];
    uint64_t at = sink->held;
    for (ssize_t got; (got = pread(fd, chunk, sizeof chunk, (off_t)at));) {
        if (got < 0)
            return wf_fail_errno(err, "read %s", path);
        WF_TRY(sink->write(sink->user, (wf_span){chunk, (size_t)got}, err));
        WF_TRY(wf_stop_fail(depot->stop, err));
        wf_progress_note(&progress, at += (uint64_t)got);
    }
    return WF_OK;
}

static int put(wf_depot *depot, const char *name, wf_http_body body, unsigned flags, const char *label,
               wf_error *err)
{
    wf_delivery delivery = {depot->fs,
                            depot->stop,
                            wf_path_join(depot->arena, depot->base, name),
                            body,
                            .only_new = flags & WF_PUT_ONLY_NEW,
                            .durable = true,
                            .progress = {depot->voice, label}};
    return wf_deliver(&delivery, err);
}

static int remove_file(wf_depot *depot, const char *name, wf_error *err)
{
    WF_AUTO_FD int folder = wf_fs_open(depot->fs, depot->base, O_PATH | O_DIRECTORY);
    if (folder < 0 || unlinkat(folder, name, 0) < 0)
        return wf_fail_errno(err, "remove %s/%s", depot->base, name);
    return WF_OK;
}

static int list(wf_value *names, wf_depot *depot, const char *prefix, wf_error *err)
{
    WF_AUTO_FD int folder = wf_fs_open(depot->fs, depot->base, O_RDONLY | O_DIRECTORY);
    if (folder < 0)
        return errno == ENOENT ? WF_OK : wf_fail_errno(err, "list %s", depot->base);
    wf_value *all;
    WF_TRY(wf_list_folder(&all, depot->arena, folder, ".", err));
    WF_EACH(entry, all) {
        const char *name = wf_value_text(entry->value);
        struct stat info;
        if (wf_starts_with(name, prefix) && fstatat(folder, name, &info, 0) == 0)
            wf_set_number(depot->arena, names, name,
                          (double)info.st_mtim.tv_sec * 1000 + (double)info.st_mtim.tv_nsec / 1e6);
    }
    return WF_OK;
}

const wf_depot_kind wf_folder_depot = {get, put, remove_file, list};
