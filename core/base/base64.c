#include "base/base64.h"

#include <openssl/evp.h>

const char *wf_base64(wf_arena *arena, wf_span bytes)
{
    char *text = wf_alloc(arena, bytes.len / 3 + 2, 4);
    if (!text)
        return "";
    EVP_EncodeBlock((unsigned char *)text, (const unsigned char *)bytes.ptr, (int)bytes.len);
    return text;
}

const char *wf_base64url(wf_arena *arena, wf_span bytes)
{
    char *text = (char *)wf_base64(arena, bytes);
    if (!*text)
        return text;
    text[strcspn(text, "=")] = '\0';
    for (char *c = text; (c = strpbrk(c, "+/"));)
        *c = *c == '+' ? '-' : '_';
    return text;
}

bool wf_base64_bytes(wf_span *out, wf_arena *arena, wf_span encoded)
{
    *out = wf_span_of("");
    char *bytes = wf_alloc(arena, encoded.len + 1, 1);
    if (!bytes)
        return true;
    int length =
        EVP_DecodeBlock((unsigned char *)bytes, (const unsigned char *)encoded.ptr, (int)encoded.len);
    if (length < 0)
        return false;
    /* libcrypto counts the padding as bytes. */
    for (size_t i = 1; i <= 2 && length > 0 && encoded.ptr[encoded.len - i] == '='; i++)
        length--;
    bytes[length] = '\0';
    *out = (wf_span){bytes, (size_t)length};
    return true;
}

const char *wf_base64_decode(wf_arena *arena, wf_span encoded)
{
    wf_span text;
    return wf_base64_bytes(&text, arena, encoded) ? text.ptr : NULL;
}

const char *wf_base64url_decode(wf_arena *arena, const char *encoded)
{
    char *text = (char *)wf_format(arena, "%s%.*s", encoded, (int)(-strlen(encoded) % 4), "===");
    for (char *c = text; (c = strpbrk(c, "-_"));)
        *c = *c == '-' ? '+' : '/';
    return wf_base64_decode(arena, wf_span_of(text));
}
