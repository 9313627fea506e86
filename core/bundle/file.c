#include "bundle/file.h"

#include "base/json.h"
#include "image/layer_stream.h"
#include "image/tar_writer.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define DIGESTS "digests.json"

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

/* Adds the digests of all files below `prefix` in the folder, which is "" or ends in a slash. */
static int note_files(wf_value *digests, wf_arena *arena, const char *folder, const char *prefix,
                      wf_error *err)
{
    wf_value *names = NULL;
    WF_TRY(wf_list_folder(&names, arena, AT_FDCWD, wf_format(arena, "%s/%s", folder, prefix), err));
    WF_EACH(entry, names) {
        const char *name = wf_format(arena, "%s%s", prefix, wf_value_text(entry->value));
        if (wf_is_folder(wf_path_join(arena, folder, name)))
            WF_TRY(note_files(digests, arena, folder, wf_format(arena, "%s/", name), err));
        else
            WF_TRY(note_digest(digests, arena, folder, name, err));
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

/* A bundle that is being unpacked. */
typedef struct bundle_unpacker {
    wf_tar tar;
    wf_arena *arena;
    const char *folder;
    wf_value *digests;        /* of the files so far */
    const wf_value *manifest; /* NULL until it is read */
    wf_error *err;
} bundle_unpacker;

/* Words the error that has been set as a damaged bundle, unless it is this machine's. */
static int fail_damaged(bundle_unpacker *unpacker)
{
    if (unpacker->err->code == WF_ESYSTEM || unpacker->err->code == WF_ENOMEM)
        return unpacker->err->code;
    wf_error cause = *unpacker->err;
    return wf_fail(unpacker->err, WF_EINVAL,
                   "it is %s (%s); copy it again, or have `wfrun bundle` make it anew",
                   unpacker->manifest ? "cut or damaged" : "no bundle, or cut", cause.message);
}

/* Unpacks one entry. Only plain files are ever made, so no path leads through a link. */
static int write_entry(bundle_unpacker *unpacker, struct archive_entry *entry)
{
    const char *name = wf_strdup(unpacker->arena, dl_archive_entry_pathname(entry));
    if (!name || !wf_path_stays_inside(name))
        return wf_fail(unpacker->err, WF_EINVAL, "its entry '%s' points outside its folder",
                       name ? name : "");
    if (dl_archive_entry_filetype(entry) != AE_IFREG || dl_archive_entry_hardlink(entry))
        return wf_fail(unpacker->err, WF_EINVAL,
                       "its entry '%s' is no plain file, and could point outside its folder", name);
    if (!unpacker->manifest && !wf_streq(name, WF_BUNDLE_MANIFEST))
        return wf_fail(unpacker->err, WF_EINVAL,
                       "it is no bundle: it does not start with " WF_BUNDLE_MANIFEST);
    const char *path = wf_path_join(unpacker->arena, unpacker->folder, name);
    WF_TRY(wf_make_folders(wf_path_parent(unpacker->arena, path), 0700, unpacker->err));
    WF_AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return wf_fail_errno(unpacker->err, "unpack its entry '%s'", name);
    if (wf_tar_copy(&unpacker->tar, entry, fd, unpacker->err) < 0)
        return fail_damaged(unpacker);
    if (close(wf_take_fd(&fd)) < 0)
        return wf_fail_errno(unpacker->err, "write %s", path);
    if (wf_streq(name, DIGESTS))
        return WF_OK;
    return note_digest(unpacker->digests, unpacker->arena, unpacker->folder, name, unpacker->err);
}

static int read_manifest(bundle_unpacker *unpacker)
{
    const wf_value *manifest;
    const char *path = wf_path_join(unpacker->arena, unpacker->folder, WF_BUNDLE_MANIFEST);
    if (wf_json_load(&manifest, unpacker->arena, path, unpacker->err) < 0 ||
        !(wf_number_at(manifest, "format") >= 1))
        return wf_fail(unpacker->err, WF_EINVAL,
                       "it is no bundle: its " WF_BUNDLE_MANIFEST " names no format");
    if (wf_number_at(manifest, "format") > WF_BUNDLE_FORMAT)
        return wf_fail(unpacker->err, WF_EINVAL,
                       "it has format %g, from a newer wfrun; this one reads format %d, so update it",
                       wf_number_at(manifest, "format"), WF_BUNDLE_FORMAT);
    unpacker->manifest = manifest;
    return WF_OK;
}

/* Fails if a file, among the keys of `files`, has another digest than is listed. */
static int compare_digests(bundle_unpacker *unpacker, const wf_value *files, const wf_value *listed)
{
    WF_EACH(file, files) {
        if (!wf_streq(wf_get_text(listed, file->key), wf_get_text(unpacker->digests, file->key)))
            return wf_fail(unpacker->err, WF_EINVAL, "%s does not match its digest", file->key);
    }
    return WF_OK;
}

/* Checks that each listed file has come whole, and that no other has come. */
static int check_digests(bundle_unpacker *unpacker)
{
    const wf_value *listed;
    if (wf_json_load(&listed, unpacker->arena, wf_path_join(unpacker->arena, unpacker->folder, DIGESTS),
                     unpacker->err) < 0)
        return wf_fail(unpacker->err, WF_EINVAL, "its digests are missing");
    if (wf_kind_of(listed) == WF_OBJECT)
        WF_TRY(compare_digests(unpacker, listed, listed));
    return compare_digests(unpacker, unpacker->digests, listed);
}

static int unpack(bundle_unpacker *unpacker, int fd)
{
    if (wf_tar_open(&unpacker->tar, fd, NULL, NULL, unpacker->err) < 0)
        return fail_damaged(unpacker);
    for (;;) {
        struct archive_entry *entry;
        if (wf_tar_next(&entry, &unpacker->tar, unpacker->err) < 0)
            return fail_damaged(unpacker);
        if (!entry)
            break;
        WF_TRY(write_entry(unpacker, entry));
        if (!unpacker->manifest)
            WF_TRY(read_manifest(unpacker));
    }
    if (check_digests(unpacker) < 0)
        return fail_damaged(unpacker);
    return wf_arena_check(unpacker->arena, unpacker->err);
}

int wf_bundle_unpack(const wf_value **manifest, wf_arena *arena, const char *path, const char *folder,
                     wf_error *err)
{
    WF_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return wf_fail_errno(err, "read it");
    bundle_unpacker unpacker = {.arena = arena, .folder = folder, .digests = wf_map(arena), .err = err};
    int status = unpack(&unpacker, fd);
    wf_tar_close(&unpacker.tar);
    *manifest = unpacker.manifest;
    return status;
}
