#include "image/export.h"

#include "base/json.h"
#include "image/layer_owners.h"
#include "image/layer_tree.h"
#include "image/store.h"
#include "image/tar_writer.h"

#include <unistd.h>

typedef struct packer {
    wf_tar_writer tar;
    wf_arena *arena;
    const char *root;
    wf_value *linked; /* inode -> the first path that had it */
    wf_error *err;
} packer;

static int put_file(packer *self, struct archive_entry *header, const char *name)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *path = wf_path_join(&scratch, self->root, name);
    struct stat info;
    if (lstat(path, &info) < 0)
        return wf_fail_errno(self->err, "read %s", path);
    const char *inode = wf_format(&scratch, "%llu", (unsigned long long)info.st_ino);
    const char *first = wf_get_text(self->linked, inode);
    if (!first && info.st_nlink > 1)
        wf_set_text(self->arena, self->linked, wf_strdup(self->arena, inode), name);
    dl_archive_entry_set_filetype(header, S_ISFIFO(info.st_mode) ? AE_IFIFO : AE_IFREG);
    if (first)
        dl_archive_entry_copy_hardlink(header, first);
    if (first || !S_ISREG(info.st_mode) || !info.st_size)
        return wf_tar_put_header(&self->tar, self->err);
    WF_AUTO_FD int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return wf_fail_errno(self->err, "read %s", path);
    dl_archive_entry_set_size(header, info.st_size);
    WF_TRY(wf_tar_put_header(&self->tar, self->err));
    return wf_tar_put_content(&self->tar, fd, self->err);
}

static int put_entry(packer *self, const char *name, const wf_layer_entry_info *info)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_layer_entry_kind kind = info->kind;
    if (kind == WF_ENTRY_WHITEOUT) {
        const char *last = wf_path_name(name);
        return wf_tar_add_text(&self->tar, wf_format(&scratch, "%.*s.wh.%s", (int)(last - name), name, last),
                               wf_span_of(""), self->err);
    }
    struct archive_entry *header = wf_tar_begin(&self->tar, name, 0);
    dl_archive_entry_set_uid(header, info->uid);
    dl_archive_entry_set_gid(header, info->gid);
    dl_archive_entry_set_perm(header, info->mode);
    dl_archive_entry_set_mtime(header, info->time.tv_sec, 0);
    if (kind == WF_ENTRY_FILE)
        return put_file(self, header, name);
    if (kind == WF_ENTRY_LINK) {
        dl_archive_entry_set_filetype(header, AE_IFLNK);
        dl_archive_entry_copy_symlink(header, info->link);
    } else {
        dl_archive_entry_set_filetype(header, AE_IFDIR);
    }
    WF_TRY(wf_tar_put_header(&self->tar, self->err));
    if (kind != WF_ENTRY_OPAQUE)
        return WF_OK;
    return wf_tar_add_text(&self->tar, wf_path_join(&scratch, name, ".wh..wh..opq"), wf_span_of(""),
                           self->err);
}

static int put_entries(packer *self, int fd, const char *folder)
{
    WF_AUTO_BUF wf_buf entries = {0};
    WF_TRY(wf_read_file(&entries, wf_path_join(self->arena, folder, "entries"), SIZE_MAX, self->err));
    WF_TRY(wf_tar_writer_open(&self->tar, fd, false, self->err));
    for (wf_span rest = {wf_buf_text(&entries), entries.len}; rest.len;) {
        wf_layer_entry_info info;
        wf_span path;
        WF_TRY(wf_layer_entry_read(&info, &path, &rest, self->err));
        WF_TRY(put_entry(self, path.ptr, &info));
    }
    return wf_tar_writer_finish(&self->tar, self->err);
}

static int pack_layer(wf_digest *digest, const char *folder, const char *path, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_FD int fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return wf_fail_errno(err, "write %s", path);
    packer self = {
        .arena = &arena, .root = wf_path_join(&arena, folder, "root"), .linked = wf_map(&arena), .err = err};
    int status = put_entries(&self, fd, folder);
    wf_tar_writer_free(&self.tar);
    WF_TRY(status);
    if (lseek(fd, 0, SEEK_SET) < 0 || wf_digest_fd(digest, fd) < 0)
        return wf_fail_errno(err, "read %s", path);
    return wf_arena_check(&arena, err);
}

static int put_documents(wf_tar_writer *tar, wf_arena *arena, const wf_value *stored, const wf_value *digests,
                         const wf_value *names, wf_error *err)
{
    wf_value *config = wf_object_clone(arena, stored);
    wf_value *rootfs = wf_object(arena);
    wf_value *image = wf_object(arena);
    wf_set_text(arena, rootfs, "type", "layers");
    wf_set(arena, rootfs, "diff_ids", digests);
    wf_set(arena, config, "rootfs", rootfs);
    wf_set_text(arena, image, "Config", "config.json");
    wf_set(arena, image, "Layers", names);
    const char *text = wf_json_text(arena, config, 0);
    const char *manifest = wf_format(arena, "[%s]", wf_json_text(arena, image, 0));
    WF_TRY(wf_arena_check(arena, err));
    WF_TRY(wf_tar_add_text(tar, "config.json", wf_span_of(text), err));
    return wf_tar_add_text(tar, "manifest.json", wf_span_of(manifest), err);
}

int wf_image_export(const wf_images *images, const char *id, const char *archive, const char *scratch,
                    wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_IMAGE_STORE wf_image_store store = {0};
    const wf_value *config, *layers;
    if (!wf_is_digest(id))
        return wf_fail(err, WF_EINVAL, "'%s' is no image's id", id);
    WF_TRY(wf_image_store_open(&store, &arena, images, WF_IMAGE_STORE_READ, err));
    WF_TRY(wf_image_store_lock(&store, wf_digest_hex(id), F_RDLCK, err));
    WF_TRY(wf_image_store_read_config(&config, &layers, &store, id, err));
    WF_AUTO_FD int fd = open(archive, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return wf_fail_errno(err, "write %s", archive);
    WF_AUTO_TAR_WRITER wf_tar_writer tar = {0};
    WF_TRY(wf_tar_writer_open(&tar, fd, false, err));
    wf_value *digests = wf_array(&arena);
    wf_value *names = wf_array(&arena);
    const char *part = wf_path_join(&arena, scratch, "layer.tar");
    WF_EACH(layer, layers) {
        wf_digest digest = {0};
        const char *name = wf_format(&arena, "%zu.tar", wf_value_count(names));
        const char *folder = wf_image_store_path(&store, "layers", wf_value_text(layer->value));
        WF_TRY(wf_layer_use(folder, &(wf_layer_reader){.hold = store.locks, .stop = images->stop}, err));
        WF_TRY(pack_layer(&digest, folder, part, err));
        WF_TRY(wf_tar_add_file(&tar, name, part, err));
        wf_push(&arena, digests, wf_string(&arena, wf_digest_text(&arena, digest)));
        wf_push(&arena, names, wf_string(&arena, name));
    }
    unlink(part);
    WF_TRY(put_documents(&tar, &arena, config, digests, names, err));
    return wf_tar_writer_finish(&tar, err);
}
