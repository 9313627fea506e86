/* events.h: the one stream that the console, --json, the stored run and the host all read.
 *
 * Any thread emits; one thread at a time dispatches. docs/events.md lists the events. */
#pragma once

#include "base/stop.h"
#include "events/mask.h"

typedef struct wf_events {
    pthread_mutex_t lock;
    pthread_cond_t room;
    wf_buf queue;   /* of owned events */
    size_t bytes;   /* that they take */
    bool bounded;   /* emitting waits for the dispatcher; off while that thread is itself busy loading */
    int ready;      /* readable while events wait */
    int journal;    /* every event but output is appended here, once it is set */
    wf_error error; /* the first event that was lost */
} wf_events;

WF_MUST_USE int wf_events_init(wf_events *events, wf_error *err);
void wf_events_free(wf_events *events);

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
