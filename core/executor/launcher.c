#include "executor/launcher.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* The watchdog reads "+ PID" and "- PID" until we are gone, and gives up five minutes later. */
static const char watchdog_script[] =
    "exec 2>/dev/null; pids=' '\n"
    "while read -r sign pid; do case $sign$pids in\n"
    "  +*) pids=\"$pids$pid \" ;;\n"
    "  *\" $pid \"*) pids=\"${pids%% $pid *} ${pids#* $pid }\" ;;\n"
    "esac; done\n"
    "set -- $pids; turns=300\n"
    "while [ $# -gt 0 ] && [ $((turns -= 1)) -gt 0 ]; do\n"
    "  for pid; do shift; kill -TERM $pid && set -- \"$@\" $pid; done; sleep 1\n"
    "done";

/* A launcher registers with the watchdog by itself, since we may be killed while it starts. Until then it
 * holds the watchdog's input open. */
static const char register_script[] = "trap : PIPE; echo + $$ 2>/dev/null >&3; exec \"$@\" 3>&-";

/* Spawns a program in a session of its own, out of reach of the terminal's signals. Returns 0 or an errno. */
static int launch(pid_t *pid, const char *const *argv, const char *const *env, const int fds[4])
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
    int count = fds[3] < 0 ? 3 : 4;
    for (int fd = 0; fd < count && !failure; fd++)
        failure = posix_spawn_file_actions_adddup2(&actions, fds[fd], fd);
    if (!failure)
        failure = posix_spawn_file_actions_addclosefrom_np(&actions, count);
    if (!failure)
        failure = posix_spawn_file_actions_addchdir_np(&actions, "/");
    if (!failure)
        failure = posix_spawn(pid, argv[0], &actions, &attributes, (char *const *)argv, (char *const *)env);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

/* Makes the two ends of one stream: a socket for input, else a pipe. */
static int open_ends(int *ours, int *theirs, bool is_input)
{
    int ends[2];
    int status;
    if (is_input)
        status = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    else
        status = pipe2(ends, O_CLOEXEC);
    if (status < 0)
        return -1;
    *ours = fcntl(ends[0], F_DUPFD_CLOEXEC, 4); /* clear of those that a spawn replaces */
    *theirs = fcntl(ends[1], F_DUPFD_CLOEXEC, 4);
    wf_close(&ends[0]);
    wf_close(&ends[1]);
    if (*ours < 0 || *theirs < 0)
        return -1;
    return 0;
}

static int start(wf_launcher *out, int watchdog, const char *const *argv, const char *const *env,
                 wf_error *err)
{
    wf_launcher launcher = WF_NO_LAUNCHER;
    WF_AUTO_FD int input = -1;
    WF_AUTO_FD int output = -1;
    WF_AUTO_FD int errors = -1;
    if (open_ends(&launcher.input, &input, true) == 0 && open_ends(&launcher.output, &output, false) == 0 &&
        open_ends(&launcher.errors, &errors, false) == 0) {
        errno = launch(&launcher.pid, argv, env, (int[]){input, output, errors, watchdog});
        if (!errno) {
            launcher.watchdog = watchdog;
            *out = launcher;
            return WF_OK;
        }
    }
    wf_error_set_errno(err, "run %s", argv[3]);
    wf_launcher_end(&launcher);
    return wf_error_code(err);
}

int wf_watchdog_start(wf_launcher *out, wf_error *err)
{
    const char *const argv[] = {"/bin/sh", "-c", watchdog_script, "/bin/sh", NULL};
    return start(out, -1, argv, (const char *const[]){"PATH=/usr/bin:/bin", NULL}, err);
}

int wf_launcher_start(wf_launcher *out, const wf_launcher *watchdog, const wf_value *words,
                      const char *const *env, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *const before[] = {"/bin/sh", "-c", register_script, wf_value_text(wf_value_at(words, 0))};
    wf_value *all = wf_array(&arena);
    for (size_t i = 0; i < WF_COUNT(before); i++)
        wf_push(&arena, all, wf_string(&arena, before[i]));
    wf_extend(&arena, all, words);
    const char **argv = wf_string_list(&arena, all);
    WF_TRY(wf_arena_check(&arena, err));
    return start(out, watchdog->input, argv, env, err);
}

void wf_launcher_release(wf_launcher *launcher)
{
    char line[24];
    int length = snprintf(line, sizeof line, "- %d\n", launcher->pid);
    if (launcher->watchdog >= 0)
        TEMP_FAILURE_RETRY(send(launcher->watchdog, line, (size_t)length, MSG_NOSIGNAL));
    launcher->watchdog = -1;
}

void wf_launcher_signal(const wf_launcher *launcher, int number)
{
    if (launcher->pid > 0 && launcher->output >= 0)
        kill(launcher->pid, number);
}

int wf_launcher_end(wf_launcher *launcher)
{
    int status = 0;
    wf_launcher_signal(launcher, SIGKILL);
    wf_close(&launcher->input);
    wf_close(&launcher->output);
    wf_close(&launcher->errors);
    if (launcher->pid > 0)
        TEMP_FAILURE_RETRY(waitpid(launcher->pid, &status, 0));
    wf_launcher_release(launcher); /* only now can it no longer register */
    *launcher = WF_NO_LAUNCHER;
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}
