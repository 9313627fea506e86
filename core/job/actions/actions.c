/* What a step's `uses` does: composite, node and built-in actions, with their pre and post stages. */
#include "job/step.h"

#include "job/actions/extension.h"
#include "model/loader.h"
#include "model/yaml/reader.h"
#include "remote/remote.h"

typedef struct wf_builtin {
    struct wf_builtin *next;
    const char *name;
    const wf_action *action; /* NULL if the name is none */
} wf_builtin;

wf_use *wf_use_of(wf_frame *frame, const wf_step *step)
{
    wf_use *use = frame->uses;
    while (use && use->step != step)
        use = use->next;
    if (use || !(use = WF_NEW(&frame->lane->arena, wf_use)))
        return use;
    *use = (wf_use){frame->uses, .step = step, .frame = frame, .state = wf_map(&frame->lane->arena)};
    return frame->uses = use;
}

static const wf_action *make_builtin(wf_setup *setup, wf_faults *faults, const char *name)
{
    const wf_extension *extension = wf_extension_find(setup->extensions, name, true);
    if (extension) {
        wf_action *action = WF_NEW(faults->arena, wf_action);
        if (action)
            *action = (wf_action){WF_ACTION_HOST, .takes_any_input = true, .extension = extension};
        return action;
    }
    const wf_value *document = setup->scripting->builtin(setup, faults, name);
    return document ? wf_action_build(faults, document, WF_LUA) : NULL;
}

int wf_find_builtin(const wf_action **out, wf_setup *setup, const char *name, wf_error *err)
{
    pthread_mutex_lock(&setup->builtins_lock);
    wf_builtin *known = setup->builtins;
    while (known && !wf_streq(known->name, name))
        known = known->next;
    wf_faults faults = {&setup->builtins_arena};
    if (!known && (known = WF_NEW(faults.arena, wf_builtin))) {
        *known =
            (wf_builtin){setup->builtins, wf_strdup(faults.arena, name), make_builtin(setup, &faults, name)};
        setup->builtins = faults.errors ? setup->builtins : known;
    }
    *out = known ? known->action : NULL;
    int status = wf_faults_check(&faults, err);
    pthread_mutex_unlock(&setup->builtins_lock);
    return status;
}

static int read_in_job(wf_buf *out, void *job, const char *path, wf_error *err)
{
    return wf_fs_read(out, &((wf_job_run *)job)->place->fs, path, WF_MAX_FILE_SIZE, err);
}

static int load_manifest(const wf_action **out, wf_lane *lane, const char *folder, const char *uses,
                         bool local, wf_error *err)
{
    wf_faults faults = {&lane->arena};
    wf_loader loader = {&faults, lane->job->workspace, .read = read_in_job, .user = lane->job};
    bool missing;
    *out = wf_load_action(&loader, folder, &missing);
    if (missing && (*out = wf_bare_docker_action(lane, folder)))
        return WF_OK;
    if (missing)
        return wf_fail(err, WF_ENOTFOUND, "the action %s has no action.yml in %s%s", uses, folder,
                       local ? "; has an earlier step checked out the repository?" : "");
    return wf_faults_check(&faults, err);
}

static int unavailable(wf_lane *lane, const wf_reference *reference, const char *uses, wf_error *err)
{
    const char *name = wf_strndup(&lane->arena, uses, strcspn(uses, "@"));
    const char *cause = wf_excerpt(&lane->arena, wf_span_of(err->message), sizeof err->message / 2);
    return wf_fail(err, WF_ENOTFOUND,
                   "the action %s is not available: %s\n%s it with --action %s@%s=DIR, stand in for it with "
                   "--stub %s, or add to .wfrun.yml:\n  stubs:\n    %s: {outputs: {}}",
                   uses, cause,
                   lane->job->setup->net.offline ? "Get it with `wfrun fetch`, supply" : "Supply",
                   reference->repository, reference->ref, name, name);
}

/* Who waits for an action's files. */
typedef struct asking {
    wf_lane *lane;
    int step;
    const wf_stop *stop;
} asking;

static int load_remote(wf_use *use, const asking *by, const wf_reference *reference, wf_error *err)
{
    wf_lane *lane = by->lane;
    int status = wf_job_copy_repository(&use->foreign_root, lane, reference, by->step, by->stop, err);
    if (status < 0)
        return status == WF_ESTOPPED ? status : unavailable(lane, reference, use->step->uses, err);
    return load_manifest(&use->action, lane,
                         wf_path_resolve(&lane->arena, use->foreign_root, reference->path), use->step->uses,
                         false, err);
}

