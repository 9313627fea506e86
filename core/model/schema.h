/* schema.h: checks a document against a description of what it may hold, and compiles its expressions. */
#pragma once

#include "expr/template.h"
#include "model/diagnostics.h"

typedef enum wf_dialect { WF_YAML, WF_LUA } wf_dialect;

/* Sets of kinds of value. */
enum {
    WF_IS_NULL = 1 << WF_NULL,
    WF_IS_BOOL = 1 << WF_BOOL,
    WF_IS_NUMBER = 1 << WF_NUMBER,
    WF_IS_STRING = 1 << WF_STRING,
    WF_IS_LIST = 1 << WF_ARRAY,
    WF_IS_MAPPING = 1 << WF_OBJECT,
    WF_IS_FUNCTION = 1 << WF_FUNCTION,
    WF_IS_SCALAR = WF_IS_BOOL | WF_IS_NUMBER | WF_IS_STRING
};

/* What one value in a document may be. Schemas that are linked by `otherwise` are variants of each other. */
typedef struct wf_schema {
    unsigned kinds;      /* WF_IS_ bits */
    unsigned lua_kinds;  /* accepted as well in Lua */
    const char *words;   /* what expressions may name here and below; "" forbids them; NULL inherits */
    const char *choices; /* the strings that are allowed, with spaces between */
    bool non_empty;
    bool any_scalar; /* Lua too may give a number or boolean for this string */
    bool is_binary;  /* a string that may hold NUL bytes */
    bool is_condition;
    bool is_literal;               /* ${{ }} is plain text here and below */
    bool as_typed;                 /* here and below, a number that stands for a string keeps its spelling */
    bool case_sensitive;           /* of a mapping's keys */
    const struct wf_field *fields; /* a mapping's known keys, ending in an empty one */
    const struct wf_schema *rest;  /* the values of its other keys, if it may have any */
    const struct wf_schema *item;  /* a list's items */
    const char *marker;            /* a mapping without this key is checked against `otherwise` */
    const struct wf_schema *otherwise;
} wf_schema;

/* A field's flags. */
enum { WF_REQUIRED = 1, WF_REQUIRED_IN_YAML = 2, WF_YAML_ONLY = 4, WF_LUA_ONLY = 8 };

/* A key that a mapping may have. */
typedef struct wf_field {
    const char *name; /* as YAML spells it */
    const wf_schema *schema;
    unsigned flags;
} wf_field;

/* For writing schemas at file scope. */
#define WF_SCHEMA(...) (&(const wf_schema){__VA_ARGS__})
#define WF_FIELDS(...) ((const wf_field[]){__VA_ARGS__, {0}})
#define WF_RECORD(...) WF_SCHEMA(.kinds = WF_IS_MAPPING, .fields = WF_FIELDS(__VA_ARGS__))
#define WF_MAPPING_OF(values) WF_SCHEMA(.kinds = WF_IS_MAPPING, .rest = (values))
#define WF_LIST_OF(items) WF_SCHEMA(.kinds = WF_IS_LIST, .item = (items))
#define WF_CHOICE(strings) WF_SCHEMA(.kinds = WF_IS_STRING, .choices = (strings))

extern const wf_schema wf_any_schema, wf_bool_schema, wf_number_schema, wf_string_schema;
extern const wf_schema wf_name_schema;  /* a string that is not empty */
extern const wf_schema wf_names_schema; /* one such, or a list of them */
extern const wf_schema wf_text_schema;  /* any scalar, as a string */

/* Checks a document, and returns the checked tree: known keys spelt as in YAML, scalars converted where a
 * string is wanted, and templates and conditions compiled. What is wrong is reported and left out. */
const wf_value *wf_schema_check(wf_diagnostics *diagnostics, const wf_value *document,
                                const wf_schema *schema, wf_dialect dialect);
/* Returns the variant of `schema` that applies to this mapping. */
const wf_schema *wf_schema_variant(const wf_schema *schema, const wf_value *mapping, wf_dialect dialect);
/* Returns a known key as the dialect writes it: Lua has `_` for `-` and `when` for `if`. */
const char *wf_spell_key(wf_arena *arena, const char *name, wf_dialect dialect);
