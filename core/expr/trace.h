/* trace.h: what an evaluation read, for explaining it afterwards, and reads that look like typos. */
#pragma once

#include "expr/expr.h"

/* The value that one part of an expression had. */
typedef struct wf_traced {
    struct wf_traced *next;
    const wf_expr *expr;
    const wf_value *value;
} wf_traced;

/* A record of evaluations. Set its arena and put it in a scope. Both of its lists are bounded. */
typedef struct wf_trace {
    wf_arena *arena;
    wf_traced *parts; /* the latest first */
    size_t part_count;
    wf_value *reads; /* what a Lua function read: path -> value */
} wf_trace;

/* Records the value of a part of an expression, without copying it. */
void wf_trace_part(wf_trace *trace, const wf_expr *expr, const wf_value *value);
/* Finds the record of a part, or returns NULL if it was not evaluated. `trace` may be NULL. */
const wf_traced *wf_trace_find(const wf_trace *trace, const wf_expr *expr);
/* Records that a Lua function read `value` at `path`, and copies both. `trace` may be NULL. */
void wf_trace_read(wf_trace *trace, const char *path, const wf_value *value);

/* Formats a part of an expression as it could have been written. */
const char *wf_expr_text(wf_arena *arena, const wf_expr *expr);

/* Returns whether the part is `steps.ID.outputs`, `needs.ID.outputs` or `jobs.ID.outputs`. */
bool wf_expr_is_outputs(const wf_expr *expr);
/* Calls scope->on_suspect_read if the outputs at `path` lack `name`, but have a name that is one typo away
 * from it. */
void wf_check_suspect_read(const wf_scope *scope, const char *path, const wf_value *outputs,
                           const char *name);
