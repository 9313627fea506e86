#include "executor/submitter_link.h"

#include "executor/wire.h"
#include "process/child.h"

#include <stdlib.h>
#include <sys/eventfd.h>

/* A submitter's machine can vanish without closing anything. */
enum { ANSWER_LIMIT_MS = 600000 };

struct wf_submitter_link {
    int input, output;
    pthread_t thread;
    wf_alarm closing;
    pthread_mutex_t writing, asking;
    int answered; /* readable once there is an answer, or can be none */
    atomic_bool is_broken;

    pthread_mutex_t lock; /* for the rest */
    wf_value *answer;     /* owned */
    wf_stop_reason asked;
    wf_alarm *cancel, *hurry;
};

wf_value *wf_link_message(wf_arena *arena, const char *say)
{
    wf_value *message = wf_object(arena);
    wf_set_text(arena, message, "say", say);
    return message;
}

/* Notes a reason to stop, and rings the attached alarms for the most urgent one so far. */
static void request_stop(wf_submitter_link *link, wf_stop_reason reason)
{
    pthread_mutex_lock(&link->lock);
    link->asked = WF_MAX(link->asked, reason);
    if (link->hurry && link->asked == WF_KILLED)
        wf_alarm_ring(link->hurry);
    if (link->cancel && link->asked)
        wf_alarm_ring(link->cancel);
    pthread_mutex_unlock(&link->lock);
}

static void mark_broken(wf_submitter_link *link)
{
    atomic_store(&link->is_broken, true);
    eventfd_write(link->answered, 1);
    request_stop(link, WF_CANCELLED);
}

static void write_message(wf_submitter_link *link, const wf_value *message)
{
    WF_AUTO_BUF wf_buf frame = {0};
    wf_wire_put(&frame, message);
    if (atomic_load(&link->is_broken))
        return;
    if (!message || frame.failed || wf_write_all(link->output, frame.ptr, frame.len) < 0)
        mark_broken(link);
}

void wf_submitter_link_send(wf_submitter_link *link, const wf_value *message)
{
    pthread_mutex_lock(&link->writing);
    write_message(link, message);
    pthread_mutex_unlock(&link->writing);
}

/* Shows the submitter that we are alive, unless another thread is writing, which shows it as well. */
static void beat(wf_submitter_link *link)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    if (pthread_mutex_trylock(&link->writing) != 0)
        return;
    if (poll(&(struct pollfd){link->output, POLLOUT, 0}, 1, 0) > 0)
        write_message(link, wf_link_message(&arena, "beat"));
    pthread_mutex_unlock(&link->writing);
}

static int take_message(wf_submitter_link *link, const wf_value *message, wf_error *err)
{
    const char *say = wf_text_at(message, "say");
    if (wf_streq(say, "cancel"))
        request_stop(link, WF_CANCELLED);
    if (wf_streq(say, "hurry"))
        request_stop(link, WF_KILLED);
    if (!wf_streq(say, "answer"))
        return WF_OK;
    pthread_mutex_lock(&link->lock);
    wf_value_release(&link->answer);
    int status = wf_owned_copy(&link->answer, message, err);
    pthread_mutex_unlock(&link->lock);
    eventfd_write(link->answered, 1);
    return status;
}

static int take_messages(wf_submitter_link *link, wf_buf *inbox, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_span rest = {wf_buf_text(inbox), inbox->len};
    wf_span line;
    const wf_value *message;
    int status;
    while ((status = wf_wire_take(&message, &line, &arena, &rest, err)) == 0)
        WF_TRY(take_message(link, message, err));
    if (rest.len < inbox->len)
        wf_buf_drop(inbox, inbox->len - rest.len);
    if (status != WF_ENOTFOUND)
        return status;
    return wf_buf_check(inbox, err);
}

