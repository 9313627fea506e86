/* Starts commands, signals them, adopts their orphans and ends them all. */
#include "process/supervisor/internal.h"

#include <dirent.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

enum { SWEEP_SECONDS = 5 };

typedef struct command {
    pid_t pid;
    int socket;
    bool signalled;
} command;

static command commands[MAX_COMMANDS];
static size_t command_count;

static void exit_status(int socket, wf_exit_status message)
{
    send(socket, &message, sizeof message, MSG_NOSIGNAL);
    close(socket);
}

bool reap(void)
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
            exit_status(commands[i].socket,
                        (wf_exit_status){WF_COMMAND_EXITED, status, cpu_us, used.ru_maxrss});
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

/* Each killed child hands us its own children. */
int32_t end_commands(void)
{
    sigset_t child_ended;
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    struct timespec start, now;
    clock_gettime(CLOCK_MONOTONIC, &start);
    while (reap()) {
        for (size_t i = 0; i < command_count; i++)
            kill(-commands[i].pid, SIGKILL);
        int found = getpid() == 1 ? kill(-1, SIGKILL) == 0 : kill_children();
        clock_gettime(CLOCK_MONOTONIC, &now);
        if (now.tv_sec - start.tv_sec > SWEEP_SECONDS)
            return found ? found : 1;
        sigtimedwait(&child_ended, NULL, &(struct timespec){.tv_nsec = 50000000});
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

static volatile wf_exit_status failure; /* written by the child, which shares our memory */

static _Noreturn void become(char **strings, size_t argument_count, const int *fds)
{
    sigset_t none;
    sigemptyset(&none);
    /* Only a shell for a person has a terminal, which is made for it. */
    if (!isatty(fds[0]) || setsid() < 0 || ioctl(fds[0], TIOCSCTTY, 0) < 0)
        setpgid(0, 0);
    for (int i = 0; i < 3; i++)
        dup2(fds[i], i);
    bool entered = take_identity() == 0 && chdir(strings[0]) == 0;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    failure.value = entered ? run_program(strings[1], strings + 2, strings + 3 + argument_count) : errno;
    failure.kind = entered ? WF_COMMAND_NO_PROGRAM : WF_COMMAND_NO_FOLDER;
    _exit(127);
}

void spawn(char **strings, size_t argument_count, const int *fds)
{
    lend_files();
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
        exit_status(fds[3], (wf_exit_status){WF_COMMAND_NO_PROGRAM, cause});
    else if (failure.kind)
        exit_status(fds[3], (wf_exit_status){failure.kind, failure.value});
    else
        commands[command_count++] = (command){pid, fds[3], false};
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

size_t watch_commands(struct pollfd *watch)
{
    for (size_t i = 0; watch && i < command_count; i++)
        watch[i] = (struct pollfd){commands[i].socket, POLLIN, 0};
    return command_count;
}

void forward_signals(const struct pollfd *watch)
{
    for (size_t i = 0; i < command_count; i++)
        if (watch[i].revents)
            forward_signal(&commands[i]);
}
