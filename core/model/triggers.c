/* Checks what stands under `on`, beyond its shape. */
#include "model/cron.h"
#include "model/workflow.h"
#include "model/workflow_schema.h"

static void add_named_trigger(wf_faults *faults, wf_value *triggers, const wf_value *name)
{
    wf_nearest nearest = {.name = name->text};
    for (const wf_field *event = wf_triggers_schema.fields; event->name; event++) {
        if (wf_streq(event->name, name->text)) {
            wf_set(faults->arena, triggers, event->name, NULL);
            return;
        }
        wf_nearest_offer(&nearest, event->name);
    }
    wf_fault(faults, name->pos, "unknown event '%s'%s", name->text, wf_nearest_hint(&nearest, faults->arena));
}

static void check_filters(wf_faults *faults, const wf_value *settings)
{
    WF_EACH(entry, settings) {
        const char *opposite = entry->key ? wf_format(faults->arena, "%s-ignore", entry->key) : "";
        if (wf_find(settings, opposite))
            wf_fault_refused(faults, wf_key_pos(wf_find(settings, opposite)),
                             "GitHub does not allow '%s' together with '%s'", opposite, entry->key);
    }
}

static void check_cron(wf_faults *faults, const wf_value *cron)
{
    wf_timetable table;
    wf_error err;
    int status = cron ? wf_timetable_parse(&table, faults->arena, wf_value_text(cron), &err) : WF_OK;
    if (status == WF_ENOTFOUND)
        wf_fault_refused(faults, cron->pos, "GitHub refuses %s", err.message);
    else if (status < 0)
        wf_fault(faults, cron->pos, "%s", err.message);
}

const wf_value *wf_triggers_build(wf_faults *faults, const wf_value *on)
{
    if (!on || on->kind == WF_OBJECT) {
        WF_EACH(event, on)
            check_filters(faults, event->value);
        WF_EACH(entry, wf_value_get(on, "schedule"))
            check_cron(faults, wf_value_get(entry->value, "cron"));
        return on;
    }
    wf_value *triggers = wf_object(faults->arena);
    if (on->kind == WF_STRING)
        add_named_trigger(faults, triggers, on);
    WF_EACH(name, on)
        add_named_trigger(faults, triggers, name->value);
    return triggers;
}
