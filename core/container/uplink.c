#include "container/uplink.h"

#include "process/subids.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

enum { READY_LIMIT_MS = 20000 };

/* The programs, best first. slirp4netns starts in a quarter of pasta's time, and needs no route. */
static const struct wf_uplink_program {
    const char *name, *flags;
} programs[] = {
    {"slirp4netns",
     "--configure --mtu=65520 --disable-host-loopback --ready-fd=1 --cidr=" WF_UPLINK_SUBNET ".0/24"},
    {"pasta",
     "--config-net --quiet --no-map-gw -t none -u none -T none -U none --ns-ifname " WF_UPLINK_INTERFACE
     " --dns-forward " WF_UPLINK_NAMESERVER},
};
static const struct wf_uplink_program *const slirp = &programs[0];

/* Gives the first installed program after `tried`, which may be NULL, and sets *path to it. */
static const struct wf_uplink_program *next_program(const char **path, wf_arena *arena, const wf_value *env,
                                                    const struct wf_uplink_program *tried)
{
    const struct wf_uplink_program *program = tried ? tried + 1 : programs;
    for (; program < programs + WF_COUNT(programs); program++) {
        *path = wf_find_program(arena, &wf_host_fs, wf_text_at(env, "PATH"), program->name);
        if (*path)
            return program;
    }
    return NULL;
}

int wf_uplink_find(const char **name, const wf_value *env, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *path;
    const struct wf_uplink_program *program = next_program(&path, &arena, env, NULL);
    WF_TRY(wf_arena_check(&arena, err));
    if (!program)
        return wf_fail(err, WF_ENOTFOUND, "slirp4netns is not installed; run `sudo apt install slirp4netns`");
    if (access("/dev/net/tun", R_OK | W_OK) < 0)
        return wf_fail(
            err, WF_ENOTFOUND,
            "/dev/net/tun cannot be opened; run `sudo modprobe tun && sudo chmod 666 /dev/net/tun`");
    *name = program->name;
    return WF_OK;
}

/* Gives the arguments that name the network. */
static const char *target_arguments(wf_arena *arena, const wf_uplink *uplink)
{
    if (uplink->program == slirp)
        return wf_format(arena, "%d " WF_UPLINK_INTERFACE, uplink->holder);
    /* Root's pasta gives up the right to open the namespace by its name, so that is its stdin. */
    if (wf_is_privileged())
        return "--runas 0:0 --netns-only --no-netns-quit --netns /proc/self/fd/0";
    return wf_format(arena, "--runas %u:%u --userns /proc/%d/ns/user --netns /proc/%d/ns/net", geteuid(),
                     getegid(), uplink->holder, uplink->holder);
}

