/* Unpacks an archive only if its digest is right.
 *
 * Hashing an archive can take as long as unpacking it. Where the roots do not exist yet, both happen at once:
 * the files go under temporary names, the drafts, which are changed only when the digest has proved right. */
#include "cache/archive.h"

#include "net/atomic_copy.h"
#include "net/hashed_file.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum { LEAST_SIZE_TO_OVERLAP = 1 << 20, NOT_OVERLAPPED = 1 };

typedef struct digest_check {
    int fd;
    const char *sha256;
    const wf_stop *stop;
    int status;
    wf_error error;
} digest_check;

static void *run_check(void *argument)
{
    digest_check *check = argument;
    check->status = wf_check_file(check->fd, check->sha256, check->stop, &check->error);
    return NULL;
}

/* Gives a temporary path beside each root; NULL if a root exists already or has no folder to be in. */
static const wf_value *drafts_for(wf_arena *arena, const wf_fs *fs, const wf_value *roots)
{
    wf_value *drafts = wf_array(arena);
    WF_EACH(entry, roots) {
        const char *root = wf_value_text(entry->value);
        const char *parent = wf_path_parent(arena, root);
        struct stat info;
        if (wf_fs_stat(fs, root, false, &info) == 0 || errno != ENOENT ||
            wf_fs_stat(fs, parent, true, &info) < 0)
            return NULL;
        wf_push(arena, drafts, wf_string(arena, wf_path_join(arena, parent, wf_draft_name(arena))));
    }
    return arena->failed ? NULL : drafts;
}

/* Gives each draft its root's name, or without `keep` removes it. */
static int finish_drafts(wf_arena *arena, const wf_fs *fs, const wf_value *drafts, const wf_value *roots,
                         bool keep, wf_error *err)
{
    for (size_t i = 0; i < drafts->count; i++) {
        const char *draft = wf_value_text(wf_value_at(drafts, i));
        const char *name = wf_path_name(draft);
        const char *root_name = wf_path_name(wf_value_text(wf_value_at(roots, i)));
        WF_AUTO_FD int parent = wf_fs_open(fs, wf_path_parent(arena, draft), O_PATH | O_DIRECTORY);
        /* A root of which the archive has nothing leaves no draft. */
        if (keep && renameat2(parent, name, parent, root_name, RENAME_NOREPLACE) < 0 && errno != ENOENT)
            keep = false;
        if (!keep)
            WF_TRY(wf_remove_tree(parent, name, err));
    }
    return keep ? WF_OK : NOT_OVERLAPPED;
}

/* Hashes and unpacks at once. Any trouble but a wrong digest gives NOT_OVERLAPPED and is left to the plain
 * way, whose messages have the real names. */
static int overlap(digest_check *check, const wf_unpacking *unpacking, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *roots = wf_array(&arena);
    if (unpacking->base)
        wf_push(&arena, roots, wf_string(&arena, unpacking->base));
    else
        wf_extend(&arena, roots, unpacking->roots);
    wf_unpacking staged = {.fs = unpacking->fs,
                           .stop = unpacking->stop,
                           .rewriting = unpacking->rewriting,
                           .roots = drafts_for(&arena, unpacking->fs, roots)};
    if (unpacking->base)
        staged.base = wf_value_text(wf_value_at(staged.roots, 0));
    pthread_t checker;
    if (!staged.roots || wf_thread_start(&checker, run_check, check, err) < 0)
        return NOT_OVERLAPPED;
    bool unpacked = wf_unpack(check->fd, &staged, err) == WF_OK;
    pthread_join(checker, NULL);
    int status =
        finish_drafts(&arena, unpacking->fs, staged.roots, roots, unpacked && check->status == WF_OK, err);
    if (check->status < 0) {
        *err = check->error;
        return check->status;
    }
    return status;
}

int wf_unpack_checked(int fd, const char *sha256, const wf_unpacking *unpacking, wf_error *err)
{
    struct stat info;
    if (fstat(fd, &info) == 0 && info.st_size >= LEAST_SIZE_TO_OVERLAP) {
        digest_check check = {.fd = fd, .sha256 = sha256, .stop = unpacking->stop};
        int status = overlap(&check, unpacking, err);
        if (status != NOT_OVERLAPPED)
            return status;
    }
    WF_TRY(wf_check_file(fd, sha256, unpacking->stop, err));
    return wf_unpack(fd, unpacking, err);
}
