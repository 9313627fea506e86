/* Starts and stops one of a job's containers. */
#include "container/builtin.h"
#include "job/command_parts.h"
#include "job/docker/own_containers.h"
#include "process/subids.h"

#include <stdlib.h>

wf_container *wf_container_new(wf_job_run *job, wf_role role, const char *label)
{
    wf_job_places *places = &job->places;
    wf_container *container = malloc(sizeof *container);
    if (!container)
        return NULL;
    *container = (wf_container){
        .role = role, .image.hold = -1, .network = WF_NETWORK_INIT(false), .control = -1, .output = -1};
    container->job = job;
    container->options = wf_container_options_new(&container->arena);
    container->label = wf_strdup(&container->arena, label);
    pthread_mutex_lock(&places->lock);
    container->next = places->containers;
    container->number = container->next ? container->next->number + 1 : 1;
    if (role == WF_FOR_JOB)
        container->layer = wf_path_join(&container->arena, places->layers, "job");
    else
        container->layer = wf_format(&container->arena, "%s/%d", places->layers, container->number);
    places->containers = container;
    pthread_mutex_unlock(&places->lock);
    return container;
}

static void announce(wf_container *container, const wf_step_ref *caller)
{
    static const char *const role_names[] = {[WF_FOR_JOB] = "job",
                                             [WF_FOR_SERVICE] = "service",
                                             [WF_FOR_ACTION] = "action",
                                             [WF_FOR_FUNCTION] = "function"};
    wf_arena *arena = &container->arena;
    wf_value *event = wf_job_event(arena, caller->job, "container");
    wf_set_text(arena, event, "role", role_names[container->role]);
    wf_set_text(arena, event, "name", container->name);
    wf_set_text(arena, event, "image", container->options.image.reference);
    wf_set_text(arena, event, "image_id", container->image.id);
    const char *engine = container->in_job_engine ? "job" : wf_runtime_name(container->runtime);
    wf_set_text(arena, event, "engine", engine);
    wf_job_emit(caller->job, event);
    const char *image =
        wf_format(arena, "%s %s", wf_runtime_name(container->runtime), container->options.image.reference);
    if (wf_holds_secret(caller->job->masker, wf_span_of(image)))
        wf_warm_forbid_reuse(caller->job->warm, "the name of its image holds a secret");
    else if (!container->is_built)
        wf_warm_note(caller->job->warm, WF_INPUT_IMAGE, image, container->image.id);
    wf_log_line(&caller->job->log, caller->step, "%s: %s (engine: %s)", container->label,
                container->options.image.reference, engine);
}

/* Sets HOME and HOSTNAME, as an engine does for the commands that it starts itself. */
static void complete_env(wf_container *container)
{
    WF_AUTO_BUF wf_buf name = {0};
    wf_error ignored;
    if (!wf_find(container->env, "HOME"))
        wf_set_text(&container->arena, container->env, "HOME", container->box->home);
    if (!wf_find(container->env, "HOSTNAME") &&
        wf_fs_read(&name, &container->box->place.fs, "/etc/hostname", 4096, &ignored) == 0)
        wf_set(&container->arena, container->env, "HOSTNAME",
               wf_string_copy(&container->arena, wf_trim(wf_span_of(wf_buf_text(&name)))));
}

/* Turns the error of opening a container's box into one that names the container and, if it can, a remedy. */
static int explain_failure(wf_container *container, bool ran_out, wf_error *err)
{
    const char *advice = NULL;
    if (container->runtime == WF_BUILTIN && err->code == WF_ESYSTEM && !ran_out)
        advice = wf_builtin_advice(&container->arena);
    const char *cause = wf_strdup(&container->arena, err->message);
    if (advice)
        return wf_fail(err, err->code, "cannot start %s: %s; %s", container->label, cause, advice);
    return wf_fail(err, err->code, "cannot start %s: %s", container->label, cause);
}

