/* Reads a job's `container` and `services`, and opens and closes the place where its steps run. */
#include "container/builtin.h"
#include "container/docker.h"
#include "job/internal.h"
#include "process/subids.h"

#include <unistd.h>

static const wf_value *split(wf_arena *arena, const char *text)
{
    wf_value *words = wf_array(arena);
    wf_split_arguments(arena, words, text, NULL);
    return words;
}

static int read_options(wf_container_options *options, const wf_value *written, wf_error *err)
{
    wf_arena *arena = options->arena;
    options->image.username = wf_get_text(wf_value_get(written, "credentials"), "username");
    options->image.password = wf_get_text(wf_value_get(written, "credentials"), "password");
    if (options->image.username && !*options->image.username)
        options->image.username = options->image.password = NULL;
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
    options->command = split(arena, wf_text_at(written, "command"));
    return WF_OK;
}

/* `name` is a service's, or NULL for the job's container. An empty image is GitHub's way to say "none". */
static int add_container(wf_job_run *job, const char *name, const wf_value *written, wf_error *err)
{
    const char *image =
        wf_kind_of(written) == WF_OBJECT ? wf_text_at(written, "image") : wf_value_text(written);
    if (!*image)
        return WF_OK;
    wf_container *container = wf_container_new(
        job, name ? WF_FOR_SERVICE : WF_FOR_JOB,
        name ? wf_format(&job->sequence.arena, "the service '%s'", name) : "the job's container");
    if (!container)
        return wf_fail_memory(err);
    container->name = name;
    container->options.image.reference =
        image + (wf_starts_with(image, "docker://") ? strlen("docker://") : 0);
    if (read_options(&container->options, written, err) < 0)
        return wf_wrap(err, "%s", container->label);
    if (!name) {
        job->places.container = container;
        return WF_OK;
    }
    job->places.has_network = true;
    wf_push(&job->sequence.arena, job->places.service_names, wf_string(&job->sequence.arena, name));
    wf_extend(&job->sequence.arena, job->places.service_names, container->options.aliases);
    return WF_OK;
}

static int read_containers(wf_job_run *job, const wf_scope *scope, wf_error *err)
{
    wf_arena *arena = &job->sequence.arena;
    const wf_value *document = job->cell->job->document, *written;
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
    WF_EACH(service, wf_kind_of(written) == WF_OBJECT ? written : NULL)
        WF_TRY(add_container(job, service->key, service->value, err));
    return WF_OK;
}

/* A way out of a private network costs several times a built-in container's start, so one is made only for a
 * reason. */
static void choose_network(wf_job_run *job)
{
    wf_job_places *places = &job->places;
    const char *asked = places->container ? places->container->options.network : NULL;
    bool offline = job->config->net.offline;
    bool wants_own = places->container && (asked || places->runtime != WF_BUILTIN);
    places->network.loopback_only = offline || wf_streq(asked, "none");
    places->is_in_network = (places->container || !places->trusted) &&
                            (offline || (!wf_streq(asked, "host") && (places->has_network || wants_own)));
    places->has_network |= places->is_in_network;
}

/* Under root the real one works. */
static void stand_in_for_sudo(wf_box_spec *spec, wf_value *env)
{
    wf_arena *arena = spec->mounts.arena;
    const char *path = wf_text_at(env, "PATH"), *real = wf_find_program(arena, &wf_host_fs, path, "sudo");
    if (!real)
        wf_set_text(arena, env, "PATH", wf_format(arena, "%s:" WF_BOX_TOOLS, path));
    spec->needs_sudo = true;
    spec->real_sudo = wf_is_privileged() ? NULL : real;
}

static int explain_sandbox(wf_arena *arena, bool ran_out, wf_error *err)
{
    const char *advice = ran_out ? NULL : wf_builtin_advice(arena);
    return wf_fail(err, WF_ESYSTEM,
                   "the job cannot have a sandbox: %s%s%s. `wfrun doctor` checks this machine; "
                   "--isolation host runs the job on it unprotected",
                   wf_strdup(arena, err->message), advice ? "; " : "", advice ? advice : "");
}

static int open_sandbox(const wf_step_ref *caller, wf_error *err)
{
    wf_job_run *job = caller->job;
    wf_job_places *places = &job->places;
    wf_arena *arena = &job->sequence.arena;
    wf_value *env = wf_object_clone(arena, places->env);
    wf_box_spec spec = {WF_BUILTIN,
                        NULL,
                        wf_path_join(arena, places->layers, "job"),
                        {arena},
                        places->is_in_network ? &places->network : NULL,
                        wf_service_hosts(arena, places),
                        .scripts = job->commands,
                        .script_use = WF_SCRIPTS_OWN};
    wf_device_set held = job->lease ? wf_device_set_of(job->lease) : (wf_device_set){0};
    wf_mount_for_sandbox(&spec.mounts, job);
    wf_mount_job(&spec.mounts, job);
    wf_mount_engines(&spec.mounts, env, job->config, false);
    wf_mounts_mask_sockets(&spec.mounts, "/", "/");
    if (job->lease)
        WF_TRY(wf_add_device_access(&(wf_device_access){&spec.mounts, env}, job->session, &held, err));
    stand_in_for_sudo(&spec, env);
    /* A wfrun that a step starts cannot write to this one's folders. */
    wf_set_text(arena, env, "WFRUN_HOME", wf_path_join(arena, job->folder, "inner-state"));
    wf_set_text(arena, env, "WFRUN_LEASES", wf_path_join(arena, job->folder, "inner-leases"));
    wf_container_host host = wf_container_host_of_step(arena, caller);
    bool ran_out;
    int status = wf_box_open(&places->box, &ran_out, &host, &spec, err);
    if (status < 0)
        return status == WF_ESTOPPED ? status : explain_sandbox(arena, ran_out, err);
    places->env = env;
    places->box_mounts = spec.mounts;
    return WF_OK;
}

