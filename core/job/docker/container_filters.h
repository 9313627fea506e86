/* container_filters.h: the filters that make podman create and run a container as Docker would. */
#pragma once

#include "job/docker/relay.h"

/* What the filters keep from one request to the next. */
typedef struct wf_container_filters {
    pthread_mutex_t
        leasing;          /* held while GPUs are leased, so that two containers do not both lease them all */
    atomic_uint warned;   /* a bit for each limit that was said not to be applied */
    pthread_mutex_t lock; /* of the rest */
    struct wf_health_check *checks;
    wf_arena arena;
    wf_value *failures; /* a container's id -> why its next start fails, or null */
} wf_container_filters;

#define WF_CONTAINER_FILTERS_INIT                                                                            \
    ((wf_container_filters){.leasing = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER})

/* The container that a request's path names. */
typedef struct wf_named_container {
    wf_docker_request *request;
    const char *id;              /* 64 hexadecimal digits; NULL if there is no such container */
    const wf_value *description; /* podman's */
} wf_named_container;

/* A request to create a container. `config` and `host` are what the engine will get. */
typedef struct wf_creation {
    wf_docker_request *request;
    wf_arena *arena;
    wf_value *config;
    wf_value *host;        /* its HostConfig */
    const wf_value *image; /* as podman describes it */
} wf_creation;

/* create.c */

/* Gives podman's description of one of the "images" or "containers". */
WF_MUST_USE int wf_docker_describe(const wf_value **out, const wf_docker_request *request, const char *kind,
                                   const char *name, wf_error *err);
/* Gives a list in the request's `config` or `host` that can grow. */
wf_value *wf_creation_edit_list(const wf_creation *creation, wf_value *object, const char *key);
/* Mounts paths of the job's in the container, except where the request mounts something already. */
void wf_creation_add_binds(const wf_creation *creation, const wf_mounts *binds);
/* The filter of POST /containers/create. */
wf_docker_filter wf_docker_filter_create;
/* The filter of POST /containers/ID/exec. */
wf_docker_filter wf_docker_filter_exec;

/* device_requests.c */

/* Gives a container the leased devices that it asks for, with their driver and variables. */
WF_MUST_USE int wf_creation_add_devices(const wf_creation *creation, wf_error *err);

/* health_checks.c */

/* Completes a container's health check, in a form that podman reads rightly. */
void wf_creation_mend_health_check(const wf_creation *creation);
/* Checks the health of a container that is about to start, until it is removed. */
WF_MUST_USE int wf_health_checks_add(const wf_named_container *container, wf_error *err);
/* Ends the health checks, once no filter runs. */
void wf_health_checks_end(wf_container_filters *filters);

/* start.c */

/* Finds the container of a request to /containers/NAME/ACTION. */
WF_MUST_USE int wf_named_container_find(wf_named_container *out, wf_docker_request *request, wf_error *err);
/* The filters of POST /containers/NAME/attach, of start, and of stop and restart. */
wf_docker_filter wf_docker_filter_attach, wf_docker_filter_start, wf_docker_filter_stop;

/* wait.c */

/* The filter of POST /containers/NAME/wait. */
wf_docker_filter wf_docker_filter_wait;

/* secrets.c */

/* Notes whether a request to create a container, or a command in one, holds a secret. */
wf_docker_filter wf_docker_filter_secrets;

/* requirements.c */

/* Warns at the first new network if its containers will not find each other by name. */
wf_docker_filter wf_docker_filter_network;

/* listing.c */

/* The filter of GET /containers/json. */
wf_docker_filter wf_docker_filter_list;

/* archive.c */

/* The filter of GET /containers/NAME/archive. */
wf_docker_filter wf_docker_filter_archive;
