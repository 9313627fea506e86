#include "api/listener.h"

#include "base/api_scope.h"

static void deliver(wf_listener *listener, const wf_value *event)
{
    if (!listener->callback)
        return;
    wf_callback_scope callback_scope = wf_callback_begin();
    listener->refused = listener->callback(event, listener->user) != 0;
    wf_callback_end(callback_scope);
}

void wf_listener_tell(const wf_value *event, void *user)
{
    wf_listener *listener = user;
    wf_value *copy;
    wf_error err;
    if (!listener->refused)
        deliver(listener, event);
    else if (wf_buf_reserve(&listener->held, sizeof(wf_value *)) && wf_owned_copy(&copy, event, &err) == 0)
        wf_buf_add(&listener->held, &copy, sizeof(wf_value *));
    else
        listener->lost = true;
}

void wf_listener_resume(wf_listener *listener)
{
    size_t done = 0;
    listener->refused = listener->lost = false;
    for (; !listener->refused && done < listener->held.len; done += sizeof(wf_value *)) {
        WF_AUTO_VALUE wf_value *event = *(wf_value **)(listener->held.ptr + done);
        deliver(listener, event);
    }
    if (done == listener->held.len)
        wf_buf_free(&listener->held);
    else
        wf_buf_drop(&listener->held, done);
}

int wf_listener_check(const wf_listener *listener, wf_error *err)
{
    if (listener->lost)
        return wf_fail(err, WF_ENOMEM, "out of memory: events were lost");
    return listener->refused ? wf_fail(err, WF_ECALLBACK, "the event callback failed") : WF_OK;
}

void wf_listener_free(wf_listener *listener)
{
    listener->callback = NULL;
    wf_listener_resume(listener);
}
