/* Docker actions, each of which runs in a container of its own. */
#include "container/docker.h"
#include "image/reference.h"
#include "job/actions/internal.h"
#include "job/command_parts.h"
#include "job/context_parts.h"
#include "job/docker/own_containers.h"

#include <unistd.h>

#define SCHEME "docker://"

/* Makes a Docker action that has no manifest. */
static const wf_action *bare_action(wf_arena *arena, const char *folder, const char *image)
{
    wf_action *action = WF_NEW(arena, wf_action);
    wf_value *runs = wf_object(arena);
    wf_set_text(arena, runs, "image", image);
    if (action)
        *action =
            (wf_action){.kind = WF_ACTION_DOCKER, .folder = folder, .takes_any_input = true, .runs = runs};
    return action;
}

const wf_action *wf_image_action(wf_arena *arena, const char *uses)
{
    return bare_action(arena, "/", uses);
}

const wf_action *wf_bare_docker_action(wf_step_sequence *sequence, const char *folder)
{
    static const char *const names[] = {"Dockerfile", "dockerfile"};
    for (size_t i = 0; i < WF_COUNT(names); i++) {
        const char *path = wf_path_join(&sequence->arena, folder, names[i]);
        struct stat info;
        if (wf_fs_stat(&sequence->job->place->fs, path, true, &info) == 0)
            return bare_action(&sequence->arena, folder, names[i]);
    }
    return NULL;
}

/* Copies an image into the store of the built-in engine, which cannot build but can run what another has
 * built. */
static int import_built_image(wf_container *container, wf_runtime builder, const wf_container_host *host,
                              const char *id, wf_error *err)
{
    const char *archive = wf_path_join(&container->arena, container->layer, "image.tar");
    const wf_value *names;
    container->options.image = (wf_image_options){
        .reference = wf_format(&container->arena, "localhost/wfrun-action:%.32s", wf_digest_hex(id)),
        .pull = WF_PULL_NEVER};
    if (wf_image_get(&container->image, &container->arena, &host->images, &container->options.image, err) ==
        0)
        return WF_OK;
    WF_TRY(wf_docker_save(builder, host, id, archive, err));
    int status = wf_image_import(&names, &container->arena, &host->images, archive,
                                 container->options.image.reference, err);
    unlink(archive);
    return status;
}

/* Finds on this machine the Dockerfile that the job sees at `seen`. Its folder is read with the user's
 * rights, so for an isolated job no link may lead out of the job's folder or of those that --action names. */
static int find_dockerfile(const char **out, wf_arena *arena, const wf_job_run *job, const char *seen,
                           wf_error *err)
{
    *out = wf_job_host_path(arena, job, seen);
    const char *real = wf_resolve_links(arena, *out);
    const char *context = wf_resolve_links(arena, wf_path_parent(arena, *out));
    if (job->places.trusted || (wf_path_within(job->folder, real) && wf_path_within(job->folder, context)))
        return WF_OK;
    WF_EACH(folder, job->config->folders) {
        const char *given = wf_real_path(arena, wf_value_text(folder->value));
        if (wf_path_within(given, real) && wf_path_within(given, context))
            return WF_OK;
    }
    return wf_fail(err, WF_EINVAL, "%s leads out of the job's folder", seen);
}

/* Builds an action's image in the job's engine, unless an earlier stage's is still there. */
static int build_in_job_engine(wf_container *container, wf_step_run *run, const wf_step_ref *caller,
                               const char *dockerfile, wf_error *err)
{
    const char **built = &run->action_run->built_image;
    container->in_job_engine = true;
    WF_TRY(wf_job_docker_start(run->job, err));
    if (*built && wf_docker_find_built_action(container, *built, caller->stop, err) == 0)
        return WF_OK;
    WF_TRY(wf_docker_build_action(container, dockerfile, caller, err));
    *built = wf_strdup(&run->sequence->arena, container->options.image.reference);
    return WF_OK;
}

/* Builds an action's image with Docker or podman, for the runtime that the job's containers use. */
static int build(wf_container *container, const wf_step_ref *caller, const char *seen, wf_error *err)
{
    const char *dockerfile;
    WF_TRY(find_dockerfile(&dockerfile, &container->arena, caller->job, seen, err));
    const wf_job_places *places = &caller->job->places;
    wf_container_host host = wf_container_host_of_step(&container->arena, caller);
    wf_runtime builder = places->runtime;
    const char *id;
    if (builder == WF_BUILTIN && wf_find_other_runtime(&builder, caller->job->config, &host, err) < 0)
        return wf_wrap(err, "building %s needs Docker or podman", wf_path_name(dockerfile));
    WF_TRY(wf_docker_build(&id, &container->arena, builder, &host, dockerfile, container->layer, err));
    container->options.image = (wf_image_options){.reference = id, .pull = WF_PULL_NEVER};
    wf_runtime runner = places->runtime;
    bool is_fixed = places->has_runtime || wf_named_runtime(&runner, caller->job->config);
    if (is_fixed && runner == WF_BUILTIN)
        return import_built_image(container, builder, &host, id, err);
    container->runtime = builder;
    container->is_built = true;
    return wf_docker_image(&container->image, &container->arena, builder, &host, &container->options.image,
                           err);
}

