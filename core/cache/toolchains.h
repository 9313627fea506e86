/* toolchains.h: the toolchains that a job finds in its tool cache.
 *
 * A tool folder is laid out as GitHub's tool cache is. A toolchain is a folder TOOL/VERSION/ARCH in it, with
 * the mark ARCH.complete beside it; that relative path is its name. Jobs never write to a tool folder here.
 * There are two kinds, both below a `parent`, which is usually the cache folder:
 *
 *   tools/                  the user's own, which every job sees
 *   toolchains/HASH/tools/  part of a store, which has what one owner's actions have downloaded
 *
 * A stored toolchain's mark names the action that made it, and has the time of its last use.
 */
#pragma once

#include "cache/tree_copy.h"

/* The one folder of a tool cache that jobs share. A store has it beside its tool folder. */
#define WF_CCACHE "ccache"

/* Notes that no job has been able to write to the user's tool folder. */
void wf_toolchains_trust(const char *parent);
/* Makes the user's tool folder fit to be trusted, if it is not. Under 0.1.0 any job could write to it, so
 * what it holds is moved aside. *moved_to is then that place, and otherwise NULL. */
WF_MUST_USE int wf_toolchains_upgrade(const char **moved_to, wf_arena *arena, const char *parent,
                                      wf_error *err);
/* Gives the user's tool folder, or NULL if it is not to be trusted. */
const char *wf_toolchains_of_user(wf_arena *arena, const char *parent);
/* Gives the store of an owner, which any text can name. It may not exist yet. */
const char *wf_toolchains_store(wf_arena *arena, const char *parent, const char *owner);
/* Gives a store's tool folder. */
const char *wf_toolchains_folder(wf_arena *arena, const char *store);
/* Makes a store if it is missing, and spares it from wf_toolchains_trim until *lock is closed. */
WF_MUST_USE int wf_toolchains_hold(int *lock, const char *store, wf_error *err);

/* Lists the names of the toolchains in a tool folder. */
const wf_value *wf_toolchains_list(wf_arena *arena, int at, const char *folder);
/* Puts a link to `target` in the tool folder `into` as the toolchain `name`, unless that is there already. */
WF_MUST_USE int wf_toolchain_link(int into, const char *name, const char *target, wf_error *err);
/* Copies the folder `from` into a store that the caller holds, unless that has the toolchain already. */
WF_MUST_USE int wf_toolchain_add(const char *store, const char *name, int from, const char *maker,
                                 wf_tree_copy how, wf_error *err);
/* Gives the action that made a stored toolchain, or "". */
const char *wf_toolchain_maker(wf_arena *arena, const char *store, const char *name);
/* Notes that a toolchain is in use, if the store has it. */
void wf_toolchain_touch(const char *store, const char *name);

/* Removes stored toolchains until the rest fit in `limit` bytes, and returns the bytes freed. */
uint64_t wf_toolchains_trim(const char *parent, uint64_t limit);
