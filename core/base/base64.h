/* base64.h: base64 for what fits in memory, through libcrypto. */
#pragma once

#include "base/text.h"

/* Encodes bytes with the usual alphabet, and with padding. */
const char *wf_base64(wf_arena *arena, wf_span bytes);
/* Encodes bytes with the alphabet for URLs, and without padding. */
const char *wf_base64url(wf_arena *arena, wf_span bytes);
/* Decodes padded base64. Returns false if it is not valid. A NUL follows the bytes. */
bool wf_base64_bytes(wf_span *out, wf_arena *arena, wf_span encoded);
/* Decodes padded base64 that stands for text. Gives NULL if it is not valid. */
const char *wf_base64_decode(wf_arena *arena, wf_span encoded);
/* Decodes base64 in either alphabet, padded or not, that stands for text. Gives NULL if it is not valid. */
const char *wf_base64url_decode(wf_arena *arena, const char *encoded);
