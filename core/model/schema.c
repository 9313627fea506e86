#include "model/schema.h"

const wf_schema wf_any_schema = {.kinds = WF_IS_NULL | WF_IS_SCALAR | WF_IS_LIST | WF_IS_MAPPING,
                                 .rest = &wf_any_schema,
                                 .item = &wf_any_schema};
const wf_schema wf_bool_schema = {.kinds = WF_IS_BOOL};
const wf_schema wf_number_schema = {.kinds = WF_IS_NUMBER};
const wf_schema wf_string_schema = {.kinds = WF_IS_STRING};
const wf_schema wf_name_schema = {.kinds = WF_IS_STRING, .non_empty = true};
const wf_schema wf_names_schema = {
    .kinds = WF_IS_STRING | WF_IS_LIST, .non_empty = true, .item = &wf_name_schema};
const wf_schema wf_text_schema = {.kinds = WF_IS_STRING, .any_scalar = true};

/* Where in the document the check stands. */
typedef struct spot {
    wf_diagnostics *diagnostics;
    wf_arena *arena;
    wf_dialect dialect;
    const char *key; /* as the user wrote it */
    bool in_list;
    const char *words;
    bool is_literal, as_typed;
} spot;

const char *wf_spell_key(wf_arena *arena, const char *name, wf_dialect dialect)
{
    if (dialect == WF_LUA && wf_streq(name, "if"))
        return "when";
    if (dialect == WF_YAML || !strchr(name, '-'))
        return name;
    char *spelt = (char *)wf_strdup(arena, name);
    for (char *dash = spelt; (dash = strchr(dash, '-'));)
        *dash = '_';
    return spelt;
}

static bool is_spelt(const char *key, const char *name, wf_dialect dialect)
{
    if (dialect == WF_LUA && wf_streq(name, "if"))
        return wf_streq(key, "when");
    for (; *key && *key == (*name == '-' && dialect == WF_LUA ? '_' : *name); key++)
        name++;
    return !*key && !*name;
}

static bool has_key(const wf_value *mapping, const char *name, wf_dialect dialect)
{
    WF_EACH(entry, mapping) {
        if (entry->key && is_spelt(entry->key, name, dialect))
            return true;
    }
    return false;
}

const wf_schema *wf_schema_variant(const wf_schema *schema, const wf_value *mapping, wf_dialect dialect)
{
    while (schema->marker && !has_key(mapping, schema->marker, dialect))
        schema = schema->otherwise;
    return schema;
}

static bool applies(const wf_field *field, wf_dialect dialect)
{
    return !(field->flags & (dialect == WF_LUA ? WF_YAML_ONLY : WF_LUA_ONLY));
}

static const wf_field *find_field(const wf_schema *schema, const char *key, wf_dialect dialect)
{
    for (const wf_field *field = schema->fields; field && field->name; field++)
        if (applies(field, dialect) && is_spelt(key, field->name, dialect))
            return field;
    return NULL;
}

static const char *subject(const spot *at)
{
    return !at->key ? "the file" : wf_format(at->arena, "%s'%s'", at->in_list ? "an item of " : "", at->key);
}

static void report_kind(const spot *at, const wf_value *node, unsigned kinds)
{
    WF_AUTO_BUF wf_buf wanted = {0};
    kinds &= ~(unsigned)WF_IS_NULL;
    for (wf_kind kind = WF_BOOL; kind <= WF_FUNCTION; kind++)
        if (kinds >> kind & 1)
            wf_buf_printf(&wanted, "%s%s",
                          !wanted.len         ? ""
                          : kinds >> kind > 1 ? ", "
                                              : " or ",
                          wf_kind_name(kind));
    const char *found = node->kind == WF_NULL ? "empty"
                        : wf_is_scalar(node)
                            ? wf_format(at->arena, "%s ('%s')", wf_kind_name(node->kind),
                                        wf_excerpt(at->arena, wf_span_of(wf_to_text(at->arena, node)), 60))
                            : wf_kind_name(node->kind);
    wf_diagnose(at->diagnostics, node->pos, "%s must be %s, but is %s", subject(at),
                wanted.len ? wanted.ptr : "empty", found);
}

