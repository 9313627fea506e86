/* The supervisor: a program of its own, embedded in the library. It sets up namespaces, starts a job's
 * commands, and ends them all when asked or when the library's end of its socket closes. */
#include "process/supervisor/internal.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { MAX_HELD = 256 };

static int held[MAX_HELD];
static size_t held_count;
static bool leaving;

static int32_t sweep(bool is_asked)
{
    int32_t left = end_commands();
    remove_scripts(is_asked);
    give_files_to_library();
    while (held_count)
        close(held[--held_count]);
    return left;
}

/* Keeps a copy of `fd` until the next sweep. In a full table the oldest but one is closed: it is of a lease
 * that was released long ago. */
static int hold(int fd)
{
    if (held_count == MAX_HELD) {
        close(held[1]);
        memmove(held + 1, held + 2, (--held_count - 1) * sizeof *held);
    }
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 3);
    held[held_count++] = copy;
    return copy;
}

static bool serve_spawn(const wf_supervisor_request *request, char *text, const int *fds)
{
    size_t arguments_end = 2 + (size_t)request->argument_count;
    size_t count = arguments_end + 1 + request->variable_count;
    char **strings = calloc(count + 1, sizeof *strings);
    if (!strings)
        return false;
    for (size_t i = 0; i < count; i++) {
        if (i != arguments_end) {
            strings[i] = text;
            text += strlen(text) + 1;
        }
    }
    bool accepted = request->argument_count && send(REQUESTS, "", 1, MSG_NOSIGNAL) == 1;
    if (accepted)
        spawn(strings, request->argument_count, fds);
    free(strings);
    return accepted;
}

/* What the ops of one setup request share. */
typedef struct setup_state {
    int passed;  /* the descriptor that came with the request, or -1 */
    int result;  /* the descriptor to pass back, or -1 */
    mode_t mask; /* the commands' umask; the ops themselves have none */
    wf_setup_reply reply;
} setup_state;

static int do_setup_op(setup_state *state, wf_setup_op op, char *a, char *b)
{
    switch ((wf_setup_op_kind)op.kind) {
    case WF_DO_UNSHARE:
        return do_unshare(&state->reply.pid, (int)op.number);
    case WF_DO_JOIN:
        return do_join(a);
    case WF_DO_MAP_USER:
        return do_map_user(a, b);
    case WF_DO_MAP_USERS:
        return do_map_users(a);
    case WF_DO_BECOME_ROOT:
        return do_become_root();
    case WF_DO_COPY_MOUNTS:
        return do_copy_mounts();
    case WF_DO_HOSTNAME:
        return sethostname(a, strlen(a));
    case WF_DO_UMASK:
        state->mask = op.number;
        return 0;
    case WF_DO_LOOPBACK:
        return do_loopback(op.number);
    case WF_DO_TAP:
        return do_tap(a);
    case WF_DO_NETLINK:
        state->result = do_netlink();
        return state->result;
    case WF_DO_DENY_RAW:
        return do_deny_raw();
    case WF_DO_CONFINE:
        return do_confine();
    case WF_DO_SOCKET:
        state->result = do_socket(op.number);
        return state->result;
    case WF_DO_ROOT:
        return do_root(a);
    case WF_DO_MOUNT:
        return do_mount(a, b, op.number);
    case WF_DO_TAKE:
        return do_take(a, op.number);
    case WF_DO_PASS_BACK:
        state->result = clone_tree(a, 0, -1);
        return state->result;
    case WF_DO_BIND:
        return do_bind(a, b, op.number, state->passed);
    case WF_DO_MASK:
        return do_mask(a);
    case WF_DO_LOWER:
        return do_lower(a, op.number);
    case WF_DO_OVERLAY:
        return do_overlay(a, b, op.number);
    case WF_DO_FILTER:
        return do_filter(a);
    case WF_DO_SKELETON:
        return do_skeleton(a, b);
    case WF_DO_SET_OWNER:
        return do_set_owner(a, b, op.number);
    case WF_DO_FOLDER:
        return do_folder(a, op.number);
    case WF_DO_LINK:
        return do_link(a, b, op.number);
    case WF_DO_WRITE:
        return do_write(a, b, op.number);
    case WF_DO_COPY:
        return do_copy(a, b);
    case WF_DO_PIVOT:
        return do_pivot();
    case WF_DO_OPEN_ROOT:
        state->result = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
        return state->result;
    case WF_DO_SET_USER:
        return do_set_user(a);
    case WF_DO_SHARE:
        return do_share(a, (wf_sharing)op.number, state->passed);
    case WF_DO_RECLAIM:
        return do_reclaim();
    case WF_DO_ALLOW:
        return do_allow(a, op.number);
    case WF_DO_OWN:
        return do_own(a, b);
    case WF_DO_DISOWN:
        return do_disown(a, b);
    case WF_DO_HOLD:
        return hold(state->passed);
    case WF_DO_LEAVE:
        leaving = true;
        return 0;
    }
    errno = ENOSYS;
    return -1;
}

