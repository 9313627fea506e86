#include "store/stable_folder.h"

#include "base/digest.h"
#include "base/stop.h"
#include "process/subids.h"
#include "store/kept_job.h"

#include <errno.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define PREFIX "host-"
#define OWNER_SUFFIX ".owner"

enum { NAME_DIGITS = 12 };
/* How long the processes of a killed job get to end. */
enum { ENDING_LIMIT_MS = 2000, POLL_MS = 5 };

const char *wf_stable_folder_name(wf_arena *arena, const char *identity)
{
    return wf_format(arena, PREFIX "%.*s", NAME_DIGITS, wf_digest_name(arena, identity));
}

bool wf_is_stable_folder(const char *name)
{
    if (!wf_starts_with(name, PREFIX) || strspn(name + strlen(PREFIX), "0123456789abcdef") != NAME_DIGITS)
        return false;
    const char *rest = name + strlen(PREFIX) + NAME_DIGITS;
    return !*rest || wf_streq(rest, OWNER_SUFFIX);
}

static const char *link_of(wf_arena *arena, const char *path)
{
    return wf_format(arena, "%s" OWNER_SUFFIX, path);
}

/* Gives the origin that has claimed `path`, and its run. Returns NULL if none has. */
static const char *read_owner(uint64_t *run, wf_arena *arena, const char *path)
{
    char text[64];
    ssize_t length = readlink(link_of(arena, path), text, sizeof text);
    wf_span rest = {text, (size_t)WF_MAX(length, 0)};
    wf_span first;
    uint64_t job;
    if (!wf_split(&rest, '/', &first) || !wf_parse_digits(first, 10, run) || !wf_parse_digits(rest, 10, &job))
        return NULL;
    return wf_format(arena, "%s/%.*s", wf_path_parent(arena, path), (int)length, text);
}

static int fail_taken(wf_arena *arena, const char *path, wf_error *err)
{
    uint64_t run;
    if (!read_owner(&run, arena, path))
        return wf_fail(err, WF_EEXISTS, "%s is in use", path);
    return wf_fail(err, WF_EEXISTS, "%s is in use by a job of run %llu", path, (unsigned long long)run);
}

int wf_stable_folder_claim(wf_stable_folder *out, wf_arena *arena, const char *origin, const char *name,
                           wf_error *err)
{
    const char *work = wf_path_parent(arena, wf_path_parent(arena, origin));
    const char *path = wf_path_join(arena, work, name);
    const char *link = link_of(arena, path);
    WF_TRY(wf_arena_check(arena, err));
    if (symlink(wf_path_within(work, origin), link) < 0) {
        if (errno == EEXIST)
            return fail_taken(arena, path, err);
        return wf_fail_errno(err, "make %s", link);
    }
    /* A process that outlived an earlier job may have made the path again. */
    struct stat info;
    if (lstat(path, &info) == 0 && wf_remove_owned(path, err) < 0) {
        unlink(link);
        return wf_error_code(err);
    }
    *out = (wf_stable_folder){.path = path, .origin = origin, .lock = -1};
    return WF_OK;
}

int wf_stable_folder_enter(wf_stable_folder *folder, bool leaves_link, wf_error *err)
{
    if (rename(folder->origin, folder->path) < 0 && (errno != ENOENT || mkdir(folder->path, 0777) < 0))
        return wf_fail_errno(err, "make the folder %s", folder->path);
    if (leaves_link && symlink(folder->path, folder->origin) < 0)
        return wf_fail_errno(err, "make the link %s", folder->origin);
    folder->lock = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder->lock < 0)
        return wf_fail_errno(err, "open %s", folder->path);
    flock(folder->lock, LOCK_SH | LOCK_NB); /* without it, only the wait for killed processes is lost */
    return WF_OK;
}

/* Moves a folder back to its origin, and removes its link. A step may have removed the folder. */
static int move_back(wf_arena *arena, const char *path, const char *origin, wf_error *err)
{
    const char *link = link_of(arena, path);
    WF_TRY(wf_arena_check(arena, err));
    unlink(origin); /* it is a link, if anything */
    int status = rename(path, origin);
    if (status < 0 && errno == EACCES && chmod(path, 0700) == 0) /* a step has made it read-only */
        status = rename(path, origin);
    /* Either its run has been collected, or the path is a mount point, which the removal names. */
    if (status < 0 && (errno == ENOENT || errno == EBUSY))
        WF_TRY(wf_remove_owned(path, err));
    else if (status < 0)
        return wf_fail_errno(err, "move %s to %s", path, origin);
    if (unlink(link) < 0 && errno != ENOENT)
        return wf_fail_errno(err, "remove %s", link);
    return WF_OK;
}

int wf_stable_folder_release(wf_stable_folder *folder, wf_error *err)
{
    if (!folder->path)
        return WF_OK;
    WF_AUTO_ARENA wf_arena arena = {0};
    uint64_t run;
    int status = WF_OK;
    /* A job on a cluster can outlive its run, and then lose the claim. */
    if (wf_streq(read_owner(&run, &arena, folder->path), folder->origin))
        status = move_back(&arena, folder->path, folder->origin, err);
    wf_close(&folder->lock);
    *folder = (wf_stable_folder){0};
    return status;
}

/* Waits until `limit` for the processes that hold a folder's lock to end. Returns whether they have. */
static bool await_processes(const char *path, int64_t limit)
{
    WF_AUTO_FD int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    while (folder >= 0 && flock(folder, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
        if (wf_now() >= limit)
            return false;
        poll(NULL, 0, POLL_MS);
    }
    return true;
}

/* Gives the origin that has claimed `path` if neither a run nor a shell is at work there, or else NULL. */
static const char *abandoned_origin(wf_arena *arena, const wf_store *store, const char *path, const char *own)
{
    uint64_t run;
    const char *origin = read_owner(&run, arena, path);
    if (!origin || wf_streq(origin, own))
        return origin;
    const char *shared = wf_kept_job_shared_folder(arena, store, origin);
    if (wf_is_locked(wf_kept_job_file(arena, shared, WF_KEPT_LOCK)))
        return NULL;
    if (wf_is_locked(wf_store_path(arena, store, "active", run)))
        return NULL;
    return origin;
}

static int recover(wf_arena *arena, const wf_store *store, const char *path, const char *own, wf_error *err)
{
    /* Another wfrun may have released the claim meanwhile, and a new job taken it. */
    WF_AUTO_FD int turn = open(wf_path_parent(arena, path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (turn < 0)
        return wf_fail_errno(err, "release %s", path);
    flock(turn, LOCK_EX);
    const char *origin = abandoned_origin(arena, store, path, own);
    if (!origin)
        return WF_OK;
    return move_back(arena, path, origin, err);
}

int wf_stable_folders_recover(const wf_store *store, const char *work, const char *own, wf_error *err)
{
    int status = WF_OK;
    WF_AUTO_ARENA wf_arena arena = {0};
    int64_t limit = wf_now() + ENDING_LIMIT_MS;
    const wf_value *names = wf_names_in(&arena, work);
    WF_EACH(entry, names) {
        const char *name = wf_value_text(entry->value);
        if (!wf_is_stable_folder(name) || !wf_ends_with(name, OWNER_SUFFIX))
            continue;
        int length = (int)(strlen(name) - strlen(OWNER_SUFFIX));
        const char *path = wf_format(&arena, "%s/%.*s", work, length, name);
        if (abandoned_origin(&arena, store, path, own) && await_processes(path, limit) &&
            recover(&arena, store, path, own, err) < 0)
            status = err->code;
    }
    return status;
}
