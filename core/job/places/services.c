/* Starts a job's services, and forwards their ports. */
#include "job/internal.h"

#include <unistd.h>

/* The most ports in one mapping. */
enum { MAX_RANGE = 200 };

/* An entry of a service's `ports`: a range of its own, and where the job's steps reach that. */
typedef struct mapping {
    uint64_t outer; /* 0 is to be chosen */
    uint64_t inner;
    uint64_t count;
    bool is_tcp;
} mapping;

/* What the starts of a job's services share. */
typedef struct service_start {
    wf_job_run *job;
    wf_arena *arena;
    wf_value *listeners; /* port -> the label of the service that has it */
    wf_error *err;
} service_start;

const char *wf_service_hosts(wf_arena *arena, const wf_job_places *places)
{
    WF_AUTO_BUF wf_buf lines = {0};
    WF_EACH(name, places->service_names)
        wf_buf_printf(&lines, "127.0.0.1 %s\n", wf_value_text(name->value));
    if (!lines.len)
        return NULL;
    return wf_buf_keep(&lines, arena);
}

/* Reads PORT or FIRST-LAST, and returns whether it is valid. */
static bool read_range(uint64_t *first, uint64_t *count, wf_span text)
{
    wf_span start;
    if (!wf_split(&text, '-', &start) || !wf_parse_digits(start, 10, first))
        return false;
    uint64_t last = *first;
    if (text.len && !wf_parse_digits(text, 10, &last))
        return false;
    *count = last - *first + 1;
    return last >= *first && last <= UINT16_MAX && *count <= MAX_RANGE;
}

/* Takes what follows the last colon off `rest`, with that colon; without one, all of it. */
static wf_span take_last_field(wf_span *rest)
{
    const char *colon = memrchr(rest->ptr, ':', rest->len);
    wf_span field = *rest;
    rest->len = 0;
    if (colon) {
        rest->len = (size_t)(colon - rest->ptr);
        field = (wf_span){colon + 1, field.len - rest->len - 1};
    }
    return field;
}

/* Reads [[ADDRESS:]OUTER:]INNER[/PROTOCOL]. Whatever the address, we listen only on the loopback. */
static int read_mapping(mapping *out, const char *text, wf_error *err)
{
    wf_span rest = {text, strcspn(text, "/")};
    const char *protocol = text + rest.len;
    wf_span inner = take_last_field(&rest);
    wf_span outer = take_last_field(&rest);
    *out = (mapping){.is_tcp = !*protocol || wf_equal_folded(protocol, "/tcp")};
    bool is_valid = read_range(&out->inner, &out->count, inner) && out->inner != 0;
    if (is_valid && outer.len) {
        uint64_t outer_count;
        is_valid = read_range(&out->outer, &outer_count, outer) && outer_count == out->count;
    }
    if (!is_valid)
        return wf_fail(err, WF_EINVAL, "'%s' is no port, such as 6379 or 16379:6379", text);
    return WF_OK;
}

/* Says whether the job's steps are in the same network as its services. */
static bool shares_network(const wf_job_places *places)
{
    return places->is_in_network && places->box->runtime == places->runtime;
}

/* Makes one port of a service reachable for the job's steps, and enters where in `context`. */
static int publish(service_start *start, wf_container *service, mapping port, wf_value *context)
{
    wf_job_places *places = &start->job->places;
    const char *key = wf_format(start->arena, "%u", (unsigned)port.inner);
    const char *other = wf_get_text(start->listeners, key);
    if (port.is_tcp && other && other != service->label)
        return wf_fail(start->err, WF_EINVAL,
                       "it listens on the port %s as %s does, but a job's services share one loopback", key,
                       other);
    uint16_t outer = (uint16_t)port.outer;
    if (!port.outer && places->is_in_network)
        outer = (uint16_t)port.inner;
    bool is_there = shares_network(places) && outer == port.inner;
    if (!port.is_tcp && !is_there)
        wf_job_warn(start->job, "%s: the port %s is not forwarded, as it is not TCP", service->label, key);
    else if (!is_there)
        WF_TRY(wf_forward(&places->forwarder, places->box, &outer, service->box, (uint16_t)port.inner,
                          start->err));
    if (port.is_tcp)
        wf_set_text(start->arena, start->listeners, key, service->label);
    wf_set_text(start->arena, context, key, wf_format(start->arena, "%u", outer));
    return WF_OK;
}

/* Notes the ports that a service's image exposes. Where the steps are in a network of their own beside the
 * engine's, forwards those too, since a service's name must still lead to it. */
static void publish_exposed(service_start *start, wf_container *service)
{
    wf_job_places *places = &start->job->places;
    WF_EACH(exposed, wf_value_get(service->image.config, "ExposedPorts")) {
        mapping port;
        wf_error taken;
        if (read_mapping(&port, exposed->key, &taken) < 0 || !port.is_tcp)
            continue;
        const char *key = wf_format(start->arena, "%u", (unsigned)port.inner);
        const char *other = wf_get_text(start->listeners, key);
        if (other && other != service->label && !wf_value_count(service->options.ports))
            wf_job_warn(start->job,
                        "%s exposes the port %s as %s does, but a job's services share one loopback",
                        service->label, key, other);
        if (!other && !wf_value_count(service->options.ports))
            wf_set_text(start->arena, start->listeners, key, service->label);
        uint16_t same = (uint16_t)port.inner;
        if (places->is_in_network && !shares_network(places) &&
            wf_forward(&places->forwarder, places->box, &same, service->box, same, &taken) < 0)
            continue; /* it has been published */
    }
}

