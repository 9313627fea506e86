/* Runs the pre, main and post stages of an action with its inputs, and the steps of a composite one. */
#include "job/actions/internal.h"
#include "job/command_parts.h"
#include "job/context_parts.h"
#include "job/lifecycle_parts.h"
#include "model/loader.h"
#include "model/secrets.h"

wf_action_run *wf_action_run_of(wf_frame *frame, const wf_step *step)
{
    for (wf_action_run *known = frame->action_runs; known; known = known->next) {
        if (known->step == step)
            return known;
    }
    wf_arena *arena = &frame->sequence->arena;
    wf_action_run *action_run = WF_NEW(arena, wf_action_run);
    if (!action_run)
        return NULL;
    *action_run =
        (wf_action_run){.next = frame->action_runs, .step = step, .frame = frame, .state = wf_map(arena)};
    frame->action_runs = action_run;
    return action_run;
}

/* Warns of the step's inputs that the action does not have, or has deprecated. */
static void warn_of_inputs(wf_step_run *run, const wf_action *action)
{
    wf_arena *arena = &run->arena;
    if (action->takes_any_input)
        return;
    WF_EACH(given, run->inputs) {
        if (action->kind == WF_ACTION_DOCKER && wf_word_in(given->key, "args entrypoint"))
            continue;
        const wf_entry *declared = wf_find(action->inputs, given->key);
        if (!declared) {
            const char *hint = wf_key_hint(arena, action->inputs, given->key);
            const char *message =
                wf_format(arena, "%s has no input '%s'%s", run->step->uses, given->key, hint);
            wf_step_annotate(run, "warning", message, NULL);
            continue;
        }
        const char *deprecation = wf_get_text(declared->value, "deprecationMessage");
        if (deprecation) {
            const char *message =
                wf_format(arena, "the input '%s' is deprecated: %s", given->key, deprecation);
            wf_step_annotate(run, "warning", message, NULL);
        }
    }
}

/* Sets run->inputs from the step's `with` and the action's defaults. */
static int gather_inputs(wf_step_run *run, const wf_action *action, wf_error *err)
{
    wf_arena *arena = &run->arena;
    if (action->kind != WF_ACTION_BUILTIN)
        WF_TRY(wf_github_mask_tokens(run->job, err));
    run->inputs = wf_object(arena);
    WF_TRY(wf_expand_strings(run->inputs, arena, run->step->with, &run->scope, err));
    if (run->stage == WF_MAIN)
        warn_of_inputs(run, action);
    wf_extend(arena, run->inputs, run->action_run->forced_inputs);
    WF_EACH(input, action->inputs) {
        const char *text = "";
        if (wf_find(run->inputs, input->key))
            continue;
        WF_TRY(wf_expand_text(&text, arena, wf_value_get(input->value, "default"), &run->scope, err));
        wf_set_text(arena, run->inputs, input->key, text);
    }
    return wf_arena_check(arena, err);
}

/* Makes the INPUT_, STATE_ and ACTIONS_ variables for an action that is a program. GitHub's setup actions get
 * no placeholder token: they would take it to GitHub, which serves them without one. */
static void export_inputs(wf_step_run *run)
{
    wf_arena *arena = &run->arena;
    bool is_setup = wf_starts_with(wf_lower_ascii(arena, wf_span_of(run->step->uses)), "actions/setup-");
    run->action_env = wf_map(arena);
    WF_EACH(input, run->inputs) {
        WF_AUTO_BUF wf_buf name = {0};
        wf_buf_puts(&name, "INPUT_");
        wf_fold(&name, wf_span_of(input->key));
        for (char *c = name.ptr; c && *c; c++) {
            if (*c == ' ')
                *c = '_';
        }
        const wf_value *value = input->value;
        if (is_setup && wf_holds_placeholder(wf_value_text(value)))
            value = wf_string(arena, "");
        wf_set(arena, run->action_env, wf_buf_keep(&name, arena), value);
    }
    WF_EACH(entry, run->action_run->state)
        wf_set(arena, run->action_env, wf_format(arena, "STATE_%s", entry->key), entry->value);
    wf_github_add_action_variables(run->action_env, arena, run->job);
}

