/* lfs.h: files whose content is in Git LFS. Objects are described as {oid, size}. */
#pragma once

#include "base/stop.h"
#include "base/value.h"

/* How a pointer file starts. */
#define WF_LFS_POINTER_START "version https://git-lfs.github.com/spec/v1\noid sha256:"

/* Gives the object that a pointer file names, or NULL if `content` is no pointer. */
wf_value *wf_lfs_parse_pointer(wf_arena *arena, wf_span content);
/* Gives the path at which a git folder keeps an object. */
const char *wf_lfs_path(wf_arena *arena, const char *git_folder, const wf_value *object);
/* Copies the object from the file `from` to `to`, or only reads it if that is -1. WF_EINVAL if it is not what
 * its pointer says. */
WF_MUST_USE int wf_lfs_copy(int to, const char *from, const wf_value *object, const wf_stop *stop,
                            wf_error *err);
