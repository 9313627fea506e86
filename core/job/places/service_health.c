/* The wait until a service is ready: until it listens on its ports, and passes its health check. */
#include "job/docker/own_containers.h"
#include "job/internal.h"

#include <math.h>
#include <netinet/in.h>

/* Docker's defaults. */
enum { HEALTH_INTERVAL_MS = 30000, HEALTH_TIMEOUT_MS = 30000, HEALTH_RETRIES = 3 };
/* How long a service without a health check gets to listen. */
enum { PORT_WAIT_MS = 10000 };
enum { FIRST_PAUSE_MS = 10, LONGEST_PAUSE_MS = 1000 };

/* Says whether a table from /proc/net has a socket that listens on `port` at any address but the loopback's,
 * where nothing else could reach it. `loopback` is that address in the table's form. */
static bool has_listener(const wf_buf *table, unsigned port, const char *loopback)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    size_t digits = strlen(loopback);
    const char *listening = wf_format(&scratch, ":%04X %0*d:0000 0A", port, (int)digits, 0);
    if (!*listening)
        return false;
    for (const char *at = wf_buf_text(table); (at = strstr(at, listening)); at++)
        if (!wf_starts_with(at - digits, loopback))
            return true;
    return false;
}

/* Gives the box in which a service's processes are seen, and its health checks start. */
static wf_box *box_of(const wf_container *service)
{
    return service->in_job_engine ? service->job->docker.box : service->box;
}

/* Says whether a service listens on one of its ports, or has none. It asks the kernel, since a connection
 * would use up a server that takes only one. */
static bool listens(const wf_container *service)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const wf_fs *fs = &box_of(service)->place.fs;
    const char *path =
        wf_format(&scratch, "/proc/%d/net/tcp", service->in_job_engine ? service->engine_pid : 1);
    WF_AUTO_BUF wf_buf table = {0};
    WF_AUTO_BUF wf_buf table6 = {0};
    wf_error ignored;
    if (!wf_value_count(service->tcp_ports) || wf_fs_read(&table, fs, path, SIZE_MAX, &ignored) < 0)
        return true;
    bool has_ipv6 = wf_fs_read(&table6, fs, wf_format(&scratch, "%s6", path), SIZE_MAX, &ignored) == 0;
    const char *loopback = wf_format(&scratch, "%08X", htonl(INADDR_LOOPBACK));
    const char *loopback6 = wf_format(&scratch, "%032X", htonl(1));
    WF_EACH(entry, service->tcp_ports) {
        unsigned port = (unsigned)entry->value->number;
        if (has_listener(&table, port, loopback) || (has_ipv6 && has_listener(&table6, port, loopback6)))
            return true;
    }
    return false;
}

/* How a service's command has ended. */
typedef struct ending {
    const char *text; /* NULL while it runs */
    bool never_started;
} ending;

static ending ending_in_job_engine(wf_container *service, const wf_stop *stop)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const wf_value *found;
    wf_error err;
    int status = wf_docker_inspect_container(&found, &scratch, service, stop, &err);
    if (status < 0 && status != WF_ESTOPPED)
        return (ending){.text = wf_format(&service->arena, "was lost: %s", err.message),
                        .never_started = true};
    if (status < 0 || wf_value_truthy(wf_dig(found, "State.Running")))
        return (ending){0};
    const char *code = wf_to_text(&scratch, wf_dig(found, "State.ExitCode"));
    return (ending){.text = wf_format(&service->arena, "exited with status %s", code)};
}

static ending ending_of(wf_container *service, const wf_stop *stop)
{
    if (service->in_job_engine)
        return ending_in_job_engine(service, stop);
    if (poll(&(struct pollfd){service->control, POLLIN, 0}, 1, 0) < 1)
        return (ending){0};
    wf_child child = {.control = service->control,
                      .pipes = {-1, -1},
                      .program = "its command",
                      .cwd = "of the image",
                      .next_at = WF_NEVER};
    service->control = -1;
    wf_error err;
    if (wf_child_wait(&child, NULL, NULL, NULL, &err) < 0)
        return (ending){.text = wf_format(&service->arena, "did not start: %s", err.message),
                        .never_started = true};
    return (ending){.text = wf_exit_text(&service->arena, &child)};
}

/* Gives the first of a service's own setting, its image's and the default that is set. */
static double first_set(double own, double of_image, double usual)
{
    if (own > 0)
        return own;
    return of_image > 0 ? of_image : usual;
}

/* Gives a service's health settings, with its image's and Docker's for those that its options leave out. */
static wf_health health_of(const wf_container *service)
{
    const double ns_per_ms = 1e6;
    const wf_health *own = &service->options.health;
    const wf_value *image = wf_value_get(service->image.config, "Healthcheck");
    return (wf_health){
        .interval = first_set(own->interval, wf_number_at(image, "Interval") / ns_per_ms, HEALTH_INTERVAL_MS),
        .timeout = first_set(own->timeout, wf_number_at(image, "Timeout") / ns_per_ms, HEALTH_TIMEOUT_MS),
        .start_period = first_set(own->start_period, wf_number_at(image, "StartPeriod") / ns_per_ms, 0),
        .retries = first_set(own->retries, wf_number_at(image, "Retries"), HEALTH_RETRIES)};
}

