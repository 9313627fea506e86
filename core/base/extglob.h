/* extglob.h: wildcards with the groups ?(a|b), *(a|b), +(a|b), @(a|b) and !(a|b). */
#pragma once

#include "base/text.h"

/* As fnmatch with FNM_EXTMATCH, which takes exponential time and cannot be stopped. A pattern of more than
 * 1,024 bytes has no groups. */
bool wf_extglob_matches(const char *pattern, const char *name);
