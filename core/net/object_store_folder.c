/* An object store that is a folder, as a rule on shared storage. */
#include "net/object_store.h"

#include "net/atomic_copy.h"

#include <errno.h>
#include <unistd.h>

static int get(wf_object_store *store, const char *name, const wf_http_sink *sink, const char *label,
               wf_error *err)
{
    const char *path = wf_path_join(store->arena, store->base, name);
    WF_AUTO_FD int fd = wf_fs_open(store->fs, path, O_RDONLY | O_NONBLOCK);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return wf_fail_errno(err, "read %s", path);
    if (!S_ISREG(info.st_mode))
        return wf_fail(err, WF_ENOTFOUND, "%s is not a file", path);
    wf_progress progress = {.messages = store->messages, .label = label, .total = (uint64_t)info.st_size};
    char chunk[128 * 1024];
    uint64_t at = sink->held;
    for (;;) {
        ssize_t got = pread(fd, chunk, sizeof chunk, (off_t)at);
        if (got == 0)
            return WF_OK;
        if (got < 0)
            return wf_fail_errno(err, "read %s", path);
        WF_TRY(sink->write(sink->user, (wf_span){chunk, (size_t)got}, err));
        WF_TRY(wf_stop_fail(store->stop, err));
        at += (uint64_t)got;
        wf_progress_note(&progress, at);
    }
}

static int put(wf_object_store *store, const char *name, wf_http_body body, unsigned flags, const char *label,
               wf_error *err)
{
    wf_atomic_copy copy = {.fs = store->fs,
                           .stop = store->stop,
                           .path = wf_path_join(store->arena, store->base, name),
                           .body = body,
                           .only_new = flags & WF_PUT_ONLY_NEW,
                           .durable = true,
                           .progress = {.messages = store->messages, .label = label}};
    return wf_atomic_copy_run(&copy, err);
}

static int remove_file(wf_object_store *store, const char *name, wf_error *err)
{
    WF_AUTO_FD int folder = wf_fs_open(store->fs, store->base, O_PATH | O_DIRECTORY);
    if (folder < 0 || unlinkat(folder, name, 0) < 0)
        return wf_fail_errno(err, "remove %s/%s", store->base, name);
    return WF_OK;
}

static int list(wf_value *names, wf_object_store *store, const char *prefix, wf_error *err)
{
    WF_AUTO_FD int folder = wf_fs_open(store->fs, store->base, O_RDONLY | O_DIRECTORY);
    if (folder < 0 && errno == ENOENT)
        return WF_OK;
    if (folder < 0)
        return wf_fail_errno(err, "list %s", store->base);
    wf_value *all;
    WF_TRY(wf_list_folder(&all, store->arena, folder, ".", err));
    WF_EACH(entry, all) {
        const char *name = wf_value_text(entry->value);
        struct stat info;
        if (wf_starts_with(name, prefix) && fstatat(folder, name, &info, 0) == 0)
            wf_set_number(store->arena, names, name,
                          (double)info.st_mtim.tv_sec * 1000 + (double)info.st_mtim.tv_nsec / 1e6);
    }
    return WF_OK;
}

const wf_object_store_kind wf_folder_object_store = {
    .get = get, .put = put, .remove = remove_file, .list = list};
