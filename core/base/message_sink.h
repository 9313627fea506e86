/* message_sink.h: where code that knows nothing of runs or logs sends its notices and warnings. */
#pragma once

#include "base/error.h"

/* Takes lines for a person to read, without their newline. A zeroed sink drops them. */
typedef struct wf_message_sink {
    void (*say)(void *user, bool warning, const char *line);
    void *user;
} wf_message_sink;

/* Formats one line and passes it to the sink, as a warning or as a notice. */
WF_PRINTF(3, 4) void wf_say(const wf_message_sink *messages, bool warning, const char *format, ...);