/* Sets the container's variables, entrypoint and arguments. As on GitHub, the manifest's `args` and
 * `entrypoint` win over the step's, and its `env` yields to the step's. */
static int read_options(wf_container *container, wf_step_run *run, const wf_action *action, wf_error *err)
{
    wf_arena *arena = &container->arena;
    wf_value *contexts = wf_object(arena);
    wf_set(arena, contexts, "inputs", run->inputs);
    wf_scope scope = {.contexts = contexts};
    WF_TRY(wf_expand_strings(container->options.env, arena, wf_value_get(action->runs, "env"), &scope, err));

    const wf_value *listed = wf_value_get(action->runs, "args");
    wf_value *words = wf_array(arena);
    WF_EACH(argument, listed) {
        const char *text = "";
        WF_TRY(wf_expand_text(&text, arena, argument->value, &scope, err));
        wf_push(arena, words, wf_string(arena, text));
    }
    if (!listed)
        wf_split_arguments(arena, words, wf_text_at(run->inputs, "args"), NULL);
    container->options.command = words;

    const wf_value *entrypoint = action->entry[run->stage];
    if (!entrypoint)
        entrypoint = wf_value_get(run->inputs, "entrypoint");
    wf_value *program = wf_array(arena);
    wf_push(arena, program, entrypoint);
    container->options.entrypoint = wf_value_length(entrypoint) ? program : NULL;
    return WF_OK;
}

/* Changes the job's paths in `env` to those that GitHub gives an action, for which actions are written. */
static void translate_paths(wf_arena *arena, wf_value *env, const wf_job_run *job)
{
    const struct {
        const char *ours, *githubs;
    } folders[] = {{job->workspace, "/github/workspace"},
                   {job->commands, "/github/file_commands"},
                   {wf_value_text(wf_dig(job->contexts, "runner.temp")), "/github/runner_temp"}};
    WF_EACH(entry, env) {
        for (size_t i = 0; i < WF_COUNT(folders); i++) {
            const char *inside = wf_path_within(folders[i].ours, wf_value_text(entry->value));
            if (!inside)
                continue;
            const char *path = *inside ? wf_path_join(arena, folders[i].githubs, inside) : folders[i].githubs;
            wf_set_text(arena, env, entry->key, path);
            break;
        }
    }
}

/* Gets or builds an action's image, and starts its container. */
static int start_container(wf_container *container, wf_step_run *run, const wf_step_ref *caller,
                           const wf_action *action, wf_error *err)
{
    const char *image = wf_text_at(action->runs, "image");
    const char *dockerfile = wf_path_resolve(&container->arena, action->folder, image);
    if (wf_starts_with(image, SCHEME))
        container->options.image.reference = image + strlen(SCHEME);
    else if (wf_docker_takes_containers(run->job))
        WF_TRY(build_in_job_engine(container, run, caller, dockerfile, err));
    else
        WF_TRY(build(container, caller, dockerfile, err));
    if (!container->is_built)
        WF_TRY(wf_containers_prepare(container, false, caller, err));
    if (!container->is_built && container->runtime == WF_BUILTIN)
        container->in_job_engine = wf_docker_start_if_used(run->sequence, caller);
    return wf_container_start(container, caller, err);
}

static int run_in(wf_container *container, wf_step_run *run, const wf_action *action, wf_error *err)
{
    wf_step_ref caller = {.job = run->job, .step = run->number, .stop = run->stop};
    WF_TRY(read_options(container, run, action, err));
    wf_place_reclaim(run->job->place);
    int status = start_container(container, run, &caller, action, err);
    if (status < 0 && status != WF_ESTOPPED) /* continue-on-error must not hide this */
        wf_step_warn_not_run(run);
    WF_TRY(status);
    const wf_value *words = wf_container_arguments(&container->options, &container->image);
    if (!wf_value_count(words))
        return wf_fail(err, WF_EINVAL, "the image of %s has no command, and none is given", run->step->uses);
    wf_exec_context exec_context = wf_step_exec_context_in(run, &run->arena, container);
    translate_paths(&run->arena, (wf_value *)exec_context.env, run->job);
    exec_context.cwd = "/github/workspace";
    return wf_step_run_command(run, &exec_context, wf_string_list(&run->arena, words), err);
}

int wf_step_run_container(wf_step_run *run, const wf_action *action, wf_error *err)
{
    wf_container *container = wf_container_new(run->job, WF_FOR_ACTION, "the action's container");
    if (!container)
        return wf_fail_memory(err);
    int status = run_in(container, run, action, err);
    wf_error stop_error;
    if (wf_container_stop(container, &stop_error) < 0 && status >= 0) {
        *err = stop_error;
        return wf_error_code(err);
    }
    return status;
}
