#include "model/convert.h"

#include "model/lua_text.h"
#include "model/workflow_schema.h"

#include <math.h>

/* The default shell of a YAML workflow. It has no pipefail, unlike that of a Lua one. */
#define YAML_SHELL "bash -e {0}"

/* Up to this many jobs each get a local variable. Lua allows a function 200 of those. */
enum { MAX_LOCALS = 150 };

typedef struct lua_converter {
    wf_arena *arena;
    bool needs_whole_minutes; /* an expression gives some timeout, so it cannot be cut here */
} lua_converter;

/* Finds the field of `parent` that YAML calls `key`, or returns NULL. */
static const wf_field *yaml_field(const wf_schema *parent, const char *key)
{
    for (const wf_field *field = parent->fields; field && field->name; field++)
        if (wf_streq(field->name, key) && !(field->flags & WF_LUA_ONLY))
            return field;
    return NULL;
}

static const wf_schema *schema_for(const wf_schema *parent, const char *key)
{
    const wf_field *field = yaml_field(parent, key);
    if (field)
        return field->schema;
    return parent->rest ? parent->rest : &wf_any_schema;
}

static wf_code *text_code(lua_converter *converter, const wf_value *value, bool is_literal)
{
    if (is_literal || !wf_has_expression(value))
        return wf_code_string(converter->arena, value->text);
    WF_AUTO_BUF wf_buf quoted = {0}; /* braces that were themselves quoted must not start an expression */
    for (const char *at = value->text; *at; at++)
        wf_buf_repeat(&quoted, *at, *at == '\'' ? 2 : 1);
    return wf_code_string(converter->arena,
                          wf_format(converter->arena, "${{ '%s' }}", wf_buf_keep(&quoted, converter->arena)));
}

static wf_code *number_code(lua_converter *converter, double number)
{
    char text[WF_NUMBER_SIZE];
    double parsed;
    if (isnan(number))
        return wf_code_raw(converter->arena, "0 / 0");
    if (isinf(number))
        return wf_code_raw(converter->arena, number > 0 ? "math.huge" : "-math.huge");
    if (!wf_parse_decimal(wf_span_of(wf_number_text(text, number, 15)), &parsed) || parsed != number)
        wf_number_text(text, number, 17);
    return wf_code_raw(converter->arena, wf_strdup(converter->arena, text));
}

/* Returns the source that stands for null. Lua has no null, and its empty table reads as a list. */
static const char *null_text(const wf_schema *schema)
{
    if (schema == &wf_any_schema)
        return "\"${{ null }}\"";
    return schema->kinds & WF_IS_BOOL ? "true" : "{}";
}

static void add_entry(lua_converter *converter, wf_code *table, const wf_entry *entry,
                      const wf_schema *parent, bool is_literal);
static wf_code *step_code(lua_converter *converter, const wf_value *step);

static wf_code *value_code(lua_converter *converter, const wf_value *value, const wf_schema *schema,
                           bool is_literal)
{
    if (schema->is_literal)
        is_literal = true;
    if (!value || value->kind == WF_NULL)
        return wf_code_raw(converter->arena, null_text(schema));
    switch (value->kind) {
    case WF_BOOL:
        return wf_code_raw(converter->arena, wf_to_text(converter->arena, value));
    case WF_NUMBER:
        return number_code(converter, value->number);
    case WF_STRING:
    case WF_TEMPLATE:
        return text_code(converter, value, is_literal);
    default:
        break;
    }
    if (schema == &wf_step_schema)
        return step_code(converter, value);
    if (schema == &wf_any_schema && value->kind == WF_OBJECT && !value->count)
        return wf_code_string(converter->arena, "${{ fromJSON('{}') }}");
    wf_code *table = wf_code_table(converter->arena, "", "");
    WF_EACH(entry, value) {
        if (entry->key)
            add_entry(converter, table, entry, wf_schema_variant(schema, value, WF_YAML), is_literal);
        else
            wf_code_add(table, NULL, value_code(converter, entry->value, schema->item, is_literal));
    }
    return table;
}

