/* What a step's `uses` does: composite, node and built-in actions, with their pre and post stages. */
#include "job/actions/internal.h"
#include "job/command_parts.h"
#include "job/context_parts.h"
#include "job/lifecycle_parts.h"
#include "model/loader.h"

wf_action_run *wf_action_run_of(wf_frame *frame, const wf_step *step)
{
    wf_action_run *action_run = frame->action_runs;
    while (action_run && action_run->step != step)
        action_run = action_run->next;
    if (action_run || !(action_run = WF_NEW(&frame->sequence->arena, wf_action_run)))
        return action_run;
    *action_run = (wf_action_run){frame->action_runs, .step = step, .frame = frame,
                                  .state = wf_map(&frame->sequence->arena)};
    return frame->action_runs = action_run;
}

static void warn_of_inputs(wf_step_run *run, const wf_action *action)
{
    WF_EACH(given, run->stage == WF_MAIN ? run->inputs : NULL) {
        const wf_entry *declared = wf_find(action->inputs, given->key);
        const char *deprecation = declared ? wf_get_text(declared->value, "deprecationMessage") : NULL;
        if (action->takes_any_input ||
            (action->kind == WF_ACTION_DOCKER && wf_word_in(given->key, "args entrypoint")))
            continue;
        if (!declared)
            wf_step_annotate(run, "warning",
                             wf_format(&run->arena, "%s has no input '%s'%s", run->step->uses, given->key,
                                       wf_key_hint(&run->arena, action->inputs, given->key)),
                             NULL);
        else if (deprecation)
            wf_step_annotate(
                run, "warning",
                wf_format(&run->arena, "the input '%s' is deprecated: %s", given->key, deprecation), NULL);
    }
}

static int gather_inputs(wf_step_run *run, const wf_action *action, wf_error *err)
{
    wf_arena *arena = &run->arena;
    run->inputs = wf_object(arena);
    WF_TRY(wf_expand_strings(run->inputs, arena, run->step->with, &run->scope, err));
    warn_of_inputs(run, action);
    WF_EACH(input, action->inputs) {
        const char *text = "";
        if (wf_find(run->inputs, input->key))
            continue;
        WF_TRY(wf_expand_text(&text, arena, wf_value_get(input->value, "default"), &run->scope, err));
        wf_set_text(arena, run->inputs, input->key, text);
    }
    return wf_arena_check(arena, err);
}

static void export_inputs(wf_step_run *run)
{
    wf_arena *arena = &run->arena;
    run->action_env = wf_map(arena);
    WF_EACH(input, run->inputs) {
        WF_AUTO_BUF wf_buf name = {0};
        wf_buf_puts(&name, "INPUT_");
        wf_fold(&name, wf_span_of(input->key));
        for (char *space = name.ptr; space && (space = strchr(space, ' '));)
            *space = '_';
        wf_set(arena, run->action_env, wf_buf_keep(&name, arena), input->value);
    }
    WF_EACH(entry, run->action_run->state)
        wf_set(arena, run->action_env, wf_format(arena, "STATE_%s", entry->key), entry->value);
}

static wf_action_run *outermost(wf_action_run *action_run)
{
    while (action_run->frame->caller)
        action_run = action_run->frame->caller;
    return action_run;
}

/* Once a limit is passed, nothing more opens within that step of the job: actions can multiply each other. */
static int check_limits(wf_action_run *action_run, wf_error *err)
{
    const wf_action_run *top = outermost(action_run);
    if (top->is_too_deep)
        return wf_fail(err, WF_EINVAL, "actions are nested deeper than the limit of %d", WF_MAX_NESTING);
    if (top->inner_steps > WF_MAX_INNER_STEPS)
        return wf_fail(err, WF_EINVAL, "the nested actions add up to more than the limit of 10,000 steps");
    return WF_OK;
}

/* The frame outlives the step: the post stages of the actions inside it evaluate their inputs again. */
static int open_frame(wf_action_run *action_run, const wf_step_run *run, wf_error *err)
{
    wf_arena *arena = &run->sequence->arena;
    wf_action_run *top = outermost(action_run);
    if (run->frame->depth >= WF_MAX_NESTING - 1)
        top->is_too_deep = true;
    if (!action_run->inner.caller) /* else an earlier stage or attempt has counted them */
        top->inner_steps += action_run->action->steps.count;
    WF_TRY(check_limits(action_run, err));
    action_run->inner =
        (wf_frame){.sequence = run->sequence,
                   .steps = wf_object(arena),
                   .inputs = wf_value_copy(arena, run->inputs),
                   .env = wf_value_copy(arena, run->own_env),
                   .caller = action_run,
                   .action_path = action_run->action->folder,
                   .name = wf_strdup(arena, run->name + (run->stage == WF_PRE ? strlen("Pre ") : 0)),
                   .foreign_root = action_run->foreign_root,
                   .action_runs = action_run->inner.action_runs,
                   .limits = run->limits,
                   .status = WF_SUCCESS,
                   .follows_cancel = !run->outlives_cancel,
                   .depth = run->frame->depth + 1};
    return wf_arena_check(arena, err);
}

static int run_composite(wf_step_run *run, const wf_action *action, wf_error *err)
{
    wf_frame *inner = &run->action_run->inner;
    WF_TRY(open_frame(run->action_run, run, err));
    for (size_t i = 0; i < action->steps.count && wf_run_step(inner, &action->steps.items[i], WF_MAIN, NULL);
         i++)
        continue;
    inner->limits = &run->job->limit;
    if (inner->status == WF_SUCCESS) /* continue-on-error inside must not hide a limit */
        WF_TRY(check_limits(run->action_run, err));
    run->outcome = inner->status;
    run->inherits_result = inner->status != WF_SUCCESS;

    wf_scope scope = wf_frame_scope(inner, &run->arena);
    WF_EACH(output, action->outputs) {
        const char *text = NULL;
        WF_TRY(wf_expand_text(&text, &run->arena, wf_value_get(output->value, "value"), &scope, err));
        if (text)
            wf_step_set_output(run, output->key, wf_span_of(text));
    }
    return WF_OK;
}