static int open_own(const wf_step_ref *caller, wf_error *err)
{
    wf_job_run *job = caller->job;
    wf_job_places *places = &job->places;
    if (!places->container && places->trusted) {
        WF_TRY(wf_host_open(&job->place, wf_session_supervisors(job->session), err));
        wf_host_guard_scripts(job->place, job->commands);
        return WF_OK;
    }
    WF_TRY(places->container ? wf_container_start(places->container, caller, err)
                             : open_sandbox(caller, err));
    if (places->container) {
        places->box = places->container->box;
        places->image_id = wf_strdup(&job->sequence.arena, places->container->image.id);
        places->env = places->container->env;
        places->tool_path = wf_text_at(places->env, "PATH");
    }
    job->place = &places->box->place;
    return WF_OK;
}

static void describe(wf_job_run *job, const wf_value *services)
{
    wf_arena *arena = &job->sequence.arena;
    wf_value *context = (wf_value *)wf_value_get(job->contexts, "job"), *container = wf_object(arena);
    if (job->places.container && !job->places.stands_for_runner) {
        wf_set_text(arena, container, "id", wf_strdup(arena, job->places.box->name));
        wf_set(arena, context, "container", container);
    }
    if (wf_value_count(services))
        wf_set(arena, context, "services", services);
}

/* A kept layer fits only the image that was under it. */
static void recall_image(wf_job_places *places, const wf_value *state)
{
    for (wf_runtime runtime = WF_BUILTIN; runtime <= WF_PODMAN && places->container; runtime++) {
        if (wf_streq(wf_get_text(state, "engine"), wf_runtime_name(runtime))) {
            places->container->options.image =
                (wf_image_options){wf_text_at(state, "image"), .pull = WF_PULL_NEVER};
            places->has_runtime = true;
            places->runtime = runtime;
        }
    }
}

int wf_job_open_places(const wf_step_ref *caller, const wf_scope *scope, wf_error *err)
{
    wf_job_run *job = caller->job;
    wf_job_places *places = &job->places;
    const char *isolation = job->config->isolation ? job->config->isolation : job->cell->isolation;
    places->trusted = !wf_streq(isolation, "sandbox");
    places->env = job->config->machine_env;
    places->service_names = wf_array(&job->sequence.arena);
    places->tool_path = wf_text_at(job->config->outside_env, "PATH");
    if (!job->stub)
        WF_TRY(read_containers(job, scope, err));
    if (job->checkpoints.resumed) {
        WF_TRY(wf_store_reopen(&job->config->store, job->folder, err));
        recall_image(places, job->checkpoints.resumed->state);
    }
    if (places->containers) {
        WF_TRY(wf_containers_prepare(places->containers, true, caller, err));
        places->has_runtime = true;
        places->runtime = places->containers->runtime;
    }
    choose_network(job);
    WF_TRY(open_own(caller, err));
    if (!places->container)
        wf_job_pin_leases(job, job->place);
    const wf_value *services = NULL;
    int status = wf_start_services(&services, caller, err);
    describe(job, services);
    return status;
}

int wf_job_close_places(wf_job_run *job, wf_error *err)
{
    wf_job_places *places = &job->places;
    wf_error later;
    int status = WF_OK;
    wf_forwarder_free(&places->forwarder);
    /* Under Docker and podman the others are in the network of the one that was started first. */
    for (int last = 0; last < 2; last++) {
        for (wf_container *c = places->containers; c; c = c->next) {
            if (!c->box || wf_streq(c->box->name, places->network.first) != last)
                continue;
            if (wf_container_stop(c, status < 0 ? &later : err) < 0)
                status = err->code;
            if (c->role == WF_FOR_SERVICE && job->failed)
                wf_log_service_output(c, job);
        }
    }
    places->had_other_users =
        places->container && places->box && places->runtime == WF_BUILTIN && places->box->id_count > 1;
    if (job->place && !places->container && job->place->close(job->place, status < 0 ? &later : err) < 0)
        status = err->code;
    for (wf_container *c; (c = places->containers);) {
        places->containers = c->next;
        wf_container_free(c);
    }
    wf_network_free(&places->network);
    return status;
}

int wf_job_clear_layers(wf_job_run *job, bool keep, wf_error *err)
{
    wf_arena *arena = &job->sequence.arena;
    const wf_job_places *places = &job->places;
    if (!keep)
        return wf_remove_owned(places->layers, err);
    WF_TRY(wf_remove_owned(wf_path_join(arena, places->layers, "volumes"), err));
    const char *own = wf_path_join(arena, places->layers, "job");
    return places->container && places->runtime != WF_BUILTIN
               ? wf_remove_owned(own, err)
               : wf_box_keep_layer(own, places->had_other_users, err);
}
