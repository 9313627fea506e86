#include "junit/scrub.h"

enum { LONGEST_REFERENCE = 16, CONTROL_PICTURES = 0x2400, REPLACEMENT = 0xfffd };

static bool is_xml_character(uint64_t code)
{
    if (code < ' ')
        return code == '\t' || code == '\n' || code == '\r';
    return code < 0xd800 || (code >= 0xe000 && code <= 0xfffd) || (code >= 0x10000 && code <= 0x10ffff);
}

/* Reads a reference, such as "&#27;" or "&#x1b;", at the start of `text`. Returns its length, or 0. */
static size_t read_reference(wf_span text, uint64_t *code)
{
    if (text.len < 4 || text.ptr[0] != '&' || text.ptr[1] != '#')
        return 0;
    const char *end = memchr(text.ptr, ';', WF_MIN(text.len, LONGEST_REFERENCE));
    const char *digits = text.ptr + 2;
    int base = 10;
    if (*digits == 'x') {
        digits++;
        base = 16;
    }
    if (!end || !wf_parse_digits((wf_span){digits, (size_t)(end - digits)}, base, code))
        return 0;
    return (size_t)(end + 1 - text.ptr);
}

/* Scrubs the character or reference at the start of `text`, and returns its length. */
static size_t scrub_character(wf_buf *out, wf_span text)
{
    uint64_t code;
    size_t length = read_reference(text, &code);
    if (!length) {
        uint32_t decoded = 0;
        length = wf_utf8_decode(text, &decoded);
        code = decoded;
    }
    if (!length) {
        unsigned char byte = (unsigned char)*text.ptr;
        wf_utf8_encode(out, byte >= 0xa0 ? byte : REPLACEMENT);
        return 1;
    }
    if (is_xml_character(code))
        wf_buf_add(out, text.ptr, length);
    else if (code < ' ')
        wf_utf8_encode(out, CONTROL_PICTURES + (uint32_t)code);
    else
        wf_utf8_encode(out, REPLACEMENT);
    return length;
}

static bool is_plain(char c)
{
    return (c >= ' ' && c <= '~' && c != '&') || c == '\n';
}

size_t wf_xml_scrub(wf_buf *out, wf_span text, bool is_last)
{
    size_t at = 0;
    size_t end = text.len;
    if (!is_last)
        end -= WF_MIN(text.len, LONGEST_REFERENCE);
    while (at < end) {
        size_t start = at;
        while (at < end && is_plain(text.ptr[at]))
            at++;
        wf_buf_add(out, text.ptr + start, at - start);
        if (at < end)
            at += scrub_character(out, (wf_span){text.ptr + at, text.len - at});
    }
    return at;
}

/* Gives the length of what stands for "ESC [" at the start of a text, or 0. */
static size_t opener_length(const char *text)
{
    static const char *const openers[] = {WF_ESCAPE_PICTURE "[", "[NON-XML-CHAR-0x1B][" /* CTest's */};
    for (size_t i = 0; i < WF_COUNT(openers); i++)
        if (*text == *openers[i] && wf_starts_with(text, openers[i]))
            return strlen(openers[i]);
    return 0;
}

void wf_strip_colour_codes(wf_buf *out, const char *text)
{
    const char *plain = text;
    while (*text) {
        size_t length = opener_length(text);
        if (!length) {
            text++;
            continue;
        }
        wf_buf_add(out, plain, (size_t)(text - plain));
        text += length;
        text += strspn(text, "0123456789;:?");
        if (wf_is_letter(*text))
            text++;
        plain = text;
    }
    wf_buf_puts(out, plain);
}
