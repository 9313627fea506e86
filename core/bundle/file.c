#include "bundle/file.h"

#include "base/json.h"
#include "image/layer_stream.h"
#include "image/tar_writer.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define DIGESTS "digests.json"

bool wf_path_stays_inside(const char *path)
{
    for (wf_span rest = wf_span_of(path), name; wf_split(&rest, '/', &name);)
        if (!name.len || wf_span_is(name, ".") || wf_span_is(name, ".."))
            return false;
    return *path && !wf_ends_with(path, "/");
}

static int note_digest(wf_value *digests, wf_arena *arena, const char *folder, const char *name,
                       wf_error *err)
{
    const char *path = wf_path_join(arena, folder, name);
    WF_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    wf_digest digest;
    if (fd < 0 || wf_digest_fd(&digest, fd) < 0)
        return wf_fail_errno(err, "read %s", path);
    wf_set_text(arena, digests, name, wf_strdup(arena, digest.hex));
    return WF_OK;
}

static int note_files(wf_value *digests, wf_arena *arena, const char *folder, const char *prefix,
                      wf_error *err)
{
    wf_value *names = NULL;
    WF_TRY(wf_list_folder(&names, arena, AT_FDCWD, wf_format(arena, "%s/%s", folder, prefix), err));
    WF_EACH(entry, names) {
        const char *name = wf_format(arena, "%s%s", prefix, wf_value_text(entry->value));
        WF_TRY(wf_is_folder(wf_path_join(arena, folder, name))
                   ? note_files(digests, arena, folder, wf_format(arena, "%s/", name), err)
                   : note_digest(digests, arena, folder, name, err));
    }
    return wf_arena_check(arena, err);
}

static int pack(int fd, wf_arena *arena, const char *folder, wf_error *err)
{
    WF_AUTO_TAR_WRITER wf_tar_writer tar = {0};
    wf_value *digests = wf_map(arena);
    wf_set(arena, digests, WF_BUNDLE_MANIFEST, NULL); /* it comes first */
    WF_TRY(note_files(digests, arena, folder, "", err));
    WF_TRY(wf_tar_writer_open(&tar, fd, true, err));
    WF_EACH(file, digests)
        WF_TRY(wf_tar_add_file(&tar, file->key, wf_path_join(arena, folder, file->key), err));
    const char *list = wf_json_text(arena, digests, WF_JSON_BYTES);
    WF_TRY(wf_arena_check(arena, err));
    WF_TRY(wf_tar_add_text(&tar, DIGESTS, wf_span_of(list), err));
    return wf_tar_writer_finish(&tar, err);
}

int wf_bundle_pack(const char *path, const char *folder, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    struct stat info;
    if (stat(path, &info) == 0 && !S_ISREG(info.st_mode))
        return wf_fail(err, WF_EINVAL, "%s is not a plain file", path);
    const char *draft = wf_format(&arena, "%s.%d.part", path, getpid());
    WF_AUTO_FD int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return wf_fail_errno(err, "write %s", path);
    int status = pack(fd, &arena, folder, err);
    if (status == 0 && (close(wf_take_fd(&fd)) < 0 || rename(draft, path) < 0))
        status = wf_fail_errno(err, "write %s", path);
    if (status < 0)
        unlink(draft);
    return status;
}

typedef struct unpacker {
    wf_tar tar;
    wf_arena *arena;
    const char *folder;
    wf_value *digests;
    const wf_value *manifest;
    wf_error *err;
} unpacker;

static int damaged(unpacker *u)
{
    if (u->err->code == WF_ESYSTEM || u->err->code == WF_ENOMEM)
        return u->err->code;
    wf_error cause = *u->err;
    return wf_fail(u->err, WF_EINVAL, "it is %s (%s); copy it again, or have `wfrun bundle` make it anew",
                   u->manifest ? "cut or damaged" : "no bundle, or cut", cause.message);
}

