#include "model/convert.h"

#include "model/lua_text.h"
#include "model/workflow_schema.h"

#include <math.h>

/* Lua allows a function 200 local variables. */
/* It has no pipefail, unlike Lua's. */
#define YAML_SHELL "bash -e {0}"

enum { MAX_LOCALS = 150 };

typedef struct converter {
    wf_arena *arena;
    bool needs_whole_minutes;
} converter;

static const wf_schema *schema_for(const wf_schema *parent, const char *key, bool *known)
{
    for (const wf_field *field = parent->fields; field && field->name; field++) {
        if ((*known = wf_streq(field->name, key) && !(field->flags & WF_LUA_ONLY)))
            return field->schema;
    }
    return parent->rest ? parent->rest : &wf_any_schema;
}

static wf_code *text_code(converter *c, const wf_value *value, bool is_literal)
{
    if (is_literal || !wf_has_expression(value))
        return wf_code_string(c->arena, value->text);
    WF_AUTO_BUF wf_buf quoted = {0}; /* braces that were themselves quoted must not come alive */
    for (const char *at = value->text; *at; at++)
        wf_buf_repeat(&quoted, *at, *at == '\'' ? 2 : 1);
    return wf_code_string(c->arena, wf_format(c->arena, "${{ '%s' }}", wf_buf_keep(&quoted, c->arena)));
}

static wf_code *number_code(converter *c, double number)
{
    char text[WF_NUMBER_SIZE];
    double again;
    if (!isfinite(number))
        return wf_code_raw(c->arena, isnan(number) ? "0 / 0" : number > 0 ? "math.huge" : "-math.huge");
    if (!wf_parse_decimal(wf_span_of(wf_number_text(text, number, 15)), &again) || again != number)
        wf_number_text(text, number, 17);
    return wf_code_raw(c->arena, wf_strdup(c->arena, text));
}

static void add_entry(converter *c, wf_code *table, const wf_entry *entry, const wf_schema *parent,
                      bool is_literal);
static wf_code *step_code(converter *c, const wf_value *step);

static wf_code *value_code(converter *c, const wf_value *value, const wf_schema *schema, bool is_literal)
{
    is_literal |= schema->is_literal;
    bool free_form = schema == &wf_any_schema;
    if (!value || value->kind == WF_NULL) /* Lua has no null, and its empty table reads as a list */
        return wf_code_raw(c->arena, free_form                    ? "\"${{ null }}\""
                                     : schema->kinds & WF_IS_BOOL ? "true"
                                                                  : "{}");
    switch (value->kind) {
    case WF_BOOL:
        return wf_code_raw(c->arena, wf_to_text(c->arena, value));
    case WF_NUMBER:
        return number_code(c, value->number);
    case WF_STRING:
    case WF_TEMPLATE:
        return text_code(c, value, is_literal);
    default:
        break;
    }
    if (schema == &wf_step_schema)
        return step_code(c, value);
    if (free_form && value->kind == WF_OBJECT && !value->count)
        return wf_code_string(c->arena, "${{ fromJSON('{}') }}");
    wf_code *table = wf_code_table(c->arena, "", "");
    WF_EACH(entry, value) {
        if (entry->key)
            add_entry(c, table, entry, wf_schema_variant(schema, value, WF_YAML), is_literal);
        else
            wf_code_add(table, NULL, value_code(c, entry->value, schema->item, is_literal));
    }
    return table;
}

static void add_entry(converter *c, wf_code *table, const wf_entry *entry, const wf_schema *parent,
                      bool is_literal)
{
    bool known = false;
    const wf_schema *schema = schema_for(parent, entry->key, &known);
    const char *key = known ? wf_spell_key(c->arena, entry->key, WF_LUA) : entry->key;
    if (wf_kind_of(entry->written_key) == WF_TEMPLATE)
        schema = &wf_any_schema;
    if (known && wf_ends_with(key, "timeout_minutes")) {
        c->needs_whole_minutes |= wf_kind_of(entry->value) == WF_TEMPLATE;
        if (wf_kind_of(entry->value) == WF_NUMBER) {
            wf_code_add(table, key,
                        entry->value->number >= 1 ? number_code(c, trunc(entry->value->number)) : NULL);
            return;
        }
    }
    if (entry->value || !schema->is_condition)
        wf_code_add(table, key, value_code(c, entry->value, schema, is_literal));
}

