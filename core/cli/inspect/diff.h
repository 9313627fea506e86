/* diff.h: wfrun show A --diff B. */
#pragma once

#include "cli/inspect/stored.h"

/* Sets `run` beside the one that --diff names. */
WF_MUST_USE int diff_show(cli *c, stored_run *run, wf_error *err);

/* The lists of named facts in a comparison: each one's key, and its title. */
enum { DIFF_SECTIONS = 7 };
extern const char *const diff_sections[DIFF_SECTIONS][2];
/* Takes the comparison as --json prints it. */
void diff_print(wf_arena *arena, const wf_value *all);
