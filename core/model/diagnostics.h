/* diagnostics.h: the errors and warnings found while loading, gathered so that one pass reports them all. */
#pragma once

#include "base/value.h"

/* What it takes to expand matrices. Each cell is written out whole, with all its nodes and bytes. */
typedef struct wf_matrix_cost {
    size_t cells, comparisons, nodes, bytes;
} wf_matrix_cost;

typedef struct wf_diagnostics {
    wf_arena *arena;
    wf_value *list; /* of {file, line, column, severity, message} */
    size_t errors, warnings;
    const char *refusal; /* the first thing in a YAML file that GitHub refuses and wfrun can run, or NULL */
    /* What the files have cost so far. Aliases repeat it cheaply, so it is limited over them all. */
    size_t expression_parts;
    wf_matrix_cost matrices;
} wf_diagnostics;

/* A repeat, as an alias makes, is dropped; so is everything past the first 200, but for a first error. */
WF_PRINTF(3, 4) void wf_diagnose(wf_diagnostics *diagnostics, wf_pos pos, const char *format, ...);
WF_PRINTF(3, 4) void wf_diagnose_warning(wf_diagnostics *diagnostics, wf_pos pos, const char *format, ...);
/* Warns of something that GitHub refuses although wfrun can run it, and records it in faults->refusal. */
WF_PRINTF(3, 4) void wf_diagnose_refusal(wf_diagnostics *diagnostics, wf_pos pos, const char *format, ...);

/* Past this many, with repeats, the arguments are not even evaluated: hints are dear. */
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
wf_pos wf_diagnostic_pos(const wf_value *diagnostic);

wf_pos wf_pos_of(const wf_value *value);
/* Where an entry's key was written. */
wf_pos wf_key_pos(const wf_entry *entry);
