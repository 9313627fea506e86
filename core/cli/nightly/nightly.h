/* nightly.h: runs that nobody watches. docs/nightly.md gives the rules. */
#pragma once

#include "cli/cli.h"
#include "cli/console/summary.h"

/* night.c: `wfrun run` with --cron or --if-changed. */
int night_run(cli *c, const char *path);

/* night_digest.c */

/* Whether anything was stubbed or left out. */
bool night_has_gaps(const run_view *r);
/* The jobs that passed, each with how much of it was stubbed or left out. */
const wf_value *night_passed_jobs(wf_arena *arena, const run_view *r);
/* The warnings that say what a job lacked tonight, if that is more than in `passed`. */
const wf_value *night_gaps(wf_arena *arena, const run_view *r, const wf_value *passed);
/* Prints the commits between the run of the last `green` night, which may be NULL, and this one. */
void night_print_commits(cli *c, const run_view *r, const wf_value *green);
/* Valid UTF-8 without control characters, in lines that mail can carry. */
const char *night_plain_text(wf_arena *arena, const char *text);

/* night_notify.c: tells the webhook and the command in the settings. `news` has the keys of the webhook's
 * JSON. A failure is printed. */
void night_notify(cli *c, const wf_value *news);

/* night_tests.c: of the scheduled ones among `runs`, which are newest first, prints those that passed in
 * part, and the tests that come and go. */
void night_print_unsteady(cli *c, const wf_value *runs);
