/* A job's services: their ports, their start, and the wait until they are ready. */
#include "job/step.h"

#include <math.h>
#include <sys/wait.h>
#include <unistd.h>

/* The first three are Docker's. */
enum { HEALTH_INTERVAL_MS = 30000, HEALTH_TIMEOUT_MS = 30000, HEALTH_RETRIES = 3, PORT_WAIT_MS = 10000 };
enum { FIRST_PAUSE_MS = 10, LONGEST_PAUSE_MS = 1000, MAX_RANGE = 200 };

typedef struct mapping {
    uint64_t outer, inner, count; /* an outer port of 0 is to be chosen */
    bool is_tcp;
} mapping;

typedef struct starter {
    const wf_step_ref *caller;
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

static wf_command command_in(wf_container *service, const wf_value *words)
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
    wf_command command = command_in(service, words);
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

/* Asks the kernel: a connection would use up a server that takes only one. */
static bool listens(const starter *s, const wf_container *service)
{
    WF_AUTO_BUF wf_buf table = {0};
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_error ignored;
    if (wf_fs_read(&table, &service->box->place.fs, "/proc/1/net/tcp", SIZE_MAX, &ignored) < 0)
        return true;
    bool has_six = wf_fs_read(&table, &service->box->place.fs, "/proc/1/net/tcp6", SIZE_MAX, &ignored) == 0,
         has_port = false;
    WF_EACH(port, s->listeners) {
        uint64_t number;
        if (wf_value_text(port->value) != service->label ||
            !wf_parse_digits(wf_span_of(port->key), 10, &number))
            continue;
        has_port = true;
        for (int digits = 8; digits <= (has_six ? 32 : 8); digits += 24)
            if (strstr(wf_buf_text(&table),
                       wf_format(&scratch, ":%04X %0*d:0000 0A", (unsigned)number, digits, 0)))
                return true;
    }
    return !has_port;
}

/* NULL while it runs. */
static const char *how_it_ended(wf_container *service)
{
    wf_child child = {.control = service->control,
                      .pipes = {-1, -1},
                      .program = "its command",
                      .cwd = "of the image",
                      .next_at = WF_NEVER};
    wf_error err;
    if (poll(&(struct pollfd){service->control, POLLIN, 0}, 1, 0) < 1)
        return NULL;
    service->control = -1;
    return wf_child_wait(&child, NULL, NULL, NULL, &err) < 0
               ? wf_format(&service->arena, "did not start: %s", err.message)
               : wf_exit_text(&service->arena, &child);
}

static double first_set(double own, double nanoseconds, double usual)
{
    return own > 0 ? own : nanoseconds > 0 ? nanoseconds / 1e6 : usual;
}

/* *words is empty if there is no check. */
static wf_health health_of(wf_value **words, wf_container *service)
{
    wf_arena *arena = &service->arena;
    const wf_health *own = &service->options.health;
    const wf_value *image = wf_value_get(service->image.config, "Healthcheck"),
                   *test = wf_value_get(image, "Test");
    const char *form = wf_value_text(wf_value_at(test, 0));
    const char *script = own->command                  ? own->command
                         : wf_streq(form, "CMD-SHELL") ? wf_value_text(wf_value_at(test, 1))
                                                       : NULL;
    *words = wf_array(arena);
    for (const char *const *word = (const char *[]){"/bin/sh", "-c", script, NULL};
         script && !own->disabled && *word; word++)
        wf_push(arena, *words, wf_string(arena, *word));
    for (size_t i = 1; !script && !own->disabled && wf_streq(form, "CMD") && i < wf_value_count(test); i++)
        wf_push(arena, *words, wf_value_at(test, i));
    return (wf_health){
        .interval = first_set(own->interval, wf_number_at(image, "Interval"), HEALTH_INTERVAL_MS),
        .timeout = first_set(own->timeout, wf_number_at(image, "Timeout"), HEALTH_TIMEOUT_MS),
        .start_period = first_set(own->start_period, wf_number_at(image, "StartPeriod"), 0),
        .retries = first_set(own->retries, wf_number_at(image, "Retries") * 1e6, HEALTH_RETRIES)};
}

/* Gives NULL if the check passes, and else why not. */
static const char *check(starter *s, wf_container *service, const wf_command *command, double timeout)
{
    wf_stop limit = {s->caller->stop, WF_KILLED, NULL, wf_later(wf_now(), ceil(timeout))};
    WF_AUTO_BUF wf_buf said = {0};
    wf_child child;
    wf_error err;
    int status = wf_child_start(&child, &service->box->place, command, -1, -1, &err);
    if (status == 0)
        status = wf_child_wait(&child, &limit, &(wf_sink){wf_collect_output, (wf_buf *[]){&said, &said}},
                               NULL, &err);
    wf_child_free(&child);
    if (status < 0 || child.stopped)
        return status < 0 ? wf_format(&service->arena, "could not run: %s", err.message) : "timed out";
    return child.code ? wf_format(&service->arena, "%s%s%s", wf_exit_text(&service->arena, &child),
                                  said.len ? ": " : "",
                                  wf_excerpt(&service->arena, wf_trim(wf_span_of(wf_buf_text(&said))), 300))
                      : NULL;
}

/* Most servers' images change to a user of their own. */
static const char *likely_cause(const wf_container *service)
{
    return service->box->has_one_user ? ". Without subordinate ids it cannot change users; see `wfrun doctor`"
                                      : "";
}

/* Docker checks first after a whole interval. We ask at once and often, and give up when Docker would. Within
 * that first interval the service must also listen: some run a private server while they set themselves up.
 */
static int await(starter *s, wf_container *service, int64_t began)
{
    wf_value *words;
    wf_health health = health_of(&words, service);
    wf_command command = command_in(service, words);
    bool has_check = wf_value_count(words) > 0;
    int64_t settled = wf_later(began, has_check ? health.interval : PORT_WAIT_MS),
            limit = wf_later(began, health.start_period + health.interval * health.retries);
    WF_TRY(wf_arena_check(&service->arena, s->err));
    for (int64_t pause = FIRST_PAUSE_MS, failures = 0;; pause = WF_MIN(pause + pause / 4, LONGEST_PAUSE_MS)) {
        const char *ended = how_it_ended(service), *why = NULL;
        if (ended && (has_check || wf_starts_with(ended, "did not start")))
            return wf_fail(s->err, WF_EINVAL, "it %s%s", ended, likely_cause(service));
        if (ended) /* GitHub goes on */
            wf_job_warn(s->job, "%s %s%s", service->label, ended, likely_cause(service));
        if (ended || ((wf_now() >= settled || listens(s, service)) &&
                      (!has_check || !(why = check(s, service, &command, health.timeout)))))
            return WF_OK;
        WF_TRY(wf_stop_fail(s->caller->stop, s->err));
        if (why && (double)++failures >= health.retries && wf_now() >= limit)
            return wf_fail(s->err, WF_EINVAL, "it is unhealthy: its health check %s", why);
        WF_TRY(wf_stop_wait(s->caller->stop, service->control, POLLIN, wf_now() + pause, s->err));
    }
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
    starter s = {caller, job, &job->sequence.arena, wf_map(&job->sequence.arena), err};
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
        if (await(&s, service, began) < 0)
            return wf_wrap(err, "%s", service->label);
    }
    return WF_OK;
}
