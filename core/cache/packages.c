#include "cache/packages.h"

#include "base/digest.h"
#include "cache/lru.h"

#include <errno.h>
#include <unistd.h>

enum { BLOCK = 1 << 16 };

const char *wf_packages_store(wf_arena *arena, const char *parent, const char *owner)
{
    return wf_format(arena, "%s/packages/%s", parent, wf_digest_name(arena, owner));
}

const char *wf_packages_content(wf_arena *arena, const char *store)
{
    return wf_path_join(arena, store, "sha256");
}

const char *wf_packages_records(wf_arena *arena, const char *store, const char *group)
{
    return wf_format(arena, "%s/records/%s", store, wf_digest_name(arena, group));
}

/* Gives the path of some content, or NULL if `hex` is no SHA-256. */
static const char *content_path(wf_arena *arena, const char *store, const char *hex)
{
    size_t length = strspn(hex, "0123456789abcdef");
    if (length != (size_t)WF_DIGEST_SIZE * 2 || hex[length])
        return NULL;
    return wf_path_join(arena, wf_packages_content(arena, store), hex);
}

/* Copies the file whose descriptor is at `user`. The very bytes that it writes must have the SHA-256 that
 * `path` is named after. */
static int copy_checked(void *user, int to, const char *path, wf_error *err)
{
    const int *from = user;
    const char *hex = wf_path_name(path);
    char block[BLOCK];
    wf_hasher hasher;
    wf_hasher_start(&hasher);
    for (ssize_t length; (length = TEMP_FAILURE_RETRY(read(*from, block, sizeof block)));) {
        if (length < 0 || wf_write_all(to, block, (size_t)length) < 0)
            return wf_fail_errno(err, "copy a download");
        wf_hasher_add(&hasher, block, (size_t)length);
    }
    if (!wf_streq(wf_hasher_finish(&hasher).hex, hex))
        return wf_fail(err, WF_EDAMAGED, "a download does not have the SHA-256 %s", hex);
    return WF_OK;
}

int wf_packages_add(const char *store, const char *hex, int from, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *path = content_path(&arena, store, hex);
    if (!path)
        return wf_fail(err, WF_EDAMAGED, "a download is not named by a SHA-256");
    WF_TRY(wf_arena_check(&arena, err));
    WF_TRY(wf_make_folders(wf_path_parent(&arena, path), 0700, err));
    return wf_replace_file_by(path, copy_checked, &from, err);
}

void wf_packages_touch(const char *store, const char *hex)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *path = content_path(&arena, store, hex);
    if (path)
        utimensat(AT_FDCWD, path, NULL, 0);
}

int wf_packages_record(const char *store, const char *group, const char *name, const char *answer,
                       wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *content = content_path(&arena, store, answer);
    if (!wf_streq(answer, "absent") && !(content && wf_exists(content)))
        return wf_fail(err, WF_EDAMAGED, "the record %s names nothing that is stored", name);
    const char *folder = wf_packages_records(&arena, store, group);
    WF_TRY(wf_make_folders(folder, 0700, err));
    return wf_replace_file(wf_path_join(&arena, folder, name), wf_span_of(wf_format(&arena, "%s\n", answer)),
                           err);
}

/* Adds the files in and below `path` to `files`, and the folders to `folders`, the inner ones first. */
static void list_tree(wf_buf *files, wf_value *folders, wf_arena *arena, const char *path)
{
    struct stat info;
    if (lstat(path, &info) < 0)
        return;
    if (!S_ISDIR(info.st_mode)) {
        wf_lru_add(files, path, path);
        return;
    }
    const wf_value *names = wf_names_in(arena, path);
    WF_EACH(name, names)
        list_tree(files, folders, arena, wf_path_join(arena, path, wf_value_text(name->value)));
    wf_push(arena, folders, wf_string(arena, path));
}

uint64_t wf_packages_trim(const char *parent, uint64_t limit)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_BUF wf_buf files = {0};
    wf_value *folders = wf_array(&arena);
    const char *stores = wf_path_join(&arena, parent, "packages");
    const wf_value *names = wf_names_in(&arena, stores);
    WF_EACH(name, names) {
        if (wf_starts_with_digest(wf_value_text(name->value)))
            list_tree(&files, folders, &arena, wf_path_join(&arena, stores, wf_value_text(name->value)));
    }
    wf_lru_drop_fitting(&files, limit);
    uint64_t freed = 0;
    const wf_lru_item *items = (const wf_lru_item *)files.ptr;
    for (size_t i = 0; i < files.len / sizeof *items; i++) {
        if (unlink(items[i].path) == 0)
            freed += items[i].size;
    }
    WF_EACH(folder, folders)
        rmdir(wf_value_text(folder->value));
    return freed;
}
