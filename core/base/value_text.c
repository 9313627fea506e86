/* The parts of value.h that turn values into text. */
#include "base/value.h"

const char *wf_key_hint(wf_arena *arena, const wf_value *object, const char *name)
{
    enum { MOST_KEYS = 1000 }; /* there may be as many misspelt names as keys */
    if (wf_value_count(object) > MOST_KEYS)
        return "";
    wf_nearest nearest = {.name = name};
    WF_EACH(entry, object) {
        if (entry->key)
            wf_nearest_offer(&nearest, entry->key);
    }
    return wf_nearest_hint(&nearest, arena);
}

const char *wf_to_text(wf_arena *arena, const wf_value *value)
{
    char number[WF_NUMBER_SIZE];
    switch (wf_kind_of(value)) {
    case WF_BOOL:
        return value->boolean ? "true" : "false";
    case WF_NUMBER:
        return wf_strdup(arena, wf_number_text(number, value->number, 15));
    case WF_ARRAY:
        return "Array";
    case WF_OBJECT:
        return "Object";
    default:
        return wf_value_text(value);
    }
}

const wf_value *wf_stringify(wf_arena *arena, const wf_value *value)
{
    if (wf_kind_of(value) == WF_STRING)
        return value;
    return wf_string(arena, wf_to_text(arena, value));
}

const char **wf_string_list(wf_arena *arena, const wf_value *array)
{
    size_t count = wf_value_count(array);
    const char **list = WF_NEW_ARRAY(arena, const char *, count + 1);
    for (size_t i = 0; list && i < count; i++)
        list[i] = wf_to_text(arena, wf_value_at(array, i));
    return list;
}

const char *wf_as_typed(wf_arena *arena, const wf_value *scalar)
{
    bool has_spelling = wf_kind_of(scalar) == WF_NUMBER || wf_kind_of(scalar) == WF_BOOL;
    if (has_spelling && scalar->written)
        return scalar->written;
    return wf_to_text(arena, scalar);
}

const char *wf_join_lines(wf_arena *arena, const wf_value *value)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_buf_puts(&text, wf_value_text(value));
    WF_EACH(line, value)
        wf_buf_printf(&text, "%s%s", text.len ? "\n" : "", wf_value_text(line->value));
    return wf_buf_keep(&text, arena);
}

const char *wf_key_list(wf_arena *arena, const wf_value *object)
{
    enum { ENOUGH = 600 }; /* an error's message has room for 1,024 bytes */
    WF_AUTO_BUF wf_buf list = {0};
    size_t count = wf_value_count(object);
    size_t listed = 0;
    for (; listed < count && list.len < ENOUGH; listed++) {
        if (listed)
            wf_buf_puts(&list, ", ");
        wf_buf_puts(&list, wf_excerpt(arena, wf_span_of(wf_value_key(object, listed)), 120));
    }
    if (listed < count)
        wf_buf_printf(&list, " and %zu more", count - listed);
    return count ? wf_buf_keep(&list, arena) : "none";
}
