/* Starts a job's services, and forwards their ports. */
#include "job/internal.h"

#include <unistd.h>

/* The most ports in one mapping. */
enum { MAX_RANGE = 200 };

typedef struct mapping {
    uint64_t outer, inner, count; /* an outer port of 0 is to be chosen */
    bool is_tcp;
} mapping;

typedef struct starter {
    wf_job_run *job;
    wf_arena *arena;
    wf_value *listeners; /* port -> the label of the service that has it */
    wf_error *err;
} starter;

/* NOLINTBEGIN(bugprone-macro-parentheses): `service` is the name of a variable. */
#define EACH_SERVICE(service, places)                                                                        \
    for (wf_container *service = (places)->containers; service; service = service->next)                     \
        if (service->role == WF_FOR_SERVICE)
/* NOLINTEND(bugprone-macro-parentheses) */

const char *wf_service_hosts(wf_arena *arena, const wf_job_places *places)
{
    WF_AUTO_BUF wf_buf lines = {0};
    WF_EACH(name, places->service_names)
        wf_buf_printf(&lines, "127.0.0.1 %s\n", wf_value_text(name->value));
    return lines.len ? wf_buf_keep(&lines, arena) : NULL;
}

static bool read_range(uint64_t *first, uint64_t *count, wf_span text)
{
    wf_span start = {"", 0};
    uint64_t last = 0;
    bool valid = wf_split(&text, '-', &start) && wf_parse_digits(start, 10, first) &&
                 wf_parse_digits(text.len ? text : start, 10, &last);
    *count = last - *first + 1;
    return valid && last >= *first && last < 65536 && *count <= MAX_RANGE;
}

/* [[ADDRESS:]OUTER:]INNER[/PROTOCOL]. Whatever the address, we listen only on the loopback. */
static int read_mapping(mapping *out, const char *text, wf_error *err)
{
    size_t end = strcspn(text, "/");
    const char *colon = memrchr(text, ':', end), *inner = colon ? colon + 1 : text;
    const char *before = colon ? memrchr(text, ':', (size_t)(colon - text)) : NULL,
               *outer = before ? before + 1 : text;
    uint64_t count = 0;
    *out = (mapping){.is_tcp = !text[end] || wf_equal_folded(text + end, "/tcp")};
    if (!read_range(&out->inner, &out->count, (wf_span){inner, (size_t)(text + end - inner)}) ||
        !out->inner ||
        (colon && colon > outer &&
         (!read_range(&out->outer, &count, (wf_span){outer, (size_t)(colon - outer)}) ||
          count != out->count)))
        return wf_fail(err, WF_EINVAL, "'%s' is no port, such as 6379 or 16379:6379", text);
    return WF_OK;
}

static bool shares_network(const wf_job_places *places)
{
    return places->is_in_network && places->box->runtime == places->runtime;
}

static int publish(starter *s, wf_container *service, mapping port, wf_value *context)
{
    wf_job_places *places = &s->job->places;
    const char *key = wf_format(s->arena, "%u", (unsigned)port.inner),
               *other = wf_get_text(s->listeners, key);
    if (port.is_tcp && other && other != service->label)
        return wf_fail(s->err, WF_EINVAL,
                       "it listens on the port %s as %s does, but a job's services share one loopback", key,
                       other);
    uint16_t outer = (uint16_t)(port.outer || !places->is_in_network ? port.outer : port.inner);
    bool is_there = shares_network(places) && outer == port.inner;
    if (!port.is_tcp && !is_there)
        wf_job_warn(s->job, "%s: the port %s is not forwarded, as it is not TCP", service->label, key);
    else if (!is_there)
        WF_TRY(
            wf_forward(&places->forwarder, places->box, &outer, service->box, (uint16_t)port.inner, s->err));
    if (port.is_tcp)
        wf_set_text(s->arena, s->listeners, key, service->label);
    wf_set_text(s->arena, context, key, wf_format(s->arena, "%u", outer));
    return WF_OK;
}

/* Where the steps are in a network of their own beside the engine's, a service's name must still lead to it.
 */
static void publish_exposed(starter *s, wf_container *service)
{
    wf_job_places *places = &s->job->places;
    WF_EACH(exposed, wf_value_get(service->image.config, "ExposedPorts")) {
        mapping port;
        wf_error taken;
        if (read_mapping(&port, exposed->key, &taken) < 0 || !port.is_tcp)
            continue;
        const char *key = wf_format(s->arena, "%u", (unsigned)port.inner),
                   *other = wf_get_text(s->listeners, key);
        if (other && other != service->label && !wf_value_count(service->options.ports))
            wf_job_warn(s->job, "%s exposes the port %s as %s does, but a job's services share one loopback",
                        service->label, key, other);
        if (!other && !wf_value_count(service->options.ports))
            wf_set_text(s->arena, s->listeners, key, service->label);
        uint16_t same = (uint16_t)port.inner;
        if (places->is_in_network && !shares_network(places) &&
            wf_forward(&places->forwarder, places->box, &same, service->box, same, &taken) < 0)
            continue; /* it has been published */
    }
}