static void add_entry(lua_converter *converter, wf_code *table, const wf_entry *entry,
                      const wf_schema *parent, bool is_literal)
{
    bool known = yaml_field(parent, entry->key) != NULL;
    const wf_schema *schema = schema_for(parent, entry->key);
    const char *key = entry->key;
    if (known)
        key = wf_spell_key(converter->arena, entry->key, WF_LUA);
    if (wf_kind_of(entry->written_key) == WF_TEMPLATE)
        schema = &wf_any_schema;
    if (known && wf_ends_with(key, "timeout_minutes")) {
        if (wf_kind_of(entry->value) == WF_TEMPLATE)
            converter->needs_whole_minutes = true;
        if (wf_kind_of(entry->value) == WF_NUMBER) {
            if (entry->value->number >= 1)
                wf_code_add(table, key, number_code(converter, trunc(entry->value->number)));
            return;
        }
    }
    if (entry->value || !schema->is_condition)
        wf_code_add(table, key, value_code(converter, entry->value, schema, is_literal));
}

static bool is_all_digits(const char *text)
{
    return *text && strspn(text, "0123456789") == strlen(text);
}

/* Returns whether an input's text is a number or a boolean to a Lua constructor. */
static bool is_unquoted_input(const char *key, const char *text)
{
    if (wf_streq(key, "fetch-depth"))
        return is_all_digits(text);
    return !wf_word_in(key, "ref path name pattern") && wf_word_in(text, "true false");
}

/* Converts an action's input, which is text, to what its author would write in Lua. */
static wf_code *input_code(lua_converter *converter, const wf_entry *input)
{
    const char *text = wf_value_text(input->value);
    if (is_unquoted_input(input->key, text))
        return wf_code_raw(converter->arena, text);
    return value_code(converter, input->value, &wf_text_schema, false);
}

static bool is_computed_or_one_of(const wf_value *value, const char *words)
{
    return wf_kind_of(value) == WF_TEMPLATE || wf_word_in(wf_value_text(value), words);
}

/* Returns whether wf.checkout takes this input of actions/checkout. */
static bool fits_checkout(const wf_entry *input)
{
    if (wf_streq(input->key, "submodules"))
        return is_computed_or_one_of(input->value, "true false recursive");
    if (wf_word_in(input->key, "fetch-tags persist-credentials"))
        return is_computed_or_one_of(input->value, "true false");
    if (wf_streq(input->key, "fetch-depth"))
        return wf_kind_of(input->value) == WF_TEMPLATE || is_all_digits(wf_value_text(input->value));
    return wf_word_in(input->key, "ref path");
}

/* Returns whether wf.download takes this input of actions/download-artifact. */
static bool fits_download(const wf_entry *input)
{
    if (wf_streq(input->key, "merge-multiple"))
        return is_computed_or_one_of(input->value, "true false");
    return wf_word_in(input->key, "name pattern path");
}

static bool all_inputs_fit(const wf_value *with, bool (*fits)(const wf_entry *input))
{
    WF_EACH(input, with) {
        if (!fits(input))
            return false;
    }
    return wf_kind_of(with) != WF_TEMPLATE;
}

/* Returns the start of the Lua call that can replace a step's `uses` and `with`, or NULL. wf.cache and
 * wf.upload differ from GitHub's actions on purpose, so those keep their `uses`. */
static const char *constructor_for(const wf_value *step)
{
    const char *uses = wf_text_at(step, "uses");
    const wf_value *with = wf_value_get(step, "with");
    if (wf_starts_with(uses, "actions/checkout@") && all_inputs_fit(with, fits_checkout))
        return "wf.checkout(";
    if (wf_streq(uses, "actions/download-artifact@v4") && all_inputs_fit(with, fits_download))
        return "wf.download(";
    return NULL;
}

