/* pull_request.h: makes a pull request of a snapshot's tip, by setting its `base`, `merge` and `sha`. */
#pragma once

#include "base/value.h"
#include "git/promisor.h"

/* Sets `base` to the commit `wanted`. If that is NULL or has the tip already, the last commit is the change,
 * and the base is its parent; without one it is the tip itself. `snapshot` may also be a repository's
 * description (repo_info.h), since nothing is written. */
WF_MUST_USE int wf_pull_request_choose_base(wf_value *snapshot, wf_arena *arena, const char *wanted,
                                            wf_error *err);
/* Takes a snapshot of a merge that GitHub has made for what it is: its parents are the base and the tip. */
WF_MUST_USE int wf_pull_request_from_merge(wf_value *snapshot, wf_arena *arena, wf_error *err);
/* Sets `merge`. A conflict is WF_EEXISTS, and names its files. `promisor` is NULL but for a partial clone. */
WF_MUST_USE int wf_pull_request_merge(wf_value *snapshot, wf_arena *arena, const char *base_name,
                                      const wf_promisor *promisor, wf_error *err);
/* Makes `commit`, which the snapshot's object folder has, the one under test. */
WF_MUST_USE int wf_snapshot_test_commit(wf_value *snapshot, wf_arena *arena, const char *commit,
                                        wf_error *err);
/* Brings the pull request of a snapshot, if it has one, up to date with a tip that has changed since
 * `before`. */
WF_MUST_USE int wf_pull_request_follow_tip(wf_value *snapshot, wf_arena *arena, const wf_value *before,
                                           wf_error *err);