/* Makes all of a service's ports reachable, and enters the service in the context `services`. */
static int publish_all(service_start *start, wf_container *service, wf_value *services)
{
    wf_value *entry = wf_object(start->arena);
    wf_value *ports = wf_object(start->arena);
    wf_set_text(start->arena, entry, "id", wf_strdup(start->arena, service->box->name));
    wf_set(start->arena, entry, "ports", ports);
    wf_set(start->arena, services, service->name, entry);
    WF_EACH(text, service->options.ports) {
        mapping range;
        WF_TRY(read_mapping(&range, wf_value_text(text->value), start->err));
        for (uint64_t i = 0; i < range.count; i++) {
            mapping port = {.inner = range.inner + i, .count = 1, .is_tcp = range.is_tcp};
            if (range.outer)
                port.outer = range.outer + i;
            WF_TRY(publish(start, service, port, ports));
        }
    }
    publish_exposed(start, service);
    return WF_OK;
}

wf_command wf_service_command(wf_container *service, const wf_value *words)
{
    return (wf_command){.argv = wf_string_list(&service->arena, words),
                        .env = wf_variable_list(&service->arena, service->env),
                        .cwd = service->workdir ? service->workdir : "/",
                        .search_path = wf_text_at(service->env, "PATH")};
}

/* Starts a service's command. Its output waits in a file without a name, since it has not been masked. It
 * gets there through a pipe, as `echo > /dev/stdout` would empty a file. */
static int launch(service_start *start, wf_container *service)
{
    const wf_value *words = wf_container_arguments(&service->options, &service->image);
    wf_command command = wf_service_command(service, words);
    WF_TRY(wf_arena_check(&service->arena, start->err));
    if (!wf_value_count(words))
        return wf_fail(start->err, WF_EINVAL, "the image has no command, and none is given");
    WF_AUTO_FD int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    service->output = open(start->job->places.layers, O_TMPFILE | O_RDWR | O_APPEND | O_CLOEXEC, 0600);
    if (service->output < 0)
        service->output = wf_memory_file(wf_span_of(""));
    if (nothing < 0 || service->output < 0)
        return wf_fail_errno(start->err, "start %s", command.argv[0]);
    int writer;
    WF_TRY(wf_forward_output(&writer, &start->job->places.forwarder, service->output, start->err));
    WF_TRY(service->box->place.spawn(&service->control, &service->box->place, &command,
                                     (int[]){nothing, writer, writer}, start->err));
    return wf_box_catch_up(service->box, start->err);
}

void wf_log_service_output(wf_container *service, wf_job_run *job)
{
    const wf_value *name =
        wf_mask_value(job->masker, &service->arena, wf_string(&service->arena, service->name));
    wf_stream stream = {.log = &job->log, .label = wf_format(&service->arena, "[%s] ", wf_value_text(name))};
    char chunk[32 * 1024];
    off_t at = 0;
    while (service->output >= 0) {
        ssize_t got = pread(service->output, chunk, sizeof chunk, at);
        if (got <= 0)
            break;
        wf_stream_write(&stream, (wf_span){chunk, (size_t)got});
        at += got;
    }
    wf_stream_end(&stream);
}

/* Gives the port of a URL on this machine's loopback, or 0 if it is elsewhere. */
static uint16_t loopback_port(const char *url)
{
    const char *host = strstr(url, "127.0.0.1:");
    if (!host)
        host = strstr(url, "localhost:");
    if (!host)
        return 0;
    const char *digits = strchr(host, ':') + 1;
    uint64_t number;
    if (!wf_parse_digits((wf_span){digits, strspn(digits, "0123456789")}, 10, &number) || number > UINT16_MAX)
        return 0;
    return (uint16_t)number;
}

/* Keeps a proxy on this machine's loopback in reach of the job's network, at the same address. */
static void keep_proxies(wf_job_places *places)
{
    static const char *const names[] = {"http_proxy", "https_proxy", "all_proxy",
                                        "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"};
    if (!places->is_in_network || places->network.loopback_only)
        return;
    for (size_t i = 0; i < WF_COUNT(names); i++) {
        uint16_t port = loopback_port(wf_text_at(places->env, names[i]));
        wf_error taken;
        if (port && wf_forward(&places->forwarder, places->box, &port, NULL, port, &taken) < 0)
            continue; /* another variable has named it */
    }
}

int wf_start_services(const wf_value **context, const wf_step_ref *caller, wf_error *err)
{
    wf_job_run *job = caller->job;
    service_start start = {
        .job = job, .arena = &job->sequence.arena, .listeners = wf_map(&job->sequence.arena), .err = err};
    wf_value *services = wf_object(start.arena);
    *context = services;
    for (wf_container *service = job->places.containers; service; service = service->next) {
        if (service->role != WF_FOR_SERVICE)
            continue;
        WF_TRY(wf_container_start(service, caller, err));
        if (publish_all(&start, service, services) < 0 || launch(&start, service) < 0)
            return wf_wrap(err, "%s", service->label);
    }
    keep_proxies(&job->places);
    WF_TRY(wf_forwarder_start(&job->places.forwarder, err));
    int64_t began = wf_now();
    for (wf_container *service = job->places.containers; service; service = service->next) {
        if (service->role != WF_FOR_SERVICE)
            continue;
        if (wf_service_await(service, start.listeners, began, caller, err) < 0)
            return wf_wrap(err, "%s", service->label);
    }
    return WF_OK;
}
