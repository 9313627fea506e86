/* repro.h: the stages from a URL to a stored run that can be repeated. */
#pragma once

#include "api/private.h"
#include "cli/cli.h"
#include "net/github.h"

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

    /* repro_source.c */
    bool is_own;         /* the run is of the repository that we are in */
    wf_request *request; /* has the snapshot and the workflow */
    wf_value *context;

    /* repro_jobs.c. Jobs are known by their ids with callers. */
    wf_value *cells;     /* a job.end event for each of `jobs` */
    wf_value *failed;    /* those of them to reproduce */
    wf_value *unmatched; /* those that were asked for too, but whose names fit no job */
    wf_value *only_jobs; /* the ids to select */
    wf_value *running;   /* the ids of the jobs whose steps will run, as keys */
    wf_value *repeated;  /* of those that passed: id -> why */
    const wf_value *selected;

    /* repro_artifacts.c */
    wf_value *downloads;
} repro;

WF_PRINTF(2, 3) void repro_guess(repro *r, const char *format, ...);

/* Gets the commit, loads the workflow and makes the `github` context. */
WF_MUST_USE int repro_find_source(repro *r);
WF_MUST_USE int repro_choose_jobs(repro *r);
/* A pattern for fnmatch of all that a name with expressions in it can become. */
const char *repro_pattern(wf_arena *arena, const char *name);
WF_MUST_USE int repro_choose_artifacts(repro *r);
/* Puts them into the folder of a run's artifacts. */
WF_MUST_USE int repro_download(repro *r, const char *folder);
