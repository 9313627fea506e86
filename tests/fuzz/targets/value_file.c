/* Value files: what is read can be written and read again, the encoding makes no difference, and an error
 * names its line. */
#include "tests/fuzz/fuzz.h"

#include "options/value_file.h"

/* NULL if it is refused. */
static const wf_value *read_file(wf_arena *arena, const char *name, wf_span content)
{
    wf_value *values = wf_map(arena);
    wf_error err = {0};
    if (fuzz_accepted(wf_read_value_file(values, arena, fuzz_write(arena, name, content), name, &err), &err))
        return values;
    EXPECT(wf_starts_with(err.message, name), "no place in: %s", err.message);
    return NULL;
}

static const wf_value *parse(wf_arena *arena, wf_span text)
{
    wf_value *values = wf_map(arena);
    wf_error err = {0};
    return fuzz_accepted(wf_parse_value_file(values, arena, "", fuzz_exact_copy(arena, text), &err), &err)
               ? values
               : NULL;
}

static void write_quoted(wf_buf *out, wf_span text)
{
    wf_buf_puts(out, "=\"");
    for (const char *c = text.ptr; c < text.ptr + text.len; c++) {
        wf_buf_puts(out, *c == '"' || *c == '\\' || *c == '\r' ? "\\" : "");
        wf_buf_putc(out, (char)(*c == '\r' ? 'r' : *c));
    }
    wf_buf_putc(out, '"');
}

static void check_round_trip(wf_arena *arena, const wf_value *values)
{
    WF_AUTO_BUF wf_buf text = {0};
    WF_EACH(entry, values) {
        wf_buf_printf(&text, "export %s", entry->key);
        if (entry->value)
            write_quoted(&text, wf_value_span(entry->value));
        wf_buf_puts(&text, " # a comment\n");
    }
    const wf_value *again = parse(arena, (wf_span){wf_buf_text(&text), text.len});
    EXPECT(fuzz_same_value(values, again), "%s became %s", fuzz_show(arena, values), fuzz_show(arena, again));
}

static void add_unit(wf_buf *out, uint32_t unit, bool big_endian)
{
    wf_buf_putc(out, (char)(big_endian ? unit >> 8 : unit));
    wf_buf_putc(out, (char)(big_endian ? unit : unit >> 8));
}

/* Gives false unless the text is UTF-8, without a byte order mark or a NUL. */
static bool write_utf16(wf_buf *out, wf_span text, bool big_endian)
{
    add_unit(out, 0xfeff, big_endian);
    for (size_t at = 0, size; at < text.len; at += size) {
        uint32_t code = 0;
        if (!(size = wf_utf8_decode((wf_span){text.ptr + at, text.len - at}, &code)) || !code ||
            code == 0xfeff)
            return false;
        if (code > 0xffff)
            add_unit(out, 0xd800 | (code - 0x10000) >> 10, big_endian);
        add_unit(out, code > 0xffff ? 0xdc00 | (code & 0x3ff) : code, big_endian);
    }
    return true;
}

void fuzz_one(wf_arena *arena, wf_span input)
{
    const wf_value *values = parse(arena, input);
    if (values)
        check_round_trip(arena, values);
    wf_value *as_one = wf_map(arena);
    wf_set(arena, as_one, "NAME", wf_string_copy(arena, input));
    check_round_trip(arena, as_one);

    const char *name = input.len & 1 ? "values.yml" : "values";
    const wf_value *from_file = read_file(arena, name, input);
    WF_AUTO_BUF wf_buf wide = {0};
    if (write_utf16(&wide, input, input.len & 2))
        EXPECT(fuzz_same_value(from_file, read_file(arena, name, (wf_span){wide.ptr, wide.len})),
               "UTF-16 changes %s", fuzz_show(arena, from_file));
}
