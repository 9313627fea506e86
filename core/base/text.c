#include "base/text.h"

bool wf_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool wf_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    size_t tail = strlen(suffix);
    return length >= tail && memcmp(text + length - tail, suffix, tail) == 0;
}

bool wf_is_identifier(wf_span text)
{
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        bool allowed = wf_is_letter(c) || c == '_' || (i > 0 && (wf_is_digit(c) || c == '-'));
        if (!allowed)
            return false;
    }
    return text.len > 0;
}

bool wf_span_equal(wf_span a, wf_span b)
{
    return a.len == b.len && memcmp(a.ptr, b.ptr, a.len) == 0;
}

bool wf_span_is(wf_span span, const char *text)
{
    return wf_span_equal(span, (wf_span){text, strlen(text)});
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
    *piece = *rest;
    size_t taken = rest->len;
    if (end) {
        piece->len = (size_t)(end - rest->ptr);
        taken = piece->len + 1;
    }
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
        if (!end)
            return 0;
        const char *newline = memrchr(text.ptr, '\n', end);
        if (!newline)
            return 0;
        end = (size_t)(newline - text.ptr);
    }
    return WF_MIN(end + 1, text.len);
}

static bool needs_quotes(const char *word)
{
    for (const char *c = word; *c; c++)
        if (!wf_is_letter(*c) && !wf_is_digit(*c) && !strchr("_-./=:,@+", *c))
            return true;
    return *word == '\0';
}

void wf_shell_quote(wf_buf *out, const char *word)
{
    if (!needs_quotes(word)) {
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

const char *wf_lower_ascii(wf_arena *arena, wf_span text)
{
    char *copy = (char *)wf_strndup(arena, text.ptr, text.len);
    for (char *c = copy; *c; c++) {
        if (wf_is_letter(*c))
            *c |= 0x20;
    }
    return copy;
}

const char *wf_percent_decode(wf_arena *arena, wf_span text)
{
    WF_AUTO_BUF wf_buf plain = {0};
    for (size_t i = 0; i < text.len; i++) {
        uint64_t byte;
        if (text.ptr[i] == '%' && i + 2 < text.len &&
            wf_parse_digits((wf_span){text.ptr + i + 1, 2}, 16, &byte)) {
            wf_buf_putc(&plain, (char)byte);
            i += 2;
        } else {
            wf_buf_putc(&plain, text.ptr[i]);
        }
    }
    return wf_buf_keep(&plain, arena);
}
