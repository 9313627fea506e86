/* store.h: the mirrors on disk, their records and their locks. docs/remote.md gives the format. */
#pragma once

#include "git/libgit2.h"
#include "net/http.h"

enum { WF_MIRROR_FORMAT = 1 };

/* Gives the folder under `store` in which the mirror of `url`, or its restricted one, is or would be. */
const char *wf_mirror_folder(wf_arena *arena, const char *store, const char *url, bool restricted);
/* Waits for the lock under which a mirror changes. The caller closes *out. */
WF_MUST_USE int wf_mirror_lock(int *out, const char *folder, const wf_message_sink *messages,
                               const wf_stop *stop, wf_error *err);
/* Marks the mirror as used now. It is not collected until the result, which may be -1, is closed. */
int wf_mirror_hold(const char *folder);
/* Makes the bare repository, or clears up in it after a fetch that was killed. Needs the lock. */
WF_MUST_USE int wf_mirror_prepare(const char *folder, wf_error *err);
/* Takes a mirror out of use, by renaming it. Needs the lock. */
WF_MUST_USE int wf_mirror_set_aside(const char *folder, wf_error *err);
/* Reads a mirror's record. *out is NULL if there is none, or only a damaged one. A newer format is an
 * error. */
WF_MUST_USE int wf_mirror_read_record(const wf_value **out, wf_arena *arena, const char *folder,
                                      wf_error *err);
WF_MUST_USE int wf_mirror_write_record(const char *folder, const wf_value *record, wf_error *err);

/* Removes the least recently used mirrors that no run holds, until `store` is within `bytes`. Gives the bytes
 * that it freed. */
uint64_t wf_mirrors_trim(const char *store, uint64_t bytes);
/* Whether the name is that of a mirror or of a scratch folder in the store. */
bool wf_mirrors_owns(const char *name);
