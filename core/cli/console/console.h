/* console.h: core/cli/console holds all that reaches the terminal. Only the main thread prints.
 *
 *   output.c         standard output and error: styles, tables, JSON, and the filter for escape sequences
 *   console.c        shows a run as it happens
 *   summary.c        prints the summary that ends a run
 *   summary_lists.c  prints the summary's lists of tests, warnings, caches, artifacts and writes
 *   messages.c       prints the diagnostics and messages of the commands that run no step
 *   debugger.c       talks to the user when a job pauses
 *   terminal.c       runs the user's shell inside that job
 *
 * On a terminal, the status lines below the output keep the running jobs in view. A step overflows when it
 * prints more than --log-limit: only its tail, its last lines, is then shown when it ends. */
#pragma once

#include "cli/console/summary.h"
#include "cli/on_github/on_github.h"

/* A run on the screen. The caller sets `log_limit`, `quiet`, `cwd` and `root` after console_init. */
typedef struct console {
    run_view view;
    size_t log_limit; /* in lines; 0 for none */
    bool quiet;
    const char *cwd;  /* the user's, for the commands that the summary suggests */
    const char *root; /* of the repository */

    bool is_on_github;
    job_groups groups;
    struct console_job *running;
    size_t name_width;
    size_t status_lines; /* now on the screen */
    int64_t drawn_at;
    int open_line; /* the job whose line has not ended, or -1 */
    bool cancelling;
} console;

void console_init(console *screen, const struct wf_store *store);
/* Shows one event. It is a wf_event_callback whose `user` is the console. */
void console_event(const wf_value *event, void *user);
/* Draws the status lines and flushes. Call it after each batch of events, and ten times a second. */
void console_refresh(console *screen);
/* Ends an open line and hides the status lines until the next refresh, so that others can write. */
void console_make_way(console *screen);
void console_free(console *screen);

/* Prints a line such as "Run 7: name (file) on push, at 0123abcd". */
void console_print_heading(const wf_value *run);
/* Prints output with a job's name before each line. *open_line carries a line that has not ended. */
void console_print_lines(int job, const char *name, size_t width, wf_span text, int *open_line);
