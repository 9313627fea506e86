/* lint.h: warnings about a valid workflow that probably does not do what its author meant. */
#pragma once

#include "model/loader.h"

/* Looks at the workflow and those that it calls. Local actions are read through the loader, and their errors
 * become warnings: a step could still write them before they are used. */
void wf_lint(wf_loader *loader, const wf_workflow *workflow);
