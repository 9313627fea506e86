/* Builds steps from their checked documents. */
#include "model/workflow.h"

#include <math.h>

typedef struct steps_builder {
    wf_diagnostics *diagnostics;
    wf_arena *arena;
    wf_steps steps;
    wf_value *ids;        /* those that were written, and for each generated stem how often it was used */
    wf_value *background; /* the ids of the background steps so far */
} steps_builder;

wf_condition wf_condition_of(const wf_value *checked)
{
    if (wf_kind_of(checked) == WF_OBJECT)
        return (wf_condition){.expression = wf_value_get(checked, "gate"),
                              .function = wf_value_get(checked, "ask")};
    if (wf_kind_of(checked) == WF_FUNCTION)
        return (wf_condition){.function = checked};
    return (wf_condition){.expression = checked};
}

void wf_check_id(wf_diagnostics *diagnostics, wf_pos pos, const char *what, const char *id)
{
    if (!wf_is_identifier(wf_span_of(id)) || strlen(id) >= 100)
        wf_diagnose(
            diagnostics, pos,
            "the %s id '%s' must start with a letter or '_', hold only letters, digits, '-' and '_', and "
            "be under 100 characters",
            what, id);
    else if (wf_starts_with(id, "__"))
        wf_diagnose(diagnostics, pos, "the %s id '%s' starts with '__', which is reserved", what, id);
}

/* Makes an id for a step that has none: "__run" for the first of its kind, and then "__run_2". */
static const char *generate_id(steps_builder *builder, const char *source)
{
    char *stem = (char *)wf_format(builder->arena, "__%s", source);
    for (char *c = stem; *c; c++)
        if (!wf_is_letter(*c) && !wf_is_digit(*c) && *c != '-')
            *c = '_';
    double uses = wf_number_at(builder->ids, stem) + 1;
    wf_set_number(builder->arena, builder->ids, stem, uses);
    if (uses > 1)
        return wf_format(builder->arena, "%s_%.0f", stem, uses);
    return stem;
}

static void set_id(steps_builder *builder, wf_step *step, const char *stem)
{
    const wf_value *id = wf_value_get(step->document, "id");
    if (!id) {
        step->id = generate_id(builder, stem);
        return;
    }
    step->id = id->text;
    wf_check_id(builder->diagnostics, id->pos, "step", id->text);
    if (wf_find(builder->ids, id->text))
        wf_diagnose(builder->diagnostics, id->pos, "the step id '%s' is already used on line %d", id->text,
                    wf_pos_of(wf_value_get(builder->ids, id->text)).line);
    else
        wf_set(builder->arena, builder->ids, id->text, id);
}

static const char *stem_for(const wf_reference *reference)
{
    if (reference->kind == WF_USES_SELF)
        return "selfRepository";
    if (reference->kind == WF_USES_LOCAL)
        return "self";
    return reference->repository ? reference->repository : reference->path;
}

/* Fills in a step that uses an action, and returns the stem of its generated id. */
static const char *read_uses(steps_builder *builder, wf_step *step, const wf_value *uses)
{
    wf_reference reference;
    step->kind = WF_STEP_USES;
    step->uses = wf_value_text(uses);
    step->with = wf_value_get(step->document, "with");
    if (wf_reference_parse(&reference, builder->arena, step->uses))
        return stem_for(&reference);
    if (uses)
        wf_diagnose(builder->diagnostics, uses->pos,
                    "'%s' is not of the form owner/repo[/path]@ref, ./path, $/path or docker://image",
                    step->uses);
    return "";
}

static bool is_whole_number(const wf_value *number, double least, double most)
{
    double value = wf_value_number(number);
    return value >= least && value <= most && value == floor(value);
}

static void read_run(steps_builder *builder, wf_step *step)
{
    step->run = wf_value_get(step->document, "run");
    step->shell = wf_value_get(step->document, "shell");
    step->working_directory = wf_value_get(step->document, "working-directory");
    step->ok_exit_codes = wf_value_get(step->document, "ok-exit-codes");
    step->junit = wf_value_get(step->document, "junit");
    wf_kind kind = wf_kind_of(step->run);
    if (kind == WF_ARRAY && !step->run->count)
        wf_diagnose(builder->diagnostics, step->run->pos, "'run' is an empty argument list");
    if ((kind == WF_ARRAY || kind == WF_FUNCTION) && step->shell)
        wf_diagnose(builder->diagnostics, step->shell->pos,
                    "'shell' applies only to a script, but 'run' is %s", wf_kind_name(kind));
    WF_EACH(code, step->ok_exit_codes) {
        if (!is_whole_number(code->value, 0, 255))
            wf_diagnose(builder->diagnostics, code->value->pos,
                        "'ok_exit_codes' takes whole numbers from 0 to 255");
    }
}

