/* docker_command.h: one call of the docker or podman program. */
#pragma once

#include "container/box.h"

typedef struct wf_docker_call {
    wf_arena *arena;
    wf_runtime runtime;
    const wf_value *env;
    const wf_stop *stop;
    const wf_message_sink *messages; /* hears its lines as they come; may be NULL */
    wf_value *words;
} wf_docker_call;

/* Adds arguments, up to a NULL. */
__attribute__((sentinel)) void wf_docker_add(wf_docker_call *call, ...);
/* *out (may be NULL) gets its stdout, trimmed. A status other than 0 is an error, in the engine's words. */
WF_MUST_USE int wf_docker_run(const char **out, const wf_docker_call *call, wf_error *err);

/* Where the credentials of a pull are meanwhile. */
#define WF_LOGINS "/dev/shm"

/* Notes "CONTAINER.ENGINE" or "FOLDER.login" for the next run to remove, should *lock close before *path is
 * gone. */
WF_MUST_USE int wf_docker_mark(const char **path, int *lock, wf_arena *arena, const wf_container_host *host,
                               const char *name, wf_error *err);
