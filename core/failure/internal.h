/* internal.h: what finder.c gathers from some output, and excerpt.c chooses from. */
#pragma once

#include "failure/finder.h"
#include "failure/formats.h"

enum {
    SHOWN_BYTES = 300,
    LIST_LINES = 48,
    RECENT_LINES = 40 /* the longest tail, and what may follow the verdict */
};

typedef struct line {
    uint64_t number;
    bool is_marked;    /* as the first of a finding */
    bool is_preferred; /* see wf_failure_format */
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
    line_list prelude;
    bool is_partial;
    bool is_explained;     /* by a finding that is more than a suspect or a bare annotation */
    uint64_t explained_at; /* the line at which the last such finding starts */
    line verdict;          /* its number is 0 until there is one */
    size_t recent_count;   /* how many lines have gone through the ring */
    line recent[RECENT_LINES];
} progress;

/* Chooses the lines to show, once no finding is open. */
wf_value *wf_failure_excerpt(wf_arena *arena, const progress *state, wf_excerpt_options options);
