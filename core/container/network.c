#include "container/network.h"

#include "process/child.h"
#include "process/subids.h"

#include <sched.h>
#include <unistd.h>

enum { READY_LIMIT_MS = 20000 };

#define PASTA_DNS "169.254.0.53"

/* The programs that connect a private network to the outside. Neither may lead to this machine's loopback,
 * where the user's own servers are. */
static const struct helper {
    const char *name, *nameserver;
    const char *flags;
} helpers[] = {
    {"pasta", PASTA_DNS,
     "--config-net --quiet --no-map-gw -t none -u none -T none -U none --dns-forward " PASTA_DNS " --runas"},
    {"slirp4netns", "10.0.2.3", "--configure --mtu=65520 --disable-host-loopback --ready-fd=1"},
};

static const char *find_helper(wf_arena *arena, const wf_value *env, const struct helper *helper)
{
    return wf_find_program(arena, &wf_host_fs, wf_text_at(env, "PATH"), helper->name);
}

const char *wf_network_find_helper(wf_arena *arena, const wf_value *env)
{
    if (access("/dev/net/tun", R_OK | W_OK) < 0)
        return NULL;
    for (size_t i = 0; i < WF_COUNT(helpers); i++)
        if (find_helper(arena, env, &helpers[i]))
            return helpers[i].name;
    return NULL;
}

static const char **helper_arguments(wf_arena *arena, const struct helper *helper, const char *program,
                                     pid_t pid)
{
    wf_value *words = wf_array(arena);
    const char *users = wf_format(arena, "/proc/%d/ns/user", pid);
    const char *net_namespace = wf_format(arena, "/proc/%d/ns/net", pid);
    bool is_pasta = helper == &helpers[0];
    bool privileged = wf_is_privileged();
    const char *rest;
    if (!is_pasta)
        rest = wf_format(arena, "%d tap0", pid);
    else if (privileged)
        rest = "0:0 --netns-only --no-netns-quit --netns /proc/self/fd/0";
    else
        rest = wf_format(arena, "%u:%u --userns %s --netns %s", geteuid(), getegid(), users, net_namespace);
    wf_push(arena, words, wf_string(arena, program));
    wf_split_arguments(arena, words, wf_format(arena, "%s %s", helper->flags, rest), NULL);
    return wf_string_list(arena, words);
}

/* Starts a helper and waits until it is ready. slirp4netns writes a byte then, and pasta goes to the
 * background. Either stays among the descendants of a supervisor of its own. */
