/* Reads a file of a build's context. Nothing is unpacked. */
#include "base/path.h"
#include "image/dockerfile.h"
#include "image/layer_stream.h"

#include <unistd.h>

enum { MAX_LINKS = 8 };

static int open_context(wf_tar *tar, int fd, const wf_stop *stop, wf_error *err)
{
    if (lseek(fd, 0, SEEK_SET) < 0)
        return wf_fail_errno(err, "read the build's context");
    return wf_tar_open(tar, fd, NULL, stop, err);
}

static int read_content(wf_span *out, wf_arena *arena, wf_tar *tar, struct archive_entry *entry,
                        wf_error *err)
{
    la_int64_t size = dl_archive_entry_size(entry);
    if (dl_archive_entry_filetype(entry) != AE_IFREG || size < 0 || size > WF_DOCKERFILE_LIMIT)
        return wf_fail(err, WF_EINVAL, "it is no file, or too large");
    char *text = wf_alloc(arena, (size_t)size + 1, 1);
    WF_TRY(wf_arena_check(arena, err));
    if (dl_archive_read_data(tar->entries, text, (size_t)size) != size)
        return wf_fail(err, WF_EINVAL, "the context ends too soon");
    *out = (wf_span){text, (size_t)size};
    return WF_OK;
}

/* Gives where `path` leads if an entry is a link at or above it, or else NULL. */
static const char *follow(wf_arena *arena, struct archive_entry *entry, const char *name, const char *path)
{
    const char *rest = wf_path_within(name, path);
    const char *hard = dl_archive_entry_hardlink(entry);
    const char *soft = dl_archive_entry_symlink(entry);
    if (!rest || (!hard && !soft))
        return NULL;
    if (hard)
        return wf_path_resolve(arena, "/", hard);
    return wf_path_resolve(arena, wf_path_parent(arena, name), wf_path_join(arena, soft, rest));
}

/* Reads the file at *path, or else changes *path to where a link leads and leaves *out alone. */
static int search(wf_span *out, const char **path, wf_arena *arena, wf_tar *tar, wf_error *err)
{
    for (;;) {
        WF_AUTO_ARENA wf_arena scratch = {0};
        struct archive_entry *entry;
        WF_TRY(wf_tar_next(&entry, tar, err));
        if (!entry)
            return wf_fail(err, WF_ENOTFOUND, "the context has no %s", *path);
        const char *name = wf_path_resolve(&scratch, "/", dl_archive_entry_pathname(entry));
        const char *target = follow(&scratch, entry, name, *path);
        WF_TRY(wf_arena_check(&scratch, err));
        if (target) {
            *path = wf_strdup(arena, target);
            return WF_OK;
        }
        if (wf_streq(name, *path))
            return read_content(out, arena, tar, entry, err);
    }
}

int wf_build_context_read(wf_span *out, wf_arena *arena, int fd, const char *path, const wf_stop *stop,
                          wf_error *err)
{
    *out = (wf_span){0};
    path = wf_path_resolve(arena, "/", path);
    for (int links = 0; links <= MAX_LINKS; links++) {
        wf_tar tar = {0};
        int status = open_context(&tar, fd, stop, err);
        if (status == WF_OK)
            status = search(out, &path, arena, &tar, err);
        wf_tar_close(&tar);
        if (status < 0 || out->ptr)
            return status;
    }
    return wf_fail(err, WF_EINVAL, "more than %d links lead to %s", MAX_LINKS, path);
}
