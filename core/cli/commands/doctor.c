/* wfrun doctor. */
#include "cli/cli.h"

#include "api/api.h"
#include "base/json.h"
#include "cli/console/output.h"
#include "container/builtin.h"
#include "container/docker.h"
#include "container/engine_box.h"
#include "job/docker/docker.h"
#include "process/cgroup.h"
#include "process/child.h"
#include "process/subids.h"

#include <unistd.h>

enum { ANSWER_LIMIT_MS = 20000 };

/* The checks so far, each as --json prints it. */
typedef struct check_list {
    wf_arena *arena;
    const wf_engine *engine;
    wf_value *checks;
} check_list;

/* Adds a check's result. `fix` is NULL if all is well, and otherwise says how to mend the gap. */
static void add_check(const check_list *list, const char *name, const char *detail, const char *fix)
{
    wf_value *check = wf_object(list->arena);
    wf_set_text(list->arena, check, "name", name);
    wf_set(list->arena, check, "ok", wf_bool(!fix));
    wf_set_text(list->arena, check, "detail", wf_strdup(list->arena, detail));
    wf_set_text(list->arena, check, "fix", fix);
    wf_push(list->arena, list->checks, check);
}

static bool check_namespaces(const check_list *list)
{
    const char *advice = wf_builtin_advice(list->arena);
    wf_error err;
    if (wf_builtin_probe(false, &err) == 0) {
        add_check(list, "namespaces", wf_is_privileged() ? "as root" : "in a user namespace", NULL);
        return true;
    }
    if (!advice)
        advice = "use Linux 5.13 or later, outside any container or seccomp filter that forbids namespaces";
    add_check(list, "namespaces", err.message,
              wf_format(list->arena, "%s. Until then, YAML jobs need --isolation host", advice));
    return false;
}

/* Checks for namespaces and overlay mounts, and tells whether there are both, as a sandbox needs. */
static bool check_sandbox(const check_list *list)
{
    if (!check_namespaces(list)) {
        add_check(list, "overlay", "needs namespaces", "mend those first");
        return false;
    }
    wf_error err;
    if (wf_builtin_probe(true, &err) != 0) {
        add_check(list, "overlay", err.message, "run `sudo modprobe overlay`, on Linux 5.13 or later");
        return false;
    }
    add_check(list, "overlay", "can be mounted", NULL);
    return true;
}

/* Tells whether a container can have more than one user. */
static bool check_subids(const check_list *list)
{
    WF_AUTO_SUPERVISOR wf_supervisor supervisor = WF_NO_SUPERVISOR;
    uint32_t listed = wf_id_count();
    uint32_t mapped = 1;
    wf_error err;
    bool became_root =
        wf_supervisor_start(&supervisor, &err) == 0 && wf_become_root(&mapped, &supervisor, true, &err) == 0;
    bool has_subids = became_root && mapped > 1;
    if (has_subids && wf_is_privileged())
        add_check(list, "subuids", "root needs none", NULL);
    else if (has_subids)
        add_check(list, "subuids", wf_format(list->arena, "%u ids", mapped - 1), NULL);
    else if (listed > 1)
        add_check(list, "subuids", "they are listed, but cannot be mapped",
                  "run `sudo apt install uidmap`; it also needs namespaces");
    else
        add_check(
            list, "subuids", "there are none, so a container has one user, and chown and su fail in it",
            wf_format(
                list->arena,
                "run `sudo apt install uidmap && sudo usermod --add-subuids 100000-165535 --add-subgids "
                "100000-165535 %s`, with a range that /etc/subuid has free",
                wf_engine_login(list->engine)));
    return has_subids;
}

/* Adds a gap from a message that has the cause, a semicolon and the fix. */
static void add_gap(const check_list *list, const char *name, const char *effect, const char *message)
{
    size_t length = strcspn(message, ";");
    add_check(list, name, wf_format(list->arena, "%s, since %.*s", effect, (int)length, message),
              wf_strdup(list->arena, message + length + strspn(message + length, "; ")));
}

static void check_network(const check_list *list)
{
    const char *program;
    wf_error why;
    if (wf_uplink_find(&program, wf_engine_environment(list->engine), &why) == 0) {
        add_check(list, "network", wf_format(list->arena, "jobs' networks lead out through %s", program),
                  NULL);
        return;
    }
    add_gap(list, "network", "jobs have only a loopback", why.message);
}

static void check_limits(const check_list *list)
{
    wf_cgroup_owner owner = wf_cgroup_this_process();
    bool has_memory = wf_cgroup_is_delegated(&owner, "memory");
    if (has_memory && wf_cgroup_is_delegated(&owner, "cpu")) {
        add_check(list, "limits", "a delegated cgroup applies --memory and --cpus", NULL);
        return;
    }
    if (has_memory) {
        add_check(
            list, "limits", "a delegated cgroup applies --memory, but not --cpus",
            "run `sudo systemctl edit user@.service`, add `Delegate=cpu memory pids` under `[Service]`, and log in again");
        return;
    }
    const char *fix = "start wfrun with `systemd-run --user --scope -p Delegate=yes wfrun ...`";
    if (!wf_exists("/sys/fs/cgroup/cgroup.controllers"))
        fix = "boot with `systemd.unified_cgroup_hierarchy=1`, for cgroups of version 2 alone";
    else if (owner.user == 0)
        fix = "start wfrun with `systemd-run --scope -p Delegate=yes wfrun ...`";
    add_check(list, "limits",
              "no cgroup is delegated, so a container's --memory is only measured and --cpus is not applied",
              fix);
}

static bool is_installed(const check_list *list, const char *name)
{
    return wf_find_program(list->arena, &wf_host_fs, wf_text_at(wf_engine_environment(list->engine), "PATH"),
                           name) != NULL;
}

