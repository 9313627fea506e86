/* subids.h: the users of a container, whose ids are this user's subordinate ones, and their files. Any
 * thread. */
#pragma once

#include "process/supervisor.h"

/* Returns whether this process can make mounts without a user namespace. */
bool wf_is_privileged(void);
/* Returns how many ids from 0 up a container can have: 1 for a user without subordinate ones. */
uint32_t wf_id_count(void);
/* Makes a fresh supervisor root, in a user namespace unless it is privileged. With `many`, it gets the
 * subordinate ids too. *count is then as wf_id_count, or 1 if they could not be had. */
WF_MUST_USE int wf_become_root(uint32_t *count, wf_supervisor *supervisor, bool many, wf_error *err);

/* Gives a layer's files the owners that it lists. A layer is a folder with its files in `root`, and in
 * `owners` a record "UID GID OCTAL-MODE PATH\0" for each that is not root's. `lock` (may be -1) stays open
 * until the work has ended, even if wfrun is killed. */
WF_MUST_USE int wf_layer_own(const char *layer, int lock, wf_error *err);
/* Writes a layer's `owners` list, and makes its files this user's. */
WF_MUST_USE int wf_layer_disown(const char *layer, wf_error *err);

/* Gives files below `folder` the owners in such `records`, by way of the file `list`. Fails if the
 * subordinate ids cannot be had. `lock` is as above. */
WF_MUST_USE int wf_set_owners(const char *folder, const wf_buf *records, const char *list, int lock,
                              wf_error *err);
/* Copies a file or a tree to the new path `to`, with its owners, links, holes and attributes, even if
 * subordinate ids own it or it is closed to this user. `lock` is as above. */
WF_MUST_USE int wf_copy_owned(const char *from, const char *to, int lock, const wf_stop *stop, wf_error *err);

/* Removes a tree as wf_remove_tree does, even if subordinate ids own some of it. */
WF_MUST_USE int wf_remove_owned(const char *path, wf_error *err);
