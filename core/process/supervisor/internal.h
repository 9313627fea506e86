/* internal.h: the supervisor's parts. A function that returns int gives -1 and sets errno on failure. */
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

/* `strings` are those of a spawn, with NULL after the arguments and after the variables. Takes `fds` over. */
void spawn(char **strings, size_t argument_count, const int *fds);
/* Reaps what has ended. Returns whether any child is left. */
bool reap(void);
/* Returns how many processes outlasted it. */
int32_t end_commands(void);
/* Returns how many commands run, and fills `watch` (may be NULL) with their sockets. */
size_t watch_commands(struct pollfd *watch);
void forward_signals(const struct pollfd *watch);

/* scripts.c */

void note_scripts(const char *folder, wf_script_use use);
/* After the last command has ended. `is_asked` is false if the library is gone. */
void remove_scripts(bool is_asked);

/* The rest do the chores of the same names. spaces.c: */

/* Sets *pid if another process serves from now on. */
int do_unshare(int32_t *pid, int flags);
int do_join(const char *path);
int do_squash(const char *users, const char *groups);
int do_loopback(void);
int do_confine(void);

/* mounts.c */

int do_root(const char *path);
int do_mount(const char *target, char *how);
int do_take(const char *source, unsigned flags);
int do_bind(const char *target, const char *source, unsigned flags);
int do_mask(const char *target);
int do_lower(const char *path);
int do_overlay(const char *target, const char *changes, bool trusted);
int do_folder(const char *target, mode_t mode);
int do_link(const char *target, const char *content, bool yields);
int do_write(const char *target, const char *text, mode_t mode);
int do_copy(const char *target, const char *source);
int do_pivot(void);

/* users.c */

int do_become(const char *ids);
int do_share(const char *path, wf_sharing how, int owned);
int do_reclaim(void);
int do_own(const char *folder, const char *list);
int do_disown(const char *folder, const char *list);
/* Before a command starts. */
void lend_files(void);
/* In its process; makes only system calls. */
int take_identity(void);
/* After the last has ended. */
void hand_files_over(void);
/* Changes an owner, and the mode from `had` to `wanted`. */
int give(int at, const char *name, uid_t user, gid_t group, mode_t had, mode_t wanted);

typedef struct parties {
    uid_t user, home; /* the commands', and the library's as it appears here */
    gid_t group;
} parties;

parties who(void);

/* loans.c */

int do_borrow(char *path, bool to_write);
void return_loans(void);