/* An action's input, which is text, as its author would write it in Lua. */
static wf_code *input_code(converter *c, const wf_entry *input)
{
    const char *text = wf_value_text(input->value);
    bool bare = wf_streq(input->key, "fetch-depth")
                    ? *text && strspn(text, "0123456789") == strlen(text)
                    : !wf_word_in(input->key, "ref path name pattern") && wf_word_in(text, "true false");
    return bare ? wf_code_raw(c->arena, text) : value_code(c, input->value, &wf_text_schema, false);
}

/* wf.cache and wf.upload differ from GitHub's actions on purpose, so those keep their `uses`. */
static const char *constructor_for(const wf_value *step)
{
    const char *uses = wf_text_at(step, "uses");
    bool checkout = wf_starts_with(uses, "actions/checkout@"),
         download = wf_streq(uses, "actions/download-artifact@v4");
    bool fits = (checkout || download) && wf_kind_of(wf_value_get(step, "with")) != WF_TEMPLATE;
    WF_EACH(input, wf_value_get(step, "with")) {
        const char *text = wf_value_text(input->value);
        bool computed = wf_kind_of(input->value) == WF_TEMPLATE;
        if (wf_word_in(input->key, checkout ? "submodules fetch-tags persist-credentials" : "merge-multiple"))
            fits &= computed || wf_word_in(text, wf_streq(input->key, "submodules") ? "true false recursive"
                                                                                    : "true false");
        else if (checkout && wf_streq(input->key, "fetch-depth"))
            fits &= computed || (*text && strspn(text, "0123456789") == strlen(text));
        else
            fits &= wf_word_in(input->key, checkout ? "ref path" : "name pattern path");
    }
    return !fits ? NULL : checkout ? "wf.checkout(" : "wf.download(";
}

static wf_code *step_code(converter *c, const wf_value *step)
{
    const char *constructor = constructor_for(step);
    wf_code *table = wf_code_table(c->arena, constructor ? constructor : "wf.step(", ")");
    WF_EACH(entry, step) {
        if (constructor && wf_streq(entry->key, "with")) {
            WF_EACH(input, entry->value)
                wf_code_add(table, wf_spell_key(c->arena, input->key, WF_LUA), input_code(c, input));
        } else if (wf_streq(constructor, "wf.download(") && wf_streq(entry->key, "name")) {
            wf_code_add(table, "step_name", value_code(c, entry->value, &wf_text_schema, false));
        } else if (!constructor || !wf_streq(entry->key, "uses")) {
            add_entry(c, table, entry, wf_schema_variant(&wf_step_schema, step, WF_YAML), false);
        }
    }
    return constructor && table && !table->first
               ? wf_code_raw(c->arena, wf_format(c->arena, "%s)", constructor))
               : table;
}

static bool is_filter(const char *key)
{
    return wf_word_in(key, "include exclude");
}

/* A Lua table's keys are read in sorted order; where another order matters, they become a list of pairs. */
static wf_code *in_order(converter *c, const wf_value *mapping, const wf_schema *schema, bool order_matters)
{
    wf_code *table = value_code(c, mapping, schema, false);
    const char *previous = "";
    bool sorted = true;
    WF_EACH(entry, wf_kind_of(mapping) == WF_OBJECT ? mapping : NULL) {
        sorted &= is_filter(entry->key) || strcmp(previous, entry->key) < 0;
        previous = is_filter(entry->key) ? previous : entry->key;
    }
    if (sorted || !order_matters || !table)
        return table;
    wf_code *pairs = wf_code_table(c->arena, "", "");
    for (wf_code *item = table->first, *next; item; item = next) {
        next = item->next;
        item->next = NULL;
        wf_code *pair = is_filter(item->key) ? NULL : wf_code_table(c->arena, "", "");
        wf_code_add(pair, NULL, wf_code_string(c->arena, item->key));
        wf_code_add(pair ? pair : pairs, pair ? NULL : item->key, item);
        wf_code_add(pairs, NULL, pair);
    }
    return pairs;
}

static void add_strategy(converter *c, wf_code *table, const wf_value *strategy, const wf_schema *schema)
{
    if (wf_kind_of(strategy) == WF_TEMPLATE) { /* the whole of it is one expression, which is taken apart */
        const char *whole = ((const wf_expr *)strategy->code)->source;
        wf_code_add(table, "matrix",
                    wf_code_string(c->arena, wf_format(c->arena, "${{ (%s).matrix }}", whole)));
        wf_code_add(
            table, "fail_fast",
            wf_code_string(c->arena, wf_format(c->arena, "${{ toJSON((%s).fail-fast) != 'false' }}", whole)));
        wf_code_add(table, "max_parallel",
                    wf_code_string(c->arena, wf_format(c->arena, "${{ (%s).max-parallel || 256 }}", whole)));
    }
    WF_EACH(entry, strategy) {
        bool known;
        if (wf_streq(entry->key, "matrix"))
            wf_code_add(table, "matrix",
                        in_order(c, entry->value, schema_for(schema, "matrix", &known), true));
        else
            add_entry(c, table, entry, schema, false);
    }
}

