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

/* Where in the document the check stands, and what the schemas above have said of that place. */
typedef struct checker {
    wf_diagnostics *diagnostics;
    wf_arena *arena;
    wf_dialect dialect;
    const char *key; /* as the user wrote it */
    bool in_list;
    const char *words;
    bool is_literal, as_typed;
} checker;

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

/* Returns whether `key` is the dialect's spelling of a field's `name`. */
static bool is_spelt(const char *key, const char *name, wf_dialect dialect)
{
    if (dialect == WF_LUA && wf_streq(name, "if"))
        return wf_streq(key, "when");
    for (; *name; key++, name++) {
        bool is_respelt = *name == '-' && dialect == WF_LUA;
        if (*key != (is_respelt ? '_' : *name))
            return false;
    }
    return !*key;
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
    unsigned other_dialect = dialect == WF_LUA ? WF_YAML_ONLY : WF_LUA_ONLY;
    return !(field->flags & other_dialect);
}

static const wf_field *find_field(const wf_schema *schema, const char *key, wf_dialect dialect)
{
    for (const wf_field *field = schema->fields; field && field->name; field++)
        if (applies(field, dialect) && is_spelt(key, field->name, dialect))
            return field;
    return NULL;
}

/* Names the value that is being checked, for a message. */
static const char *subject(const checker *check)
{
    if (!check->key)
        return "the file";
    return wf_format(check->arena, "%s'%s'", check->in_list ? "an item of " : "", check->key);
}

/* Says what a value is, for a message: "a list", or "a number ('3')". */
static const char *describe(wf_arena *arena, const wf_value *value)
{
    if (value->kind == WF_NULL)
        return "empty";
    if (!wf_is_scalar(value))
        return wf_kind_name(value->kind);
    return wf_format(arena, "%s ('%s')", wf_kind_name(value->kind),
                     wf_excerpt(arena, wf_span_of(wf_to_text(arena, value)), 60));
}

/* Reports a value that is of none of the `kinds`. */
static void report_kind(const checker *check, const wf_value *value, unsigned kinds)
{
    WF_AUTO_BUF wf_buf wanted = {0};
    for (wf_kind kind = WF_BOOL; kind <= WF_FUNCTION; kind++) {
        if (!(kinds >> kind & 1))
            continue;
        bool is_last = kinds >> kind == 1;
        if (wanted.len)
            wf_buf_puts(&wanted, is_last ? " or " : ", ");
        wf_buf_puts(&wanted, wf_kind_name(kind));
    }
    const char *found = describe(check->arena, value);
    wf_diagnose(check->diagnostics, value->pos, "%s must be %s, but is %s", subject(check),
                wanted.len ? wanted.ptr : "empty", found);
}

/* Reports a key that `schema` lacks. `variants` is the first of the variants that `schema` is one of. */
static void report_unknown(const checker *check, const wf_entry *entry, const wf_schema *schema,
                           const wf_schema *variants)
{
    bool lua = check->dialect == WF_LUA;
    wf_nearest nearest = {.name = entry->key};
    const char *hint = NULL;
    for (const wf_field *field = schema->fields; field && field->name; field++) {
        if (applies(field, check->dialect))
            wf_nearest_offer(&nearest, wf_spell_key(check->arena, field->name, check->dialect));
        if (lua && wf_streq(entry->key, "if") && wf_streq(field->name, "if"))
            hint = " (did you mean 'when'?)";
        if (lua && wf_streq(entry->key, "strategy") && wf_streq(field->name, "strategy"))
            hint = " (put 'matrix', 'fail_fast' and 'max_parallel' directly on the job)";
    }
    for (; variants; variants = variants->otherwise) {
        if (variants == schema || !find_field(variants, entry->key, check->dialect))
            continue;
        if (schema->marker)
            wf_diagnose(check->diagnostics, wf_key_pos(entry), "'%s' is not allowed together with '%s'",
                        entry->key, schema->marker);
        else
            wf_diagnose(check->diagnostics, wf_key_pos(entry), "'%s' is not allowed without '%s'", entry->key,
                        variants->marker);
        return;
    }
    if (wf_streq(entry->key, "<<"))
        hint = " (GitHub has aliases, but no merge keys)";
    wf_diagnose(check->diagnostics, wf_key_pos(entry), "unknown key '%s'%s", entry->key,
                hint ? hint : wf_nearest_hint(&nearest, check->arena));
}

/* Makes a value of another kind at the same position: a string of the scalar's text, or an
 * empty collection. */
