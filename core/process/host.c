/* The host as a place, and the library's side of the supervisor. */
#include "process/place.h"
#include "process/protocol.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef MFD_EXEC
#define MFD_EXEC 0x10U
#endif

/* The supervisor's executable, embedded by the build. */
extern const unsigned char wf_supervisor_image[];
extern const size_t wf_supervisor_size;

typedef struct wf_supervisor {
    struct wf_supervisor *next;
    pid_t pid;
    int socket;
} wf_supervisor;

typedef struct host {
    wf_place place;
    wf_supervisors *pool;
    pthread_mutex_t lock;
    wf_supervisor *supervisor;
} host;

static int open_image(void)
{
    WF_AUTO_FD int fd = memfd_create("wf-supervisor", MFD_CLOEXEC | MFD_EXEC);
    if (fd < 0 && errno == EINVAL) /* before Linux 6.3 */
        fd = memfd_create("wf-supervisor", MFD_CLOEXEC);
    if (fd < 0 || wf_write_all(fd, wf_supervisor_image, wf_supervisor_size) < 0)
        return -1;
    return fcntl(fd, F_DUPFD_CLOEXEC, 3); /* clear of the three that the spawn replaces */
}

/* Returns 0 or an errno. In a session of its own, the supervisor is out of reach of the terminal's signals.
 */
static int launch(pid_t *pid, int image, int socket)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", image);
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int failure = posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO && !failure; fd++)
        failure = posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_WRONLY, 0);
    char name[] = "wf-supervisor";
    if (!failure)
        failure = posix_spawn(pid, path, &actions, &attributes, (char *[]){name, NULL}, (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

static int start_supervisor(wf_supervisor **out, wf_error *err)
{
    int ends[2];
    WF_AUTO_FD int image = open_image();
    if (image < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return wf_fail_errno(err, "start the process supervisor");
    wf_supervisor *supervisor = calloc(1, sizeof *supervisor);
    errno = supervisor ? launch(&supervisor->pid, image, ends[1]) : ENOMEM;
    wf_close(&ends[1]);
    if (!supervisor || errno) {
        int status = wf_fail_errno(err, "start the process supervisor");
        wf_close(&ends[0]);
        free(supervisor);
        return status;
    }
    supervisor->socket = ends[0];
    *out = supervisor;
    return WF_OK;
}

static void end_supervisor(wf_supervisor *supervisor)
{
    shutdown(supervisor->socket, SHUT_RDWR);
    wf_close(&supervisor->socket);
    TEMP_FAILURE_RETRY(waitpid(supervisor->pid, NULL, 0));
    free(supervisor);
}

void wf_supervisors_free(wf_supervisors *supervisors)
{
    for (wf_supervisor *supervisor; (supervisor = supervisors->idle);) {
        supervisors->idle = supervisor->next;
        end_supervisor(supervisor);
    }
}

static int take_supervisor(host *self, wf_error *err)
{
    pthread_mutex_lock(&self->pool->lock);
    if ((self->supervisor = self->pool->idle))
        self->pool->idle = self->supervisor->next;
    pthread_mutex_unlock(&self->pool->lock);
    return self->supervisor ? WF_OK : start_supervisor(&self->supervisor, err);
}

static uint32_t add_strings(wf_buf *out, const char *const *strings)
{
    uint32_t count = 0;
    for (; strings[count]; count++)
        wf_buf_add(out, strings[count], strlen(strings[count]) + 1);
    return count;
}

static int send_spawn(int socket, wf_buf *request, const int fds[WF_SPAWN_FDS])
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(WF_SPAWN_FDS * sizeof *fds)] = {0};
    struct iovec rest = {request->ptr, request->len};
    struct msghdr message = {
        .msg_iov = &rest, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    struct cmsghdr *passed = (struct cmsghdr *)control;
    passed->cmsg_len = CMSG_LEN(WF_SPAWN_FDS * sizeof *fds);
    passed->cmsg_level = SOL_SOCKET;
    passed->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(passed), fds, WF_SPAWN_FDS * sizeof *fds);
    while (rest.iov_len) {
        ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
        if (sent < 0)
            return -1;
        rest = (struct iovec){(char *)rest.iov_base + sent, rest.iov_len - (size_t)sent};
        message.msg_controllen = 0;
    }
    char accepted;
    errno = EPIPE;
    return TEMP_FAILURE_RETRY(recv(socket, &accepted, 1, 0)) == 1 ? 0 : -1;
}

static int deliver(host *self, wf_buf *request, const int fds[WF_SPAWN_FDS], wf_error *err)
{
    if (self->supervisor && send_spawn(self->supervisor->socket, request, fds) == 0)
        return WF_OK;
    if (self->supervisor) /* someone killed it; cleanup steps still need one */
        end_supervisor(self->supervisor);
    WF_TRY(take_supervisor(self, err));
    atomic_store(&self->place.root, self->supervisor->pid);
    if (send_spawn(self->supervisor->socket, request, fds) < 0)
        return wf_fail_errno(err, "reach the process supervisor");
    return WF_OK;
}

static int host_spawn(int *control, wf_place *place, const wf_command *command, const int fds[3],
                      wf_error *err)
{
    host *self = (host *)place;
    wf_order header = {.kind = WF_REQUEST_SPAWN};
    WF_AUTO_BUF wf_buf request = {0};
    wf_buf_repeat(&request, 0, sizeof header);
    add_strings(&request, (const char *[]){command->cwd, command->search_path, NULL});
    header.argument_count = add_strings(&request, command->argv);
    header.variable_count = add_strings(&request, command->env);
    WF_TRY(wf_buf_check(&request, err));
    header.size = (uint32_t)(request.len - sizeof header);
    memcpy(request.ptr, &header, sizeof header);

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return wf_fail_errno(err, "start %s", command->argv[0]);
    pthread_mutex_lock(&self->lock);
    int status = deliver(self, &request, (int[]){fds[0], fds[1], fds[2], ends[1]}, err);
    pthread_mutex_unlock(&self->lock);
    wf_close(&ends[1]);
    if (status < 0)
        wf_close(&ends[0]);
    *control = ends[0];
    return status;
}

static int sweep(wf_supervisors *pool, wf_supervisor *supervisor, wf_error *err)
{
    wf_order request = {.kind = WF_REQUEST_SWEEP};
    int32_t left = -1;
    if (send(supervisor->socket, &request, sizeof request, MSG_NOSIGNAL) == sizeof request)
        TEMP_FAILURE_RETRY(recv(supervisor->socket, &left, sizeof left, MSG_WAITALL));
    if (left == 0) {
        pthread_mutex_lock(&pool->lock);
        supervisor->next = pool->idle;
        pool->idle = supervisor;
        pthread_mutex_unlock(&pool->lock);
        return WF_OK;
    }
    end_supervisor(supervisor);
    if (left < 0)
        return wf_fail(err, WF_ESYSTEM, "the process supervisor was killed, so processes may be left");
    return wf_fail(err, WF_ESYSTEM, "%d of the job's processes could not be ended", left);
}

static int host_close(wf_place *place, wf_error *err)
{
    host *self = (host *)place;
    int status = self->supervisor ? sweep(self->pool, self->supervisor, err) : WF_OK;
    free(self);
    return status;
}

int wf_host_open(wf_place **out, wf_supervisors *supervisors, wf_error *err)
{
    host *self = malloc(sizeof *self);
    if (!self)
        return wf_fail_memory(err);
    *self = (host){{wf_host_fs, host_spawn, host_close}, supervisors, PTHREAD_MUTEX_INITIALIZER, NULL};
    *out = &self->place;
    return WF_OK;
}
