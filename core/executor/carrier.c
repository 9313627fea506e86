#include "executor/carrier.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* It reads "+ PID" and "- PID" until we are gone, and gives up after five minutes. */
#define SENTRY                                                                                               \
    "exec 2>/dev/null; pids=' '\n"                                                                           \
    "while read -r sign pid; do\n"                                                                           \
    "  if [ $sign = + ]; then pids=\"$pids$pid \"; else pids=\"${pids%% $pid *} ${pids#* $pid }\"; fi\n"     \
    "done\n"                                                                                                 \
    "set -- $pids; turns=300\n"                                                                              \
    "while [ $# -gt 0 ] && [ $((turns -= 1)) -gt 0 ] && sleep 1; do\n"                                       \
    "  for pid; do shift; kill -TERM $pid && set -- \"$@\" $pid; done\n"                                     \
    "done"

/* Returns 0 or an errno. In a session of its own, it is out of reach of the terminal's signals. */
static int launch(pid_t *pid, const char *const *argv, const char *const *env, const int fds[3])
{
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int failure = 0;
    for (int fd = 0; fd < 3 && !failure; fd++)
        failure = posix_spawn_file_actions_adddup2(&actions, fds[fd], fd);
    if (!failure)
        failure = posix_spawn_file_actions_addclosefrom_np(&actions, 3);
    if (!failure)
        failure = posix_spawn_file_actions_addchdir_np(&actions, "/");
    if (!failure)
        failure = posix_spawn(pid, argv[0], &actions, &attributes, (char *const *)argv, (char *const *)env);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

static int open_ends(int *ours, int *theirs, bool is_input)
{
    int ends[2];
    if ((is_input ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) : pipe2(ends, O_CLOEXEC)) < 0)
        return -1;
    *ours = ends[0];
    *theirs = fcntl(ends[1], F_DUPFD_CLOEXEC, 3); /* clear of the three that the spawn replaces */
    wf_close(&ends[1]);
    return *theirs;
}

static void tell_sentry(const wf_carrier *carrier, char sign)
{
    char line[24];
    int length = snprintf(line, sizeof line, "%c %d\n", sign, carrier->pid);
    if (carrier->sentry >= 0)
        TEMP_FAILURE_RETRY(send(carrier->sentry, line, (size_t)length, MSG_NOSIGNAL));
}

int wf_carrier_start(wf_carrier *out, const wf_carrier *sentry, const char *const *argv,
                     const char *const *env, wf_error *err)
{
    wf_carrier carrier = WF_NO_CARRIER;
    WF_AUTO_FD int output = -1;
    WF_AUTO_FD int errors = -1;
    if (open_ends(&carrier.input, &carrier.lifeline, true) < 0 ||
        open_ends(&carrier.output, &output, false) < 0 || open_ends(&carrier.errors, &errors, false) < 0 ||
        fcntl(carrier.lifeline, F_SETSIG, SIGTERM) < 0 || fcntl(carrier.lifeline, F_SETFL, O_ASYNC) < 0 ||
        (errno = launch(&carrier.pid, argv, env, (int[]){carrier.lifeline, output, errors})) ||
        fcntl(carrier.lifeline, F_SETOWN, carrier.pid) < 0) {
        wf_error_set_errno(err, "run %s", argv[0]);
        wf_carrier_end(&carrier);
        return wf_error_code(err);
    }
    carrier.sentry = sentry->input;
    tell_sentry(&carrier, '+');
    *out = carrier;
    return WF_OK;
}

int wf_sentry_start(wf_carrier *out, wf_error *err)
{
    const char *const argv[] = {"/bin/sh", "-c", SENTRY, "wfrun-sentry", NULL}, *const env[] = {
                                                                                    "PATH=/usr/bin:/bin",
                                                                                    NULL};
    WF_TRY(wf_carrier_start(out, &WF_NO_CARRIER, argv, env, err));
    wf_carrier_release(out);
    return WF_OK;
}

void wf_carrier_release(wf_carrier *carrier)
{
    if (carrier->lifeline >= 0)
        fcntl(carrier->lifeline, F_SETOWN, 0);
    wf_close(&carrier->lifeline);
    tell_sentry(carrier, '-');
    carrier->sentry = -1;
}

void wf_carrier_signal(const wf_carrier *carrier, int number)
{
    if (carrier->pid > 0 && carrier->output >= 0)
        kill(carrier->pid, number);
}

int wf_carrier_end(wf_carrier *carrier)
{
    int status = 0;
    wf_carrier_signal(carrier, SIGKILL);
    wf_carrier_release(carrier);
    wf_close(&carrier->input);
    wf_close(&carrier->output);
    wf_close(&carrier->errors);
    if (carrier->pid > 0)
        TEMP_FAILURE_RETRY(waitpid(carrier->pid, &status, 0));
    *carrier = WF_NO_CARRIER;
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}
