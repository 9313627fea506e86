/* box.h: the main header of core/container, which isolates a job's commands from this machine.
 *
 * A box is a sandbox or a container. A sandbox shows this machine's system, but keeps changes to it
 * apart; a container shows an image's. Each box is a place (process/place.h): somewhere to run commands and
 * to read and write files. Its layer is the folder that takes what it changes. The runtime, which users call
 * the engine, is what makes the box: our built-in code, Docker or podman. A box's first process is our
 * supervisor under every runtime, so commands, files, users and cleanup work alike.
 *
 *   box.c             opens, uses and closes a box
 *   box_layer.c       keeps a box's layer for a later box
 *   builtin.h         the built-in runtime, from namespaces
 *   builtin_probe.c   whether this machine allows that, and advice if not
 *   root.h            the built-in runtime's plan of a box's root
 *   sandbox/          what only a sandbox has; see sandbox/sandbox.h
 *   engine_box.h      a box beside a sandbox, for a container engine of its own
 *   docker.h          Docker and podman: containers (docker.c) and images (docker_images.c)
 *   docker_command.h  one call of either program
 *   mounts.h          what a box sees of this machine
 *   network.h         a private network that boxes share
 *   uplink.h          such a network's way out
 *   netlink.h         its interfaces and routes
 *   docker_network.h  a network of Docker's or podman's
 *   names.h           a box's /etc/hosts and /etc/resolv.conf
 *   forward.h         port forwarding
 *   options.h         a container's options, from `docker create`'s flags
 *   user.h            finds a container's user in its /etc/passwd
 *   sudo.c            the script that stands in for sudo in a container */
#pragma once

#include "container/mounts.h"
#include "container/network.h"
#include "image/images.h"

/* What runs containers; users call it the engine. */
typedef enum wf_runtime { WF_BUILTIN, WF_DOCKER, WF_PODMAN } wf_runtime;

const char *wf_runtime_name(wf_runtime runtime);

/* In every box: a folder of ours, to go at the end of the PATH. */
#define WF_BOX_TOOLS "/run/wfrun/bin"

/* The home of a hosted runner's user. */
#define WF_RUNNER_HOME "/home/runner"

struct wf_box;

/* What a sandbox's sudo needs. */
typedef struct wf_sudo_spec {
    const char *search_path; /* where it looks for programs after the system's folders */
    const char *without_apt; /* what it says if apt is wanted and missing */
    /* Called at the first sudo, on another thread, once the system folders are writable. */
    int (*prepare)(void *user, struct wf_box *box, wf_error *err);
    void *user;
} wf_sudo_spec;

/* What a box is to be made of. */
typedef struct wf_box_spec {
    wf_runtime runtime;
    const wf_image *image; /* NULL for a sandbox */
    const char *layer;     /* a folder for what it changes, made if it is missing */
    wf_mounts mounts;
    wf_network *network; /* NULL for this machine's */
    const char *hosts;   /* lines for /etc/hosts; may be NULL */
    uint64_t shm_size;   /* 0 for half the memory */
    const char *scripts; /* a mounted folder that is emptied if wfrun is killed; may be NULL */
    wf_script_use script_use;
    const char *job_folder; /* what the box leaves there becomes ours */
    wf_sudo_spec sudo;      /* of a sandbox */

    /* For containers only. All may be NULL. */
    const char *user, *hostname;
    const wf_value *groups;
    bool needs_sudo;               /* a stand-in that runs its command as it is */
    const char *job_folder_target; /* where job_folder is mounted, if `commands` is given */
    const char *commands; /* a path in the container. If given, both are mounted, and both we and `user` must
                             write their files */
    const wf_value *libraries; /* folders for the dynamic linker's cache */
    const wf_value *flags;     /* further arguments for Docker or podman */
} wf_box_spec;

/* What boxes need of the machine. The message sink and the stop in `images` serve for all the work. */
typedef struct wf_container_host {
    wf_images images;
    const char *marks;     /* a folder that lists Docker's and podman's live containers */
    const char *skeletons; /* a folder for the lists of sandbox/skeleton.h */
} wf_container_host;

/* An open sandbox or container. Any thread may use it. */
typedef struct wf_box {
    wf_place place; /* closing it frees the box */
    wf_runtime runtime;
    char name[40];
    const char *home;     /* of its user */
    bool has_one_user;    /* a container that lacks subordinate ids */
    bool has_other_users; /* subordinate ids may own files in its layer */

    /* Private. */
    wf_arena arena;
    pthread_mutex_t lock;
    wf_supervisor supervisor;
    int root;
    uint32_t id_count;
    bool shares_files; /* the supervisor passes files between its commands' user and ours */
    const wf_value *engine_env;
    const char *mark; /* see wf_docker_mark; NULL for the built-in runtime */
    int mark_lock;
    struct wf_sandbox *sandbox; /* NULL in a container */
} wf_box;

/* Makes a box that has no supervisor yet. Close it through its place. NULL when out of memory. */
wf_box *wf_box_new(wf_runtime runtime);
/* Makes a box and starts its supervisor. Close it through its place. After a built-in box's failure, *ran_out
 * says whether something had merely run out, such as space or descriptors, so that wf_builtin_advice does not
 * apply. */
WF_MUST_USE int wf_box_open(wf_box **out, bool *ran_out, const wf_container_host *host,
                            const wf_box_spec *spec, wf_error *err);
/* Ends a box's processes. Later commands fail. */
WF_MUST_USE int wf_box_stop(wf_box *box, wf_error *err);
/* Returns once the commands that were spawned have started, or have reported that they cannot. */
WF_MUST_USE int wf_box_catch_up(wf_box *box, wf_error *err);
/* Makes a non-blocking socket in the box's network, or in this machine's for NULL. */
WF_MUST_USE int wf_box_socket(int *out, wf_box *box, int family, int type, wf_error *err);
/* Adds device files and read-only mounts to a running box. */
WF_MUST_USE int wf_box_add_devices(wf_box *box, const wf_mounts *mounts, wf_error *err);

/* Writes a file in a box, as the box's root. */
WF_MUST_USE int wf_box_write(wf_box *box, const char *path, const char *text, wf_error *err);
/* Writes an executable file in the same way, if it can be written. */
void wf_box_write_script(wf_box *box, const char *path, const char *text);
/* Makes a folder in a box, as the box's root, if it can be made. */
void wf_box_make_folder(wf_box *box, const char *path);
/* Has the files below a folder in a box removed if wfrun is killed. The box must have no `scripts`. */
WF_MUST_USE int wf_box_guard_tree(wf_box *box, const char *folder, wf_error *err);

bool wf_box_is_running(wf_box *box);
/* Prepares a sandbox for commands of other users, if it can have any: what they leave in its writable mounts
 * is given to ours when it ends. */
WF_MUST_USE int wf_box_admit_other_users(wf_box *box, wf_error *err);

/* Removes what it can of the layer of a box that has ended, its parts side by side. */
void wf_box_discard_layer(const char *layer);
/* Readies the layer of a box that has ended to be kept: all of it is then this user's. */
WF_MUST_USE int wf_box_keep_layer(const char *layer, bool had_other_users, wf_error *err);
/* Readies a kept layer, which may be missing, for a new box. */
WF_MUST_USE int wf_box_reuse_layer(const char *layer, wf_error *err);
/* Turns the layer of a sandbox that version 0.1.0 kept for a user with that `home` into one of today's. */
WF_MUST_USE int wf_box_migrate_layer(wf_box_spec *spec, const char *home, wf_error *err);
