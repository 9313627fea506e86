/* scrub.h: replaces what XML forbids but test tools copy into their reports from a test's output. */
#pragma once

#include "base/text.h"

/* What wf_xml_scrub makes of the escape character: U+241B. */
#define WF_ESCAPE_PICTURE "\xe2\x90\x9b"

/* Appends the text to `out` as UTF-8 that holds only XML's characters. A control character, or a reference to
 * one, becomes its picture (U+2400 on), a byte that is not UTF-8 the Latin-1 letter of that number, and any
 * other forbidden character U+FFFD. Nothing is dropped, so no markup is made or unmade.
 *
 * Returns how many bytes it has taken. Unless `is_last`, it leaves a few that the next block may continue. */
size_t wf_xml_scrub(wf_buf *out, wf_span text, bool is_last);

/* Appends scrubbed text to `out` without a terminal's colour and cursor codes. */
void wf_strip_colour_codes(wf_buf *out, const char *text);
