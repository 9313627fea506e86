/* Which network each of a job's boxes is in, and the names that it knows there.
 *
 * Built-in boxes share the job's network, but for the services, which each have one that is attached to it.
 * Docker's and podman's containers cannot enter those, so they meet in a network of their engine's. So do
 * the services in the job's own engine. Each of those still has its attached network, from which ports are
 * forwarded to it: a listener in the job's network would take the port from the steps. */
#include "container/names.h"
#include "job/internal.h"

#include <stdio.h>

static bool asks_for(const wf_container *container, const char *network)
{
    return wf_streq(container->options.network, network);
}

/* Says whether a container is in this machine's network, which only a job on the host may be. For others, as
 * on GitHub, `--network host` is the runner's. */
static bool is_in_machines_network(const wf_job_run *job, const wf_container *container)
{
    const wf_job_places *places = &job->places;
    if (!places->trusted || job->config->net.offline)
        return false;
    if (container->options.network || container->role == WF_FOR_JOB || container->role == WF_FOR_SERVICE)
        return asks_for(container, "host");
    if (places->container)
        return is_in_machines_network(job, places->container);
    return !wf_next_service(places->containers);
}

/* Says whether a container's options and role give it a network apart from the job's. */
static bool stands_apart(const wf_container *container)
{
    if (container->role == WF_FOR_JOB || asks_for(container, "host"))
        return false;
    return container->role == WF_FOR_SERVICE || container->options.network;
}

/* Says whether a container is on the bridge, or in the engine's network, by which services are reached. */
static bool reaches_services(const wf_container *container)
{
    if (!container->in_network || asks_for(container, "none"))
        return false;
    return container->role == WF_FOR_SERVICE || !stands_apart(container);
}

bool wf_shares_steps_network(const wf_job_places *places, const wf_container *container)
{
    if (places->container)
        return container->in_network == places->container->in_network;
    return container->in_network == (places->trusted ? NULL : &places->network);
}

/* Sets container->in_network for Docker or podman. A job's container is started before all others, and those
 * that would share a built-in network with it join it. */
static void choose_engine_network(wf_container *container, const wf_job_places *places)
{
    wf_network *own = &container->network;
    const wf_container *jobs = places->container;
    container->in_network = own;
    bool comes_later = container->role == WF_FOR_ACTION || container->role == WF_FOR_FUNCTION;
    if (comes_later && !stands_apart(container) && jobs && jobs->box)
        snprintf(own->engine_name, sizeof own->engine_name, "container:%s", jobs->box->name);
    else if (reaches_services(container))
        snprintf(own->engine_name, sizeof own->engine_name, "%s", places->engine_network.name);
}

/* Sets container->in_network. */
static int choose_network(wf_container *container, wf_job_run *job, wf_error *err)
{
    wf_job_places *places = &job->places;
    container->network.loopback_only = job->config->net.offline || asks_for(container, "none");
    if (is_in_machines_network(job, container))
        container->in_network = NULL;
    else if (container->runtime != WF_BUILTIN)
        choose_engine_network(container, places);
    else if (stands_apart(container) || asks_for(container, "none") ||
             (container->in_job_engine && places->services_network))
        container->in_network = &container->network;
    else if (places->container && container != places->container)
        container->in_network = places->container->in_network;
    else
        container->in_network = &places->network;
    if (container->role == WF_FOR_SERVICE && container->runtime == WF_BUILTIN && stands_apart(container) &&
        reaches_services(container))
        return wf_network_attach(&container->network, &places->network, err);
    return WF_OK;
}

int wf_job_open_network(const wf_step_ref *caller, wf_error *err)
{
    wf_job_run *job = caller->job;
    wf_job_places *places = &job->places;
    wf_arena *arena = &job->sequence.arena;
    places->network.loopback_only = job->config->net.offline;
    if (wf_next_service(places->containers) && places->runtime != WF_BUILTIN) {
        wf_container_host host = wf_container_host_of_step(arena, caller);
        WF_TRY(wf_docker_network_create(&places->engine_network, arena, places->runtime,
                                        places->network.loopback_only, &host, err));
    }
    if (places->container)
        WF_TRY(choose_network(places->container, job, err));
    WF_EACH_SERVICE(service, places)
        WF_TRY(choose_network(service, job, err));
    return WF_OK;
}

