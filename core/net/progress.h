/* progress.h: a line every few seconds about a long transfer, and none about a short one. */
#pragma once

#include "net/http.h"

typedef struct wf_progress {
    wf_message_sink messages;
    const char *label; /* NULL keeps it silent */
    uint64_t total;    /* 0 if unknown */
    int64_t said_at;
    uint64_t said;
} wf_progress;

/* `done` counts from the start. */
void wf_progress_note(wf_progress *progress, uint64_t done);
