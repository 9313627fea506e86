/* options.h: what is asked of a container, and `docker create`'s flags as a way to ask. */
#pragma once

#include "container/mounts.h"
#include "image/images.h"
#include "process/cgroup.h"

/* A container's health check, from the --health- flags. */
typedef struct wf_health {
    const char *command;
    bool disabled;
    double interval, timeout, start_period, retries; /* milliseconds; 0 for the image's or the default */
} wf_health;

/* What a workflow asks of one container. */
typedef struct wf_container_options {
    wf_arena *arena;
    wf_image_options image;
    wf_value *env;
    wf_mounts volumes; /* a source that is no absolute path names a volume */
    wf_value *ports, *hosts, *aliases, *groups;
    const char *user, *workdir, *hostname, *network, *gpus;
    const char *name; /* one of the aliases too */
    wf_value *labels;
    const wf_value *entrypoint, *command; /* NULL for the image's */
    uint64_t shm_size;                    /* 0 for half the memory */
    wf_health health;
    wf_limits limits;
    uint64_t memory_and_swap; /* as given: 0 for the default, UINT64_MAX for no limit */

    /* Flags as lists of words, for Docker and podman. */
    wf_value *hints;        /* the built-in engine needs none of them */
    wf_value *restrictions; /* it does not enforce these */
    wf_value *privileges;   /* they ask for power over the machine, and the container runs without them too */
    wf_value *unknown;      /* it cannot serve these, and they may reach beyond the container */
    bool had_single_quotes;
} wf_container_options;

wf_container_options wf_container_options_new(wf_arena *arena);
/* Adds the flags in `text`, a container's `options`. */
WF_MUST_USE int wf_container_options_parse(wf_container_options *options, const char *text, wf_error *err);
/* Adds the volume "SOURCE:TARGET[:ro]". A path alone needs no mount. */
WF_MUST_USE int wf_container_options_add_volume(wf_container_options *options, const char *text,
                                                wf_error *err);
/* Sets the size of /dev/shm from a text such as "64m" or "2g", in powers of 1024. */
WF_MUST_USE int wf_container_options_set_shm_size(wf_container_options *options, const char *text,
                                                  wf_error *err);
/* Lists the entrypoint and the command, with the image's where the options have none. */
const wf_value *wf_container_arguments(const wf_container_options *options, const wf_image *image);
/* Lists the flags that Docker or podman is to get for the limits and the lists of words. */
const wf_value *wf_container_engine_flags(const wf_container_options *options, bool with_privileges);
