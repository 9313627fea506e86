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
                               .skeletons = wf_path_join(arena, config->store.cache, "skeletons"),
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
    if (wf_named_runtime(out, config) && *out != WF_BUILTIN)
        return WF_OK;
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_error_set(err, WF_ENOTFOUND, "neither docker nor podman is installed");
    for (*out = WF_DOCKER; *out <= WF_PODMAN; ++*out) {
        const char *version;
        if (wf_docker_is_installed(*out, config->net.env) &&
            wf_docker_version(&version, &arena, *out, host, err) == 0)
            return WF_OK;
    }
    return wf_error_code(err);
}

/* Returns whether the user has given a job power over this machine. */
static bool may_reach_machine(const wf_job_run *job)
{
    return job->places.trusted || job->config->allow_docker;
}

bool wf_container_gets_privileges(const wf_container *container, const wf_job_run *job)
{
    return container->in_job_engine || (container->runtime != WF_BUILTIN && may_reach_machine(job));
}

/* The choice of one runtime for some containers. */
typedef struct runtime_choice {
    wf_container *first;
    const wf_container *end; /* the one after the last, or NULL */
    wf_job_run *job;
    wf_container_host host;
    wf_runtime runtime;
    bool is_fixed; /* no other may be tried */
} runtime_choice;

/* Sets *obstacle if the built-in engine cannot serve the containers. */
static int find_obstacle(wf_error *obstacle, const runtime_choice *choice, wf_error *err)
{
    for (wf_container *container = choice->first; container != choice->end; container = container->next) {
        const char *flag = wf_value_text(wf_value_at(container->options.unknown, 0));
        if (*flag && !may_reach_machine(choice->job))
            return wf_fail(err, WF_EINVAL,
                           "%s: the option %s is not understood, or reaches beyond the container. With "
                           "--allow docker it is passed on to Docker or podman",
                           container->label, flag);
        if (*flag)
            wf_error_set(obstacle, WF_EINVAL, "the built-in engine does not understand the option %s of %s",
                         flag, container->label);
    }
    const wf_value *env = choice->job->config->net.env;
    bool has_other = wf_docker_is_installed(WF_DOCKER, env) || wf_docker_is_installed(WF_PODMAN, env);
    /* Where there is no other, starting it is the only probe that is needed. */
    if (!obstacle->code && !choice->is_fixed && has_other &&
        !wf_session_has_flag(choice->job->session, WF_BUILTIN_ENGINE_WORKS)) {
        if (wf_builtin_probe(true, obstacle) < 0)
            wf_error_prefix(obstacle, "the built-in engine does not work here");
        else
            wf_session_set_flag(choice->job->session, WF_BUILTIN_ENGINE_WORKS);
    }
    return WF_OK;
}

static int get_image(wf_container *container, const runtime_choice *choice, const wf_image_options *options,
                     wf_error *err)
{
    wf_close(&container->image.hold);
    container->runtime = choice->runtime;
    if (choice->runtime == WF_BUILTIN)
        return wf_image_get(&container->image, &container->arena, &choice->host.images, options, err);
    return wf_docker_image(&container->image, &container->arena, choice->runtime, &choice->host, options,
                           err);
}

/* Says whether Docker or podman has a container's image, and then chooses that one. An image that was built
 * with either is in no registry. */
static bool is_kept_elsewhere(runtime_choice *choice, wf_container *container)
{
    wf_image_options stored = container->options.image;
    stored.pull = WF_PULL_NEVER;
    wf_error ignored;
    for (choice->runtime = WF_DOCKER; choice->runtime <= WF_PODMAN; choice->runtime++)
        if (wf_docker_is_installed(choice->runtime, choice->job->config->net.env) &&
            get_image(container, choice, &stored, &ignored) == 0)
            return true;
    return false;
}

