/* Builds a workflow's triggers from `on`, with the checks that its schema cannot make. */
#include "model/cron.h"
#include "model/filter_pattern.h"
#include "model/filters.h"
#include "model/workflow.h"
#include "model/workflow_schema.h"

enum { MAX_QUOTED = 80 };

static void add_named_trigger(wf_diagnostics *diagnostics, wf_value *triggers, const wf_value *name)
{
    wf_nearest nearest = {.name = name->text};
    for (const wf_field *event = wf_triggers_schema.fields; event->name; event++) {
        if (wf_streq(event->name, name->text)) {
            wf_set(diagnostics->arena, triggers, event->name, NULL);
            return;
        }
        wf_nearest_offer(&nearest, event->name);
    }
    wf_diagnose(diagnostics, name->pos, "unknown event '%s'%s", name->text,
                wf_nearest_hint(&nearest, diagnostics->arena));
}

static void check_patterns(wf_diagnostics *diagnostics, const wf_entry *filter)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *items = wf_filter_items(&arena, filter->value);
    size_t negations = 0;
    WF_EACH(item, items) {
        const char *text = wf_as_typed(&arena, item->value);
        wf_filter_pattern pattern;
        wf_error err;
        if (wf_filter_pattern_compile(&pattern, &arena, text, &err) == WF_EINVAL)
            wf_diagnose_refusal(diagnostics, wf_pos_of(item->value), "GitHub refuses the pattern '%s': %s",
                                wf_excerpt(&arena, wf_span_of(text), MAX_QUOTED), err.message);
        negations += pattern.is_negated;
    }
    if (negations && negations == wf_value_count(items))
        wf_diagnose_warning(diagnostics, wf_key_pos(filter),
                            "'%s' matches nothing: a pattern with '!' only takes from those before it",
                            filter->key);
    diagnostics->arena->failed |= arena.failed;
}

static void check_filters(wf_diagnostics *diagnostics, const wf_value *settings)
{
    WF_EACH(entry, settings) {
        if (!entry->key)
            continue;
        if (wf_word_in(entry->key, "branches branches-ignore tags tags-ignore paths paths-ignore"))
            check_patterns(diagnostics, entry);
        const char *opposite = wf_format(diagnostics->arena, "%s-ignore", entry->key);
        if (wf_find(settings, opposite))
            wf_diagnose_refusal(diagnostics, wf_key_pos(wf_find(settings, opposite)),
                                "GitHub does not allow '%s' together with '%s'", opposite, entry->key);
    }
}

static void check_cron(wf_diagnostics *diagnostics, const wf_value *cron)
{
    if (!cron)
        return;
    wf_cron parsed;
    wf_error err;
    int status = wf_cron_parse(&parsed, diagnostics->arena, wf_value_text(cron), &err);
    if (status == WF_ENOTFOUND)
        wf_diagnose_refusal(diagnostics, cron->pos, "GitHub refuses %s", err.message);
    else if (status < 0)
        wf_diagnose(diagnostics, cron->pos, "%s", err.message);
}

const wf_value *wf_triggers_build(wf_diagnostics *diagnostics, const wf_value *on)
{
    if (!on || on->kind == WF_OBJECT) {
        WF_EACH(event, on)
            check_filters(diagnostics, event->value);
        WF_EACH(entry, wf_value_get(on, "schedule"))
            check_cron(diagnostics, wf_value_get(entry->value, "cron"));
        return on;
    }
    wf_value *triggers = wf_object(diagnostics->arena);
    if (on->kind == WF_STRING)
        add_named_trigger(diagnostics, triggers, on);
    WF_EACH(name, on)
        add_named_trigger(diagnostics, triggers, name->value);
    return triggers;
}
