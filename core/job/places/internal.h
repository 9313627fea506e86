/* internal.h: core/job/places opens the place where a job's steps run, and the containers beside it.
 *
 * A place is this machine, a sandbox or a container; the last two are boxes. A box's layer is the folder that
 * takes its writes. A runtime is what --engine chooses: the built-in engine, Docker or podman. A lease is the
 * right to some devices. Services and actions may run in the job's own engine instead
 * (docker/own_containers.h).
 *
 *   places.c               reads `container` and `services`, and opens and closes a job's places
 *   sandbox.c              opens a job's sandbox
 *   runtime.c, runtime.h   chooses the runtime and gets the images
 *   containers.c           starts and stops one container
 *   container_spec.c       the variables, mounts and devices of a container
 *   limits.c, limits.h     holds a container to its --memory and --cpus
 *   function_containers.c  ctx:container
 *   mounts.c               what a box sees of this machine
 *   networks.c             which network each box is in, and the names that it knows there
 *   tool_cache.h           what a job sees as RUNNER_TOOL_CACHE, and which of its downloads are kept
 *   packages.h             the packages that apt has downloaded in a sandbox
 *   lasting_caches.h       the caches of compilers and package managers that a job has again in its next run
 *   volumes.c              the volumes that a container asks for
 *   user_files.h           the toolchains and grants that a box shows; it lists the files about them
 *   host_ports.c           the ports of this machine's loopback that a job may reach
 *   services.c             starts the services, and forwards their ports
 *   service_health.c       waits until a service is ready
 *   devices.c, devices.h   the devices that a job needs before it starts
 *   leases.c               the devices that a job's functions take
 *   device_access.c        the files, libraries and variables that a box needs for its devices */
#pragma once

#include "container/docker_network.h"
#include "container/forward.h"
#include "container/options.h"
#include "job/places/devices.h"
#include "job/places/lasting_caches.h"
#include "job/places/limits.h"
#include "job/places/packages.h"
#include "job/places/runtime.h"
#include "job/places/tool_cache.h"
#include "job/places/user_files.h"
#include "job/step_api.h"

struct wf_job_run;

/* What a container is for. */
typedef enum wf_role { WF_FOR_JOB, WF_FOR_SERVICE, WF_FOR_ACTION, WF_FOR_FUNCTION } wf_role;

/* One of a job's containers. It stays in the job's list until the job ends, also once it has been stopped. */
struct wf_container {
    struct wf_container *next; /* an earlier one */
    struct wf_job_run *job;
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
    wf_network *in_network; /* its own, the job's, that of the job's container, or NULL for this machine's */
    wf_network network;     /* its own */
    wf_forwarder forwarder; /* for the host ports of a step's container that has its own network */
    wf_box *box;
    wf_limiter limiter;
    wf_value *env;       /* that its commands start from */
    const char *workdir; /* or NULL */
    const char *shell;   /* for Lua's scripts */

    /* Of one in the job's own engine. Its runtime is the built-in one, whose store has its image. */
    bool in_job_engine;
    const char *engine_id;        /* NULL until it is created */
    int engine_pid;               /* of a service's first process, as the engine's box sees it */
    const wf_value *engine_ports; /* of a service: "80/tcp" -> [{HostIp, HostPort}] */
    wf_box *name_box; /* of a service: in `network`, from where the ports of its name are forwarded */

    /* Of a service. */
    const char *name;
    int control, output;
    wf_value *tcp_ports; /* numbers; it is ready once it listens on one */
};

/* Where a job's steps run, and all its containers. */
typedef struct wf_job_places {
    bool trusted;            /* the job's isolation is "host", so it may mount anything */
    wf_box *box;             /* where its steps run; NULL on the host */
    wf_container *container; /* that the box is, unless it is a sandbox */
    bool stands_for_runner;  /* that container is there by -P */
    const wf_value *env;     /* what its steps inherit */
    const char *tool_path;   /* where the runner's own programs are looked for */
    wf_mounts box_mounts;    /* which are all that `io` and `os` may touch in a box */
    const char *layers;      /* a folder beside the job's own */
    const char *image_id;    /* of its container */
    bool had_other_users;
    wf_tool_cache tools;
    wf_lasting_caches caches;

    wf_network network;
    wf_docker_network engine_network; /* of services that Docker or podman runs */
    const char *services_network;     /* its name, if they run in the job's own engine */
    atomic_bool has_said_no_way_out;
    bool has_runtime; /* its containers all run on `runtime` */
    wf_runtime runtime;
    wf_forwarder forwarder;

    pthread_mutex_t lock;
    wf_container *containers; /* latest first */
} wf_job_places;

