/* base64.h: base64 for short texts, through libcrypto. */
#pragma once

#include "base/text.h"

/* Encodes bytes with the alphabet for URLs, and without padding. */
const char *wf_base64url(wf_arena *arena, wf_span bytes);
/* Decodes padded base64 that stands for text. Gives NULL if it is not valid. */
const char *wf_base64_decode(wf_arena *arena, wf_span encoded);
