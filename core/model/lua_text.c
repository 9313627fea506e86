#include "model/lua_text.h"

enum { WIDTH = 110, INDENT = 2 };

bool wf_is_lua_name(const char *text)
{
    return wf_is_identifier(wf_span_of(text)) && !strchr(text, '-') &&
           !wf_word_in(text,
                       "and break do else elseif end false for function goto if in local nil not or repeat "
                       "return then true until while");
}

wf_code *wf_code_raw(wf_arena *arena, const char *text)
{
    wf_code *code = WF_NEW(arena, wf_code);
    if (code)
        code->text = text;
    return code;
}

/* Returns the length of a control character that a terminal would act on, in its 7-bit or 8-bit form;
 * or 0. */
static int control_length(const char *text)
{
    const unsigned char *c = (const unsigned char *)text;
    if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0)
        return 2;
    if ((*c < ' ' && *c != '\n' && *c != '\t') || *c == 0x7f)
        return 1;
    return 0;
}

static bool has_control(const char *text)
{
    while (*text && !control_length(text))
        text++;
    return *text;
}

static const char *quote(wf_arena *arena, const char *text)
{
    WF_AUTO_BUF wf_buf out = {0};
    char mark = strchr(text, '"') && !strchr(text, '\'') ? '\'' : '"';
    wf_buf_putc(&out, mark);
    for (const char *c = text; *c; c++) {
        if (*c == '\n')
            wf_buf_puts(&out, "\\n");
        else if (*c == '\t')
            wf_buf_puts(&out, "\\t");
        else if (*c == mark || *c == '\\')
            wf_buf_printf(&out, "\\%c", *c);
        else if (control_length(c) == 2)
            wf_buf_printf(&out, "\\u{%x}", (unsigned char)*++c);
        else if (control_length(c))
            wf_buf_printf(&out, "\\%03d", *c);
        else
            wf_buf_putc(&out, *c);
    }
    wf_buf_putc(&out, mark);
    return wf_buf_keep(&out, arena);
}

wf_code *wf_code_string(wf_arena *arena, const char *text)
{
    const char *newline = strchr(text, '\n');
    if (!newline || !newline[1] || has_control(text))
        return wf_code_raw(arena, quote(arena, text));
    /* Text of several lines keeps its own indentation: it may be Python, or hold a here-document. */
    const char *level = "";
    const char *ending = wf_format(arena, "%s]", text);
    while (!arena->failed && strstr(ending, wf_format(arena, "]%s]", level)))
        level = wf_format(arena, "%s=", level);
    return wf_code_raw(arena, wf_format(arena, "[%s[\n%s]%s]", level, text, level));
}

wf_code *wf_code_table(wf_arena *arena, const char *before, const char *after)
{
    wf_code *code = wf_code_raw(arena, before);
    if (code) {
        code->after = after;
        code->is_table = true;
    }
    return code;
}

void wf_code_add(wf_code *table, const char *key, wf_code *value)
{
    if (!table || !value)
        return;
    value->key = key;
    if (table->last)
        table->last->next = value;
    else
        table->first = value;
    table->last = value;
}

static void write_start(wf_buf *out, wf_arena *arena, const wf_code *code)
{
    if (code->key && wf_is_lua_name(code->key))
        wf_buf_printf(out, "%s = ", code->key);
    else if (code->key)
        wf_buf_printf(out, "[%s] = ", quote(arena, code->key));
    wf_buf_puts(out, code->text);
}

/* Writes a piece on one line. Gives up, returning false, once the text is past `limit` or has a
 * line break. */
static bool write_flat(wf_buf *out, wf_arena *arena, const wf_code *code, size_t limit)
{
    write_start(out, arena, code);
    if (!code->is_table)
        return out->len <= limit && !strchr(code->text, '\n');
    wf_buf_puts(out, code->first ? "{ " : "{");
    for (const wf_code *item = code->first; item; item = item->next) {
        if (!write_flat(out, arena, item, limit))
            return false;
        wf_buf_puts(out, item->next ? ", " : " ");
    }
    wf_buf_printf(out, "}%s", code->after);
    return out->len <= limit;
}

/* Writes a piece on one line if it fits, and otherwise each item of its table on a line of its own. */
static void write_at(wf_buf *out, wf_arena *arena, const wf_code *code, size_t indent)
{
    size_t start = out->len;
    bool is_step_list = wf_streq(code->key, "steps") && code->first && code->first->next;
    if (!is_step_list) {
        bool fits = write_flat(out, arena, code, start + WIDTH - WF_MIN(indent, (size_t)WIDTH));
        if (fits || !code->is_table)
            return;
    }
    wf_buf_resize(out, start);
    write_start(out, arena, code);
    wf_buf_puts(out, "{\n");
    for (const wf_code *item = code->first; item; item = item->next) {
        wf_buf_repeat(out, ' ', indent + INDENT);
        write_at(out, arena, item, indent + INDENT);
        wf_buf_puts(out, ",\n");
    }
    wf_buf_repeat(out, ' ', indent);
    wf_buf_printf(out, "}%s", code->after);
}

void wf_code_write(wf_buf *out, wf_arena *arena, const wf_code *code)
{
    if (code)
        write_at(out, arena, code, 0);
}
