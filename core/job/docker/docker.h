/* docker.h: the main header of core/job/docker, which gives a sandboxed job a Docker engine of its own.
 *
 * The engine is podman's Docker-compatible service, run rootless in the engine's box
 * (container/engine_box.h). It starts at the first request. The relay is what listens on the job's
 * /var/run/docker.sock. It passes each request on to the engine, after the filters have done what podman does
 * not: they get images through wfrun's store, and give containers the job's devices.
 *
 *   engine.c             starts and ends the engine
 *   requirements.c       what the engine needs of this machine
 *   settings.h           podman's configuration
 *   builders.h           tells Docker's client who builds images
 *   secrets.c            keeps containers' secrets out of a kept job
 *   api.c                wfrun's own calls of the engine's API
 *   relay.h              the job's socket, and one request on it
 *   request.h            serves one request, with request_syntax.h to read it and duplex.h to pass it on
 *   filters.c            which filter gets which request
 *   container_filters.h  the filters for containers: devices, health checks, and what podman does otherwise
 *   image_filters.h      the filters for pull, build, push and rmi
 *   images.h             gives the engine its images, through wfrun's store
 *   own_containers.h     services and container actions in the engine
 *
 * The last four list their own files. */
#pragma once

#include "container/box.h"
#include "job/docker/images.h"

struct wf_job_run;
struct wf_step_ref;
struct wf_step_run;

/* In the job, and in the engine's box: where the relay listens. */
#define WF_DOCKER_SOCKET "/run/docker.sock"
/* The job's address as its containers see it, which is where they would find a hosted runner. */
#define WF_DOCKER_GATEWAY "172.17.0.1"

/* A job's engine. Initialise it with WF_JOB_DOCKER_INIT. */
typedef struct wf_job_docker {
    struct wf_relay *relay;

    pthread_mutex_t lock;
    wf_arena arena;
    bool is_running;
    wf_error failure; /* why it could not start */
    int service;      /* the control socket of podman's command */
    int socket_file;  /* of podman's socket, which has no name */

    /* Set once it runs, and constant from then on. */
    wf_box *box;                    /* sees the job's files at the job's paths. Its commands run as root */
    const wf_value *env;            /* for running podman in that box */
    const char *folder;             /* on this machine: the engine's, in the job's layer */
    bool has_many_ids;              /* or else its containers have only root, which is `runner` */
    struct wf_podman_store *images; /* wfrun's images, as the engine sees them */

    wf_image_ledger ledger;
    bool holds_secret; /* a container was given one; under the lock */
    atomic_bool has_warned_of_names;
} wf_job_docker;

#define WF_JOB_DOCKER_INIT                                                                                   \
    ((wf_job_docker){.lock = PTHREAD_MUTEX_INITIALIZER,                                                      \
                     .ledger.lock = PTHREAD_MUTEX_INITIALIZER,                                               \
                     .service = -1,                                                                          \
                     .socket_file = -1})

/* engine.c */

/* Says whether a job gets an engine of its own. Its `container` must have been read. */
bool wf_job_docker_applies(const struct wf_job_run *job);
/* Adds to the mounts of a job's sandbox what hides a `docker` that would not reach the engine. */
WF_MUST_USE int wf_job_docker_cover_client(wf_mounts *mounts, const struct wf_job_run *job, wf_error *err);
/* Makes the socket in a job's sandbox, which has just opened. */
WF_MUST_USE int wf_job_docker_offer(struct wf_job_run *job, wf_error *err);
/* Starts the engine unless it runs. A failure names the cause and what mends it. Any thread. */
WF_MUST_USE int wf_job_docker_start(struct wf_job_run *job, wf_error *err);
/* Ends the relay and its threads, which use the job's forwarder and leases. The engine runs on. */
void wf_job_docker_withdraw(struct wf_job_run *job);
/* Ends the engine and all its containers. Call it after that, and before the sandbox is stopped. */
WF_MUST_USE int wf_job_docker_close(struct wf_job_run *job, wf_error *err);

/* requirements.c. A failure is the cause, a semicolon, and what mends it. `env` is what steps inherit. */

/* Fails unless `files` has a client on the PATH that would reach the engine. *program is what `docker` is
 * there, or NULL with WF_ENOTFOUND. Any other failure is WF_EINVAL. */
WF_MUST_USE int wf_job_docker_check_client(const char **program, wf_arena *arena, const wf_fs *files,
                                           const wf_value *env, wf_error *err);
/* Fails if this machine lacks a program that the engine needs, or if its data cannot be below `folder`. */
WF_MUST_USE int wf_job_docker_check(const wf_value *env, const char *folder, wf_error *err);
/* Fails if the containers of a network could not find each other by name. */
WF_MUST_USE int wf_job_docker_check_names(const wf_value *env, wf_error *err);

/* pushes.c */

/* Turns the `push` of a step that uses docker/build-push-action off, unless --publish sends it or it stays on
 * the job's loopback. BuildKit pushes by itself, so the relay cannot hold that. */
void wf_docker_hold_action_push(struct wf_step_run *run);

/* secrets.c */

/* Removes all containers and what the engine has stored of them, if one was given a secret: the engine's
 * folder may be kept. If that fails, the folder stays marked for wf_remove_engine_with_secrets. */
void wf_docker_forget_secrets(struct wf_job_run *job);

/* api.c. The engine must run. Any thread. */

/* The start of the paths of podman's own API. */
#define WF_LIBPOD "/v4.0.0/libpod"

/* Says whether the engine has given the whole id of a container or an image, which is then safe in a path. */
bool wf_is_engine_id(const char *text);
/* Makes a blocking connection to the engine itself. No filter sees what is sent there. */
WF_MUST_USE int wf_job_docker_connect(int *out, struct wf_job_run *job, wf_error *err);

/* One call of the engine's API. */
typedef struct wf_docker_api_call {
    const char *method;
    const char *target;   /* encoded, as in "/containers/json?all=1" */
    const wf_value *body; /* may be NULL */
    const wf_stop *stop;
    bool is_filtered; /* it goes through the relay, as the job's own calls do */
} wf_docker_api_call;

/* Makes a call, and gives the answer in *out (may be NULL): its JSON, or else its text. A status from 400 on
 * is an error in the engine's words, and 404 is WF_ENOTFOUND. */
WF_MUST_USE int wf_job_docker_call(const wf_value **out, wf_arena *arena, struct wf_job_run *job,
                                   const wf_docker_api_call *call, wf_error *err);
