/* event_facts.h: what an event's payload says of commits, read from a snapshot or from a repository's
 * description (repo_info.h).
 *
 * A commit is described as {id, tree, message, time, author, committer}, and a person as {name, email}.
 * The time is in milliseconds. */
#pragma once

#include "base/value.h"

/* Adds `sha`, the commit under test, and `head`, the description of the tip. Adds nothing if there is no
 * commit.
 *
 * With `is_push` it also adds `before`, `forced`, and `commits`, the descriptions of those after `before`,
 * oldest first. Unless `before` is given, it is the last commit that the `upstream` in `facts` has too. If
 * that is the tip, or no commit here, it is the tip's parent, and absent without one.
 *
 * For a pull request it adds `base` and `merge` as the snapshot has them, and `size`:
 * {commits, changed_files, additions, deletions}.
 *
 * For both it adds `range`, which says what to compare the tip with for the changed files:
 *
 *   from       the commit; absent if all files are new
 *   commits    how many come after it, with the work commit
 *   since      a name for `from`; absent if that is only the tip's parent, and for a pull request
 *   doubt      why the changed files cannot be told, if so */
WF_MUST_USE int wf_git_event_facts(wf_value *facts, wf_arena *arena, const wf_value *snapshot, bool is_push,
                                   const char *before, wf_error *err);
/* Gives the sorted paths in which a snapshot's tip differs from the commit `from`, or with NULL all its
 * files. A renamed file is there under both names. */
WF_MUST_USE int wf_git_changed_files(const wf_value **out, wf_arena *arena, const wf_value *snapshot,
                                     const char *from, wf_error *err);