const char *wf_loopback_alias(wf_arena *arena, const wf_job_places *places, const wf_container *service)
{
    bool is_sandbox = !places->container && !places->trusted;
    if (!is_sandbox || service->runtime == WF_BUILTIN || !reaches_services(service))
        return NULL;
    return wf_format(arena, "127.87.%d.%d", service->number / 256, service->number % 256);
}

/* Gives the address of the job's own network as a container sees it, or with NULL the sandbox. */
static const char *address_of_job(const wf_container *viewer)
{
    if (viewer && viewer->network.router)
        return WF_BRIDGE_ADDRESS;
    return "127.0.0.1";
}

/* Gives the address by which a container, or with NULL the sandbox, reaches a service, or "" if it does not.
 */
static const char *address_of_service(wf_arena *arena, const wf_job_places *places,
                                      const wf_container *service, const wf_container *viewer)
{
    const wf_network *viewers = viewer ? viewer->in_network : &places->network;
    if (!service->in_network || !viewers)
        return service->in_network == viewers ? "127.0.0.1" : "";
    if (viewer && !reaches_services(viewer))
        return "";
    if (service->in_network == &places->network)
        return address_of_job(viewer);
    const char *alias = viewer ? NULL : wf_loopback_alias(arena, places, service);
    return alias ? alias : service->network.address;
}

static void add_service_line(wf_buf *lines, const char *address, const wf_container *service)
{
    if (!*address)
        return;
    wf_buf_printf(lines, "%s %s", address, service->name);
    WF_EACH(alias, service->options.aliases)
        wf_buf_printf(lines, " %s", wf_value_text(alias->value));
    if (service->options.hostname)
        wf_buf_printf(lines, " %s", service->options.hostname);
    wf_buf_putc(lines, '\n');
}

static void add_option_lines(wf_buf *lines, const wf_container *container)
{
    WF_EACH(entry, container->options.hosts) {
        const char *pair = wf_value_text(entry->value);
        size_t name_length = strcspn(pair, ":=");
        const char *address = pair[name_length] ? pair + name_length + 1 : "";
        if (wf_streq(address, "host-gateway"))
            address = address_of_job(container);
        wf_buf_printf(lines, "%s %.*s\n", address, (int)name_length, pair);
    }
}

/* Gives the lines for /etc/hosts of a container, or with NULL of the sandbox: its --add-host, and the
 * services that it reaches. */
static const char *host_lines(wf_arena *arena, wf_job_places *places, const wf_container *viewer)
{
    WF_AUTO_BUF wf_buf lines = {0};
    if (viewer)
        add_option_lines(&lines, viewer);
    WF_EACH_SERVICE(service, places)
        add_service_line(&lines, address_of_service(arena, places, service, viewer), service);
    return wf_buf_keep(&lines, arena);
}

int wf_give_network(wf_box_spec *spec, wf_container *container, const wf_step_ref *caller, wf_error *err)
{
    wf_job_places *places = &caller->job->places;
    int status = WF_OK;
    pthread_mutex_lock(&places->lock);
    if (container && (container->role == WF_FOR_ACTION || container->role == WF_FOR_FUNCTION))
        status = choose_network(container, caller->job, err);
    spec->network = container ? container->in_network : &places->network;
    spec->hosts = host_lines(spec->mounts.arena, places, container);
    pthread_mutex_unlock(&places->lock);
    WF_TRY(status);
    return wf_arena_check(spec->mounts.arena, err);
}

/* Waits until a network's uplink is ready. Without one it says why: in the summary once for the run, and else
 * in the job's log. */
static int await_network(wf_network *network, const wf_step_ref *caller, wf_error *err)
{
    wf_job_run *job = caller->job;
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_container_host host = wf_container_host_of_step(&arena, caller);
    WF_TRY(wf_network_await(network, &host.images, err));
    const wf_error *failure = &network->uplink.failure;
    if (failure->code && !atomic_exchange(&job->places.has_said_no_way_out, true))
        wf_say(&host.images.messages, !wf_session_set_flag(job->session, WF_SAID_NO_WAY_OUT),
               "the job's network has only a loopback, and no way out: %s", failure->message);
    return WF_OK;
}

