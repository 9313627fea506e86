/* The parts of docker.h that deal with the engine itself and its images. */
#include "container/docker.h"

#include "base/json.h"
#include "container/docker_command.h"
#include "image/reference.h"

#include <openssl/evp.h>
#include <stdlib.h>
#include <unistd.h>

enum { ANSWER_LIMIT_MS = 60000 };

static wf_docker_call call_in(wf_arena *arena, wf_runtime runtime, const wf_container_host *host)
{
    return (wf_docker_call){
        .arena = arena, .runtime = runtime, .env = host->images.net->env, .stop = host->images.stop};
}

bool wf_docker_is_installed(wf_runtime runtime, const wf_value *env)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    return wf_find_program(&arena, &wf_host_fs, wf_text_at(env, "PATH"), wf_runtime_name(runtime)) != NULL;
}

int wf_docker_version(const char **out, wf_arena *arena, wf_runtime runtime, const wf_container_host *host,
                      wf_error *err)
{
    wf_docker_call call = call_in(arena, runtime, host);
    wf_stop limit = {.outer = call.stop, .reason = WF_TIMED_OUT, .time = wf_now() + ANSWER_LIMIT_MS};
    call.stop = &limit;
    wf_docker_add(&call, "version", "--format",
                  runtime == WF_DOCKER ? "{{.Server.Version}}" : "{{.Client.Version}}", NULL);
    return wf_docker_run(out, &call, err);
}

static int inspect(wf_image *out, wf_docker_call call, const char *reference, wf_error *err)
{
    const char *text;
    const wf_value *found;
    wf_docker_add(&call, "image", "inspect", "--", reference, NULL);
    WF_TRY(wf_docker_run(&text, &call, err));
    if (wf_json_parse(&found, call.arena, wf_span_of(text), 0, err) < 0)
        return wf_wrap(err, "what %s says of %s", wf_runtime_name(call.runtime), reference);
    const wf_value *image = wf_value_at(found, 0);
    wf_value *config = wf_object_clone(call.arena, wf_value_get(image, "Config"));
    if (wf_value_get(image, "Healthcheck")) /* where podman has it */
        wf_set(call.arena, config, "Healthcheck", wf_value_get(image, "Healthcheck"));
    const char *id = wf_text_at(image, "Id");
    if (!strchr(id, ':'))
        id = wf_format(call.arena, "sha256:%s", id);
    *out = (wf_image){.id = id, .config = config, .hold = -1};
    return WF_OK;
}

/* Copies the user's choice of a daemon to the folder `login`, since Docker finds its daemon through the same
 * folder as its credentials. */
static int keep_context(wf_value *config, const wf_docker_call *call, const char *login, wf_error *err)
{
    wf_arena *arena = call->arena;
    const char *own = wf_text_at(call->env, "DOCKER_CONFIG");
    if (!*own)
        own = wf_path_join(arena, wf_text_at(call->env, "HOME"), ".docker");
    const wf_value *settings;
    wf_error absent;
    if (wf_json_load(&settings, arena, wf_path_join(arena, own, "config.json"), &absent) == 0)
        wf_set_text(arena, config, "currentContext", wf_get_text(settings, "currentContext"));
    const char *contexts = wf_path_join(arena, own, "contexts");
    if (!wf_exists(contexts))
        return WF_OK;
    if (symlink(wf_real_path(arena, contexts), wf_path_join(arena, login, "contexts")) < 0)
        return wf_fail_errno(err, "write in %s", login);
    return WF_OK;
}

/* Writes a pull's credentials, which both engines take only from a file. It is in memory, and lasts as long
 * as the pull. */
static int write_login(const char *path, const wf_docker_call *call, const wf_image_name *name,
                       const wf_image_options *options, wf_error *err)
{
    wf_arena *arena = call->arena;
    const char *pair =
        wf_format(arena, "%s:%s", options->username, options->password ? options->password : "");
    unsigned char *encoded = wf_alloc(arena, strlen(pair) / 3 + 2, 4);
    WF_TRY(wf_arena_check(arena, err));
    EVP_EncodeBlock(encoded, (const unsigned char *)pair, (int)strlen(pair));
    const char *host =
        wf_streq(name->registry, WF_DOCKER_HUB) ? "https://index.docker.io/v1/" : name->registry;
    wf_value *config = wf_object(arena);
    wf_value *hosts = wf_map(arena);
    wf_value *entry = wf_object(arena);
    wf_set_text(arena, entry, "auth", (const char *)encoded);
    wf_set(arena, hosts, host, entry);
    wf_set(arena, config, "auths", hosts);
    if (call->runtime == WF_DOCKER)
        WF_TRY(keep_context(config, call, path, err));
    WF_TRY(wf_arena_check(arena, err));
    return wf_json_save(wf_path_join(arena, path, "config.json"), config, err);
}

/* Starts a supervisor without commands, which removes the credentials if wfrun is killed. */
static int guard_login(wf_supervisor *guard, const char *login, wf_error *err)
{
    WF_TRY(wf_supervisor_start(guard, err));
    return wf_supervisor_guard_scripts(guard, login, WF_SCRIPTS_OWN, err);
}

/* Runs `docker pull`. `login` is the folder with its credentials, or NULL. */
static int run_pull(wf_docker_call call, const char *login, const wf_image_name *name,
                    const wf_image_options *options, wf_error *err)
{
    if (login && call.runtime == WF_DOCKER)
        wf_docker_add(&call, "--config", login, NULL);
    wf_docker_add(&call, "pull", NULL);
    if (login && call.runtime == WF_PODMAN)
        wf_docker_add(&call, "--authfile", wf_path_join(call.arena, login, "config.json"), NULL);
    if (call.runtime == WF_PODMAN && wf_registry_is_loopback(wf_span_of(name->registry)))
        wf_docker_add(&call, "--tls-verify=false", NULL);
    if (options->platform)
        wf_docker_add(&call, "--platform", options->platform, NULL);
    wf_docker_add(&call, "--", name->name, NULL);
    return wf_docker_run(NULL, &call, err);
}

