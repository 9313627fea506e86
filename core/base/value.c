#include "base/value.h"

#include <math.h>
#include <stdlib.h>

/* Objects with more room than this get a hash index of twice their capacity. */
enum { LINEAR_LIMIT = 16 };

static bool is_collection(const wf_value *value)
{
    return value && (value->kind == WF_ARRAY || value->kind == WF_OBJECT);
}

static bool has_text(const wf_value *value)
{
    return value && (value->kind == WF_STRING || value->kind == WF_TEMPLATE || value->kind == WF_FUNCTION);
}

const wf_entry *wf_entries(const wf_value *collection)
{
    static const wf_entry none[1];
    if (!is_collection(collection) || !collection->entries)
        return none;
    return collection->entries;
}

const char *wf_kind_name(wf_kind kind)
{
    static const char *const names[] = {"null",   "a boolean", "a number",      "a string",
                                        "a list", "a mapping", "an expression", "a function"};
    return names[kind];
}

bool wf_is_scalar(const wf_value *value)
{
    return wf_kind_of(value) <= WF_STRING;
}

size_t wf_value_count(const wf_value *collection)
{
    return is_collection(collection) ? collection->count : 0;
}

const wf_value *wf_value_at(const wf_value *collection, size_t index)
{
    if (index >= wf_value_count(collection))
        return NULL;
    return collection->entries[index].value;
}

const char *wf_value_key(const wf_value *object, size_t index)
{
    if (index >= wf_value_count(object))
        return NULL;
    return object->entries[index].key;
}

const char *wf_value_text(const wf_value *string)
{
    return has_text(string) ? string->text : "";
}

size_t wf_value_length(const wf_value *string)
{
    return has_text(string) ? string->count : 0;
}

wf_span wf_value_span(const wf_value *string)
{
    return (wf_span){wf_value_text(string), wf_value_length(string)};
}

double wf_value_number(const wf_value *number)
{
    return wf_kind_of(number) == WF_NUMBER ? number->number : 0;
}

bool wf_value_truthy(const wf_value *value)
{
    switch (wf_kind_of(value)) {
    case WF_NULL:
        return false;
    case WF_BOOL:
        return value->boolean;
    case WF_NUMBER:
        return value->number != 0 && !isnan(value->number);
    case WF_STRING:
        return value->count > 0;
    default:
        return true;
    }
}

wf_value *wf_value_new(wf_arena *arena, wf_kind kind)
{
    wf_value *value = WF_NEW(arena, wf_value);
    if (value)
        value->kind = kind;
    return value;
}

const wf_value *wf_bool(bool value)
{
    static const wf_value both[] = {{.kind = WF_BOOL}, {.kind = WF_BOOL, .boolean = true}};
    return &both[value];
}

wf_value *wf_number(wf_arena *arena, double number)
{
    wf_value *value = wf_value_new(arena, WF_NUMBER);
    if (value)
        value->number = number;
    return value;
}

wf_value *wf_string(wf_arena *arena, const char *text)
{
    if (!text)
        return NULL;
    wf_value *value = wf_value_new(arena, WF_STRING);
    if (value) {
        value->text = text;
        value->count = strlen(text);
    }
    return value;
}

wf_value *wf_string_copy(wf_arena *arena, wf_span text)
{
    const char *copy = wf_strndup(arena, text.ptr, text.len);
    wf_value *value = wf_value_new(arena, WF_STRING);
    if (!value || arena->failed)
        return NULL;
    value->text = copy;
    value->count = text.len;
    return value;
}

wf_value *wf_string_from(wf_arena *arena, const wf_buf *text)
{
    if (text->failed)
        arena->failed = true;
    return wf_string_copy(arena, (wf_span){wf_buf_text(text), text->len});
}

wf_value *wf_array(wf_arena *arena)
{
    return wf_value_new(arena, WF_ARRAY);
}

wf_value *wf_object(wf_arena *arena)
{
    return wf_value_new(arena, WF_OBJECT);
}

wf_value *wf_map(wf_arena *arena)
{
    wf_value *map = wf_object(arena);
    if (map)
        map->case_sensitive = true;
    return map;
}

