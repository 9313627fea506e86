/* checkout.h: writes a snapshot, or another commit of its repository, into a folder with a private .git. */
#pragma once

#include "base/stop.h"
#include "base/value.h"

typedef enum wf_submodules { WF_NO_SUBMODULES, WF_DIRECT_SUBMODULES, WF_ALL_SUBMODULES } wf_submodules;

typedef struct wf_checkout {
    const wf_value *snapshot;
    const char *run_ref; /* github.ref */
    const char *target;
    const char *ref; /* NULL, the run's ref and its commit all give the snapshot */
    unsigned depth;  /* 0 for all history, branches and tags */
    bool tags;
    bool keep_untracked; /* where the target holds a checkout already */
    wf_submodules submodules;
    const char *sparse; /* a folder or pattern to a line; NULL for everything */
    bool cone;
    const wf_stop *stop;
} wf_checkout;

typedef struct wf_checked_out {
    const char *commit; /* NULL where there is none yet */
    const char *ref;    /* NULL for a plain commit */
    size_t files;
    bool with_changes;
} wf_checked_out;

/* Empties the target first. Uncommitted changes appear as staged. */
WF_MUST_USE int wf_git_checkout(wf_checked_out *out, wf_arena *arena, const wf_checkout *request,
                                wf_error *err);
