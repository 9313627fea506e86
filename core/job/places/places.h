/* places.h: where a job runs, and the containers beside it. */
#pragma once

#include "container/forward.h"
#include "container/options.h"
#include "device/inventory.h"
#include "expr/expr.h"
#include "process/child.h"
#include "session/config.h"

struct wf_job_run;
struct wf_session;

/* What a container is for. */
typedef enum wf_role { WF_FOR_JOB, WF_FOR_SERVICE, WF_FOR_ACTION, WF_FOR_FUNCTION } wf_role;

/* It stays in its job's list until the job ends, also once it has been stopped. */
typedef struct wf_container {
    struct wf_container *next; /* an earlier one */
    wf_arena arena;
    wf_role role;
    const char *label; /* for messages: "the service 'redis'" */
    int number;
    wf_container_options options;
    wf_device_set devices; /* its kind is NULL for the job's own */

    wf_runtime runtime;
    wf_image image;
    bool is_built; /* just now, by the engine that runs it */
    const char *layer;
    wf_network network; /* unless it is in the job's or this machine's */
    wf_box *box;
    wf_value *env;       /* that its commands start from */
    const char *workdir; /* or NULL */
    const char *shell;   /* for Lua's scripts */

    /* Of a service. */
    const char *name;
    int control, output;
} wf_container;

typedef struct wf_job_places {
    bool trusted;            /* the job's isolation is "host", so it may mount anything */
    wf_box *box;             /* where its steps run; NULL on the host */
    wf_container *container; /* that the box is, unless it is a sandbox */
    bool stands_for_runner;  /* that container is there by -P */
    const wf_value *env;     /* what its steps inherit */
    const char *tool_path;   /* where the runner's own programs are looked for */
    wf_mounts in_reach;      /* of a box: what `io` and `os` may touch */
    const char *layers;      /* a folder beside the job's own */
    const char *image_id;    /* of its container */
    bool had_other_users;
    wf_value *service_names;

    wf_network network;
    bool has_network; /* its containers join that one */
    bool is_in_network;
    bool has_runtime; /* they all run on this one */
    wf_runtime runtime;
    wf_forwarder forwarder;

    pthread_mutex_t lock;
    wf_container *containers;
} wf_job_places;

/* Who is asking: where lines go, and what ends a wait. */
typedef struct wf_step_ref {
    struct wf_job_run *job;
    int step;
    const wf_stop *stop;
} wf_step_ref;

/* places.c */

/* Sets job->place, even if it then fails to start a service. */
WF_MUST_USE int wf_job_open_places(const wf_step_ref *caller, const wf_scope *scope, wf_error *err);
/* Ends all the job's processes and containers. */
WF_MUST_USE int wf_job_close_places(struct wf_job_run *job, wf_error *err);
/* Removes the layers, or with `keep` all but that of the job's own box. */
WF_MUST_USE int wf_job_clear_layers(struct wf_job_run *job, bool keep, wf_error *err);
/* The image that -P gives one of a `runs-on`'s labels, or NULL. */
const char *wf_image_for_runner(const wf_value *platforms, const wf_value *runs_on);

/* views.c: what a job's boxes see of this machine. */

/* The job's folder, --mount, the tool cache, and what its checkouts and actions borrow. */
void wf_mount_job(wf_mounts *mounts, const struct wf_job_run *job);
void wf_mount_for_sandbox(wf_mounts *mounts, const struct wf_job_run *job);
/* Under --allow docker: the engines' sockets, and in `env` the variables that lead to them. */
void wf_mount_engines(wf_mounts *mounts, wf_value *env, const wf_run_config *config, bool in_image);
/* What the container's wish asks for, as far as the job may have it. */
WF_MUST_USE int wf_mount_volumes(wf_box_spec *spec, const wf_container *container, struct wf_job_run *job,
                                 wf_error *err);

/* containers.c. Any thread. */

wf_container_host wf_container_host_of_run(wf_arena *arena, const wf_run_config *config, const wf_stop *stop);
/* The same with a voice in the asker's log. */
wf_container_host wf_container_host_of_step(wf_arena *arena, const wf_step_ref *caller);
/* NULL when out of memory. */
wf_container *wf_container_new(struct wf_job_run *job, wf_role role, const char *label);
/* Chooses one engine for `first` and, with `all`, the containers before it, and gets their images. */
WF_MUST_USE int wf_containers_prepare(wf_container *first, bool all, const wf_step_ref *caller,
                                      wf_error *err);
WF_MUST_USE int wf_container_start(wf_container *container, const wf_step_ref *caller, wf_error *err);
/* Ends its processes, and removes what it has changed unless it is the job's own. */
WF_MUST_USE int wf_container_stop(wf_container *container, wf_error *err);
void wf_container_free(wf_container *container);

/* engines.c */

/* The engine that --engine names, if any. */
bool wf_named_runtime(wf_runtime *out, const wf_run_config *config);
/* Docker or podman, whichever is named or else answers. */
WF_MUST_USE int wf_find_other_runtime(wf_runtime *out, const wf_run_config *config,
                                      const wf_container_host *host, wf_error *err);

/* services.c */

/* Lines for /etc/hosts that name the job's services. */
const char *wf_service_hosts(wf_arena *arena, const wf_job_places *places);
/* Starts them and waits until they are ready. Gives job.services. */
WF_MUST_USE int wf_start_services(const wf_value **context, const wf_step_ref *caller, wf_error *err);
void wf_log_service_output(wf_container *service, struct wf_job_run *job);

/* node.c */

WF_MUST_USE int wf_mount_nodejs(wf_mounts *mounts, const wf_run_config *config, wf_error *err);

/* device_access.c */

typedef struct wf_device_access {
    wf_mounts *mounts;
    wf_value *env;
    wf_value *libraries; /* folders; NULL for a sandbox, which has the machine's */
} wf_device_access;

WF_MUST_USE int wf_add_device_access(const wf_device_access *access, struct wf_session *session,
                                     const wf_device_set *held, wf_error *err);
