/* exec.h: runs a command with its output going to a log. */
#pragma once

#include "events/log.h"
#include "process/child.h"
#include "process/oom.h"

/* What some commands have used: their time added up, and the memory of the largest process. */
typedef struct wf_usage {
    _Atomic int64_t cpu_us, peak_kb;
} wf_usage;

/* Where a command runs, with which variables, and where its output goes. */
typedef struct wf_exec_context {
    wf_place *place;
    const wf_value *env;
    const char *cwd;
    const char *search_path; /* NULL for the PATH in env */
    const wf_stop *stop;
    wf_stream output; /* each of the command's two streams starts as a copy of this */
    wf_usage *usage;  /* that wf_exec_run adds to; may be NULL */
    bool reclaims; /* call wf_place_reclaim after each command, as our own work on the job's files follows */

    const wf_oom_counter *oom; /* of the place's cgroup; may be NULL */
    struct wf_warm_job *warm;  /* learns of each command; may be NULL */
} wf_exec_context;

/* The buffers that get a command's stdout and stderr instead of the log. Either may be NULL. */
typedef struct wf_captured {
    wf_buf *streams[2];
} wf_captured;

/* A command that has been started. */
typedef struct wf_exec {
    wf_child child;
    const wf_stop *stop;
    wf_stream streams[2];
    wf_place *reclaim_from; /* the place to reclaim the job's files from at the end; may be NULL */
    wf_captured capture;    /* set after the start */
} wf_exec;

/* Starts a command. `input` and `output` are as for wf_child_start. Follow with wf_exec_end
 * even on failure. */
WF_MUST_USE int wf_exec_start(wf_exec *exec, const wf_exec_context *exec_context, const char *const *argv,
                              int input, int output, wf_error *err);
/* Logs a command's output until it ends, or until `watch` (may be NULL) is ready. */
WF_MUST_USE int wf_exec_wait(wf_exec *exec, struct pollfd *watch, wf_error *err);
/* Ends a command's streams and frees what it holds. The results in exec->child remain. */
void wf_exec_end(wf_exec *exec);
/* Runs a command from start to end. `capture` may be NULL. */
WF_MUST_USE int wf_exec_run(wf_child *result, const wf_exec_context *exec_context, const char *const *argv,
                            int input, const wf_captured *capture, wf_error *err);
/* Says how a command ended: "exited with status 3" or "was killed by SIGSEGV". */
const char *wf_exit_text(wf_arena *arena, const wf_child *child);
