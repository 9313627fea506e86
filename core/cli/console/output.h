/* output.h: standard output and error. Only the main thread prints. */
#pragma once

#include "base/value.h"

#include <signal.h>

typedef enum out_style {
    OUT_PLAIN,
    OUT_BOLD,
    OUT_DIM,
    OUT_RED,
    OUT_GREEN,
    OUT_YELLOW,
    OUT_BLUE,
    OUT_MAGENTA,
    OUT_CYAN
} out_style;

/* Set once a run is being cancelled: a reader that has stalled is then not waited for. */
extern volatile sig_atomic_t out_impatient;

void out_init(void);
bool out_is_terminal(void);
void out_terminal_size(size_t *columns, size_t *rows);

/* Sends what is printed to `text` instead, without any escapes, until it is called with NULL. */
void out_capture(wf_buf *text);
/* Prints the bytes as they are. */
void out_write(wf_span bytes);
/* These print text that users or their programs may have chosen: on a terminal, only its colours get through.
 */
void out_text(wf_span text);
WF_PRINTF(1, 2) void out_printf(const char *format, ...);
/* Prints such text in a style and on one line, filled with spaces to `width`. */
void out_field(out_style style, const char *text, size_t width);
void out_json(const wf_value *value, unsigned flags);
/* A copy with only these keys, so that what is stored can change without changing what is printed. */
const wf_value *out_pick(wf_arena *arena, const wf_value *object, const char *keys);
/* Rows of strings in aligned columns; the first row is the heading. */
void out_table(const wf_value *rows);
/* `cells` ends in NULL. */
void out_add_row(wf_arena *arena, wf_value *rows, const char *const *cells);
void out_flush(void);
/* 0, or the errno with which output was lost. */
int out_lost(void);
/* Whether the reader has gone, which shows even before the next write. */
bool out_is_closed(void);

/* Prints "wfrun: ..." on stderr, and gives `status`. */
WF_PRINTF(2, 3) int out_fail(int status, const char *format, ...);
void out_error_text(const char *text);

const char *out_duration(wf_arena *arena, double milliseconds);
const char *out_size(wf_arena *arena, double bytes);
const char *out_moment(wf_arena *arena, double milliseconds);
/* "1 file", "2 files". */
const char *out_plural(wf_arena *arena, double count, const char *noun);
