/* path.h: paths as text. Nothing here touches the disk. */
#pragma once

#include "base/text.h"

/* Puts `name` after `folder`, with a slash between them where one is needed. Either may be "". */
const char *wf_path_join(wf_arena *arena, const char *folder, const char *name);
/* Resolves `path` from the absolute folder `base`. The result has no `.`, `..` or repeated slashes. */
const char *wf_path_resolve(wf_arena *arena, const char *base, const char *path);
/* Returns what follows `folder` in `path`: "" for the folder itself, NULL for a path outside it. */
const char *wf_path_within(const char *folder, const char *path);
/* Returns the way from one resolved path to another, with `..` where needed. */
const char *wf_path_relative(wf_arena *arena, const char *from, const char *to);
/* Returns the folder that holds `path`: "." if the path has no slash. */
const char *wf_path_parent(wf_arena *arena, const char *path);
/* Returns what follows the last slash, or the whole path if it has none. */
const char *wf_path_name(const char *path);
/* Tells whether a path is relative, and none of its names is empty, `.` or `..`. */
bool wf_path_stays_inside(const char *path);
