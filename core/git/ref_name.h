/* ref_name.h: the names of refs and the ids of objects, as text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The id that stands where there is no commit. */
#define WF_NO_COMMIT "0000000000000000000000000000000000000000"

/* Whether `name` could be a ref or a commit's id. */
bool wf_git_is_ref_name(const char *name);
/* Whether `name` (may be NULL) is a whole object id. */
bool wf_git_is_id(const char *name);
/* Whether `name` (may be NULL) is an object id, or at least the first `least` digits of one. */
bool wf_git_is_id_prefix(const char *name, size_t least);
/* Whether a full ref is under refs/heads/ or refs/tags/. */
bool wf_git_is_branch_or_tag(const char *ref);
/* Gives NAME for refs/heads/NAME, and NULL for any other ref and for NULL. */
const char *wf_git_branch_name(const char *ref);
