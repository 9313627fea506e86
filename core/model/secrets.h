/* secrets.h: which secrets a part of a workflow reads, and what stands for a token that was not given. */
#pragma once

#include "base/value.h"

/* Starts the placeholder that a job gets if GITHUB_TOKEN is not given. By itself, it stands for that token in
 * the secrets that are passed to a called workflow, whose jobs each have a placeholder of their own. */
#define WF_PLACEHOLDER_PREFIX "ghs_wfrun"

/* Says whether a password or a header, which may be NULL, holds a placeholder. wfrun sends none to a server.
 */
static inline bool wf_holds_placeholder(const char *text)
{
    return text && strstr(text, WF_PLACEHOLDER_PREFIX);
}

/* Adds to `names`, as keys, each NAME of a `secrets.NAME` in a checked tree. Returns false if the tree may
 * read others too: it has a Lua function, or an expression that computes a name or takes the
 * whole context. */
bool wf_find_secret_names(wf_arena *arena, wf_value *names, const wf_value *tree);
/* Says whether a checked tree may read github.token, under that name or as a secret. */
bool wf_may_read_token(wf_arena *arena, const wf_value *tree);
