/* console.h: shows a run as it happens. On a terminal, the running jobs stay in view below the output. */
#pragma once

#include "cli/console/summary.h"

typedef struct console {
    run_view view;
    size_t log_limit; /* 0 for none */
    bool quiet;
    const char *cwd;

    struct console_job *running;
    size_t name_width;
    size_t status_lines; /* now on the screen */
    int64_t drawn_at;
    int open_line; /* the job whose line has not ended, or -1 */
    bool cancelling;
} console;

void console_init(console *c);
/* A wf_event_callback. */
void console_event(const wf_value *event, void *console);
/* Call after each batch of events, and ten times a second. */
void console_refresh(console *c);
/* Ends an open line and hides the running jobs until the next refresh, so that others can write. */
void console_make_way(console *c);
void console_free(console *c);

/* "Run 7: name (file) on push at 0123abcd". */
void console_print_heading(const wf_value *run);
/* Prints output with a job's name before each line. *open_line carries a line that has not ended. */
void console_print_lines(int job, const char *name, size_t width, wf_span text, int *open_line);