static void choose_workdir(wf_container *container)
{
    const char *workdir = container->options.workdir;
    if (!workdir)
        workdir = wf_text_at(container->image.config, "WorkingDir");
    if (!*workdir)
        return;
    container->workdir = wf_path_resolve(&container->arena, "/", workdir);
    if (container->role != WF_FOR_JOB)
        wf_box_make_folder(container->box, container->workdir);
}

static int start_in_job_engine(wf_container *container, const wf_box_spec *spec, const wf_step_ref *caller,
                               wf_error *err)
{
    int status;
    if (container->role == WF_FOR_SERVICE)
        status = wf_docker_start_service(container, spec, caller, err);
    else
        status = wf_docker_open_action(container, spec, caller, err);
    if (status < 0)
        return wf_wrap(err, "cannot start %s", container->label);
    WF_TRY(wf_limits_start(container, caller->job, err));
    if (wf_container_finish_network(container, caller, err) < 0)
        return wf_wrap(err, "%s", container->label);
    return WF_OK;
}

static int open_box(wf_container *container, const wf_box_spec *spec, const wf_step_ref *caller,
                    wf_error *err)
{
    wf_job_places *places = &caller->job->places;
    wf_container_host host = wf_container_host_of_step(&container->arena, caller);
    bool ran_out;
    if (wf_box_open(&container->box, &ran_out, &host, spec, err) < 0)
        return explain_failure(container, ran_out, err);
    wf_job_pin_leases(caller->job, &container->box->place);
    WF_TRY(wf_limits_start(container, caller->job, err));
    if (wf_container_finish_network(container, caller, err) < 0)
        return wf_wrap(err, "%s", container->label);
    if (container->role == WF_FOR_JOB)
        places->box_mounts = spec->mounts;
    complete_env(container);
    choose_workdir(container);
    bool has_bash = wf_find_program(&container->arena, &container->box->place.fs,
                                    wf_text_at(container->env, "PATH"), "bash") != NULL;
    container->shell = has_bash ? WF_LUA_SHELL : WF_LUA_SHELL_WITHOUT_BASH;
    return WF_OK;
}

int wf_container_start(wf_container *container, const wf_step_ref *caller, wf_error *err)
{
    wf_box_spec spec;
    wf_container_mention_options(container);
    if (wf_container_describe(&spec, container, caller, err) < 0)
        return wf_wrap(err, "%s", container->label);
    if (container->in_job_engine)
        WF_TRY(start_in_job_engine(container, &spec, caller, err));
    else
        WF_TRY(open_box(container, &spec, caller, err));
    announce(container, caller);
    return wf_arena_check(&container->arena, err);
}

/* A service ends with the engine. An action's supervisor must not end first, or podman fails to kill it. */
static int stop_in_job_engine(wf_container *container, wf_error *err)
{
    if (container->role != WF_FOR_ACTION || !container->engine_id)
        return WF_OK;
    int status = wf_docker_remove_container(container, err);
    container->engine_id = NULL;
    if (container->box)
        wf_supervisor_end(&container->box->supervisor);
    return status;
}

int wf_container_stop(wf_container *container, wf_error *err)
{
    wf_github_stop_listening(container->job, container);
    wf_forwarder_free(&container->forwarder);
    if (container->in_job_engine)
        WF_TRY(stop_in_job_engine(container, err));
    else if (container->box)
        WF_TRY(wf_box_stop(container->box, err));
    wf_network_free(&container->network);
    wf_close(&container->image.hold);
    if (container->role != WF_FOR_JOB)
        WF_TRY(wf_remove_owned(container->layer, err));
    return wf_limits_end(container, err);
}

void wf_container_free(wf_container *container)
{
    wf_error ignored;
    wf_forwarder_free(&container->forwarder);
    if (container->box)
        container->box->place.close(&container->box->place, &ignored);
    if (container->name_box)
        container->name_box->place.close(&container->name_box->place, &ignored);
    wf_limits_end(container, &ignored);
    wf_network_free(&container->network);
    wf_close(&container->image.hold);
    wf_close(&container->control);
    wf_close(&container->output);
    wf_arena_free(&container->arena);
    free(container);
}
