#include "job/docker/settings.h"

#include "job/docker/docker.h"

#define SETTINGS_FOLDER WF_ENGINE_FOLDER "/.config/containers"
#define HELPERS WF_ENGINE_FOLDER "/helpers"
#define NO_UPLINK WF_ENGINE_FOLDER "/no-uplink"

/* Docker's defaults, where podman's differ. Nothing here may need systemd, a cgroup or the machine's keyring.
 */
static const char general[] =
    "[containers]\n"
    "netns = 'bridge'\n"
    "base_hosts_file = 'none'\n"
    "host_containers_internal_ip = '" WF_DOCKER_GATEWAY "'\n"
    "default_capabilities = ['AUDIT_WRITE', 'CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'MKNOD',\n"
    "  'NET_BIND_SERVICE', 'NET_RAW', 'SETFCAP', 'SETGID', 'SETPCAP', 'SETUID', 'SYS_CHROOT']\n"
    "default_sysctls = ['net.ipv4.ping_group_range=0 0', 'net.ipv4.ip_unprivileged_port_start=0']\n"
    "http_proxy = false\n"
    "keyring = false\n"
    "label = false\n"
    "log_driver = 'k8s-file'\n"
    "pids_limit = 0\n"
    "[network]\n"
    "default_rootless_network_cmd = 'slirp4netns'\n";

static const char engine[] = "[engine]\n"
                             "cgroup_manager = 'cgroupfs'\n"
                             "events_logger = 'file'\n"
                             "image_default_format = 'v2s2'\n"
                             "lock_type = 'file'\n"
                             "network_cmd_options = ['enable_ipv6=false']\n";

static const char storage[] = "[storage]\n"
                              "driver = 'overlay'\n"
                              "runroot = '" WF_ENGINE_FOLDER "/containers'\n"
                              "graphroot = '" WF_PODMAN_DATA "/storage'\n"
                              "rootless_storage_path = '" WF_PODMAN_DATA "/storage'\n"
                              "[storage.options]\n"
                              "additionalimagestores = ['" WF_PODMAN_IMAGES "']\n"
                              "[storage.options.overlay]\n";

/* As for Docker, a registry on the loopback needs no TLS. */
static const char registries[] = "unqualified-search-registries = ['docker.io']\n"
                                 "[[registry]]\nlocation = 'localhost'\ninsecure = true\n"
                                 "[[registry]]\nlocation = '127.0.0.1'\ninsecure = true\n";

static const char policy[] = "{\"default\": [{\"type\": \"insecureAcceptAnything\"}]}\n";

/* Stands in for slirp4netns, without which podman makes no network. Its containers then reach each other, and
 * are reached at their published ports. podman asks for the flags, and then waits for a byte on descriptor 3.
 */
static const char no_uplink[] = "#!/bin/sh\n"
                                "case $1 in --help | --version) exit 0 ;; esac\n"
                                "printf 1 >&3\n";

/* netavark makes a bridge and some twenty iptables rules for a network's first container, and removes them
 * after its last. That takes longer than all the rest of a `docker run`. A container on the default network
 * that publishes no port needs only one rule, so for that netavark gets an iptables that does nothing. When
 * such a container has ended, its interface goes with its namespace, and nothing else has to. */
static const char netavark_script[] =
    "request=$(cat)\n"
    "rule='POSTROUTING -t nat -o tap0 -j MASQUERADE'\n"
    "case $request in\n"
    "  *'\"host_port\"'* | *'\"network_interface\"'*'\"network_interface\"'*) ;;\n"
    "  *'\"network_interface\":\"podman0\"'*)\n"
    "    ! grep -qzx cleanup /proc/$PPID/cmdline || exit 0\n"
    "    case \" $* \" in *' setup '*) iptables -C $rule 2>/dev/null || iptables -A $rule & ;; esac\n"
    "    PATH=" HELPERS ":$PATH ;;\n"
    "esac\n"
    "printf %s \"$request\" | \"$netavark\" \"$@\" || exit\n"
    /* netavark 1.4's bridge changes its address as containers come and go, which cuts the others off for
       seconds. */
    "ip -br link show type bridge 2>/dev/null | while read -r name _ address _; do\n"
    "  ip link set dev \"$name\" address \"$address\"\n"
    "done\n"
    "wait $!\n";

static const char idle_iptables[] = "#!/bin/sh\n"
                                    "[ \"$1\" != --version ] || PATH=${PATH#*:} exec iptables --version\n";

const char *wf_podman_search_path(wf_arena *arena, const wf_value *env)
{
    return wf_format(arena, "%s:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
                     wf_text_at(env, "PATH"));
}

static const char *find_program(wf_arena *arena, const wf_value *env, const char *name)
{
    return wf_find_program(arena, &wf_host_fs, wf_podman_search_path(arena, env), name);
}

bool wf_podman_has_uplink(const wf_value *env)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    return wf_engine_box_has_tun() && find_program(&arena, env, "slirp4netns");
}

