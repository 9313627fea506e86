/* The supervisor: a program of its own, carried inside the library. It starts a job's commands, adopts their
 * orphans, and ends them all when asked or when the library's end of its socket closes. */
#include "process/protocol.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { REQUESTS = STDIN_FILENO, MAX_COMMANDS = 1024, SWEEP_SECONDS = 5 };

typedef struct command {
    pid_t pid;
    int socket;
    bool signalled;
} command;

static command commands[MAX_COMMANDS];
static size_t command_count;

static void report(int socket, wf_report message)
{
    send(socket, &message, sizeof message, MSG_NOSIGNAL);
    close(socket);
}

/* Reaps what has ended. Returns whether any child is left. */
static bool reap(void)
{
    for (;;) {
        siginfo_t info = {0};
        if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) < 0)
            return false;
        if (!info.si_pid)
            return true;
        size_t i = 0;
        while (i < command_count && commands[i].pid != info.si_pid)
            i++;
        /* A command that was told to stop takes its group along, before its id can be used again. */
        if (i < command_count && commands[i].signalled)
            kill(-info.si_pid, SIGKILL);
        int status = 0;
        struct rusage used = {0};
        wait4(info.si_pid, &status, 0, &used);
        int64_t cpu_us = (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000000 + used.ru_utime.tv_usec +
                         used.ru_stime.tv_usec;
        if (i < command_count) {
            report(commands[i].socket, (wf_report){WF_REPORT_EXITED, status, cpu_us, used.ru_maxrss});
            commands[i] = commands[--command_count];
        }
    }
}

static pid_t parent_of(const char *pid)
{
    char text[512];
    snprintf(text, sizeof text, "/proc/%s/stat", pid);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    text[length > 0 ? length : 0] = '\0';
    const char *name_end = strrchr(text, ')'); /* then " S ppid" */
    return name_end && strlen(name_end) > 4 ? (pid_t)strtol(name_end + 4, NULL, 10) : -1;
}

/* Only our own children are killed: until we reap them, their ids cannot mean anyone else. */
static int kill_children(void)
{
    int found = 0;
    pid_t self = getpid();
    DIR *processes = opendir("/proc");
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && parent_of(entry->d_name) == self) {
            kill(pid, SIGKILL);
            found++;
        }
    }
    if (processes)
        closedir(processes);
    return found;
}

/* Each killed child hands us its own children. Returns how many outlasted the sweep. */
static int32_t sweep(const sigset_t *child_ended)
{
    struct timespec start, now;
    clock_gettime(CLOCK_MONOTONIC, &start);
    while (reap()) {
        for (size_t i = 0; i < command_count; i++)
            kill(-commands[i].pid, SIGKILL);
        int found = kill_children();
        clock_gettime(CLOCK_MONOTONIC, &now);
        if (now.tv_sec - start.tv_sec > SWEEP_SECONDS)
            return found ? found : 1;
        sigtimedwait(child_ended, NULL, &(struct timespec){.tv_nsec = 50000000});
    }
    return 0;
}

static void try_program(const char *path, char **arguments, char **variables)
{
    /* Someone may still hold a freshly written program open. */
    for (int tries = 0; execve(path, arguments, variables) < 0 && errno == ETXTBSY && tries < 50; tries++)
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
}

/* Returns only on failure, with the cause. */
static int run_program(const char *search, char **arguments, char **variables)
{
    const char *name = arguments[0];
    if (strchr(name, '/')) {
        try_program(name, arguments, variables);
        return errno;
    }
    int cause = ENOENT;
    for (size_t size = strlen(name) + 1; *name && *search;) {
        char path[PATH_MAX];
        size_t length = strcspn(search, ":");
        if (length && length + 1 + size <= sizeof path) {
            memcpy(path, search, length);
            path[length] = '/';
            memcpy(path + length + 1, name, size);
            try_program(path, arguments, variables);
            if (errno != ENOENT && errno != ENOTDIR && errno != EACCES)
                return errno;
            cause = errno == EACCES && access(path, F_OK) == 0 ? EACCES : cause;
        }
        search += length + (search[length] == ':');
    }
    return cause;
}

static volatile wf_report failure; /* written by the child, which shares our memory */

static _Noreturn void become(char **strings, size_t argument_count, const int *fds)
{
    sigset_t none;
    sigemptyset(&none);
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int i = 0; i < 3; i++)
        dup2(fds[i], i);
    bool entered = chdir(strings[0]) == 0;
    sigprocmask(SIG_SETMASK, &none, NULL);
    failure.value = entered ? run_program(strings[1], strings + 2, strings + 3 + argument_count) : errno;
    failure.kind = entered ? WF_REPORT_NO_PROGRAM : WF_REPORT_NO_FOLDER;
    _exit(127);
}

