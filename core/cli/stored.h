/* stored.h: reading a stored run, which may still be going on. */
#pragma once

#include "cli/cli.h"
#include "cli/report.h"

typedef struct stored_run {
    uint64_t id;
    const char *folder;
    report report;
    int journal;
    wf_buf partial; /* a line that is still being written */
} stored_run;

/* Reads the events that have come since. The report's `result` is "running" until there are no more. */
WF_MUST_USE int stored_refresh(stored_run *run, cli *c, wf_error *err);
/* Runs a command on the run that the first operand names, or on the repository's latest. */
int stored_command(cli *c, int (*body)(cli *c, stored_run *run, wf_error *err));
