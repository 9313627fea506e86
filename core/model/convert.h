/* convert.h: writes a YAML workflow as a Lua one that means the same. */
#pragma once

#include "model/workflow.h"

/* Appends the Lua source to `out`. */
WF_MUST_USE int wf_convert(wf_buf *out, const wf_workflow *workflow, wf_error *err);
