/* value.h: one tree type for JSON, contexts, events and workflow documents.
 *
 * Values live in an arena and refer to, rather than copy, the keys, text and children that they are given.
 * Out of memory, a constructor gives NULL, which reads as null and ignores additions; the arena remembers. */
#pragma once

#include "base/text.h"

/* The scalars come first, up to WF_STRING. */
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

/* One member of an array or an object. */
typedef struct wf_entry {
    const char *key; /* NULL in an array */
    const wf_value *value;
    const wf_value *written_key; /* in documents: the key as written, with its position */
} wf_entry;

/* Which part of the union is in use follows from `kind`. */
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
            const char *written; /* the text that was typed, in YAML and in lossless JSON; else NULL */
        };
        struct {
            const char *text;
            const void *code;   /* of a template */
            const char *digest; /* of a function, in a warm run; else NULL */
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

/* Receives one event of a run. The event lives until the callback returns. */
typedef void (*wf_event_callback)(const wf_value *event, void *user);

static inline wf_kind wf_kind_of(const wf_value *value)
{
    return value ? value->kind : WF_NULL;
}

/* Returns the first entry of a collection. Never NULL, even for a value that has none. */
const wf_entry *wf_entries(const wf_value *collection);
/* Names a kind for a message, with its article: "a string". */
const char *wf_kind_name(wf_kind kind);
/* Returns whether the value is null, a boolean, a number or a string. */
bool wf_is_scalar(const wf_value *value);

/* Makes an empty or zero value of this kind. */
wf_value *wf_value_new(wf_arena *arena, wf_kind kind);
/* Returns a shared constant, so it needs no arena. */
const wf_value *wf_bool(bool value);
wf_value *wf_number(wf_arena *arena, double number);
/* Makes a string that refers to `text`. NULL gives null. */
wf_value *wf_string(wf_arena *arena, const char *text);
/* Makes a string from a copy of `text`. */
wf_value *wf_string_copy(wf_arena *arena, wf_span text);
/* Makes a string from a copy of a buffer's content. The arena inherits the buffer's failure. */
wf_value *wf_string_from(wf_arena *arena, const wf_buf *text);
wf_value *wf_array(wf_arena *arena);
/* Makes an object whose keys ignore case. */
wf_value *wf_object(wf_arena *arena);
/* Makes an object with case-sensitive keys. */
wf_value *wf_map(wf_arena *arena);

/* Appends an item to an array. */
void wf_push(wf_arena *arena, wf_value *array, const wf_value *item);
/* Sets a key of an object. A key that exists keeps its place and spelling. Returns the entry or NULL. */
wf_entry *wf_set(wf_arena *arena, wf_value *object, const char *key, const wf_value *value);
/* Sets a key to a string that refers to `text`. A NULL `text` sets nothing. */
void wf_set_text(wf_arena *arena, wf_value *object, const char *key, const char *text);
void wf_set_number(wf_arena *arena, wf_value *object, const char *key, double number);
/* Adds all of `other`'s entries to an object or array. */
void wf_extend(wf_arena *arena, wf_value *collection, const wf_value *other);
/* Makes a new object with the same entries; an empty one if `object` is no object. */
wf_value *wf_object_clone(wf_arena *arena, const wf_value *object);
/* Copies a tree. The copy shares nothing with it but positions' file names and compiled code. */
const wf_value *wf_value_copy(wf_arena *arena, const wf_value *value);
/* Copies the collections of a stored tree so that its objects ignore case, as those of expressions do. */
const wf_value *wf_ignoring_case(wf_arena *arena, const wf_value *value);
/* Sorts an array of strings by their bytes. */
void wf_sort_strings(wf_value *array);

/* Returns the entry of an object that has this key, or NULL. */
const wf_entry *wf_find(const wf_value *object, const char *key);
/* Follows a dotted path of keys. */
const wf_value *wf_dig(const wf_value *object, const char *path);
/* Returns the string at `key`, or NULL if there is none. */
const char *wf_get_text(const wf_value *object, const char *key);
/* Returns the string at `key`, or "". */
const char *wf_text_at(const wf_value *object, const char *key);
/* Returns the number at `key`, or 0. */
double wf_number_at(const wf_value *object, const char *key);
/* Returns whether the value at `key` is truthy. */
bool wf_flag_at(const wf_value *object, const char *key);
/* Returns a string's text with its length; an empty span for a value without text. */
wf_span wf_value_span(const wf_value *string);
/* Returns " (did you mean 'x'?)" for the key of `object` that `name` most likely meant, or "". */
const char *wf_key_hint(wf_arena *arena, const wf_value *object, const char *name);

/* Lists an object's keys for a message, as "a, b, c", or "none". A long list ends in "and 7 more". */
const char *wf_key_list(wf_arena *arena, const wf_value *object);

/* Converts any value to a string value, by the rules of expressions. */
const wf_value *wf_stringify(wf_arena *arena, const wf_value *value);
/* Converts any value to text, by the rules of expressions. */
const char *wf_to_text(wf_arena *arena, const wf_value *value);
/* Returns a scalar from a YAML file as it was typed, so that 3.10 and 007 stay what they are. */
const char *wf_as_typed(wf_arena *arena, const wf_value *scalar);
/* Returns a string's text, or an array's strings with a newline between them. */
const char *wf_join_lines(wf_arena *arena, const wf_value *value);
/* Lists an array's items as text, ending in NULL. Returns NULL when out of memory. */
const char **wf_string_list(wf_arena *arena, const wf_value *array);

/* Makes an owned value: an empty object with an arena of its own, which wf_value_free frees along with it.
 * Returns NULL when out of memory. */
wf_value *wf_owned_new(void);
/* Returns the arena in which to build the content of an owned value. */
wf_arena *wf_owned_arena(wf_value *owned);
/* Copies a tree into a new owned value, which the caller frees with wf_value_free. */
WF_MUST_USE int wf_owned_copy(wf_value **out, const wf_value *value, wf_error *err);
/* Frees the owned value in a variable, for WF_AUTO_VALUE. */
void wf_value_release(wf_value **owned);
#define WF_AUTO_VALUE __attribute__((cleanup(wf_value_release)))

/* Makes an object with those of the space-separated keys that `object` has. It copies no key or value. */
wf_value *wf_pick(wf_arena *arena, const wf_value *object, const char *keys);
