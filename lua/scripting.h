/* scripting.h: the lua folder runs Lua workflows and the built-in actions. This header is all that the rest
 * of wfrun sees of it; jobs call it through wf_scripting.
 *
 * Terms:
 *   script      a Lua state. Each step sequence of a job has its own, which loads the workflow again
 *   invocation  one call from C into a script: loading a file, a step's function, a condition, an answer
 *               of GitHub's API, or closing it
 *   primitive   a C function that Lua calls: a method of ctx, or one that only the stdlib uses
 *   abandoned   a script whose thread was stuck in a C call, and was left behind
 *   worker      one of the threads of a pool, as ctx:each starts them
 *
 *   scripting.c   loads workflows, calls their functions, and has calls to GitHub's API answered
 *   state.c       a script, its thread, and the way into it
 *   invocation.c  where an invocation's commands run, the files that it may use, and what it prints
 *   values.c      converts between Lua's values and ours
 *   files.c       the file handles of `io`
 *   workers.c     a pool's threads
 *   bind/         the primitives; see bind/bindings.h
 *   module/       require("wfrun") for a stock Lua, which uses only wfrun.h */
#pragma once

#include "session/session.h"

extern const wf_scripting wfl_scripting;

/* Runs a workflow file in a fresh state and gives its document; NULL after an error, which it diagnoses. */
const wf_value *wfl_load_workflow(wf_session *session, wf_diagnostics *diagnostics, const char *path,
                                  const wf_stop *stop);
/* Fails unless ctx can be given a method of this name. */
WF_MUST_USE int wfl_check_primitive_name(const char *name, wf_error *err);
