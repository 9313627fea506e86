/* internal.h: the main header of the supervisor, a program of its own that the library embeds. It is the
 * parent of a place's commands, and in a box the first process. place.h defines the terms.
 *
 *   main.c        reads the library's requests (protocol.h) and serves them
 *   commands.c    starts, signals, reaps and ends commands
 *   scripts.c     removes a job's scripts
 *   namespaces.c  setup ops for namespaces and capabilities
 *   network.c     setup ops for a network namespace
 *   mounts.c      setup ops that build a new root
 *   users.c       runs commands as another user, and passes shared folders between the two
 *   ownership.c   gives the library temporary access to an image's files
 *   skeleton.c    builds the layers that let a sandbox's root write in the machine's folders
 *   sudo.c        a sandbox's sudo, which is this same program
 *   copy_up.c     lets sudo's command change the machine's files
 *   descriptors.c passes and copies descriptors
 *
 * "The library" is the wfrun process at the other end of the socket. A function that returns int gives -1 and
 * sets errno on failure. Each do_NAME does the setup op WF_DO_NAME, which protocol.h describes. */
#pragma once

#include "process/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { REQUESTS = STDIN_FILENO, MAX_COMMANDS = 1024 };

static inline void close_fd(const int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    errno = saved;
}

#define AUTO_FD __attribute__((cleanup(close_fd)))

/* commands.c */

/* Starts a command. `strings` are those of the request, with NULL after the arguments and after the
 * variables. Takes `fds` over. */
void spawn(char **strings, size_t argument_count, const int *fds);
/* Reaps what has ended. Returns whether any child is left. */
bool reap(void);
/* Kills all descendants, and returns how many outlasted that. */
int32_t end_commands(void);
/* Returns how many commands run, and fills `watch` (may be NULL) with their sockets. */
size_t watch_commands(struct pollfd *watch);
/* Passes on the signals that wait on the sockets from watch_commands. */
void forward_signals(const struct pollfd *watch);

/* scripts.c */

/* Remembers the folder of a job's scripts, for remove_scripts. */
void note_scripts(const char *folder, wf_script_use use);
/* Empties the noted folder, once the last command has ended. `is_asked` is false if the library is gone. */
void remove_scripts(bool is_asked);

/* namespaces.c */

/* Sets *pid if another process serves from now on. */
int do_unshare(int32_t *pid, int flags);
int do_join(const char *path);
int do_map_user(const char *users, const char *groups);
int do_map_users(const char *map);
int do_become_root(void);
int do_copy_mounts(void);
int do_confine(void);

/* network.c */

int do_loopback(uint32_t id_count);
int do_tap(const char *name);
int do_netlink(void);
int do_socket(uint32_t family_and_type);
int do_deny_raw(void);

/* mounts.c */

int do_root(const char *path);
int do_mount(const char *target, char *how, bool allows_set_id);
/* Copies the mounts at `source`, and returns a descriptor of the copy. `idmap` is for WF_BIND_IDMAPPED. */
int clone_tree(const char *source, unsigned flags, int idmap);
int do_take(const char *source, unsigned flags);
int do_bind(const char *target, const char *source, unsigned flags, int passed);
int do_mask(const char *target);
int do_lower(const char *path, bool is_inside);
int do_overlay(const char *target, const char *changes, unsigned flags);
int do_filter(const char *target);
int do_set_owner(const char *target, const char *ids, mode_t mode);
int do_folder(const char *target, mode_t mode);
int do_link(const char *target, const char *content, bool keeps_existing);
int do_write(const char *target, const char *text, mode_t mode);
int do_copy(const char *target, const char *source);
int do_pivot(void);

/* users.c */

int do_set_user(const char *ids);
int do_share(const char *path, wf_sharing how, int owned);
int do_reclaim(void);
int do_own(const char *folder, const char *list);
int do_disown(const char *folder, const char *list);
/* Gives the shared folders to the commands' user, before a command starts. */
void give_files_to_commands(void);
/* Changes to the commands' user, in a command's process. It makes only system calls. */
int take_identity(void);
/* Gives the shared folders to the library's user, once the last command has ended. */
void give_files_to_library(void);
/* Changes an owner, and the mode from `had` to `wanted`. */
int change_owner(int at, const char *name, uid_t user, gid_t group, mode_t had, mode_t wanted);

/* The two users between whom files pass. */
typedef struct owner_ids {
    uid_t user;    /* the commands' */
    gid_t group;   /* the commands' */
    uid_t library; /* the library's user, as it appears here */
} owner_ids;

owner_ids current_owner_ids(void);

/* ownership.c */

int do_allow(char *path, bool to_write);
/* Undoes every do_allow, and gives what the library has made meanwhile to the commands' user. */
void restore_owners(void);

/* skeleton.c */

int do_skeleton(const char *folder, const char *list);

/* sudo.c */

int sudo_main(int argc, char **argv);

/* copy_up.c */

/* Has the machine's files copied up before this process or its descendants change them. With `pretends`,
 * changes of owner and user do nothing, but succeed. */
int watch_writes(bool pretends);

/* descriptors.c */

/* Sends some bytes, and `fd` unless that is -1. */
int send_with_descriptor(int socket, const void *bytes, size_t size, int fd);
/* Receives one byte, and returns the descriptor that came with it. */
int receive_descriptor(int socket);
/* Writes the rest of `from` to `to`. */
int copy_content(int to, int from);
