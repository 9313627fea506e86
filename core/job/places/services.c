/* Starts a job's services, and forwards their ports. */
#include "job/docker/own_containers.h"
#include "job/internal.h"

#include <unistd.h>

/* The most ports in one mapping. */
enum { MAX_RANGE = 200 };
enum { LOGS_LIMIT_MS = 60000 };

/* An entry of a service's `ports`: a range of its own, and where the job's steps reach that. */
typedef struct mapping {
    uint64_t outer; /* 0 is to be chosen */
    uint64_t inner;
    uint64_t count;
    wf_transport transport;
} mapping;

/* What the starts of a job's services share. */
typedef struct service_start {
    wf_job_run *job;
    wf_arena *arena;
    wf_error *err;
} service_start;

wf_container *wf_next_service(wf_container *from)
{
    while (from && from->role != WF_FOR_SERVICE)
        from = from->next;
    return from;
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
    *out = (mapping){.transport = wf_equal_folded(protocol, "/udp") ? WF_UDP : WF_TCP};
    if (out->transport == WF_TCP && *protocol && !wf_equal_folded(protocol, "/tcp"))
        return wf_fail(err, WF_EINVAL, "the port '%s' cannot be forwarded: its protocol must be tcp or udp",
                       text);
    bool is_valid = read_range(&out->inner, &out->count, inner) && out->inner != 0;
    if (is_valid && outer.len) {
        uint64_t outer_count;
        is_valid = read_range(&out->outer, &outer_count, outer) && outer_count == out->count;
    }
    if (!is_valid)
        return wf_fail(err, WF_EINVAL, "'%s' is no port, such as 6379 or 16379:6379", text);
    return WF_OK;
}

/* Names a port as Docker's API does. */
static const char *port_key(wf_arena *arena, mapping port)
{
    return wf_format(arena, "%u/%s", (unsigned)port.inner, port.transport == WF_UDP ? "udp" : "tcp");
}

/* Gives the port of the job's on which its engine has published one of a service's, or 0. */
static uint16_t port_from_engine(wf_container *service, mapping port)
{
    const wf_value *bindings = wf_value_get(service->engine_ports, port_key(&service->arena, port));
    uint64_t number = 0;
    if (!wf_parse_digits(wf_span_of(wf_text_at(wf_value_at(bindings, 0), "HostPort")), 10, &number))
        return 0;
    return (uint16_t)number;
}

/* Forwards from a place in the steps' network to a service's port. As from Docker, the connections come to
 * the service's own address and not its loopback, which many servers would trust without a password. */
static int forward_to_service(service_start *start, wf_endpoint *from, wf_container *service, mapping port)
{
    wf_endpoint to = {.box = service->box, .port = (uint16_t)port.inner};
    if (service->in_job_engine)
        to = (wf_endpoint){.box = start->job->places.box, .port = port_from_engine(service, port)};
    else if (*service->network.address)
        to.address = service->network.address;
    if (!to.port)
        return wf_fail(start->err, WF_ESYSTEM, "the job's engine did not publish the port %u",
                       (unsigned)port.inner);
    return wf_forward(&start->job->places.forwarder, port.transport, from, to, start->err);
}

static void expect_listener(wf_container *service, mapping port)
{
    if (port.transport == WF_TCP)
        wf_push(&service->arena, service->tcp_ports, wf_number(&service->arena, (double)port.inner));
}

/* Where a service's name does not lead to the service itself, forwards a port from there. */
static int forward_by_name(service_start *start, wf_container *service, mapping port)
{
    wf_job_places *places = &start->job->places;
    wf_endpoint from = {.box = places->box,
                        .address = wf_loopback_alias(start->arena, places, service),
                        .port = (uint16_t)port.inner};
    if (service->name_box) {
        from.box = service->name_box;
        from.address = service->network.address;
    }
    if (!from.address)
        return WF_OK;
    int status = forward_to_service(start, &from, service, port);
    return status == WF_EEXISTS ? WF_OK : status; /* it is listed twice */
}

