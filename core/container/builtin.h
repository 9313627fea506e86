/* builtin.h: boxes made from system calls: the sandbox and the built-in engine. */
#pragma once

#include "container/box.h"
#include "container/user.h"

/* Leaves the box's supervisor in its new root, with all its powers. */
WF_MUST_USE int wf_builtin_start(wf_box *box, const wf_container_host *host, const wf_box_spec *spec,
                                 wf_error *err);
/* Takes those away. With `user`, the box's only id becomes that user's. */
WF_MUST_USE int wf_builtin_confine(wf_box *box, const wf_user *user, wf_error *err);
WF_MUST_USE int wf_builtin_add_devices(wf_box *box, const wf_mounts *mounts, wf_error *err);

/* Tries namespaces and, with `overlay`, an overlay in them. */
WF_MUST_USE int wf_builtin_probe(bool overlay, wf_error *err);
/* What to change on this machine if that fails; NULL if nothing is known to be wrong. */
const char *wf_builtin_advice(wf_arena *arena);
/* The same for a box that did not start; NULL if something had merely run out. */
const char *wf_builtin_advice_on(wf_arena *arena, const wf_error *failure);

extern const char wf_sudo_script[];
