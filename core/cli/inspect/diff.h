/* diff.h: wfrun show A --diff B. A fact is a named text about a run, such as its commit or an input. The
 * facts of two runs are paired by name, and so are their jobs and steps. */
#pragma once

#include "cli/inspect/stored.h"

/* A list of facts in a comparison. */
typedef struct diff_section {
    const char *key; /* in the JSON */
    const char *title;
} diff_section;

/* diff.c */

enum { DIFF_SECTIONS = 7 };
extern const diff_section diff_sections[DIFF_SECTIONS];

/* Compares `run` with the one that --diff names, and prints the comparison. */
WF_MUST_USE int diff_show(cli *c, stored_run *run, wf_error *err);

/* diff_table.c */

/* Prints a comparison, which has the form that --json prints, as a table. */
void diff_print(wf_arena *arena, const wf_value *comparison);
