/* place.h: the main header of core/process, which starts commands, stops them and leaves none behind.
 *
 * A place is somewhere to run commands and to read and write files: the host (this machine as it is), or a
 * box (a sandbox or a container, see container/box.h). A place's commands are children of its supervisor, a
 * small program that is embedded in the library. To sweep is to end them all, with their descendants. A setup
 * op is one thing that a supervisor does besides running commands, such as a mount.
 *
 *   place.h         the interface of a place
 *   host.c          the host as a place, and the pool of idle supervisors
 *   arguments.c     a command's arguments, variables and program
 *   child.h         a running command's output and end; stopping it by SIGINT, SIGTERM and SIGKILL
 *   supervisor.h    starts a supervisor and sends it requests
 *   protocol.h      those requests and their replies
 *   supervisor/     the supervisor itself
 *   subids.h        user namespaces, subordinate ids, and the files that those own
 *   usage.h         the processor time and memory of a tree of processes
 *   cgroup.h        limits on memory and processors, where a cgroup is delegated
 *   memory_guard.h  a limit on memory elsewhere, by measuring
 *   oom.h           counts the kernel's kills for lack of memory */
#pragma once

#include "base/file.h"
#include "base/stop.h"

/* A program to run, with all that it inherits. Both lists end in NULL. */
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
    /* Keeps a copy of `fd` open until the place's processes are gone, even if wfrun is killed. Any thread. */
    void (*hold)(wf_place *place, int fd);
    /* Where commands run as another user: lets wfrun itself write to the job's files again. May be NULL. */
    void (*reclaim)(wf_place *place);
    atomic_int root; /* the process that all its commands descend from; 0 before the first */
};

/* Idle supervisors, kept so that one can serve job after job. Initialise with WF_SUPERVISORS_INIT. */
typedef struct wf_supervisors {
    pthread_mutex_t lock;
    wf_buf idle; /* of wf_supervisor */
} wf_supervisors;

#define WF_SUPERVISORS_INIT ((wf_supervisors){.lock = PTHREAD_MUTEX_INITIALIZER})
void wf_supervisors_free(wf_supervisors *supervisors);

/* Lets wfrun itself write to the job's files again, if the place's commands run as another user. */
static inline void wf_place_reclaim(wf_place *place)
{
    if (place->reclaim)
        place->reclaim(place);
}

/* Splits `text` onto `argv` as .NET does: at blanks outside double quotes, with backslashes special only
 * before a quote. Unless `file` is NULL, the text is a format in which {0} stands for it. */
void wf_split_arguments(wf_arena *arena, wf_value *argv, const char *text, const char *file);
/* Finds an executable file in the absolute folders of `search_path`. Returns NULL if none has it. */
const char *wf_find_program(wf_arena *arena, const wf_fs *fs, const char *search_path, const char *name);
/* Makes a map from a list of NAME=VALUE, which may be NULL. */
wf_value *wf_variable_map(wf_arena *arena, const char *const *list);
/* Makes a list of NAME=VALUE from a map, ending in NULL. Returns NULL when out of memory. */
const char **wf_variable_list(wf_arena *arena, const wf_value *env);

/* Opens this machine as a place. It takes a supervisor at the first command. */
WF_MUST_USE int wf_host_open(wf_place **out, wf_supervisors *supervisors, wf_error *err);
/* Has the files in `folder` removed when a host place's processes are gone, even if wfrun is killed. Call it
 * before the first command. The path has no link in it, and must outlive the place. */
void wf_host_guard_scripts(wf_place *place, const char *folder);
/* Closes a host place, but leaves alone the daemons that its commands have started. */
void wf_host_leave(wf_place *place);
