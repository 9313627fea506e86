/* functions.h: the built-in functions, for the parser and the evaluator. */
#pragma once

#include "expr/expr.h"

typedef struct wf_function_call {
    const wf_expr *expr;
    wf_arena *arena;
    const wf_scope *scope;
    wf_error *err;
    const wf_value *args; /* evaluated, unless the function is lazy */
    const wf_value *result;
    bool blamed; /* the error came from an argument and names its column already */
} wf_function_call;

typedef struct wf_function {
    const char *name;
    size_t least, most;
    const char *word; /* what the vocabulary must hold, or NULL */
    bool lazy;
    int (*run)(wf_function_call *call);
} wf_function;

const wf_function *wf_function_find(const char *name);
void wf_function_offer_names(wf_nearest *nearest);
