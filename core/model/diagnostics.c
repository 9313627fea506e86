#include "model/diagnostics.h"

#include "expr/template.h"

#include <stdlib.h>

#undef wf_diagnose
#undef wf_diagnose_warning

enum { MAX_LISTED = 200 };

wf_pos wf_pos_of(const wf_value *value)
{
    return value ? value->pos : (wf_pos){0};
}

wf_pos wf_key_pos(const wf_entry *entry)
{
    return wf_pos_of(entry->written_key ? entry->written_key : entry->value);
}

wf_pos wf_diagnostic_pos(const wf_value *diagnostic)
{
    return (wf_pos){.file = wf_get_text(diagnostic, "file"),
                    .line = (int)wf_number_at(diagnostic, "line"),
                    .column = (int)wf_number_at(diagnostic, "column")};
}

static const char *file_of(wf_pos pos)
{
    return pos.file ? pos.file : "";
}

static int compare_positions(wf_pos a, wf_pos b)
{
    int order = strcmp(file_of(a), file_of(b));
    if (order)
        return order;
    if (a.line != b.line)
        return a.line - b.line;
    return a.column - b.column;
}

WF_PRINTF(4, 0)
static void add(wf_diagnostics *diagnostics, const char *severity, wf_pos pos, const char *format,
                va_list args)
{
    wf_arena *arena = diagnostics->arena;
    bool is_first_error = !diagnostics->errors && wf_streq(severity, "error");
    if (wf_value_count(diagnostics->list) >= MAX_LISTED && !is_first_error)
        return;
    const char *message = wf_vformat(arena, format, args);
    WF_EACH(known, diagnostics->list) {
        if (!compare_positions(wf_diagnostic_pos(known->value), pos) &&
            wf_streq(wf_text_at(known->value, "message"), message))
            return;
    }
    wf_value *diagnostic = wf_object(arena);
    wf_set_text(arena, diagnostic, "file", pos.file);
    wf_set_number(arena, diagnostic, "line", pos.line);
    wf_set_number(arena, diagnostic, "column", pos.column);
    wf_set_text(arena, diagnostic, "severity", severity);
    wf_set_text(arena, diagnostic, "message", message);
    if (!diagnostics->list)
        diagnostics->list = wf_array(arena);
    wf_push(arena, diagnostics->list, diagnostic);
}

void wf_diagnose(wf_diagnostics *diagnostics, wf_pos pos, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add(diagnostics, "error", pos, format, args);
    va_end(args);
    diagnostics->errors++;
}

void wf_diagnose_warning(wf_diagnostics *diagnostics, wf_pos pos, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add(diagnostics, "warning", pos, format, args);
    va_end(args);
    diagnostics->warnings++;
}

void wf_diagnose_refusal(wf_diagnostics *diagnostics, wf_pos pos, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *message = wf_vformat(diagnostics->arena, format, args);
    va_end(args);
    wf_diagnose_warning(diagnostics, pos, "%s", message);
    bool is_lua = pos.file && wf_ends_with(pos.file, ".lua"); /* which GitHub never reads */
    if (!diagnostics->refusal && !is_lua)
        diagnostics->refusal =
            wf_format(diagnostics->arena, "%s: %s", wf_pos_text(diagnostics->arena, pos), message);
}

static int by_position(const void *a, const void *b)
{
    const wf_value *left = ((const wf_entry *)a)->value;
    const wf_value *right = ((const wf_entry *)b)->value;
    int order = compare_positions(wf_diagnostic_pos(left), wf_diagnostic_pos(right));
    if (order)
        return order;
    return strcmp(wf_text_at(left, "message"), wf_text_at(right, "message"));
}

void wf_diagnostics_sort(wf_diagnostics *diagnostics)
{
    if (wf_value_count(diagnostics->list) > 1)
        qsort(diagnostics->list->entries, diagnostics->list->count, sizeof(wf_entry), by_position);
}

int wf_diagnostics_check(const wf_diagnostics *diagnostics, wf_error *err)
{
    WF_TRY(wf_arena_check(diagnostics->arena, err));
    if (!diagnostics->errors)
        return WF_OK;
    WF_AUTO_BUF wf_buf text = {0};
    WF_EACH(diagnostic, diagnostics->list) {
        if (wf_streq(wf_text_at(diagnostic->value, "severity"), "error"))
            wf_buf_printf(&text, "%s%s: %s", text.len ? "\n" : "",
                          wf_pos_text(diagnostics->arena, wf_diagnostic_pos(diagnostic->value)),
                          wf_text_at(diagnostic->value, "message"));
    }
    return wf_fail(err, WF_EINVAL, "%s", wf_buf_text(&text));
}