static wf_value *convert_to(const checker *check, const wf_value *value, wf_kind kind)
{
    wf_value *converted;
    if (kind != WF_STRING)
        converted = wf_value_new(check->arena, kind);
    else if (check->as_typed)
        converted = wf_string(check->arena, wf_as_typed(check->arena, value));
    else
        converted = wf_string(check->arena, wf_to_text(check->arena, value));
    if (converted)
        converted->pos = value->pos;
    return converted;
}

/* Compiles a string's expressions. Returns NULL after an error, and for a blank condition. */
static const wf_value *compile(const checker *check, const wf_value *value, bool is_condition)
{
    if (!*check->words) {
        wf_diagnose(check->diagnostics, value->pos, "an expression is not allowed in %s", subject(check));
        return NULL;
    }
    const wf_value *compiled = NULL;
    wf_error err;
    wf_expr_names names = {.words = check->words, .parts = &check->diagnostics->expression_parts};
    int status;
    if (is_condition)
        status = wf_condition_compile(&compiled, check->arena, value, &names, &err);
    else
        status = wf_template_compile(&compiled, check->arena, value, &names, &err);
    if (status == WF_OK)
        return compiled;
    wf_diagnose(check->diagnostics, value->pos, "%s", err.message);
    return NULL;
}

static const wf_value *check_value(checker check, const wf_value *value, const wf_schema *schema);

/* Returns whether a key is `${{ insert }}`, which merges a mapping into the one around it. */
static bool is_insert(const char *key)
{
    size_t length = strlen(key);
    return length > 5 && wf_starts_with(key, "${{") && wf_ends_with(key, "}}") &&
           wf_span_is(wf_trim((wf_span){key + 3, length - 5}), "insert");
}

/* Checks one entry of a mapping, and adds it to `checked`. Returns whether its key is computed, and so may
 * stand for any other. */
static bool check_member(checker check, wf_value *checked, const wf_entry *entry, const wf_schema *schema,
                         const wf_schema *variants)
{
    const wf_field *field = find_field(schema, entry->key, check.dialect);
    const wf_schema *inner = field ? field->schema : schema->rest;
    const wf_value *written_key = entry->written_key;
    const char *key = field ? field->name : entry->key;
    bool computed = !check.is_literal && wf_has_expression(written_key);
    if (computed && *check.words && is_insert(key)) {
        wf_value *insert = convert_to(&check, written_key, WF_STRING);
        if (insert)
            insert->kind = WF_TEMPLATE; /* with no code */
        written_key = insert;
        inner = &wf_any_schema;
    } else if (computed) {
        written_key = compile(&check, written_key, false);
        if (!written_key)
            return true;
        key = written_key->text;
        if (!inner)
            inner = &wf_any_schema;
    }

    if (!inner) {
        report_unknown(&check, entry, schema, variants);
    } else if (!*key && inner != &wf_any_schema) {
        wf_diagnose(check.diagnostics, wf_key_pos(entry), "a key in %s is empty", subject(&check));
    } else if (wf_find(checked, key)) {
        wf_diagnose(check.diagnostics, wf_key_pos(entry),
                    "'%s' is already defined (case makes no difference)", key);
    } else {
        check.key = entry->key;
        check.in_list = false;
        wf_entry *added = wf_set(check.arena, checked, key, check_value(check, entry->value, inner));
        if (added)
            added->written_key = written_key;
    }
    return computed;
}

/* Returns whether there are so many errors or expressions that the rest of the document is left out. */
static bool must_give_up(const wf_diagnostics *diagnostics)
{
    return diagnostics->errors >= WF_MANY_DIAGNOSTICS || diagnostics->expression_parts > WF_MAX_EXPR_PARTS;
}

static bool is_required(const wf_field *field, wf_dialect dialect)
{
    return field->flags & WF_REQUIRED || (dialect == WF_YAML && field->flags & WF_REQUIRED_IN_YAML);
}

static const wf_value *check_mapping(const checker *check, const wf_value *value, const wf_schema *variants)
{
    const wf_schema *schema = wf_schema_variant(variants, value, check->dialect);
    wf_value *checked = convert_to(check, value, WF_OBJECT);
    if (!checked)
        return NULL;
    checked->case_sensitive = schema->case_sensitive;
    bool may_have_any_key = false;
    WF_EACH(entry, value) {
        if (must_give_up(check->diagnostics))
            return checked;
        if (check_member(*check, checked, entry, schema, variants))
            may_have_any_key = true;
    }
    if (may_have_any_key)
        return checked;

    for (const wf_field *field = schema->fields; field && field->name; field++) {
        if (!is_required(field, check->dialect) || wf_find(checked, field->name))
            continue;
        const char *alternative = "";
        if (variants != schema)
            alternative = wf_format(check->arena, " or '%s'", variants->marker);
        wf_diagnose(check->diagnostics, value->pos, "%s needs the key '%s'%s", subject(check),
                    wf_spell_key(check->arena, field->name, check->dialect), alternative);
    }
    return checked;
}

