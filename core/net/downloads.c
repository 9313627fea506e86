#include "net/downloads.h"

#include "base/budget.h"
#include "base/file.h"
#include "base/json.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

/* A partial download whose digest is not known yet. */
#define UNNAMED "new-XXXXXX"

enum { FORMAT = 1, LOCK_CHECK_TIME = 50, LEAST_FILE_SIZE = 4096 };

const char *wf_downloads_folder(wf_arena *arena, const char *cache)
{
    return wf_path_join(arena, cache, "downloads");
}

static const char *stored_path(wf_arena *arena, const wf_downloads *store, const char *sha256)
{
    return wf_format(arena, "%s/sha256/%s", store->folder, sha256);
}

int wf_downloads_open(int *out, const wf_downloads *store, const char *sha256, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *path = stored_path(&arena, store, sha256);
    WF_AUTO_FD int fd = -1;
    if (wf_is_sha256(sha256))
        fd = open(path, O_RDONLY | O_CLOEXEC);
    int status = WF_ENOTFOUND;
    if (fd >= 0)
        status = wf_check_file(fd, sha256, store->stop, err);
    if (status == WF_EDAMAGED) {
        wf_say(&store->messages, true, "the stored download %s was damaged, and is dropped", path);
        unlink(path);
    }
    if (status == WF_EDAMAGED || status == WF_ENOTFOUND)
        return wf_fail(err, WF_ENOTFOUND, "no copy is stored");
    WF_TRY(status);
    futimens(fd, NULL);
    *out = wf_take_fd(&fd);
    return WF_OK;
}

/* Locks a partial file. The lock counts only if the last holder has not renamed or removed the file
 * meanwhile. */
static bool try_claim(int fd, const char *path)
{
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return false;
    struct stat held, named;
    return fstat(fd, &held) == 0 && stat(path, &named) == 0 && held.st_ino == named.st_ino;
}

/* Gives the stored file, or else takes the partial one. Of jobs that want the same file, one transfers it. */
static int find_or_claim(int *stored, int *partial, const wf_downloads *store, const char *sha256,
                         const char *path, wf_error *err)
{
    for (;;) {
        int status = wf_downloads_open(stored, store, sha256, err);
        if (status != WF_ENOTFOUND)
            return status;
        WF_AUTO_FD int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        if (fd < 0)
            return wf_fail_errno(err, "write %s", path);
        if (try_claim(fd, path)) {
            *partial = wf_take_fd(&fd);
            return WF_OK;
        }
        WF_TRY(wf_stop_wait(store->stop, -1, 0, wf_now() + LOCK_CHECK_TIME, err));
    }
}

static int receive(wf_hashed_file *hashed_file, const char *sha256, wf_download_source source, void *user,
                   wf_error *err)
{
    wf_http_sink sink = wf_hashed_file_sink(hashed_file, sha256 != NULL);
    if (sink.held && wf_hashed_file_check(hashed_file, sha256, err) == WF_OK)
        return WF_OK;
    WF_TRY(source(user, &sink, err));
    if (!sha256)
        return WF_OK;
    int status = wf_hashed_file_check(hashed_file, sha256, err);
    if (status == WF_OK || !sink.held)
        return status;
    /* The damage may be in what an earlier run left. */
    WF_TRY(sink.restart(sink.user, err));
    sink.held = 0;
    WF_TRY(source(user, &sink, err));
    return wf_hashed_file_check(hashed_file, sha256, err);
}

static int keep(wf_download *out, wf_arena *arena, const wf_downloads *store,
                const wf_hashed_file *hashed_file, const char *path, wf_error *err)
{
    out->digest = wf_hashed_file_digest(hashed_file);
    const char *target = stored_path(arena, store, out->digest.hex);
    WF_TRY(wf_make_folders(wf_path_parent(arena, target), 0700, err));
    if (lseek(hashed_file->fd, 0, SEEK_SET) < 0 || rename(path, target) < 0)
        return wf_fail_errno(err, "write %s", target);
    return WF_OK;
}

int wf_downloads_get(wf_download *out, const wf_downloads *store, const char *sha256,
                     wf_download_source source, void *user, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_FD int fd = -1;
    char *path = (char *)wf_format(&arena, "%s/partial/%s", store->folder, sha256 ? sha256 : UNNAMED);
    WF_TRY(wf_arena_check(&arena, err));
    WF_TRY(wf_make_folders(wf_path_parent(&arena, path), 0700, err));
    if (sha256) {
        WF_TRY(find_or_claim(&out->fd, &fd, store, sha256, path, err));
        snprintf(out->digest.hex, sizeof out->digest.hex, "%s", sha256);
        if (fd < 0)
            return WF_OK;
    } else {
        fd = mkostemp(path, O_CLOEXEC);
        if (fd < 0)
            return wf_fail_errno(err, "write in %s", store->folder);
    }
    flock(fd, LOCK_EX); /* keeps wf_downloads_trim from removing it */

    wf_hashed_file hashed_file;
    WF_TRY(wf_hashed_file_start(&hashed_file, fd, store->stop, err));
    int status = receive(&hashed_file, sha256, source, user, err);
    if (status == WF_OK)
        status = keep(out, &arena, store, &hashed_file, path, err);
    if (status == WF_OK) {
        out->fd = wf_take_fd(&fd);
        return WF_OK;
    }
    bool can_resume = sha256 && hashed_file.size && (status == WF_EUNREACHABLE || status == WF_ESTOPPED);
    if (!can_resume)
        unlink(path);
    return status;
}

