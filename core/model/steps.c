/* Builds steps from their checked documents. */
#include "model/workflow.h"

#include <math.h>

typedef struct builder {
    wf_diagnostics *diagnostics;
    wf_arena *arena;
    wf_steps steps;
    wf_value *ids;        /* those that were written, and for each generated stem how often it was used */
    wf_value *background; /* the ids of the background steps so far */
} builder;

bool wf_reference_parse(wf_reference *out, wf_arena *arena, const char *uses)
{
    if (wf_starts_with(uses, "docker://")) {
        *out = (wf_reference){WF_USES_IMAGE, .path = uses + strlen("docker://")};
        return *out->path;
    }
    if (wf_starts_with(uses, "./")) {
        *out = (wf_reference){WF_USES_LOCAL, .path = uses + 2};
        return true;
    }
    const char *at = strchr(uses, '@');
    if (wf_starts_with(uses, "$/")) {
        *out = (wf_reference){WF_USES_SELF, .path = uses + 1 + strspn(uses + 1, "/")};
        return !at;
    }
    if (!at || !at[1] || strchr(at + 1, '@'))
        return false;
    wf_span rest = {uses, (size_t)(at - uses)}, owner, name;
    if (!wf_split(&rest, '/', &owner) || !wf_split(&rest, '/', &name) || !owner.len || !name.len)
        return false;
    *out = (wf_reference){WF_USES_REMOTE, wf_strndup(arena, uses, owner.len + 1 + name.len),
                          wf_strndup(arena, rest.ptr, rest.len), at + 1};
    return true;
}

