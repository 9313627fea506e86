/* events.h: core/events has the one stream that the console, --json, the stored run and the host all read,
 * and keeps secrets out of it. docs/events.md lists the events.
 *
 * To emit an event is to mask it, append it to the journal, which is the run's stored copy, and queue it. To
 * dispatch is to hand the queued events to a callback. Any thread emits; one thread at a time dispatches.
 *
 *   log.h           a job's output: log.c stores it, and stream.c cuts it into lines and finds its commands
 *   mask.h          the masker, which hides secrets in their usual encodings
 *   mask_table.h    the search for many texts at once, behind the masker
 *   mask_digests.h  masks that can be stored without their secrets */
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

/* Makes an event with its type and time, in a scratch arena. */
wf_value *wf_event(wf_arena *arena, const char *type);
/* Emits a masked copy. If memory has run out on this thread since wf_event, the event counts as lost. */
void wf_emit(wf_events *events, wf_masker *masker, const wf_value *event);
/* Stores the run's last event without emitting it. No event is stored after it, but a further call replaces
 * it. Fails if any event was lost. */
WF_MUST_USE int wf_events_store_end(wf_events *events, wf_masker *masker, const wf_value *last,
                                    wf_error *err);
void wf_events_close_journal(wf_events *events);
/* Emits output that is masked already. */
void wf_emit_output(wf_events *events, int job, int step, wf_span text);
/* Emits a "notice", which is only for information, or a "warning", which the summary repeats. */
WF_PRINTF(4, 5)
void wf_emit_message(wf_events *events, wf_masker *masker, const char *type, const char *format, ...);
/* Emits a notice or a warning, with the arguments as a va_list. */
WF_PRINTF(4, 0)
void wf_emit_message_v(wf_events *events, wf_masker *masker, const char *type, const char *format,
                       va_list args);

/* What a run lacks, as the key `gap` of a warning. Go by this: a secret can mask any word of the message. */
#define WF_GAP_STUBBED_JOB "stubbed_job"
#define WF_GAP_STUBBED_STEP "stubbed_step"
#define WF_GAP_UNRUN_JOB "unrun_job"
#define WF_GAP_UNRUN_STEP "unrun_step"
#define WF_GAP_STALE_REF "stale_ref"
#define WF_GAP_STALE_DOWNLOAD "stale_download"
#define WF_GAP_SHORT_HISTORY "short_history"
/* The gaps that make a job's result incomplete. Each is also a key of its "job.end". */
#define WF_JOB_GAPS WF_GAP_STALE_DOWNLOAD " " WF_GAP_SHORT_HISTORY

/* Something that a run lacks. `kind` is one of WF_GAP_*. */
typedef struct wf_gap {
    const char *kind;
    int job;          /* 0 outside a job */
    const char *name; /* of a job that was not run */
} wf_gap;

/* Emits a warning about a gap. */
WF_PRINTF(4, 5) void wf_emit_gap(wf_events *events, wf_masker *masker, wf_gap gap, const char *format, ...);

/* Hands the waiting events to `callback` (may be NULL). */
void wf_events_dispatch(wf_events *events, wf_event_callback callback, void *user);
/* Fails if an event could not be stored or delivered. */
WF_MUST_USE int wf_events_check(wf_events *events, wf_error *err);

/* Gives a new array or object with those of some "artifact" events that an "artifact.delete" event leaves. */
wf_value *wf_artifacts_left(wf_arena *arena, const wf_value *events, const wf_value *deletion);
