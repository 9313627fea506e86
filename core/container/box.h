/* box.h: a sandbox or a container, as a place.
 *
 * Its first process is our supervisor under every engine, so commands, files, users and cleanup work alike.
 */
#pragma once

#include "container/mounts.h"
#include "container/network.h"
#include "image/images.h"

/* What runs containers; users call it the engine. */
typedef enum wf_runtime { WF_BUILTIN, WF_DOCKER, WF_PODMAN } wf_runtime;

const char *wf_runtime_name(wf_runtime runtime);

/* In every box: a folder of ours, to go at the end of the PATH. */
#define WF_BOX_TOOLS "/run/wfrun/bin"

typedef struct wf_box_spec {
    wf_runtime runtime;
    const wf_image *image; /* NULL for a sandbox */
    const char *layer;     /* a folder for what it changes, made if it is missing */
    wf_mounts mounts;
    wf_network *network;   /* NULL for this machine's */
    const char *hosts;     /* lines for /etc/hosts; may be NULL */
    uint64_t shm_size;     /* 0 for half the memory */
    bool needs_sudo;       /* a stand-in that runs its command as it is */
    const char *real_sudo; /* that the stand-in covers; may be NULL */
    const char *scripts;   /* a mounted folder that is emptied if wfrun is killed; may be NULL */
    wf_script_use script_use;

    /* For containers only. All may be NULL. */
    const char *user, *hostname;
    const wf_value *groups;
    const char *job_folder;    /* what the container leaves there becomes ours */
    const char *commands;      /* if given, both are mounted, and both we and `user` must write their files */
    const wf_value *libraries; /* folders for the dynamic linker's cache */
    const wf_value *flags;     /* further arguments for Docker or podman */
} wf_box_spec;

/* What boxes need of the machine. The images' voice and stop serve for all the work. */
typedef struct wf_container_host {
    wf_images images;
    const char *marks; /* a folder that lists Docker's and podman's live containers */
} wf_container_host;

typedef struct wf_box {
    wf_place place; /* closing it frees the box */
    wf_runtime runtime;
    char name[40];
    const char *home;  /* of its user */
    bool has_one_user; /* a container that lacks subordinate ids */

    /* Private. */
    wf_arena arena;
    pthread_mutex_t lock;
    wf_supervisor supervisor;
    int root;
    uint32_t id_count;
    bool lends;
    const wf_value *engine_env;
    const char *mark;
    int mark_lock;
} wf_box;

WF_MUST_USE int wf_box_open(wf_box **out, const wf_container_host *host, const wf_box_spec *spec,
                            wf_error *err);
/* Any thread may call all that follow. This one ends the box's processes; later commands fail. */
WF_MUST_USE int wf_box_stop(wf_box *box, wf_error *err);
/* Returns once the commands that were spawned have started, or have reported that they cannot. */
WF_MUST_USE int wf_box_catch_up(wf_box *box, wf_error *err);
/* A non-blocking stream socket in the box's network, or in this machine's for NULL. */
WF_MUST_USE int wf_box_socket(int *out, wf_box *box, int family, wf_error *err);
/* Adds device files and read-only mounts to a running box. */
WF_MUST_USE int wf_box_add_devices(wf_box *box, const wf_mounts *mounts, wf_error *err);

/* These act as the box's root. The folder is made only if it can be. */
WF_MUST_USE int wf_box_write(wf_box *box, const char *path, const char *text, wf_error *err);
void wf_box_make_folder(wf_box *box, const char *path);

bool wf_box_is_running(wf_box *box);

/* Readies the layer of a box that has ended to be kept: all of it is then this user's. */
WF_MUST_USE int wf_box_keep_layer(const char *layer, bool had_other_users, wf_error *err);
/* Readies a kept layer, which may be missing, for a new box. */
WF_MUST_USE int wf_box_reuse_layer(const char *layer, wf_error *err);
