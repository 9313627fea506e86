#include "options/value_file.h"

#include "base/file.h"
#include "model/yaml/reader.h"

typedef struct reader {
    const char *at, *end, *label;
    int line;
    wf_error *err;
} reader;

/* Unicode's spaces beyond ASCII, and the characters without width that come along with pasted text. */
static bool is_unseen(uint32_t code)
{
    return code == 0xA0 || code == 0xAD || code == 0x1680 || (code >= 0x2000 && code <= 0x200F) ||
           (code >= 0x2028 && code <= 0x202F) || code == 0x205F || code == 0x2060 || code == 0x3000 ||
           code == 0xFEFF;
}

int wf_check_stray_spaces(wf_span name, wf_error *err)
{
    int shown = (int)WF_MIN(name.len, (size_t)100);
    if (wf_trim(name).len != name.len)
        return wf_fail(err, WF_EINVAL, "the name '%.*s' starts or ends with a space", shown, name.ptr);
    for (size_t at = 0; at < name.len; at++) {
        uint32_t code = 0;
        if (wf_utf8_decode((wf_span){name.ptr + at, name.len - at}, &code) && is_unseen(code))
            return wf_fail(err, WF_EINVAL, "the name '%.*s' holds %s (U+%04X)", shown, name.ptr,
                           code == 0xA0 ? "a no-break space" : "a space or mark that cannot be seen",
                           (unsigned)code);
    }
    return WF_OK;
}

static bool at_any(const reader *r, const char *set)
{
    return r->at < r->end && *r->at && strchr(set, *r->at);
}

static void skip_blanks(reader *r)
{
    while (at_any(r, " \t\r"))
        r->at++;
}

static wf_span take_until(reader *r, const char *stops)
{
    const char *start = r->at;
    while (r->at < r->end && !at_any(r, stops))
        r->at++;
    return (wf_span){start, (size_t)(r->at - start)};
}

static int refuse(const reader *r, int line, const char *cause)
{
    return wf_fail(r->err, WF_EINVAL, "%s:%d: %s", r->label, line, cause);
}

static int read_quoted(reader *r, wf_buf *value)
{
    static const char letters[] = "nrt\"\\$", meanings[] = "\n\r\t\"\\$";
    int first_line = r->line;
    char quote = *r->at++;
    for (; r->at < r->end && *r->at != quote; r->at++) {
        bool more = r->at + 1 < r->end;
        const char *letter =
            quote == '"' && *r->at == '\\' && more && r->at[1] ? strchr(letters, r->at[1]) : NULL;
        r->line += *r->at == '\n';
        if (letter)
            wf_buf_putc(value, meanings[letter - letters]);
        else if (*r->at != '\r' || !more || r->at[1] != '\n')
            wf_buf_putc(value, *r->at);
        r->at += letter != NULL;
    }
    if (r->at == r->end)
        return refuse(r, first_line, "a quote is not closed");
    r->at++;
    skip_blanks(r);
    return r->at == r->end || at_any(r, "\n#") ? WF_OK
                                               : refuse(r, r->line, "there is text after the closing quote");
}

static void read_bare(reader *r, wf_buf *value)
{
    wf_span text = take_until(r, "\n");
    size_t length = 0;
    while (length < text.len && (text.ptr[length] != '#' || !wf_is_space((text.ptr + length)[-1])))
        length++;
    text = wf_trim((wf_span){text.ptr, length});
    wf_buf_add(value, text.ptr, text.len);
}

static int read_assignment(reader *r, wf_value *into, wf_arena *arena)
{
    wf_span name = take_until(r, "=: \t\r\n");
    skip_blanks(r);
    if (wf_span_is(name, "export") && r->at < r->end && !at_any(r, "=:\n")) {
        name = take_until(r, "=: \t\r\n");
        skip_blanks(r);
    }
    bool assigns = at_any(r, "=:");
    if (!name.len || memchr(name.ptr, '\0', name.len) || at_any(&(reader){name.ptr, r->end}, "'\"") ||
        (!assigns && r->at < r->end && !at_any(r, "\n#")))
        return refuse(r, r->line, "expected NAME=VALUE");
    if (assigns && wf_check_stray_spaces(name, r->err) < 0)
        return wf_wrap(r->err, "%s:%d", r->label, r->line);
    WF_AUTO_BUF wf_buf value = {0};
    r->at += assigns;
    skip_blanks(r);
    if (at_any(r, "'\""))
        WF_TRY(read_quoted(r, &value));
    else if (assigns)
        read_bare(r, &value);
    wf_set(arena, into, wf_strndup(arena, name.ptr, name.len),
           assigns ? wf_string_from(arena, &value) : NULL);
    return WF_OK;
}

int wf_parse_value_file(wf_value *into, wf_arena *arena, const char *label, wf_span text, wf_error *err)
{
    for (reader r = {text.ptr, text.ptr + text.len, label, 1, err}; r.at < r.end; r.line++) {
        skip_blanks(&r);
        if (r.at < r.end && !at_any(&r, "\n#"))
            WF_TRY(read_assignment(&r, into, arena));
        take_until(&r, "\n");
        r.at += r.at < r.end;
    }
    return wf_arena_check(arena, err);
}

static int read_yaml(wf_value *into, wf_arena *arena, const char *label, wf_span text, wf_error *err)
{
    wf_diagnostics diagnostics = {arena};
    const wf_value *document = wf_yaml_read(&diagnostics, label, text);
    if (wf_kind_of(document) != WF_NULL && document->kind != WF_OBJECT)
        wf_diagnose(&diagnostics, document->pos, "expected a mapping of names to values");
    WF_EACH(entry, diagnostics.errors ? NULL : document) {
        if (entry->key && wf_check_stray_spaces(wf_span_of(entry->key), err) < 0)
            wf_diagnose(&diagnostics, wf_key_pos(entry), "%s", err->message);
        else if (wf_kind_of(entry->value) == WF_STRING)
            wf_set(arena, into, entry->key, entry->value);
        else if (wf_is_scalar(entry->value))
            wf_set_text(arena, into, entry->key, wf_as_typed(arena, entry->value));
        else
            wf_diagnose(&diagnostics, wf_key_pos(entry), "the value of '%s' must be a string", entry->key);
    }
    return wf_diagnostics_check(&diagnostics, err);
}

int wf_parse_value_text(wf_value *into, wf_arena *arena, const char *path, const char *label, wf_buf *bytes,
                        wf_error *err)
{
    if (wf_decode_text(bytes, err) < 0)
        return wf_wrap(err, "%s", label);
    wf_span text = {wf_buf_text(bytes), bytes->len};
    /* With no LF at all, lines end in CR. */
    for (size_t i = memchr(text.ptr, '\n', text.len) ? 0 : text.len; i--;)
        if (bytes->ptr[i] == '\r')
            bytes->ptr[i] = '\n';
    return (wf_ends_with(path, ".yml") || wf_ends_with(path, ".yaml") ? read_yaml : wf_parse_value_file)(
        into, arena, label, text, err);
}

int wf_read_value_file(wf_value *into, wf_arena *arena, const char *path, const char *label, wf_error *err)
{
    WF_AUTO_BUF wf_buf bytes = {0};
    WF_TRY(wf_read_file(&bytes, path, WF_MAX_FILE_SIZE, err));
    return wf_parse_value_text(into, arena, path, label, &bytes, err);
}