static const char *note_path(wf_arena *arena, const wf_downloads *store, const char *address)
{
    return wf_format(arena, "%s/notes/%s.json", store->folder, wf_digest_name(arena, address));
}

/* Reads a note. NULL if it is missing or damaged. */
static const wf_value *read_note(wf_arena *arena, const char *path)
{
    const wf_value *note;
    wf_error ignored;
    if (wf_json_load(&note, arena, path, &ignored) < 0)
        return NULL;
    return note;
}

static bool is_newer_note(wf_arena *arena, const char *path)
{
    return wf_ends_with(path, ".json") && wf_number_at(read_note(arena, path), "format") > FORMAT;
}

void wf_downloads_note(const wf_downloads *store, const char *address, const wf_value *note)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *dated = wf_object_clone(&arena, note);
    wf_set_number(&arena, dated, "format", FORMAT);
    wf_set_number(&arena, dated, "fetched", (double)wf_wall_time());
    const char *path = note_path(&arena, store, address);
    wf_error err;
    if (is_newer_note(&arena, path))
        return;
    if (wf_make_folders(wf_path_parent(&arena, path), 0700, &err) < 0 ||
        wf_json_save(path, dated, &err) < 0) {
        unlink(path);
        wf_say(&store->messages, true, "the download will not be there offline: %s", err.message);
    }
}

const wf_value *wf_downloads_find_last(wf_arena *arena, const wf_downloads *store, const char *address)
{
    const char *path = note_path(arena, store, address);
    const wf_value *note = read_note(arena, path);
    if (wf_number_at(note, "format") > FORMAT)
        wf_say(&store->messages, true, "%s was written by a newer wfrun, so it is not used", path);
    if (wf_number_at(note, "format") != FORMAT)
        return NULL;
    utimensat(AT_FDCWD, path, NULL, 0);
    return note;
}

void wf_downloads_warn_stale(const wf_downloads *store, const wf_net *net, const char *what,
                             const wf_value *note, const wf_error *cause)
{
    static const struct {
        const char *name;
        int64_t seconds;
    } units[] = {{"day", 86400}, {"hour", 3600}, {"minute", 60}, {"second", 1}};
    int64_t age = WF_MAX(wf_wall_time() - (int64_t)wf_number_at(note, "fetched"), 0) / 1000;
    size_t unit = 0;
    while (unit + 1 < WF_COUNT(units) && age < units[unit].seconds)
        unit++;
    long long count = age / units[unit].seconds;
    const char *plural = count == 1 ? "" : "s";
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *line = wf_format(&arena, "using the stored copy of %s, fetched %lld %s%s ago", what, count,
                                 units[unit].name, plural);
    if (net->offline)
        wf_say(&store->messages, false, "%s", line);
    else
        store->warn_stale(store->messages.user,
                          wf_format(&arena, "%s, as the server is unreachable: %s", line, cause->message));
}

typedef struct stored_file {
    const char *path;
    int64_t used;
    uint64_t size;
} stored_file;

static int latest_first(const void *a, const void *b)
{
    int64_t left = ((const stored_file *)a)->used;
    int64_t right = ((const stored_file *)b)->used;
    return (right > left) - (right < left);
}

static bool is_own_name(const char *name)
{
    return wf_starts_with_digest(name) || (wf_starts_with(name, "new-") && strlen(name) == strlen(UNNAMED));
}

static void list_files(wf_buf *files, wf_arena *arena, const char *folder)
{
    const wf_value *names = wf_names_in(arena, folder);
    WF_EACH(name, names) {
        const char *path = wf_path_join(arena, folder, wf_value_text(name->value));
        struct stat info;
        if (!is_own_name(wf_path_name(path)) || stat(path, &info) < 0)
            continue;
        stored_file file = {.path = path,
                            .used = (int64_t)info.st_mtim.tv_sec * 1000 + info.st_mtim.tv_nsec / 1000000,
                            .size = (uint64_t)WF_MAX(info.st_size, LEAST_FILE_SIZE)};
        wf_buf_add(files, &file, sizeof file);
    }
}

uint64_t wf_downloads_trim(const char *cache, uint64_t limit)
{
    static const char *const parts[] = {"sha256", "partial", "notes"};
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_BUF wf_buf list = {0};
    for (size_t i = 0; i < WF_COUNT(parts); i++)
        list_files(&list, &arena, wf_path_join(&arena, wf_downloads_folder(&arena, cache), parts[i]));
    stored_file *files = (stored_file *)list.ptr;
    size_t count = list.len / sizeof *files;
    if (count > 1)
        qsort(files, count, sizeof *files, latest_first);

    wf_budget budget = {.left = limit};
    uint64_t freed = 0;
    for (size_t i = 0; i < count; i++) {
        if (!wf_budget_take(&budget, files[i].size) && !wf_is_locked(files[i].path) &&
            !is_newer_note(&arena, files[i].path) && unlink(files[i].path) == 0)
            freed += files[i].size;
    }
    return freed;
}

const char *wf_downloads_locks(wf_arena *arena, const char *cache)
{
    return wf_path_join(arena, wf_downloads_folder(arena, cache), "locks");
}
