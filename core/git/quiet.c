#include "git/quiet.h"

#include <time.h>
#include <unistd.h>

enum { WAIT_SECONDS = 10, POLL_MS = 20 };

/* Whether git's index lock shows that it is changing the working tree. Git creates the lock empty, changes
 * the working tree, and only then writes the new index into the lock. So a lock that holds an index means
 * that the files are complete. `git commit -a` keeps such a lock while its hooks and the editor run. */
static bool is_writing(struct stat *info, const char *lock)
{
    WF_AUTO_FD int fd = open(lock, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    char signature[4];
    if (fd >= 0 && read(fd, signature, sizeof signature) == sizeof signature &&
        memcmp(signature, "DIRC", sizeof signature) == 0)
        return false;
    return stat(lock, info) == 0;
}

/* Gives the path of a file in the git folder. A linked worktree and a submodule each have their own. */
static const char *own_file(wf_arena *arena, git_repository *repository, const char *name)
{
    return wf_path_resolve(arena, git_repository_path(repository), name);
}

/* Reads the stamp. A part that is missing, as before the first commit, stays zero. */
static wf_git_stamp read_stamp(wf_arena *arena, git_repository *repository)
{
    wf_git_stamp stamp = {0};
    stat(own_file(arena, repository, "index"), &stamp.index);
    git_reference_name_to_id(&stamp.head, repository, "HEAD");
    return stamp;
}

int wf_git_await_quiet(wf_git_stamp *out, git_repository *repository, const wf_stop *stop, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *lock = own_file(&arena, repository, "index.lock");
    int64_t limit = wf_later(wf_now(), WAIT_SECONDS * 1000);
    for (struct stat info; is_writing(&info, lock);) {
        if (wf_now() > limit || time(NULL) - info.st_mtime > WAIT_SECONDS)
            return wf_fail(
                err, WF_ESYSTEM,
                "git has been changing %s for more than %d s, so its files may be half of one commit and "
                "half of another. Try again when git has ended; if none is running, remove %s",
                wf_path_resolve(&arena, git_repository_workdir(repository), "."), WAIT_SECONDS, lock);
        WF_TRY(wf_stop_wait(stop, -1, 0, wf_now() + POLL_MS, err));
    }
    *out = read_stamp(&arena, repository);
    return wf_arena_check(&arena, err);
}

bool wf_git_stayed_quiet(git_repository *repository, const wf_git_stamp *stamp)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    /* The lock is looked at first: if it is gone by then, the index that it became is seen. */
    struct stat lock;
    if (is_writing(&lock, own_file(&arena, repository, "index.lock")))
        return false;
    wf_git_stamp now = read_stamp(&arena, repository);
    return now.index.st_ino == stamp->index.st_ino &&
           now.index.st_mtim.tv_sec == stamp->index.st_mtim.tv_sec &&
           now.index.st_mtim.tv_nsec == stamp->index.st_mtim.tv_nsec &&
           git_oid_equal(&now.head, &stamp->head);
}
