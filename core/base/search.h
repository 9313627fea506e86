/* search.h: searches through all of a step's output, where a call for each line would cost too much. */
#pragma once

#include "base/text.h"

/* Finds where the first two bytes of `pair` first stand together in [from, end). Returns `end` if nowhere. */
const char *wf_find_pair(const char *from, const char *end, const char *pair);
/* Counts newlines, so not a last line without one. */
size_t wf_count_lines(wf_span text);