/* The leases that a job's functions have taken. */
typedef struct wf_job_leases {
    pthread_mutex_t lock;
    struct wf_held_lease *held;
    size_t serial; /* of the latest */
} wf_job_leases;

/* The step for which something is done: where lines are logged, and what ends a wait. */
typedef struct wf_step_ref {
    struct wf_job_run *job;
    int step; /* its number, or 0 for the job itself */
    const wf_stop *stop;
} wf_step_ref;

/* places.c */

/* Opens the job's place and starts its services. Sets job->place, even if a service then fails to start. */
WF_MUST_USE int wf_job_open_places(const wf_step_ref *caller, const wf_scope *scope, wf_error *err);
/* Ends all the job's processes and containers. */
WF_MUST_USE int wf_job_close_places(struct wf_job_run *job, wf_error *err);
/* Removes the layers, or with `keep` all but that of the job's own box. */
WF_MUST_USE int wf_job_clear_layers(struct wf_job_run *job, bool keep, wf_error *err);

/* sandbox.c */

/* Opens the job's sandbox, and sets the places' box and variables. */
WF_MUST_USE int wf_job_open_sandbox(const wf_step_ref *caller, const wf_scope *scope, wf_error *err);

/* runtime.c. Any thread. */

/* Gives the run's container host, with its messages going to the caller's log. */
wf_container_host wf_container_host_of_step(wf_arena *arena, const wf_step_ref *caller);
/* Chooses one runtime for `first` and, with `all`, the containers before it, and gets their images. */
WF_MUST_USE int wf_containers_prepare(wf_container *first, bool all, const wf_step_ref *caller,
                                      wf_error *err);
/* Warns of the options of a container that has its runtime, where they will not do what they say. */
void wf_container_mention_options(const wf_container *container);
/* Returns whether a container that has its runtime gets what --privileged and its like ask for. */
bool wf_container_gets_privileges(const wf_container *container, const struct wf_job_run *job);

/* containers.c and container_spec.c. Any thread. step_api.h has wf_container_stop. */

/* Adds a container to the job's list. NULL when out of memory. */
wf_container *wf_container_new(struct wf_job_run *job, wf_role role, const char *label);
/* Describes the box for a container, and sets the container's variables and devices. For one in the job's
 * engine, the mounts' sources are paths of the job's. */
WF_MUST_USE int wf_container_describe(wf_box_spec *spec, wf_container *container, const wf_step_ref *caller,
                                      wf_error *err);
/* Opens the box of a container that has its image, and runs no command in it. A service in the job's engine
 * has no box, and starts its command at once. */
WF_MUST_USE int wf_container_start(wf_container *container, const wf_step_ref *caller, wf_error *err);
void wf_container_free(wf_container *container);

/* mounts.c */

/* Mounts the job's folder, and those that stand in for actions' repositories. */
WF_MUST_USE int wf_mount_job(wf_mounts *mounts, const struct wf_job_run *job, wf_error *err);
/* Mounts the engines' sockets under --allow docker, and sets in `env` the variables that lead to them. */
void wf_mount_engines(wf_mounts *mounts, wf_value *env, const wf_run_config *config, bool in_image);

/* volumes.c */

/* Mounts the volumes that a container's options ask for, as far as the job may have them. */
WF_MUST_USE int wf_mount_volumes(wf_box_spec *spec, const wf_container *container, struct wf_job_run *job,
                                 wf_error *err);

/* networks.c */

/* Chooses the networks of the job's container and services, once their runtime is known. */
WF_MUST_USE int wf_job_open_network(const wf_step_ref *caller, wf_error *err);
/* Sets the network and the host names in the description of a container, or with NULL of the sandbox. */
WF_MUST_USE int wf_give_network(wf_box_spec *spec, wf_container *container, const wf_step_ref *caller,
                                wf_error *err);
