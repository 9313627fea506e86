/* internal.h: a night in progress, for the files of this folder. */
#pragma once

#include "cli/console/summary.h"
#include "cli/nightly/nightly.h"

typedef struct night {
    cli *c;
    bool is_cron;
    const char *path, *file; /* of the workflow: as given, and from the root */
    const char *history_path;
    /* {format, troubled, unfinished, green: {run, commit, dirty, flags, used, jobs}}, or NULL until it is
     * read. `troubled` says that the last night was not green, and `unfinished` counts the nights that began
     * and never ended. `failing` has the {step, since} of each job that has not passed since it failed, and
     * `culprits` what --bisect has found for the failures that last. `commit` is the last night's. */
    wf_value *history;
    const char *flags_digest; /* of the flags that change what is tested */
    int lock;                 /* on the series, under --cron */
    run_view view;
    const char *stale;  /* why --ref is not what the server has */
    const char *news;   /* under --cron, once the night has run: see news.h */
    wf_value *problems; /* lines that say why nothing ran */
} night;

/* history.c */

/* Finds the night's series, locks it under --cron, and reads its history. Gives WF_EEXISTS if another night
 * has the lock, whose time of change says since when. */
WF_MUST_USE int night_open_history(night *tonight, wf_error *err);
/* Stores that the night has begun, so that the next one knows if this one is killed. */
WF_MUST_USE int night_save_start(night *tonight, wf_error *err);
/* Stores that the night has ended, and whether it was green. */
WF_MUST_USE int night_save_end(night *tonight, bool is_green, wf_error *err);

/* skipped.c */

/* Stores the night as a run that was skipped. `commit` may be NULL. */
WF_MUST_USE int night_skip(night *tonight, const char *commit, const char *reason, wf_error *err);

/* gaps.c */

bool night_ran_a_job(const run_view *view);
/* Tells whether anything was stubbed or left out. */
bool night_has_gaps(const run_view *view);
/* Gives the jobs that passed, each with how much of it was stubbed or left out. */
const wf_value *night_passed_jobs(wf_arena *arena, const run_view *view);
/* Gives the warnings that say what a job lacked tonight, if that is more than in `passed`. */
const wf_value *night_gaps(wf_arena *arena, const run_view *view, const wf_value *passed);

/* digest.c */

/* Gives the digest of a night that has run. `gaps` are those of night_gaps. */
const char *night_digest(night *tonight, const wf_value *gaps, bool has_failed);
/* Makes text valid UTF-8 without control characters, in lines that mail can carry. */
const char *night_plain_text(wf_arena *arena, const char *text);

/* culprits.c */

/* Finds the commits that have caused a red night's failures, and gives the digest's paragraphs on them. Those
 * that an earlier night has found are in the history's `culprits`, which it brings up to date. */
const char *night_find_culprits(night *tonight);

/* notify.c */

/* Sends a notification to the webhook and the command in the settings, and prints their failures. `status` is
 * a word of docs/nightly.md, and `what` ends the subject. With `printed`, the text goes to standard output
 * too. */
void night_announce(night *tonight, const char *status, const char *what, const char *body, bool printed);
