/* Where a registry is for a job, and the logins that the job sends. */
#include "base/base64.h"
#include "base/json.h"
#include "container/names.h"
#include "job/docker/image_filters.h"
#include "job/internal.h"

#include <arpa/inet.h>
#include <errno.h>

enum { HTTPS_PORT = 443, PROBE_MS = 1000 };

/* Says whether a port of the job's loopback refuses connections. In doubt it does not. */
static bool is_closed(const wf_step_ref *caller, const char *address, uint16_t port)
{
    struct sockaddr_in at = {.sin_family = AF_INET, .sin_port = htons(port)};
    WF_AUTO_FD int fd = -1;
    wf_error ignored;
    if (inet_pton(AF_INET, address, &at.sin_addr) != 1 ||
        wf_box_socket(&fd, caller->job->places.box, AF_INET, SOCK_STREAM, &ignored) < 0 ||
        connect(fd, (const struct sockaddr *)&at, sizeof at) == 0)
        return false;
    int problem = errno;
    socklen_t size = sizeof problem;
    if (problem == EINPROGRESS && wf_stop_wait(caller->stop, fd, POLLOUT, wf_now() + PROBE_MS, &ignored) == 0)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &problem, &size);
    return problem == ECONNREFUSED;
}

wf_registry_place wf_docker_registry_place(const wf_step_ref *caller, const char *registry)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    bool is_bracketed = *registry == '[';
    const char *start = registry + is_bracketed;
    const char *host = wf_strndup(&arena, start, strcspn(start, is_bracketed ? "]" : ":"));
    const char *colon = strchr(start + strlen(host), ':');
    uint64_t port = HTTPS_PORT;
    if (colon && (!wf_parse_digits(wf_span_of(colon + 1), 10, &port) || port > UINT16_MAX))
        return WF_REGISTRY_OUTSIDE;
    if (wf_streq(host, WF_DOCKER_GATEWAY))
        return WF_REGISTRY_IN_JOB;
    wf_local_host local;
    if (!wf_is_local_host(&local, &arena, host))
        return WF_REGISTRY_OUTSIDE;
    if (wf_forwarder_leads_to(&caller->job->places.forwarder, local.on_machine, (uint16_t)port))
        return WF_REGISTRY_GRANTED;
    return is_closed(caller, local.in_box, (uint16_t)port) ? WF_REGISTRY_NOWHERE : WF_REGISTRY_IN_JOB;
}

static bool is_forwarded(const void *forwarder, const char *address, uint16_t port)
{
    return wf_forwarder_leads_to((wf_forwarder *)forwarder, address, port);
}

wf_net wf_docker_guarded_net(const wf_job_run *job)
{
    wf_net net = job->config->net;
    net.guard = (wf_loopback_guard){.allows = is_forwarded, .user = &job->places.forwarder};
    return net;
}

int wf_docker_request_logins(const wf_value **out, const wf_docker_request *request, const char *header,
                             wf_error *err)
{
    const char *text = wf_base64url_decode(request->arena, wf_text_at(request->headers, header));
    *out = NULL;
    if (wf_streq(text, ""))
        return wf_arena_check(request->arena, err);
    /* The parser's message might quote a secret. */
    if (!text || wf_json_parse(out, request->arena, wf_span_of(text), 0, err) < 0)
        return wf_fail(err, WF_EINVAL, "the header %s is not JSON in base64", header);
    return WF_OK;
}

bool wf_docker_is_placeholder(const wf_job_run *job, const char *password)
{
    return wf_streq(password, job->github.placeholder);
}

/* Gives the registry of a login's address, which may be a URL, or "" for Docker Hub. */
static const char *registry_of(wf_arena *arena, const char *address)
{
    const char *scheme_end = strstr(address, "://");
    const char *start = scheme_end ? scheme_end + strlen("://") : address;
    if (!*start)
        return WF_DOCKER_HUB;
    return wf_registry_name(wf_strndup(arena, start, strcspn(start, "/")));
}

/* podman logs in without TLS only at that name, and Docker at 127.0.0.1 too. */
static void spell_as_localhost(wf_arena *arena, wf_value *body, const char *registry)
{
    WF_EACH(field, body) {
        if (wf_equal_folded(field->key, "serveraddress") && wf_starts_with(registry, "127.0.0.1:"))
            wf_set_text(arena, body, field->key, wf_format(arena, "localhost%s", strchr(registry, ':')));
    }
}

/* A login that no registry can check is let pass, so that the job gets to its pulls and its held pushes. */
int wf_docker_filter_login(wf_docker_request *request, wf_error *err)
{
    wf_step_ref caller = wf_docker_request_caller(request);
    wf_value *body;
    WF_TRY(wf_docker_request_json(&body, request, err));
    const wf_value *login = wf_ignoring_case(request->arena, body);
    const char *registry = registry_of(request->arena, wf_text_at(login, "serveraddress"));
    wf_registry_place place = wf_docker_registry_place(&caller, registry);
    const char *reason = NULL;
    if (place != WF_REGISTRY_IN_JOB && wf_docker_is_placeholder(caller.job, wf_get_text(login, "password")))
        reason = "github.token is a placeholder, so pulls go without a login";
    else if (place == WF_REGISTRY_OUTSIDE && caller.job->config->net.offline)
        reason = "the run is --offline";
    if (!reason) {
        spell_as_localhost(request->arena, body, registry);
        return WF_OK;
    }
    wf_log_line(&caller.job->log, caller.step, "The login to %s was not checked: %s", registry, reason);
    wf_value *answer = wf_map(request->arena);
    wf_set_text(request->arena, answer, "Status", "Login Succeeded");
    wf_docker_request_answer(request, answer);
    return WF_OK;
}