static void report_unknown(const spot *at, const wf_entry *entry, const wf_schema *schema,
                           const wf_schema *family)
{
    bool lua = at->dialect == WF_LUA;
    wf_nearest nearest = {.name = entry->key};
    const char *hint = NULL;
    for (const wf_field *field = schema->fields; field && field->name; field++) {
        if (applies(field, at->dialect))
            wf_nearest_offer(&nearest, wf_spell_key(at->arena, field->name, at->dialect));
        if (lua && wf_streq(entry->key, "if") && wf_streq(field->name, "if"))
            hint = " (did you mean 'when'?)";
        if (lua && wf_streq(entry->key, "strategy") && wf_streq(field->name, "strategy"))
            hint = " (put 'matrix', 'fail_fast' and 'max_parallel' directly on the job)";
    }
    for (; family; family = family->otherwise) {
        if (family == schema || !find_field(family, entry->key, at->dialect))
            continue;
        wf_diagnose(at->diagnostics, wf_key_pos(entry), "'%s' is not allowed %s '%s'", entry->key,
                    schema->marker ? "together with" : "without",
                    schema->marker ? schema->marker : family->marker);
        return;
    }
    if (wf_streq(entry->key, "<<"))
        hint = " (GitHub has aliases, but no merge keys)";
    wf_diagnose(at->diagnostics, wf_key_pos(entry), "unknown key '%s'%s", entry->key,
                hint ? hint : wf_nearest_hint(&nearest, at->arena));
}

static wf_value *like(const spot *at, const wf_value *node, wf_kind kind)
{
    const char *(*to_text)(wf_arena *, const wf_value *) = at->as_typed ? wf_as_typed : wf_to_text;
    wf_value *value =
        kind == WF_STRING ? wf_string(at->arena, to_text(at->arena, node)) : wf_value_new(at->arena, kind);
    if (value)
        value->pos = node->pos;
    return value;
}

static const wf_value *compile(const spot *at, const wf_value *node, bool is_condition)
{
    if (!*at->words) {
        wf_diagnose(at->diagnostics, node->pos, "an expression is not allowed in %s", subject(at));
        return NULL;
    }
    const wf_value *compiled = NULL;
    wf_error err;
    if ((is_condition ? wf_condition_compile : wf_template_compile)(
            &compiled, at->arena, node, &(wf_expr_names){at->words, NULL, &at->diagnostics->expression_parts},
            &err) == 0)
        return compiled;
    wf_diagnose(at->diagnostics, node->pos, "%s", err.message);
    return NULL;
}

static const wf_value *check(spot at, const wf_value *node, const wf_schema *schema);

static bool is_insert(const char *key)
{
    size_t length = strlen(key);
    return length > 5 && wf_starts_with(key, "${{") && wf_ends_with(key, "}}") &&
           wf_span_is(wf_trim((wf_span){key + 3, length - 5}), "insert");
}

/* Returns whether the key is computed, and so may stand for any other. */
static bool check_member(spot at, wf_value *checked, const wf_entry *entry, const wf_schema *schema,
                         const wf_schema *family)
{
    const wf_field *field = find_field(schema, entry->key, at.dialect);
    const wf_schema *inner = field ? field->schema : schema->rest;
    const wf_value *written_key = entry->written_key;
    const char *key = field ? field->name : entry->key;
    bool computed = !at.is_literal && wf_has_expression(written_key);
    if (computed && *at.words && is_insert(key)) {
        written_key = like(&at, written_key, WF_STRING);
        if (written_key)
            ((wf_value *)written_key)->kind = WF_TEMPLATE; /* with no code */
        inner = &wf_any_schema;
    } else if (computed) {
        if (!(written_key = compile(&at, written_key, false)))
            return true;
        key = written_key->text;
        inner = inner ? inner : &wf_any_schema;
    }

    if (!inner) {
        report_unknown(&at, entry, schema, family);
    } else if (!*key && inner != &wf_any_schema) {
        wf_diagnose(at.diagnostics, wf_key_pos(entry), "a key in %s is empty", subject(&at));
    } else if (wf_find(checked, key)) {
        wf_diagnose(at.diagnostics, wf_key_pos(entry), "'%s' is already defined (case makes no difference)",
                    key);
    } else {
        at.key = entry->key;
        at.in_list = false;
        wf_entry *added = wf_set(at.arena, checked, key, check(at, entry->value, inner));
        if (added)
            added->written_key = written_key;
    }
    return computed;
}

/* Then the rest of the document is left out. */
static bool is_hopeless(const wf_diagnostics *diagnostics)
{
    return diagnostics->errors >= WF_MANY_DIAGNOSTICS || diagnostics->expression_parts > WF_MAX_EXPR_PARTS;
}

