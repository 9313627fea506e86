/* functions.h: the built-in functions, for the parser and the evaluator. */
#pragma once

#include "expr/expr.h"

/* One call of a function, while it is evaluated. */
typedef struct wf_function_call {
    const wf_expr *expr;
    wf_arena *arena;
    const wf_scope *scope;
    wf_error *err;
    const wf_value *args; /* evaluated, unless the function is lazy */
    const wf_value *result;
    bool has_column; /* the error came from an argument and names its column already */
} wf_function_call;

typedef struct wf_function {
    const char *name;
    size_t least, most;     /* arguments */
    const char *needs_word; /* the word in wf_expr_names that allows it, or NULL if it is always allowed */
    bool lazy;              /* it evaluates its arguments itself, and only those that it needs */
    int (*run)(wf_function_call *call); /* sets call->result */
} wf_function;

/* Finds a function by its name, ignoring case. Returns NULL if there is none. */
const wf_function *wf_function_find(const char *name);
/* Offers every function's name as a candidate for a misspelt one. */
void wf_function_offer_names(wf_nearest *nearest);
