/* lua_text.h: lays out Lua source: a tree of tables, each on one line if it fits. */
#pragma once

#include "base/text.h"

typedef struct wf_code {
    const char *key;  /* in its parent table, or NULL */
    const char *text; /* an expression; or what stands before a table, such as "wf.step(" */
    const char *after;
    bool is_table;
    struct wf_code *first, *last, *next;
} wf_code;

/* Out of memory these give NULL, which the others accept. */
wf_code *wf_code_raw(wf_arena *arena, const char *text);
wf_code *wf_code_string(wf_arena *arena, const char *text);
wf_code *wf_code_table(wf_arena *arena, const char *before, const char *after);
/* `key` is NULL for a list item. */
void wf_code_add(wf_code *table, const char *key, wf_code *value);
void wf_code_write(wf_buf *out, wf_arena *arena, const wf_code *code);

bool wf_is_lua_name(const char *text);
