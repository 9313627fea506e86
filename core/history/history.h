/* history.h: core/history keeps what tests and metrics did in earlier runs, in one SQLite database in the
 * state folder, and finds what has changed. docs/history.md gives the rules. Any thread, of any process.
 *
 *   test_list.h  the tests that a job has run, packed
 *   database.h   opens the database, and runs statements; libsqlite.h loads the library
 *   salvage.c    replaces a damaged database by what can be read of it
 *   record.c     adds a result, and keeps the database within its bound
 *   timeline.h   reads one job's results, and chooses those that can be compared
 *   findings.h   new failures, flaky tests, slower tests and worse metrics
 *   shift.h      tells a marked change in a series of numbers from noise
 *
 * Terms:
 *   job      a job of a workflow with its matrix values. The shards of a job are one job
 *   result   what one job has recorded in one run
 *   outcome  what one test did in one result, and how long it took
 *   source   the files under test with the run's inputs. A test that fails and passes on one is flaky
 *   flake    a result in which a test passed only when repeated, or failed on a source that it passes on */
#pragma once

#include "base/message_sink.h"
#include "base/stop.h"
#include "history/test_list.h"
#include "store/store.h"

/* One repository's part of the history. */
typedef struct wf_history {
    const char *folder;
    const char *repository;
    wf_message_sink messages; /* is warned when a damaged database has been replaced */
    const wf_stop *stop;      /* ends the wait for another process; may be NULL */
} wf_history;

/* `cache_folder` is the repository's, as wf_store_cache gives it. Touches no file. */
wf_history wf_history_of(wf_arena *arena, const wf_store *store, const char *cache_folder);

typedef struct wf_history_job {
    const char *file;       /* the label of the workflow that the event started; in a set, the member's */
    const char *id;         /* the job's local id (model/workflow_set.h) */
    const wf_value *matrix; /* masked, and with any `shard` and `num_shards`; may be NULL */
} wf_history_job;

/* The run that a result comes from, as far as that decides what it can be compared with. No text is NULL. */
typedef struct wf_history_run {
    uint64_t id;
    int64_t started;
    const char *ref, *commit;
    const char *source; /* equal only for runs on which a test should do the same */
    const char *inputs; /* a digest of the workflow's */
    const char *cells;  /* what --matrix has selected, or "" */
    bool is_dirty, is_night, is_rerun;
    bool is_warm;        /* the job went on in an earlier run's machine */
    bool has_only_tests; /* --test was given */
    bool is_partial;     /* a job that this one needs did not pass, so its metrics may lack something */
} wf_history_run;

/* Loads and starts SQLite, which the first use would otherwise wait for. That use reports any failure. */
void wf_history_prepare(void);
/* Adds a job's result, or one shard's part of it. `metrics` lists {name, value, unit, better}. Afterwards the
 * oldest results are removed if the database has grown past `max_bytes`. */
WF_MUST_USE int wf_history_record(const wf_history *history, const wf_history_job *job,
                                  const wf_history_run *run, wf_packed_tests tests, const wf_value *metrics,
                                  uint64_t max_bytes, wf_error *err);

/* Gives name -> value of the metrics that a job recorded at `like->commit`, in a run without uncommitted
 * changes that had the `inputs` of `like`, and its `cells` or all of them. It is empty if there was none. */
WF_MUST_USE int wf_history_metrics_at(const wf_value **out, wf_arena *arena, const wf_history *history,
                                      const wf_history_job *job, const wf_history_run *like, wf_error *err);

/* Gives the share of a test's recent results that were flakes: 0 unless it is known to be flaky. `test` is
 * its name as in the event "step.end". */
WF_MUST_USE int wf_history_flake_rate(double *out, const wf_history *history, const wf_history_job *job,
                                      const char *test, wf_error *err);

/* Brings all repositories' history within `max_bytes`; 0 removes it. Adds to *freed. */
WF_MUST_USE int wf_history_collect(const wf_history *history, uint64_t max_bytes, uint64_t *freed,
                                   wf_error *err);
