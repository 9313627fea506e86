/* value.h: one tree type for JSON, contexts, events and workflow documents.
 *
 * Values live in an arena and refer to, rather than copy, the keys, text and children that they are given.
 * Out of memory, a constructor gives NULL, which reads as null and ignores additions; the arena remembers. */
#pragma once

#include "base/text.h"

typedef enum wf_kind {
    WF_NULL,
    WF_BOOL,
    WF_NUMBER,
    WF_STRING,
    WF_ARRAY,
    WF_OBJECT,
    WF_TEMPLATE, /* in documents: text with ${{ }} in it, and its compiled form */
    WF_FUNCTION  /* in documents: a script's function; the text says where to find it again */
} wf_kind;

/* A place in a file. Lines and columns count from 1; 0 means unknown. */
typedef struct wf_pos {
    const char *file;
    int line;
    int column;
} wf_pos;

typedef struct wf_entry {
    const char *key; /* NULL in an array */
    const wf_value *value;
    const wf_value *written_key; /* in documents: the key as written, with its position */
} wf_entry;

struct wf_value {
    wf_kind kind;
    bool case_sensitive; /* an object whose keys, unlike GitHub's usual ones, differ by case */
    bool filtered;       /* an array made by `.*`, through which further indexes apply */
    wf_pos pos;
    size_t count; /* bytes of text, or entries */
    union {
        struct {
            union {
                bool boolean;
                double number;
            };
            const char *written; /* in a YAML file as it is read: the text that was typed; else NULL */
        };
        struct {
            const char *text;
            const void *code; /* of a template */
        };
        struct {
            wf_entry *entries;
            uint32_t *index; /* hash slots, once an object is large */
            size_t capacity;
        };
    };
};

/* Loops over an array's or object's entries; over anything else, not at all. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `entry` is the name of a variable. */
#define WF_EACH(entry, collection)                                                                           \
    for (const wf_entry *entry = wf_entries(collection), *entry##_end = entry + wf_value_count(collection);  \
         entry < entry##_end; entry++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The event lives until it returns. */
typedef void (*wf_event_callback)(const wf_value *event, void *user);

static inline wf_kind wf_kind_of(const wf_value *value)
{
    return value ? value->kind : WF_NULL;
}

const wf_entry *wf_entries(const wf_value *collection);
/* With its article, for messages: "a string". */
const char *wf_kind_name(wf_kind kind);
bool wf_is_scalar(const wf_value *value);

wf_value *wf_value_new(wf_arena *arena, wf_kind kind);
const wf_value *wf_bool(bool value);
wf_value *wf_number(wf_arena *arena, double number);
/* Refers to `text`. NULL gives null. */
wf_value *wf_string(wf_arena *arena, const char *text);
wf_value *wf_string_copy(wf_arena *arena, wf_span text);
wf_value *wf_string_from(wf_arena *arena, const wf_buf *text);
wf_value *wf_array(wf_arena *arena);
wf_value *wf_object(wf_arena *arena);
/* An object with case-sensitive keys. */
wf_value *wf_map(wf_arena *arena);

void wf_push(wf_arena *arena, wf_value *array, const wf_value *item);
/* Replaces the value of an existing key, which keeps its place and spelling. Returns the entry or NULL. */
wf_entry *wf_set(wf_arena *arena, wf_value *object, const char *key, const wf_value *value);
/* A NULL `text` sets nothing. */
void wf_set_text(wf_arena *arena, wf_value *object, const char *key, const char *text);
void wf_set_number(wf_arena *arena, wf_value *object, const char *key, double number);
/* Adds all of `other`'s entries to an object or array. */
void wf_extend(wf_arena *arena, wf_value *collection, const wf_value *other);
/* A new object with the same entries; an empty one if `object` is none. */
wf_value *wf_object_clone(wf_arena *arena, const wf_value *object);
/* Shares nothing with the original but positions' file names and compiled code. */
const wf_value *wf_value_copy(wf_arena *arena, const wf_value *value);
/* A deep copy of stored values whose objects ignore case again, as those of expressions do. */
const wf_value *wf_ignoring_case(wf_arena *arena, const wf_value *value);
/* Sorts an array of strings by their bytes. */
void wf_sort_strings(wf_value *array);

const wf_entry *wf_find(const wf_value *object, const char *key);
/* Follows a dotted path of keys. */
const wf_value *wf_dig(const wf_value *object, const char *path);
/* The string at `key`, or NULL if there is none. */
const char *wf_get_text(const wf_value *object, const char *key);
/* The string at `key`, or "". */
const char *wf_text_at(const wf_value *object, const char *key);
double wf_number_at(const wf_value *object, const char *key);
bool wf_flag_at(const wf_value *object, const char *key);
wf_span wf_value_span(const wf_value *string);
/* The key of `object` that `name` most likely meant, as wf_nearest_hint gives it. */
const char *wf_key_hint(wf_arena *arena, const wf_value *object, const char *name);

/* Any value as a string, by the rules of expressions. */
const wf_value *wf_stringify(wf_arena *arena, const wf_value *value);
const char *wf_to_text(wf_arena *arena, const wf_value *value);
/* A scalar from a YAML file as it was typed, so that 3.10 and 007 stay what they are. */
const char *wf_as_typed(wf_arena *arena, const wf_value *scalar);
/* A string, or an array's strings with a newline between them. */
const char *wf_join_lines(wf_arena *arena, const wf_value *value);
/* An array's strings, ending in NULL. NULL when out of memory. */
const char **wf_string_list(wf_arena *arena, const wf_value *array);

/* An empty object that owns the arena given by wf_owned_arena, for wf_value_free. NULL when out of memory. */
wf_value *wf_owned_new(void);
wf_arena *wf_owned_arena(wf_value *owned);
/* A deep copy that the caller frees with wf_value_free. */
WF_MUST_USE int wf_owned_copy(wf_value **out, const wf_value *value, wf_error *err);
void wf_value_release(wf_value **owned);
#define WF_AUTO_VALUE __attribute__((cleanup(wf_value_release)))