static wf_code *defaults_code(converter *c, const char *shell, const wf_value *written)
{
    bool known;
    wf_value *run = wf_object(c->arena), *defaults = wf_object(c->arena);
    wf_set_text(c->arena, run, "shell", shell);
    wf_extend(c->arena, run, written);
    wf_set(c->arena, defaults, "run", run);
    return value_code(c, defaults, schema_for(&wf_workflow_schema, "defaults", &known), false);
}

static wf_code *job_code(converter *c, const wf_workflow *workflow, const wf_job *job, const char *before)
{
    bool needs_sh =
        wf_value_truthy(wf_value_get(job->document, "container")) && !wf_find(workflow->defaults, "shell");
    bool known;
    const wf_schema *schema =
        wf_schema_variant(schema_for(&wf_workflow_schema, "jobs", &known)->rest, job->document, WF_YAML);
    wf_code *table = wf_code_table(c->arena, wf_format(c->arena, "%swf.job(\"%s\", ", before, job->id), ")");
    WF_EACH(entry, job->document) {
        if (wf_streq(entry->key, "steps") || wf_streq(entry->key, "uses"))
            wf_code_add(table, "isolation", wf_code_string(c->arena, "sandbox"));
        if (needs_sh && wf_streq(entry->key, "steps")) /* GitHub's default in a container */
            wf_code_add(table, "defaults", defaults_code(c, "sh", job->defaults));
        if (needs_sh && wf_streq(entry->key, "defaults"))
            continue;
        if (wf_streq(entry->key, "strategy"))
            add_strategy(c, table, entry->value, schema_for(schema, "strategy", &known));
        else
            add_entry(c, table, entry, schema, false);
    }
    return table;
}

static const char *variable_for(converter *c, wf_value *taken, const char *id)
{
    const char *name = wf_streq(id, "if") ? id : wf_spell_key(c->arena, id, WF_LUA);
    while (!c->arena->failed &&
           (!wf_is_lua_name(name) || wf_word_in(name, "wf math _ENV") || wf_find(taken, name)))
        name = wf_format(c->arena, "%s_job", name);
    wf_set(c->arena, taken, name, NULL);
    return name;
}

int wf_convert(wf_buf *out, const wf_workflow *workflow, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    converter c = {&arena, false};
    wf_code *root = wf_code_table(&arena, "return wf.workflow(", ")"), *jobs = wf_code_table(&arena, "", "");
    wf_value *variables = wf_map(&arena);
    wf_buf_puts(out, "local wf = require(\"wfrun\")\n\n");
    for (const wf_job *job = workflow->jobs; job < workflow->jobs + workflow->job_count; job++) {
        if (workflow->job_count > MAX_LOCALS) {
            wf_code_add(jobs, NULL, job_code(&c, workflow, job, ""));
            continue;
        }
        const char *name = variable_for(&c, variables, job->id);
        wf_code_write(out, &arena, job_code(&c, workflow, job, wf_format(&arena, "local %s = ", name)));
        wf_buf_puts(out, "\n\n");
        wf_code_add(jobs, NULL, wf_code_raw(&arena, name));
    }
    wf_code_add(root, "name", wf_code_string(&arena, workflow->name));
    WF_EACH(entry, workflow->document) {
        if (wf_streq(entry->key, "on")) /* without push, the first event is the default one */
            wf_code_add(
                root, "on",
                in_order(&c, entry->value, &wf_triggers_schema, !wf_workflow_takes(workflow, "push")));
        else if (!wf_word_in(entry->key, "name defaults jobs"))
            add_entry(&c, root, entry, &wf_workflow_schema, false);
    }
    wf_code_add(root, "defaults", defaults_code(&c, YAML_SHELL, workflow->defaults));
    wf_code_add(root, "whole_minute_timeouts", c.needs_whole_minutes ? wf_code_raw(&arena, "true") : NULL);
    wf_code_add(root, "jobs", jobs);
    wf_code_write(out, &arena, root);
    wf_buf_putc(out, '\n');
    WF_TRY(wf_arena_check(&arena, err));
    return wf_buf_check(out, err);
}
