/* stub.h: stand-ins for the actions, steps and jobs that cannot work locally. */
#pragma once

#include "schedule/schedule.h"

#include <stdatomic.h>

/* What runs in place of whatever matches a pattern. */
typedef struct wf_stub {
    const char *pattern;
    const wf_value *outputs; /* strings */
    const wf_value *run;     /* a script, or NULL */
    bool from_flag;
    atomic_bool used;
} wf_stub;

typedef struct wf_stubs {
    wf_stub *items;
    size_t count;
    const char *lone_workflow; /* the id of the one workflow that an event has started, or NULL */
} wf_stubs;

/* Makes a run's stubs. `defined` maps patterns to {outputs, run}; `patterns` lists further ones, with
 * neither. */
wf_stubs wf_stubs_make(wf_arena *arena, const wf_value *defined, const wf_value *patterns);
/* Gives the first stub that matches a cell's job, and marks it as used; or NULL. Any thread. */
const wf_stub *wf_stub_for_job(const wf_stubs *stubs, const wf_cell *cell);
/* Gives the first stub that matches a step, and marks it as used; or NULL. Any thread. */
const wf_stub *wf_stub_for_step(const wf_stubs *stubs, const wf_cell *cell, const wf_step *step);
