/* The parts of text.h for UTF-8, UTF-16 and ignoring case. */
#include "base/text.h"

#include <pthread.h>
#include <wctype.h>

enum { DOTLESS_I = 0x131, LONG_S = 0x17f, STRAY_BYTE = 0x110000 };

static locale_t unicode_locale;

static void load_unicode_locale(void)
{
    unicode_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

static uint32_t to_upper_case(uint32_t code)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (code == DOTLESS_I || code == LONG_S) /* .NET never maps these two into ASCII */
        return code;
    pthread_once(&once, load_unicode_locale);
    if (!unicode_locale)
        return code;
    return towupper_l(code, unicode_locale);
}

/* Takes one character off `text` and gives its upper case; a stray byte b gives STRAY_BYTE + b. */
static uint32_t take_folded(wf_span *text)
{
    uint32_t code = (unsigned char)text->ptr[0];
    size_t size = 1;
    if (code >= 0x80) {
        size = wf_utf8_decode(*text, &code);
        if (size) {
            code = to_upper_case(code);
        } else {
            code = STRAY_BYTE + (unsigned char)text->ptr[0];
            size = 1;
        }
    } else if (code >= 'a' && code <= 'z') {
        code -= 'a' - 'A';
    }
    *text = (wf_span){text->ptr + size, text->len - size};
    return code;
}

void wf_fold(wf_buf *out, wf_span text)
{
    while (text.len) {
        uint32_t code = take_folded(&text);
        if (code >= STRAY_BYTE)
            wf_buf_putc(out, (char)(code - STRAY_BYTE));
        else
            wf_utf8_encode(out, code);
    }
}

int wf_compare_folded(wf_span a, wf_span b)
{
    while (a.len && b.len) {
        uint32_t left = take_folded(&a);
        uint32_t right = take_folded(&b);
        if (left != right)
            return left < right ? -1 : 1;
    }
    return (a.len > 0) - (b.len > 0);
}

bool wf_equal_folded(const char *a, const char *b)
{
    unsigned char first = (unsigned char)*a;
    unsigned char second = (unsigned char)*b;
    /* Most keys that differ do so in their first letter. */
    if ((first | second) < 0x80 && (first | 0x20) != (second | 0x20))
        return false;
    return wf_compare_folded(wf_span_of(a), wf_span_of(b)) == 0;
}

/* Returns the length of the UTF-8 sequence that starts with this byte, or 0 for a continuation byte. */
static size_t sequence_length(unsigned char lead)
{
    if (lead < 0x80)
        return 1;
    if (lead < 0xc0)
        return 0;
    if (lead < 0xe0)
        return 2;
    return lead < 0xf0 ? 3 : 4;
}

size_t wf_utf8_decode(wf_span text, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text.ptr;
    if (!text.len)
        return 0;
    size_t size = sequence_length(bytes[0]);
    if (!size || size > text.len || bytes[0] > 0xf4)
        return 0;
    uint32_t value = bytes[0];
    if (size > 1)
        value &= 0x7fU >> size;
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    if (value < smallest[size] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code = value;
    return size;
}

static int continuation_bytes(uint32_t code)
{
    if (code < 0x80)
        return 0;
    if (code < 0x800)
        return 1;
    return code < 0x10000 ? 2 : 3;
}

void wf_utf8_encode(wf_buf *out, uint32_t code)
{
    static const unsigned lead[] = {0, 0xc0, 0xe0, 0xf0};
    if (code >= 0xd800 && code <= 0xdfff)
        code = 0xfffd;
    int extra = continuation_bytes(code);
    wf_buf_putc(out, (char)(lead[extra] | code >> (6 * extra)));
    while (extra--)
        wf_buf_putc(out, (char)(0x80 | ((code >> (6 * extra)) & 0x3f)));
}

size_t wf_utf8_count(wf_span text)
{
    size_t count = 0;
    for (size_t i = 0; i < text.len; i++)
        count += (text.ptr[i] & 0xc0) != 0x80;
    return count;
}

static uint32_t utf16_unit(const char *bytes, bool big_endian)
{
    uint32_t first = (unsigned char)bytes[0];
    uint32_t second = (unsigned char)bytes[1];
    if (big_endian)
        return first << 8 | second;
    return second << 8 | first;
}

int wf_decode_text(wf_buf *text, wf_error *err)
{
    const char *bytes = wf_buf_text(text);
    if (wf_starts_with(bytes, "\xef\xbb\xbf"))
        wf_buf_drop(text, 3);
    if (text->len < 2)
        return WF_OK;
    bool marked = wf_starts_with(bytes, "\xff\xfe") || wf_starts_with(bytes, "\xfe\xff");
    bool has_one_nul = !bytes[0] != !bytes[1]; /* as an ASCII character has in UTF-16 */
    if (!marked && !has_one_nul)
        return WF_OK;
    if (text->len % 2)
        return wf_fail(err, WF_EINVAL, "the file looks like UTF-16 but is cut short; save it as UTF-8");

    bool big_endian = marked ? bytes[0] == '\xfe' : !bytes[0];
    wf_buf decoded = {0};
    for (size_t i = marked ? 2 : 0; i < text->len; i += 2) {
        uint32_t code = utf16_unit(bytes + i, big_endian);
        uint32_t low = 0;
        if (i + 2 < text->len)
            low = utf16_unit(bytes + i + 2, big_endian);
        if ((code & 0xfc00) == 0xd800 && (low & 0xfc00) == 0xdc00) {
            code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
            i += 2;
        }
        wf_utf8_encode(&decoded, code);
    }
    wf_buf_free(text);
    *text = decoded;
    return wf_buf_check(text, err);
}
