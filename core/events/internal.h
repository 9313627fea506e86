/* internal.h: what log.c does for stream.c. */
#pragma once

#include "events/log.h"

/* Stores masked text, and emits it unless `step` is below 0. If `source`, the buffer that the text was made
 * in, has failed, the output counts as lost. Returns the log's new size. */
uint64_t wf_log_store(wf_log *log, int step, wf_span text, const wf_buf *source);
