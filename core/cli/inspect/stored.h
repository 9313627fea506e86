/* stored.h: core/cli/inspect holds the commands that explain stored runs.
 *
 *   stored.c   opens a stored run, which may still be going on, for all of them
 *   runs.c     wfrun runs
 *   show.c     wfrun show; for --diff, diff.c compares two runs and diff_table.c prints that
 *   logs.c     wfrun logs
 *   why.c      wfrun why; why_reasons.c works the reasons out
 *   report.c   wfrun report; report_log.c packs the logs into it, report_summary.c renders Markdown with
 *              the library that libcmark.c loads, and page/ has its HTML, CSS and JavaScript,
 *              which page_writer.c puts together
 *
 * A run's record is its run.json, and its journal is the file of its events. A subject is a run, a job or a
 * step of its view. */
#pragma once

#include "cli/cli.h"
#include "cli/console/summary.h"
#include "store/journal.h"

/* A stored run that is open for reading. */
typedef struct stored_run {
    uint64_t id;
    const char *folder;
    const wf_value *record; /* as it was when the run was opened */
    run_view view;
    const wf_value *only_jobs; /* from --job */
    wf_value *only_matrix;     /* from --matrix: key -> values */
    wf_journal_reader journal;
} stored_run;

/* Opens the run with the number `named`; NULL or "latest" is the repository's latest. Close it also after a
 * failure. */
WF_MUST_USE int stored_open(stored_run *run, cli *c, const char *named, wf_error *err);
void stored_close(stored_run *run);
/* Reads the events that have come since the last call. The view's `result` is "running" until there are no
 * more. */
WF_MUST_USE int stored_refresh(stored_run *run, cli *c, wf_error *err);
/* Calls `body` on the run that the first operand names, or on the repository's latest. Prints any error, and
 * gives the exit status. */
int stored_command(cli *c, int (*body)(cli *c, stored_run *run, wf_error *err));

/* Opens a job's log. *fd is -1 for a job that has none: it was skipped or reused, or is only starting. */
WF_MUST_USE int stored_open_log(int *fd, const char **path, wf_arena *arena, const stored_run *run,
                                const wf_value *job, wf_error *err);
/* Tells whether --job and --matrix select this job of the run's view. */
bool stored_selects(const stored_run *run, const wf_value *job);
/* Fails, and lists the jobs, if a --job or --matrix selects nothing. */
WF_MUST_USE int stored_check_selection(const stored_run *run, wf_error *err);