static int load_action(wf_use *use, const asking *by, wf_error *err)
{
    wf_lane *lane = by->lane;
    wf_arena *arena = &lane->arena;
    wf_setup *setup = lane->job->setup;
    const char *uses = use->step->uses;
    wf_reference reference, of_workflow;
    if (!wf_reference_parse(&reference, arena, uses) || reference.kind == WF_USES_IMAGE)
        return (use->action = wf_image_action(arena, uses)) ? WF_OK : wf_fail_memory(err);
    bool local = reference.kind == WF_USES_LOCAL;
    use->foreign_root =
        reference.repository ? wf_folder_for(arena, setup->folders, &reference) : use->frame->foreign_root;
    if (reference.kind == WF_USES_SELF && wf_remote_of_root(&of_workflow, arena, use->foreign_root)) {
        of_workflow.path = reference.path;
        return load_remote(use, by, &of_workflow, err);
    }
    bool own = reference.kind == WF_USES_SELF && !use->foreign_root;
    if (own && !lane->own_source)
        WF_TRY(wf_job_copy_repository(&lane->own_source, lane, NULL, by->step, &lane->job->limit, err));
    const char *base = local ? lane->job->workspace : own ? lane->own_source : use->foreign_root;
    if (base)
        return load_manifest(&use->action, lane, wf_path_resolve(arena, base, reference.path), uses, local,
                             err);
    WF_TRY(
        wf_find_builtin(&use->action, setup, wf_path_join(arena, reference.repository, reference.path), err));
    return use->action ? WF_OK : load_remote(use, by, &reference, err);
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
    WF_EACH(entry, run->use->state)
        wf_set(arena, run->action_env, wf_format(arena, "STATE_%s", entry->key), entry->value);
}

static wf_use *outermost(wf_use *use)
{
    while (use->frame->caller)
        use = use->frame->caller;
    return use;
}

/* Once a limit is passed, nothing more opens within that step of the job: actions can multiply each other. */
static int check_limits(wf_use *use, wf_error *err)
{
    const wf_use *top = outermost(use);
    if (top->is_too_deep)
        return wf_fail(err, WF_EINVAL, "actions are nested deeper than the limit of %d", WF_MAX_NESTING);
    if (top->inner_steps > WF_MAX_INNER_STEPS)
        return wf_fail(err, WF_EINVAL, "the nested actions add up to more than the limit of 10,000 steps");
    return WF_OK;
}

/* The frame outlives the step: the post stages of the actions inside it evaluate their inputs again. */
static int open_frame(wf_use *use, const wf_step_run *run, wf_error *err)
{
    wf_arena *arena = &run->lane->arena;
    wf_use *top = outermost(use);
    if (run->frame->depth >= WF_MAX_NESTING - 1)
        top->is_too_deep = true;
    if (!use->inner.caller) /* else an earlier stage or attempt has counted them */
        top->inner_steps += use->action->steps.count;
    WF_TRY(check_limits(use, err));
    use->inner = (wf_frame){.lane = run->lane,
                            .steps = wf_object(arena),
                            .inputs = wf_value_copy(arena, run->inputs),
                            .env = wf_value_copy(arena, run->own_env),
                            .caller = use,
                            .action_path = use->action->folder,
                            .name = wf_strdup(arena, run->name + (run->stage == WF_PRE ? strlen("Pre ") : 0)),
                            .foreign_root = use->foreign_root,
                            .uses = use->inner.uses,
                            .limits = run->limits,
                            .status = WF_SUCCESS,
                            .follows_cancel = !run->outlives_cancel,
                            .depth = run->frame->depth + 1};
    return wf_arena_check(arena, err);
}

