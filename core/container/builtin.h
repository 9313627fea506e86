/* builtin.h: boxes made from system calls: the sandbox and the built-in engine. */
#pragma once

#include "container/box.h"
#include "container/user.h"

#include <sched.h>

/* The namespaces that every built-in box has to itself. */
enum { WF_BOX_NAMESPACES = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS };

/* Starts a box's supervisor, and leaves it in its new root with all its capabilities. A failure of the system
 * leaves its cause in errno. */
WF_MUST_USE int wf_builtin_start(wf_box *box, const wf_container_host *host, const wf_box_spec *spec,
                                 wf_error *err);
/* Drops the capabilities that reach beyond a box. With `user`, the box's only id becomes that user's. */
WF_MUST_USE int wf_builtin_confine(wf_box *box, const wf_user *user, wf_error *err);
/* Adds the setup ops by which a fresh supervisor gets the rights to mount in a running box, and a copy of
 * this machine's mounts. */
void wf_builtin_add_mounter_ops(wf_buf *ops, wf_arena *arena, const wf_box *box);
/* Mounts device files and read-only files in a running box, where it lacks them. */
WF_MUST_USE int wf_builtin_add_devices(wf_box *box, const wf_mounts *mounts, wf_error *err);

/* Tries namespaces and, with `overlay`, an overlay in them. */
WF_MUST_USE int wf_builtin_probe(bool overlay, wf_error *err);
/* Says what to change on this machine if it refuses namespaces. Returns NULL if nothing is known to
 * be wrong. */
const char *wf_builtin_advice(wf_arena *arena);

/* The shell script that stands in for sudo in a container. */
extern const char wf_sudo_script[];
