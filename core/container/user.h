/* user.h: finds a container's user in its own /etc/passwd and /etc/group. */
#pragma once

#include "base/file.h"

typedef struct wf_user {
    uint32_t id, group;
    const char *home;
    const char *more_groups; /* " GID" for each */
} wf_user;

/* Looks up `name`, which is USER[:GROUP] by name or number, or NULL for root. `groups` lists
 * further groups. */
WF_MUST_USE int wf_user_find(wf_user *out, wf_arena *arena, const wf_fs *fs, const char *name,
                             const wf_value *groups, wf_error *err);
