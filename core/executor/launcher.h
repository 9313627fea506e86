/* launcher.h: a client such as srun, which starts a program on a node and carries its input and output.
 *
 * It runs under no supervisor: if we are killed it must outlive us, so that the program on the node reads the
 * end of its input and can clean up. Until that program has spoken there is nothing to clean up, and a
 * launcher might wait in a queue for days. So until then, our end makes a watchdog send it SIGTERM, and go on
 * doing so: srun overlooks one that comes while it submits. */
#pragma once

#include "process/place.h"

/* A running launcher, or a watchdog, with our ends of its streams. */
typedef struct wf_launcher {
    int pid;
    int input;          /* a socket */
    int output, errors; /* pipes, for wf_pipe_read */
    int watchdog;       /* its watchdog's input, not owned; -1 once it is released */
} wf_launcher;

#define WF_NO_LAUNCHER ((wf_launcher){.input = -1, .output = -1, .errors = -1, .watchdog = -1})

/* Starts a watchdog, which serves any number of launchers, on any thread. End it with wf_launcher_end, after
 * them. */
WF_MUST_USE int wf_watchdog_start(wf_launcher *out, wf_error *err);
/* Starts a launcher under a watchdog. `words` is a list that starts with a path. */
WF_MUST_USE int wf_launcher_start(wf_launcher *out, const wf_launcher *watchdog, const wf_value *words,
                                  const char *const *env, wf_error *err);
/* Takes a launcher from its watchdog, so that it outlives us. Call it once it has spoken, before writing any
 * input. */
void wf_launcher_release(wf_launcher *launcher);
void wf_launcher_signal(const wf_launcher *launcher, int number);
/* Reaps a launcher; one that has not closed its output is killed first. Returns the signal that ended it, or
 * 0. */
int wf_launcher_end(wf_launcher *launcher);
