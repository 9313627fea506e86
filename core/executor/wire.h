/* wire.h: values as messages in a stream of bytes that others may print lines into.
 *
 * JSON would lose what a job can observe: which objects ignore case, and numbers that are not finite. A frame
 * ends in a newline, because launchers pass output on by lines. Versions tell each other apart through these
 * frames, so their form must not change. */
#pragma once

#include "base/value.h"

/* Appends a message to a stream, as one frame. */
void wf_wire_put(wf_buf *stream, const wf_value *message);

/* Takes the next frame or foreign line off *rest; the other of *message and *line is left empty. Returns
 * WF_ENOTFOUND if neither is whole yet. */
WF_MUST_USE int wf_wire_take(const wf_value **message, wf_span *line, wf_arena *arena, wf_span *rest,
                             wf_error *err);
