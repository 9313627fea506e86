/* screen.h: takes the whole terminal, draws lines on it, and gives it back as it was. Only for the main
 * thread. It handles SIGWINCH, SIGTSTP and SIGCONT. */
#pragma once

#include "cli/console/output.h"

/* One picture that is being drawn. */
typedef struct frame {
    size_t columns, rows;
    size_t row, column; /* where the next text goes */
} frame;

/* Tells whether standard output is a terminal that has this process in its foreground. */
bool screen_is_available(void);
/* Has the frames go to the terminal's alternate screen, with the cursor and the echo off. */
void screen_open(void);
/* Undoes that, if the screen is open. A signal handler may call it. */
void screen_close(void);
/* Tells whether the terminal has been resized or been away since the last frame. */
bool screen_needs_frame(void);
/* Tells whether the screen is open but not shown, as after Ctrl-Z and `bg`. */
bool screen_is_hidden(void);

/* Begins a picture in place of the last. Gives false, and begins none, while in the background. */
bool frame_begin(frame *f);
/* Adds untrusted text to the line, filled with spaces to `width`. What is past the line's end is cut. */
void frame_put(frame *f, out_style style, const char *text, size_t width);
/* Ends the line. Lines past the last row are dropped. */
void frame_end_line(frame *f);
/* Clears the rest of the screen, and flushes. */
void frame_end(frame *f);

/* Gives text as it is drawn: without control characters, and with spaces for tabs and newlines. */
const char *screen_plain_text(wf_arena *arena, const char *text);
/* Gives how many bytes of such text fit into *columns, and takes the columns that they fill from that. */
size_t screen_fit(const char *text, size_t *columns);
