/* path.h: paths as text. Nothing here touches the disk. */
#pragma once

#include "base/text.h"

const char *wf_path_join(wf_arena *arena, const char *folder, const char *name);
/* `path` seen from the absolute folder `base`, without `.`, `..` or repeated slashes. */
const char *wf_path_resolve(wf_arena *arena, const char *base, const char *path);
/* What follows `folder` in `path`: "" for the folder itself, NULL for a path outside it. */
const char *wf_path_within(const char *folder, const char *path);
/* The way from one resolved path to another, with `..` where needed. */
const char *wf_path_relative(wf_arena *arena, const char *from, const char *to);
const char *wf_path_parent(wf_arena *arena, const char *path);
const char *wf_path_name(const char *path);
