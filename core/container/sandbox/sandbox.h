/* sandbox.h: the main header of core/container/sandbox, which makes a box look like a fresh hosted runner
 * with this machine's system.
 *
 * The system folders are the ones that a sandbox shows of the machine. They are read-only, but for two, until
 * the first sudo makes them all writable. Three user namespaces are in play:
 *
 * - The machine's has wfrun's user.
 * - The outer one has that user as 0, and the subordinate ids from 1 on. It owns the mounts and the network.
 *   When wfrun runs as root, the machine's serves as this one.
 * - The inner one has that user as `runner`, and the other ids as root and the rest. The steps run in it, so
 *   not even sudo can change a mount.
 *
 *   sandbox.c   a sandbox's life, and its users
 *   system.h    lists the system folders
 *   root.c      plans the root that a sandbox starts with
 *   etc.c       the files in /etc that differ from the machine's
 *   sudo.c      waits for the first sudo
 *   writable.c  makes the system folders writable
 *   skeleton.h  the layers that this needs
 *   migrate.c   converts a layer that version 0.1.0 kept */
#pragma once

#include "container/root.h"

enum { WF_RUNNER_ID = 1001, WF_SANDBOX_MOST_IDS = 65536 };

/* wfrun's own files in a sandbox. */
#define WF_SANDBOX_FOLDER "/run/wfrun"
/* In a sandbox's layer: a file that says that its system folders have been writable. It is empty until
 * they also have the files that the first sudo writes. */
#define WF_WRITABLE_MARK "sudo"

/* What a box has besides if it is a sandbox. */
typedef struct wf_sandbox {
    wf_arena arena; /* the waiting thread's, once that runs */
    wf_box *box;
    wf_box_spec spec;
    const char *skeletons;
    const wf_value *system; /* from wf_system_folders */
    const wf_value *etc;    /* from wf_sandbox_etc */
    bool in_memory;         /* as in wf_root_plan */
    int memory;             /* the mount that then holds the changes, or -1 */

    int requests, answers; /* sudo's FIFOs */
    bool is_prepared;      /* for sudo, or that has failed */
    pthread_t thread;
    bool has_thread;
    atomic_bool is_ending;
} wf_sandbox;

/* sandbox.c */

/* Makes the private part of a sandbox. `spec` is copied, but all that it points to must outlive the box. */
WF_MUST_USE int wf_sandbox_new(wf_box *box, const wf_container_host *host, const wf_box_spec *spec,
                               wf_error *err);
/* Enters the inner user namespace of a sandbox that has its root, and makes sudo available. */
WF_MUST_USE int wf_sandbox_start(wf_sandbox *sandbox, wf_error *err);
/* Accepts NULL. */
void wf_sandbox_free(wf_sandbox *sandbox);
/* Says whether root and `runner` are different users in a sandbox whose outer namespace has so many ids. */
bool wf_sandbox_has_many_ids(uint32_t id_count);
/* Gives the map of an inner namespace with many ids, in which `runner` has that outer id. */
const char *wf_sandbox_id_map(wf_arena *arena, uint32_t id_count, uint32_t runner);
/* Gives the outer id for a user or group of the machine's, who has the same number in the inner namespace.
 * `own` is wfrun's. */
uint32_t wf_sandbox_outer_id(uint32_t id, uint32_t own, uint32_t id_count);

/* root.c */

/* Adds the setup ops that build a sandbox's root at `root`, apart from the mounts that its spec lists. */
WF_MUST_USE int wf_sandbox_plan_root(wf_root_plan *plan, const char *root, wf_error *err);
/* Adds the setup ops that complete that root once it has been entered. */
void wf_sandbox_plan_files(wf_root_plan *plan);

/* etc.c */

/* Gives a sandbox's own files in /etc: path -> text. */
const wf_value *wf_sandbox_etc(wf_root_plan *plan);
/* Makes up a shadow file, in which nobody has a password, for the text of /etc/passwd or /etc/group. */
const char *wf_sandbox_shadow(wf_arena *arena, const char *accounts, const char *fields);

/* sudo.c */

/* Gives the script that a sandbox has as sudo. */
const char *wf_sandbox_sudo_script(wf_arena *arena, const wf_box_spec *spec);
/* Starts the thread that waits for the first sudo. In a kept layer that has had one, it does not wait. */
WF_MUST_USE int wf_sandbox_await_sudo(wf_sandbox *sandbox, wf_error *err);
/* Ends that thread. Accepts NULL. Call it without the box's lock. */
void wf_sandbox_stop_waiting(wf_sandbox *sandbox);

/* writable.c */

/* Makes the system folders of a running sandbox writable, and gives it the sudo program. */
WF_MUST_USE int wf_sandbox_make_writable(wf_sandbox *sandbox, wf_error *err);