static void spawn(char **strings, size_t argument_count, const int *fds)
{
    failure.kind = 0;
    errno = EAGAIN;
    /* NOLINTBEGIN(clang-analyzer-*.vfork,clang-analyzer-unix.Vfork): the child makes only system calls. */
    pid_t pid = command_count < MAX_COMMANDS ? vfork() : -1;
    if (pid == 0)
        become(strings, argument_count, fds);
    /* NOLINTEND(clang-analyzer-*.vfork,clang-analyzer-unix.Vfork) */
    int cause = errno;
    for (int i = 0; i < 3; i++)
        close(fds[i]);
    if (pid < 0)
        report(fds[3], (wf_report){WF_REPORT_NO_PROGRAM, cause});
    else if (failure.kind)
        report(fds[3], (wf_report){failure.kind, failure.value});
    else
        commands[command_count++] = (command){pid, fds[3], false};
}

static bool serve_spawn(const wf_order *request, const int *fds)
{
    size_t arguments_end = 2 + (size_t)request->argument_count,
           count = arguments_end + 1 + request->variable_count;
    char **strings = calloc(1, (count + 1) * sizeof *strings + request->size);
    char *text = strings ? (char *)(strings + count + 1) : NULL;
    bool whole = text && request->argument_count &&
                 recv(REQUESTS, text, request->size, MSG_WAITALL) == (ssize_t)request->size;
    for (size_t i = 0; whole && i < count; i++) {
        if (i != arguments_end) {
            strings[i] = text;
            text += strlen(text) + 1;
        }
    }
    whole = whole && send(REQUESTS, "", 1, MSG_NOSIGNAL) == 1;
    if (whole)
        spawn(strings, request->argument_count, fds);
    free(strings);
    return whole;
}

/* Returns false once the library is gone. */
static bool serve_request(const sigset_t *child_ended)
{
    wf_order request;
    int fds[WF_SPAWN_FDS];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fds)];
    struct msghdr message = {.msg_iov = &(struct iovec){&request, sizeof request},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    if (recvmsg(REQUESTS, &message, MSG_WAITALL | MSG_CMSG_CLOEXEC) != sizeof request)
        return false;
    if (request.kind == WF_REQUEST_SWEEP) {
        int32_t left = sweep(child_ended);
        return send(REQUESTS, &left, sizeof left, MSG_NOSIGNAL) == sizeof left;
    }
    const struct cmsghdr *passed = CMSG_FIRSTHDR(&message);
    if (!passed || passed->cmsg_len != CMSG_LEN(sizeof fds))
        return false;
    memcpy(fds, CMSG_DATA(passed), sizeof fds);
    return serve_spawn(&request, fds);
}

/* A socket that closes means that nobody waits for the command any more. */
static void forward_signal(command *target)
{
    int32_t number = SIGKILL;
    if (recv(target->socket, &number, sizeof number, 0) <= 0) {
        close(target->socket);
        target->socket = -1;
    }
    target->signalled = true;
    if (kill(-target->pid, number) < 0)
        kill(target->pid, number);
    kill(-target->pid, SIGCONT);
}

static void close_inherited(void)
{
    if (close_range(3, ~0U, 0) == 0)
        return;
    for (int fd = 3, end = (int)sysconf(_SC_OPEN_MAX); fd < end; fd++)
        close(fd);
}

int main(void)
{
    sigset_t all, child_ended;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    close_inherited();
    prctl(PR_SET_NAME, "wf-supervisor");
    int signals = signalfd(-1, &child_ended, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 || chdir("/") < 0)
        return 1;

    static struct pollfd watch[2 + MAX_COMMANDS];
    watch[0] = (struct pollfd){REQUESTS, POLLIN, 0};
    watch[1] = (struct pollfd){signals, POLLIN, 0};
    for (bool serving = true; serving;) {
        for (size_t i = 0; i < command_count; i++)
            watch[2 + i] = (struct pollfd){commands[i].socket, POLLIN, 0};
        if (poll(watch, 2 + command_count, -1) < 0)
            continue;
        for (size_t i = 0; i < command_count; i++)
            if (watch[2 + i].revents)
                forward_signal(&commands[i]);
        struct signalfd_siginfo info;
        if (watch[1].revents && read(signals, &info, sizeof info) > 0)
            reap();
        if (watch[0].revents)
            serving = serve_request(&child_ended);
    }
    return sweep(&child_ended) != 0;
}
