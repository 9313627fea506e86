/* escapes.h: a terminal's escape sequences and control characters in a program's output. */
#pragma once

#include "base/text.h"

/* Measures the escape sequence at the start of `text`. One that is not closed ends with the line. */
size_t wf_escape_length(wf_span text);
/* Gives the text without its escape sequences: the text itself if it has none, or else a copy that replaces
 * the content of `scratch`. */
wf_span wf_strip_escapes(wf_buf *scratch, wf_span text);

/* Sets *length to that of the character at the start of `text`, and says whether a terminal could take it
 * as a command: a C0 or C1 control, in UTF-8 or as a bare byte. Tabs and newlines are text. */
bool wf_is_control(size_t *length, wf_span text);
/* Does as wf_strip_escapes, and drops the control characters too. */
wf_span wf_strip_controls(wf_buf *scratch, wf_span text);
/* Gives the place in `text` of the character that holds byte `offset` of what wf_strip_controls leaves. */
size_t wf_offset_with_controls(wf_span text, size_t offset);