/* Makes one port of a service reachable on the steps' loopback, and enters where in `context`. */
static int publish(service_start *start, wf_container *service, mapping port, wf_value *context)
{
    wf_job_places *places = &start->job->places;
    wf_endpoint from = {.box = places->box, .port = (uint16_t)port.outer};
    /* As under Docker, one that is in the steps' network has its ports there as they are. */
    if (wf_shares_steps_network(places, service))
        from.port = (uint16_t)port.inner;
    else if (service->in_job_engine)
        from.port = port_from_engine(service, port);
    else
        WF_TRY(forward_to_service(start, &from, service, port));
    wf_set_text(start->arena, context, wf_format(start->arena, "%u", (unsigned)port.inner),
                wf_format(start->arena, "%u", from.port));
    expect_listener(service, port);
    return forward_by_name(start, service, port);
}

/* Makes a port that the image exposes reachable by the service's name. */
static int expose(service_start *start, wf_container *service, mapping port, wf_value *context)
{
    (void)context;
    if (!wf_value_count(service->options.ports))
        expect_listener(service, port);
    return forward_by_name(start, service, port);
}

/* Does something for one port of a service, and may enter it in `result`. */
typedef int port_visitor(service_start *start, wf_container *service, mapping port, wf_value *result);

/* Visits each port that a service publishes, and then each that its image exposes. */
static int visit_ports(service_start *start, wf_container *service, port_visitor *on_published,
                       port_visitor *on_exposed, wf_value *result)
{
    WF_EACH(text, service->options.ports) {
        mapping range;
        WF_TRY(read_mapping(&range, wf_value_text(text->value), start->err));
        for (uint64_t i = 0; i < range.count; i++) {
            mapping port = {.inner = range.inner + i, .count = 1, .transport = range.transport};
            if (range.outer)
                port.outer = range.outer + i;
            WF_TRY(on_published(start, service, port, result));
        }
    }
    WF_EACH(exposed, wf_value_get(service->image.config, "ExposedPorts")) {
        mapping port;
        wf_error ignored;
        if (read_mapping(&port, exposed->key, &ignored) == 0)
            WF_TRY(on_exposed(start, service, port, result));
    }
    return WF_OK;
}

/* Makes all of a service's ports reachable, and enters the service in the context `services`. */
static int publish_all(service_start *start, wf_container *service, wf_value *services)
{
    wf_value *entry = wf_object(start->arena);
    wf_value *ports = wf_object(start->arena);
    const char *id = service->in_job_engine ? service->engine_id : service->box->name;
    wf_set_text(start->arena, entry, "id", wf_strdup(start->arena, id));
    wf_set_text(start->arena, entry, "network", start->job->places.services_network);
    wf_set(start->arena, entry, "ports", ports);
    wf_set(start->arena, services, service->name, entry);
    service->tcp_ports = wf_array(&service->arena);
    return visit_ports(start, service, publish, expose, ports);
}

/* Adds to the API's PortBindings. An empty address stands for all, and an empty port is to be chosen. */
static void add_binding(wf_arena *arena, wf_value *bindings, const char *address, mapping port)
{
    const char *key = port_key(arena, port);
    wf_value *binding = wf_object(arena);
    wf_set_text(arena, binding, "HostIp", address);
    wf_set_text(arena, binding, "HostPort", port.outer ? wf_format(arena, "%u", (unsigned)port.outer) : "");
    if (!wf_find(bindings, key))
        wf_set(arena, bindings, key, wf_array(arena));
    wf_push(arena, (wf_value *)wf_value_get(bindings, key), binding);
}

static int bind_published(service_start *start, wf_container *service, mapping port, wf_value *bindings)
{
    add_binding(&service->arena, bindings, "", port);
    return wf_arena_check(&service->arena, start->err);
}