static void *listen_to(void *argument)
{
    wf_submitter_link *link = argument;
    WF_AUTO_BUF wf_buf inbox = {0};
    wf_stop stop = {.reason = WF_KILLED, .alarm = &link->closing};
    wf_error err;
    for (int64_t next = wf_now() + WF_BEAT_MS; !wf_stop_check(&stop);) {
        struct pollfd ready = {link->input, POLLIN, 0};
        wf_stop_poll(&stop, WF_GO_ON, &ready, 1, next);
        if (ready.revents)
            wf_pipe_read(&link->input, 0, &(wf_sink){wf_collect_output, (wf_buf *[]){&inbox}});
        if (take_messages(link, &inbox, &err) < 0 || link->input < 0) {
            mark_broken(link);
            break;
        }
        if (wf_now() >= next) {
            beat(link);
            next = wf_now() + WF_BEAT_MS;
        }
    }
    return NULL;
}

static void release(wf_submitter_link *link)
{
    wf_alarm_free(&link->closing);
    wf_close(&link->input);
    wf_close(&link->answered);
    wf_value_free(link->answer);
    free(link);
}

int wf_submitter_link_open(wf_submitter_link **out, int input, int output, wf_error *err)
{
    wf_submitter_link *link = malloc(sizeof *link);
    if (!link)
        return wf_fail_memory(err);
    *link = (wf_submitter_link){.input = fcntl(input, F_DUPFD_CLOEXEC, 3),
                                .output = output,
                                .closing.fd = -1,
                                .writing = PTHREAD_MUTEX_INITIALIZER,
                                .asking = PTHREAD_MUTEX_INITIALIZER,
                                .answered = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                .lock = PTHREAD_MUTEX_INITIALIZER};
    int status;
    if (link->input < 0 || link->answered < 0)
        status = wf_fail_errno(err, "listen to the run");
    else
        status = wf_alarm_init(&link->closing, err);
    if (status < 0 || wf_thread_start(&link->thread, listen_to, link, err) < 0) {
        release(link);
        return wf_error_code(err);
    }
    *out = link;
    return WF_OK;
}

void wf_submitter_link_attach(wf_submitter_link *link, wf_alarm *cancel, wf_alarm *hurry)
{
    pthread_mutex_lock(&link->lock);
    link->cancel = cancel;
    link->hurry = hurry;
    pthread_mutex_unlock(&link->lock);
    request_stop(link, WF_GO_ON);
}

static wf_value *await_answer(wf_submitter_link *link)
{
    for (int64_t until = wf_now() + ANSWER_LIMIT_MS;;) {
        eventfd_t ignored;
        eventfd_read(link->answered, &ignored);
        pthread_mutex_lock(&link->lock);
        wf_value *answer = link->answer;
        link->answer = NULL;
        pthread_mutex_unlock(&link->lock);
        if (answer || atomic_load(&link->is_broken))
            return answer;
        if (wf_now() >= until)
            mark_broken(link);
        wf_stop_poll(NULL, WF_GO_ON, &(struct pollfd){link->answered, POLLIN, 0}, 1, until);
    }
}

int wf_submitter_link_ask(const wf_value **out, wf_arena *arena, wf_submitter_link *link,
                          const wf_value *question, wf_error *err)
{
    WF_TRY(wf_arena_check(arena, err));
    pthread_mutex_lock(&link->asking);
    wf_submitter_link_send(link, question);
    WF_AUTO_VALUE wf_value *answer = await_answer(link);
    pthread_mutex_unlock(&link->asking);
    if (!answer)
        return wf_fail(err, WF_ESYSTEM, "the wfrun that started the run is gone");
    if (wf_find(answer, "error"))
        return wf_fail(err, (int)wf_number_at(answer, "code"), "%s", wf_text_at(answer, "error"));
    *out = wf_value_copy(arena, wf_value_get(answer, "value"));
    return wf_arena_check(arena, err);
}

void wf_submitter_link_free(wf_submitter_link *link)
{
    if (!link)
        return;
    wf_alarm_ring(&link->closing);
    pthread_join(link->thread, NULL);
    release(link);
}
