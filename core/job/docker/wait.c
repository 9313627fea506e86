/* Answers a wait for a container's end, which is how `docker run` learns its exit status. podman 4 gives 0
 * for any container with --rm, can miss a quick one's end, and keeps a processor busy meanwhile. The status
 * is taken from podman's log of events, which outlasts the container. */
#include "base/json.h"
#include "job/docker/container_filters.h"
#include "job/internal.h"
#include "net/url.h"

#include <inttypes.h>

enum { LONGEST_PAUSE_MS = 250, NO_STATUS = -1, FAILED_STATUS = 125 };

typedef struct waiter {
    wf_named_container container;
    bool is_for_removal;
    int64_t since; /* the time of day from which an end counts */
} waiter;

/* Gives the status of the container's latest end, or NO_STATUS. */
static int read_exit_status(int *out, wf_arena *arena, const waiter *self, wf_error *err)
{
    const wf_docker_request *request = self->container.request;
    const char *filters =
        wf_format(arena, "{\"container\":[\"%s\"],\"event\":[\"died\"]}", self->container.id);
    wf_docker_api_call call = {
        .method = "GET",
        .target = wf_format(arena, WF_LIBPOD "/events?stream=false&since=%" PRId64 ".%03d&filters=%s",
                            self->since / 1000, (int)(self->since % 1000), wf_url_escape(arena, filters, "")),
        .stop = request->stop};
    const wf_value *event;
    WF_TRY(wf_job_docker_call(&event, arena, request->job, &call, err));
    wf_span lines = wf_trim(wf_value_span(event)); /* of several events */
    if (lines.len) {
        size_t last = wf_last_lines(lines, 1);
        WF_TRY(wf_json_parse(&event, arena, (wf_span){lines.ptr + last, lines.len - last}, 0, err));
    }
    uint64_t status;
    *out = NO_STATUS;
    if (wf_parse_digits(wf_value_span(wf_dig(event, "Actor.Attributes.containerExitCode")), 10, &status))
        *out = (int)WF_MIN(status, 255);
    return WF_OK;
}

/* Waits while the container runs. Gives WF_ENOTFOUND once it is gone. */
static int await_rest(wf_arena *arena, const waiter *self, wf_error *err)
{
    const wf_docker_request *request = self->container.request;
    wf_docker_api_call call = {
        .method = "POST",
        .target = wf_format(arena, WF_LIBPOD "/containers/%s/wait?condition=exited&interval=20ms",
                            self->container.id),
        .stop = request->stop};
    int status = wf_job_docker_call(NULL, arena, request->job, &call, err);
    return status == WF_EINVAL ? WF_OK : status; /* podman refuses while it removes the container */
}

static int await_exit_status(int *out, const waiter *self, wf_error *err)
{
    for (int64_t pause = 2;; pause = WF_MIN(pause * 3 / 2, LONGEST_PAUSE_MS)) {
        WF_AUTO_ARENA wf_arena arena = {0};
        int status = await_rest(&arena, self, err);
        bool is_gone = status == WF_ENOTFOUND;
        if (status < 0 && !is_gone)
            return status;
        if (is_gone || !self->is_for_removal) {
            WF_TRY(read_exit_status(out, &arena, self, err));
            if (*out != NO_STATUS)
                return WF_OK;
        }
        if (is_gone) {
            *out = FAILED_STATUS; /* it never ran */
            return WF_OK;
        }
        WF_TRY(wf_stop_wait(self->container.request->stop, -1, 0, wf_now() + pause, err));
    }
}

/* podman is left the wait for a container that is at rest already, or that may never be. */
static bool is_for_podman(const waiter *self, const char *condition)
{
    const wf_value *description = self->container.description;
    const char *policy = wf_value_text(wf_dig(description, "HostConfig.RestartPolicy.Name"));
    if (!self->container.id || (*policy && !wf_streq(policy, "no")))
        return true;
    if (!*condition || wf_streq(condition, "not-running"))
        return !wf_flag_at(wf_value_get(description, "State"), "Running");
    return !wf_word_in(condition, "next-exit removed");
}

int wf_docker_filter_wait(wf_docker_request *request, wf_error *err)
{
    wf_arena *arena = request->arena;
    const char *condition = wf_docker_request_parameter(request, "condition");
    waiter self = {.is_for_removal = wf_streq(condition, "removed")};
    self.since = self.is_for_removal ? 1000 : wf_wall_time();
    WF_TRY(wf_named_container_find(&self.container, request, err));
    if (is_for_podman(&self, condition))
        return WF_OK;
    wf_docker_request_answer(request, NULL); /* only then does the client start the container */
    wf_value *result = wf_map(arena);
    int exit_status;
    if (await_exit_status(&exit_status, &self, err) < 0) {
        wf_value *error = wf_map(arena);
        wf_set_text(arena, error, "Message", err->message);
        wf_set(arena, result, "Error", error);
        exit_status = FAILED_STATUS;
    }
    wf_set_number(arena, result, "StatusCode", exit_status);
    WF_TRY(wf_arena_check(arena, err));
    wf_docker_request_answer(request, result);
    return WF_OK;
}
