/* finder.h: core/failure picks, from the output of something that failed, the few lines that say why.
 *
 *   formats.h  how compilers and test runners report a failure
 *   finder.c   applies those formats to one line after another, in a fixed amount of memory
 *   findings.c keeps as much of what that finds as there is room for
 *   excerpt.c  chooses among what was kept
 *
 * Terms:
 *   finding  a line that a format recognises, with the lines of its message
 *   tail     the output's last lines, which stand in when no finding is sure to be a failure
 *   verdict  the line in which wfrun itself gives the step's error
 *   excerpt  the lines that are picked */
#pragma once

#include "base/value.h"

typedef struct wf_failure_finder wf_failure_finder;

/* Loads PCRE2. The caller frees *out with wf_failure_finder_free, which accepts NULL. */
WF_MUST_USE int wf_failure_finder_new(wf_failure_finder **out, wf_error *err);
void wf_failure_finder_free(wf_failure_finder *finder);

/* What the caller knows of a line. */
typedef enum wf_line_role {
    WF_LINE_OUTPUT,
    WF_LINE_ANNOTATION,      /* it made an error annotation that names no file, and so may only sum up */
    WF_LINE_FILE_ANNOTATION, /* it made one that names a file */
    WF_LINE_ANNOTATION_REST, /* it is a further line of an annotation's message */
    WF_LINE_VERDICT          /* it is wfrun's own error, such as "the command exited with status 1" */
} wf_line_role;

/* Gives the last of a line's parts between carriage returns that is not blank: a progress bar's last state.
 */
wf_span wf_failure_last_state(wf_span line);

/* Adds a line, without its newline. Numbers must rise, from 1 or more. */
void wf_failure_finder_add(wf_failure_finder *finder, wf_span line, uint64_t number, wf_line_role role);

typedef struct wf_excerpt_options {
    size_t tail_lines; /* how many stand in for a sure finding; at most 20 */
    bool was_cut_off;  /* the program was killed, so how far it got matters beside any finding */
} wf_excerpt_options;

/* Gives the excerpt as a list of {log_line, text, marked}, and readies the finder for other output. Sets
 * *is_partial if it had no room for some findings. */
wf_value *wf_failure_finder_finish(bool *is_partial, wf_arena *arena, wf_failure_finder *finder,
                                   wf_excerpt_options options);
