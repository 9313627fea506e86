/* extglob.h: wildcards with the groups ?(a|b), *(a|b), +(a|b), @(a|b) and !(a|b). */
#pragma once

#include "base/text.h"

/* Matches a name as fnmatch does with FNM_EXTMATCH, but without its exponential time, which cannot be
 * stopped. A pattern of more than 1,024 bytes has no groups. */
bool wf_extglob_matches(const char *pattern, const char *name);