/* Hashes text eight bytes at a time, whatever the case of A to Z. Says whether it is all ASCII. */
static size_t hash_text(bool *is_ascii, wf_span text)
{
    const uint64_t each_byte = UINT64_C(0x0101010101010101);
    uint64_t hash = 0;
    uint64_t bits = 0;
    for (size_t at = 0; at < text.len; at += sizeof hash) {
        uint64_t word = 0;
        if (text.len - at >= sizeof word)
            memcpy(&word, text.ptr + at, sizeof word);
        else
            for (size_t i = at; i < text.len; i++)
                word = word << 8 | (unsigned char)text.ptr[i];
        bits |= word;
        hash = (hash ^ (word | 0x20 * each_byte)) * UINT64_C(0x9E3779B97F4A7C15);
        hash ^= hash >> 32;
    }
    *is_ascii = !(bits & 0x80 * each_byte);
    return (size_t)(hash * UINT64_C(0x9E3779B97F4A7C15) >> 32);
}

/* Hashes a key so that keys that are equal but for case hash alike. */
static size_t hash_key(const char *key)
{
    bool is_ascii;
    size_t hash = hash_text(&is_ascii, wf_span_of(key));
    if (is_ascii)
        return hash;
    WF_AUTO_BUF wf_buf folded = {0};
    wf_fold(&folded, wf_span_of(key));
    if (!folded.len)
        return hash;
    return hash_text(&is_ascii, (wf_span){folded.ptr, folded.len});
}

/* Enters the entry at `position` in the object's hash index. A slot holds a position plus 1, or 0. */
static void index_entry(wf_value *object, size_t position)
{
    size_t mask = object->capacity * 2 - 1;
    size_t slot = hash_key(object->entries[position].key) & mask;
    while (object->index[slot])
        slot = (slot + 1) & mask;
    object->index[slot] = (uint32_t)position + 1;
}

static bool grow(wf_arena *arena, wf_value *collection)
{
    size_t capacity = collection->capacity ? collection->capacity * 2 : 4;
    bool indexed = collection->kind == WF_OBJECT && capacity > LINEAR_LIMIT;
    wf_entry *entries = WF_NEW_ARRAY(arena, wf_entry, capacity);
    uint32_t *index = NULL;
    if (indexed)
        index = WF_NEW_ARRAY(arena, uint32_t, capacity * 2);
    if (!entries || (indexed && !index))
        return false;
    if (collection->count)
        memcpy(entries, collection->entries, collection->count * sizeof *entries);
    collection->entries = entries;
    collection->index = index;
    collection->capacity = capacity;
    for (size_t i = 0; indexed && i < collection->count; i++)
        index_entry(collection, i);
    return true;
}

static wf_entry *append(wf_arena *arena, wf_value *collection, const char *key, const wf_value *value)
{
    if (!collection)
        return NULL;
    if (collection->count == collection->capacity && !grow(arena, collection))
        return NULL;
    size_t position = collection->count++;
    collection->entries[position] = (wf_entry){.key = key, .value = value};
    if (key && collection->index)
        index_entry(collection, position);
    return &collection->entries[position];
}

static wf_entry *lookup(const wf_value *object, const char *key)
{
    if (wf_kind_of(object) != WF_OBJECT || !key)
        return NULL;
    bool (*same)(const char *, const char *) = object->case_sensitive ? wf_streq : wf_equal_folded;
    if (!object->index) {
        for (size_t i = 0; i < object->count; i++)
            if (same(object->entries[i].key, key))
                return &object->entries[i];
        return NULL;
    }
    size_t mask = object->capacity * 2 - 1;
    for (size_t slot = hash_key(key) & mask; object->index[slot]; slot = (slot + 1) & mask)
        if (same(object->entries[object->index[slot] - 1].key, key))
            return &object->entries[object->index[slot] - 1];
    return NULL;
}

void wf_push(wf_arena *arena, wf_value *array, const wf_value *item)
{
    append(arena, array, NULL, item);
}

wf_entry *wf_set(wf_arena *arena, wf_value *object, const char *key, const wf_value *value)
{
    wf_entry *entry = lookup(object, key);
    if (!entry)
        return append(arena, object, key, value);
    entry->value = value;
    return entry;
}

void wf_set_text(wf_arena *arena, wf_value *object, const char *key, const char *text)
{
    if (text)
        wf_set(arena, object, key, wf_string(arena, text));
}

void wf_set_number(wf_arena *arena, wf_value *object, const char *key, double number)
{
    wf_set(arena, object, key, wf_number(arena, number));
}

