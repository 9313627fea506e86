/* expr.h: GitHub's expression language. A parsed expression never changes, so threads may share it.
 *
 * core/expr parses and evaluates what stands in ${{ }}. It does no I/O.
 *
 *   expr.h        parsing (parser.c) and evaluating (eval.c) one expression
 *   lexer.h       its tokens
 *   functions.h   the built-in functions. hashFiles() calls the scope, which uses base/hash_files.h
 *   template.h    text and trees with expressions in them, and conditions
 *   trace.h       what an evaluation read (trace.c), a part of an expression as text (expr_text.c), and the
 *                 warning about a misspelt output (suspect_read.c)
 *
 * Terms:
 *   part          an operator, a call, a name or a literal in a parsed expression, with its operands
 *   context       a named value that expressions read, such as `github` or `steps`
 *   scope         what an expression is evaluated against: the contexts' values and the job's status
 *   template      a string with ${{ }} in it, compiled; to expand it is to replace it by its value
 *   condition     the expression of an `if`
 *   filter        `.*`, which selects every member of a collection
 *   suspect read  a read of an output that was never set, whose name is one typo away from one that was */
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

/* One part of a parsed expression. */
typedef struct wf_expr {
    wf_op op;
    const wf_value *value;               /* a literal, or a name's text */
    const struct wf_function *function;  /* of a call */
    struct wf_expr *first, *last, *next; /* its operands, and the operand after it */
    size_t count;                        /* of its operands */
    int depth;
    const char *source; /* the whole expression */
    size_t offset;      /* where this part starts in it */
} wf_expr;

/* What an expression may name. `hashFiles` allows that function, and `status` allows success(), failure(),
 * cancelled() and always(). */
typedef struct wf_expr_names {
    const char *words;      /* contexts, `hashFiles` and `status`, with spaces between */
    const wf_value *values; /* further names: this object's keys */
    size_t *parts;          /* a count shared by many expressions, towards WF_MAX_EXPR_PARTS; may be NULL */
} wf_expr_names;

/* The names that are allowed before a job's matrix is expanded, in one of its cells, once that has a runner,
 * and in a step. */
#define WF_JOB_CONTEXTS "github inputs vars needs"
#define WF_CELL_CONTEXTS WF_JOB_CONTEXTS " strategy matrix"
#define WF_RUNNER_CONTEXTS WF_CELL_CONTEXTS " steps job runner env"
#define WF_STEP_CONTEXTS WF_RUNNER_CONTEXTS " secrets hashFiles"

/* What functions and filters have made: bytes of text, and members of collections.
 * Refused JSON and oversized results count too, since evaluations that share a budget may go on. */
typedef struct wf_expr_budget {
    size_t text, values;
} wf_expr_budget;

/* What an expression is evaluated against. */
typedef struct wf_scope {
    const wf_value *contexts;
    bool success, failure, cancelled;
    /* Computes hashFiles(). NULL where there is no workspace. */
    int (*hash_files)(const char **out, const struct wf_scope *scope, wf_arena *arena, const char *patterns,
                      bool follow_links, wf_error *err);
    void *user;
    /* Receives the warning about a suspect read. May be NULL. */
    void (*on_suspect_read)(const struct wf_scope *scope, const char *message);
    /* Is told the path of each part of a context that is read, such as "github.event.number", as far as the
     * expression spells it out. May be NULL. */
    void (*on_read)(const struct wf_scope *scope, const char *path);
    struct wf_trace *trace; /* records what is read; may be NULL */
    wf_pos at;              /* of what is being evaluated, if that is known */
    wf_expr_budget *made;   /* NULL, unless several evaluations are to share the limits */
} wf_scope;

/* Parses one expression, given without its ${{ }}. An error names the column. */
WF_MUST_USE int wf_expr_parse(const wf_expr **out, wf_arena *arena, wf_span text, const wf_expr_names *names,
                              wf_error *err);
/* Evaluates an expression. The result may refer to the contexts and to the expression. */
WF_MUST_USE int wf_expr_eval(const wf_value **out, wf_arena *arena, const wf_expr *expr,
                             const wf_scope *scope, wf_error *err);

/* Returns whether the expression calls success(), failure(), cancelled() or always(). */
bool wf_expr_calls_status(const wf_expr *expr);
/* Returns whether the expression names the context. */
bool wf_expr_reads(const wf_expr *expr, const char *context);
/* Adds " at column N of: <expression>" to the message, and returns its code. */
int wf_expr_wrap_column(wf_error *err, const char *source, size_t offset);

/* Compares two values as the language's `==` does. */
bool wf_loosely_equal(const wf_value *a, const wf_value *b);
/* Converts any value to a number, as the language does. A collection gives NaN. */
double wf_to_number(const wf_value *value);
/* Converts text to a number, as the language does. Blank text gives 0, and what is no number NaN. */
double wf_parse_number(wf_span text);
