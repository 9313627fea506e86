#include "base/text.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <wctype.h>

int wf_hex_digit(char c)
{
    if (wf_is_digit(c))
        return c - '0';
    int lower = c | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

bool wf_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool wf_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && memcmp(text + length - tail, suffix, tail) == 0;
}

bool wf_is_identifier(wf_span text)
{
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        if (!wf_is_letter(c) && c != '_' && (i == 0 || (!wf_is_digit(c) && c != '-')))
            return false;
    }
    return text.len > 0;
}

bool wf_span_is(wf_span span, const char *text)
{
    return span.len == strlen(text) && memcmp(span.ptr, text, span.len) == 0;
}

wf_span wf_trim(wf_span span)
{
    while (span.len && wf_is_space(span.ptr[0]))
        span = (wf_span){span.ptr + 1, span.len - 1};
    while (span.len && wf_is_space(span.ptr[span.len - 1]))
        span.len--;
    return span;
}

bool wf_split(wf_span *rest, char separator, wf_span *piece)
{
    if (!rest->len)
        return false;
    const char *end = memchr(rest->ptr, separator, rest->len);
    *piece = (wf_span){rest->ptr, end ? (size_t)(end - rest->ptr) : rest->len};
    size_t taken = piece->len + (end != NULL);
    *rest = (wf_span){rest->ptr + taken, rest->len - taken};
    return true;
}

bool wf_word_in(const char *word, const char *list)
{
    for (wf_span rest = wf_span_of(list), piece; wf_split(&rest, ' ', &piece);)
        if (wf_span_is(piece, word))
            return true;
    return false;
}

const char *wf_excerpt(wf_arena *arena, wf_span text, size_t most)
{
    size_t length = WF_MIN(text.len, most);
    while (length && length < text.len && (text.ptr[length] & 0xc0) == 0x80)
        length--;
    return wf_format(arena, "%.*s%s", (int)length, text.ptr, length < text.len ? WF_CUT : "");
}

size_t wf_last_lines(wf_span text, size_t count)
{
    size_t end = text.len ? text.len - 1 : 0;
    for (; count; count--) {
        const char *newline = end ? memrchr(text.ptr, '\n', end) : NULL;
        if (!newline)
            return 0;
        end = (size_t)(newline - text.ptr);
    }
    return WF_MIN(end + 1, text.len);
}

static locale_t c_locale, unicode_locale;

static void load_c_locale(void)
{
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

static void load_unicode_locale(void)
{
    unicode_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

locale_t wf_c_locale(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_c_locale);
    return c_locale;
}

enum { DOTLESS_I = 0x131, LONG_S = 0x17f, STRAY_BYTE = 0x110000 };

/* Takes one character off `text` and gives its upper case; a stray byte b gives STRAY_BYTE + b. */
static uint32_t take_folded(wf_span *text)
{
    uint32_t code = (unsigned char)text->ptr[0];
    size_t size = 1;
    if (code < 0x80) {
        code -= code >= 'a' && code <= 'z' ? 'a' - 'A' : 0;
    } else if (!(size = wf_utf8_decode(*text, &code))) {
        code = STRAY_BYTE + (unsigned char)text->ptr[0];
        size = 1;
    } else if (code != DOTLESS_I && code != LONG_S) { /* .NET never maps these two into ASCII */
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, load_unicode_locale);
        code = unicode_locale ? towupper_l(code, unicode_locale) : code;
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
        uint32_t left = take_folded(&a), right = take_folded(&b);
        if (left != right)
            return left < right ? -1 : 1;
    }
    return (a.len > 0) - (b.len > 0);
}

bool wf_equal_folded(const char *a, const char *b)
{
    unsigned char first = (unsigned char)*a, second = (unsigned char)*b;
    if ((first | second) < 0x80 && (first | 0x20) != (second | 0x20))
        return false;
    return wf_compare_folded(wf_span_of(a), wf_span_of(b)) == 0;
}

