/* Checks what stands under `on`, beyond its shape. */
#include "model/shapes.h"
#include "model/workflow.h"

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
            wf_fault_warn(faults, wf_key_pos(wf_find(settings, opposite)),
                          "GitHub does not allow '%s' together with '%s'", opposite, entry->key);
    }
}

typedef struct cron_field {
    const char *name;
    uint64_t least, most;
    const char *words;
} cron_field;

static const cron_field cron_fields[] = {{"minute", 0, 59, ""},
                                         {"hour", 0, 23, ""},
                                         {"day", 1, 31, ""},
                                         {"month", 1, 12, "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"},
                                         {"weekday", 0, 7, "SUN MON TUE WED THU FRI SAT"}};

static bool is_cron_value(wf_span text, const cron_field *field)
{
    uint64_t number;
    for (wf_span words = wf_span_of(field->words), word; wf_split(&words, ' ', &word);)
        if (wf_compare_folded(word, text) == 0)
            return true;
    return wf_parse_digits(text, 10, &number) && number >= field->least && number <= field->most;
}

/* A list of `*`, values and ranges, each with an optional step. */
static bool is_cron_field(wf_span text, const cron_field *field)
{
    for (wf_span step, range = {"", 0}, first = {"", 0}; wf_split(&text, ',', &step);) {
        uint64_t size;
        if (!wf_split(&step, '/', &range) || (step.len && (!wf_parse_digits(step, 10, &size) || !size)))
            return false;
        if (!wf_span_is(range, "*") && (!wf_split(&range, '-', &first) || !is_cron_value(first, field) ||
                                        (range.len && !is_cron_value(range, field))))
            return false;
    }
    return true;
}

static void check_cron(wf_faults *faults, const wf_value *cron)
{
    size_t count = 0;
    for (wf_span rest = wf_trim(wf_value_span(cron)), text; wf_split(&rest, ' ', &text);
         count += text.len > 0)
        if (count < WF_COUNT(cron_fields) && !is_cron_field(text, &cron_fields[count]))
            wf_fault_warn(faults, cron->pos, "GitHub refuses '%.*s' as a schedule's %s", (int)text.len,
                          text.ptr, cron_fields[count].name);
    if (cron && count != WF_COUNT(cron_fields))
        wf_fault(faults, cron->pos,
                 "the schedule '%s' needs five fields: minute, hour, day, month and weekday", cron->text);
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
