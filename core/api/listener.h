/* listener.h: delivers events to the host's callback. The callback refuses by returning non-zero. The events
 * after a refusal are held, so that none is lost. */
#pragma once

#include "base/buf.h"
#include "base/value.h"

typedef struct wf_listener {
    wf_event_cb callback; /* NULL drops them */
    void *user;
    bool refused;
    bool lost;   /* an event could not be held, for lack of memory */
    wf_buf held; /* pointers to owned events */
} wf_listener;

/* Delivers an event, or holds it after a refusal. It is a wf_event_callback. */
void wf_listener_send(const wf_value *event, void *listener);
/* Forgets the refusal, and delivers what was held until there is another. */
void wf_listener_resume(wf_listener *listener);
/* Fails if the callback has refused, or if an event was lost. */
WF_MUST_USE int wf_listener_check(const wf_listener *listener, wf_error *err);
/* Drops the events that are held, and all later ones. */
void wf_listener_free(wf_listener *listener);
