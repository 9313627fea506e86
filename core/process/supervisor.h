/* supervisor.h: the library's side of protocol.h. One thread at a time for each supervisor. */
#pragma once

#include "process/place.h"
#include "process/protocol.h"

/* The library's connection to one running supervisor. */
typedef struct wf_supervisor {
    int socket;
    pid_t child;  /* the process that we started and must reap; 0 if an engine started it */
    pid_t server; /* the one that answers, which differs inside a process namespace */
} wf_supervisor;

#define WF_NO_SUPERVISOR ((wf_supervisor){.socket = -1})
#define WF_AUTO_SUPERVISOR __attribute__((cleanup(wf_supervisor_end)))

/* Gives the supervisor's executable. With the path of a socket as its argument, that program connects there
 * for its requests. */
wf_span wf_supervisor_program(void);

/* Starts a program as our own child, without variables or output, and in a session of its own, out of reach
 * of the terminal's signals. The caller must reap it. Returns 0 or an errno. */
int wf_spawn_detached(pid_t *pid, const char *path, const char *const *argv, int input);

WF_MUST_USE int wf_supervisor_start(wf_supervisor *out, wf_error *err);
/* Ends a supervisor with all its commands, and sets it to WF_NO_SUPERVISOR, which it also accepts. It leaves
 * errno as it is. */
void wf_supervisor_end(wf_supervisor *supervisor);
bool wf_supervisor_is_gone(const wf_supervisor *supervisor);

/* Starts a command on the given stdin, stdout and stderr. *control speaks protocol.h. */
WF_MUST_USE int wf_supervisor_spawn(int *control, wf_supervisor *supervisor, const wf_command *command,
                                    const int fds[3], wf_error *err);
/* Names the folder of a job's scripts, for it to empty as protocol.h says. It does not wait for the
 * supervisor. */
WF_MUST_USE int wf_supervisor_guard_scripts(wf_supervisor *supervisor, const char *folder, wf_script_use use,
                                            wf_error *err);
/* Ends a supervisor's commands and their descendants. */
WF_MUST_USE int wf_supervisor_sweep(wf_supervisor *supervisor, wf_error *err);

/* Appends a setup op to a list. The strings may be NULL. */
void wf_setup_op_add(wf_buf *ops, wf_setup_op op, const char *a, const char *b);
/* Has a supervisor do a list of setup ops, up to the first that fails. `passed` is a descriptor for them, or
 * -1. `out` takes the descriptor that they pass back, and is NULL if they pass none. A failure leaves its
 * cause in errno: EUSERS, and not the kernel's ENOSPC, if no more user namespaces are allowed. */
WF_MUST_USE int wf_supervisor_do(int *out, wf_supervisor *supervisor, const wf_buf *ops, int passed,
                                 wf_error *err);
/* Has a supervisor do one setup op, as wf_supervisor_do does a list. */
WF_MUST_USE int wf_supervisor_do_one(int *out, wf_supervisor *supervisor, wf_setup_op op, const char *a,
                                     int passed, wf_error *err);
/* Has a supervisor do a setup op that fails only if it is gone, which its next command reports. */
void wf_supervisor_try(wf_supervisor *supervisor, wf_setup_op_kind kind, int passed);