static bool serve_setup_ops(char *text, size_t size, int passed)
{
    setup_state state = {.passed = passed, .result = -1, .mask = umask(0)};
    bool failed = false;
    for (char *record = text, *next; record < text + size && !state.reply.error; record = next) {
        wf_setup_op op;
        memcpy(&op, record, sizeof op);
        char *a = record + sizeof op;
        char *b = a + strlen(a) + 1;
        next = b + strlen(b) + 1;
        bool is_due = failed || !(op.flags & WF_INSTEAD);
        if (is_due)
            failed = do_setup_op(&state, op, a, b) < 0;
        if (failed && !(op.flags & WF_MAY_FAIL))
            state.reply.error = errno;
        state.reply.offset = (uint32_t)(record - text);
    }
    umask(state.mask);
    bool sent = send_with_descriptor(REQUESTS, &state.reply, sizeof state.reply, state.result) == 0;
    close_fd(&state.result);
    close_fd(&state.passed);
    return sent;
}

static bool serve_body(const wf_supervisor_request *request, char *text, const int *fds)
{
    switch (request->kind) {
    case WF_REQUEST_SETUP:
        return serve_setup_ops(text, request->size, fds[0]);
    case WF_REQUEST_SCRIPTS:
        note_scripts(text + 1, (wf_script_use)text[0]);
        return true;
    default:
        return fds[WF_SPAWN_FDS - 1] >= 0 && serve_spawn(request, text, fds);
    }
}

/* Reads one request and serves it. Returns false once the library is gone. */
static bool serve_request(void)
{
    wf_supervisor_request request;
    int fds[WF_SPAWN_FDS] = {-1, -1, -1, -1};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fds)];
    struct msghdr message = {.msg_iov = &(struct iovec){&request, sizeof request},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    if (recvmsg(REQUESTS, &message, MSG_WAITALL | MSG_CMSG_CLOEXEC) != sizeof request)
        return false;
    if (request.kind == WF_REQUEST_SWEEP) {
        int32_t left = sweep(true);
        return send(REQUESTS, &left, sizeof left, MSG_NOSIGNAL) == sizeof left;
    }
    const struct cmsghdr *passed = CMSG_FIRSTHDR(&message);
    if (passed)
        memcpy(fds, CMSG_DATA(passed), passed->cmsg_len - CMSG_LEN(0));
    char *text = calloc(1, (size_t)request.size + 1);
    if (!text)
        return false;
    bool is_whole = !request.size || recv(REQUESTS, text, request.size, MSG_WAITALL) == (ssize_t)request.size;
    bool served = is_whole && serve_body(&request, text, fds);
    free(text);
    return served;
}

static void close_inherited(void)
{
    if (close_range(3, ~0U, 0) == 0)
        return;
    for (int fd = 3, end = (int)sysconf(_SC_OPEN_MAX); fd < end; fd++)
        close(fd);
}

/* Connects to the library, as the first process of a container of Docker's or podman's has to. */
static int call_back(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return -1;
    return dup2(fd, REQUESTS);
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], WF_SUDO_FLAG) == 0)
        return sudo_main(argc, argv);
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
    if (argc > 1 && call_back(argv[1]) < 0)
        return 1;

    static struct pollfd watch[2 + MAX_COMMANDS];
    watch[0] = (struct pollfd){REQUESTS, POLLIN, 0};
    watch[1] = (struct pollfd){signals, POLLIN, 0};
    for (bool serving = true; serving;) {
        if (poll(watch, 2 + watch_commands(watch + 2), -1) < 0)
            continue;
        forward_signals(watch + 2);
        struct signalfd_siginfo info;
        if (watch[1].revents && read(signals, &info, sizeof info) > 0)
            reap();
        if (watch[0].revents)
            serving = serve_request();
    }
    if (!leaving && sweep(false) != 0)
        return 1;
    return 0;
}