static wf_code *step_code(lua_converter *converter, const wf_value *step)
{
    const wf_value *script = wf_value_get(step, "run");
    bool is_text = wf_kind_of(script) == WF_STRING || wf_kind_of(script) == WF_TEMPLATE;
    if (is_text && wf_value_count(step) == 1)
        return text_code(converter, script, false);
    const char *constructor = constructor_for(step);
    wf_code *table = wf_code_table(converter->arena, constructor ? constructor : "wf.step(", ")");
    WF_EACH(entry, step) {
        if (constructor && wf_streq(entry->key, "with")) {
            WF_EACH(input, entry->value)
                wf_code_add(table, wf_spell_key(converter->arena, input->key, WF_LUA),
                            input_code(converter, input));
        } else if (wf_streq(constructor, "wf.download(") && wf_streq(entry->key, "name")) {
            wf_code_add(table, "step_name", value_code(converter, entry->value, &wf_text_schema, false));
        } else if (!constructor || !wf_streq(entry->key, "uses")) {
            add_entry(converter, table, entry, wf_schema_variant(&wf_step_schema, step, WF_YAML), false);
        }
    }
    if (constructor && table && !table->first)
        return wf_code_raw(converter->arena, wf_format(converter->arena, "%s)", constructor));
    return table;
}

static bool is_filter(const char *key)
{
    return wf_word_in(key, "include exclude");
}

/* Returns whether a mapping's keys, `include` and `exclude` aside, stand in sorted order. */
static bool has_sorted_keys(const wf_value *mapping)
{
    if (wf_kind_of(mapping) != WF_OBJECT)
        return true;
    const char *previous = "";
    WF_EACH(entry, mapping) {
        if (is_filter(entry->key))
            continue;
        if (strcmp(previous, entry->key) >= 0)
            return false;
        previous = entry->key;
    }
    return true;
}

/* Converts a mapping, and keeps its order if that matters. A Lua table's keys are read in sorted order, so
 * any other order needs a list of pairs. */
static wf_code *in_order(lua_converter *converter, const wf_value *mapping, const wf_schema *schema,
                         bool order_matters)
{
    wf_code *table = value_code(converter, mapping, schema, false);
    if (!table || !order_matters || has_sorted_keys(mapping))
        return table;
    wf_code *pairs = wf_code_table(converter->arena, "", "");
    for (wf_code *item = table->first, *next; item; item = next) {
        next = item->next;
        item->next = NULL;
        if (is_filter(item->key)) {
            wf_code_add(pairs, item->key, item);
            continue;
        }
        wf_code *pair = wf_code_table(converter->arena, "", "");
        wf_code_add(pair, NULL, wf_code_string(converter->arena, item->key));
        wf_code_add(pair, NULL, item);
        wf_code_add(pairs, NULL, pair);
    }
    return pairs;
}

/* Adds a strategy's keys to a job's table, which is where Lua has them. */
static void add_strategy(lua_converter *converter, wf_code *table, const wf_value *strategy,
                         const wf_schema *schema)
{
    if (wf_kind_of(strategy) == WF_TEMPLATE) { /* the whole of it is one expression, which is taken apart */
        const char *whole = ((const wf_expr *)strategy->code)->source;
        wf_code_add(
            table, "matrix",
            wf_code_string(converter->arena, wf_format(converter->arena, "${{ (%s).matrix }}", whole)));
        wf_code_add(
            table, "fail_fast",
            wf_code_string(converter->arena,
                           wf_format(converter->arena, "${{ toJSON((%s).fail-fast) != 'false' }}", whole)));
        wf_code_add(table, "max_parallel",
                    wf_code_string(converter->arena,
                                   wf_format(converter->arena, "${{ (%s).max-parallel || 256 }}", whole)));
    }
    WF_EACH(entry, strategy) {

        if (wf_streq(entry->key, "matrix"))
            wf_code_add(table, "matrix",
                        in_order(converter, entry->value, schema_for(schema, "matrix"), true));
        else
            add_entry(converter, table, entry, schema, false);
    }
}

static wf_code *defaults_code(lua_converter *converter, const char *shell, const wf_value *written)
{

    wf_value *run = wf_object(converter->arena);
    wf_value *defaults = wf_object(converter->arena);
    wf_set_text(converter->arena, run, "shell", shell);
    wf_extend(converter->arena, run, written);
    wf_set(converter->arena, defaults, "run", run);
    return value_code(converter, defaults, schema_for(&wf_workflow_schema, "defaults"), false);
}

