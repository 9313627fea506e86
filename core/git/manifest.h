/* manifest.h: what a checkout has written, so that a later one in the same folder writes only what differs.
 *
 * A manifest maps the path of each file, link and submodule to its stamp: its mode and id in git, and its
 * status on disk just after the checkout. It includes the files of submodules. Keep it where the job that
 * uses the folder cannot change it. */
#pragma once

#include "base/value.h"

/* A checkout that makes a manifest, and may go on from an earlier one. */
typedef struct wf_checkout_update {
    const wf_value *before; /* the folder's manifest; NULL has the folder emptied as usual */
    /* The files that something in the folder may have been made from, as keys; NULL for all. If one of these
     * is to be removed, or any link is to change, the checkout gives WF_ENOTWARM. */
    const wf_value *used;
    int64_t newest_ns;             /* each file that is written again gets a later time than this */
    const wf_value *undone_before; /* the `undone` of the earlier checkout */

    /* Results. */
    wf_value *after;   /* the new manifest */
    wf_value *written; /* the paths that were written, as keys */
    /* The files whose content a step had changed, and that this or an earlier checkout has put back, as keys.
     * A file leaves these when something writes it again. */
    wf_value *undone;
    bool has_emptied;  /* it removed files that were in the folder */
    int64_t latest_ns; /* the latest time within the next second that it gave a file */
} wf_checkout_update;

/* Tells whether a file of a manifest has been changed, moved, linked or removed since. `folder` is open on
 * the checkout. */
bool wf_manifest_is_touched(int folder, const wf_entry *file);
/* Tells whether an entry of a manifest is a submodule's folder. */
bool wf_manifest_is_submodule(const wf_entry *file);
bool wf_manifest_is_link(const wf_entry *file);
