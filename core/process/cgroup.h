/* cgroup.h: limits on memory and processor time, in a cgroup (version 2) that is delegated to wfrun.
 *
 * Two kinds of cgroup count as delegated. One is a cgroup above wfrun's own that belongs to its user, unless
 * that is root: a desktop session has such a one. The other is wfrun's own, if systemd has marked it for
 * Delegate=yes and only wfrun's processes are in it. No other cgroup is ever changed. */
#pragma once

#include "base/error.h"
#include "base/value.h"

#include <sys/types.h>

/* What some processes may use together. 0 is no limit. */
typedef struct wf_limits {
    uint64_t memory; /* bytes */
    uint64_t swap;   /* bytes beyond `memory`, and only with it; here 0 is none, and UINT64_MAX no limit */
    double cpus;
} wf_limits;

/* The process that asks for a cgroup. */
typedef struct wf_cgroup_owner {
    const char *root; /* "" for the real machine; tests lay out proc/ and sys/ in a folder */
    pid_t pid;
    uid_t user;
} wf_cgroup_owner;

/* A cgroup that wfrun has made. Zeroed, there is none. */
typedef struct wf_cgroup {
    const char *path;
    bool limits_memory, limits_cpus;
} wf_cgroup;

/* Gives this process as the owner. */
wf_cgroup_owner wf_cgroup_this_process(void);
/* Returns whether wf_cgroup_make would find a delegated cgroup with `controller`. Changes nothing. */
bool wf_cgroup_is_delegated(const wf_cgroup_owner *owner, const char *controller);
/* Makes a cgroup with as many of `limits` as the delegated controllers allow, and moves the process `member`
 * there. Gives a zeroed one if that cannot be done. Any thread. */
wf_cgroup wf_cgroup_make(wf_arena *arena, const wf_cgroup_owner *owner, const wf_limits *limits,
                         pid_t member);
/* Removes a cgroup whose processes have ended. Accepts a zeroed one. */
void wf_cgroup_remove(wf_cgroup *cgroup);