const char *wf_podman_find_helper(wf_arena *arena, const wf_value *env, const char *name)
{
    const char *podman = find_program(arena, env, "podman");
    if (!podman)
        return NULL;
    const char *prefix = wf_path_parent(arena, wf_path_parent(arena, wf_real_path(arena, podman)));
    const char *folders =
        wf_format(arena,
                  "%s/libexec/podman:%s/lib/podman:/usr/local/libexec/podman:/usr/local/lib/podman:"
                  "/usr/libexec/podman:/usr/lib/podman",
                  prefix, prefix);
    return wf_find_program(arena, &wf_host_fs, folders, name);
}

static const char *general_settings(wf_arena *arena, const wf_value *env)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_buf_puts(&text, general);
    /* podman 4 takes a store that has images for an old one, and would choose CNI. */
    if (wf_podman_find_helper(arena, env, "netavark"))
        wf_buf_puts(&text, "network_backend = 'netavark'\n");
    wf_buf_puts(&text, engine);
    /* crun refuses a machine that has cgroups of both versions. */
    if (find_program(arena, env, "runc"))
        wf_buf_puts(&text, "runtime = 'runc'\n");
    if (!wf_podman_has_uplink(env))
        wf_buf_puts(&text, "network_cmd_path = '" NO_UPLINK "'\n");
    return wf_buf_keep(&text, arena);
}

static void wrap_netavark(wf_arena *arena, wf_box *box, const wf_value *env)
{
    const char *netavark = wf_podman_find_helper(arena, env, "netavark");
    if (!netavark || !find_program(arena, env, "iptables"))
        return;
    WF_AUTO_BUF wf_buf script = {0};
    wf_buf_puts(&script, "#!/bin/sh\nnetavark=");
    wf_shell_quote(&script, netavark);
    wf_buf_printf(&script, "\n%s", netavark_script);
    wf_box_write_script(box, HELPERS "/iptables", idle_iptables);
    wf_box_write_script(box, HELPERS "/netavark", wf_buf_keep(&script, arena));
}

static const wf_value *variables(wf_arena *arena, const wf_value *env)
{
    /* While podman sets up a network, it sees nothing of /run but XDG_RUNTIME_DIR, and hangs without its
     * data. The last three tell podman that it is rootless, and has its user namespace already. */
    static const char *const fixed[][2] = {{"HOME", WF_ENGINE_FOLDER},
                                           {"XDG_RUNTIME_DIR", WF_ENGINE_FOLDER},
                                           {"XDG_DATA_HOME", WF_PODMAN_DATA},
                                           {"TMPDIR", WF_PODMAN_DATA "/tmp"},
                                           {"CONTAINERS_HELPER_BINARY_DIR", HELPERS},
                                           {"CONTAINERS_CONF", SETTINGS_FOLDER "/containers.conf"},
                                           {"CONTAINERS_STORAGE_CONF", SETTINGS_FOLDER "/storage.conf"},
                                           {"_CONTAINERS_USERNS_CONFIGURED", "done"},
                                           {"_CONTAINERS_ROOTLESS_UID", "1001"},
                                           {"_CONTAINERS_ROOTLESS_GID", "1001"}};
    wf_value *own = wf_map(arena);
    WF_EACH(entry, env) {
        if (wf_word_in(entry->key, WF_PROXY_VARIABLES " no_proxy NO_PROXY SSL_CERT_FILE SSL_CERT_DIR"))
            wf_set(arena, own, entry->key, entry->value);
    }
    for (size_t i = 0; i < WF_COUNT(fixed); i++)
        wf_set_text(arena, own, fixed[i][0], fixed[i][1]);
    wf_set_text(arena, own, "PATH", wf_podman_search_path(arena, env));
    return own;
}

int wf_podman_configure(const wf_value **out, wf_arena *arena, wf_box *box, const wf_value *env,
                        bool has_many_ids, wf_error *err)
{
    const char *const files[][2] = {{"containers.conf", general_settings(arena, env)},
                                    {"storage.conf", wf_format(arena, "%signore_chown_errors = '%s'\n",
                                                               storage, has_many_ids ? "false" : "true")},
                                    {"registries.conf", registries},
                                    {"policy.json", policy},
                                    /* Scripts look for this file to learn that they are in a container. */
                                    {"mounts.conf", SETTINGS_FOLDER "/dockerenv:/.dockerenv\n"},
                                    {"dockerenv", ""}};
    *out = variables(arena, env);
    WF_TRY(wf_arena_check(arena, err));
    for (size_t i = 0; i < WF_COUNT(files); i++)
        WF_TRY(wf_box_write(box, wf_path_join(arena, SETTINGS_FOLDER, files[i][0]), files[i][1], err));
    wf_box_write_script(box, NO_UPLINK, no_uplink);
    wrap_netavark(arena, box, env);
    wf_box_make_folder(box, WF_PODMAN_DATA "/tmp");
    return wf_arena_check(arena, err);
}
