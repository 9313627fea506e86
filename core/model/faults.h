/* faults.h: the errors and warnings found while loading, gathered so that one pass reports them all. */
#pragma once

#include "base/value.h"

typedef struct wf_faults {
    wf_arena *arena;
    wf_value *list; /* of {file, line, column, severity, message} */
    size_t errors;
} wf_faults;

/* A repeat, as an alias makes, is dropped; so is everything past the first 200. */
WF_PRINTF(3, 4) void wf_fault(wf_faults *faults, wf_pos pos, const char *format, ...);
WF_PRINTF(3, 4) void wf_fault_warn(wf_faults *faults, wf_pos pos, const char *format, ...);
/* Orders the list by file and position. */
void wf_faults_sort(wf_faults *faults);
/* Fails with the errors as its message, if there are any. */
WF_MUST_USE int wf_faults_check(const wf_faults *faults, wf_error *err);
wf_pos wf_fault_pos(const wf_value *fault);

wf_pos wf_pos_of(const wf_value *value);
/* Where an entry's key was written. */
wf_pos wf_key_pos(const wf_entry *entry);
