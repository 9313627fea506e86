/* hash_files.h: the work behind the expression function hashFiles(). */
#pragma once

#include "base/glob.h"

/* Gives the SHA-256 of the digests of the matching files inside glob->base, or "" if there are none. */
WF_MUST_USE int wf_glob_hash(const char **out, wf_arena *arena, wf_glob *glob, const char *patterns,
                             wf_error *err);
