/* nightly.h: core/cli/nightly has the runs that nobody watches. docs/nightly.md gives the rules.
 *
 *   nightly.c      whether a night runs or is skipped, whether it is green, and whether it stays silent
 *   history.c      which runs are of one series, its lock and its history
 *   skipped.c      stores a night that does not run
 *   gaps.c         whether less was run than on the last green night
 *   digest.c       the text that a night prints
 *   news.c         its part on what has changed: new failures, slower tests and worse metrics
 *   culprits.c     --bisect: the commits that have caused its failures
 *   notify.c       delivers that text: to standard output, the webhook and the command
 *   flaky_tests.c  what `wfrun runs` says about the nights that it lists
 *   cron.c         `wfrun cron`: crontab lines and systemd units
 *
 * api/if_changed.c compares what a green night depended on.
 *
 * Terms:
 *   night    one `wfrun run` with --cron or --if-changed
 *   series   the nights that have the same repository, workflow and selecting flags
 *   green    said of a night that passed, ran a job, and ran no less than the green one before it
 *   history  a series' file in the state folder: its last green night, and how the last one ended
 *   culprit  the first commit on which a job or test fails
 *   gap      a job or step that was stubbed or left out
 *   digest   the text that says what went wrong in a night, as in the manual; elsewhere a SHA-256 */
#pragma once

#include "cli/cli.h"

/* Does `wfrun run` with --cron or --if-changed, and gives the exit status. */
int night_run(cli *c, const char *path);
/* Checks --bisect-timeout, and gives the milliseconds that a night's searches may take. */
WF_MUST_USE int night_bisect_limit(double *out, const cli *c, wf_error *err);
/* Prints the nights among `runs` that passed with gaps, and the tests that come and go. `runs` are newest
 * first. */
void night_print_flaky_tests(cli *c, const wf_value *runs);
