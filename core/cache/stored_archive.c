#include "cache/stored_archive.h"

#include "base/json.h"
#include "net/hashed_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#define LABEL "label.json"
#define DRAFT ".draft-"

static int make_draft(const char **out, wf_arena *arena, const char *folder, wf_error *err)
{
    WF_TRY(wf_make_folders(folder, 0700, err));
    char *draft = (char *)wf_path_join(arena, folder, DRAFT "XXXXXX");
    WF_TRY(wf_arena_check(arena, err));
    if (!mkdtemp(draft))
        return wf_fail_errno(err, "write in %s", folder);
    *out = draft;
    return WF_OK;
}

int wf_draft_folder_open(wf_draft_folder *draft, wf_arena *arena, const char *parent, wf_error *err)
{
    if (make_draft(&draft->path, arena, parent, err) < 0)
        return wf_recode(err, WF_ESYSTEM);
    draft->lock = open(draft->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (draft->lock >= 0)
        flock(draft->lock, LOCK_EX); /* tells wf_stored_archive_tidy that the draft has a writer */
    return WF_OK;
}

void wf_draft_folder_close(wf_draft_folder *draft)
{
    if (!draft->path)
        return;
    wf_discard_tree(draft->path);
    wf_close(&draft->lock);
    draft->path = NULL;
}

static const char *archive_name(const wf_value *label)
{
    return wf_flag_at(label, "zip") ? "files.zip" : "files.tar.zst";
}

const char *wf_stored_archive_file(wf_arena *arena, const char *path, const wf_value *label)
{
    return wf_path_join(arena, path, archive_name(label));
}

static int fill(const char *archive, wf_arena *arena, wf_value *label, wf_stored_archive_filler filler,
                const void *user, wf_error *err)
{
    WF_AUTO_FD int fd = open(archive, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return wf_fail_errno(err, "write %s", archive);
    WF_TRY(filler(fd, arena, label, user, err));
    if (close(wf_take_fd(&fd)) < 0)
        return wf_fail_errno(err, "write %s", archive);
    return WF_OK;
}

/* Labels a draft that has its archive, and gives it its name. */
static int put_in_place(const char *draft, const char *path, wf_arena *arena, const wf_value *label,
                        bool replace, wf_error *err)
{
    WF_TRY(wf_arena_check(arena, err));
    WF_TRY(wf_json_save(wf_path_join(arena, draft, LABEL), label, err));
    if (replace && renameat2(AT_FDCWD, draft, AT_FDCWD, path, RENAME_EXCHANGE) == 0)
        return WF_OK;
    if (replace)
        WF_TRY(wf_stored_archive_remove(path, err));
    if (rename(draft, path) == 0)
        return WF_OK;
    if (errno == ENOTEMPTY || errno == EEXIST)
        return wf_fail(err, WF_EEXISTS, "%s exists", path);
    return wf_fail_errno(err, "write %s", path);
}

int wf_stored_archive_make(const char *path, wf_arena *arena, wf_value *label,
                           wf_stored_archive_filler filler, const void *user, bool replace, wf_error *err)
{
    if (!replace && wf_exists(path))
        return wf_fail(err, WF_EEXISTS, "%s exists", path);
    WF_AUTO_DRAFT wf_draft_folder draft = {0};
    WF_TRY(wf_draft_folder_open(&draft, arena, wf_path_parent(arena, path), err));
    WF_TRY(fill(wf_stored_archive_file(arena, draft.path, label), arena, label, filler, user, err));
    return put_in_place(draft.path, path, arena, label, replace, err);
}

int wf_stored_archive_take(const char *path, wf_arena *arena, wf_value *label, const wf_received_file *file,
                           bool replace, wf_error *err)
{
    wf_set_number(arena, label, "size", (double)file->size);
    wf_set_text(arena, label, "sha256", wf_strdup(arena, file->digest.hex));
    wf_set_number(arena, label, "created", (double)wf_wall_time());
    WF_AUTO_DRAFT wf_draft_folder draft = {0};
    WF_TRY(wf_draft_folder_open(&draft, arena, wf_path_parent(arena, path), err));
    if (rename(file->path, wf_stored_archive_file(arena, draft.path, label)) < 0)
        return wf_fail_errno(err, "write %s", path);
    return put_in_place(draft.path, path, arena, label, replace, err);
}

int wf_received_file_read(wf_received_file *out, const char *path, const wf_stop *stop, wf_error *err)
{
    WF_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return wf_fail_errno(err, "read %s", path);
    wf_hashed_file hashed_file;
    WF_TRY(wf_hashed_file_start(&hashed_file, fd, stop, err));
    *out = (wf_received_file){
        .path = path, .size = hashed_file.size, .digest = wf_hashed_file_digest(&hashed_file)};
    return WF_OK;
}

static int pack(int fd, wf_arena *arena, wf_value *label, const void *user, wf_error *err)
{
    const wf_packing *packing = user;
    wf_packed packed;
    WF_TRY(wf_pack(&packed, fd, packing, err));
    size_t count = packing->base ? packed.files : packed.entries;
    if (!count)
        return wf_fail(err, WF_ENOFILES, "no files were found");
    wf_set_number(arena, label, "size", (double)packed.size);
    wf_set_number(arena, label, "files", (double)packed.files);
    wf_set_text(arena, label, "sha256", wf_strdup(arena, packed.digest.hex));
    wf_set_number(arena, label, "created", (double)wf_wall_time());
    return WF_OK;
}

int wf_stored_archive_save(const char *path, wf_arena *arena, wf_value *label, const wf_packing *packing,
                           bool replace, wf_error *err)
{
    int status = wf_stored_archive_make(path, arena, label, pack, packing, replace, err);
    if (status == WF_ENOTFOUND) /* a file vanished, which is not the same as finding none */
        return wf_recode(err, WF_ESYSTEM);
    if (status == WF_ENOFILES)
        return wf_recode(err, WF_ENOTFOUND);
    return status;
}

int wf_stored_archive_open(int *archive, const wf_value **label, wf_arena *arena, const char *path,
                           wf_error *err)
{
    /* Both files are opened through one descriptor, so that they belong together. */
    WF_AUTO_FD int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return wf_fail_errno(err, "open %s", path);
    WF_AUTO_FD int label_file = openat(folder, LABEL, O_RDONLY | O_CLOEXEC);
    WF_AUTO_BUF wf_buf text = {0};
    if (label_file < 0 || wf_read_all(&text, label_file, SIZE_MAX) < 0)
        return wf_fail_errno(err, "read %s", path);
    WF_TRY(wf_json_parse(label, arena, wf_span_of(wf_buf_keep(&text, arena)), 0, err));
    WF_AUTO_FD int fd = openat(folder, archive_name(*label), O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return wf_fail_errno(err, "read %s", path);
    futimens(folder, NULL);
    *archive = wf_take_fd(&fd);
    return WF_OK;
}

const wf_value *wf_stored_archive_label(wf_arena *arena, const char *path)
{
    WF_AUTO_FD int archive = -1;
    const wf_value *label;
    wf_error absent;
    if (wf_stored_archive_open(&archive, &label, arena, path, &absent) < 0)
        return NULL;
    return label;
}

int wf_stored_archive_open_checked(int *archive, const wf_value **label, wf_arena *arena, const char *path,
                                   const wf_stop *stop, wf_error *err)
{
    WF_TRY(wf_stored_archive_open(archive, label, arena, path, err));
    int status = wf_check_file(*archive, wf_text_at(*label, "sha256"), stop, err);
    if (status == WF_EDAMAGED)
        return wf_fail(err, WF_EINVAL, "%s is damaged: its digest is wrong", path);
    return status;
}

int wf_stored_archive_unpack(const char *path, const wf_unpacking *unpacking, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_FD int archive = -1;
    const wf_value *label;
    WF_TRY(wf_stored_archive_open(&archive, &label, &arena, path, err));
    int status = wf_unpack_checked(archive, wf_text_at(label, "sha256"), unpacking, err);
    if (status == WF_EDAMAGED)
        return wf_fail(err, WF_EINVAL, "%s is damaged: its digest is wrong", path);
    if (status == WF_OK || status == WF_ESTOPPED)
        return status;
    /* Files may have been written, so another failure must not pass for a miss. */
    return wf_recode(err, WF_ESYSTEM);
}

static int by_age(const void *a, const void *b)
{
    const wf_value *left = ((const wf_entry *)a)->value;
    const wf_value *right = ((const wf_entry *)b)->value;
    double order = wf_number_at(left, "created") - wf_number_at(right, "created");
    if (order == 0)
        order = wf_number_at(left, "id") - wf_number_at(right, "id");
    return (order > 0) - (order < 0);
}

const wf_value *wf_stored_archive_describe(wf_arena *arena, const char *path)
{
    const wf_value *stored;
    struct stat info;
    wf_error ignored;
    errno = 0;
    if (wf_path_name(path)[0] == '.' || stat(path, &info) < 0 ||
        wf_json_load(&stored, arena, wf_path_join(arena, path, LABEL), &ignored) < 0) {
        wf_note_resource_error(arena);
        return NULL;
    }
    int64_t used = (int64_t)info.st_mtim.tv_sec * 1000 + info.st_mtim.tv_nsec / 1000000;
    wf_value *label = wf_object_clone(arena, stored);
    wf_set_text(arena, label, "path", path);
    wf_set_number(arena, label, "used", (double)used);
    return label;
}

wf_value *wf_stored_archive_list(wf_arena *arena, const char *folder)
{
    wf_value *stored_archives = wf_array(arena);
    const wf_value *names = wf_names_in(arena, folder);
    WF_EACH(name, names) {
        const wf_value *label =
            wf_stored_archive_describe(arena, wf_path_join(arena, folder, wf_value_text(name->value)));
        if (label)
            wf_push(arena, stored_archives, label);
    }
    if (wf_value_count(stored_archives) > 1)
        qsort(stored_archives->entries, stored_archives->count, sizeof *stored_archives->entries, by_age);
    return stored_archives;
}

int wf_stored_archive_remove(const char *path, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *draft = "";
    if (make_draft(&draft, &arena, wf_path_parent(&arena, path), err) <
        0) /* a full disk is when removing matters most */
        return wf_remove_tree(AT_FDCWD, path, err);
    int status = WF_OK;
    if (rename(path, draft) < 0 && errno != ENOENT)
        status = wf_fail_errno(err, "remove %s", path);
    wf_discard_tree(draft);
    return status;
}

void wf_stored_archive_tidy(const char *folder)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *names = wf_names_in(&arena, folder);
    WF_EACH(name, names) {
        const char *path = wf_path_join(&arena, folder, wf_value_text(name->value));
        const wf_value *label;
        wf_error err;
        struct stat info;
        /* A writer needs a moment between making its draft and locking it. */
        if (stat(path, &info) < 0 || time(NULL) - info.st_mtime < 5 || wf_is_locked(path))
            continue;
        if (wf_starts_with(wf_path_name(path), DRAFT) ||
            wf_json_load(&label, &arena, wf_path_join(&arena, path, LABEL), &err) == WF_EINVAL)
            wf_discard_tree(path);
    }
}
