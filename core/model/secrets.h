/* secrets.h: which secrets and vars a part of a workflow reads, and what stands for a token that was not
 * given. */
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

/* The keys of one context that some trees read by name. A key is tested if an expression compares it, or has
 * something to fall back on, which shows that its author expects it to be missing at times. */
typedef struct wf_key_reads {
    wf_arena *arena;
    const char *context;
    /* May be NULL. With it, a computed key and the last operand of && and || count as used, where its
     * contexts decide that. */
    const struct wf_scope *scope;
    wf_value *used, *tested; /* as keys */
} wf_key_reads;

wf_key_reads wf_key_reads_of(wf_arena *arena, const char *context);
/* Adds what a checked tree reads. With `is_test`, as for a condition, all of it counts as tested. */
void wf_find_key_reads(wf_key_reads *reads, const wf_value *tree, bool is_test);
/* Gives the keys that are used and tested nowhere, as those of an object. */
const wf_value *wf_key_reads_untested(const wf_key_reads *reads);

/* Says whether a checked tree may read github.token, under that name or as a secret. */
bool wf_may_read_token(wf_arena *arena, const wf_value *tree);
