/* workflow_files.h: finds the workflow files of a folder. */
#pragma once

#include "session/source.h"

/* Where GitHub looks for workflows, from the repository's root. */
#define WF_WORKFLOWS_FOLDER ".github/workflows"

/* Lists the absolute paths of the YAML files in a folder, and of the Lua files that define a workflow. The
 * repository's WF_WORKFLOWS_FOLDER also stands for the Lua workflows in `ci`. No Lua is run. */
WF_MUST_USE int wf_find_workflows(const wf_value **paths, wf_arena *arena, wf_source *source,
                                  const char *folder, wf_error *err);
