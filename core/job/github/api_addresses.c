#include "job/github/api_addresses.h"

bool wf_is_plain_target(const char *target, const char *decoded_path)
{
    if (strstr(target, "%00") || strchr(target, '#'))
        return false;
    for (wf_span rest = wf_span_of(decoded_path), part; wf_split(&rest, '/', &part);) {
        if (wf_span_is(part, ".") || wf_span_is(part, ".."))
            return false;
    }
    return true;
}

/* Says whether the JSON before a string's text ends in a key that GitHub keeps addresses under. */
static bool follows_address_key(wf_span before)
{
    static const char *const keys[] = {"url\":", "\"href\":", "\"self\":", "\"git\":"};
    if (!before.len || before.ptr[before.len - 1] != '"')
        return false;
    before.len--;
    if (before.len && before.ptr[before.len - 1] == ' ')
        before.len--;
    for (size_t i = 0; i < WF_COUNT(keys); i++) {
        size_t length = strlen(keys[i]);
        if (before.len >= length && memcmp(before.ptr + before.len - length, keys[i], length) == 0)
            return true;
    }
    return false;
}

static bool starts_link(wf_span before)
{
    return !before.len || before.ptr[before.len - 1] == '<';
}

/* Replaces `from` with `to` before a slash, wherever `is_address` holds for the text before it. */
static wf_span rebase(wf_arena *arena, wf_span text, const char *from, const char *to,
                      bool (*is_address)(wf_span))
{
    WF_AUTO_BUF wf_buf out = {0};
    const char *wanted = wf_format(arena, "%s/", from);
    size_t length = strlen(from);
    size_t done = 0;
    while (length && *wanted) {
        const char *found = memmem(text.ptr + done, text.len - done, wanted, length + 1);
        if (!found)
            break;
        size_t start = (size_t)(found - text.ptr);
        wf_buf_add(&out, text.ptr + done, start - done);
        wf_buf_puts(&out, is_address((wf_span){text.ptr, start}) ? to : from);
        done = start + length;
    }
    if (!done)
        return text;
    wf_buf_add(&out, text.ptr + done, text.len - done);
    return wf_value_span(wf_string_from(arena, &out));
}

wf_span wf_rebase_json(wf_arena *arena, wf_span json, const char *from, const char *to)
{
    return rebase(arena, json, from, to, follows_address_key);
}

static bool is_address_below(const wf_entry *entry, const char *from)
{
    const char *text = wf_value_text(entry->value);
    return wf_starts_with(text, from) && text[strlen(from)] == '/' && entry->key &&
           (wf_ends_with(entry->key, "url") || wf_word_in(entry->key, "href self git"));
}

const wf_value *wf_rebase_value(wf_arena *arena, const wf_value *value, const char *from, const char *to)
{
    wf_value *copy = NULL;
    WF_EACH(entry, value) {
        const wf_value *inner;
        if (is_address_below(entry, from))
            inner = wf_string(arena, wf_format(arena, "%s%s", to, entry->value->text + strlen(from)));
        else
            inner = wf_rebase_value(arena, entry->value, from, to);
        if (inner != entry->value && !copy) {
            copy = value->kind == WF_ARRAY ? wf_array(arena) : wf_object_clone(arena, value);
            if (value->kind == WF_ARRAY)
                wf_extend(arena, copy, value);
        }
        if (copy && copy->count == value->count) /* unless memory has run out */
            copy->entries[entry - value->entries].value = inner;
    }
    return copy ? copy : value;
}

const char *wf_rebase_links(wf_arena *arena, const char *header, const char *from, const char *to)
{
    return rebase(arena, wf_span_of(header), from, to, starts_link).ptr;
}
