#include "base/escapes.h"

size_t wf_escape_length(wf_span text)
{
    if (text.len < 2 || text.ptr[1] == '\n')
        return 1;
    if (text.ptr[1] == '(' && text.len > 2 && text.ptr[2] != '\n') /* as in `tput sgr0` */
        return 3;
    bool is_control_sequence = text.ptr[1] == '[';
    bool is_string = text.ptr[1] && strchr("]P^_X", text.ptr[1]);
    if (!is_control_sequence && !is_string)
        return 2;
    size_t at = 2;
    for (; at < text.len && text.ptr[at] != '\n'; at++) {
        char c = text.ptr[at];
        if (is_control_sequence && c >= '@' && c <= '~')
            return at + 1;
        if (is_string && (c == '\a' || (c == '\\' && text.ptr[at - 1] == '\033')))
            return at + 1;
    }
    return at;
}

wf_span wf_strip_escapes(wf_buf *scratch, wf_span text)
{
    const char *escape = memchr(text.ptr, '\033', text.len);
    if (!escape)
        return text;
    const char *end = text.ptr + text.len;
    const char *at = text.ptr;
    wf_buf_resize(scratch, 0);
    for (; escape; escape = memchr(at, '\033', (size_t)(end - at))) {
        wf_buf_add(scratch, at, (size_t)(escape - at));
        at = escape + wf_escape_length((wf_span){escape, (size_t)(end - escape)});
    }
    wf_buf_add(scratch, at, (size_t)(end - at));
    return (wf_span){wf_buf_text(scratch), scratch->len};
}

bool wf_is_control(size_t *length, wf_span text)
{
    uint32_t code = (unsigned char)text.ptr[0];
    *length = code < 0x80 ? 1 : wf_utf8_decode(text, &code);
    if (!*length) {
        *length = 1;
        code = (unsigned char)text.ptr[0];
    }
    return (code < ' ' && code != '\t' && code != '\n') || (code >= 0x7F && code <= 0x9F);
}

static bool is_plain_ascii(unsigned char c)
{
    return ((c >= ' ') & (c < 0x7F)) | (c == '\t') | (c == '\n');
}

/* Measures the plain ASCII at the start of `text`. Whole logs pass through here, so it tests blocks without
 * a branch, which compilers vectorise. */
static size_t plain_ascii_length(wf_span text)
{
    enum { BLOCK = 32 };
    size_t at = 0;
    for (; at + BLOCK <= text.len; at += BLOCK) {
        unsigned char others = 0;
        for (size_t i = 0; i < BLOCK; i++)
            others |= !is_plain_ascii((unsigned char)text.ptr[at + i]);
        if (others)
            break;
    }
    while (at < text.len && is_plain_ascii((unsigned char)text.ptr[at]))
        at++;
    return at;
}

/* Sets *length to that of the escape sequence, control character or other text at the start of `text`, and
 * says whether it is one of the first two. */
static bool starts_with_control(size_t *length, wf_span text)
{
    *length = plain_ascii_length(text);
    if (*length || !wf_is_control(length, text))
        return false;
    if (*text.ptr == '\033')
        *length = wf_escape_length(text);
    return true;
}

wf_span wf_strip_controls(wf_buf *scratch, wf_span text)
{
    size_t start = 0;
    wf_buf_resize(scratch, 0);
    for (size_t at = 0, length; at < text.len; at += length) {
        if (!starts_with_control(&length, (wf_span){text.ptr + at, text.len - at}))
            continue;
        wf_buf_add(scratch, text.ptr + start, at - start);
        start = at + length;
    }
    if (!start)
        return text;
    wf_buf_add(scratch, text.ptr + start, text.len - start);
    return (wf_span){wf_buf_text(scratch), scratch->len};
}

size_t wf_offset_with_controls(wf_span text, size_t offset)
{
    for (size_t at = 0, length; at < text.len; at += length) {
        if (starts_with_control(&length, (wf_span){text.ptr + at, text.len - at}))
            continue;
        if (offset < length)
            return is_plain_ascii((unsigned char)text.ptr[at]) ? at + offset : at;
        offset -= length;
    }
    return text.len;
}
