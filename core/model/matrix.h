/* matrix.h: turns a job's strategy into its cells. */
#pragma once

#include "model/schema.h"

enum { WF_GITHUB_MAX_CELLS = 256, WF_MAX_CELLS = 4096, WF_MAX_JOBS = 100000 };

/* A job's strategy, expanded. */
typedef struct wf_strategy {
    /* Of {matrix, label}: the cell's context and its values for the job's name. A job without a matrix has
     * one cell, with neither. */
    const wf_value *cells;
    bool fail_fast;
    size_t max_parallel;
} wf_strategy;

/* Evaluates a checked strategy, which may be NULL, and makes its cells. An error starts with its position. */
WF_MUST_USE int wf_strategy_expand(wf_strategy *out, wf_arena *arena, const wf_value *strategy,
                                   const wf_scope *scope, wf_error *err);
/* Reports what is wrong with the parts that hold no expression, and gives how many cells they make. */
size_t wf_strategy_check(wf_diagnostics *diagnostics, const wf_value *strategy);
/* Builds the `strategy` context of a cell. */
const wf_value *wf_strategy_context(wf_arena *arena, const wf_strategy *strategy, size_t index);
