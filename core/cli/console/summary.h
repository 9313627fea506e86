/* summary.h: prints the summary that ends a run. */
#pragma once

#include "cli/run_view.h"

/* Tells whether the text at `key` of a job or step is one of the space-separated results. */
bool has_result(const wf_value *subject, const char *key, const char *results);
/* Gives "reused from run 3" for a job or step that did not run again, and otherwise NULL. */
const char *reuse_text(wf_arena *arena, const wf_value *subject);
/* Prints each job's result and time, what failed, what was not run, and what to type next. `cwd` is the
 * reader's. */
void summary_print(run_view *view, const char *cwd);
/* Prints only what went wrong, for a reader in any folder. */
void summary_print_digest(run_view *view);
