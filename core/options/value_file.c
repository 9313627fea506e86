#include "options/value_file.h"

#include "base/file.h"
#include "model/yaml/reader.h"

/* A position in the text of a value file. */
typedef struct line_reader {
    const char *at, *end;
    const char *label;
    int line;
    wf_error *err;
} line_reader;

/* Tells whether a character is one of Unicode's spaces beyond ASCII, or one without width that comes along
 * with pasted text. */
static bool is_invisible(uint32_t code)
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
        if (wf_utf8_decode((wf_span){name.ptr + at, name.len - at}, &code) && is_invisible(code))
            return wf_fail(err, WF_EINVAL, "the name '%.*s' holds %s (U+%04X)", shown, name.ptr,
                           code == 0xA0 ? "a no-break space" : "a space or mark that cannot be seen",
                           (unsigned)code);
    }
    return WF_OK;
}

/* Tells whether the next character is in `set`. */
static bool at_any(const line_reader *reader, const char *set)
{
    return reader->at < reader->end && *reader->at && strchr(set, *reader->at);
}

static void skip_blanks(line_reader *reader)
{
    while (at_any(reader, " \t\r"))
        reader->at++;
}

static wf_span take_until(line_reader *reader, const char *stops)
{
    const char *start = reader->at;
    while (reader->at < reader->end && !at_any(reader, stops))
        reader->at++;
    return (wf_span){start, (size_t)(reader->at - start)};
}

static int refuse(const line_reader *reader, int line, const char *cause)
{
    return wf_fail(reader->err, WF_EINVAL, "%s:%d: %s", reader->label, line, cause);
}

/* Tells whether only a comment, or nothing, is left of the line. */
static bool at_end_of_line(const line_reader *reader)
{
    return reader->at == reader->end || at_any(reader, "\n#");
}

/* Gives the character after the next one, or NUL at the end. */
static char peek_second(const line_reader *reader)
{
    if (reader->at + 1 < reader->end)
        return reader->at[1];
    return '\0';
}

/* Reads an escape such as \n into `value`, if one is next. */
static bool take_escape(line_reader *reader, wf_buf *value)
{
    static const char letters[] = "nrt\"\\$";
    static const char meanings[] = "\n\r\t\"\\$";
    if (*reader->at != '\\' || !peek_second(reader))
        return false;
    const char *letter = strchr(letters, peek_second(reader));
    if (!letter)
        return false;
    wf_buf_putc(value, meanings[letter - letters]);
    reader->at += 2;
    return true;
}

/* Reads a value in quotes, which may span lines. Only double quotes have escapes. */
static int read_quoted(line_reader *reader, wf_buf *value)
{
    int first_line = reader->line;
    char quote = *reader->at++;
    while (reader->at < reader->end && *reader->at != quote) {
        if (quote == '"' && take_escape(reader, value))
            continue;
        if (*reader->at == '\n')
            reader->line++;
        bool starts_crlf = *reader->at == '\r' && peek_second(reader) == '\n';
        if (!starts_crlf)
            wf_buf_putc(value, *reader->at);
        reader->at++;
    }
    if (reader->at == reader->end)
        return refuse(reader, first_line, "a quote is not closed");
    reader->at++;
    skip_blanks(reader);
    if (!at_end_of_line(reader))
        return refuse(reader, reader->line, "there is text after the closing quote");
    return WF_OK;
}

/* Reads a value without quotes. A `#` after a space starts a comment. */
static void read_bare(line_reader *reader, wf_buf *value)
{
    wf_span text = take_until(reader, "\n");
    size_t length = 0;
    while (length < text.len && (text.ptr[length] != '#' || !wf_is_space((text.ptr + length)[-1])))
        length++;
    text = wf_trim((wf_span){text.ptr, length});
    wf_buf_add(value, text.ptr, text.len);
}

static bool is_name(wf_span name)
{
    return name.len && !memchr(name.ptr, '\0', name.len) && *name.ptr != '\'' && *name.ptr != '"';
}

static int read_assignment(line_reader *reader, wf_value *into, wf_arena *arena)
{
    wf_span name = take_until(reader, "=: \t\r\n");
    skip_blanks(reader);
    if (wf_span_is(name, "export") && reader->at < reader->end && !at_any(reader, "=:\n")) {
        name = take_until(reader, "=: \t\r\n");
        skip_blanks(reader);
    }
    bool assigns = at_any(reader, "=:");
    if (!is_name(name) || (!assigns && !at_end_of_line(reader)))
        return refuse(reader, reader->line, "expected NAME=VALUE");
    if (assigns && wf_check_stray_spaces(name, reader->err) < 0)
        return wf_wrap(reader->err, "%s:%d", reader->label, reader->line);
    WF_AUTO_BUF wf_buf value = {0};
    if (assigns)
        reader->at++;
    skip_blanks(reader);
    if (at_any(reader, "'\""))
        WF_TRY(read_quoted(reader, &value));
    else if (assigns)
        read_bare(reader, &value);
    wf_set(arena, into, wf_strndup(arena, name.ptr, name.len),
           assigns ? wf_string_from(arena, &value) : NULL);
    return WF_OK;
}

int wf_parse_value_file(wf_value *into, wf_arena *arena, const char *label, wf_span text, wf_error *err)
{
    line_reader reader = {.at = text.ptr, .end = text.ptr + text.len, .label = label, .line = 1, .err = err};
    for (; reader.at < reader.end; reader.line++) {
        skip_blanks(&reader);
        if (!at_end_of_line(&reader))
            WF_TRY(read_assignment(&reader, into, arena));
        take_until(&reader, "\n");
        if (reader.at < reader.end)
            reader.at++;
    }
    return wf_arena_check(arena, err);
}

static int read_yaml(wf_value *into, wf_arena *arena, const char *label, wf_span text, wf_error *err)
{
    wf_diagnostics diagnostics = {.arena = arena};
    const wf_value *document = wf_yaml_read(&diagnostics, label, text);
    if (wf_kind_of(document) != WF_NULL && document->kind != WF_OBJECT)
        wf_diagnose(&diagnostics, document->pos, "expected a mapping of names to values");
    if (diagnostics.errors)
        return wf_diagnostics_check(&diagnostics, err);
    WF_EACH(entry, document) {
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
    if (!memchr(text.ptr, '\n', text.len)) {
        for (size_t i = 0; i < text.len; i++)
            if (bytes->ptr[i] == '\r')
                bytes->ptr[i] = '\n';
    }
    if (wf_ends_with(path, ".yml") || wf_ends_with(path, ".yaml"))
        return read_yaml(into, arena, label, text, err);
    return wf_parse_value_file(into, arena, label, text, err);
}

int wf_read_value_file(wf_value *into, wf_arena *arena, const char *path, const char *label, wf_error *err)
{
    WF_AUTO_BUF wf_buf bytes = {0};
    WF_TRY(wf_read_file(&bytes, path, WF_MAX_FILE_SIZE, err));
    return wf_parse_value_text(into, arena, path, label, &bytes, err);
}
