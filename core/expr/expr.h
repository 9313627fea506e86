/* expr.h: GitHub's expression language. A parsed expression never changes, so threads may share it. */
#pragma once

#include "base/value.h"

enum { WF_MAX_EXPR_DEPTH = 50, WF_MAX_EXPR_PARTS = 500000 };

typedef enum wf_op {
    WF_OP_LITERAL,
    WF_OP_NAME,
    WF_OP_INDEX, /* a.b and a[b] */
    WF_OP_STAR,  /* a.* */
    WF_OP_CALL,
    WF_OP_NOT,
    WF_OP_AND,
    WF_OP_OR,
    WF_OP_EQ,
    WF_OP_NE,
    WF_OP_LT,
    WF_OP_LE,
    WF_OP_GT,
    WF_OP_GE,
    WF_OP_JOIN /* the pieces of a template, as one string */
} wf_op;

typedef struct wf_expr {
    wf_op op;
    const wf_value *value;               /* a literal, or a name's text */
    const struct wf_function *function;  /* of a call */
    struct wf_expr *first, *last, *next; /* its operands, and the operand after it */
    size_t count;
    int depth;
    const char *source; /* the whole expression */
    size_t offset;      /* where this part starts in it */
} wf_expr;

/* What an expression may name. */
typedef struct wf_expr_names {
    const char *words;      /* contexts, `hashFiles` and `status`, with spaces between */
    const wf_value *values; /* further names: this object's keys */
    size_t *parts;          /* counts those of many expressions towards one limit; may be NULL */
} wf_expr_names;

#define WF_JOB_WORDS "github inputs vars needs"
#define WF_CELL_WORDS WF_JOB_WORDS " strategy matrix"
#define WF_RUNNER_WORDS WF_CELL_WORDS " steps job runner env"
#define WF_STEP_WORDS WF_RUNNER_WORDS " secrets hashFiles"

/* What functions and filters have made: bytes of text, and members of collections.
 * Refused JSON and oversized results count too, since evaluations that share a tally may go on. */
typedef struct wf_expr_budget {
    size_t text, values;
} wf_expr_budget;

/* What an expression is evaluated against. */
typedef struct wf_scope {
    const wf_value *contexts;
    bool success, failure, cancelled;
    /* NULL where there is no workspace. */
    int (*hash_files)(const char **out, const struct wf_scope *scope, wf_arena *arena, const char *patterns,
                      bool follow_links, wf_error *err);
    void *user;
    /* See watch.h. Either may be NULL. */
    void (*on_suspect_read)(const struct wf_scope *scope, const char *message);
    struct wf_trace *trace;
    wf_pos at;            /* of what is being evaluated, if that is known */
    wf_expr_budget *made; /* NULL, unless several evaluations are to share the limits */
} wf_scope;

/* An error names the column. */
WF_MUST_USE int wf_expr_parse(const wf_expr **out, wf_arena *arena, wf_span text,
                              const wf_expr_names *vocabulary, wf_error *err);
/* The result may refer to the contexts and to the expression. */
WF_MUST_USE int wf_expr_eval(const wf_value **out, wf_arena *arena, const wf_expr *expr,
                             const wf_scope *scope, wf_error *err);

bool wf_expr_calls_status(const wf_expr *expr);
bool wf_expr_reads(const wf_expr *expr, const char *context);
/* Adds " at column N of '...'" to the message, and returns its code. */
int wf_expr_blame(wf_error *err, const char *source, size_t offset);

/* The language's `==`, and its reading of any value as a number. */
bool wf_loosely_equal(const wf_value *a, const wf_value *b);
double wf_to_number(const wf_value *value);
/* NaN if `text` is no number. */
double wf_parse_number(wf_span text);
