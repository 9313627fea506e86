/* stored.h: reading a stored run, which may still be going on. */
#pragma once

#include "cli/cli.h"
#include "cli/console/summary.h"
#include "store/journal.h"

typedef struct stored_run {
    uint64_t id;
    const char *folder;
    const wf_value *record; /* run.json, as it was when the run was opened */
    run_view view;
    const wf_value *only_jobs; /* from --job */
    wf_value *only_matrix;     /* from --matrix: key -> values */
    wf_journal_reader journal;
} stored_run;

/* `named` is a run's number; NULL or "latest" is the repository's latest. Close it also after a failure. */
WF_MUST_USE int stored_open(stored_run *run, cli *c, const char *named, wf_error *err);
void stored_close(stored_run *run);
/* Reads the events that have come since. The report's `result` is "running" until there are no more. */
WF_MUST_USE int stored_refresh(stored_run *run, cli *c, wf_error *err);
/* Runs a command on the run that the first operand names, or on the repository's latest. */
int stored_command(cli *c, int (*body)(cli *c, stored_run *run, wf_error *err));

/* *fd is -1 for a job that has no log: it was skipped or reused, or is only starting. */
WF_MUST_USE int stored_open_log(int *fd, const char **path, wf_arena *arena, const stored_run *run,
                                const wf_value *job, wf_error *err);
/* Whether --job and --matrix leave this job of a report. */
bool stored_selects(const stored_run *run, const wf_value *job);
/* The error for when they leave none. */
WF_MUST_USE int stored_no_job(cli *c, const run_view *r, wf_error *err);