static int pull(wf_docker_call call, const wf_container_host *host, const wf_image_name *name,
                const wf_image_options *options, wf_error *err)
{
    if (!options->username)
        return run_pull(call, NULL, name, options, err);
    char *login = (char *)wf_strdup(call.arena, WF_LOGINS "/wfrun-XXXXXX");
    if (!*login || !mkdtemp(login))
        return wf_fail_errno(err, "make a folder in " WF_LOGINS);
    const char *mark = NULL;
    WF_AUTO_FD int lock = -1;
    WF_AUTO_SUPERVISOR wf_supervisor guard = WF_NO_SUPERVISOR;
    const char *mark_name = wf_format(call.arena, "%s.login", wf_path_name(login));
    int status = wf_docker_mark(&mark, &lock, call.arena, host, mark_name, err);
    if (status == 0)
        status = guard_login(&guard, wf_real_path(call.arena, login), err);
    if (status == 0)
        status = write_login(login, &call, name, options, err);
    if (status == 0)
        status = run_pull(call, login, name, options, err);
    wf_discard_tree(login);
    if (mark)
        unlink(mark);
    return status;
}

int wf_docker_image(wf_image *out, wf_arena *arena, wf_runtime runtime, const wf_container_host *host,
                    const wf_image_options *options, wf_error *err)
{
    wf_docker_call call = call_in(arena, runtime, host);
    wf_image_name name;
    const char *version;
    WF_TRY(wf_image_name_parse(&name, arena, options->reference, err));
    bool may_pull = name.registry && options->pull != WF_PULL_NEVER && !host->images.net->offline;
    bool takes_stored = options->pull < WF_PULL_ALWAYS || !may_pull;
    if (takes_stored && inspect(out, call, options->reference, err) == 0)
        return WF_OK;
    WF_TRY(wf_docker_version(&version, arena, runtime, host, err));
    if (!may_pull)
        return wf_fail(err, WF_ENOTFOUND, "%s has no image %s; `%s pull` gets it", wf_runtime_name(runtime),
                       options->reference, wf_runtime_name(runtime));
    wf_docker_call shown = call;
    shown.messages = &host->images.messages;
    if (pull(shown, host, &name, options, err) < 0)
        return wf_wrap(err, "cannot pull %s", options->reference);
    return inspect(out, call, name.name, err);
}

int wf_docker_build(const char **id, wf_arena *arena, wf_runtime runtime, const wf_container_host *host,
                    const char *dockerfile, const char *scratch, wf_error *err)
{
    wf_docker_call call = call_in(arena, runtime, host);
    const char *file = wf_path_join(arena, scratch, "image-id");
    WF_AUTO_BUF wf_buf text = {0};
    call.messages = &host->images.messages;
    wf_docker_add(&call, "build", "--force-rm", "--iidfile", file, "--file", dockerfile, NULL);
    if (runtime == WF_PODMAN)
        wf_docker_add(&call, "--layers", "--format=docker", NULL);
    if (host->images.net->offline)
        wf_docker_add(&call, "--network=none", NULL);
    if (host->images.net->offline && runtime == WF_PODMAN)
        wf_docker_add(&call, "--pull-never", NULL);
    wf_docker_add(&call, wf_path_parent(arena, dockerfile), NULL);
    WF_TRY(wf_make_folders(scratch, 0700, err));
    WF_TRY(wf_docker_run(NULL, &call, err));
    WF_TRY(wf_read_file(&text, file, 1 << 20, err));
    wf_span trimmed = wf_trim(wf_span_of(wf_buf_text(&text)));
    *id = wf_strndup(arena, trimmed.ptr, trimmed.len);
    if (!wf_is_digest(*id))
        return wf_fail(err, WF_ESYSTEM, "%s gave no id for the image", wf_runtime_name(runtime));
    return WF_OK;
}

int wf_docker_save(wf_runtime runtime, const wf_container_host *host, const char *id, const char *archive,
                   wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_docker_call call = call_in(&arena, runtime, host);
    wf_docker_add(&call, "save", "--output", archive, id, NULL);
    return wf_docker_run(NULL, &call, err);
}

static void add_socket(wf_arena *arena, wf_value *sockets, const char *path)
{
    struct stat info;
    if (stat(path, &info) == 0 && S_ISSOCK(info.st_mode))
        wf_push(arena, sockets, wf_string(arena, path));
}

const wf_value *wf_docker_sockets(wf_arena *arena, const wf_value *env)
{
    static const char *const variables[] = {"DOCKER_HOST", "CONTAINER_HOST"};
    wf_value *sockets = wf_array(arena);
    for (size_t i = 0; i < WF_COUNT(variables); i++)
        if (wf_starts_with(wf_text_at(env, variables[i]), "unix://"))
            add_socket(arena, sockets, wf_text_at(env, variables[i]) + strlen("unix://"));
    if (*wf_text_at(env, "DOCKER_HOST"))
        return sockets;
    const char *runtime = wf_text_at(env, "XDG_RUNTIME_DIR");
    add_socket(arena, sockets, "/var/run/docker.sock");
    add_socket(arena, sockets, wf_path_join(arena, runtime, "docker.sock"));
    add_socket(arena, sockets, wf_path_join(arena, wf_text_at(env, "HOME"), ".docker/desktop/docker.sock"));
    add_socket(arena, sockets, wf_path_join(arena, runtime, "podman/podman.sock"));
    return sockets;
}
