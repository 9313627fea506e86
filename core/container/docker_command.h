/* docker_command.h: one call of the docker or podman program. */
#pragma once

#include "container/box.h"

/* One command line for an engine. `words` starts as NULL. */
typedef struct wf_docker_call {
    wf_arena *arena;
    wf_runtime runtime;
    const wf_value *env;
    const wf_stop *stop;
    const wf_message_sink *messages; /* gets its lines as they come; may be NULL */
    wf_value *words;
} wf_docker_call;

/* Adds arguments, up to a NULL. */
__attribute__((sentinel)) void wf_docker_add(wf_docker_call *call, ...);
/* Runs a call. *out (may be NULL) gets its stdout, trimmed. A status other than 0 is an error, in the
 * engine's words. */
WF_MUST_USE int wf_docker_run(const char **out, const wf_docker_call *call, wf_error *err);

/* The folder that holds the credentials of a pull while it lasts. */
#define WF_LOGINS "/dev/shm"

/* Writes and locks a mark: a file named "CONTAINER.ENGINE", "NETWORK.ENGINE" or "FOLDER.login". If *lock
 * closes before *path is gone, the next run removes what it names. */
WF_MUST_USE int wf_docker_mark(const char **path, int *lock, wf_arena *arena, const wf_container_host *host,
                               const char *name, wf_error *err);