static int start_helper(wf_network *network, const char *const *argv, const wf_stop *outer, wf_error *err)
{
    wf_stop stop = {.outer = outer, .reason = WF_TIMED_OUT, .time = wf_now() + READY_LIMIT_MS};
    WF_AUTO_BUF wf_buf output = {0};
    WF_AUTO_ARENA wf_arena arena = {0};
    /* As its input: root's pasta gives up the right to open it by that name. */
    WF_AUTO_FD int net_namespace =
        open(wf_format(&arena, "/proc/%d/ns/net", network->holder.child), O_RDONLY | O_CLOEXEC);
    WF_AUTO_FD int errors = wf_memory_file(wf_span_of(""));
    int ends[2];
    if (net_namespace < 0 || errors < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return wf_fail_errno(err, "start %s", argv[0]);
    WF_AUTO_FD int ready = ends[0];
    WF_AUTO_FD int theirs = ends[1];
    wf_command command = {.argv = argv, .env = (const char *[]){NULL}, .cwd = "/", .search_path = ""};
    WF_TRY(wf_supervisor_spawn(&network->helper, &network->helper_supervisor, &command,
                               (int[]){net_namespace, theirs, errors}, err));
    struct pollfd fds[] = {{ready, POLLIN, 0}, {network->helper, POLLIN, 0}};
    while (!fds[0].revents && !fds[1].revents) {
        WF_TRY(wf_stop_fail(&stop, err));
        wf_stop_poll(&stop, WF_GO_ON, fds, WF_COUNT(fds), WF_NEVER);
    }
    if (!fds[1].revents)
        return WF_OK;
    wf_exit_status exit_status = {0};
    bool has_status = read(network->helper, &exit_status, sizeof exit_status) > 0;
    if (has_status && exit_status.kind == WF_COMMAND_EXITED && !exit_status.value)
        return WF_OK;
    wf_close(&network->helper);
    wf_span cause = wf_span_of("");
    if (lseek(errors, 0, SEEK_SET) == 0 && wf_read_all(&output, errors, 1 << 16) == 0)
        cause = wf_trim(wf_span_of(wf_buf_text(&output)));
    size_t last = wf_last_lines(cause, 1);
    return wf_fail(err, WF_ESYSTEM, "%s failed: %.*s", wf_path_name(argv[0]), (int)(cause.len - last),
                   cause.ptr + last);
}

/* Connects the network to the outside with the first helper that works. If none does, it only warns. */
static int connect_outside(wf_network *network, const wf_images *images, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_error why = {.code = WF_ENOTFOUND, .message = "neither pasta nor slirp4netns is installed"};
    bool has_tunnel = access("/dev/net/tun", R_OK | W_OK) == 0;
    if (has_tunnel)
        WF_TRY(wf_supervisor_start(&network->helper_supervisor, err));
    else
        wf_error_set(&why, WF_ESYSTEM, "/dev/net/tun cannot be opened");
    for (const struct helper *helper = helpers; has_tunnel && helper < helpers + WF_COUNT(helpers);
         helper++) {
        const char *program = find_helper(&arena, images->net->env, helper);
        const char **argv = NULL;
        if (program)
            argv = helper_arguments(&arena, helper, program, network->holder.child);
        if (argv && start_helper(network, argv, images->stop, &why) == 0) {
            network->nameserver = helper->nameserver;
            return WF_OK;
        }
        WF_TRY(wf_stop_fail(images->stop, err));
    }
    wf_say(&images->messages, true, "the job's private network has no way out: %s; see `wfrun doctor`",
           why.message);
    return WF_OK;
}

static int make_network(wf_network *network, const wf_images *images, wf_error *err)
{
    WF_AUTO_BUF wf_buf ops = {0};
    WF_TRY(wf_supervisor_start(&network->holder, err));
    WF_TRY(wf_become_root(&network->id_count, &network->holder, true, err));
    wf_setup_op_add(&ops, (wf_setup_op){.kind = WF_DO_UNSHARE, .number = CLONE_NEWNET}, NULL, NULL);
    wf_setup_op_add(&ops, (wf_setup_op){.kind = WF_DO_LOOPBACK}, NULL, NULL);
    WF_TRY(wf_supervisor_do(NULL, &network->holder, &ops, -1, err));
    if (network->loopback_only)
        return WF_OK;
    return connect_outside(network, images, err);
}

int wf_network_join(wf_buf *ops, wf_network *network, const wf_images *images, wf_error *err)
{
    pthread_mutex_lock(&network->lock);
    int status = WF_OK;
    if (!network->holder.child)
        status = make_network(network, images, err);
    if (status < 0)
        wf_network_free(network);
    pid_t holder = network->holder.child;
    pthread_mutex_unlock(&network->lock);
    WF_TRY(status);
    WF_AUTO_ARENA wf_arena arena = {0};
    if (!wf_is_privileged())
        wf_setup_op_add(ops, (wf_setup_op){.kind = WF_DO_JOIN}, wf_format(&arena, "/proc/%d/ns/user", holder),
                        NULL);
    wf_setup_op_add(ops, (wf_setup_op){.kind = WF_DO_JOIN}, wf_format(&arena, "/proc/%d/ns/net", holder),
                    NULL);
    return WF_OK;
}

void wf_network_free(wf_network *network)
{
    wf_supervisor_end(&network->helper_supervisor);
    wf_close(&network->helper);
    wf_supervisor_end(&network->holder);
}
