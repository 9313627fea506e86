/* scripting.h: Lua as the engine uses it. */
#pragma once

#include "session/session.h"

extern const wf_scripting wfl_scripting;

/* Runs a workflow file in a fresh state and gives its document; NULL after a fault. */
const wf_value *wfl_load_workflow(wf_session *session, wf_diagnostics *diagnostics, const char *path,
                                  const wf_stop *stop);
/* Fails unless ctx can be given a method of this name. */
WF_MUST_USE int wfl_check_primitive_name(const char *name, wf_error *err);
