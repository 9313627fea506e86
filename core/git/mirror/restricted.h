/* restricted.h: the variables and settings with which git runs when it must not use the user's credentials.
 * Both are lists of what is kept: the ways to reach a server, and to know that it is the right one. */
#pragma once

#include "base/value.h"

/* Gives those of the user's variables that git keeps, and some that shut out their files. */
wf_value *wf_restricted_env(wf_arena *arena, const wf_value *env);
/* Gives those of the user's settings that git keeps, as name, value, name, ... `listed` is the output of
 * `git config --list -z`, and `home` is what ~ means in it. */
wf_value *wf_restricted_settings(wf_arena *arena, wf_span listed, const char *home);
