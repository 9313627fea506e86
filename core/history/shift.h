/* shift.h: finds where a series of numbers has become markedly worse, and tells that from noise.
 *
 * The latest values are held against the level of those before them. They must all be worse by enough: the
 * fewer they are, the more it takes. They must also be well beyond the series' noise, which is how far it has
 * jumped both up and down between successive values. So a series that only climbs has no noise. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* What the numbers are, which decides how much is marked. */
typedef enum wf_series_kind {
    WF_SERIES_SECONDS, /* a test's times */
    WF_SERIES_PERCENT, /* a share such as coverage, which counts in points */
    WF_SERIES_OTHER
} wf_series_kind;

typedef struct wf_shift {
    double from;    /* the level before it */
    size_t first;   /* the index of the first worse value */
    size_t noticed; /* the index of the value with which it became marked, or became worse again by as much */
} wf_shift;

/* Finds the shift that still holds at the end of the values, and returns whether there is one. They are in
 * the order of time, and higher is worse. Later values do not change when a shift was noticed. */
bool wf_find_shift(wf_shift *out, const double *values, size_t count, wf_series_kind kind);
