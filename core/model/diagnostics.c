#include "model/diagnostics.h"

#include "expr/template.h"

#include <stdlib.h>

#undef wf_fault
#undef wf_fault_warn

enum { MAX_FAULTS = 200 };

wf_pos wf_pos_of(const wf_value *value)
{
    return value ? value->pos : (wf_pos){0};
}

wf_pos wf_key_pos(const wf_entry *entry)
{
    return wf_pos_of(entry->key_node ? entry->key_node : entry->value);
}

wf_pos wf_fault_pos(const wf_value *fault)
{
    return (wf_pos){wf_get_text(fault, "file"), (int)wf_number_at(fault, "line"),
                    (int)wf_number_at(fault, "column")};
}

static int compare_positions(wf_pos a, wf_pos b)
{
    int order = strcmp(a.file ? a.file : "", b.file ? b.file : "");
    return order ? order : a.line != b.line ? a.line - b.line : a.column - b.column;
}

WF_PRINTF(4, 0)
static void add(wf_faults *faults, const char *severity, wf_pos pos, const char *format, va_list args)
{
    wf_arena *arena = faults->arena;
    if (wf_value_count(faults->list) >= MAX_FAULTS && (faults->errors || !wf_streq(severity, "error")))
        return;
    const char *message = wf_vformat(arena, format, args);
    WF_EACH(known, faults->list) {
        if (!compare_positions(wf_fault_pos(known->value), pos) &&
            wf_streq(wf_text_at(known->value, "message"), message))
            return;
    }
    wf_value *fault = wf_object(arena);
    wf_set_text(arena, fault, "file", pos.file);
    wf_set_number(arena, fault, "line", pos.line);
    wf_set_number(arena, fault, "column", pos.column);
    wf_set_text(arena, fault, "severity", severity);
    wf_set_text(arena, fault, "message", message);
    if (!faults->list)
        faults->list = wf_array(arena);
    wf_push(arena, faults->list, fault);
}

void wf_fault(wf_faults *faults, wf_pos pos, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add(faults, "error", pos, format, args);
    va_end(args);
    faults->errors++;
}

void wf_fault_warn(wf_faults *faults, wf_pos pos, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add(faults, "warning", pos, format, args);
    va_end(args);
    faults->warnings++;
}

void wf_fault_refused(wf_faults *faults, wf_pos pos, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *message = wf_vformat(faults->arena, format, args);
    va_end(args);
    wf_fault_warn(faults, pos, "%s", message);
    bool is_lua = pos.file && wf_ends_with(pos.file, ".lua"); /* which GitHub never reads */
    if (!faults->refusal && !is_lua)
        faults->refusal = wf_format(faults->arena, "%s: %s", wf_pos_text(faults->arena, pos), message);
}

static int by_position(const void *a, const void *b)
{
    const wf_value *left = ((const wf_entry *)a)->value, *right = ((const wf_entry *)b)->value;
    int order = compare_positions(wf_fault_pos(left), wf_fault_pos(right));
    return order ? order : strcmp(wf_text_at(left, "message"), wf_text_at(right, "message"));
}

void wf_faults_sort(wf_faults *faults)
{
    if (wf_value_count(faults->list) > 1)
        qsort(faults->list->entries, faults->list->count, sizeof(wf_entry), by_position);
}

int wf_faults_check(const wf_faults *faults, wf_error *err)
{
    WF_TRY(wf_arena_check(faults->arena, err));
    if (!faults->errors)
        return WF_OK;
    WF_AUTO_BUF wf_buf text = {0};
    WF_EACH(fault, faults->list) {
        if (wf_streq(wf_text_at(fault->value, "severity"), "error"))
            wf_buf_printf(&text, "%s%s: %s", text.len ? "\n" : "",
                          wf_pos_text(faults->arena, wf_fault_pos(fault->value)),
                          wf_text_at(fault->value, "message"));
    }
    return wf_fail(err, WF_EINVAL, "%s", wf_buf_text(&text));
}