static const wf_value *check_mapping(const spot *at, const wf_value *node, const wf_schema *family)
{
    const wf_schema *schema = wf_schema_variant(family, node, at->dialect);
    wf_value *checked = like(at, node, WF_OBJECT);
    if (!checked)
        return NULL;
    checked->case_sensitive = schema->case_sensitive;
    bool open = false;
    WF_EACH(entry, node)
        open |= is_hopeless(at->diagnostics) || check_member(*at, checked, entry, schema, family);

    unsigned required = WF_REQUIRED | (at->dialect == WF_YAML ? WF_REQUIRED_IN_YAML : 0);
    for (const wf_field *field = schema->fields; field && field->name && !open; field++)
        if (field->flags & required && !wf_find(checked, field->name))
            wf_diagnose(at->diagnostics, node->pos, "%s needs the key '%s'%s", subject(at),
                        wf_spell_key(at->arena, field->name, at->dialect),
                        family != schema ? wf_format(at->arena, " or '%s'", family->marker) : "");
    return checked;
}

static const wf_value *check_list(spot at, const wf_value *node, const wf_schema *schema)
{
    wf_value *checked = like(&at, node, WF_ARRAY);
    at.in_list = true;
    WF_EACH(entry, node) {
        const wf_value *item = is_hopeless(at.diagnostics) ? NULL : check(at, entry->value, schema->item);
        if (item)
            wf_push(at.arena, checked, item);
    }
    return checked;
}

static const wf_value *check_string(const spot *at, const wf_value *node, const wf_schema *schema)
{
    if (!schema->is_binary && strlen(node->text) != node->count) {
        wf_diagnose(at->diagnostics, node->pos, "%s holds a NUL byte", subject(at));
    } else if (schema->non_empty && !node->count) {
        wf_diagnose(at->diagnostics, node->pos, "%s must not be empty", subject(at));
    } else if (schema->choices && !wf_word_in(node->text, schema->choices)) {
        wf_nearest nearest = {.name = node->text};
        for (wf_span rest = wf_span_of(schema->choices), choice; wf_split(&rest, ' ', &choice);)
            wf_nearest_offer(&nearest, wf_strndup(at->arena, choice.ptr, choice.len));
        wf_diagnose(at->diagnostics, node->pos, "'%s' is not a valid value for %s%s",
                    wf_excerpt(at->arena, wf_value_span(node), 60), subject(at),
                    nearest.best ? wf_nearest_hint(&nearest, at->arena)
                                 : wf_format(at->arena, " (one of: %s)", schema->choices));
    } else {
        return node;
    }
    return NULL;
}

static const wf_value *check(spot at, const wf_value *node, const wf_schema *schema)
{
    bool lua = at.dialect == WF_LUA;
    unsigned kinds = schema->kinds | (lua ? schema->lua_kinds : 0);
    at.words = schema->words ? schema->words : at.words;
    at.is_literal |= schema->is_literal;
    at.as_typed |= schema->as_typed;
    if (!node)
        return NULL;
    if (schema->is_condition && wf_is_scalar(node) && (!lua || node->kind != WF_NUMBER))
        return (node = like(&at, node, WF_STRING)) ? compile(&at, node, true) : NULL;
    if (!at.is_literal && wf_has_expression(node)) {
        node = compile(&at, node, false);
        if (wf_kind_of(node) != WF_STRING)
            return node;
    }

    if (!(kinds >> node->kind & 1)) {
        if (wf_is_scalar(node) && kinds & WF_IS_STRING && (!lua || schema->any_scalar)) {
            node = like(&at, node, WF_STRING);
        } else if (lua && node->kind == WF_ARRAY && !node->count && kinds & WF_IS_MAPPING) {
            node = like(&at, node, WF_OBJECT); /* an empty table is either */
        } else {
            report_kind(&at, node,
                        schema->is_condition && lua ? WF_IS_BOOL | WF_IS_STRING | WF_IS_FUNCTION : kinds);
            return NULL;
        }
    }
    switch (wf_kind_of(node)) {
    case WF_STRING:
        return check_string(&at, node, schema);
    case WF_ARRAY:
        return check_list(at, node, schema);
    case WF_OBJECT:
        return check_mapping(&at, node, schema);
    default:
        return node;
    }
}

const wf_value *wf_schema_check(wf_diagnostics *diagnostics, const wf_value *document,
                                const wf_schema *schema, wf_dialect dialect)
{
    return check((spot){diagnostics, diagnostics->arena, dialect, .words = ""}, document, schema);
}
