/* listener.h: hands events to the host's callback. What comes after a refusal is held, so that none is lost.
 */
#pragma once

#include "base/buf.h"
#include "base/value.h"

typedef struct wf_listener {
    wf_event_cb callback; /* NULL drops them */
    void *user;
    bool refused, lost;
    wf_buf held; /* owned events */
} wf_listener;

/* A wf_event_callback for a listener. */
void wf_listener_tell(const wf_value *event, void *listener);
/* Forgets the refusal, and delivers what was held until there is another. */
void wf_listener_resume(wf_listener *listener);
WF_MUST_USE int wf_listener_check(const wf_listener *listener, wf_error *err);
void wf_listener_free(wf_listener *listener);
