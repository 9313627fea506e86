#include "process/supervisor.h"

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

#define TAKE_DESCRIPTOR "take a descriptor from the process supervisor"

/* The supervisor's executable, embedded by the build. */
extern const unsigned char wf_supervisor_image[];
extern const size_t wf_supervisor_size;

wf_span wf_supervisor_program(void)
{
    return (wf_span){(const char *)wf_supervisor_image, wf_supervisor_size};
}

/* Puts the supervisor's executable into a file in memory. */
static int open_image(void)
{
    WF_AUTO_FD int fd = memfd_create("wf-supervisor", MFD_CLOEXEC | MFD_EXEC);
    if (fd < 0 && errno == EINVAL) /* before Linux 6.3 */
        fd = memfd_create("wf-supervisor", MFD_CLOEXEC);
    if (fd < 0 || wf_write_all(fd, wf_supervisor_image, wf_supervisor_size) < 0)
        return -1;
    return fcntl(fd, F_DUPFD_CLOEXEC, 3); /* clear of the three that the spawn replaces */
}

int wf_spawn_detached(pid_t *pid, const char *path, const char *const *argv, int input)
{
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
    int failure = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO && !failure; fd++)
        failure = posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_WRONLY, 0);
    if (!failure)
        failure = posix_spawn(pid, path, &actions, &attributes, (char *const *)argv, (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

int wf_supervisor_start(wf_supervisor *out, wf_error *err)
{
    int ends[2];
    WF_AUTO_FD int image = open_image();
    if (image < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return wf_fail_errno(err, "start the process supervisor");
    WF_AUTO_FD int ours = ends[0];
    WF_AUTO_FD int theirs = ends[1];
    pid_t pid = 0;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", image);
    errno = wf_spawn_detached(&pid, path, (const char *[]){"wf-supervisor", NULL}, theirs);
    if (errno)
        return wf_fail_errno(err, "start the process supervisor");
    *out = (wf_supervisor){.socket = wf_take_fd(&ours), .child = pid, .server = pid};
    return WF_OK;
}

void wf_supervisor_end(wf_supervisor *supervisor)
{
    int saved = errno;
    if (supervisor->socket >= 0)
        shutdown(supervisor->socket, SHUT_RDWR);
    wf_close(&supervisor->socket);
    if (supervisor->child)
        TEMP_FAILURE_RETRY(waitpid(supervisor->child, NULL, 0));
    *supervisor = WF_NO_SUPERVISOR;
    errno = saved;
}

static int send_request(int socket, wf_supervisor_request header, const wf_buf *body, const int *fds,
                        size_t fd_count)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(WF_SPAWN_FDS * sizeof *fds)] = {0};
    header.size = (uint32_t)body->len;
    struct iovec parts[] = {{&header, sizeof header}, {body->ptr, body->len}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    if (fd_count) {
        message.msg_control = control;
        message.msg_controllen = CMSG_SPACE(fd_count * sizeof *fds);
        struct cmsghdr *passed = message.msg_control;
        *passed = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(fd_count * sizeof *fds), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(passed), fds, fd_count * sizeof *fds);
    }
    ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
    if (sent < (ssize_t)sizeof header)
        return -1;
    for (size_t done = (size_t)sent - sizeof header; done < body->len; done += (size_t)sent) {
        sent = TEMP_FAILURE_RETRY(send(socket, body->ptr + done, body->len - done, MSG_NOSIGNAL));
        if (sent < 0)
            return -1;
    }
    return 0;
}

static void add_string(wf_buf *out, const char *text)
{
    wf_buf_add(out, text, strlen(text) + 1);
}

/* Appends each string with its NUL, and returns how many there were. */
static uint32_t add_strings(wf_buf *out, const char *const *strings)
{
    uint32_t count = 0;
    for (; strings[count]; count++)
        add_string(out, strings[count]);
    return count;
}

int wf_supervisor_spawn(int *control, wf_supervisor *supervisor, const wf_command *command, const int fds[3],
                        wf_error *err)
{
    wf_supervisor_request header = {.kind = WF_REQUEST_SPAWN};
    WF_AUTO_BUF wf_buf body = {0};
    add_strings(&body, (const char *[]){command->cwd, command->search_path, NULL});
    header.argument_count = add_strings(&body, command->argv);
    header.variable_count = add_strings(&body, command->env);
    WF_TRY(wf_buf_check(&body, err));
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return wf_fail_errno(err, "start %s", command->argv[0]);
    WF_AUTO_FD int ours = ends[0];
    WF_AUTO_FD int theirs = ends[1];
    char accepted;
    errno = EPIPE;
    if (send_request(supervisor->socket, header, &body, (int[]){fds[0], fds[1], fds[2], theirs},
                     WF_SPAWN_FDS) < 0 ||
        TEMP_FAILURE_RETRY(recv(supervisor->socket, &accepted, 1, 0)) != 1)
        return wf_fail_errno(err, "reach the process supervisor");
    *control = wf_take_fd(&ours);
    return WF_OK;
}

int wf_supervisor_guard_scripts(wf_supervisor *supervisor, const char *folder, wf_script_use use,
                                wf_error *err)
{
    WF_AUTO_BUF wf_buf body = {0};
    wf_buf_putc(&body, (char)use);
    add_strings(&body, (const char *[]){folder, NULL});
    WF_TRY(wf_buf_check(&body, err));
    wf_supervisor_request header = {.kind = WF_REQUEST_SCRIPTS};
    if (send_request(supervisor->socket, header, &body, NULL, 0) < 0)
        return wf_fail_errno(err, "reach the process supervisor");
    return WF_OK;
}

int wf_supervisor_sweep(wf_supervisor *supervisor, wf_error *err)
{
    int32_t left = -1;
    wf_supervisor_request header = {.kind = WF_REQUEST_SWEEP};
    if (send_request(supervisor->socket, header, &(wf_buf){0}, NULL, 0) == 0)
        TEMP_FAILURE_RETRY(recv(supervisor->socket, &left, sizeof left, MSG_WAITALL));
    if (left < 0)
        return wf_fail(err, WF_ESYSTEM, "the process supervisor was killed, so processes may be left");
    if (left)
        return wf_fail(err, WF_ESYSTEM, "%d of the job's processes could not be ended", left);
    return WF_OK;
}

void wf_setup_op_add(wf_buf *ops, wf_setup_op op, const char *a, const char *b)
{
    wf_buf_add(ops, &op, sizeof op);
    add_string(ops, a ? a : "");
    add_string(ops, b ? b : "");
}

static bool makes_user_namespace(const char *record)
{
    wf_setup_op op;
    memcpy(&op, record, sizeof op);
    return op.kind == WF_DO_MAP_USER || op.kind == WF_DO_MAP_USERS ||
           (op.kind == WF_DO_UNSHARE && op.number & CLONE_NEWUSER);
}

/* Says what the setup op at `record` does, in words that follow "cannot". */
static const char *describe_op(wf_arena *arena, const char *record)
{
    wf_setup_op op;
    memcpy(&op, record, sizeof op);
    const char *a = record + sizeof op;
    const char *b = a + strlen(a) + 1;
    if (makes_user_namespace(record))
        return "make a user namespace";
    switch (op.kind) {
    case WF_DO_UNSHARE:
        return "make namespaces";
    case WF_DO_JOIN:
        return "enter the job's namespaces";
    case WF_DO_MOUNT:
        return wf_format(arena, "mount %.*s on %s", (int)strcspn(b, " "), b, a);
    case WF_DO_TAKE:
    case WF_DO_BIND:
        if (*b && !wf_streq(a, b))
            return wf_format(arena, "mount %s on %s", b, a);
        return wf_format(arena, "mount %s", a);
    case WF_DO_OVERLAY:
        return wf_format(arena, "mount an overlay in %s", b);
    case WF_DO_FILTER:
        return wf_format(arena, "hide what only root may read in %s", a);
    case WF_DO_PIVOT:
        return "enter the new root";
    case WF_DO_OWN:
    case WF_DO_DISOWN:
        return wf_format(arena, "change the owners in %s", a);
    case WF_DO_SOCKET:
        return "make a socket";
    default:
        return wf_format(arena, "set up %s", *a ? a : "the namespaces");
    }
}

static int receive_reply(wf_setup_reply *reply, int *fd, int socket)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof *fd)];
    struct msghdr message = {.msg_iov = &(struct iovec){reply, sizeof *reply},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    errno = EPIPE;
    if (TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_WAITALL | MSG_CMSG_CLOEXEC)) != sizeof *reply)
        return -1;
    const struct cmsghdr *passed = CMSG_FIRSTHDR(&message);
    if (passed && passed->cmsg_len == CMSG_LEN(sizeof *fd))
        memcpy(fd, CMSG_DATA(passed), sizeof *fd);
    return 0;
}

