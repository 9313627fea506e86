/* internal.h: what log.c does for stream.c. */
#pragma once

#include "events/log.h"

/* Where some text is in a log. */
typedef struct wf_log_extent {
    uint64_t start, end;
} wf_log_extent;

/* Stores masked text, and emits it unless `step` is below 0. If `source`, the buffer that the text was made
 * in, has failed, the output counts as lost. */
wf_log_extent wf_log_store(wf_log *log, int step, wf_span text, const wf_buf *source);
