/* Actions that run in a container of their own. */
#include "container/docker.h"
#include "image/reference.h"
#include "job/actions/internal.h"
#include "job/command_parts.h"
#include "job/context_parts.h"

#include <unistd.h>

#define SCHEME "docker://"

static const wf_action *bare_action(wf_arena *arena, const char *folder, const char *image)
{
    wf_action *action = WF_NEW(arena, wf_action);
    wf_value *runs = wf_object(arena);
    wf_set_text(arena, runs, "image", image);
    if (action)
        *action = (wf_action){WF_ACTION_DOCKER, folder, .takes_any_input = true, .runs = runs};
    return action;
}

const wf_action *wf_image_action(wf_arena *arena, const char *uses)
{
    return bare_action(arena, "/", uses);
}

const wf_action *wf_bare_docker_action(wf_step_sequence *sequence, const char *folder)
{
    static const char *const names[] = {"Dockerfile", "dockerfile"};
    struct stat info;
    for (size_t i = 0; i < WF_COUNT(names); i++)
        if (wf_fs_stat(&sequence->job->place->fs, wf_path_join(&sequence->arena, folder, names[i]), true,
                       &info) == 0)
            return bare_action(&sequence->arena, folder, names[i]);
    return NULL;
}

/* The built-in engine cannot build, but it can run what another has built. */
static int take_over(wf_container *c, wf_runtime builder, const wf_container_host *host, const char *id,
                     wf_error *err)
{
    const char *archive = wf_path_join(&c->arena, c->layer, "image.tar");
    const wf_value *names;
    c->options.image = (wf_image_options){
        wf_format(&c->arena, "localhost/wfrun-action:%.32s", wf_digest_hex(id)), .pull = WF_PULL_NEVER};
    if (wf_image_get(&c->image, &c->arena, &host->images, &c->options.image, err) == 0)
        return WF_OK;
    WF_TRY(wf_docker_save(builder, host, id, archive, err));
    int status = wf_image_import(&names, &c->arena, &host->images, archive, c->options.image.reference, err);
    unlink(archive);
    return status;
}

static int build(wf_container *c, const wf_step_ref *caller, const char *dockerfile, wf_error *err)
{
    const wf_job_places *places = &caller->job->places;
    wf_container_host host = wf_container_host_of_step(&c->arena, caller);
    wf_runtime builder = places->runtime;
    const char *id;
    if (builder == WF_BUILTIN && wf_find_other_runtime(&builder, caller->job->config, &host, err) < 0)
        return wf_wrap(err, "building %s needs Docker or podman", wf_path_name(dockerfile));
    WF_TRY(wf_docker_build(&id, &c->arena, builder, &host, dockerfile, c->layer, err));
    c->options.image = (wf_image_options){id, .pull = WF_PULL_NEVER};
    wf_runtime runner = places->runtime;
    bool is_fixed = places->has_runtime || wf_named_runtime(&runner, caller->job->config);
    if (is_fixed && runner == WF_BUILTIN)
        return take_over(c, builder, &host, id, err);
    c->runtime = builder;
    c->is_built = true;
    return wf_docker_image(&c->image, &c->arena, builder, &host, &c->options.image, err);
}

/* As on GitHub, the manifest's `args` and `entrypoint` win over the step's, and its `env` yields to the
 * step's. */
static int read_options(wf_container *c, wf_step_run *run, const wf_action *action, wf_error *err)
{
    wf_arena *arena = &c->arena;
    wf_value *contexts = wf_object(arena), *words = wf_array(arena), *program = wf_array(arena);
    wf_set(arena, contexts, "inputs", run->inputs);
    const wf_value *listed = wf_value_get(action->runs, "args");
    WF_TRY(wf_expand_strings(c->options.env, arena, wf_value_get(action->runs, "env"), &(wf_scope){contexts},
                             err));
    WF_EACH(argument, listed) {
        const char *text = "";
        WF_TRY(wf_expand_text(&text, arena, argument->value, &(wf_scope){contexts}, err));
        wf_push(arena, words, wf_string(arena, text));
    }
    if (!listed)
        wf_split_arguments(arena, words, wf_text_at(run->inputs, "args"), NULL);
    const wf_value *entrypoint =
        action->entry[run->stage] ? action->entry[run->stage] : wf_value_get(run->inputs, "entrypoint");
    wf_push(arena, program, entrypoint);
    c->options.entrypoint = wf_value_length(entrypoint) ? program : NULL;
    c->options.command = words;
    return WF_OK;
}

/* Actions are written for the paths that GitHub gives them. */
static void translate_paths(wf_arena *arena, wf_value *env, const wf_job_run *job)
{
    const char *const places[][2] = {
        {job->workspace, "/github/workspace"},
        {job->commands, "/github/file_commands"},
        {wf_value_text(wf_dig(job->contexts, "runner.temp")), "/github/runner_temp"}};
    WF_EACH(entry, env) {
        const char *inside = NULL;
        for (size_t i = 0; i < WF_COUNT(places) && !inside; i++)
            if ((inside = wf_path_within(places[i][0], wf_value_text(entry->value))))
                wf_set_text(arena, env, entry->key,
                            *inside ? wf_path_join(arena, places[i][1], inside) : places[i][1]);
    }
}

static int get_ready(wf_container *c, const wf_step_ref *caller, const wf_action *action, wf_error *err)
{
    const char *image = wf_text_at(action->runs, "image");
    if (wf_starts_with(image, SCHEME))
        c->options.image.reference = image + strlen(SCHEME);
    else
        WF_TRY(build(c, caller, wf_path_resolve(&c->arena, action->folder, image), err));
    if (!c->is_built)
        WF_TRY(wf_containers_prepare(c, false, caller, err));
    return wf_container_start(c, caller, err);
}

static int run_in(wf_container *c, wf_step_run *run, const wf_action *action, wf_error *err)
{
    wf_step_ref caller = {run->job, run->number, run->stop};
    WF_TRY(read_options(c, run, action, err));
    wf_place_reclaim(run->job->place);
    int status = get_ready(c, &caller, action, err);
    if (status < 0 && status != WF_ESTOPPED) /* continue-on-error must not hide this */
        wf_step_warn_not_run(run);
    WF_TRY(status);
    const wf_value *words = wf_container_arguments(&c->options, &c->image);
    if (!wf_value_count(words))
        return wf_fail(err, WF_EINVAL, "the image of %s has no command, and none is given", run->step->uses);
    wf_exec_context exec_context = wf_step_exec_context_in(run, &run->arena, c);
    translate_paths(&run->arena, (wf_value *)exec_context.env, run->job);
    exec_context.cwd = "/github/workspace";
    return wf_step_run_command(run, &exec_context, wf_string_list(&run->arena, words), err);
}

int wf_step_run_container(wf_step_run *run, const wf_action *action, wf_error *err)
{
    wf_container *c = wf_container_new(run->job, WF_FOR_ACTION, "the action's container");
    if (!c)
        return wf_fail_memory(err);
    int status = run_in(c, run, action, err);
    wf_error later;
    int stopped = wf_container_stop(c, status < 0 ? &later : err);
    return status < 0 ? status : stopped;
}
