/* bisect.h: core/cli/bisect finds the first commit on which a stored run's failure shows. docs/bisect.md
 * gives the rules.
 *
 *   command.c   `wfrun bisect`
 *   failures.c  which of a run's jobs and tests have failed, and what a probe says of those
 *   ends.c      the good and the bad end, and the graph of the commits between them
 *   search.h    which commit to try next, and what the results prove
 *   probes.c    makes the runs (api/probe.h), and removes what they leave
 *   repeats.c   tries a commit as often as a flaky test needs
 *   bisect.c    drives one search to its outcome
 *   report.c    prints an outcome
 *   child.c     does a search in a process of its own
 *
 * Terms:
 *   failure  a job's cell that has failed, together with its other shards
 *   probe    one run of a failure's job on another commit
 *   try      the probes of one commit that give one result
 *   outcome  what a search has found, as `wfrun bisect --json` prints it */
#pragma once

#include "base/stop.h"
#include "cli/cli.h"
#include "cli/run_view.h"

/* Lists the failures of a run, in the order of their jobs. Each has:
 *
 *   name, id     of its first cell
 *   file         of its workflow, within which its id is `local_id`
 *   cells        that cell and the shards that failed with it
 *   job, matrix  what --job and --matrix must be to run those and their other shards
 *   step         the name of the step that failed first
 *   tests        the name of each failed test -> that of its step
 *   is_hang      true if it did not fail, but was running when the run reached its --timeout
 *   is_minor     true if it is tolerated, or follows the failure of a job that it needs */
const wf_value *bisect_failures(wf_arena *arena, const run_view *view);

typedef struct bisect_options {
    uint64_t run;
    const run_view *view;    /* of that run */
    const wf_value *failure; /* from bisect_failures */
    const wf_value *tests;   /* those of its tests that decide; with none, the job's result does */
    const wf_value *flags;   /* of run, as in `cli`, that override the stored ones */
    const char *good;        /* a revision, or NULL for the last green run's commit */
    uint64_t repeat;         /* the most probes in a try, or 0 to go by what is known to be flaky */
    int64_t deadline;
    bool shows_progress;
    /* From bisect_run. Receives the outcome before each try, as if time ran out there. */
    void (*on_progress)(const wf_value *outcome, void *user);
    void *user;
} bisect_options;

/* Searches in the repository of c->engine, in a child process that is ended if it overruns the deadline.
 * Whatever an old commit's workflow does there, this returns an outcome in c->arena. That has `error` if the
 * search has failed. No other thread may be running. */
const wf_value *bisect_run(cli *c, const bisect_options *options);
/* Prints an outcome as text. */
void bisect_print(wf_arena *arena, const wf_value *outcome);
/* Gives those of a failure's `tests` that an outcome is not about. */
const wf_value *bisect_other_tests(wf_arena *arena, const wf_value *tests, const wf_value *outcome);
