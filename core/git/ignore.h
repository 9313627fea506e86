/* ignore.h: gitignore rules. libgit2's differ from git's where a nested file undoes a parent's pattern. */
#pragma once

#include "base/text.h"

/* A list of rules, the latest first. NULL is the empty list. */
typedef struct wf_ignore wf_ignore;

/* Puts a file's rules before `older`. `folder` is where the file stands: "" or a path that ends in '/'. */
const wf_ignore *wf_ignore_add(wf_arena *arena, const wf_ignore *older, const char *folder, wf_span text,
                               bool ignore_case);
/* Gives what the rules say of this path itself, or `otherwise` if none matches it. */
bool wf_ignore_matches(const wf_ignore *rules, const char *path, bool is_folder, bool otherwise);
