/* escapes.h: a terminal's escape sequences in a program's output. */
#pragma once

#include "base/text.h"

/* Measures the escape sequence at the start of `text`. One that is not closed ends with the line. */
size_t wf_escape_length(wf_span text);
/* Gives the text without its escape sequences: the text itself if it has none, or else a copy that replaces
 * the content of `scratch`. */
wf_span wf_strip_escapes(wf_buf *scratch, wf_span text);
