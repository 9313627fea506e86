/* place.h: somewhere to run commands and to read and write files. */
#pragma once

#include "base/file.h"
#include "base/stop.h"

typedef struct wf_command {
    const char *const *argv;
    const char *const *env; /* NAME=VALUE */
    const char *cwd;
    const char *search_path; /* where to look for argv[0] */
} wf_command;

typedef struct wf_place wf_place;

struct wf_place {
    wf_fs fs;
    /* Starts a command on the given stdin, stdout and stderr. *control speaks protocol.h. Any thread. */
    int (*spawn)(int *control, wf_place *place, const wf_command *command, const int fds[3], wf_error *err);
    /* Ends every process that was started here, however it detached, and frees the place. Fails if some
     * could not be ended. */
    int (*close)(wf_place *place, wf_error *err);
    atomic_int root; /* the process that all its commands descend from; 0 before the first */
};

/* Idle supervisors, kept so that one can serve job after job. Initialise with WF_SUPERVISORS_INIT. */
typedef struct wf_supervisors {
    pthread_mutex_t lock;
    struct wf_supervisor *idle;
} wf_supervisors;

#define WF_SUPERVISORS_INIT ((wf_supervisors){.lock = PTHREAD_MUTEX_INITIALIZER})
void wf_supervisors_free(wf_supervisors *supervisors);

/* This machine, as it is. The supervisor is taken at the first command. */
WF_MUST_USE int wf_host_open(wf_place **out, wf_supervisors *supervisors, wf_error *err);
