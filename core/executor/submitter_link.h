/* submitter_link.h: a node's end of the connection to the wfrun that has the run. Any thread.
 *
 * Each message is an object with a `say`. The node says "hello" and is answered with its job spec; then
 * "start", any number of "event" and "beat", and "end". "timings", "agree", "pass" and "artifact" ask about
 * what the run's jobs share, "result" and "metrics" about the history, and each gets an "answer". The other
 * end also says "cancel" and "hurry". If it goes away, the job is cancelled. */
#pragma once

#include "base/stop.h"
#include "base/value.h"

enum { WF_BEAT_MS = 1000 };

typedef struct wf_submitter_link wf_submitter_link;

/* Makes a message with this `say`. */
wf_value *wf_link_message(wf_arena *arena, const char *say);

/* Starts the link's thread, which reads messages and sends the beats. The descriptors stay the caller's. */
WF_MUST_USE int wf_submitter_link_open(wf_submitter_link **out, int input, int output, wf_error *err);
/* Has these alarms rung when the other end asks for it, or has already. NULL for both ends that. */
void wf_submitter_link_attach(wf_submitter_link *link, wf_alarm *cancel, wf_alarm *hurry);
/* Sends a message. After one has been lost none is sent, so that the job cannot seem to have passed. */
void wf_submitter_link_send(wf_submitter_link *link, const wf_value *message);
/* Sends a question and waits. Gives the answer's `value`, in `arena`, or its error. */
WF_MUST_USE int wf_submitter_link_ask(const wf_value **out, wf_arena *arena, wf_submitter_link *link,
                                      const wf_value *question, wf_error *err);
/* Ends the link's thread and frees it. Accepts NULL. */
void wf_submitter_link_free(wf_submitter_link *link);
