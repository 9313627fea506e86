/* Reads a job's `container` and `services`, and opens and closes the place where its steps run. */
#include "job/docker/own_containers.h"
#include "job/internal.h"
#include "job/places/packages.h"
#include "model/secrets.h"
#include "process/subids.h"

#include <unistd.h>

/* Reads a job's `container`, or one of its `services`. */
static int read_options(wf_container_options *options, const wf_value *written, wf_error *err)
{
    wf_arena *arena = options->arena;
    options->image.username = wf_get_text(wf_value_get(written, "credentials"), "username");
    options->image.password = wf_get_text(wf_value_get(written, "credentials"), "password");
    if (wf_streq(options->image.username, "") || wf_holds_placeholder(options->image.password)) {
        options->image.username = NULL;
        options->image.password = NULL;
    }
    WF_TRY(wf_container_options_parse(options, wf_text_at(written, "options"), err));
    WF_EACH(entry, wf_value_get(written, "env"))
        wf_set(arena, options->env, entry->key, wf_stringify(arena, entry->value));
    WF_EACH(port, wf_value_get(written, "ports"))
        wf_push(arena, options->ports, wf_stringify(arena, port->value));
    WF_EACH(volume, wf_value_get(written, "volumes"))
        WF_TRY(wf_container_options_add_volume(options, wf_to_text(arena, volume->value), err));
    if (*wf_text_at(written, "entrypoint")) {
        wf_value *program = wf_array(arena);
        wf_push(arena, program, wf_value_get(written, "entrypoint"));
        options->entrypoint = program;
    }
    wf_value *words = wf_array(arena);
    wf_split_arguments(arena, words, wf_text_at(written, "command"), NULL);
    options->command = words;
    return WF_OK;
}

/* Adds a service called `name`, or with NULL the job's container. An empty image is GitHub's way to say
 * "none". */
static int add_container(wf_job_run *job, const char *name, const wf_value *written, wf_error *err)
{
    wf_arena *arena = &job->sequence.arena;
    const char *image = wf_value_text(written);
    if (wf_kind_of(written) == WF_OBJECT)
        image = wf_text_at(written, "image");
    if (!*image)
        return WF_OK;
    if (wf_starts_with(image, "docker://"))
        image += strlen("docker://");
    wf_container *container;
    if (name)
        container = wf_container_new(job, WF_FOR_SERVICE, wf_format(arena, "the service '%s'", name));
    else
        container = wf_container_new(job, WF_FOR_JOB, "the job's container");
    if (!container)
        return wf_fail_memory(err);
    container->name = name;
    container->options.image.reference = image;
    if (read_options(&container->options, written, err) < 0)
        return wf_wrap(err, "%s", container->label);
    if (!name)
        job->places.container = container;
    return WF_OK;
}

static int read_containers(wf_job_run *job, const wf_scope *scope, wf_error *err)
{
    wf_arena *arena = &job->sequence.arena;
    const wf_value *document = job->cell->job->document;
    const wf_value *written;
    WF_TRY(wf_expand(&written, arena, wf_value_get(document, "container"), scope, err));
    WF_TRY(add_container(job, NULL, written, err));
    if (!job->places.container && wf_value_count(job->config->platforms)) {
        WF_TRY(wf_expand(&written, arena, job->cell->job->runs_on, scope, err));
        WF_TRY(add_container(job, NULL,
                             wf_string(arena, wf_image_for_runner(job->config->platforms, written)), err));
        job->places.stands_for_runner = job->places.container != NULL;
    }
    if (job->places.container && job->places.stands_for_runner)
        job->places.container->options.shm_size = 0;
    WF_TRY(wf_expand(&written, arena, wf_value_get(document, "services"), scope, err));
    if (wf_kind_of(written) != WF_OBJECT)
        return WF_OK;
    WF_EACH(service, written)
        WF_TRY(add_container(job, service->key, service->value, err));
    return WF_OK;
}

/* Opens the place where the job's steps run, and sets job->place. */
static int open_own_place(const wf_step_ref *caller, const wf_scope *scope, wf_error *err)
{
    wf_job_run *job = caller->job;
    wf_job_places *places = &job->places;
    if (!places->container && places->trusted) {
        WF_TRY(wf_host_open(&job->place, wf_session_supervisors(job->session), err));
        wf_host_guard_scripts(job->place, job->commands);
        return WF_OK;
    }
    if (places->container) {
        WF_TRY(wf_container_start(places->container, caller, err));
        places->box = places->container->box;
        places->image_id = wf_strdup(&job->sequence.arena, places->container->image.id);
        places->env = places->container->env;
        places->tool_path = wf_text_at(places->env, "PATH");
    } else {
        WF_TRY(wf_job_open_sandbox(caller, scope, err));
    }
    job->place = &places->box->place;
    if (wf_job_docker_applies(job))
        WF_TRY(wf_job_docker_offer(job, err));
    return wf_github_listen_in(job, places->box, NULL, err);
}

