/* trace.h: what an evaluation read, for explaining it afterwards, and reads that look like slips. */
#pragma once

#include "expr/expr.h"

typedef struct wf_traced {
    struct wf_traced *next;
    const wf_expr *expr;
    const wf_value *value;
} wf_traced;

/* Put one in a scope, with its arena set. Both lists are bounded. */
typedef struct wf_trace {
    wf_arena *arena;
    wf_traced *parts;
    size_t part_count;
    wf_value *reads; /* by a function: path -> value */
} wf_trace;

/* The value is not copied. */
void wf_trace_part(wf_trace *trace, const wf_expr *expr, const wf_value *value);
/* NULL if that part was not evaluated. `trace` may be NULL. */
const wf_traced *wf_trace_find(const wf_trace *trace, const wf_expr *expr);
/* Copies both. `trace` may be NULL. */
void wf_trace_read(wf_trace *trace, const char *path, const wf_value *value);

/* A part of an expression, as it could have been written. */
const char *wf_expr_text(wf_arena *arena, const wf_expr *expr);

/* Whether this is `steps.ID.outputs`, or the same of `needs` or `jobs`. */
bool wf_expr_is_outputs(const wf_expr *expr);
/* Tells the scope if `name`, which the outputs at `path` lack, is one slip away from one that they have. */
void wf_check_suspect_read(const wf_scope *scope, const char *path, const wf_value *outputs,
                           const char *name);
