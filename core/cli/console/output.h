/* output.h: standard output and error. Only the main thread prints.
 *
 * Untrusted text is text that users or their programs may have chosen. On a terminal, its escape sequences
 * and control characters are dropped, but for colours. */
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
extern volatile sig_atomic_t out_cancelling;

/* Finds out whether standard output is a terminal, and whether it gets colours. */
void out_init(void);
bool out_is_terminal(void);
/* Gives the terminal's size, or 80 by 24. */
void out_terminal_size(size_t *columns, size_t *rows);

/* Standard output, which is buffered. */

/* Sends what is printed to `text` instead, without any escapes, until it is called with NULL. */
void out_capture(wf_buf *text);
/* Prints the bytes as they are, but for what out_guard_commands changes. */
void out_write(wf_span bytes);
/* Prints untrusted text. */
void out_text(wf_span text);
/* Formats, and prints the result as untrusted text. */
WF_PRINTF(1, 2) void out_printf(const char *format, ...);
/* Prints untrusted text in a style and on one line, filled with spaces to `width`. */
void out_field(out_style style, const char *text, size_t width);
/* Prints a value and a newline. `flags` are those of wf_json_write. */
void out_json(const wf_value *value, unsigned flags);
/* Prints rows of strings in aligned columns; the first row is the heading. */
void out_table(const wf_value *rows);
/* Appends a row for out_table. `cells` ends in NULL. */
void out_add_row(wf_arena *arena, wf_value *rows, const char *const *cells);
void out_flush(void);
/* Gives the errno with which output was lost, or 0. */
int out_lost(void);
/* Tells whether the reader has gone, which shows even before the next write. */
bool out_is_closed(void);

/* For a step on GitHub, whose runner reads workflow commands from both streams. */

/* Tells whether GITHUB_ACTIONS is "true" and standard output is no terminal. */
bool out_is_on_github(void);
/* From now on puts a space in whatever would start a command: a line's leading "::", and any "##[". JSON
 * keeps its meaning. */
void out_guard_commands(void);
/* Prints a command, or bytes that have been through the guard already. */
void out_write_unguarded(wf_span bytes);
/* Sends standard output to the end of a file, or with -1 back to where it belongs. What the file cannot take
 * goes there too. */
void out_divert(int fd);

/* Standard error. Each of its functions flushes standard output first. */

/* Prints text with "?" for each control character. */
void out_error_text(const char *text);
/* Prints the line "wfrun: ...". */
WF_PRINTF(1, 2) void out_notice(const char *format, ...);
/* Prints the line "wfrun: ...", and gives `status`. */
WF_PRINTF(2, 3) int out_fail(int status, const char *format, ...);

/* What to print. */

/* Copies only these space-separated keys of an object, so that what is stored can change without changing
 * what is printed. */
const wf_value *out_pick(wf_arena *arena, const wf_value *object, const char *keys);
/* Gives green for the result "success", red for "failure", and yellow for any other or NULL. */
out_style out_result_style(const char *result);
/* Formats a duration: "1.5s", "2m05s" or "1h30m". */
const char *out_duration(wf_arena *arena, double milliseconds);
/* Formats a size: "512 B" or "1.5 MB". */
const char *out_size(wf_arena *arena, double bytes);
/* Formats a time since 1970 as the local date, hour and minute. */
const char *out_moment(wf_arena *arena, double milliseconds);
/* Formats a count: "1 file" or "2 files". */
const char *out_plural(wf_arena *arena, double count, const char *noun);
