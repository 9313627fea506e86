/* tracked.h: which of the user's files git tracks. */
#pragma once

#include "base/value.h"

/* Gives those of `paths`, a list from the repository's `root`, that are in neither its index nor HEAD. If
 * `root` is no repository, that is all of them. */
const wf_value *wf_git_untracked(wf_arena *arena, const char *root, const wf_value *paths);
/* Finds a link that came with a repository in `root` and is on the way of an absolute path, if that path
 * leads out of `root` or into its .git. Otherwise gives NULL. Where there is no repository, any link in
 * `root` counts. */
const char *wf_git_link_out(wf_arena *arena, const char *root, const char *path);