/* Only plain files are ever made, so no path leads through a link. */
static int write_entry(unpacker *u, struct archive_entry *entry)
{
    const char *name = wf_strdup(u->arena, archive_entry_pathname(entry));
    if (!name || !wf_path_stays_inside(name))
        return wf_fail(u->err, WF_EINVAL, "its entry '%s' points outside its folder", name ? name : "");
    if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry))
        return wf_fail(u->err, WF_EINVAL,
                       "its entry '%s' is no plain file, and could point outside its folder", name);
    if (!u->manifest && !wf_streq(name, WF_BUNDLE_MANIFEST))
        return wf_fail(u->err, WF_EINVAL, "it is no bundle: it does not start with " WF_BUNDLE_MANIFEST);
    const char *path = wf_path_join(u->arena, u->folder, name);
    WF_TRY(wf_make_folders(wf_path_parent(u->arena, path), 0700, u->err));
    WF_AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return wf_fail_errno(u->err, "unpack its entry '%s'", name);
    if (wf_tar_copy(&u->tar, entry, fd, u->err) < 0)
        return damaged(u);
    if (close(wf_take_fd(&fd)) < 0)
        return wf_fail_errno(u->err, "write %s", path);
    return wf_streq(name, DIGESTS) ? WF_OK : note_digest(u->digests, u->arena, u->folder, name, u->err);
}

static int read_manifest(unpacker *u)
{
    const wf_value *manifest;
    if (wf_json_load(&manifest, u->arena, wf_path_join(u->arena, u->folder, WF_BUNDLE_MANIFEST), u->err) <
            0 ||
        !(wf_number_at(manifest, "format") >= 1))
        return wf_fail(u->err, WF_EINVAL, "it is no bundle: its " WF_BUNDLE_MANIFEST " names no format");
    if (wf_number_at(manifest, "format") > WF_BUNDLE_FORMAT)
        return wf_fail(u->err, WF_EINVAL,
                       "it has format %g, from a newer wfrun; this one reads format %d, so update it",
                       wf_number_at(manifest, "format"), WF_BUNDLE_FORMAT);
    u->manifest = manifest;
    return WF_OK;
}

static int check_digests(unpacker *u)
{
    const wf_value *listed;
    if (wf_json_load(&listed, u->arena, wf_path_join(u->arena, u->folder, DIGESTS), u->err) < 0)
        return wf_fail(u->err, WF_EINVAL, "its digests are missing");
    const wf_value *const sides[] = {listed, u->digests};
    for (size_t i = 0; i < WF_COUNT(sides); i++) {
        WF_EACH(file, wf_kind_of(listed) == WF_OBJECT || i ? sides[i] : NULL) {
            if (!wf_streq(wf_get_text(listed, file->key), wf_get_text(u->digests, file->key)))
                return wf_fail(u->err, WF_EINVAL, "%s does not match its digest", file->key);
        }
    }
    return WF_OK;
}

static int unpack(unpacker *u, int fd)
{
    if (wf_tar_open(&u->tar, fd, NULL, NULL, u->err) < 0)
        return damaged(u);
    for (struct archive_entry *entry;;) {
        if (wf_tar_next(&entry, &u->tar, u->err) < 0)
            return damaged(u);
        if (!entry)
            return check_digests(u) < 0 ? damaged(u) : wf_arena_check(u->arena, u->err);
        WF_TRY(write_entry(u, entry));
        if (!u->manifest)
            WF_TRY(read_manifest(u));
    }
}

int wf_bundle_unpack(const wf_value **manifest, wf_arena *arena, const char *path, const char *folder,
                     wf_error *err)
{
    WF_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return wf_fail_errno(err, "read it");
    unpacker u = {{0}, arena, folder, wf_map(arena), NULL, err};
    int status = unpack(&u, fd);
    wf_tar_close(&u.tar);
    *manifest = u.manifest;
    return status;
}