static int run_composite(wf_step_run *run, const wf_action *action, wf_error *err)
{
    wf_frame *inner = &run->use->inner;
    WF_TRY(open_frame(run->use, run, err));
    for (size_t i = 0; i < action->steps.count && wf_run_step(inner, &action->steps.items[i], WF_MAIN, NULL);
         i++)
        continue;
    inner->limits = &run->job->limit;
    if (inner->status == WF_SUCCESS) /* continue-on-error inside must not hide a limit */
        WF_TRY(check_limits(run->use, err));
    run->outcome = inner->status;
    run->relays = inner->status != WF_SUCCESS;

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
static void promise_post(wf_use *use, wf_lane *lane)
{
    for (; use && !use->post_is_due; use = use->frame->caller) {
        use->post_is_due = true;
        if (!use->frame->caller) {
            use->next_post = lane->posts;
            lane->posts = use;
        }
    }
}

void wf_run_post_steps(wf_use *use)
{
    if (!use->post_is_due)
        return;
    if (use->action->kind != WF_ACTION_COMPOSITE)
        wf_run_step(use->frame, use->step, WF_POST, use);
    for (size_t i = use->action->steps.count; i--;)
        for (wf_use *inner = use->inner.uses; inner; inner = inner->next)
            if (inner->step == &use->action->steps.items[i])
                wf_run_post_steps(inner);
}

/* continue-on-error must not hide this. */
static int not_run(wf_step_run *run, int status)
{
    if (status != WF_ESTOPPED && !wf_starts_with(run->step->uses, "./"))
        wf_step_warn_not_run(run);
    return status;
}

/* A built-in action that cannot do what is asked clears use->action, and the real one takes its place. */
static int run_builtin(wf_step_run *run, const wf_action *action, wf_error *err)
{
    wf_use *use = run->use;
    wf_reference reference;
    int status = wf_step_call(run, action->entry[run->stage], err);
    if (use->action || status < 0 || !wf_reference_parse(&reference, &run->lane->arena, use->step->uses))
        return status;
    if ((status = load_remote(use, &(asking){run->lane, run->number, run->stop}, &reference, err)) < 0)
        return not_run(run, status);
    run->exit_code = -1;
    return wf_step_perform_action(run, err);
}

int wf_step_perform_action(wf_step_run *run, wf_error *err)
{
    wf_use *use = run->use = run->use ? run->use : wf_use_of(run->frame, run->step);
    if (!use)
        return wf_fail_memory(err);
    int status = use->action ? WF_OK : load_action(use, &(asking){run->lane, run->number, run->stop}, err);
    if (status < 0)
        return not_run(run, status);
    const wf_action *action = use->action;
    if (action->entry[WF_PRE] && run->stage == WF_MAIN && wf_starts_with(run->step->uses, "./"))
        wf_step_annotate(run, "warning", "as on GitHub, the pre stage of a local action is not run", NULL);
    if (action->entry[WF_POST] && run->stage != WF_POST)
        promise_post(use, run->lane);
    WF_TRY(gather_inputs(run, action, err));
    if (action->kind == WF_ACTION_COMPOSITE)
        return run_composite(run, action, err);
    if (action->kind == WF_ACTION_BUILTIN)
        return run_builtin(run, action, err);
    if (action->kind == WF_ACTION_HOST)
        return wf_step_run_extension(run, action->extension, err);
    export_inputs(run);
    return (action->kind == WF_ACTION_NODE ? wf_step_run_node : wf_step_run_container)(run, action, err);
}

static void run_inner_pre_steps(wf_frame *frame, wf_use *use)
{
    wf_step_run run;
    wf_error later; /* the main stage meets the same fault, and reports it */
    wf_step_begin(&run, frame, use->step, WF_PRE, use);
    if (!run.error && gather_inputs(&run, use->action, &later) == 0 && open_frame(use, &run, &later) == 0)
        wf_run_pre_steps(&use->inner, &use->action->steps);
    use->inner.limits = &run.job->limit;
    wf_arena_free(&run.arena);
}

void wf_run_pre_steps(wf_frame *frame, const wf_steps *steps)
{
    wf_job_run *job = frame->lane->job;
    wf_stop cancel = {&job->limit, WF_CANCELLED, job->cancel, 0};
    for (const wf_step *step = steps->items; step < steps->items + steps->count; step++) {
        wf_reference reference;
        wf_error later;
        if (frame->caller && check_limits(frame->caller, &later) < 0)
            return;
        if (!step->uses || !wf_reference_parse(&reference, &frame->lane->arena, step->uses))
            continue;
        if ((reference.kind != WF_USES_SELF && !reference.repository) ||
            wf_stub_for_step(&job->setup->stubs, job->cell, step))
            continue;
        wf_use *use = wf_use_of(frame, step);
        if (!use || load_action(use, &(asking){frame->lane, 0, &cancel}, &later) < 0 || !use->action)
            continue;
        if (use->action->kind == WF_ACTION_COMPOSITE)
            run_inner_pre_steps(frame, use);
        else if (use->action->entry[WF_PRE])
            wf_run_step(frame, step, WF_PRE, use);
    }
}