static int publish_all(starter *s, wf_container *service, wf_value *services)
{
    wf_value *entry = wf_object(s->arena), *ports = wf_object(s->arena);
    wf_set_text(s->arena, entry, "id", wf_strdup(s->arena, service->box->name));
    wf_set(s->arena, entry, "ports", ports);
    wf_set(s->arena, services, service->name, entry);
    WF_EACH(text, service->options.ports) {
        mapping range;
        WF_TRY(read_mapping(&range, wf_value_text(text->value), s->err));
        for (uint64_t i = 0; i < range.count; i++)
            WF_TRY(publish(s, service,
                           (mapping){range.outer ? range.outer + i : 0, range.inner + i, 1, range.is_tcp},
                           ports));
    }
    publish_exposed(s, service);
    return WF_OK;
}

wf_command wf_service_command(wf_container *service, const wf_value *words)
{
    return (wf_command){wf_string_list(&service->arena, words),
                        wf_variable_list(&service->arena, service->env),
                        service->workdir ? service->workdir : "/", wf_text_at(service->env, "PATH")};
}

/* Its output waits in a file without a name, since it has not been masked. It gets there through a
 * pipe, as `echo > /dev/stdout` would empty a file. */
static int launch(starter *s, wf_container *service)
{
    const wf_value *words = wf_container_arguments(&service->options, &service->image);
    wf_command command = wf_service_command(service, words);
    WF_TRY(wf_arena_check(&service->arena, s->err));
    if (!wf_value_count(words))
        return wf_fail(s->err, WF_EINVAL, "the image has no command, and none is given");
    WF_AUTO_FD int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    service->output = open(s->job->places.layers, O_TMPFILE | O_RDWR | O_APPEND | O_CLOEXEC, 0600);
    service->output = service->output < 0 ? wf_memory_file(wf_span_of("")) : service->output;
    if (nothing < 0 || service->output < 0)
        return wf_fail_errno(s->err, "start %s", command.argv[0]);
    int writer;
    WF_TRY(wf_forward_output(&writer, &s->job->places.forwarder, service->output, s->err));
    WF_TRY(service->box->place.spawn(&service->control, &service->box->place, &command,
                                     (int[]){nothing, writer, writer}, s->err));
    return wf_box_catch_up(service->box, s->err);
}

void wf_log_service_output(wf_container *service, wf_job_run *job)
{
    const wf_value *name =
        wf_mask_value(job->masker, &service->arena, wf_string(&service->arena, service->name));
    wf_stream stream = {&job->log, .label = wf_format(&service->arena, "[%s] ", wf_value_text(name))};
    char chunk[32 * 1024];
    ssize_t got;
    for (off_t at = 0; service->output >= 0 && (got = pread(service->output, chunk, sizeof chunk, at)) > 0;
         at += got)
        wf_stream_write(&stream, (wf_span){chunk, (size_t)got});
    wf_stream_end(&stream);
}

/* A proxy on this machine's loopback stays in reach at the same address. */
static void keep_proxies(starter *s)
{
    static const char *const names[] = {"http_proxy", "https_proxy", "all_proxy",
                                        "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"};
    wf_job_places *places = &s->job->places;
    for (size_t i = 0; places->is_in_network && !places->network.loopback_only && i < WF_COUNT(names); i++) {
        const char *url = wf_text_at(places->env, names[i]), *local = strstr(url, "127.0.0.1:");
        local = local ? local : strstr(url, "localhost:");
        uint64_t number;
        wf_error taken;
        if (!local ||
            !wf_parse_digits((wf_span){local + 10, strspn(local + 10, "0123456789")}, 10, &number) ||
            !number || number > UINT16_MAX)
            continue;
        uint16_t port = (uint16_t)number;
        if (wf_forward(&places->forwarder, places->box, &port, NULL, port, &taken) < 0)
            continue; /* another variable has named it */
    }
}

int wf_start_services(const wf_value **context, const wf_step_ref *caller, wf_error *err)
{
    wf_job_run *job = caller->job;
    starter s = {
        .job = job, .arena = &job->sequence.arena, .listeners = wf_map(&job->sequence.arena), .err = err};
    wf_value *services = wf_object(s.arena);
    *context = services;
    EACH_SERVICE(service, &job->places)
    {
        WF_TRY(wf_container_start(service, caller, err));
        if (publish_all(&s, service, services) < 0 || launch(&s, service) < 0)
            return wf_wrap(err, "%s", service->label);
    }
    keep_proxies(&s);
    WF_TRY(wf_forwarder_start(&job->places.forwarder, err));
    int64_t began = wf_now();
    EACH_SERVICE(service, &job->places)
    {
        if (wf_service_await(service, s.listeners, began, caller, err) < 0)
            return wf_wrap(err, "%s", service->label);
    }
    return WF_OK;
}
