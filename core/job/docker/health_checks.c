/* Runs containers' health checks, which podman leaves to systemd. podman keeps the results. Each container
 * has a thread, so that a slow check holds up no other. */
#include "job/docker/container_filters.h"
#include "job/internal.h"

#include <stdlib.h>

/* Docker's defaults. */
enum { INTERVAL_MS = 30000, TIMEOUT_MS = 30000, START_INTERVAL_MS = 5000 };
enum { LEAST_INTERVAL_MS = 50, GRACE_MS = 2000, MAX_CHECKS = 256 };

typedef struct wf_health_check {
    struct wf_health_check *next;
    wf_job_run *job;
    char id[65];
    int64_t interval;
    int64_t timeout;
    int64_t start_period_end;
    wf_alarm ending;
    pthread_t thread;
    atomic_bool has_ended;
} health_check;

/* Before version 5.8, podman joins a command's words and splits them again at each space. */
static const wf_value *protect_words(wf_arena *arena, const wf_value *test)
{
    if (!wf_value_count(test) || !wf_streq(wf_to_text(arena, wf_value_at(test, 0)), "CMD"))
        return test;
    WF_AUTO_BUF wf_buf script = {0};
    bool would_change = false;
    wf_buf_puts(&script, "exec");
    for (size_t i = 1; i < wf_value_count(test); i++) {
        const char *word = wf_to_text(arena, wf_value_at(test, i));
        would_change |= !*word || strpbrk(word, " \t\r\n");
        wf_buf_putc(&script, ' ');
        wf_shell_quote(&script, word);
    }
    if (!would_change)
        return test;
    wf_value *in_shell = wf_array(arena);
    wf_push(arena, in_shell, wf_string(arena, "CMD-SHELL"));
    wf_push(arena, in_shell, wf_string_from(arena, &script));
    return in_shell;
}

/* Docker takes each setting that the request leaves out from the image. podman 4 takes all or none, and then
 * reads an image's missing `Retries` as 0. */
void wf_creation_mend_health_check(const wf_creation *creation)
{
    wf_arena *arena = creation->arena;
    wf_value *check = wf_object_clone(arena, wf_value_get(creation->image, "Healthcheck"));
    const wf_value *own = wf_value_get(creation->config, "Healthcheck");
    if (wf_kind_of(own) != WF_OBJECT)
        own = NULL;
    WF_EACH(setting, own) {
        if (wf_value_count(setting->value) || wf_number_at(own, setting->key) > 0)
            wf_set(arena, check, setting->key, setting->value);
    }
    if (!wf_value_count(wf_value_get(check, "Test")))
        return;
    wf_set(arena, check, "Test", protect_words(arena, wf_value_get(check, "Test")));
    wf_set(arena, creation->config, "Healthcheck", check);
}

/* Checks once. A container that does not run is no failure, since its restart policy may start it again.
 * podman 4 does not end a check that hangs, so that is left behind some time after its timeout. */
static int check_once(health_check *check, const wf_stop *stop, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_stop deadline = {stop, WF_TIMED_OUT, NULL, wf_now() + check->timeout + GRACE_MS};
    const wf_value *result;
    wf_docker_api_call call = {.method = "GET",
                               .target = wf_format(&arena, WF_LIBPOD "/containers/%s/healthcheck", check->id),
                               .stop = &deadline};
    int status = wf_job_docker_call(&result, &arena, check->job, &call, err);
    if (status == WF_OK && wf_streq(wf_get_text(result, "Status"), "healthy"))
        check->start_period_end = 0;
    return status == WF_ENOTFOUND ? status : WF_OK;
}

static int64_t next_check_time(const health_check *check)
{
    int64_t now = wf_now();
    if (now < check->start_period_end)
        return now + WF_MIN(check->interval, START_INTERVAL_MS);
    return now + check->interval;
}

static void *keep_checking(void *user)
{
    health_check *check = user;
    wf_stop stop = {NULL, WF_KILLED, &check->ending, 0};
    wf_error ignored;
    while (wf_stop_wait(&stop, -1, 0, next_check_time(check), &ignored) == WF_OK &&
           check_once(check, &stop, &ignored) == WF_OK)
        continue;
    check->has_ended = true;
    return NULL;
}

static void end_check(health_check **link)
{
    health_check *check = *link;
    *link = check->next;
    wf_alarm_ring(&check->ending);
    pthread_join(check->thread, NULL);
    wf_alarm_free(&check->ending);
    free(check);
}

/* Ends the checks of this container and of those that are gone, and counts the others. */
static size_t make_room(wf_container_filters *filters, const char *id)
{
    size_t count = 0;
    for (health_check **link = &filters->checks; *link;) {
        if ((*link)->has_ended || wf_streq((*link)->id, id)) {
            end_check(link);
        } else {
            link = &(*link)->next;
            count++;
        }
    }
    return count;
}

/* Reads a duration in nanoseconds, and gives it in milliseconds. */
static int64_t duration_at(const wf_value *settings, const char *key, int64_t otherwise)
{
    double milliseconds = wf_number_at(settings, key) / 1e6;
    return milliseconds > 0 ? (int64_t)WF_MIN(milliseconds, INT32_MAX) : otherwise;
}

static int add_check(wf_docker_request *request, const char *id, const wf_value *settings, wf_error *err)
{
    wf_container_filters *filters = request->containers;
    if (make_room(filters, id) >= MAX_CHECKS)
        return wf_fail(err, WF_EINVAL, "the job has %d containers with health checks, which is the most",
                       MAX_CHECKS);
    health_check *check = malloc(sizeof *check);
    if (!check)
        return wf_fail_memory(err);
    int64_t interval = duration_at(settings, "Interval", INTERVAL_MS);
    *check = (health_check){.next = filters->checks,
                            .job = request->job,
                            .interval = WF_MAX(interval, LEAST_INTERVAL_MS),
                            .timeout = duration_at(settings, "Timeout", TIMEOUT_MS),
                            .start_period_end = wf_now() + duration_at(settings, "StartPeriod", 0)};
    memcpy(check->id, id, sizeof check->id);
    if (wf_alarm_init(&check->ending, err) < 0 ||
        wf_thread_start(&check->thread, keep_checking, check, err) < 0) {
        wf_alarm_free(&check->ending);
        free(check);
        return wf_error_code(err);
    }
    filters->checks = check;
    return WF_OK;
}

int wf_health_checks_add(const wf_named_container *container, wf_error *err)
{
    wf_docker_request *request = container->request;
    const wf_value *settings = wf_dig(container->description, "Config.Healthcheck");
    const wf_value *kind = wf_value_at(wf_value_get(settings, "Test"), 0);
    if (!kind || wf_streq(wf_value_text(kind), "NONE"))
        return WF_OK;
    pthread_mutex_lock(&request->containers->lock);
    int status = add_check(request, container->id, settings, err);
    pthread_mutex_unlock(&request->containers->lock);
    return status;
}

void wf_health_checks_end(wf_container_filters *filters)
{
    while (filters->checks)
        end_check(&filters->checks);
}
