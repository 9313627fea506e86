/* template.h: text and trees with ${{ }} in them. Expressions are found once, when a file is read, so text
 * that one produces is never evaluated again. An error while evaluating starts with the file and line. */
#pragma once

#include "expr/expr.h"

/* Returns whether the value is a string with "${{" in it. */
bool wf_has_expression(const wf_value *string);
/* Compiles a string. Gives a WF_TEMPLATE, or a WF_STRING if nothing in the text is left to evaluate. */
WF_MUST_USE int wf_template_compile(const wf_value **out, wf_arena *arena, const wf_value *string,
                                    const wf_expr_names *names, wf_error *err);
/* Compiles a condition, which needs no braces, to a WF_TEMPLATE. A blank one gives NULL. */
WF_MUST_USE int wf_condition_compile(const wf_value **out, wf_arena *arena, const wf_value *string,
                                     const wf_expr_names *names, wf_error *err);

/* Replaces every template in a tree by its value. */
WF_MUST_USE int wf_expand(const wf_value **out, wf_arena *arena, const wf_value *tree, const wf_scope *scope,
                          wf_error *err);
/* Expands a tree to a scalar, as text, and refuses a collection. Leaves *out alone if `tree` is NULL. */
WF_MUST_USE int wf_expand_text(const char **out, wf_arena *arena, const wf_value *tree, const wf_scope *scope,
                               wf_error *err);
/* Expands a tree to a boolean, and refuses any other result. Leaves *out alone if `tree` is NULL. */
WF_MUST_USE int wf_expand_bool(bool *out, wf_arena *arena, const wf_value *tree, const wf_scope *scope,
                               wf_error *err);
/* Expands a tree to a number, and refuses any other result. Leaves *out alone if `tree` is NULL. */
WF_MUST_USE int wf_expand_number(double *out, wf_arena *arena, const wf_value *tree, const wf_scope *scope,
                                 wf_error *err);
/* Expands a mapping of scalars whole, then sets each in `into` as a string. */
WF_MUST_USE int wf_expand_strings(wf_value *into, wf_arena *arena, const wf_value *tree,
                                  const wf_scope *scope, wf_error *err);

/* Evaluates a condition with its implicit success(). NULL is success() alone. */
WF_MUST_USE int wf_condition_eval(bool *out, wf_arena *arena, const wf_value *condition,
                                  const wf_scope *scope, wf_error *err);

/* Returns whether any template in the tree names the context. */
bool wf_tree_reads(const wf_value *tree, const char *context);

/* Formats a position as "file:line:column", as far as those are known. */
const char *wf_pos_text(wf_arena *arena, wf_pos pos);
/* Puts the position, if known, before the message, and returns its code. */
int wf_wrap_pos(wf_error *err, wf_pos pos);
