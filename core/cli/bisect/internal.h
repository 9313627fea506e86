/* internal.h: a search in progress, for the files of this folder. */
#pragma once

#include "cli/bisect/bisect.h"
#include "cli/bisect/search.h"
#include "store/stored_run.h"

#define BISECT_OUT_OF_TIME "its time ran out"

/* Whether warm probes can run only the sought tests, by --test. */
typedef enum bisect_naming { BISECT_NAMES_UNTRIED, BISECT_NAMES_WORK, BISECT_NAMES_FAIL } bisect_naming;

typedef struct bisect {
    cli *c;
    wf_arena *arena;
    const bisect_options *options;
    wf_stored_run failed;
    const wf_value *snapshot; /* of the failed run */
    const char *cache_folder; /* of its repository */
    const wf_value *tests;    /* those of the options' tests that decide */

    bisect_search search;
    wf_value *commits;  /* for each of the search's: as in wf_git_range, and what its last try has shown */
    uint64_t green_run; /* that has given the good end, or 0 */

    const wf_value *flags;  /* that all probes have */
    const wf_value *sought; /* wf_run_config.search */
    bisect_naming naming;
    wf_value *machines; /* a cell's name -> the folder of its machine */
    wf_value *probes;   /* the outcome's `runs` */

    size_t repeats;         /* the most probes in a try */
    bisect_result decisive; /* the result that ends a try at once, since chance cannot give it */
} bisect;

/* How much a probe runs: the sought tests, the failure's cells, or also the cells that differ from those only
 * in a number. */
typedef enum bisect_scope { BISECT_NAMED_TESTS, BISECT_WHOLE_JOB, BISECT_NUMBERED_CELLS } bisect_scope;

/* What a probe has shown. */
typedef struct bisect_verdict {
    bisect_result result;
    const char *reason;    /* why the commit is untestable */
    const wf_value *tests; /* the names of the sought tests that failed */
    bool ran_all_tests;    /* of those that are sought */
    uint64_t run;          /* 0 if it did not start */
} bisect_verdict;

/* bisect.c */

/* Searches in this process. There is an outcome also if the deadline or a signal has ended the search. */
WF_MUST_USE int bisect_run_here(const wf_value **outcome, cli *c, const bisect_options *options,
                                wf_error *err);

/* failures.c */

/* Gives the id of a cell within its workflow, which is the same whether that runs alone or among several. */
const char *bisect_local_id(const wf_value *cell);
/* Gives the file of the workflow that has a cell. `run` is its run's record, or the event "run.start". */
const char *bisect_file_of(const wf_value *run, const wf_value *cell);
/* Judges a probe that has ended. The verdict refers to nothing in `probe`. */
bisect_verdict bisect_judge(const bisect *search, bisect_scope scope, const run_view *probe);

/* ends.c */

/* Chooses the ends, and sets `search` and `commits`. */
WF_MUST_USE int bisect_choose_ends(bisect *self, wf_error *err);

/* probes.c */

WF_MUST_USE int bisect_prepare_probes(bisect *self, wf_error *err);
/* Runs the failure's job once. Gives WF_ESTOPPED after the deadline or a signal. */
WF_MUST_USE int bisect_probe(bisect_verdict *out, bisect *self, bisect_step step, wf_error *err);
/* Removes the probes' machines and cache entries. */
void bisect_clean_up(bisect *self);

/* repeats.c */

/* Takes the tests that are known to be flaky out of `tests`, unless all are. Gives the chance that one of
 * those which are left fails for no reason. */
double bisect_drop_flaky_tests(bisect *self);
/* Sets `repeats` and `decisive`. For a flaky failure that takes probes of the bad end. */
WF_MUST_USE int bisect_plan_repeats(bisect *self, double flake_rate, wf_error *err);
/* Probes a commit until its result is certain enough, and keeps the verdict in `commits`. */
WF_MUST_USE int bisect_try(bisect_result *out, bisect *self, bisect_step step, wf_error *err);

/* report.c */

/* Gives an outcome with only what is sought. */
wf_value *bisect_new_outcome(wf_arena *arena, const bisect_options *options, const wf_value *tests);
/* Gives "the job test" or "the test a in test" for an outcome. */
const char *bisect_subject(wf_arena *arena, const wf_value *outcome);
/* Gives the subject of one of `commits`, or says what it is if it has none of its own. */
const char *bisect_title(wf_arena *arena, const wf_value *commit);
/* Prints a line of progress, if that is to be shown. */
WF_PRINTF(2, 3) void bisect_say(const bisect *self, const char *format, ...);