/* Checks what a step's `docker` needs, in the order in which its first call would find the gaps. */
static int probe_job_engine(const check_list *list, wf_error *why)
{
    const wf_value *env = wf_engine_environment(list->engine);
    const char *client;
    const char *folder = wf_path_join(list->arena, wf_engine_store(list->engine)->state, "work");
    while (!wf_is_folder(folder) && strlen(folder) > 1)
        folder = wf_path_parent(list->arena, folder);
    WF_TRY(wf_job_docker_check_client(&client, list->arena, &wf_host_fs, env, why));
    WF_TRY(wf_job_docker_check(env, folder, why));
    return wf_engine_box_probe(folder, why);
}

static void check_job_engine(const check_list *list, bool has_sandbox, bool has_subids)
{
    wf_error why;
    if (!has_sandbox)
        add_check(list, "job-docker", "needs namespaces and overlay", "mend those first");
    else if (probe_job_engine(list, &why) < 0)
        add_gap(list, "job-docker", "jobs cannot use docker", why.message);
    else if (wf_job_docker_check_names(wf_engine_environment(list->engine), &why) < 0)
        add_gap(list, "job-docker", "jobs can use docker, but containers cannot find each other by name",
                why.message);
    else if (!has_subids)
        add_check(list, "job-docker", "jobs can use docker, but its containers have only the user root",
                  "mend the subuids");
    else
        add_check(list, "job-docker", "jobs can use docker, each with an engine of its own", NULL);
}

/* A job does not see the plugins in the user's home. */
static void check_compose(const check_list *list)
{
    const char *plugins = "/usr/local/lib/docker/cli-plugins:/usr/local/libexec/docker/cli-plugins:"
                          "/usr/lib/docker/cli-plugins:/usr/libexec/docker/cli-plugins";
    const char *fix =
        "install Docker's compose plugin for all users: `sudo apt install docker-compose-v2` on "
        "Ubuntu, and `sudo apt install docker-compose` on Debian 13";
    if (wf_find_program(list->arena, &wf_host_fs, plugins, "docker-compose"))
        add_check(list, "compose", "jobs have `docker compose`", NULL);
    else if (is_installed(list, "docker-compose"))
        add_check(list, "compose", "jobs have `docker-compose`, but not `docker compose`", fix);
    else
        add_check(list, "compose", "not installed, so jobs have no `docker compose`", fix);
}

static void check_runtime(const check_list *list, wf_runtime runtime)
{
    const char *name = wf_runtime_name(runtime);
    wf_net net = {.env = wf_engine_environment(list->engine)};
    if (!wf_docker_is_installed(runtime, net.env)) {
        add_check(
            list, name, wf_format(list->arena, "not installed; --engine %s needs it", name),
            wf_format(list->arena, "run `sudo apt install %s`", runtime == WF_DOCKER ? "docker.io" : name));
        return;
    }
    wf_container_host host = {.images = {.net = &net}};
    const char *version;
    wf_error err;
    if (wf_docker_version(&version, list->arena, runtime, &host, &err) >= 0) {
        add_check(list, name, version, NULL);
        return;
    }
    const char *fix = "see what `podman info` says";
    if (runtime == WF_DOCKER)
        fix =
            "start its daemon (`sudo systemctl start docker`), and join the group `docker` or set DOCKER_HOST";
    add_check(list, name, wf_excerpt(list->arena, (wf_span){err.message, strcspn(err.message, "\n")}, 200),
              fix);
}

static void check_program(const check_list *list, const char *name, const char *package, const char *use)
{
    const wf_value *env = wf_engine_environment(list->engine);
    wf_command command = {.argv = (const char *[]){name, "--version", NULL},
                          .env = wf_variable_list(list->arena, env),
                          .cwd = "/",
                          .search_path = wf_text_at(env, "PATH")};
    wf_stop timeout = {.reason = WF_KILLED, .time = wf_now() + ANSWER_LIMIT_MS};
    WF_AUTO_BUF wf_buf text = {0};
    wf_error err;
    if (command.env && wf_capture(&text, &command, &timeout, &err) == 0)
        add_check(list, name, wf_strndup(list->arena, wf_buf_text(&text), strcspn(wf_buf_text(&text), "\n")),
                  NULL);
    else
        add_check(list, name, wf_format(list->arena, "not found; %s", use),
                  wf_format(list->arena, "run `sudo apt install %s`", package));
}

static void print_checks(const wf_value *checks)
{
    WF_EACH(check, checks) {
        const char *fix = wf_get_text(check->value, "fix");
        out_printf("%-8s%-12s%s\n", fix ? "gap" : "ok", wf_text_at(check->value, "name"),
                   wf_text_at(check->value, "detail"));
        if (fix)
            out_printf("%20sFix: %s.\n", "", fix);
    }
}

int cli_doctor(cli *c)
{
    check_list list = {.arena = &c->arena, .engine = c->engine, .checks = wf_array(&c->arena)};
    bool has_sandbox = check_sandbox(&list);
    bool has_subids = check_subids(&list);
    check_network(&list);
    check_limits(&list);
    check_job_engine(&list, has_sandbox, has_subids);
    check_compose(&list);
    check_runtime(&list, WF_DOCKER);
    check_runtime(&list, WF_PODMAN);
    check_program(&list, "node", "nodejs", "JavaScript actions need it");
    check_program(&list, "git", "git", "other repositories and remote actions need it");
    if (c->json)
        out_json(list.checks, WF_JSON_INDENT);
    else
        print_checks(list.checks);
    return has_sandbox ? 0 : EXIT_FAILED;
}