void wf_extend(wf_arena *arena, wf_value *collection, const wf_value *other)
{
    WF_EACH(entry, other) {
        if (wf_kind_of(collection) != WF_OBJECT)
            wf_push(arena, collection, entry->value);
        else if (entry->key)
            wf_set(arena, collection, entry->key, entry->value);
    }
}

wf_value *wf_object_clone(wf_arena *arena, const wf_value *object)
{
    wf_value *clone = wf_object(arena);
    if (!clone || wf_kind_of(object) != WF_OBJECT)
        return clone;
    clone->case_sensitive = object->case_sensitive;
    clone->pos = object->pos;
    if (!object->count)
        return clone;
    clone->entries = WF_NEW_ARRAY(arena, wf_entry, object->capacity);
    if (object->index)
        clone->index = WF_NEW_ARRAY(arena, uint32_t, object->capacity * 2);
    if (!clone->entries || (object->index && !clone->index))
        return NULL;
    memcpy(clone->entries, object->entries, object->count * sizeof *object->entries);
    if (object->index)
        memcpy(clone->index, object->index, object->capacity * 2 * sizeof *object->index);
    clone->count = object->count;
    clone->capacity = object->capacity;
    return clone;
}

const wf_value *wf_value_copy(wf_arena *arena, const wf_value *value)
{
    if (!value)
        return NULL;
    wf_value *copy = wf_value_new(arena, value->kind);
    if (!copy)
        return NULL;
    if (is_collection(value)) {
        copy->case_sensitive = value->case_sensitive;
        WF_EACH(entry, value)
            append(arena, copy, wf_strdup(arena, entry->key), wf_value_copy(arena, entry->value));
        return copy;
    }
    *copy = *value;
    if (has_text(value))
        copy->text = wf_strndup(arena, value->text, value->count);
    else
        copy->written = NULL;
    return arena->failed ? NULL : copy;
}

const wf_value *wf_ignoring_case(wf_arena *arena, const wf_value *value)
{
    wf_kind kind = wf_kind_of(value);
    if (kind != WF_ARRAY && kind != WF_OBJECT)
        return value;
    wf_value *copy = wf_value_new(arena, kind);
    WF_EACH(entry, value) {
        if (kind == WF_ARRAY)
            wf_push(arena, copy, wf_ignoring_case(arena, entry->value));
        else
            wf_set(arena, copy, entry->key, wf_ignoring_case(arena, entry->value));
    }
    return copy;
}

static int by_text(const void *a, const void *b)
{
    return strcmp(wf_value_text(((const wf_entry *)a)->value), wf_value_text(((const wf_entry *)b)->value));
}

void wf_sort_strings(wf_value *array)
{
    if (wf_value_count(array) > 1)
        qsort(array->entries, array->count, sizeof *array->entries, by_text);
}

const wf_entry *wf_find(const wf_value *object, const char *key)
{
    return lookup(object, key);
}

const wf_value *wf_value_get(const wf_value *object, const char *key)
{
    const wf_entry *entry = lookup(object, key);
    return entry ? entry->value : NULL;
}

const wf_value *wf_dig(const wf_value *object, const char *path)
{
    for (wf_span rest = wf_span_of(path), piece; wf_split(&rest, '.', &piece);) {
        char key[64] = {0};
        memcpy(key, piece.ptr, WF_MIN(piece.len, sizeof key - 1));
        object = wf_value_get(object, key);
    }
    return object;
}

const char *wf_get_text(const wf_value *object, const char *key)
{
    const wf_value *value = wf_value_get(object, key);
    return has_text(value) ? value->text : NULL;
}

const char *wf_text_at(const wf_value *object, const char *key)
{
    return wf_value_text(wf_value_get(object, key));
}

double wf_number_at(const wf_value *object, const char *key)
{
    return wf_value_number(wf_value_get(object, key));
}

bool wf_flag_at(const wf_value *object, const char *key)
{
    return wf_value_truthy(wf_value_get(object, key));
}

wf_value *wf_pick(wf_arena *arena, const wf_value *object, const char *keys)
{
    wf_value *picked = wf_object(arena);
    WF_EACH(entry, object) {
        if (entry->key && wf_word_in(entry->key, keys))
            wf_set(arena, picked, entry->key, entry->value);
    }
    return picked;
}
