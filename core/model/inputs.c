#include "model/inputs.h"

static bool has_type(const wf_value *definition, const char *type)
{
    return wf_streq(wf_text_at(definition, "type"), type);
}

/* Returns the kind of value that an input takes: by its `type`, or without one by its default. */
static wf_kind type_of(const wf_value *definition)
{
    if (has_type(definition, "boolean"))
        return WF_BOOL;
    if (has_type(definition, "number"))
        return WF_NUMBER;
    const wf_value *fallback = wf_value_get(definition, "default");
    if (has_type(definition, "") && fallback && wf_is_scalar(fallback))
        return fallback->kind;
    return WF_STRING;
}

static int check_choice(wf_arena *arena, const wf_entry *input, const char *text, wf_error *err)
{
    const wf_value *options = wf_value_get(input->value, "options");
    if (!has_type(input->value, "choice"))
        return WF_OK;
    WF_AUTO_BUF wf_buf all = {0};
    WF_EACH(option, options) {
        if (wf_streq(wf_value_text(option->value), text))
            return WF_OK;
        wf_buf_printf(&all, "%s'%s'", all.len ? ", " : "", wf_value_text(option->value));
    }
    return wf_fail(err, WF_EINVAL, "the input '%s' must be one of %s, but is '%s'", input->key,
                   wf_buf_keep(&all, arena), text);
}

/* Converts *value to the input's type. Any scalar will do for a string, and null for anything; otherwise the
 * type must be right. */
static int coerce(const wf_value **value, wf_arena *arena, const wf_entry *input, wf_error *err)
{
    wf_kind wanted = type_of(input->value);
    wf_kind found = wf_kind_of(*value);
    if (wanted == WF_STRING && wf_is_scalar(*value)) {
        *value = wf_stringify(arena, *value);
        if (found == WF_NULL)
            return WF_OK;
        return check_choice(arena, input, wf_value_text(*value), err);
    }
    if (found == WF_NULL && wanted == WF_BOOL)
        *value = wf_bool(false);
    else if (found == WF_NULL)
        *value = wf_number(arena, 0);
    else if (found != wanted)
        return wf_fail(err, WF_EINVAL, "the input '%s' must be %s, but is %s ('%s')", input->key,
                       wf_kind_name(wanted), wf_kind_name(found), wf_to_text(arena, *value));
    return WF_OK;
}

/* Reads text as the input's type where it can; coerce() refuses the rest. */
static const wf_value *parse(wf_arena *arena, const wf_entry *input, const wf_value *value)
{
    if (wf_kind_of(value) != WF_STRING)
        return value;
    const char *text = wf_value_text(value);
    wf_kind wanted = type_of(input->value);
    double number;
    if (wanted != WF_STRING && !*text)
        return NULL;
    if (wanted == WF_BOOL && (wf_equal_folded(text, "true") || wf_equal_folded(text, "false")))
        return wf_bool(wf_equal_folded(text, "true"));
    if (wanted == WF_NUMBER && wf_parse_decimal(wf_trim(wf_span_of(text)), &number))
        return wf_number(arena, number);
    return value;
}

/* Reports defaults that do not fit their inputs. With `as_text`, as for workflow_dispatch, a default is first
 * read as the input's type, and one that does not fit is only a warning. */
static void check_defaults(wf_diagnostics *diagnostics, const wf_value *definitions, bool as_text)
{
    WF_EACH(input, definitions) {
        const wf_value *written = wf_value_get(input->value, "default");
        const wf_value *value = written;
        if (as_text)
            value = parse(diagnostics->arena, input, written);
        if (has_type(input->value, "choice") && !wf_value_count(wf_value_get(input->value, "options"))) {
            wf_diagnose(diagnostics, wf_key_pos(input), "the choice input '%s' needs 'options'", input->key);
            continue;
        }
        wf_error err;
        if (!value || value->kind == WF_TEMPLATE || coerce(&value, diagnostics->arena, input, &err) == WF_OK)
            continue;
        /* The parentheses call the functions, not the macros that stop at WF_MANY_DIAGNOSTICS. */
        if (as_text)
            (wf_diagnose_warning)(diagnostics, wf_pos_of(written), "%s", err.message);
        else
            (wf_diagnose)(diagnostics, wf_pos_of(written), "%s", err.message);
    }
}

