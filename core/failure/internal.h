/* internal.h: what finder.c gathers from some output, findings.c keeps, and excerpt.c chooses from. */
#pragma once

#include "failure/finder.h"
#include "failure/formats.h"

enum {
    SHOWN_BYTES = 300,
    LIST_LINES = 64,
    GROWN_LINES = 20, /* of a message that grows */
    RECENT_LINES = 40 /* the longest tail, and what may follow the verdict */
};

typedef struct line {
    uint64_t number;
    bool is_marked;    /* as the first of a finding */
    bool is_preferred; /* see wf_failure_format */
    bool is_complaint; /* see wf_complaint_pattern; set only when the output has ended */
    size_t message;    /* of a marked line: how many lines of its finding follow it */
    size_t spare;      /* how many of those give way to other findings */
    size_t length;
    char text[SHOWN_BYTES + 1]; /* the last byte only tells that the line goes on */
} line;

typedef struct line_list {
    size_t count;
    line lines[LIST_LINES];
} line_list;

/* The finding whose lines are being read. */
typedef struct finding {
    const wf_failure_format *format; /* NULL if there is none */
    wf_finding_kind kind;
    size_t head;         /* how many of its lines come before its message */
    bool is_confirmed;   /* see wf_failure_format */
    size_t label_length; /* of the label that each of its lines has */
    char label[SHOWN_BYTES];
    line_list list;
} finding;

/* What is known of the output so far. */
typedef struct progress {
    finding open;
    line_list found[WF_FOUND_SUSPECT + 1];
    size_t last_at[WF_FOUND_SUSPECT]; /* where in `found` the one finding past the budget starts, or 0 */
    line_list prelude;
    wf_prelude_tool prelude_tool;
    bool is_partial;
    bool is_explained;     /* by a finding that is sure to be a failure */
    uint64_t explained_at; /* the line at which the last such finding starts */
    line verdict;          /* its number is 0 until there is one */
    size_t recent_count;   /* how many lines have gone through the ring */
    line recent[RECENT_LINES];
} progress;

/* findings.c */

/* Opens a finding at a line. One that the open finding wraps joins that, in place of its message. */
void wf_finding_start(progress *state, const wf_failure_format *format, const line *first, wf_span label);
void wf_finding_add(finding *open, line added, bool is_preferred);
/* Ends the open finding, if any, and keeps what there is room for. */
void wf_finding_end(progress *state);
/* Keeps a line of an annotation. It may be part of a finding too, and is then shown once. */
void wf_findings_add_annotation(progress *state, const line *current, wf_line_role role);
/* Drops the failed test whose first line has this name in single quotes. */
void wf_findings_withdraw(progress *state, wf_span name);
void wf_findings_forget(progress *state);

/* excerpt.c */

/* Chooses the lines to show, once no finding is open. */
wf_value *wf_failure_excerpt(wf_arena *arena, const progress *state, wf_excerpt_options options);
