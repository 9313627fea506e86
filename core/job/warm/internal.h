/* internal.h: the state of a job in a warm run, for the files of this folder. */
#pragma once

#include "base/open_watch.h"
#include "job/internal.h"
#include "job/warm/warm.h"

/* How a cell differs from its record. Zeroed, it does not. */
typedef struct wf_warm_change {
    const char *reason; /* completes "the job ran since" */
    bool needs_clean;
} wf_warm_change;

/* What one attempt has learned. A map is "as keys" unless its values are named. */
typedef struct wf_warm_attempt {
    bool is_warm;   /* it has gone on in the machine */
    int64_t born;   /* when that started clean, in seconds since 1970 */
    int64_t began;  /* in nanoseconds, by the clock of files */
    int64_t newest; /* the latest time of a file in its work folder, in nanoseconds */
    uint64_t size;  /* of the machine when it was taken */

    wf_value *inputs;    /* "KIND NAME" -> digest */
    wf_value *downloads; /* a name, or a pattern after "/" -> the artifacts that matched */
    wf_value *cache_keys;
    wf_value *cache_entries; /* a list of paths -> the SHA-256 of the entry that those hold */
    wf_value *artifacts;     /* a list of the ids of the job's own */
    wf_value *reports;       /* paths in the job's folder */
    wf_value *toolchains;    /* TOOL/VERSION/ARCH, that the machine's attempts have used */
    wf_value *stubs;         /* patterns */
    wf_value *splits;        /* -> digest */

    bool is_watching;
    wf_open_watch *watch; /* NULL if it could not be started */
    wf_value *folders;    /* that are watched -> {is_source, files, undone, written} */
    wf_value *opened;     /* the files under test that the machine's attempts have opened */
    bool opened_all;      /* or may have */
    bool has_source;      /* this attempt has checked those files out */

    const char *why_not_reused; /* or NULL */
    bool has_effects, is_spoilt;
    bool keeps_machine;
} wf_warm_attempt;

struct wf_warm_job {
    wf_session *session;
    const wf_run_config *config;
    const wf_cell *cell;
    wf_stop stop;
    const char *path;       /* of its record */
    const wf_value *record; /* or NULL */
    const char *workspace;  /* as its steps see it */
    bool is_isolated;       /* for fetching actions */
    atomic_bool is_abandoned;

    pthread_mutex_t lock; /* for the rest, while steps run */
    wf_arena arena;
    wf_warm_change change;
    bool is_reused;
    wf_warm_attempt attempt;

    /* What the cell's failures have shown. A step's key is its id and stage. */
    wf_value *repeatable;     /* the steps that have passed in a warm machine */
    wf_value *own_failures;   /* those that failed a trial too -> the signs of repetition in their output */
    const char *unrepeatable; /* why the job cannot run twice in one machine, or NULL */
    int clean_starts;         /* since that was found */
    const wf_value *earlier_reports;
    const char *trial_step, *trial_signs;
    const char *trial_report; /* which the abandoned attempt did not make */
    bool has_failed_step;     /* in this attempt */
    int earlier_steps;
};

/* warm_job.c */

/* Starts an attempt with the inputs that every job has. */
void wf_warm_begin_attempt(wf_warm_job *warm);
/* Adds a difference. One that needs a clean start beats the others, and else the first counts. */
WF_PRINTF(3, 4) void wf_warm_differs(wf_warm_job *warm, bool needs_clean, const char *format, ...);
/* Sets a key of one of the attempt's maps to a copy of a value. Any thread. */
void wf_warm_put(wf_warm_job *warm, wf_value *map, const char *key, const wf_value *value);
/* Makes a value that all the run's jobs share. */
typedef const wf_value *wf_warm_maker(wf_arena *arena, const wf_warm_job *warm, const void *user);
/* Gives the run's value for a key, which `make` makes at the first call. NULL after any failure. Any thread.
 */
const wf_value *wf_warm_shared(const wf_warm_job *warm, const char *key, wf_warm_maker *make,
                               const void *user);

/* inputs.c */

/* Gives a digest of a value, which may be a part of a workflow. */
const char *wf_warm_digest(wf_arena *arena, const wf_warm_job *warm, const wf_value *value);
void wf_warm_compare_inputs(wf_warm_job *warm);
/* Gives the attempt the record's inputs, since what was made from those is still in the machine. */
void wf_warm_inherit_inputs(wf_warm_job *warm);
/* Works out again the digests that the job may itself have changed. */
void wf_warm_complete_inputs(wf_warm_job *warm);

/* values.c */

/* The keys of `github` whose values follow from the commit or the run. */
#define WF_RUN_VALUES "sha workflow_sha event run_id run_number run_attempt"

/* Describes what the cell's contexts or secrets have at a noted path: how far that leads, and to what. */
const wf_value *wf_warm_value(wf_arena *arena, const wf_warm_job *warm, const char *path);
/* Notes the GITHUB_ variables that a file names, by its path below the folder `at`. */
void wf_warm_note_file(wf_warm_job *warm, int at, const char *path);
/* Tells whether a text holds the start of the commit's id. */
bool wf_warm_names_commit(const wf_warm_job *warm, wf_span text);

/* system.c */

wf_warm_maker wf_warm_describe_system;
/* Gives a digest of the names, sizes and times of all in a folder but its .git, or NULL if it cannot be read.
 */
const char *wf_warm_folder_digest(wf_arena *arena, const char *folder);

/* files.c */

void wf_warm_compare_files(wf_warm_job *warm);
/* Gives a checked-out file that an earlier attempt changed and this one has not, or NULL. The checkout has
 * put it back, while the build's stamps may still say that it was generated. */
const char *wf_warm_unwritten_file(const wf_job_run *job);
/* Completes the attempt's `opened`. */
void wf_warm_complete_files(wf_job_run *job);

/* transfers.c */

void wf_warm_compare_downloads(wf_warm_job *warm);
/* Gives the digest of the cache entries for a WF_INPUT_CACHES. */
const char *wf_warm_caches_digest(wf_arena *arena, const wf_warm_job *warm, const char *keys);
/* Notes the attempt's WF_INPUT_CACHES. */
void wf_warm_complete_caches(wf_warm_job *warm);

/* machine.c */

/* Describes the machine that a job leaves, for its record; NULL if it leaves none. Counts the size of any
 * folder that the job keeps. */
const wf_value *wf_warm_describe_machine(wf_job_run *job, bool has_passed);

/* Gives the path, from the job's folder, of one that its steps see; or NULL if it is outside. */
const char *wf_warm_path_in_folder(wf_arena *arena, const wf_job_run *job, const char *path);
/* Gives the reports that the attempt has made, as keys. */
const wf_value *wf_warm_made_reports(wf_arena *arena, const wf_job_run *job);

/* restart.c */

/* Abandons the attempt, unless a second one would repeat what others have seen of it. Any thread. */
bool wf_warm_abandon(wf_warm_job *warm, const char *reason);

/* reports.c */

/* Gives a report of the machine's last pass that this attempt has not made, unless it has made new ones. Else
 * NULL. The path is from the job's folder. */
const char *wf_warm_missing_report(wf_arena *arena, const wf_job_run *job);
/* Gives the paths, as keys, that the next attempt must not find. */
const wf_value *wf_warm_known_reports(const wf_job_run *job, bool has_passed);
/* Tells whether the job has a file, by its path from the job's folder. */
bool wf_warm_has_file(const wf_job_run *job, const char *path);
/* Tells whether a file in a work folder holds test results or coverage counts, by its path alone. */
bool wf_is_test_output(const char *path);
