#include "base/message_sink.h"

#include "base/arena.h"

void wf_say(const wf_message_sink *messages, bool warning, const char *format, ...)
{
    if (!messages->say)
        return;
    WF_AUTO_ARENA wf_arena arena = {0};
    va_list args;
    va_start(args, format);
    const char *line = wf_vformat(&arena, format, args);
    va_end(args);
    messages->say(messages->user, warning, line);
}
