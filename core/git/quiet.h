/* quiet.h: whether git is leaving a working tree alone, so that a snapshot shows one state of it. */
#pragma once

#include "base/stop.h"
#include "git/libgit2.h"

/* What git changes whenever it has changed the working tree. */
typedef struct wf_git_stamp {
    struct stat index;
    git_oid head;
} wf_git_stamp;

/* Waits until git is not writing to the working tree, and gives its stamp. Fails if git's lock stays. */
WF_MUST_USE int wf_git_await_quiet(wf_git_stamp *out, git_repository *repository, const wf_stop *stop,
                                   wf_error *err);
/* Whether git has left the working tree alone since the stamp was taken. */
bool wf_git_stayed_quiet(git_repository *repository, const wf_git_stamp *stamp);