/* Gets all the images. If only another runtime has one, it starts again with that. */
static int get_images(runtime_choice *choice, wf_error *err)
{
    for (wf_container *container = choice->first; container != choice->end; container = container->next) {
        int status = get_image(container, choice, &container->options.image, err);
        if (status == 0)
            continue;
        if (status == WF_ESTOPPED || choice->is_fixed || !is_kept_elsewhere(choice, container))
            return wf_wrap(err, "%s", container->label);
        wf_say(&choice->host.images.messages, false, "only %s has the image %s",
               wf_runtime_name(choice->runtime), container->options.image.reference);
        choice->is_fixed = true;
        return get_images(choice, err);
    }
    return WF_OK;
}

void wf_container_mention_options(const wf_container *container)
{
    wf_job_run *job = container->job;
    if (container->runtime == WF_BUILTIN && !container->in_job_engine) {
        WF_EACH(flag, container->options.restrictions)
            wf_job_warn_routinely(job, "%s: the built-in engine does not apply the option %s",
                                  container->label, wf_value_text(flag->value));
    }
    if (!wf_container_gets_privileges(container, job)) {
        WF_EACH(flag, container->options.privileges)
            wf_job_warn_routinely(
                job,
                "%s runs without %s, which would give it power over this machine. With --allow docker "
                "and --engine docker or podman it is passed on",
                container->label, wf_value_text(flag->value));
    }
    if (container->options.had_single_quotes)
        wf_job_warn(job, "%s: GitHub does not read single quotes in 'options'; use double ones",
                    container->label);
}

/* Changes to Docker or podman because of an obstacle to the built-in engine. */
static int choose_other_runtime(runtime_choice *choice, const wf_error *obstacle, wf_arena *arena,
                                wf_error *err)
{
    const char *advice = NULL;
    if (obstacle->code != WF_EINVAL) /* the probe failed */
        advice = wf_builtin_advice(arena);
    if (choice->is_fixed)
        return wf_fail(err, WF_EINVAL, "%s; --engine docker or podman passes it on", obstacle->message);
    if (wf_find_other_runtime(&choice->runtime, choice->job->config, &choice->host, err) < 0) {
        if (advice)
            return wf_wrap(err, "%s; %s; and no other engine can serve", obstacle->message, advice);
        return wf_wrap(err, "%s; and no other engine can serve", obstacle->message);
    }
    wf_say(&choice->host.images.messages, false, "%s", obstacle->message);
    choice->is_fixed = true;
    return WF_OK;
}

int wf_containers_prepare(wf_container *first, bool all, const wf_step_ref *caller, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_job_places *places = &caller->job->places;
    runtime_choice choice = {.first = first,
                             .end = all ? NULL : first->next,
                             .job = caller->job,
                             .host = wf_container_host_of_step(&arena, caller),
                             .runtime = places->runtime};
    choice.is_fixed = places->has_runtime || wf_named_runtime(&choice.runtime, caller->job->config);
    wf_error obstacle = {0};
    WF_TRY(find_obstacle(&obstacle, &choice, err));
    if (obstacle.code && choice.runtime == WF_BUILTIN)
        WF_TRY(choose_other_runtime(&choice, &obstacle, &arena, err));
    return get_images(&choice, err);
}

const char *wf_stored_image_id(wf_arena *arena, const wf_run_config *config, const char *engine,
                               const char *reference, const wf_stop *stop)
{
    wf_container_host host = wf_container_host_of_run(arena, config, stop);
    wf_image_options options = {.reference = reference, .pull = WF_PULL_NEVER};
    wf_image image = {.hold = -1};
    wf_error err;
    int status;
    if (wf_streq(engine, "docker"))
        status = wf_docker_image(&image, arena, WF_DOCKER, &host, &options, &err);
    else if (wf_streq(engine, "podman"))
        status = wf_docker_image(&image, arena, WF_PODMAN, &host, &options, &err);
    else
        status = wf_image_get(&image, arena, &host.images, &options, &err);
    wf_close(&image.hold);
    return status == 0 ? image.id : NULL;
}
