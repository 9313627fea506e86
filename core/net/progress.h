/* progress.h: a line every few seconds about a long transfer, and none about a short one. */
#pragma once

#include "net/http.h"

/* The progress of one transfer. Set the first three fields. */
typedef struct wf_progress {
    wf_message_sink messages;
    const char *label; /* NULL keeps it silent */
    uint64_t total;    /* 0 if unknown */
    int64_t said_at;   /* the time of the last line, or of the start */
    uint64_t said;     /* the bytes that were done then */
} wf_progress;

/* Notes that `done` bytes have been moved since the start, and says so if a line is due. */
void wf_progress_note(wf_progress *progress, uint64_t done);
