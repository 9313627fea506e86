/* ownership.h: tells what wfrun made from what is the user's. A folder that wfrun has marked as its own may
 * still hold the user's files, so whatever removes an entry there asks first. */
#pragma once

#include "base/file.h"

#define WF_HOME_ADVICE "Set WFRUN_HOME to a folder that is new or empty"

/* Fails, naming the folder and the fix, if it holds something that wfrun would not have put there. A missing
 * folder passes, and so does one in which wfrun has stored runs. */
WF_MUST_USE int wf_check_own_folder(const char *folder, wf_error *err);
/* Tells whether a run's folder holds nothing but the parts of a run, for when its record does not tell. */
bool wf_is_own_run(wf_arena *arena, const char *folder);
/* Tells whether a folder under `sources` is one of wfrun's stores of git objects. */
bool wf_is_own_source(wf_arena *arena, const char *folder);
/* Tells whether a name is that of a draft, as wf_replace_file makes them, of one of the store's files. */
bool wf_is_own_draft(const char *name);
