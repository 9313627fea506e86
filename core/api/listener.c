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

/* Keeps a copy of an event for later. Gives false when out of memory. */
static bool hold(wf_listener *listener, const wf_value *event)
{
    wf_value *copy;
    wf_error err;
    if (!wf_buf_reserve(&listener->held, sizeof(wf_value *)) || wf_owned_copy(&copy, event, &err) < 0)
        return false;
    wf_buf_add(&listener->held, &copy, sizeof(wf_value *));
    return true;
}

void wf_listener_send(const wf_value *event, void *user)
{
    wf_listener *listener = user;
    if (!listener->refused)
        deliver(listener, event);
    else if (!hold(listener, event))
        listener->lost = true;
}

void wf_listener_resume(wf_listener *listener)
{
    size_t done = 0;
    listener->refused = false;
    listener->lost = false;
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
    if (listener->refused)
        return wf_fail(err, WF_ECALLBACK, "the event callback failed");
    return WF_OK;
}

void wf_listener_free(wf_listener *listener)
{
    listener->callback = NULL;
    wf_listener_resume(listener);
}
