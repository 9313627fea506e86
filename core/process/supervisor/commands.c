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

static void send_exit_status(int socket, wf_exit_status message)
{
    send(socket, &message, sizeof message, MSG_NOSIGNAL);
    close(socket);
}

/* Returns the running command with this process id, or NULL. */
static command *find_command(pid_t pid)
{
    for (size_t i = 0; i < command_count; i++)
        if (commands[i].pid == pid)
            return &commands[i];
    return NULL;
}

bool reap(void)
{
    for (;;) {
        siginfo_t info = {0};
        if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) < 0)
            return false;
        if (!info.si_pid)
            return true;
        command *ended = find_command(info.si_pid);
        /* A command that was told to stop takes its group along, before its id can be used again. */
        if (ended && ended->signalled)
            kill(-info.si_pid, SIGKILL);
        int status = 0;
        struct rusage used = {0};
        wait4(info.si_pid, &status, 0, &used);
        if (!ended)
            continue;
        int64_t cpu_us = (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000000 + used.ru_utime.tv_usec +
                         used.ru_stime.tv_usec;
        wf_exit_status message = {
            .kind = WF_COMMAND_EXITED, .value = status, .cpu_us = cpu_us, .peak_kb = used.ru_maxrss};
        send_exit_status(ended->socket, message);
        *ended = commands[--command_count];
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
    if (!name_end || strlen(name_end) <= 4)
        return -1;
    return (pid_t)strtol(name_end + 4, NULL, 10);
}

/* Kills our own children, and returns how many there were. Until we reap them, their ids cannot mean anyone
 * else. */
static int kill_children(void)
{
    pid_t self = getpid();
    DIR *processes = opendir("/proc");
    if (!processes)
        return 0;
    int found = 0;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && parent_of(entry->d_name) == self) {
            kill(pid, SIGKILL);
            found++;
        }
    }
    closedir(processes);
    return found;
}

/* Kills round after round, since each killed child leaves us its own children. */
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
        int found;
        if (getpid() == 1) /* all the namespace's processes are ours */
            found = kill(-1, SIGKILL) == 0;
        else
            found = kill_children();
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

/* Executes the program, looking for it in the folders of `search`. Returns only on failure, with
 * the errno. */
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
            if (errno == EACCES && access(path, F_OK) == 0)
                cause = EACCES;
        }
        search += length;
        if (*search == ':')
            search++;
    }
    return cause;
}

static volatile wf_exit_status failure; /* written by the child, which shares our memory */

/* Turns the child of vfork into the command. */
static _Noreturn void exec_command(char **strings, size_t argument_count, const int *fds)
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
    if (entered) {
        failure.value = run_program(strings[1], strings + 2, strings + 3 + argument_count);
        failure.kind = WF_COMMAND_NO_PROGRAM;
    } else {
        failure.value = errno;
        failure.kind = WF_COMMAND_NO_FOLDER;
    }
    _exit(127);
}

void spawn(char **strings, size_t argument_count, const int *fds)
{
    give_files_to_commands();
    failure.kind = 0;
    errno = EAGAIN;
    /* NOLINTBEGIN(clang-analyzer-*.vfork,clang-analyzer-unix.Vfork): the child makes only system calls. */
    pid_t pid = -1;
    if (command_count < MAX_COMMANDS)
        pid = vfork();
    if (pid == 0)
        exec_command(strings, argument_count, fds);
    /* NOLINTEND(clang-analyzer-*.vfork,clang-analyzer-unix.Vfork) */
    int cause = errno;
    for (int i = 0; i < 3; i++)
        close(fds[i]);
    if (pid < 0)
        send_exit_status(fds[3], (wf_exit_status){.kind = WF_COMMAND_NO_PROGRAM, .value = cause});
    else if (failure.kind)
        send_exit_status(fds[3], (wf_exit_status){.kind = failure.kind, .value = failure.value});
    else
        commands[command_count++] = (command){.pid = pid, .socket = fds[3]};
}

/* Sends a command's group the signal that the library asks for. If the socket has closed, nobody waits for
 * the command any more, and it is killed. */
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
