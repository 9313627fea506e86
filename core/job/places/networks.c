/* Which network each of a job's boxes is in, and the names that it knows there. */
#include "job/internal.h"

/* Says whether the job's steps run in a network of the job's own. A way out of one costs several times a
 * built-in container's start, so one is made only for a reason. `asked` is the container's --network, or
 * NULL. */
static bool needs_own_network(const wf_job_places *places, const char *asked, bool offline)
{
    if (!places->container && places->trusted)
        return false;
    if (offline)
        return true;
    if (wf_streq(asked, "host"))
        return false;
    if (places->has_network)
        return true;
    return places->container && (asked || places->runtime != WF_BUILTIN);
}

int wf_job_open_network(const wf_step_ref *caller, wf_error *err)
{
    wf_job_run *job = caller->job;
    wf_arena *arena = &job->sequence.arena;
    wf_job_places *places = &job->places;
    places->service_names = wf_array(arena);
    for (const wf_container *service = places->containers; service; service = service->next) {
        if (service->role != WF_FOR_SERVICE)
            continue;
        places->has_network = true;
        wf_push(arena, places->service_names, wf_string(arena, service->name));
        wf_extend(arena, places->service_names, service->options.aliases);
    }
    const char *asked = places->container ? places->container->options.network : NULL;
    bool offline = job->config->net.offline;
    places->network.loopback_only = offline || wf_streq(asked, "none");
    places->is_in_network = needs_own_network(places, asked, offline);
    if (places->is_in_network)
        places->has_network = true;
    return wf_arena_check(arena, err);
}

/* Chooses a container's network: the job's, one of its own, or NULL for this machine's. */
static wf_network *network_for(wf_container *container, wf_job_run *job)
{
    wf_job_places *places = &job->places;
    if (container->role == WF_FOR_JOB)
        return places->is_in_network ? &places->network : NULL;
    if (container->role == WF_FOR_SERVICE)
        return &places->network;

    const char *asked = container->options.network;
    bool offline = job->config->net.offline;
    bool asks_for_host = wf_streq(asked, "host");
    if (places->has_network && (!asked || (offline && asks_for_host)))
        return &places->network;
    container->network.loopback_only = offline || wf_streq(asked, "none");
    if (offline)
        return &container->network;
    if (asks_for_host || (!asked && container->runtime == WF_BUILTIN))
        return NULL;
    return &container->network;
}

/* Gives a container's lines for /etc/hosts: the job's services if it can reach them, and its --add-host. */
static const char *hosts_for(wf_container *container, const wf_job_run *job, const wf_network *network)
{
    WF_AUTO_BUF wf_buf lines = {0};
    if (network != &container->network) {
        const char *services = wf_service_hosts(&container->arena, &job->places);
        if (services)
            wf_buf_puts(&lines, services);
    }
    WF_EACH(entry, container->options.hosts) {
        const char *pair = wf_value_text(entry->value);
        size_t name_length = strcspn(pair, ":=");
        const char *address = pair[name_length] ? pair + name_length + 1 : "";
        if (wf_streq(address, "host-gateway"))
            address = "127.0.0.1";
        wf_buf_printf(&lines, "%s %.*s\n", address, (int)name_length, pair);
    }
    if (!lines.len)
        return NULL;
    return wf_buf_keep(&lines, &container->arena);
}

int wf_give_network(wf_box_spec *spec, wf_container *container, const wf_step_ref *caller, wf_error *err)
{
    wf_job_places *places = &caller->job->places;
    if (container) {
        spec->network = network_for(container, caller->job);
        spec->hosts = hosts_for(container, caller->job, spec->network);
    } else {
        spec->network = places->is_in_network ? &places->network : NULL;
        spec->hosts = wf_service_hosts(spec->mounts.arena, places);
    }
    return wf_arena_check(spec->mounts.arena, err);
}

void wf_job_close_network(wf_job_run *job)
{
    wf_network_free(&job->places.network);
}
