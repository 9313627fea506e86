/* findings.h: what a job's timeline shows, as the values that `wfrun history --json` prints. docs/history.md
 * lists their keys. They refer to the timeline's text. */
#pragma once

#include "history/timeline.h"

/* Gives {new_failures, other_failures, flaky, intermittent, slower, metrics} of a timeline that has a
 * subject. */
wf_value *wf_history_findings(wf_arena *arena, const wf_timeline *timeline);

/* Describes a result: which run it is from, and of what. */
wf_value *wf_history_describe(wf_arena *arena, const wf_history_result *result);
/* Lists the descriptions of the line's results, oldest first, with their tests' counts and time. A metric's
 * `values` go with those. */
const wf_value *wf_history_line(wf_arena *arena, const wf_timeline *timeline);