/* Writes the /etc/hosts of a container of Docker's or podman's, as a built-in one has it from the start. */
static int write_hosts(wf_container *container, wf_job_places *places, wf_error *err)
{
    wf_arena *arena = &container->arena;
    WF_AUTO_BUF wf_buf hostname = {0};
    WF_TRY(wf_fs_read(&hostname, &container->box->place.fs, "/etc/hostname", 4096, err));
    wf_span name = wf_trim(wf_span_of(wf_buf_text(&hostname)));
    pthread_mutex_lock(&places->lock);
    wf_box_names names = {.network = container->in_network,
                          .hostname = wf_strndup(arena, name.ptr, name.len),
                          .lines = host_lines(arena, places, container)};
    pthread_mutex_unlock(&places->lock);
    const char *text = wf_hosts_text(arena, &names);
    WF_TRY(wf_arena_check(arena, err));
    return wf_box_write(container->box, "/etc/hosts", text, err);
}

static bool joins_another_container(const wf_container *container)
{
    return wf_starts_with(container->network.engine_name, "container:");
}

/* Says whether a container of a step's needs the user's ports forwarded, as it lacks the steps' loopback. */
static bool lacks_host_ports(const wf_job_places *places, const wf_container *container)
{
    return container->in_network && !asks_for(container, "none") && !joins_another_container(container) &&
           !wf_shares_steps_network(places, container);
}

int wf_container_finish_network(wf_container *container, const wf_step_ref *caller, wf_error *err)
{
    wf_job_places *places = &caller->job->places;
    bool is_engines = container->runtime != WF_BUILTIN && container->in_network;
    if (is_engines)
        WF_TRY(wf_docker_read_address(&container->network, container->box, err));
    else if (container->in_network)
        WF_TRY(await_network(container->in_network, caller, err));
    if (container->role == WF_FOR_JOB || container->role == WF_FOR_SERVICE)
        return WF_OK;
    const void *owner = container->in_network == &container->network ? container : NULL;
    WF_TRY(wf_github_listen_in(caller->job, container->box, owner, err));
    if (is_engines && !joins_another_container(container))
        WF_TRY(write_hosts(container, places, err));
    if (!lacks_host_ports(places, container))
        return WF_OK;
    WF_TRY(wf_forward_host_ports(&container->forwarder, &container->arena, container->box, caller, err));
    return wf_forwarder_start(&container->forwarder, err);
}

int wf_introduce_services(wf_job_places *places, wf_error *err)
{
    for (wf_container *container = places->containers; container; container = container->next) {
        if (container->runtime != WF_BUILTIN && container->in_network &&
            write_hosts(container, places, err) < 0)
            return wf_wrap(err, "%s", container->label);
    }
    return WF_OK;
}

int wf_job_finish_network(const wf_step_ref *caller, wf_error *err)
{
    wf_job_run *job = caller->job;
    wf_job_places *places = &job->places;
    const wf_container *own = places->container;
    if (own ? own->in_network && !asks_for(own, "none") : !places->trusted)
        WF_TRY(wf_forward_host_ports(&places->forwarder, &job->sequence.arena, places->box, caller, err));
    WF_TRY(wf_forwarder_start(&places->forwarder, err));
    return await_network(&places->network, caller, err);
}

int wf_service_open_name_box(wf_container *service, const wf_step_ref *caller, wf_error *err)
{
    if (!*service->network.address)
        return WF_OK;
    WF_AUTO_BUF wf_buf ops = {0};
    wf_container_host host = wf_container_host_of_step(&service->arena, caller);
    service->name_box = wf_box_new(WF_BUILTIN);
    if (!service->name_box)
        return wf_fail_memory(err);
    WF_TRY(wf_network_join(&ops, &service->network, &host.images, err));
    WF_TRY(wf_supervisor_start(&service->name_box->supervisor, err));
    return wf_supervisor_do(NULL, &service->name_box->supervisor, &ops, -1, err);
}

void wf_job_close_network(wf_job_run *job)
{
    wf_network_free(&job->places.network);
    wf_docker_network_remove(&job->places.engine_network);
}
