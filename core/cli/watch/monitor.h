/* monitor.h: decides when the next run is due, and cancels the one that is then outdated.
 *
 * It has a thread of its own, since the main one may be held up in a fetch or in a Lua file's top level. That
 * thread waits for a burst of events to end, takes a snapshot, and compares it with the inputs that the
 * latest run really had. The functions here are for the main thread. */
#pragma once

#include "cli/cli.h"

typedef struct monitor monitor;

typedef struct due_run {
    const char *changes;    /* words for what has changed; "" for the first run */
    const wf_value *source; /* as in wf_private_options, if the monitor's snapshot still holds; or NULL */
} due_run;

/* Starts watching for the runs of `path`. The arguments must last as long as the monitor, and must not
 * change. The first run is due at once. Free *out also after a failure. */
WF_MUST_USE int monitor_start(monitor **out, const cli *c, const char *path, const wf_options *options,
                              wf_error *err);
void monitor_free(monitor *m);

/* Gives a descriptor that is readable when it is time for monitor_begin_run. */
int monitor_fd(const monitor *m);
/* Begins a run if one is due, and otherwise zeroes *out. Fails if the watching cannot go on. */
WF_MUST_USE int monitor_begin_run(due_run *out, wf_arena *arena, monitor *m, wf_error *err);
/* Gives the monitor a copy of the inputs (inputs.h) that the run which has begun has read so far. `run` is
 * what a change cancels from now on: it must be replaced by NULL before it is freed. */
void monitor_set_inputs(monitor *m, const wf_value *inputs, wf_run *run);
/* Tells whether the run that has begun is outdated. */
bool monitor_is_outdated(monitor *m);
