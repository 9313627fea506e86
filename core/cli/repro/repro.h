/* repro.h: core/cli/repro has the commands that repeat a run from elsewhere. docs/repro.md gives the rules.
 *
 *   repro.c      `wfrun repro`: asks GitHub, shows the plan, and stores a run that `rerun` can repeat
 *   source.c     finds and fetches the commit that GitHub ran
 *   event.c      makes the payload and the `github` context
 *   jobs.c       matches GitHub's jobs to the workflow's, and chooses those to run
 *   artifacts.c  chooses and downloads the artifacts
 *   bundle.c     `wfrun bundle`; core/bundle has its rules
 *   replay.c     `wfrun replay`
 *
 * Terms:
 *   cell   one job on GitHub, in the form of a "job.end" event
 *   guess  something that GitHub's API does not tell, and that the plan therefore lists as assumed */
#pragma once

#include "api/api.h"
#include "cli/cli.h"
#include "net/github.h"

/* One `wfrun repro` on its way from a URL to a stored run. The file that a comment names fills the fields
 * below it. */
typedef struct repro {
    cli *c;
    wf_arena *arena;
    wf_error *err;
    wf_github github;
    const wf_value *run, *jobs, *artifacts; /* as the API gives them */
    const char *path;                       /* of the workflow, from the root */
    wf_value *pins;                         /* "remote" events for the workflows that it called */
    bool is_fork;
    wf_value *guesses;  /* sentences */
    const char *source; /* a new folder for the draft, and for the objects if no repository here has them */

    /* source.c and event.c */
    bool is_own;         /* the run is of the repository that we are in */
    wf_request *request; /* has the snapshot and the workflow */
    wf_value *context;   /* `github` */

    /* jobs.c. Jobs are known by their ids with callers. */
    wf_value *cells;          /* a job.end event for each of `jobs` */
    wf_value *failed;         /* those of them to reproduce */
    wf_value *unmatched;      /* those that were asked for too, but whose names fit no job */
    wf_value *only_jobs;      /* the ids to select */
    wf_value *running;        /* the ids of the jobs whose steps will run, as keys */
    wf_value *repeated;       /* of those that passed: id -> why */
    const wf_value *selected; /* the ids of `only_jobs` and of all that they need, as keys */

    /* artifacts.c */
    wf_value *downloads; /* the API's artifacts, each with the id of its `maker` */
} repro;

/* Adds a sentence to the guesses. */
WF_PRINTF(2, 3) void repro_guess(repro *r, const char *format, ...);

/* Gets the commit, loads the workflow and makes the `github` context. */
WF_MUST_USE int repro_find_source(repro *r);
/* Makes the `github` context, once the workflow is loaded. `fetched` and `pull` may be NULL. */
WF_MUST_USE int repro_make_context(repro *r, const char *commit, const wf_value *fetched,
                                   const wf_value *pull);
/* Makes the cells, and chooses the jobs to run. Fails if none that was asked for has failed. */
WF_MUST_USE int repro_choose_jobs(repro *r);
/* Gives a pattern for fnmatch of all that a name with expressions in it can become. */
const char *repro_pattern(wf_arena *arena, const char *name);
/* Chooses the artifacts to download: those of the jobs that passed and will not run again. */
WF_MUST_USE int repro_choose_artifacts(repro *r);
/* Downloads the chosen artifacts into the folder of a run's artifacts. */
WF_MUST_USE int repro_download(repro *r, const char *folder);
