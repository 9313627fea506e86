/* exec.h: runs a command with its output going to a log. */
#pragma once

#include "events/log.h"
#include "process/child.h"
#include "process/oom.h"

/* What some commands have used: their time added up, and the memory of the largest process. */
typedef struct wf_usage {
    _Atomic int64_t cpu_us, peak_kb;
} wf_usage;

/* Where, and for whom, a command runs. */
typedef struct wf_exec_context {
    wf_place *place;
    const wf_value *env;
    const char *cwd;
    const char *search_path; /* NULL for the PATH in env */
    const wf_stop *stop;
    wf_stream output; /* the pattern for its streams */
    wf_usage *usage;  /* that wf_exec_run adds to; may be NULL */
    bool reclaims;    /* our own work on the job's files follows each command */

    const wf_oom_counter *oom; /* of the place's cgroup; may be NULL */
} wf_exec_context;

typedef struct wf_exec {
    wf_child child;
    const wf_stop *stop;
    wf_stream streams[2];
    wf_place *lender; /* to reclaim the job's files from at the end; may be NULL */
    wf_buf *capture;  /* set after the start, to get stdout here instead of in the log */
} wf_exec;

/* As wf_child_start and wf_child_wait. Always follow with wf_exec_end, after which child's results remain. */
WF_MUST_USE int wf_exec_start(wf_exec *exec, const wf_exec_context *exec_context, const char *const *argv,
                              int input, int output, wf_error *err);
WF_MUST_USE int wf_exec_wait(wf_exec *exec, struct pollfd *watch, wf_error *err);
void wf_exec_end(wf_exec *exec);
/* All three. */
WF_MUST_USE int wf_exec_run(wf_child *result, const wf_exec_context *exec_context, const char *const *argv,
                            int input, wf_buf *capture, wf_error *err);
/* "exited with status 3" or "was killed by SIGSEGV". */
const char *wf_exit_text(wf_arena *arena, const wf_child *child);