/* Starts the next program that is installed, if there is one. */
static int start_next(wf_uplink *uplink, const wf_value *env, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *path;
    uplink->program = next_program(&path, &arena, env, uplink->program);
    if (!uplink->program)
        return wf_arena_check(&arena, err);
    wf_value *words = wf_array(&arena);
    wf_push(&arena, words, wf_string(&arena, path));
    wf_split_arguments(&arena, words, uplink->program->flags, NULL);
    wf_split_arguments(&arena, words, target_arguments(&arena, uplink), NULL);
    wf_command command = {
        .argv = wf_string_list(&arena, words), .env = (const char *[]){NULL}, .cwd = "/", .search_path = ""};
    const char *namespace_path = wf_format(&arena, "/proc/%d/ns/net", uplink->holder);
    WF_TRY(wf_arena_check(&arena, err));

    WF_AUTO_FD int net_namespace = open(namespace_path, O_RDONLY | O_CLOEXEC);
    uplink->errors = wf_memory_file(wf_span_of(""));
    int ends[2];
    if (net_namespace < 0 || uplink->errors < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return wf_fail_errno(err, "start %s", path);
    uplink->ready = ends[0];
    WF_AUTO_FD int output = ends[1];
    return wf_supervisor_spawn(&uplink->control, &uplink->supervisor, &command,
                               (int[]){net_namespace, output, uplink->errors}, err);
}

int wf_uplink_start(wf_uplink *uplink, pid_t holder, const wf_value *env, wf_error *err)
{
    uplink->holder = holder;
    WF_TRY(wf_supervisor_start(&uplink->supervisor, err));
    return start_next(uplink, env, err);
}

/* Sets `failure` to the program's last words, unless an earlier program has failed. */
static void note_failure(wf_uplink *uplink, const char *otherwise)
{
    WF_AUTO_BUF wf_buf output = {0};
    wf_span cause = wf_span_of(otherwise);
    if (lseek(uplink->errors, 0, SEEK_SET) == 0 && wf_read_all(&output, uplink->errors, 1 << 16) == 0 &&
        output.len)
        cause = wf_trim(wf_span_of(wf_buf_text(&output)));
    /* slirp4netns ends with a line that only says that its child has failed. */
    const char *summary = strstr(cause.ptr, "\nchild failed");
    if (summary)
        cause.len = (size_t)(summary - cause.ptr);
    size_t last = wf_last_lines(cause, 1);
    if (!uplink->failure.code)
        wf_error_set(&uplink->failure, WF_ESYSTEM, "%s failed: %.*s", uplink->program->name,
                     (int)(cause.len - last), cause.ptr + last);
}

/* Waits until the program is ready or has failed. slirp4netns then writes "1", and pasta goes to the
 * background, where it stays among the supervisor's descendants. A cancellation does not end this, since the
 * job's always() steps need the network too. */
static bool await_program(wf_uplink *uplink)
{
    struct pollfd fds[] = {{uplink->ready, POLLIN, 0}, {uplink->control, POLLIN, 0}};
    for (int64_t limit = wf_now() + READY_LIMIT_MS; !fds[1].revents;) {
        if (wf_now() >= limit) {
            note_failure(uplink, "it did not get ready");
            return false;
        }
        wf_stop_poll(NULL, WF_GO_ON, fds, WF_COUNT(fds), limit);
        char byte;
        if (fds[0].revents && read(uplink->ready, &byte, 1) == 1 && byte == '1')
            return true;
        if (fds[0].revents)
            fds[0] = (struct pollfd){.fd = -1};
    }
    wf_exit_status status = {0};
    bool is_ready = read(uplink->control, &status, sizeof status) > 0 && uplink->program != slirp &&
                    status.kind == WF_COMMAND_EXITED && status.value == 0;
    if (!is_ready)
        note_failure(uplink, "it ended at once");
    return is_ready;
}

int wf_uplink_await(wf_uplink *uplink, const wf_images *images, wf_error *err)
{
    while (uplink->ready >= 0) {
        bool is_ready = await_program(uplink);
        wf_close(&uplink->ready);
        wf_close(&uplink->errors);
        if (is_ready) {
            uplink->failure.code = WF_OK;
            return WF_OK;
        }
        wf_close(&uplink->control);
        WF_TRY(start_next(uplink, images->net->env, err));
    }
    return WF_OK;
}

bool wf_uplink_serves_others(const wf_uplink *uplink)
{
    return uplink->program == slirp; /* pasta answers to only one address */
}

void wf_uplink_free(wf_uplink *uplink)
{
    int saved = errno;
    /* A supervisor that ends with a child left has to search all the machine's processes for it. */
    wf_exit_status status;
    if (uplink->control >= 0 && send(uplink->control, &(int32_t){SIGKILL}, sizeof(int32_t), MSG_NOSIGNAL) > 0)
        TEMP_FAILURE_RETRY(recv(uplink->control, &status, sizeof status, 0));
    wf_supervisor_end(&uplink->supervisor);
    wf_close(&uplink->control);
    wf_close(&uplink->errors);
    wf_close(&uplink->ready);
    *uplink = (wf_uplink)WF_UPLINK_INIT;
    errno = saved;
}
