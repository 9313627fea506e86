/* night.h: runs that nobody watches. docs/nightly.md gives the rules. */
#pragma once

#include "cli/cli.h"
#include "cli/report.h"

/* night.c: `wfrun run` with --cron or --if-changed. */
int night_run(cli *c, const char *path);

/* night_digest.c */

/* The names of the jobs that passed with nothing stubbed or left out, as keys. */
const wf_value *night_whole_jobs(wf_arena *arena, const report *r);
/* The warnings that say what a job among `whole` lacked tonight. */
const wf_value *night_gaps(wf_arena *arena, const report *r, const wf_value *whole);
/* Prints the commits between the run of the last `green` night, which may be NULL, and this one. */
void night_print_commits(cli *c, const report *r, const wf_value *green);
/* Valid UTF-8 without control characters, in lines that mail can carry. */
const char *night_plain_text(wf_arena *arena, const char *text);

/* night_notify.c: tells the webhook and the command in the settings. `news` has the keys of the webhook's
 * JSON. A failure is printed. */
void night_notify(cli *c, const wf_value *news);

/* night_tests.c: prints the tests that come and go in the scheduled ones among `runs`, which are newest
 * first. */
void night_print_unsteady(cli *c, const wf_value *runs);
