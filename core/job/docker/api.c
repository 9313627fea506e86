/* wfrun's own calls of a job's engine. They are HTTP/1.0, so an answer is all that comes until the end. */
#include "base/json.h"
#include "job/docker/relay.h"
#include "job/internal.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { MAX_ANSWER = 16 << 20 };

bool wf_is_engine_id(const char *text)
{
    enum { DIGITS = 64 };
    return strlen(text) == DIGITS && strspn(text, "0123456789abcdef") == DIGITS;
}

int wf_job_docker_connect(int *out, wf_job_run *job, wf_error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", job->docker.socket_file);
    /* It must not wait for an engine that has stopped accepting. */
    WF_AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0 || fcntl(fd, F_SETFL, 0) < 0) {
        if (errno == ECONNREFUSED)
            return wf_fail(err, WF_ESYSTEM,
                           "the job's Docker engine has crashed or was killed, as when memory runs out; "
                           "`wfrun rerun --failed` gives the job a new one");
        return wf_fail_errno(err, "reach the job's engine");
    }
    *out = wf_take_fd(&fd);
    return WF_OK;
}

static int send_call(int fd, wf_arena *arena, const wf_docker_api_call *call, wf_error *err)
{
    const char *body = call->body ? wf_json_text(arena, call->body, 0) : "";
    wf_span rest = wf_span_of(wf_format(arena,
                                        "%s %s HTTP/1.0\r\nHost: docker\r\nContent-Type: application/json\r\n"
                                        "Content-Length: %zu\r\n\r\n%s",
                                        call->method, call->target, strlen(body), body));
    WF_TRY(wf_arena_check(arena, err));
    while (rest.len) {
        WF_TRY(wf_stop_wait(call->stop, fd, POLLOUT, WF_NEVER, err));
        ssize_t sent = send(fd, rest.ptr, rest.len, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent < 0 && errno != EAGAIN)
            return wf_fail_errno(err, "write to the job's engine");
        if (sent > 0)
            rest = (wf_span){rest.ptr + sent, rest.len - (size_t)sent};
    }
    return WF_OK;
}

static int read_answer(wf_buf *out, int fd, const wf_stop *stop, wf_error *err)
{
    for (;;) {
        char chunk[16 * 1024];
        WF_TRY(wf_stop_wait(stop, fd, POLLIN, WF_NEVER, err));
        ssize_t got = recv(fd, chunk, sizeof chunk, MSG_DONTWAIT);
        if (got == 0)
            return wf_buf_check(out, err);
        if (got < 0 && errno != EAGAIN)
            return wf_fail_errno(err, "read from the job's engine");
        if (got > 0)
            wf_buf_add(out, chunk, (size_t)got);
        if (out->len > MAX_ANSWER)
            return wf_fail(err, WF_EINVAL, "the job's engine gave an answer of over 16 MiB");
    }
}

int wf_job_docker_call(const wf_value **out, wf_arena *arena, wf_job_run *job, const wf_docker_api_call *call,
                       wf_error *err)
{
    WF_AUTO_FD int fd = -1;
    WF_AUTO_BUF wf_buf answer = {0};
    if (call->is_filtered)
        WF_TRY(wf_relay_connect(&fd, job->docker.relay, err));
    else
        WF_TRY(wf_job_docker_connect(&fd, job, err));
    WF_TRY(send_call(fd, arena, call, err));
    WF_TRY(read_answer(&answer, fd, call->stop, err));
    const char *text = wf_buf_text(&answer);
    const char *end_of_head = strstr(text, "\r\n\r\n");
    const char *space = strchr(text, ' ');
    uint64_t status;
    if (!end_of_head || !space || space > end_of_head ||
        !wf_parse_digits((wf_span){space + 1, 3}, 10, &status))
        return wf_fail(err, WF_ESYSTEM, "the job's engine gave no answer");
    wf_span body = {end_of_head + 4, answer.len - (size_t)(end_of_head + 4 - text)};
    const wf_value *value;
    wf_error not_json;
    if (wf_json_parse(&value, arena, body, WF_JSON_EXACT_KEYS, &not_json) < 0)
        value = wf_string_copy(arena, body);
    if (status >= 400) {
        const char *message = wf_get_text(value, "message");
        return wf_fail(err, status == 404 ? WF_ENOTFOUND : WF_EINVAL, "%s",
                       message ? message : wf_value_text(value));
    }
    if (out)
        *out = value;
    return wf_arena_check(arena, err);
}
