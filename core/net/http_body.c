/* The bodies of requests that come from memory or from a file. */
#include "net/http.h"

#include <errno.h>
#include <unistd.h>

static int read_text(const wf_http_body *body, uint64_t at, char *out, size_t count, wf_error *err)
{
    (void)err;
    memcpy(out, (const char *)body->user + at, count);
    return WF_OK;
}

static int read_file(const wf_http_body *body, uint64_t at, char *out, size_t count, wf_error *err)
{
    for (size_t done = 0; done < count;) {
        ssize_t got = pread(body->fd, out + done, count - done, (off_t)(body->start + at + done));
        if (got == 0)
            return wf_fail(err, WF_ESYSTEM, "the file shrank while it was being sent");
        if (got < 0 && errno != EINTR)
            return wf_fail_errno(err, "read the file to send");
        done += (size_t)WF_MAX(got, 0);
    }
    return WF_OK;
}

wf_http_body wf_http_body_text(wf_span text)
{
    return (wf_http_body){.size = text.len, .read = read_text, .user = text.ptr};
}

wf_http_body wf_http_body_file(int fd, uint64_t start, uint64_t size)
{
    return (wf_http_body){.size = size, .read = read_file, .fd = fd, .start = start};
}