wf_condition wf_condition_of(const wf_value *checked)
{
    if (wf_kind_of(checked) == WF_OBJECT)
        return (wf_condition){wf_value_get(checked, "gate"), wf_value_get(checked, "ask")};
    return wf_kind_of(checked) == WF_FUNCTION ? (wf_condition){NULL, checked} : (wf_condition){checked, NULL};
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

static const char *generate_id(builder *b, const char *source)
{
    char *stem = (char *)wf_format(b->arena, "__%s", source);
    for (char *c = stem; *c; c++)
        if (!wf_is_letter(*c) && !wf_is_digit(*c) && *c != '-')
            *c = '_';
    double uses = wf_number_at(b->ids, stem) + 1;
    wf_set_number(b->arena, b->ids, stem, uses);
    return uses > 1 ? wf_format(b->arena, "%s_%.0f", stem, uses) : stem;
}

static void name_step(builder *b, wf_step *step, const char *stem)
{
    const wf_value *id = wf_value_get(step->document, "id");
    step->id = id ? id->text : generate_id(b, stem);
    if (!id)
        return;
    wf_check_id(b->diagnostics, id->pos, "step", id->text);
    if (wf_find(b->ids, id->text))
        wf_diagnose(b->diagnostics, id->pos, "the step id '%s' is already used on line %d", id->text,
                    wf_pos_of(wf_value_get(b->ids, id->text)).line);
    else
        wf_set(b->arena, b->ids, id->text, id);
}

/* Returns the stem of the step's generated id. */
static const char *read_uses(builder *b, wf_step *step, const wf_value *uses)
{
    wf_reference reference;
    step->kind = WF_STEP_USES;
    step->uses = wf_value_text(uses);
    step->with = wf_value_get(step->document, "with");
    if (wf_reference_parse(&reference, b->arena, step->uses))
        return reference.kind == WF_USES_SELF    ? "selfRepository"
               : reference.kind == WF_USES_LOCAL ? "self"
               : reference.repository            ? reference.repository
                                                 : reference.path;
    if (uses)
        wf_diagnose(b->diagnostics, uses->pos,
                    "'%s' is not of the form owner/repo[/path]@ref, ./path, $/path or docker://image",
                    step->uses);
    return "";
}

static bool is_whole(const wf_value *number, double least, double most)
{
    double value = wf_value_number(number);
    return value >= least && value <= most && value == floor(value);
}

static void read_run(builder *b, wf_step *step)
{
    step->run = wf_value_get(step->document, "run");
    step->shell = wf_value_get(step->document, "shell");
    step->working_directory = wf_value_get(step->document, "working-directory");
    step->ok_exit_codes = wf_value_get(step->document, "ok-exit-codes");
    step->junit = wf_value_get(step->document, "junit");
    wf_kind kind = wf_kind_of(step->run);
    if (kind == WF_ARRAY && !step->run->count)
        wf_diagnose(b->diagnostics, step->run->pos, "'run' is an empty argument list");
    if ((kind == WF_ARRAY || kind == WF_FUNCTION) && step->shell)
        wf_diagnose(b->diagnostics, step->shell->pos, "'shell' applies only to a script, but 'run' is %s",
                    wf_kind_name(kind));
    WF_EACH(code, step->ok_exit_codes) {
        if (!is_whole(code->value, 0, 255))
            wf_diagnose(b->diagnostics, code->value->pos,
                        "'ok_exit_codes' takes whole numbers from 0 to 255");
    }
}

static void read_retry(builder *b, wf_step *step)
{
    const wf_value *attempts = wf_dig(step->document, "retry.attempts");
    const wf_value *delay = wf_dig(step->document, "retry.delay-seconds");
    if (is_whole(attempts, 1, 1000))
        step->attempts = (unsigned)attempts->number;
    else if (attempts)
        wf_diagnose(b->diagnostics, attempts->pos, "'attempts' must be a whole number from 1 to 1000");
    step->delay_seconds = wf_value_number(delay);
    if (!(step->delay_seconds >= 0))
        wf_diagnose(b->diagnostics, wf_pos_of(delay), "'delay_seconds' must not be negative");
}

static void read_targets(builder *b, wf_step *step, const wf_value *named)
{
    wf_value *targets = wf_array(b->arena);
    if (wf_kind_of(named) == WF_STRING)
        wf_push(b->arena, targets, named);
    wf_extend(b->arena, targets, named);
    WF_EACH(target, targets) {
        const char *id = wf_value_text(target->value);
        if (!wf_find(b->background, id))
            wf_diagnose(b->diagnostics, target->value->pos, "no earlier background step has the id '%s'%s",
                        id, wf_key_hint(b->arena, b->background, id));
    }
    step->targets = targets;
}

static wf_step *new_step(builder *b, const wf_value *document)
{
    wf_step *step = &b->steps.items[b->steps.count++];
    *step = (wf_step){.document = document,
                      .condition = wf_condition_of(wf_value_get(document, "if")),
                      .name = wf_value_get(document, "name"),
                      .env = wf_value_get(document, "env"),
                      .timeout_minutes = wf_value_get(document, "timeout-minutes"),
                      .continue_on_error = wf_value_get(document, "continue-on-error"),
                      .attempts = 1};
    return step;
}

static const wf_step *add_step(builder *b, const wf_value *document, bool in_parallel)
{
    wf_step *step = new_step(b, document);
    const char *stem = "run";
    if (wf_find(document, "uses")) {
        stem = read_uses(b, step, wf_value_get(document, "uses"));
    } else if (wf_find(document, "cancel") || wf_find(document, "wait")) {
        step->kind = wf_find(document, "wait") ? WF_STEP_WAIT : WF_STEP_CANCEL;
        stem = step->kind == WF_STEP_WAIT ? "wait" : "cancel";
        read_targets(b, step, wf_value_get(document, stem));
    } else if (wf_find(document, "wait-all")) {
        step->kind = WF_STEP_WAIT;
        stem = "wait";
        const wf_value *all = wf_value_get(document, "wait-all");
        if (wf_kind_of(all) == WF_BOOL && !all->boolean)
            wf_diagnose(b->diagnostics, all->pos, "'wait-all' must be true or empty");
    } else {
        read_run(b, step);
    }
    name_step(b, step, stem);
    read_retry(b, step);
    if (in_parallel && (step->kind > WF_STEP_USES || wf_find(document, "parallel")))
        wf_diagnose(b->diagnostics, document->pos, "'parallel' may hold only steps with 'run' or 'uses'");
    step->background = in_parallel || wf_flag_at(document, "background");
    if (step->background)
        wf_set(b->arena, b->background, step->id, NULL);
    return step;
}

/* A parallel group is its steps in the background, and a wait for them. */
static void add_group(builder *b, const wf_value *document)
{
    wf_value *targets = wf_array(b->arena);
    WF_EACH(member, wf_value_get(document, "parallel"))
        wf_push(b->arena, targets, wf_string(b->arena, add_step(b, member->value, true)->id));
    wf_step *wait = new_step(b, document);
    wait->kind = WF_STEP_WAIT;
    wait->targets = targets;
    name_step(b, wait, "wait");
}

wf_steps wf_steps_build(wf_diagnostics *diagnostics, const wf_value *list)
{
    wf_arena *arena = diagnostics->arena;
    size_t total = wf_value_count(list);
    WF_EACH(entry, list)
        total += wf_value_count(wf_value_get(entry->value, "parallel"));
    builder b = {
        diagnostics, arena, {WF_NEW_ARRAY(arena, wf_step, total), 0}, wf_object(arena), wf_object(arena)};
    if (!b.steps.items)
        return b.steps;
    WF_EACH(entry, list) {
        if (wf_find(entry->value, "parallel"))
            add_group(&b, entry->value);
        else
            add_step(&b, entry->value, false);
    }
    return b.steps;
}
