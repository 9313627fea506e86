/* events.h: the one stream that the console, --json, the stored run and the host all read.
 *
 * Any thread emits; one thread at a time dispatches. docs/events.md lists the events. */
#pragma once

#include "base/stop.h"
#include "events/mask.h"

typedef struct wf_events wf_events;

WF_MUST_USE int wf_events_new(wf_events **out, wf_error *err);
/* Drops the events that still wait. Accepts NULL. */
void wf_events_free(wf_events *events);
/* Gives a descriptor that is readable while events wait, and after wf_events_wake until the next dispatch. */
int wf_events_fd(const wf_events *events);
void wf_events_wake(const wf_events *events);
/* Sets whether emitting waits for the dispatcher while the queue is full. Turn that on only while another
 * thread than the emitting ones dispatches. */
void wf_events_set_bounded(wf_events *events, bool bounded);
/* Stores the waiting events, and all later ones, in `journal`, which it takes over. */
void wf_events_store(wf_events *events, int journal);

/* An event with its type and time, in a scratch arena. */
wf_value *wf_event(wf_arena *arena, const char *type);
/* Emits a masked copy. If memory has run out on this thread since wf_event, the event counts as lost. */
void wf_emit(wf_events *events, wf_masker *masker, const wf_value *event);
/* Stores the run's last event without emitting it, and nothing after it. Fails if any event was lost. */
WF_MUST_USE int wf_events_conclude(wf_events *events, wf_masker *masker, const wf_value *last, wf_error *err);
/* Emits output that is masked already. */
void wf_emit_output(wf_events *events, int job, int step, wf_span text);
/* Emits a "notice", which is only for information, or a "warning", which the summary repeats. */
WF_PRINTF(4, 5)
void wf_emit_message(wf_events *events, wf_masker *masker, const char *type, const char *format, ...);
WF_PRINTF(4, 0)
void wf_emit_message_v(wf_events *events, wf_masker *masker, const char *type, const char *format,
                       va_list args);

/* What a run lacks, as the key `gap` of a warning. Go by this: a secret can mask any word of the message. */
#define WF_GAP_STUBBED_JOB "stubbed_job"
#define WF_GAP_STUBBED_STEP "stubbed_step"
#define WF_GAP_UNRUN_JOB "unrun_job"
#define WF_GAP_UNRUN_STEP "unrun_step"
#define WF_GAP_STALE_REF "stale_ref"

typedef struct wf_gap {
    const char *kind;
    int job;          /* 0 outside a job */
    const char *name; /* of a job that was not run */
} wf_gap;

WF_PRINTF(4, 5) void wf_emit_gap(wf_events *events, wf_masker *masker, wf_gap gap, const char *format, ...);

/* Hands the waiting events to `callback` (may be NULL). */
void wf_events_dispatch(wf_events *events, wf_event_callback callback, void *user);
/* Fails if an event could not be stored or delivered. */
WF_MUST_USE int wf_events_check(wf_events *events, wf_error *err);
