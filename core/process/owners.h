/* owners.h: files that belong to a container's other users, whose ids are this user's subordinate ones. */
#pragma once

#include "base/file.h"

/* As wf_remove_tree, also where such users own some of the tree. */
WF_MUST_USE int wf_remove_owned(const char *path, wf_error *err);