/* Fails for the setup op that a reply names. */
static int fail_op(const wf_buf *ops, const wf_setup_reply *reply, wf_error *err)
{
    errno = reply->error;
    if (reply->offset + sizeof(wf_setup_op) + 2 > ops->len)
        return wf_fail_errno(err, TAKE_DESCRIPTOR);
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *record = ops->ptr + reply->offset;
    const char *what = describe_op(&arena, record);
    errno = reply->error;
    int status = wf_fail_errno(err, "%s", what);
    /* Where user namespaces are limited to none, the kernel says that there is no space. */
    if (reply->error == ENOSPC && makes_user_namespace(record))
        errno = EUSERS;
    return status;
}

int wf_supervisor_do(int *out, wf_supervisor *supervisor, const wf_buf *ops, int passed, wf_error *err)
{
    WF_TRY(wf_buf_check(ops, err));
    WF_AUTO_FD int fd = -1;
    wf_supervisor_request header = {.kind = WF_REQUEST_SETUP};
    wf_setup_reply reply;
    if (send_request(supervisor->socket, header, ops, &passed, passed >= 0 ? 1 : 0) < 0 ||
        receive_reply(&reply, &fd, supervisor->socket) < 0)
        return wf_fail_errno(err, "reach the process supervisor");
    if (reply.pid)
        supervisor->server = reply.pid;
    if (reply.error)
        return fail_op(ops, &reply, err);
    if (!out)
        return WF_OK;
    if (fd < 0) {
        errno = EMFILE;
        return wf_fail_errno(err, TAKE_DESCRIPTOR);
    }
    *out = wf_take_fd(&fd);
    return WF_OK;
}

int wf_supervisor_do_one(int *out, wf_supervisor *supervisor, wf_setup_op op, const char *a, int passed,
                         wf_error *err)
{
    WF_AUTO_BUF wf_buf ops = {0};
    wf_setup_op_add(&ops, op, a, NULL);
    return wf_supervisor_do(out, supervisor, &ops, passed, err);
}

void wf_supervisor_try(wf_supervisor *supervisor, wf_setup_op_kind kind, int passed)
{
    wf_error ignored;
    if (wf_supervisor_do_one(NULL, supervisor, (wf_setup_op){.kind = (uint16_t)kind}, NULL, passed,
                             &ignored) < 0)
        return;
}

bool wf_supervisor_is_gone(const wf_supervisor *supervisor)
{
    return poll(&(struct pollfd){supervisor->socket, POLLRDHUP, 0}, 1, 0) > 0;
}