/* Has the engine publish an exposed port too, as only that way can the service's name lead there. */
static int bind_exposed(service_start *start, wf_container *service, mapping port, wf_value *bindings)
{
    if (!wf_find(bindings, port_key(&service->arena, port)))
        add_binding(&service->arena, bindings, "127.0.0.1", port);
    return wf_arena_check(&service->arena, start->err);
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

static void log_engine_output(wf_container *service, wf_stream stream)
{
    wf_stop limit = {.reason = WF_KILLED, .time = wf_now() + LOGS_LIMIT_MS};
    wf_step_ref caller = {.job = service->job, .stop = &limit};
    wf_child ended;
    wf_error err;
    if (wf_docker_run_command(
            &ended, &caller,
            (const char *[]){"podman", "--log-level=error", "logs", service->engine_id, NULL}, stream,
            &err) < 0)
        wf_job_warn(service->job, "the output of %s could not be read: %s", service->label, err.message);
}

void wf_log_service_output(wf_container *service, wf_job_run *job)
{
    const wf_value *name =
        wf_mask_value(job->masker, &service->arena, wf_string(&service->arena, service->name));
    wf_stream stream = {.log = &job->log, .label = wf_format(&service->arena, "[%s] ", wf_value_text(name))};
    if (service->engine_id) {
        log_engine_output(service, stream);
        return;
    }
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

/* Opens all the services' boxes, and starts their commands once each can find the others. */
static int launch_all(wf_value *services, const wf_step_ref *caller, wf_error *err)
{
    wf_job_run *job = caller->job;
    service_start start = {.job = job, .arena = &job->sequence.arena, .err = err};
    WF_EACH_SERVICE(service, &job->places) {
        WF_TRY(wf_container_start(service, caller, err));
    }
    WF_TRY(wf_introduce_services(&job->places, err));
    WF_EACH_SERVICE(service, &job->places) {
        if (publish_all(&start, service, services) < 0 || launch(&start, service) < 0)
            return wf_wrap(err, "%s", service->label);
    }
    return WF_OK;
}

/* Starts all the services in the job's engine. */
static int launch_in_job_engine(wf_value *services, const wf_step_ref *caller, wf_error *err)
{
    wf_job_run *job = caller->job;
    service_start start = {.job = job, .arena = &job->sequence.arena, .err = err};
    WF_TRY(wf_docker_prepare_for_services(caller, err));
    WF_EACH_SERVICE(service, &job->places) {
        wf_value *bindings = wf_map(&service->arena);
        service->in_job_engine = true;
        service->engine_ports = bindings;
        if (visit_ports(&start, service, bind_published, bind_exposed, bindings) < 0 ||
            wf_service_open_name_box(service, caller, err) < 0)
            return wf_wrap(err, "%s", service->label);
        WF_TRY(wf_container_start(service, caller, err));
        if (publish_all(&start, service, services) < 0)
            return wf_wrap(err, "%s", service->label);
    }
    return WF_OK;
}

int wf_start_services(const wf_value **context, const wf_step_ref *caller, wf_error *err)
{
    wf_job_run *job = caller->job;
    wf_value *services = wf_object(&job->sequence.arena);
    *context = services;
    /* The steps that run after a service has failed need their network too. */
    wf_error launch_error;
    int launched;
    if (wf_next_service(job->places.containers) && wf_docker_start_if_used(&job->sequence, caller))
        launched = launch_in_job_engine(services, caller, &launch_error);
    else
        launched = launch_all(services, caller, &launch_error);
    int finished = wf_job_finish_network(caller, err);
    if (launched < 0) {
        *err = launch_error;
        return launched;
    }
    WF_TRY(finished);
    int64_t began = wf_now();
    WF_EACH_SERVICE(service, &job->places) {
        if (wf_service_await(service, began, caller, err) < 0)
            return wf_wrap(err, "%s", service->label);
    }
    return WF_OK;
}