static wf_code *job_code(lua_converter *converter, const wf_workflow *workflow, const wf_job *job,
                         const char *before)
{
    bool needs_sh =
        wf_value_truthy(wf_value_get(job->document, "container")) && !wf_find(workflow->defaults, "shell");

    const wf_schema *schema =
        wf_schema_variant(schema_for(&wf_workflow_schema, "jobs")->rest, job->document, WF_YAML);
    wf_code *table = wf_code_table(converter->arena,
                                   wf_format(converter->arena, "%swf.job(\"%s\", ", before, job->id), ")");
    WF_EACH(entry, job->document) {
        if (wf_streq(entry->key, "steps") || wf_streq(entry->key, "uses"))
            wf_code_add(table, "isolation", wf_code_string(converter->arena, "sandbox"));
        if (needs_sh && wf_streq(entry->key, "steps")) /* GitHub's default in a container */
            wf_code_add(table, "defaults", defaults_code(converter, "sh", job->defaults));
        if (needs_sh && wf_streq(entry->key, "defaults"))
            continue;
        if (wf_streq(entry->key, "strategy"))
            add_strategy(converter, table, entry->value, schema_for(schema, "strategy"));
        else
            add_entry(converter, table, entry, schema, false);
    }
    return table;
}

/* Chooses a name for a job's local variable that is not in `taken`, and adds it there. */
static const char *variable_for(lua_converter *converter, wf_value *taken, const char *id)
{
    const char *name = id;
    if (!wf_streq(id, "if"))
        name = wf_spell_key(converter->arena, id, WF_LUA);
    while (!converter->arena->failed &&
           (!wf_is_lua_name(name) || wf_word_in(name, "wf math _ENV") || wf_find(taken, name)))
        name = wf_format(converter->arena, "%s_job", name);
    wf_set(converter->arena, taken, name, NULL);
    return name;
}

int wf_convert(wf_buf *out, const wf_workflow *workflow, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    lua_converter converter = {.arena = &arena};
    wf_code *root = wf_code_table(&arena, "return wf.workflow(", ")");
    wf_code *jobs = wf_code_table(&arena, "", "");
    wf_value *variables = wf_map(&arena);
    wf_buf_puts(out, "local wf = require(\"wfrun\")\n\n");
    for (const wf_job *job = workflow->jobs; job < workflow->jobs + workflow->job_count; job++) {
        if (workflow->job_count > MAX_LOCALS) {
            wf_code_add(jobs, NULL, job_code(&converter, workflow, job, ""));
            continue;
        }
        const char *name = variable_for(&converter, variables, job->id);
        wf_code_write(out, &arena,
                      job_code(&converter, workflow, job, wf_format(&arena, "local %s = ", name)));
        wf_buf_puts(out, "\n\n");
        wf_code_add(jobs, NULL, wf_code_raw(&arena, name));
    }
    wf_code_add(root, "name", wf_code_string(&arena, workflow->name));
    WF_EACH(entry, workflow->document) {
        if (wf_streq(entry->key, "on")) /* without push, the first event is the default one */
            wf_code_add(root, "on",
                        in_order(&converter, entry->value, &wf_triggers_schema,
                                 !wf_workflow_takes(workflow, "push")));
        else if (!wf_word_in(entry->key, "name defaults jobs"))
            add_entry(&converter, root, entry, &wf_workflow_schema, false);
    }
    wf_code_add(root, "defaults", defaults_code(&converter, YAML_SHELL, workflow->defaults));
    if (converter.needs_whole_minutes)
        wf_code_add(root, "whole_minute_timeouts", wf_code_raw(&arena, "true"));
    wf_code_add(root, "jobs", jobs);
    wf_code_write(out, &arena, root);
    wf_buf_putc(out, '\n');
    WF_TRY(wf_arena_check(&arena, err));
    return wf_buf_check(out, err);
}
