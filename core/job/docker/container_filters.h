/* container_filters.h: the filters that make podman create and run a container as Docker would. */
#pragma once

#include "job/docker/relay.h"

/* What the filters keep from one request to the next. */
typedef struct wf_container_filters {
    pthread_mutex_t
        leasing;          /* held while GPUs are leased, so that two containers do not both lease them all */
    pthread_mutex_t lock; /* of `checks` */
    struct wf_health_check *checks;
} wf_container_filters;

#define WF_CONTAINER_FILTERS_INIT                                                                            \
    ((wf_container_filters){PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, NULL})

/* A request to create a container. `config` and `host` are what the engine will get. */
typedef struct wf_creation {
    wf_docker_request *request;
    wf_arena *arena;
    wf_value *config;
    wf_value *host;        /* its HostConfig */
    const wf_value *image; /* as podman describes it */
} wf_creation;

/* create.c */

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
/* The filter of a container's start or restart. From then on, its health is checked until it is removed. */
wf_docker_filter wf_docker_filter_start;
/* Ends the health checks, once no filter runs. */
void wf_health_checks_end(wf_container_filters *filters);
