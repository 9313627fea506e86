/* Writes JSON. */
#include "base/file.h"
#include "base/json.h"

#include <math.h>

static bool is_escaped(unsigned char byte)
{
    return byte < 0x20 || byte == '"' || byte == '\\';
}

/* Escapes the ASCII bytes that need it at the start of `text`, a block at a time. Returns how many
 * it took. */
static size_t write_escapes(wf_buf *out, wf_span text)
{
    static const char letters[128] = {
        ['\b'] = 'b', ['\f'] = 'f', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't', ['"'] = '"', ['\\'] = '\\'};
    enum { BLOCK = 256, LONGEST = 6 };
    char block[BLOCK * LONGEST];
    char *end = block;
    size_t taken = 0;
    for (; taken < WF_MIN(text.len, BLOCK) && is_escaped((unsigned char)text.ptr[taken]); taken++) {
        unsigned char byte = (unsigned char)text.ptr[taken];
        *end++ = '\\';
        if (letters[byte]) {
            *end++ = letters[byte];
        } else {
            end = mempcpy(end, byte < 0x10 ? "u000" : "u001", 4);
            *end++ = "0123456789abcdef"[byte & 0xf];
        }
    }
    wf_buf_add(out, block, (size_t)(end - block));
    return taken;
}

void wf_json_write_string(wf_buf *out, wf_span text, unsigned flags)
{
    wf_buf_putc(out, '"');
    size_t written = 0;
    for (size_t i = 0; i < text.len;) {
        unsigned char byte = (unsigned char)text.ptr[i];
        if (byte < 0x80 && !is_escaped(byte)) {
            i++;
            continue;
        }
        wf_span rest = {text.ptr + i, text.len - i};
        if (byte < 0x80) {
            wf_buf_add(out, text.ptr + written, i - written);
            i += write_escapes(out, rest);
            written = i;
            continue;
        }
        uint32_t code = 0xfffd;
        size_t size = wf_utf8_decode(rest, &code);
        bool line_break = code == 0x85 || code == 0x2028 || code == 0x2029;
        if (!line_break && (size || flags & WF_JSON_BYTES)) {
            i += WF_MAX(size, 1);
            continue;
        }
        wf_buf_add(out, text.ptr + written, i - written);
        wf_buf_printf(out, "\\u%04x", code);
        i += WF_MAX(size, 1);
        written = i;
    }
    wf_buf_add(out, text.ptr + written, text.len - written);
    wf_buf_putc(out, '"');
}

/* Writes a number with 15 digits, or with 17 if it would otherwise not read back the same. */
static void write_number(wf_buf *out, double number, unsigned flags)
{
    char text[WF_NUMBER_SIZE];
    double parsed;
    wf_number_text(text, number, 15);
    bool exact = wf_parse_decimal(wf_span_of(text), &parsed) && parsed == number;
    if (exact || flags & WF_JSON_GITHUB)
        wf_buf_puts(out, text);
    else if (isfinite(number))
        wf_buf_puts(out, wf_number_text(text, number, 17));
    else
        wf_buf_puts(out, "null");
}

static void new_line(wf_buf *out, unsigned flags, size_t depth)
{
    if (!(flags & WF_JSON_INDENT))
        return;
    wf_buf_putc(out, '\n');
    wf_buf_repeat(out, ' ', depth * 2);
}

static void write_value(wf_buf *out, const wf_value *value, unsigned flags, size_t depth, size_t enough);

static void write_collection(wf_buf *out, const wf_value *value, unsigned flags, size_t depth, size_t enough)
{
    const char *brackets = value->kind == WF_ARRAY ? "[]" : "{}";
    wf_buf_putc(out, brackets[0]);
    WF_EACH(entry, value) {
        if (entry != value->entries)
            wf_buf_putc(out, ',');
        new_line(out, flags, depth + 1);
        if (entry->key) {
            wf_json_write_string(out, wf_span_of(entry->key), flags);
            wf_buf_puts(out, flags & WF_JSON_INDENT ? ": " : ":");
        }
        write_value(out, entry->value, flags, depth + 1, enough);
        if (out->len > enough)
            return;
    }
    if (value->count)
        new_line(out, flags, depth);
    wf_buf_putc(out, brackets[1]);
}

static void write_value(wf_buf *out, const wf_value *value, unsigned flags, size_t depth, size_t enough)
{
    wf_kind kind = wf_kind_of(value);
    if (kind == WF_NULL)
        wf_buf_puts(out, "null");
    else if (kind == WF_BOOL)
        wf_buf_puts(out, value->boolean ? "true" : "false");
    else if (kind == WF_NUMBER && (flags & WF_JSON_LOSSLESS) && value->written)
        wf_buf_puts(out, value->written);
    else if (kind == WF_NUMBER)
        write_number(out, value->number, flags);
    else if (kind == WF_ARRAY || kind == WF_OBJECT)
        write_collection(out, value, flags, depth, enough);
    else
        wf_json_write_string(out, wf_value_span(value), flags);
}

void wf_json_write(wf_buf *out, const wf_value *value, unsigned flags)
{
    write_value(out, value, flags, 0, SIZE_MAX);
}

void wf_json_write_start(wf_buf *out, const wf_value *value, unsigned flags, size_t enough)
{
    write_value(out, value, flags, 0, enough);
}

const char *wf_json_text(wf_arena *arena, const wf_value *value, unsigned flags)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_json_write(&text, value, flags);
    return wf_buf_keep(&text, arena);
}

int wf_json_save(const char *path, const wf_value *value, wf_error *err)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_json_write(&text, value, WF_JSON_INDENT | WF_JSON_BYTES);
    wf_buf_putc(&text, '\n');
    WF_TRY(wf_buf_check(&text, err));
    return wf_replace_file(path, (wf_span){text.ptr, text.len}, err);
}