size_t wf_utf8_decode(wf_span text, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text.ptr;
    if (!text.len)
        return 0;
    size_t size = bytes[0] < 0x80 ? 1 : bytes[0] < 0xc0 ? 0 : bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    if (!size || size > text.len || bytes[0] > 0xf4)
        return 0;
    uint32_t value = size == 1 ? bytes[0] : bytes[0] & (0x7fU >> size);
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

void wf_utf8_encode(wf_buf *out, uint32_t code)
{
    static const unsigned lead[] = {0, 0xc0, 0xe0, 0xf0};
    if (code >= 0xd800 && code <= 0xdfff)
        code = 0xfffd;
    int extra = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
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
    return (uint32_t)(unsigned char)bytes[!big_endian] << 8 | (unsigned char)bytes[big_endian];
}

int wf_decode_text(wf_buf *text, wf_error *err)
{
    const char *bytes = wf_buf_text(text);
    if (wf_starts_with(bytes, "\xef\xbb\xbf"))
        wf_buf_drop(text, 3);
    if (text->len < 2)
        return WF_OK;
    bool marked = wf_starts_with(bytes, "\xff\xfe") || wf_starts_with(bytes, "\xfe\xff");
    if (!marked && !bytes[0] == !bytes[1])
        return WF_OK;
    if (text->len % 2)
        return wf_fail(err, WF_EINVAL, "the file looks like UTF-16 but is cut short; save it as UTF-8");

    bool big_endian = marked ? bytes[0] == '\xfe' : !bytes[0];
    wf_buf decoded = {0};
    for (size_t i = marked ? 2 : 0; i < text->len; i += 2) {
        uint32_t code = utf16_unit(bytes + i, big_endian);
        uint32_t low = i + 2 < text->len ? utf16_unit(bytes + i + 2, big_endian) : 0;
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

enum { LONGEST_NAME = 64 };

static bool alike(char a, char b)
{
    return a == b || (wf_is_letter(a) && (a ^ b) == 0x20) || (strchr("-_", a) && strchr("-_", b));
}

/* Edits, counting a swap of neighbours as one, and case and the kind of dash as none. */
static size_t edit_distance(wf_span a, wf_span b)
{
    unsigned char cost[LONGEST_NAME + 1][LONGEST_NAME + 1];
    for (size_t i = 0; i <= a.len; i++) {
        for (size_t j = 0; j <= b.len; j++) {
            int best = (int)(i + j);
            if (i && j) {
                best = WF_MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
                best = WF_MIN(best, cost[i - 1][j - 1] + !alike(a.ptr[i - 1], b.ptr[j - 1]));
            }
            if (i > 1 && j > 1 && alike(a.ptr[i - 1], b.ptr[j - 2]) && alike(a.ptr[i - 2], b.ptr[j - 1]))
                best = WF_MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (unsigned char)best;
        }
    }
    return cost[a.len][b.len];
}

void wf_nearest_offer(wf_nearest *nearest, const char *candidate)
{
    wf_span name = wf_span_of(nearest->name), other = wf_span_of(candidate);
    if (name.len > LONGEST_NAME || other.len > LONGEST_NAME)
        return;
    size_t distance = edit_distance(name, other);
    bool close = distance <= WF_MAX(name.len, other.len) / 3 ||
                 (name.len > 3 && wf_starts_with(candidate, nearest->name));
    if (close && (!nearest->best || distance < nearest->distance)) {
        nearest->best = candidate;
        nearest->distance = distance;
    }
}

const char *wf_nearest_hint(const wf_nearest *nearest, wf_arena *arena)
{
    return nearest->best ? wf_format(arena, " (did you mean '%s'?)", nearest->best) : "";
}

void wf_shell_quote(wf_buf *out, const char *word)
{
    bool plain = *word != '\0';
    for (const char *c = word; *c; c++)
        plain &= wf_is_letter(*c) || wf_is_digit(*c) || strchr("_-./=:,@+", *c);
    if (plain) {
        wf_buf_puts(out, word);
        return;
    }
    wf_buf_putc(out, '\'');
    for (; *word; word++) {
        if (*word == '\'')
            wf_buf_puts(out, "'\\'");
        wf_buf_putc(out, *word);
    }
    wf_buf_putc(out, '\'');
}

bool wf_parse_decimal(wf_span text, double *out)
{
    char copy[400];
    if (!text.len || text.len >= sizeof copy)
        return false;
    memcpy(copy, text.ptr, text.len);
    copy[text.len] = '\0';
    if (strspn(copy, "0123456789+-.eE") != text.len)
        return false;
    char *end;
    *out = strtod_l(copy, &end, wf_c_locale());
    return end == copy + text.len;
}

bool wf_parse_digits(wf_span text, int base, uint64_t *out)
{
    uint64_t value = 0;
    for (size_t i = 0; i < text.len; i++) {
        int digit = wf_hex_digit(text.ptr[i]);
        if (digit < 0 || digit >= base || __builtin_mul_overflow(value, (uint64_t)base, &value) ||
            __builtin_add_overflow(value, (uint64_t)digit, &value))
            return false;
    }
    *out = value;
    return text.len > 0;
}

const char *wf_number_text(char out[WF_NUMBER_SIZE], double number, int digits)
{
    if (!isfinite(number)) {
        snprintf(out, WF_NUMBER_SIZE, "%s", isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity");
    } else if (fabs(number) < 1e15 && number == trunc(number)) {
        snprintf(out, WF_NUMBER_SIZE, "%lld", (long long)number);
    } else {
        locale_t previous = uselocale(wf_c_locale());
        snprintf(out, WF_NUMBER_SIZE, "%.*G", WF_MIN(digits, 17), number);
        uselocale(previous);
    }
    return out;
}

const char *wf_size_text(char out[WF_NUMBER_SIZE], uint64_t bytes)
{
    static const char units[] = "kMGTPE";
    if (bytes < 1000) {
        snprintf(out, WF_NUMBER_SIZE, "%u B", (unsigned)bytes);
        return out;
    }
    size_t unit = 0;
    uint64_t tenths = bytes / 100;
    for (; tenths >= 10000; unit++)
        tenths /= 1000;
    snprintf(out, WF_NUMBER_SIZE, "%u.%u %cB", (unsigned)tenths / 10, (unsigned)tenths % 10, units[unit]);
    return out;
}
