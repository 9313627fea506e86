#include "base/hash_files.h"

#include "base/digest.h"

#include <errno.h>

typedef struct hashing {
    const wf_glob *glob;
    wf_hasher all;
    bool any;
} hashing;

static int hash_file(const wf_glob_hit *hit, void *user, wf_error *err)
{
    hashing *state = user;
    struct stat target;
    if (!wf_path_within(state->glob->base, hit->path))
        return WF_OK;
    if (wf_fs_stat(state->glob->fs, hit->path, true, &target) < 0) {
        if (wf_is_resource_error(errno))
            return wf_fail_errno(err, "read %s", hit->path);
        return WF_OK;
    }
    if (!S_ISREG(target.st_mode))
        return WF_OK;
    WF_AUTO_FD int fd = wf_fs_open(state->glob->fs, hit->path, O_RDONLY);
    wf_digest digest;
    if (fd < 0 || wf_digest_fd(&digest, fd) < 0)
        return wf_fail_errno(err, "read %s", hit->path);
    wf_hasher_add(&state->all, digest.bytes, sizeof digest.bytes);
    state->any = true;
    return WF_OK;
}

int wf_glob_hash(const char **out, wf_arena *arena, wf_glob *glob, const char *patterns, wf_error *err)
{
    hashing state = {.glob = glob};
    wf_hasher_start(&state.all);
    glob->depth = WF_GLOB_DESCENDANTS;
    WF_TRY(wf_glob_compile(glob, arena, patterns, err));
    WF_TRY(wf_glob_walk(glob, hash_file, &state, err));
    wf_digest digest = wf_hasher_finish(&state.all);
    *out = "";
    if (state.any)
        *out = wf_strdup(arena, digest.hex);
    return WF_OK;
}
