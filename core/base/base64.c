#include "base/base64.h"

#include <openssl/evp.h>

const char *wf_base64url(wf_arena *arena, wf_span bytes)
{
    char *text = wf_alloc(arena, bytes.len / 3 + 2, 4);
    if (!text)
        return "";
    EVP_EncodeBlock((unsigned char *)text, (const unsigned char *)bytes.ptr, (int)bytes.len);
    text[strcspn(text, "=")] = '\0';
    for (char *c = text; (c = strpbrk(c, "+/"));)
        *c = *c == '+' ? '-' : '_';
    return text;
}

const char *wf_base64_decode(wf_arena *arena, wf_span encoded)
{
    char *text = wf_alloc(arena, encoded.len + 1, 1);
    if (!text)
        return "";
    if (EVP_DecodeBlock((unsigned char *)text, (const unsigned char *)encoded.ptr, (int)encoded.len) < 0)
        return NULL;
    return text;
}
