/* journal.h: a run's journal, the file in its folder that has one JSON event on each line.
 *
 * A last line without its newline is still being written, or its writer was killed. Readers pass over it. */
#pragma once

#include "base/buf.h"
#include "base/value.h"

/* Opens the journal in a run's folder for appending, and makes it if need be. The caller owns *fd. */
WF_MUST_USE int wf_journal_create(int *fd, const char *folder, wf_error *err);
/* Writes a whole journal from a list of events, for a run that does not take place here. */
WF_MUST_USE int wf_journal_write(const char *folder, const wf_value *events, wf_error *err);

typedef struct wf_journal_reader {
    const char *folder;
    int fd;
    wf_buf partial; /* the start of a line whose end has not been read */
} wf_journal_reader;

#define WF_NO_JOURNAL ((wf_journal_reader){.fd = -1})

/* Opens the journal in a run's folder. `folder` must outlive the reader. */
WF_MUST_USE int wf_journal_open(wf_journal_reader *out, const char *folder, wf_error *err);
/* Passes on the events that have been written since the last call. Each lasts only during its callback. */
WF_MUST_USE int wf_journal_read(wf_journal_reader *reader, wf_event_callback callback, void *user,
                                wf_error *err);
/* Accepts WF_NO_JOURNAL, and a reader that failed to open. */
void wf_journal_close(wf_journal_reader *reader);

/* Gives the event to store in place of `event`, or NULL to drop it. */
typedef const wf_value *(*wf_event_editor)(const void *user, wf_arena *arena, const wf_value *event);
/* Copies the journal of one folder into another, through `edit`. Lines that are no objects are dropped. */
WF_MUST_USE int wf_journal_copy(const char *from, const char *to, wf_event_editor edit, const void *user,
                                wf_error *err);
