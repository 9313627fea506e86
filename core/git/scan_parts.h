/* scan_parts.h: a scan under way, for the files that share the work. */
#pragma once

#include "git/scan.h"

/* The state of one call of wf_scan_folder. */
typedef struct wf_scan_state {
    wf_scan *scan;
    wf_arena *arena;
    wf_error *err;
    git_odb *objects;
    git_index *index; /* a copy in memory; never written */
    bool *seen;       /* by position in the index, which does not change during the walk */
    wf_buf changes;   /* of git_index_entry */
    struct timespec index_time;
    bool plain; /* the folder is no repository */
    bool trust_modes, ignore_case;
    int unread_rules; /* the status of reading ignore files */
    size_t plain_files;
    uint64_t plain_bytes;
} wf_scan_state;

/* scan_file.c */

/* Runs git in the scanned folder, and gives its stdout. */
WF_MUST_USE int wf_scan_run_git(wf_buf *out, wf_scan_state *state, const char *const *argv);
/* Notes a file for the index, unless `tracked` (may be NULL) says the same already. */
void wf_scan_record_change(wf_scan_state *state, const char *name, uint32_t mode, const git_oid *id,
                           const git_index_entry *tracked);
/* Stores a file or link if it is new or changed, and notes it. `name` is its path from the root. */
WF_MUST_USE int wf_scan_file(wf_scan_state *state, const char *name, const char *path,
                             const struct stat *info, const git_index_entry *tracked);
