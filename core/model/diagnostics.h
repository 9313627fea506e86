/* diagnostics.h: the errors and warnings found while loading, gathered so that one pass reports them all. */
#pragma once

#include "base/value.h"

/* What it takes to expand matrices. Each cell is written out whole, with all its values and bytes. */
typedef struct wf_matrix_cost {
    size_t cells, comparisons, values, bytes;
} wf_matrix_cost;

/* The diagnostics of one load. Set `arena`, which also holds what is loaded, and zero the rest. */
typedef struct wf_diagnostics {
    wf_arena *arena;
    wf_value *list; /* of {file, line, column, severity, message} */
    size_t errors, warnings;
    const char *refusal; /* the first thing in a YAML file that GitHub refuses and wfrun can run, or NULL */
    /* What the files have cost so far. Aliases repeat it cheaply, so it is limited over them all. */
    size_t expression_parts;
    wf_matrix_cost matrices;
} wf_diagnostics;

/* Records an error. A repeat, as an alias makes, is left out of the list; so is everything past the first
 * 200, but for a first error. */
WF_PRINTF(3, 4) void wf_diagnose(wf_diagnostics *diagnostics, wf_pos pos, const char *format, ...);
/* Records a warning, unless it is a repeat or the list has 200 entries. */
WF_PRINTF(3, 4) void wf_diagnose_warning(wf_diagnostics *diagnostics, wf_pos pos, const char *format, ...);
/* Warns of something that GitHub refuses although wfrun can run it, and records it
 * in diagnostics->refusal. */
WF_PRINTF(3, 4) void wf_diagnose_refusal(wf_diagnostics *diagnostics, wf_pos pos, const char *format, ...);

/* Past this many errors or warnings, repeats included, the macros below do not even evaluate their arguments,
 * since hints are slow to compute. */
enum { WF_MANY_DIAGNOSTICS = 1000 };
#define wf_diagnose(diagnostics, ...)                                                                        \
    ((diagnostics)->errors < WF_MANY_DIAGNOSTICS ? wf_diagnose(diagnostics, __VA_ARGS__)                     \
                                                 : (void)(diagnostics)->errors++)
#define wf_diagnose_warning(diagnostics, ...)                                                                \
    ((diagnostics)->warnings < WF_MANY_DIAGNOSTICS ? wf_diagnose_warning(diagnostics, __VA_ARGS__) : (void)0)

/* Orders the list by file and position. */
void wf_diagnostics_sort(wf_diagnostics *diagnostics);
/* Fails with the errors as its message, if there are any. */
WF_MUST_USE int wf_diagnostics_check(const wf_diagnostics *diagnostics, wf_error *err);
/* Returns the position of an item of the list. */
wf_pos wf_diagnostic_pos(const wf_value *diagnostic);

/* Returns where a value was written; an unknown position for NULL. */
wf_pos wf_pos_of(const wf_value *value);
/* Returns where an entry's key was written, or else its value. */
wf_pos wf_key_pos(const wf_entry *entry);
