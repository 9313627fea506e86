#include "git/pack_cache.h"

#include "base/budget.h"
#include "base/digest.h"
#include "base/file.h"

#include <errno.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <unistd.h>

/* The bounds of the packs beside the newest. docs/storage.md gives them. */
enum { MOST_OLDER_PACKS = 7, MOST_OLDER_BYTES = 1 << 30 };
enum { LOCK_POLL_MS = 5, CHECKSUM = 20, COPY_STEP = 1 << 30 };

/* Copies the rest of one file to another. Sets errno and returns -1 on failure. */
static int copy_content(int from, int to)
{
    ssize_t copied;
    do
        copied = TEMP_FAILURE_RETRY(copy_file_range(from, NULL, to, NULL, COPY_STEP, 0));
    while (copied > 0);
    if (copied == 0)
        return 0;
    do /* between two file systems */
        copied = TEMP_FAILURE_RETRY(sendfile(to, from, NULL, COPY_STEP));
    while (copied > 0);
    return (int)copied;
}

int wf_copy_object_file(const char *from, int at, const char *name, wf_error *err)
{
    WF_AUTO_FD int source = open(from, O_RDONLY | O_CLOEXEC);
    if (source < 0)
        return wf_fail_errno(err, "read %s", from);
    WF_AUTO_FD int copy = openat(at, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    if (copy < 0 && errno == EEXIST)
        return WF_OK;
    if (copy >= 0 && copy_content(source, copy) == 0 && close(wf_take_fd(&copy)) == 0)
        return WF_OK;
    int status = wf_fail_errno(err, "copy %s", from);
    unlinkat(at, name, 0);
    return status;
}

static const char *cache_path(wf_arena *arena, const wf_cached_pack *pack, const char *name)
{
    return wf_format(arena, "%s/checkouts/%s", pack->objects, name);
}

/* Reads the checksum that starts `from_end` bytes before a file's end. */
static bool read_checksum(unsigned char out[CHECKSUM], const char *path, off_t from_end)
{
    WF_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && lseek(fd, -from_end, SEEK_END) > 0 && read(fd, out, CHECKSUM) == CHECKSUM;
}

/* Gives the name, without its ending, of the pack in a folder; or NULL if it is missing or cut short, as
 * after a power cut. A whole pack ends in the checksum that its index has next to last. */
static const char *whole_pack_in(wf_arena *arena, const char *folder)
{
    static const unsigned char zeros[CHECKSUM];
    const wf_value *names = wf_names_in(arena, folder);
    WF_EACH(entry, names) {
        const char *name = wf_value_text(entry->value);
        if (!wf_ends_with(name, ".idx"))
            continue;
        const char *stem = wf_strndup(arena, name, strlen(name) - strlen(".idx"));
        unsigned char wanted[CHECKSUM], found[CHECKSUM];
        if (read_checksum(wanted, wf_path_join(arena, folder, name), (off_t)2 * CHECKSUM) &&
            read_checksum(found, wf_format(arena, "%s/%s.pack", folder, stem), CHECKSUM) &&
            memcmp(wanted, found, CHECKSUM) == 0 && memcmp(found, zeros, CHECKSUM) != 0)
            return stem;
    }
    return NULL;
}

/* Copies the pack in one folder to another, with its index, or else nothing. */
static bool copy_pack(wf_arena *arena, const char *from, const char *to)
{
    const char *stem = whole_pack_in(arena, from);
    if (!stem)
        return false;
    const char *pack = wf_format(arena, "%s/%s.pack", to, stem);
    const char *index = wf_format(arena, "%s/%s.idx", to, stem);
    wf_error ignored;
    if (wf_copy_object_file(wf_path_join(arena, from, wf_path_name(pack)), AT_FDCWD, pack, &ignored) == 0 &&
        wf_copy_object_file(wf_path_join(arena, from, wf_path_name(index)), AT_FDCWD, index, &ignored) == 0)
        return true;
    unlink(pack);
    return false;
}

bool wf_pack_cache_get(const wf_cached_pack *pack, const char *folder)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *entry = cache_path(&arena, pack, pack->key);
    utimensat(AT_FDCWD, entry, NULL, 0);
    return copy_pack(&arena, entry, folder);
}

int wf_pack_cache_lock(int *out, const wf_cached_pack *pack, const wf_stop *stop, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *path = cache_path(&arena, pack, "lock");
    wf_error ignored;
    mkdir(wf_path_parent(&arena, path), 0777);
    while (wf_lock(out, path, LOCK_EX | LOCK_NB, &ignored) == WF_EEXISTS)
        WF_TRY(wf_stop_wait(stop, -1, 0, wf_now() + LOCK_POLL_MS, err));
    return WF_OK;
}

/* Removes the least recently used packs that are past the bounds. */
static void trim(wf_arena *arena, const wf_cached_pack *pack)
{
    enum { STAMP = 29 };
    const wf_value *names = wf_names_in(arena, cache_path(arena, pack, ""));
    wf_value *by_age = wf_array(arena);
    WF_EACH(name, names) {
        const char *path = cache_path(arena, pack, wf_value_text(name->value));
        struct stat info;
        if (wf_starts_with_digest(wf_path_name(path)) && stat(path, &info) == 0)
            wf_push(arena, by_age,
                    wf_string(arena, wf_format(arena, "%020lld%09ld%s", (long long)info.st_mtime,
                                               info.st_mtim.tv_nsec, path)));
    }
    wf_sort_strings(by_age);
    wf_budget budget = {.left = MOST_OLDER_BYTES};
    size_t kept = 0;
    for (size_t i = wf_value_count(by_age); !arena->failed && i--;) {
        const char *path = wf_value_text(wf_value_at(by_age, i)) + STAMP;
        if (kept < MOST_OLDER_PACKS && wf_budget_take(&budget, wf_tree_size(AT_FDCWD, path)))
            kept++;
        else
            wf_discard_tree(path);
    }
}

void wf_pack_cache_put(const wf_cached_pack *pack, const char *folder)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *entry = cache_path(&arena, pack, pack->key);
    const char *draft = cache_path(&arena, pack, "draft");
    if (arena.failed)
        return;
    wf_discard_tree(draft);
    wf_discard_tree(entry);
    trim(&arena, pack);
    if (mkdir(draft, 0777) < 0 || !copy_pack(&arena, folder, draft) || rename(draft, entry) < 0)
        wf_discard_tree(draft);
}