void wf_inputs_check_definitions(wf_diagnostics *diagnostics, const wf_workflow *workflow)
{
    const wf_value *dispatch = wf_dig(workflow->triggers, "workflow_dispatch.inputs");
    const wf_value *call = wf_dig(workflow->triggers, "workflow_call.inputs");
    check_defaults(diagnostics, workflow->inputs, false);
    check_defaults(diagnostics, dispatch, true);
    check_defaults(diagnostics, call, false);
    if (workflow->inputs && (dispatch || call))
        wf_diagnose(diagnostics, workflow->inputs->pos,
                    "'inputs' stands both at the top level and under 'on'");
}

/* Reports the names that a calling job gives although they are not declared, and the required ones that it
 * leaves out. `what` is "input" or "secret". */
static void check_names(wf_diagnostics *diagnostics, const wf_job *job, const wf_value *given,
                        const wf_value *declared, const char *what)
{
    WF_EACH(entry, given) {
        if (!wf_find(declared, entry->key))
            wf_diagnose(diagnostics, wf_key_pos(entry), "%s declares no %s '%s'%s", job->called->label, what,
                        entry->key, wf_key_hint(diagnostics->arena, declared, entry->key));
    }
    WF_EACH(entry, declared) {
        bool defaulted = job->called->dialect == WF_LUA && wf_find(entry->value, "default");
        if (wf_flag_at(entry->value, "required") && !defaulted && !wf_find(given, entry->key))
            wf_diagnose(diagnostics, job->uses->pos, "%s requires the %s '%s'", job->called->label, what,
                        entry->key);
    }
}

typedef enum access_level { NO_ACCESS, READ_ACCESS, WRITE_ACCESS } access_level;

static access_level level_of(const wf_value *permissions, const char *scope)
{
    const char *level = wf_text_at(permissions, scope);
    if (wf_kind_of(permissions) == WF_STRING) /* read-all or write-all */
        level = permissions->text;
    if (wf_starts_with(level, "write"))
        return WRITE_ACCESS;
    return wf_starts_with(level, "read") ? READ_ACCESS : NO_ACCESS;
}

static const wf_value *permissions_of(const wf_workflow *workflow, const wf_job *job)
{
    const wf_entry *own = wf_find(job->document, "permissions");
    if (own)
        return own->value;
    return wf_value_get(workflow->document, "permissions");
}

/* Warns of a called job that asks for more than its caller was granted. No token is limited here, but GitHub
 * would not start such a workflow. */
static void check_permissions(wf_diagnostics *diagnostics, const wf_value *granted, const wf_job *job)
{
    if (!granted)
        return;
    for (const wf_job *inner = job->called->jobs; inner < job->called->jobs + job->called->job_count;
         inner++) {
        WF_EACH(asked, permissions_of(job->called, inner)) {
            if (level_of(permissions_of(job->called, inner), asked->key) > level_of(granted, asked->key))
                wf_diagnose_refusal(
                    diagnostics, job->uses->pos,
                    "GitHub refuses this call: the job '%s' in %s asks for '%s: %s', which the caller's permissions lack",
                    inner->id, job->called->label, asked->key, wf_value_text(asked->value));
        }
    }
}

