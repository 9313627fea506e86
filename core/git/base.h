/* base.h: a run's base, which is the commit that its source is compared with, and the lines that differ.
 *
 * Most runs never ask for theirs, so a run stores only where the search starts. That is a value with:
 *
 *   kind      WF_MERGE_BASE or WF_LAST_GREEN
 *   from      the commit of the branch to merge into, or of the last green night; absent on a first night
 *   branch    the name of that branch
 *   problem   why no base can be found, if that is known already
 *
 * A base that was worked out for another machine has `commit` and `lines` in place of `from`. In a bundle
 * it also has the `metrics` that the run has read of it: job's name -> metric's name -> value. */
#pragma once

#include "base/value.h"

#define WF_MERGE_BASE "merge base"
#define WF_LAST_GREEN "last green"

/* Finds the base's commit. *out is NULL on a first night. Fails with the cause if there should be one, and it
 * cannot be found. */
WF_MUST_USE int wf_base_commit(const char **out, wf_arena *arena, const wf_value *base,
                               const wf_value *snapshot, wf_error *err);
/* Gives the lines of the files under test that are new or changed since the base, as path -> list of
 * [first, last]. *out is NULL on a first night. A renamed file has only the lines that differ. Binary files,
 * links and submodules have none. */
WF_MUST_USE int wf_base_changed_lines(const wf_value **out, wf_arena *arena, const wf_value *base,
                                      const wf_value *snapshot, wf_error *err);
/* Works a base out, for a machine that will have none of the history. The paths in the list `left_out` get no
 * lines. A failure becomes its `problem`. */
wf_value *wf_base_for_export(wf_arena *arena, const wf_value *base, const wf_value *snapshot,
                             const wf_value *left_out);