/* Completes the network of a container whose box has just opened. */
WF_MUST_USE int wf_container_finish_network(wf_container *container, const wf_step_ref *caller,
                                            wf_error *err);
/* Tells the job's container and its services each other's addresses, once all their boxes are open. */
WF_MUST_USE int wf_introduce_services(wf_job_places *places, wf_error *err);
/* Starts to forward the job's ports, and waits for its way out. */
WF_MUST_USE int wf_job_finish_network(const wf_step_ref *caller, wf_error *err);
bool wf_shares_steps_network(const wf_job_places *places, const wf_container *container);
/* Gives the address on the sandbox's loopback that stands for a service of Docker's or podman's, or NULL. */
const char *wf_loopback_alias(wf_arena *arena, const wf_job_places *places, const wf_container *service);
/* Opens the `name_box` of a service in the job's engine, unless it has no address of its own. */
WF_MUST_USE int wf_service_open_name_box(wf_container *service, const wf_step_ref *caller, wf_error *err);
/* Ends the job's network, after its boxes. */
void wf_job_close_network(struct wf_job_run *job);

/* host_ports.c */

/* Forwards the ports that the user grants, and those of their proxy, from a box's loopback to this machine's.
 * `arena` must outlast the forwarder. */
WF_MUST_USE int wf_forward_host_ports(wf_forwarder *forwarder, wf_arena *arena, wf_box *box,
                                      const wf_step_ref *caller, wf_error *err);

/* services.c and service_health.c */

/* Gives the first service in a list of containers, or NULL. */
wf_container *wf_next_service(wf_container *from);
/* NOLINTBEGIN(bugprone-macro-parentheses): `service` is the name of a variable. */
#define WF_EACH_SERVICE(service, places)                                                                     \
    for (wf_container *service = wf_next_service((places)->containers); service;                             \
         service = wf_next_service(service->next))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Starts the job's services and waits until they are ready. Gives the job.services context. */
WF_MUST_USE int wf_start_services(const wf_value **context, const wf_step_ref *caller, wf_error *err);
/* Makes a command that runs in a service's container. */
wf_command wf_service_command(wf_container *service, const wf_value *words);
/* Waits until a service that started at `began` is ready. */
WF_MUST_USE int wf_service_await(wf_container *service, int64_t began, const wf_step_ref *caller,
                                 wf_error *err);
/* Copies all that a service has printed to the job's log. */
void wf_log_service_output(wf_container *service, struct wf_job_run *job);

/* devices.c */

/* Sets wanted->count from a request. Too few devices is WF_ENOTFOUND, with `owner` in the message. */
WF_MUST_USE int wf_device_request_read_count(wf_device_request *wanted, const wf_value *request,
                                             const char *owner, wf_error *err);

/* leases.c. Any thread. */

/* Waits for devices for the caller's step. The result is as for wf_step_lease. */
WF_MUST_USE int wf_job_lease(const wf_value **out, wf_arena *arena, const wf_step_ref *caller,
                             const wf_lease_options *options, wf_error *err);
/* Makes all that the job holds now last until the place's processes are gone, even if wfrun is killed. */
void wf_job_pin_leases(struct wf_job_run *job, wf_place *place);
/* Lists all the devices that the job holds now: kind -> ids. */
const wf_value *wf_job_devices(wf_arena *arena, struct wf_job_run *job);
/* Releases the leases with this serial, taken by this step. 0 stands for any. */
void wf_job_release(struct wf_job_run *job, size_t serial, int step);

/* device_access.c */

/* Where wf_add_device_access puts what a box needs. */
typedef struct wf_device_access {
    wf_mounts *mounts;
    wf_value *env;
    wf_value *libraries; /* folders; NULL for a sandbox, which has the machine's */
} wf_device_access;

/* Adds the files, libraries and variables that a box needs to use some devices. */
WF_MUST_USE int wf_add_device_access(const wf_device_access *access, wf_session *session,
                                     const wf_device_set *held, wf_error *err);
