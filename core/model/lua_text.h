/* lua_text.h: lays out Lua source: a tree of tables, each on one line if it fits. */
#pragma once

#include "base/text.h"

/* A piece of Lua source: an expression on its own, or a table of further pieces. Out of memory, the functions
 * that make one return NULL, which the others accept. */
typedef struct wf_code {
    const char *key;   /* in its parent table, or NULL */
    const char *text;  /* an expression; or what stands before a table, such as "wf.step(" */
    const char *after; /* what stands after a table */
    bool is_table;
    struct wf_code *first, *last, *next;
} wf_code;

/* Makes a piece that is written as it is. */
wf_code *wf_code_raw(wf_arena *arena, const char *text);
/* Makes a string literal. */
wf_code *wf_code_string(wf_arena *arena, const char *text);
/* Makes an empty table, with the text that stands before and after its braces. */
wf_code *wf_code_table(wf_arena *arena, const char *before, const char *after);
/* Appends `value` to a table. `key` is NULL for a list item. */
void wf_code_add(wf_code *table, const char *key, wf_code *value);
/* Appends the source of a piece to `out`. */
void wf_code_write(wf_buf *out, wf_arena *arena, const wf_code *code);

/* Returns whether `text` may name a variable in Lua. */
bool wf_is_lua_name(const char *text);
