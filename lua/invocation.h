/* invocation.h: one call into a Lua state: where its commands run, the files that it may use,
 * and its output. */
#pragma once

#include "job/step_api.h"

/* One call into a state. It is the caller's memory; state.h says when Lua's thread may touch it. */
typedef struct wfl_invocation {
    wf_session *session;   /* NULL while the state is being closed */
    wf_step_run *step;     /* NULL outside a step */
    const wf_scope *scope; /* NULL while loading */
    const wf_stop *stop;
    wf_diagnostics *diagnostics; /* while a workflow file is being run */
    bool quiet;                  /* drop what a workflow file prints while it is being run */
    wf_api_call *api_call;       /* while a call to GitHub's API is being answered */
    void *user;

    /* Made as needed. */
    wf_place *place; /* for commands outside a step */
    wf_log log;      /* for output outside a step */
    wf_stream output;
} wfl_invocation;

/* Gives the invocation's step; NULL outside one, and while a workflow file is loaded again for one. */
wf_step_run *wfl_running_step(const wfl_invocation *invocation);
/* Gives the exec context of the invocation's commands and relative paths: its step's, or else one in the
 * repository's root. */
WF_MUST_USE int wfl_exec_context(wf_exec_context *out, wfl_invocation *invocation, wf_arena *arena,
                                 wf_error *err);
/* Gives the exec context of a step's function, with what a pool's worker adds. `container` may be NULL. */
wf_exec_context wfl_step_exec_context(wf_step_run *step, const wf_container *container, wf_arena *arena);
/* Says whether `io` and `os` may use an absolute path, and sets errno if not. Outside a step they never write
 * to the user's checkout. In a step, wf_step_may_use decides. */
bool wfl_may_use(const wfl_invocation *invocation, const char *path, bool writes);
/* Sends bytes to the log, as a command's stdout would. */
void wfl_print(wfl_invocation *invocation, wf_span text);
/* Ends a line that was printed in part. */
void wfl_flush(wfl_invocation *invocation);
/* Flushes an invocation's output, and closes what was made for it. */
void wfl_end_invocation(wfl_invocation *invocation);
