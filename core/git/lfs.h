/* lfs.h: files whose content is in Git LFS. Objects are described as {oid, size}. */
#pragma once

#include "git/mirror.h"

/* The object that a pointer file names, or NULL if `content` is no pointer. */
wf_value *wf_lfs_parse_pointer(wf_arena *arena, wf_span content);
/* Where a git folder keeps the object. */
const char *wf_lfs_path(wf_arena *arena, const char *git_folder, const wf_value *object);
/* Copies the object from the file `from` to `to`, or only reads it if that is -1. WF_EINVAL if it is not what
 * its pointer says. */
WF_MUST_USE int wf_lfs_copy(int to, const char *from, const wf_value *object, const wf_stop *stop,
                            wf_error *err);
/* Gets the listed objects into the mirror, whose folder it gives. `endpoint` (may be NULL) is the
 * repository's own choice of a server. */
WF_MUST_USE int wf_lfs_get(const char **out, wf_arena *arena, wf_mirrors *mirrors,
                           const wf_mirror_options *options, const wf_value *objects, const char *endpoint,
                           wf_error *err);
