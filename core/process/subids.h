/* subids.h: the users of a container, whose ids are this user's subordinate ones, and their files. Any
 * thread. */
#pragma once

#include "process/supervisor.h"

/* Whether this process can make mounts without a user namespace. */
bool wf_is_privileged(void);
/* How many ids from 0 up a container can have: 1 for a user without subordinate ones. */
uint32_t wf_id_count(void);
/* Makes a fresh supervisor root, in a user namespace unless it is privileged. With `many`, it gets the
 * subordinate ids too. *count is then as wf_id_count, or 1 if they could not be had. */
WF_MUST_USE int wf_become_root(uint32_t *count, wf_supervisor *supervisor, bool many, wf_error *err);

/* A layer is a folder with its files in `root`, and in `owners` a record "UID GID OCTAL-MODE PATH\0" for each
 * that is not root's. The first gives the files those owners; the second writes the list and makes them ours.
 */
WF_MUST_USE int wf_layer_own(const char *layer, wf_error *err);
WF_MUST_USE int wf_layer_disown(const char *layer, wf_error *err);

/* As wf_remove_tree, also where such users own some of the tree. */
WF_MUST_USE int wf_remove_owned(const char *path, wf_error *err);
