#include "job/docker/duplex.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

/* One direction. */
typedef struct flow {
    int file; /* read to its end before `from`; -1 for none */
    int from;
    int to;
    wf_span pending;    /* read, and not yet sent */
    const char *insert; /* after the first line; NULL once that is done */
    bool has_begun;
    bool has_ended;
    char block[64 << 10];
} flow;

static void insert_after_line(flow *self)
{
    char *end = memchr(self->block, '\n', self->pending.len);
    if (!end)
        return;
    char *rest = end + 1;
    size_t length = strlen(self->insert);
    memmove(rest + length, rest, self->pending.len - (size_t)(rest - self->block));
    memcpy(rest, self->insert, length);
    self->pending.len += length;
    self->insert = NULL;
}

static void fill(flow *self)
{
    size_t room = sizeof self->block - (self->insert ? strlen(self->insert) : 0);
    ssize_t count = 0;
    if (self->file >= 0)
        count = read(self->file, self->block, room);
    if (count == 0) {
        self->file = -1;
        count = recv(self->from, self->block, room, MSG_DONTWAIT);
    }
    if (count > 0) {
        self->pending = (wf_span){self->block, (size_t)count};
        self->has_begun = true;
        if (self->insert)
            insert_after_line(self);
    } else if (count == 0 || errno != EAGAIN) {
        self->has_ended = true;
        if (self->has_begun)
            shutdown(self->to, SHUT_WR);
    }
}

/* What the other side will not take is dropped, so that the opposite direction can finish. */
static void flush(flow *self)
{
    ssize_t sent = send(self->to, self->pending.ptr, self->pending.len, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0)
        self->pending = (wf_span){self->pending.ptr + sent, self->pending.len - (size_t)sent};
    else if (errno != EAGAIN)
        self->pending.len = 0;
}

/* Moves at most one block, and says what to wait for next. */
static struct pollfd advance(flow *self)
{
    if (!self->pending.len && !self->has_ended)
        fill(self);
    if (self->pending.len)
        flush(self);
    if (self->has_ended)
        return (struct pollfd){.fd = -1};
    if (self->pending.len || self->file >= 0)
        return (struct pollfd){.fd = self->to, .events = POLLOUT};
    return (struct pollfd){.fd = self->from, .events = POLLIN};
}

int wf_duplex_copy(const wf_duplex *duplex, wf_error *err)
{
    flow up = {duplex->file, duplex->client, duplex->server, duplex->start, .has_begun = true};
    flow down = {.file = -1, .from = duplex->server, .to = duplex->client, .insert = duplex->second_line};
    for (;;) {
        struct pollfd waits[] = {advance(&up), advance(&down)};
        wf_stop_reason reason = wf_stop_check(duplex->stop);
        if (down.has_ended || reason == WF_KILLED || (reason != WF_GO_ON && up.has_ended))
            break;
        wf_stop_poll(duplex->stop, reason, waits, WF_COUNT(waits), WF_NEVER);
    }
    if (!down.has_begun)
        return wf_fail(err, WF_ESYSTEM, "the job's Docker engine closed the connection without an answer");
    return WF_OK;
}