static const wf_value *check_list(checker check, const wf_value *value, const wf_schema *schema)
{
    wf_value *checked = convert_to(&check, value, WF_ARRAY);
    check.in_list = true;
    WF_EACH(entry, value) {
        if (must_give_up(check.diagnostics))
            break;
        const wf_value *item = check_value(check, entry->value, schema->item);
        if (item)
            wf_push(check.arena, checked, item);
    }
    return checked;
}

/* Returns a hint for a string that is none of the `choices`: the nearest of them, or else all. */
static const char *choice_hint(wf_arena *arena, const char *text, const char *choices)
{
    wf_nearest nearest = {.name = text};
    for (wf_span rest = wf_span_of(choices), choice; wf_split(&rest, ' ', &choice);)
        wf_nearest_offer(&nearest, wf_strndup(arena, choice.ptr, choice.len));
    if (nearest.best)
        return wf_nearest_hint(&nearest, arena);
    return wf_format(arena, " (one of: %s)", choices);
}

static const wf_value *check_string(const checker *check, const wf_value *value, const wf_schema *schema)
{
    if (!schema->is_binary && strlen(value->text) != value->count) {
        wf_diagnose(check->diagnostics, value->pos, "%s holds a NUL byte", subject(check));
    } else if (schema->non_empty && !value->count) {
        wf_diagnose(check->diagnostics, value->pos, "%s must not be empty", subject(check));
    } else if (schema->choices && !wf_word_in(value->text, schema->choices)) {
        wf_diagnose(check->diagnostics, value->pos, "'%s' is not a valid value for %s%s",
                    wf_excerpt(check->arena, wf_value_span(value), 60), subject(check),
                    choice_hint(check->arena, value->text, schema->choices));
    } else {
        return value;
    }
    return NULL;
}

/* Checks a value and all that it holds. Returns its checked form, or NULL if it is left out. */
static const wf_value *check_value(checker check, const wf_value *value, const wf_schema *schema)
{
    bool lua = check.dialect == WF_LUA;
    unsigned kinds = schema->kinds;
    if (lua)
        kinds |= schema->lua_kinds;
    if (schema->words)
        check.words = schema->words;
    if (schema->is_literal)
        check.is_literal = true;
    if (schema->as_typed)
        check.as_typed = true;
    if (!value)
        return NULL;
    if (schema->is_condition && wf_is_scalar(value) && (!lua || value->kind != WF_NUMBER)) {
        const wf_value *text = convert_to(&check, value, WF_STRING);
        if (!text)
            return NULL;
        return compile(&check, text, true);
    }
    if (!check.is_literal && wf_has_expression(value)) {
        value = compile(&check, value, false);
        if (wf_kind_of(value) != WF_STRING)
            return value;
    }

    if (!(kinds >> value->kind & 1)) {
        if (wf_is_scalar(value) && kinds & WF_IS_STRING && (!lua || schema->any_scalar)) {
            value = convert_to(&check, value, WF_STRING);
        } else if (lua && value->kind == WF_ARRAY && !value->count && kinds & WF_IS_MAPPING) {
            value = convert_to(&check, value, WF_OBJECT); /* an empty table is either */
        } else {
            if (schema->is_condition && lua) /* the forms that a user writes */
                kinds = WF_IS_BOOL | WF_IS_STRING | WF_IS_FUNCTION;
            report_kind(&check, value, kinds);
            return NULL;
        }
    }
    switch (wf_kind_of(value)) {
    case WF_STRING:
        return check_string(&check, value, schema);
    case WF_ARRAY:
        return check_list(check, value, schema);
    case WF_OBJECT:
        return check_mapping(&check, value, schema);
    default:
        return value;
    }
}

const wf_value *wf_schema_check(wf_diagnostics *diagnostics, const wf_value *document,
                                const wf_schema *schema, wf_dialect dialect)
{
    checker check = {
        .diagnostics = diagnostics, .arena = diagnostics->arena, .dialect = dialect, .words = ""};
    return check_value(check, document, schema);
}