/* Sets job.container and job.services. */
static void add_to_job_context(wf_job_run *job, const wf_value *services)
{
    wf_arena *arena = &job->sequence.arena;
    wf_value *context = (wf_value *)wf_value_get(job->contexts, "job");
    wf_value *container = wf_object(arena);
    if (job->places.container && !job->places.stands_for_runner)
        wf_set_text(arena, container, "id", wf_strdup(arena, job->places.box->name));
    wf_set_text(arena, container, "network", job->places.services_network);
    if (wf_value_count(container))
        wf_set(arena, context, "container", container);
    if (wf_value_count(services))
        wf_set(arena, context, "services", services);
}

/* Makes the job's container use the image and runtime of a kept job. A kept layer fits only the image that
 * was under it. */
static void recall_image(wf_job_places *places, const wf_value *state)
{
    if (!places->container)
        return;
    for (wf_runtime runtime = WF_BUILTIN; runtime <= WF_PODMAN; runtime++) {
        if (wf_streq(wf_get_text(state, "engine"), wf_runtime_name(runtime))) {
            places->container->options.image =
                (wf_image_options){.reference = wf_text_at(state, "image"), .pull = WF_PULL_NEVER};
            places->has_runtime = true;
            places->runtime = runtime;
        }
    }
}

int wf_job_open_places(const wf_step_ref *caller, const wf_scope *scope, wf_error *err)
{
    wf_job_run *job = caller->job;
    wf_job_places *places = &job->places;
    places->trusted = wf_job_is_trusted(job);
    places->env = job->config->machine_env;
    places->tool_path = wf_text_at(job->config->outside_env, "PATH");
    if (!job->stub)
        WF_TRY(read_containers(job, scope, err));
    if (job->checkpoints.resumed) {
        WF_TRY(wf_store_reopen(&job->config->store, job->stored_folder, err));
        recall_image(places, job->checkpoints.resumed->state);
    }
    if (places->containers) {
        WF_TRY(wf_containers_prepare(places->containers, true, caller, err));
        places->has_runtime = true;
        places->runtime = places->containers->runtime;
    }
    WF_TRY(wf_job_open_network(caller, err));
    WF_TRY(open_own_place(caller, scope, err));
    WF_TRY(wf_tool_cache_open(job, err));
    wf_lasting_caches_open(job);
    if (!places->container)
        wf_job_pin_leases(job, job->place);
    const wf_value *services = NULL;
    int status = wf_start_services(&services, caller, err);
    add_to_job_context(job, services);
    return status;
}

/* Puts `cause` in `err`, unless *status has an earlier error. */
static void keep_first_error(int *status, const wf_error *cause, wf_error *err)
{
    if (*status < 0)
        return;
    *err = *cause;
    *status = err->code;
}

/* Stops the job's containers. Its own comes last, since others may be in its network. */
static void stop_containers(int *status, wf_job_run *job, wf_error *err)
{
    for (wf_container *container = job->places.containers; container; container = container->next) {
        if (!container->box && !container->engine_id)
            continue;
        wf_error cause;
        if (wf_container_stop(container, &cause) < 0)
            keep_first_error(status, &cause, err);
        if (container->role == WF_FOR_SERVICE && job->failed)
            wf_log_service_output(container, job);
    }
}

int wf_job_close_places(wf_job_run *job, wf_error *err)
{
    wf_job_places *places = &job->places;
    int status = WF_OK;
    wf_job_docker_withdraw(job);
    wf_forwarder_free(&places->forwarder);
    stop_containers(&status, job, err);
    wf_error cause;
    if (wf_job_docker_close(job, &cause) < 0)
        keep_first_error(&status, &cause, err);
    if (places->box && !places->container) {
        if (wf_box_stop(places->box, &cause) < 0)
            keep_first_error(&status, &cause, err);
        wf_packages_keep(job, places->box);
    }
    places->had_other_users = places->box && places->box->has_other_users;
    if (job->place && !places->container && job->place->close(job->place, &cause) < 0)
        keep_first_error(&status, &cause, err);
    while (places->containers) {
        wf_container *container = places->containers;
        places->containers = container->next;
        wf_container_free(container);
    }
    wf_job_close_network(job);
    wf_tool_cache_close(&places->tools);
    wf_lasting_caches_close(job, status == 0);
    return status;
}

static void discard_layers(const char *layers)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_error ignored;
    wf_box_discard_layer(wf_path_join(&arena, layers, "job"));
    if (wf_remove_owned(layers, &ignored) < 0)
        return;
}

int wf_job_clear_layers(wf_job_run *job, bool keep, wf_error *err)
{
    wf_arena *arena = &job->sequence.arena;
    const wf_job_places *places = &job->places;
    bool is_plain = !places->trusted && !places->had_other_users && !job->checkpoints.resumed;
    if (!keep && is_plain &&
        wf_folder_pool_discard(wf_session_folder_pool(job->session), places->layers, discard_layers))
        return WF_OK;
    if (!keep)
        return wf_remove_owned(places->layers, err);
    WF_TRY(wf_remove_owned(wf_path_join(arena, places->layers, "volumes"), err));
    const char *own = wf_path_join(arena, places->layers, "job");
    if (places->container && places->runtime != WF_BUILTIN)
        return wf_remove_owned(own, err);
    return wf_box_keep_layer(own, places->had_other_users, err);
}
