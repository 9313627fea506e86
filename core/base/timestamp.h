/* timestamp.h: moments as text in UTC, such as "2024-05-06T07:08:09Z". Numbers are milliseconds since 1970.
 */
#pragma once

#include "base/text.h"

/* Reads a moment, whose seconds may have a fraction. Gives 0 if the text is none. */
double wf_parse_timestamp(const char *text);
/* Writes a moment in whole seconds. */
const char *wf_timestamp(wf_arena *arena, double moment);
