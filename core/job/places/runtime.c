#include "job/places/runtime.h"

#include "container/builtin.h"
#include "container/docker.h"
#include "job/internal.h"

wf_container_host wf_container_host_of_run(wf_arena *arena, const wf_run_config *config, const wf_stop *stop)
{
    return (wf_container_host){.images = {.folder = wf_path_join(arena, config->store.cache, "images"),
                                          .net = &config->net,
                                          .stop = stop,
                                          .carried = config->carried_images},
                               .marks = wf_path_join(arena, config->store.state, "containers")};
}

static void log_message(void *user, bool warning, const char *line)
{
    const wf_step_ref *caller = user;
    if (warning)
        wf_job_warn(caller->job, "%s", line);
    else
        wf_log_line(&caller->job->log, caller->step, "%s", line);
}

wf_container_host wf_container_host_of_step(wf_arena *arena, const wf_step_ref *caller)
{
    wf_container_host host = wf_container_host_of_run(arena, caller->job->config, caller->stop);
    host.images.messages = (wf_message_sink){.say = log_message, .user = (void *)caller};
    return host;
}

const char *wf_image_for_runner(const wf_value *platforms, const wf_value *runs_on)
{
    const char *image = wf_value_text(wf_for_runner(platforms, runs_on));
    if (!*image || wf_streq(image, "-self-hosted"))
        return NULL;
    return image;
}

bool wf_named_runtime(wf_runtime *out, const wf_run_config *config)
{
    for (wf_runtime runtime = WF_BUILTIN; runtime <= WF_PODMAN; runtime++) {
        if (wf_streq(config->engine, wf_runtime_name(runtime))) {
            *out = runtime;
            return true;
        }
    }
    return false;
}

int wf_find_other_runtime(wf_runtime *out, const wf_run_config *config, const wf_container_host *host,
                          wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *version;
    if (wf_named_runtime(out, config) && *out != WF_BUILTIN)
        return WF_OK;
    wf_error_set(err, WF_ENOTFOUND, "neither docker nor podman is installed");
    for (*out = WF_DOCKER; *out <= WF_PODMAN; ++*out)
        if (wf_docker_is_installed(*out, config->net.env) &&
            wf_docker_version(&version, &arena, *out, host, err) == 0)
            return WF_OK;
    return wf_error_code(err);
}

typedef struct choice {
    wf_container *first;
    const wf_container *end;
    wf_job_run *job;
    wf_container_host host;
    wf_runtime runtime;
    bool is_fixed;
} choice;

/* NOLINTBEGIN(bugprone-macro-parentheses): `container` is the name of a variable. */
#define EACH(container, c)                                                                                   \
    for (wf_container *container = (c)->first; container != (c)->end; container = container->next)
/* NOLINTEND(bugprone-macro-parentheses) */

static const char *first_word(const wf_value *flags)
{
    return wf_value_text(wf_value_at(flags, 0));
}

/* Sets *obstacle if the built-in engine cannot serve the containers. */
static int examine(wf_error *obstacle, const choice *c, wf_error *err)
{
    EACH(container, c)
    {
        const char *flag = first_word(container->options.privileges);
        if (*flag && !c->job->places.trusted && !c->job->config->allow_docker)
            return wf_fail(err, WF_EINVAL,
                           "%s: the option %s is not understood, or reaches beyond the container. With "
                           "--allow docker it is passed on to Docker or podman",
                           container->label, flag);
        if (*flag)
            wf_error_set(obstacle, WF_EINVAL, "the built-in engine does not understand the option %s of %s",
                         flag, container->label);
    }
    const wf_value *env = c->job->config->net.env;
    bool has_other = wf_docker_is_installed(WF_DOCKER, env) || wf_docker_is_installed(WF_PODMAN, env);
    /* Where there is no other, starting it is the only probe that is needed. */
    if (!obstacle->code && !c->is_fixed && has_other &&
        !wf_session_has_flag(c->job->session, WF_BUILTIN_ENGINE_WORKS)) {
        if (wf_builtin_probe(true, obstacle) < 0)
            wf_error_prefix(obstacle, "the built-in engine does not work here");
        else
            wf_session_set_flag(c->job->session, WF_BUILTIN_ENGINE_WORKS);
    }
    return WF_OK;
}

static int get_image(wf_container *container, const choice *c, const wf_image_options *options, wf_error *err)
{
    wf_close(&container->image.hold);
    container->runtime = c->runtime;
    if (c->runtime == WF_BUILTIN)
        return wf_image_get(&container->image, &container->arena, &c->host.images, options, err);
    return wf_docker_image(&container->image, &container->arena, c->runtime, &c->host, options, err);
}

/* An image that was built with Docker or podman is in no registry. */
static bool is_kept_elsewhere(choice *c, wf_container *container)
{
    wf_image_options stored = container->options.image;
    stored.pull = WF_PULL_NEVER;
    wf_error ignored;
    for (c->runtime = WF_DOCKER; c->runtime <= WF_PODMAN; c->runtime++)
        if (wf_docker_is_installed(c->runtime, c->job->config->net.env) &&
            get_image(container, c, &stored, &ignored) == 0)
            return true;
    return false;
}

static int get_images(choice *c, wf_error *err)
{
    EACH(container, c)
    {
        int status = get_image(container, c, &container->options.image, err);
        if (status == 0)
            continue;
        if (status == WF_ESTOPPED || c->is_fixed || !is_kept_elsewhere(c, container))
            return wf_wrap(err, "%s", container->label);
        wf_say(&c->host.images.messages, false, "only %s has the image %s", wf_runtime_name(c->runtime),
               container->options.image.reference);
        c->is_fixed = true;
        return get_images(c, err);
    }
    return WF_OK;
}

static void mention_options(const choice *c)
{
    EACH(container, c)
    {
        WF_EACH(flag, c->runtime == WF_BUILTIN ? container->options.limits : NULL)
            wf_job_warn(c->job, "%s: the built-in engine does not apply the option %s", container->label,
                        wf_value_text(flag->value));
        if (container->options.had_single_quotes)
            wf_job_warn(c->job, "%s: GitHub does not read single quotes in 'options'; use double ones",
                        container->label);
    }
}

int wf_containers_prepare(wf_container *first, bool all, const wf_step_ref *caller, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_job_places *places = &caller->job->places;
    choice c = {first, all ? NULL : first->next, caller->job, wf_container_host_of_step(&arena, caller),
                places->runtime};
    c.is_fixed = places->has_runtime || wf_named_runtime(&c.runtime, caller->job->config);
    wf_error obstacle = {0};
    WF_TRY(examine(&obstacle, &c, err));
    if (obstacle.code && c.runtime == WF_BUILTIN) {
        const char *advice = obstacle.code == WF_EINVAL ? NULL : wf_builtin_advice(&arena);
        if (c.is_fixed)
            return wf_fail(err, WF_EINVAL, "%s; --engine docker or podman passes it on", obstacle.message);
        if (wf_find_other_runtime(&c.runtime, caller->job->config, &c.host, err) < 0)
            return wf_wrap(err, "%s%s%s; and no other engine can serve", obstacle.message, advice ? "; " : "",
                           advice ? advice : "");
        wf_say(&c.host.images.messages, false, "%s", obstacle.message);
        c.is_fixed = true;
    }
    WF_TRY(get_images(&c, err));
    mention_options(&c);
    return WF_OK;
}