/* Gives the command of a service's health check, which is empty if it has none. */
static const wf_value *health_check_of(wf_container *service)
{
    wf_arena *arena = &service->arena;
    wf_value *words = wf_array(arena);
    if (service->options.health.disabled)
        return words;
    const wf_value *test = wf_value_get(wf_value_get(service->image.config, "Healthcheck"), "Test");
    const char *form = wf_value_text(wf_value_at(test, 0));
    const char *script = service->options.health.command;
    if (!script && wf_streq(form, "CMD-SHELL"))
        script = wf_value_text(wf_value_at(test, 1));
    if (script) {
        wf_push(arena, words, wf_string(arena, "/bin/sh"));
        wf_push(arena, words, wf_string(arena, "-c"));
        wf_push(arena, words, wf_string(arena, script));
    } else if (wf_streq(form, "CMD")) {
        for (size_t i = 1; i < wf_value_count(test); i++)
            wf_push(arena, words, wf_value_at(test, i));
    }
    return words;
}

/* Makes the command that runs these words in a service, from the box that box_of gives. */
static wf_command command_in(wf_container *service, const wf_value *words)
{
    if (!service->in_job_engine)
        return wf_service_command(service, words);
    wf_arena *arena = &service->arena;
    const wf_value *env = service->job->docker.env;
    wf_value *all = wf_array(arena);
    wf_split_arguments(arena, all, "podman --log-level=error exec {0}", service->engine_id);
    wf_extend(arena, all, words);
    return (wf_command){.argv = wf_string_list(arena, all),
                        .env = wf_variable_list(arena, env),
                        .cwd = "/",
                        .search_path = wf_text_at(env, "PATH")};
}

/* Runs a health check once. Gives NULL if it passes, and else why not. */
static const char *run_check(wf_container *service, const wf_command *command, double timeout,
                             const wf_stop *stop)
{
    wf_arena *arena = &service->arena;
    wf_stop limit = {.outer = stop, .reason = WF_KILLED, .time = wf_later(wf_now(), ceil(timeout))};
    WF_AUTO_BUF wf_buf output = {0};
    wf_sink sink = {.write = wf_collect_output, .user = (wf_buf *[]){&output, &output}};
    wf_child child;
    wf_error err;
    int status = wf_child_start(&child, &box_of(service)->place, command, -1, -1, &err);
    if (status == 0)
        status = wf_child_wait(&child, &limit, &sink, NULL, &err);
    wf_child_free(&child);
    if (status < 0)
        return wf_format(arena, "could not run: %s", err.message);
    if (child.stopped)
        return "timed out";
    if (!child.code)
        return NULL;
    const char *excerpt = wf_excerpt(arena, wf_trim(wf_span_of(wf_buf_text(&output))), 300);
    return wf_format(arena, "%s%s%s", wf_exit_text(arena, &child), output.len ? ": " : "", excerpt);
}

/* Guesses why a service has ended: most servers' images change to a user of their own. */
static const char *likely_cause(const wf_container *service)
{
    if (service->in_job_engine ? !service->job->docker.has_many_ids : service->box->has_one_user)
        return ". Without subordinate ids it cannot change users; see `wfrun doctor`";
    return "";
}

/* Docker checks first after a whole interval. We check at once and often, and give up when Docker would.
 * Within that first interval the service must also listen: some run a private server while they set
 * themselves up. */
int wf_service_await(wf_container *service, int64_t began, const wf_step_ref *caller, wf_error *err)
{
    wf_health health = health_of(service);
    const wf_value *words = health_check_of(service);
    wf_command command = command_in(service, words);
    bool has_check = wf_value_count(words) > 0;
    int64_t must_listen_until = wf_later(began, has_check ? health.interval : PORT_WAIT_MS);
    int64_t limit = wf_later(began, health.start_period + health.interval * health.retries);
    int64_t failures = 0;
    WF_TRY(wf_arena_check(&service->arena, err));
    for (int64_t pause = FIRST_PAUSE_MS;; pause = WF_MIN(pause + pause / 4, LONGEST_PAUSE_MS)) {
        ending end = ending_of(service, caller->stop);
        if (end.text && (has_check || end.never_started))
            return wf_fail(err, WF_EINVAL, "it %s%s", end.text, likely_cause(service));
        if (end.text) { /* GitHub goes on */
            wf_job_warn(caller->job, "%s %s%s", service->label, end.text, likely_cause(service));
            return WF_OK;
        }
        const char *why = NULL;
        if (wf_now() >= must_listen_until || listens(service)) {
            if (has_check)
                why = run_check(service, &command, health.timeout, caller->stop);
            if (!why && has_check && service->in_job_engine)
                wf_docker_note_healthy(service, caller->stop);
            if (!why)
                return WF_OK;
            failures++;
        }
        WF_TRY(wf_stop_fail(caller->stop, err));
        if (why && (double)failures >= health.retries && wf_now() >= limit)
            return wf_fail(err, WF_EINVAL, "it is unhealthy: its health check %s", why);
        WF_TRY(wf_stop_wait(caller->stop, service->control, POLLIN, wf_now() + pause, err));
    }
}
