/* engine_box.h: a box beside a sandbox, in which a container engine can run for it.
 *
 * It has a copy of the sandbox's mounts, which follows later ones, and the sandbox's network and ids. Its
 * commands are root in a user namespace that owns only what they make. So they can build containers, but
 * cannot undo a mount of the sandbox's or change its network. Its processes are apart, and end with it.
 *
 * When the machine's root runs wfrun, `runner` is that root outside, and could change the kernel's settings
 * through a container's fresh /proc. The box then has another id in its place, and sees the sandbox's files
 * through idmapped mounts. */
#pragma once

#include "container/box.h"

/* In such a box: a folder in memory, which is its root's. */
#define WF_ENGINE_FOLDER "/run/wfrun/engine"
/* A folder there in which wfrun itself may make sockets. */
#define WF_ENGINE_SOCKETS WF_ENGINE_FOLDER "/sockets"

#define WF_MOVE_STATE "set WFRUN_HOME to a folder on ext4, XFS or Btrfs"

/* Gives the ids of the box that a sandbox would get, as lines of "INSIDE OUTSIDE COUNT" in terms of the
 * files' owners. NULL if it has one id only. */
const char *wf_engine_box_ids(wf_arena *arena, const wf_box *sandbox);
/* Says whether a box's containers could have a way out of their networks, which takes /dev/net/tun. */
bool wf_engine_box_has_tun(void);

/* Opens a box beside a running sandbox. It also has `mounts`, which are WF_WRITABLE or WF_READ_ONLY, with
 * targets in /run. The writable ones become its root's. Close it through its place, before the
 * sandbox. */
WF_MUST_USE int wf_engine_box_open(wf_box **out, wf_box *sandbox, const wf_mounts *mounts, wf_error *err);
/* Fails as wf_engine_box_open would for a job whose files are below `folder`, which exists, if the cause is
 * that the machine's root runs wfrun. */
WF_MUST_USE int wf_engine_box_probe(const char *folder, wf_error *err);