static void read_retry(steps_builder *builder, wf_step *step)
{
    const wf_value *attempts = wf_dig(step->document, "retry.attempts");
    const wf_value *delay = wf_dig(step->document, "retry.delay-seconds");
    if (is_whole_number(attempts, 1, 1000))
        step->attempts = (unsigned)attempts->number;
    else if (attempts)
        wf_diagnose(builder->diagnostics, attempts->pos, "'attempts' must be a whole number from 1 to 1000");
    step->delay_seconds = wf_value_number(delay);
    if (!(step->delay_seconds >= 0))
        wf_diagnose(builder->diagnostics, wf_pos_of(delay), "'delay_seconds' must not be negative");
}

/* Reads the id or ids of the background steps that a step waits for or cancels. */
static void read_targets(steps_builder *builder, wf_step *step, const wf_value *named)
{
    wf_value *targets = wf_array(builder->arena);
    if (wf_kind_of(named) == WF_STRING)
        wf_push(builder->arena, targets, named);
    wf_extend(builder->arena, targets, named);
    WF_EACH(target, targets) {
        const char *id = wf_value_text(target->value);
        if (!wf_find(builder->background, id))
            wf_diagnose(builder->diagnostics, target->value->pos,
                        "no earlier background step has the id '%s'%s", id,
                        wf_key_hint(builder->arena, builder->background, id));
    }
    step->targets = targets;
}

static wf_step *new_step(steps_builder *builder, const wf_value *document)
{
    wf_step *step = &builder->steps.items[builder->steps.count++];
    *step = (wf_step){.document = document,
                      .condition = wf_condition_of(wf_value_get(document, "if")),
                      .name = wf_value_get(document, "name"),
                      .env = wf_value_get(document, "env"),
                      .timeout_minutes = wf_value_get(document, "timeout-minutes"),
                      .continue_on_error = wf_value_get(document, "continue-on-error"),
                      .attempts = 1};
    return step;
}

static const wf_step *add_step(steps_builder *builder, const wf_value *document, bool in_parallel)
{
    wf_step *step = new_step(builder, document);
    const char *stem = "run";
    if (wf_find(document, "uses")) {
        stem = read_uses(builder, step, wf_value_get(document, "uses"));
    } else if (wf_find(document, "wait")) {
        step->kind = WF_STEP_WAIT;
        stem = "wait";
        read_targets(builder, step, wf_value_get(document, "wait"));
    } else if (wf_find(document, "cancel")) {
        step->kind = WF_STEP_CANCEL;
        stem = "cancel";
        read_targets(builder, step, wf_value_get(document, "cancel"));
    } else if (wf_find(document, "wait-all")) {
        step->kind = WF_STEP_WAIT;
        stem = "wait";
        const wf_value *all = wf_value_get(document, "wait-all");
        if (wf_kind_of(all) == WF_BOOL && !all->boolean)
            wf_diagnose(builder->diagnostics, all->pos, "'wait-all' must be true or empty");
    } else {
        read_run(builder, step);
    }
    set_id(builder, step, stem);
    read_retry(builder, step);
    if (in_parallel && (step->kind > WF_STEP_USES || wf_find(document, "parallel")))
        wf_diagnose(builder->diagnostics, document->pos,
                    "'parallel' may hold only steps with 'run' or 'uses'");
    step->background = in_parallel || wf_flag_at(document, "background");
    if (step->background)
        wf_set(builder->arena, builder->background, step->id, NULL);
    return step;
}

/* Adds a `parallel` group: its steps in the background, and a wait for them. */
static void add_group(steps_builder *builder, const wf_value *document)
{
    wf_value *targets = wf_array(builder->arena);
    WF_EACH(member, wf_value_get(document, "parallel"))
        wf_push(builder->arena, targets,
                wf_string(builder->arena, add_step(builder, member->value, true)->id));
    wf_step *wait = new_step(builder, document);
    wait->kind = WF_STEP_WAIT;
    wait->targets = targets;
    set_id(builder, wait, "wait");
}

wf_steps wf_steps_build(wf_diagnostics *diagnostics, const wf_value *list)
{
    wf_arena *arena = diagnostics->arena;
    size_t total = wf_value_count(list);
    WF_EACH(entry, list)
        total += wf_value_count(wf_value_get(entry->value, "parallel"));
    steps_builder builder = {.diagnostics = diagnostics,
                             .arena = arena,
                             .steps = {.items = WF_NEW_ARRAY(arena, wf_step, total)},
                             .ids = wf_object(arena),
                             .background = wf_object(arena)};
    if (!builder.steps.items)
        return builder.steps;
    WF_EACH(entry, list) {
        if (wf_find(entry->value, "parallel"))
            add_group(&builder, entry->value);
        else
            add_step(&builder, entry->value, false);
    }
    return builder.steps;
}