/* The post stages inside a composite action take that action's place in the job's list. */
static void promise_post(wf_action_run *action_run, wf_step_sequence *sequence)
{
    for (; action_run && !action_run->post_is_due; action_run = action_run->frame->caller) {
        action_run->post_is_due = true;
        if (!action_run->frame->caller) {
            action_run->next_post = sequence->posts;
            sequence->posts = action_run;
        }
    }
}

void wf_run_post_steps(wf_action_run *action_run)
{
    if (!action_run->post_is_due)
        return;
    if (action_run->action->kind != WF_ACTION_COMPOSITE)
        wf_run_step(action_run->frame, action_run->step, WF_POST, action_run);
    for (size_t i = action_run->action->steps.count; i--;)
        for (wf_action_run *inner = action_run->inner.action_runs; inner; inner = inner->next)
            if (inner->step == &action_run->action->steps.items[i])
                wf_run_post_steps(inner);
}

/* continue-on-error must not hide this. */
static int not_run(wf_step_run *run, int status)
{
    if (status != WF_ESTOPPED && !wf_starts_with(run->step->uses, "./"))
        wf_step_warn_not_run(run);
    return status;
}

void wf_step_use_real_action(wf_step_run *run)
{
    if (run->action_run)
        run->action_run->action = NULL;
}

/* A built-in action that cannot do what is asked clears use->action, and the real one takes its place. */
static int run_builtin(wf_step_run *run, const wf_action *action, wf_error *err)
{
    wf_action_run *action_run = run->action_run;
    wf_reference reference;
    int status = wf_step_call(run, action->entry[run->stage], err);
    if (action_run->action || status < 0 ||
        !wf_reference_parse(&reference, &run->sequence->arena, action_run->step->uses))
        return status;
    if ((status = wf_action_run_load_remote(
             action_run, &(wf_action_waiter){run->sequence, run->number, run->stop}, &reference, err)) < 0)
        return not_run(run, status);
    run->exit_code = -1;
    return wf_step_perform_action(run, err);
}

int wf_step_perform_action(wf_step_run *run, wf_error *err)
{
    wf_action_run *action_run = run->action_run =
        run->action_run ? run->action_run : wf_action_run_of(run->frame, run->step);
    if (!action_run)
        return wf_fail_memory(err);
    int status =
        action_run->action
            ? WF_OK
            : wf_action_run_load(action_run, &(wf_action_waiter){run->sequence, run->number, run->stop}, err);
    if (status < 0)
        return not_run(run, status);
    const wf_action *action = action_run->action;
    if (action->entry[WF_PRE] && run->stage == WF_MAIN && wf_starts_with(run->step->uses, "./"))
        wf_step_annotate(run, "warning", "as on GitHub, the pre stage of a local action is not run", NULL);
    if (action->entry[WF_POST] && run->stage != WF_POST)
        promise_post(action_run, run->sequence);
    WF_TRY(gather_inputs(run, action, err));
    if (action->kind == WF_ACTION_COMPOSITE)
        return run_composite(run, action, err);
    if (action->kind == WF_ACTION_BUILTIN)
        return run_builtin(run, action, err);
    if (action->kind == WF_ACTION_HOST)
        return wf_step_run_extension(run, action->extension, err);
    export_inputs(run);
    return (action->kind == WF_ACTION_JAVASCRIPT ? wf_step_run_javascript
                                                 : wf_step_run_container)(run, action, err);
}

static void run_inner_pre_steps(wf_frame *frame, wf_action_run *action_run)
{
    wf_step_run run;
    wf_error later; /* the main stage meets the same fault, and reports it */
    wf_step_begin(&run, frame, action_run->step, WF_PRE, action_run);
    if (!run.error && gather_inputs(&run, action_run->action, &later) == 0 &&
        open_frame(action_run, &run, &later) == 0)
        wf_run_pre_steps(&action_run->inner, &action_run->action->steps);
    action_run->inner.limits = &run.job->limit;
    wf_arena_free(&run.arena);
}

void wf_run_pre_steps(wf_frame *frame, const wf_steps *steps)
{
    wf_job_run *job = frame->sequence->job;
    wf_stop cancel = {&job->limit, WF_CANCELLED, job->cancel, 0};
    for (const wf_step *step = steps->items; step < steps->items + steps->count; step++) {
        wf_reference reference;
        wf_error later;
        if (frame->caller && check_limits(frame->caller, &later) < 0)
            return;
        if (!step->uses || !wf_reference_parse(&reference, &frame->sequence->arena, step->uses))
            continue;
        if ((reference.kind != WF_USES_SELF && !reference.repository) ||
            wf_stub_for_step(&job->config->stubs, job->cell, step))
            continue;
        wf_action_run *action_run = wf_action_run_of(frame, step);
        if (!action_run ||
            wf_action_run_load(action_run, &(wf_action_waiter){frame->sequence, 0, &cancel}, &later) < 0 ||
            !action_run->action)
            continue;
        if (action_run->action->kind == WF_ACTION_COMPOSITE)
            run_inner_pre_steps(frame, action_run);
        else if (action_run->action->entry[WF_PRE])
            wf_run_step(frame, step, WF_PRE, action_run);
    }
}
