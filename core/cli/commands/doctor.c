/* wfrun doctor. */
#include "cli/cli.h"

#include "api/private.h"
#include "base/json.h"
#include "cli/console/output.h"
#include "container/builtin.h"
#include "container/docker.h"
#include "process/child.h"
#include "process/subids.h"

#include <unistd.h>

enum { ANSWER_LIMIT_MS = 20000 };

typedef struct doctor {
    wf_arena *arena;
    const wf_engine *engine;
    wf_value *checks;
} doctor;

/* A gap has a fix. */
static void note(const doctor *d, const char *name, const char *detail, const char *fix)
{
    wf_value *check = wf_object(d->arena);
    wf_set_text(d->arena, check, "name", name);
    wf_set(d->arena, check, "ok", wf_bool(!fix));
    wf_set_text(d->arena, check, "detail", wf_strdup(d->arena, detail));
    wf_set_text(d->arena, check, "fix", fix);
    wf_push(d->arena, d->checks, check);
}

static bool check_kernel(const doctor *d)
{
    const char *advice = wf_builtin_advice(d->arena);
    wf_error err;
    bool has_spaces = wf_builtin_probe(false, &err) == 0;
    if (has_spaces)
        note(d, "namespaces", wf_is_privileged() ? "as root" : "in a user namespace", NULL);
    else
        note(
            d, "namespaces", err.message,
            wf_format(
                d->arena, "%s. Until then, YAML jobs need --isolation host",
                advice
                    ? advice
                    : "use Linux 5.13 or later, outside any container or seccomp filter that forbids namespaces"));
    bool has_overlay = has_spaces && wf_builtin_probe(true, &err) == 0;
    note(d, "overlay",
         has_overlay  ? "can be mounted"
         : has_spaces ? err.message
                      : "needs namespaces",
         has_overlay  ? NULL
         : has_spaces ? "run `sudo modprobe overlay`, on Linux 5.13 or later"
                      : "mend those first");
    return has_overlay;
}

static void check_ids(const doctor *d)
{
    WF_AUTO_SUPERVISOR wf_supervisor supervisor = WF_NO_SUPERVISOR;
    uint32_t listed = wf_id_count(), had = 1;
    wf_error err;
    if (wf_supervisor_start(&supervisor, &err) == 0 && wf_become_root(&had, &supervisor, true, &err) == 0 &&
        had > 1)
        note(d, "subuids", wf_is_privileged() ? "root needs none" : wf_format(d->arena, "%u ids", had - 1),
             NULL);
    else if (listed > 1)
        note(d, "subuids", "they are listed, but cannot be mapped",
             "run `sudo apt install uidmap`; it also needs namespaces");
    else
        note(d, "subuids", "there are none, so a container has one user, and chown and su fail in it",
             wf_format(
                 d->arena,
                 "run `sudo apt install uidmap && sudo usermod --add-subuids 100000-165535 --add-subgids "
                 "100000-165535 %s`, with a range that /etc/subuid has free",
                 wf_engine_login(d->engine)));
}

static void check_way_out(const doctor *d)
{
    const char *helper = wf_network_find_helper(d->arena, wf_engine_environment(d->engine));
    bool has_tunnel = access("/dev/net/tun", R_OK | W_OK) == 0;
    if (helper)
        note(d, "network", wf_format(d->arena, "private networks lead out through %s", helper), NULL);
    else
        note(
            d, "network", "a job with services has no way out of its private network",
            has_tunnel
                ? "run `sudo apt install passt`, or install slirp4netns"
                : "run `sudo modprobe tun && sudo chmod 666 /dev/net/tun`, and install passt or slirp4netns");
}

static void check_engine(const doctor *d, wf_runtime runtime)
{
    const char *name = wf_runtime_name(runtime), *version;
    wf_container_host host = {{.net = &(wf_net){wf_engine_environment(d->engine)}}};
    wf_error err;
    if (!wf_docker_is_installed(runtime, wf_engine_environment(d->engine)))
        note(d, name, "not installed; only Dockerfile actions and unusual options need Docker or podman",
             wf_format(d->arena, "run `sudo apt install %s`", runtime == WF_DOCKER ? "docker.io" : name));
    else if (wf_docker_version(&version, d->arena, runtime, &host, &err) < 0)
        note(
            d, name, wf_excerpt(d->arena, (wf_span){err.message, strcspn(err.message, "\n")}, 200),
            runtime == WF_DOCKER
                ? "start its daemon (`sudo systemctl start docker`), and join the group `docker` or set DOCKER_HOST"
                : "see what `podman info` says");
    else
        note(d, name, version, NULL);
}

static void check_program(const doctor *d, const char *name, const char *package, const char *use)
{
    const wf_value *env = wf_engine_environment(d->engine);
    wf_command command = {(const char *[]){name, "--version", NULL}, wf_variable_list(d->arena, env), "/",
                          wf_text_at(env, "PATH")};
    WF_AUTO_BUF wf_buf text = {0};
    wf_error err;
    if (command.env &&
        wf_capture(&text, &command, &(wf_stop){NULL, WF_KILLED, NULL, wf_now() + ANSWER_LIMIT_MS}, &err) == 0)
        note(d, name, wf_strndup(d->arena, wf_buf_text(&text), strcspn(wf_buf_text(&text), "\n")), NULL);
    else
        note(d, name, wf_format(d->arena, "not found; %s", use),
             wf_format(d->arena, "run `sudo apt install %s`", package));
}

int cli_doctor(cli *c)
{
    doctor d = {&c->arena, c->engine, wf_array(&c->arena)};
    bool has_sandbox = check_kernel(&d);
    check_ids(&d);
    check_way_out(&d);
    check_engine(&d, WF_DOCKER);
    check_engine(&d, WF_PODMAN);
    check_program(&d, "node", "nodejs", "JavaScript actions need it");
    check_program(&d, "git", "git", "other repositories and remote actions need it");
    if (c->json)
        out_json(d.checks, WF_JSON_INDENT);
    WF_EACH(check, c->json ? NULL : d.checks) {
        const char *fix = wf_get_text(check->value, "fix");
        out_printf("%-8s%-12s%s\n", fix ? "gap" : "ok", wf_text_at(check->value, "name"),
                   wf_text_at(check->value, "detail"));
        if (fix)
            out_printf("%20sFix: %s.\n", "", fix);
    }
    return has_sandbox ? 0 : EXIT_FAILED;
}