/* Gives the action run of the job's own step that an action run is inside, which may be itself. */
static wf_action_run *outermost(wf_action_run *action_run)
{
    while (action_run->frame->caller)
        action_run = action_run->frame->caller;
    return action_run;
}

/* Fails if actions are nested too deep or have too many steps. Once a limit is passed, nothing more opens
 * within that step of the job: actions can multiply each other. */
static int check_limits(wf_action_run *action_run, wf_error *err)
{
    const wf_action_run *top = outermost(action_run);
    if (top->is_too_deep)
        return wf_fail(err, WF_EINVAL, "actions are nested deeper than the limit of %d", WF_MAX_NESTING);
    if (top->inner_steps > WF_MAX_INNER_STEPS)
        return wf_fail(err, WF_EINVAL, "the nested actions add up to more than the limit of 10,000 steps");
    return WF_OK;
}

/* Makes the frame for a composite action's steps. It outlives the step, because the post stages of the
 * actions inside it evaluate their inputs again. */
static int open_frame(wf_action_run *action_run, const wf_step_run *run, wf_error *err)
{
    wf_arena *arena = &run->sequence->arena;
    wf_action_run *top = outermost(action_run);
    if (run->frame->depth >= WF_MAX_NESTING - 1)
        top->is_too_deep = true;
    if (!action_run->inner.caller) /* else an earlier stage or attempt has counted them */
        top->inner_steps += action_run->action->steps.count;
    WF_TRY(check_limits(action_run, err));
    const char *name = run->name;
    if (run->stage == WF_PRE)
        name += strlen("Pre ");
    action_run->inner = (wf_frame){.sequence = run->sequence,
                                   .steps = wf_object(arena),
                                   .inputs = wf_value_copy(arena, run->inputs),
                                   .env = wf_value_copy(arena, run->own_env),
                                   .caller = action_run,
                                   .action_path = action_run->action->folder,
                                   .name = wf_strdup(arena, name),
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
    for (size_t i = 0; i < action->steps.count; i++) {
        if (!wf_run_step(inner, &action->steps.items[i], WF_MAIN, NULL))
            break;
        wf_tool_cache_after_action(run, inner->status == WF_SUCCESS);
    }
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

/* Notes that an action's post stage is due. Those inside a composite action take that action's place in the
 * job's list. */
static void schedule_post(wf_action_run *action_run, wf_step_sequence *sequence)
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
    for (size_t left = action_run->action->steps.count; left > 0; left--) {
        const wf_step *step = &action_run->action->steps.items[left - 1];
        for (wf_action_run *inner = action_run->inner.action_runs; inner; inner = inner->next) {
            if (inner->step == step)
                wf_run_post_steps(inner);
        }
    }
}

static wf_action_waiter waiter_for(const wf_step_run *run)
{
    return (wf_action_waiter){.sequence = run->sequence, .step = run->number, .stop = run->stop};
}

/* Returns the error of an action that could not be loaded. Warns too, unless it is a local one, as
 * continue-on-error must not hide that it was not run. */
static int fail_to_load(wf_step_run *run, int status)
{
    if (status != WF_ESTOPPED && !wf_starts_with(run->step->uses, "./"))
        wf_step_warn_not_run(run);
    return status;
}

/* Runs a stage of a built-in action. If that calls wf_step_use_real_action, the real one takes its place.
 * Its post stage is due only if it has saved some state. */
static int run_builtin(wf_step_run *run, const wf_action *action, wf_error *err)
{
    wf_action_run *action_run = run->action_run;
    int status = wf_step_call(run, action->entry[run->stage], err);
    if (action_run->action && action->entry[WF_POST] && wf_value_count(action_run->state))
        schedule_post(action_run, run->sequence);
    if (action_run->action || status < 0)
        return status;
    wf_reference reference;
    if (!wf_reference_parse(&reference, &run->sequence->arena, action_run->step->uses))
        return status;
    wf_action_waiter waiter = waiter_for(run);
    status = wf_action_run_load_remote(action_run, &waiter, &reference, err);
    if (status < 0)
        return fail_to_load(run, status);
    run->exit_code = -1;
    return wf_step_perform_action(run, err);
}

static int run_action(wf_step_run *run, const wf_action *action, wf_error *err)
{
    switch (action->kind) {
    case WF_ACTION_COMPOSITE:
        return run_composite(run, action, err);
    case WF_ACTION_BUILTIN:
        return run_builtin(run, action, err);
    case WF_ACTION_HOST:
        return wf_step_run_extension(run, action->extension, err);
    case WF_ACTION_JAVASCRIPT:
        export_inputs(run);
        return wf_step_run_javascript(run, action, err);
    default:
        export_inputs(run);
        wf_warm_note_value(run->job->warm, "github.sha"); /* its image is not searched for variables' names */
        return wf_step_run_container(run, action, err);
    }
}

int wf_step_perform_action(wf_step_run *run, wf_error *err)
{
    if (!run->action_run)
        run->action_run = wf_action_run_of(run->frame, run->step);
    wf_action_run *action_run = run->action_run;
    if (!action_run)
        return wf_fail_memory(err);
    if (!action_run->action) {
        wf_action_waiter waiter = waiter_for(run);
        int status = wf_action_run_load(action_run, &waiter, err);
        if (status < 0)
            return fail_to_load(run, status);
    }
    const wf_action *action = action_run->action;
    if (action->entry[WF_PRE] && run->stage == WF_MAIN && wf_starts_with(run->step->uses, "./"))
        wf_step_annotate(run, "warning", "as on GitHub, the pre stage of a local action is not run", NULL);
    if (action->entry[WF_POST] && run->stage != WF_POST && action->kind != WF_ACTION_BUILTIN)
        schedule_post(action_run, run->sequence);
    WF_TRY(gather_inputs(run, action, err));
    wf_docker_hold_action_push(run);
    wf_tool_cache_before_action(run);
    int status = run_action(run, action, err);
    wf_tool_cache_after_action(run, status == 0 && !run->error && run->outcome == WF_SUCCESS);
    return status;
}

static void run_inner_pre_steps(wf_frame *frame, wf_action_run *action_run)
{
    wf_step_run run;
    wf_error later; /* the main stage meets the same error, and reports it */
    wf_step_begin(&run, frame, action_run->step, WF_PRE, action_run);
    if (!run.error && gather_inputs(&run, action_run->action, &later) == 0 &&
        open_frame(action_run, &run, &later) == 0)
        wf_run_pre_steps(&action_run->inner, &action_run->action->steps);
    action_run->inner.limits = &run.job->limit;
    wf_arena_free(&run.arena);
}

/* Says whether a step uses an action that can be had before the job's first step, and is not stubbed. */
static bool may_have_pre_stage(wf_step_sequence *sequence, const wf_step *step)
{
    wf_reference reference;
    if (!step->uses || !wf_reference_parse(&reference, &sequence->arena, step->uses))
        return false;
    if (reference.kind != WF_USES_SELF && !reference.repository)
        return false;
    return !wf_stub_for_step(&sequence->job->config->stubs, sequence->job->cell, step);
}

void wf_run_pre_steps(wf_frame *frame, const wf_steps *steps)
{
    wf_job_run *job = frame->sequence->job;
    wf_stop cancel = {.outer = &job->limit, .reason = WF_CANCELLED, .alarm = job->cancel};
    wf_action_waiter waiter = {.sequence = frame->sequence, .stop = &cancel};
    for (const wf_step *step = steps->items; step < steps->items + steps->count; step++) {
        wf_error later; /* the main stage meets the same error, and reports it */
        if (frame->caller && check_limits(frame->caller, &later) < 0)
            return;
        if (!may_have_pre_stage(frame->sequence, step))
            continue;
        wf_action_run *action_run = wf_action_run_of(frame, step);
        if (!action_run || wf_action_run_load(action_run, &waiter, &later) < 0 || !action_run->action)
            continue;
        if (action_run->action->kind == WF_ACTION_COMPOSITE)
            run_inner_pre_steps(frame, action_run);
        else if (action_run->action->entry[WF_PRE])
            wf_run_step(frame, step, WF_PRE, action_run);
    }
}