void wf_inputs_check_call(wf_diagnostics *diagnostics, const wf_workflow *workflow, const wf_job *job)
{
    const wf_workflow *called = job->called;
    if (!wf_workflow_takes(called, "workflow_call")) {
        wf_diagnose(diagnostics, job->uses->pos, "%s cannot be called: its 'on' does not list workflow_call",
                    called->label);
        return;
    }
    const wf_value *definitions = wf_workflow_inputs(called, "workflow_call");
    check_permissions(diagnostics, permissions_of(workflow, job), job);
    check_names(diagnostics, job, job->with, definitions, "input");
    WF_EACH(entry, job->with) {
        const wf_entry *input = wf_find(definitions, entry->key);
        const wf_value *value = entry->value;
        wf_error err;
        if (input && value && value->kind != WF_TEMPLATE &&
            coerce(&value, diagnostics->arena, input, &err) < 0)
            wf_diagnose(diagnostics, entry->value->pos, "%s", err.message);
    }
    /* A Lua workflow that declares no secrets takes any. */
    const wf_value *secrets = wf_dig(called->triggers, "workflow_call.secrets");
    if (wf_kind_of(job->secrets) != WF_STRING && (secrets || called->dialect == WF_YAML))
        check_names(diagnostics, job, job->secrets, secrets, "secret");
}

/* Fails if `given` names an input that the workflow does not take on this event. */
static int check_given_names(wf_arena *arena, const wf_workflow *workflow, const char *event,
                             const wf_value *given, wf_error *err)
{
    const wf_value *definitions = wf_workflow_inputs(workflow, event);
    WF_EACH(entry, given) {
        if (wf_find(definitions, entry->key))
            continue;
        const char *on_event = "";
        if (!workflow->inputs && workflow->triggers)
            on_event = wf_format(arena, " on %s", event);
        return wf_fail(err, WF_EINVAL, "%s has no input '%s'%s%s", workflow->label, entry->key, on_event,
                       wf_key_hint(arena, definitions, entry->key));
    }
    return WF_OK;
}

int wf_inputs_from_text(const wf_value **out, wf_arena *arena, const wf_workflow *workflow, const char *event,
                        const wf_value *given, const wf_scope *scope, wf_error *err)
{
    WF_TRY(check_given_names(arena, workflow, event, given, err));
    const wf_value *definitions = wf_workflow_inputs(workflow, event);
    /* GitHub hands a dispatched workflow everything but booleans as strings. */
    bool typed = workflow->inputs || !wf_streq(event, "workflow_dispatch");
    wf_value *inputs = wf_object(arena);
    WF_EACH(input, definitions) {
        const wf_value *text = wf_value_get(given, input->key);
        bool is_given = text != NULL;
        if (!text)
            WF_TRY(wf_expand(&text, arena, wf_value_get(input->value, "default"), scope, err));
        if (!text && has_type(input->value, "choice") && !typed)
            text = wf_value_at(wf_value_get(input->value, "options"), 0);
        bool as_text = !typed && !has_type(input->value, "boolean");
        if (!text && wf_flag_at(input->value, "required") && (typed || as_text))
            return wf_fail(err, WF_EINVAL, "%s requires the input '%s': add --input %s=VALUE",
                           workflow->label, input->key, input->key);
        const wf_value *value = parse(arena, input, text);
        if (!as_text || (is_given && wf_get_text(input->value, "type")))
            WF_TRY(coerce(&value, arena, input, err));
        if (as_text)
            value = wf_stringify(arena, text);
        wf_set(arena, inputs, input->key, value);
    }
    *out = inputs;
    return wf_arena_check(arena, err);
}

int wf_inputs_from_call(const wf_value **out, wf_arena *arena, const wf_job *job, const wf_scope *scope,
                        wf_error *err)
{
    wf_value *inputs = wf_object(arena);
    WF_EACH(input, wf_workflow_inputs(job->called, "workflow_call")) {
        const wf_value *written = wf_value_get(job->with, input->key);
        if (!written)
            written = wf_value_get(input->value, "default");
        const wf_value *value;
        WF_TRY(wf_expand(&value, arena, written, scope, err));
        if (coerce(&value, arena, input, err) < 0)
            return wf_wrap_pos(err, wf_pos_of(written));
        wf_set(arena, inputs, input->key, value);
    }
    *out = inputs;
    return wf_arena_check(arena, err);
}
