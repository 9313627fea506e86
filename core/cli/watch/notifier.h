/* notifier.h: says, through inotify, when something has happened that may change a run's inputs. One thread
 * at a time. */
#pragma once

#include "git/work_tree.h"

/* The watches for one purpose, which are replaced together. */
typedef struct watch_set {
    wf_arena arena;
    wf_buf watches; /* sorted by their descriptors */
    bool is_stale;  /* an event may have changed what is to be watched */
} watch_set;

typedef struct notifier {
    int fd; /* readable when there are events */
    wf_snapshot_options options;
    wf_work_tree *tree;
    watch_set source; /* the working tree, and git's own files */
    watch_set others; /* the `files` of the inputs */
    wf_value *paths;  /* of those files, as keys; owned */
} notifier;

/* Watches what a snapshot with these options looks at. Close the notifier also after a failure. */
WF_MUST_USE int notifier_open(notifier *n, const wf_snapshot_options *options, wf_error *err);
/* Watches these `files` (inputs.h) as well, in place of the former ones. Sets *is_new unless they have the
 * same paths. */
WF_MUST_USE int notifier_set_files(bool *is_new, notifier *n, const wf_value *files, wf_error *err);
/* Reads events that are waiting, and tells whether any of them matters. */
bool notifier_read(notifier *n);
/* Brings the watches up to date with the events that were read. Sets *has_grown if a folder is watched that
 * was not: what happened in it so far has given no events. */
WF_MUST_USE int notifier_update(bool *has_grown, notifier *n, wf_error *err);
void notifier_close(notifier *n);
