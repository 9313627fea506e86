#include "prefetch/fetch.h"

#include "job/job.h"
#include "job/places/runtime.h"
#include "model/inputs.h"
#include "model/loader.h"
#include "schedule/plan.h"

enum { MAX_VISITS = 200000 };

/* False only if the condition is sure to be, whatever the steps and jobs before it come to. */
static bool may_hold(const wf_prefetch *s, wf_condition condition, const wf_value *contexts)
{
    if (s->goal == WF_PREFETCH_POSSIBLE || !wf_is_known(condition.expression, contexts) ||
        wf_tree_reads(condition.expression, "env"))
        return true;
    for (int status = 0; status < 3; status++) {
        bool holds;
        wf_error later;
        wf_scope scope = {contexts, status == 0, status == 1, status == 2};
        if (wf_condition_eval(&holds, s->fetch->arena, condition.expression, &scope, &later) < 0 || holds)
            return true;
    }
    return false;
}

/* Lays the variables that are known over the env context. */
static void add_env(wf_arena *arena, wf_planned_job *at, const wf_value *variables)
{
    if (!variables)
        return;
    wf_value *contexts = wf_object_clone(arena, at->cell.contexts), *env = wf_map(arena);
    wf_extend(arena, env, wf_value_get(contexts, "env"));
    WF_EACH(variable, variables)
        wf_set(arena, env, variable->key, wf_planned_job_value(arena, at, variable->value));
    wf_set(arena, contexts, "env", env);
    at->cell.contexts = contexts;
    *at->tools_may_change |= wf_find(variables, "PATH") || wf_find(variables, "JAVA_HOME");
}

static int read_source(wf_buf *out, void *session, const char *path, wf_error *err)
{
    return wf_source_read(out, wf_session_source(session), path, err);
}

static void walk_steps(wf_prefetch *s, const wf_planned_job *at, const wf_steps *steps);

static void walk_composite(wf_prefetch *s, const wf_planned_job *at, const wf_step *step,
                           const wf_action *action, const char *root)
{
    wf_arena *arena = s->fetch->arena;
    s->inner_steps = (at->depth ? s->inner_steps : 0) + action->steps.count;
    if (s->inner_steps > WF_MAX_INNER_STEPS) {
        wf_need_unknown(s, "action", step->uses, wf_pos_of(wf_value_get(step->document, "uses")),
                        "the nested actions add up to more than the limit of 10,000 steps");
        return;
    }
    wf_value *contexts = wf_object_clone(arena, at->cell.contexts), *inputs = wf_object(arena),
             *known = wf_object(arena);
    bool all_known = true;
    WF_EACH(input, action->inputs)
        wf_set(arena, inputs, input->key, wf_value_get(input->value, "default"));
    wf_extend(arena, inputs, step->with);
    WF_EACH(input, inputs) {
        const wf_value *value = wf_planned_job_value(arena, at, input->value);
        all_known &= value != NULL;
        wf_set(arena, inputs, input->key, wf_stringify(arena, value));
    }
    wf_set(arena, contexts, "inputs", inputs);
    WF_EACH(context, contexts) {
        if (all_known || !wf_streq(context->key, "inputs"))
            wf_set(arena, known, context->key, context->value);
    }
    wf_planned_job inner = *at;
    inner.cell.contexts = known;
    inner.root = root;
    if (++inner.depth < WF_MAX_NESTING)
        walk_steps(s, &inner, &action->steps);
}

static void walk_manifest(wf_prefetch *s, const wf_planned_job *at, const wf_step *step, const char *root,
                          const char *path)
{
    wf_arena *arena = s->fetch->arena;
    wf_session *session = s->fetch->session;
    wf_diagnostics diagnostics = {arena};
    wf_loader loader = {&diagnostics, wf_session_config(session)->root, .read = read_source, .user = session};
    wf_pos pos = wf_pos_of(wf_value_get(step->document, "uses"));
    const char *folder = wf_path_resolve(arena, root, path);
    bool missing;
    const wf_action *action = wf_path_within(root, folder) ? wf_load_action(&loader, folder, &missing) : NULL;
    if (!action) {
        wf_need_unknown(s, "action", step->uses, pos,
                        "its action.yml cannot be read before the run, so what it uses is not known");
    } else if (action->kind == WF_ACTION_COMPOSITE) {
        walk_composite(s, at, step, action, wf_starts_with(step->uses, "./") ? at->root : root);
        return;
    } else if (action->kind == WF_ACTION_DOCKER) {
        const wf_value *image = wf_value_get(action->runs, "image");
        if (wf_starts_with(wf_value_text(image), "docker://"))
            wf_need_image(s, at, image);
        else
            wf_need_unknown(s, "action", step->uses, pos, "its image is built when it first runs");
    }
    *at->tools_may_change = true;
}

static bool walk_builtin(wf_prefetch *s, const wf_planned_job *at, const wf_step *step,
                         const wf_reference *reference)
{
    const wf_action *action = NULL;
    const char *name = wf_path_join(s->fetch->arena, reference->repository, reference->path);
    if (wf_find_builtin(&action, s->fetch->session, name, s->fetch->err) < 0 || !action)
        return false;
    if (action->kind == WF_ACTION_HOST)
        return true;
    if (wf_equal_folded(name, "actions/checkout"))
        wf_need_checkout(s, at, step);
    else if (strcasestr(name, "/setup-"))
        wf_need_toolchain(s, at, step, action);
    else if (wf_find(step->with, "from"))
        wf_need_unknown(s, "step", wf_format(s->fetch->arena, "a download in %s", at->cell.id),
                        wf_pos_of(wf_value_get(step->with, "from")),
                        "what is stored there can change until the run");
    return true;
}

static void walk_uses(wf_prefetch *s, const wf_planned_job *at, const wf_step *step)
{
    const wf_run_config *config = wf_session_config(s->fetch->session);
    const wf_value *uses = wf_value_get(step->document, "uses");
    wf_reference reference;
    if (!uses || !wf_reference_parse(&reference, s->fetch->arena, step->uses))
        return;
    if (reference.kind == WF_USES_IMAGE) {
        wf_need_image(s, at, uses);
        return;
    }
    const char *root = reference.kind == WF_USES_LOCAL ? config->root
                       : reference.kind == WF_USES_SELF
                           ? at->root
                           : wf_folder_for(s->fetch->arena, config->folders, &reference);
    if (!root && !walk_builtin(s, at, step, &reference))
        root = wf_need_repository(s, "action", uses, &reference);
    if (root)
        walk_manifest(s, at, step, root, reference.path);
}

static void walk_steps(wf_prefetch *s, const wf_planned_job *at, const wf_steps *steps)
{
    for (const wf_step *step = steps->items; step < steps->items + steps->count && ++s->visits < MAX_VISITS;
         step++) {
        if (at->depth && s->inner_steps > WF_MAX_INNER_STEPS)
            return;
        if (wf_stub_for_step(&s->stubs, &at->cell, step) || !may_hold(s, step->condition, at->cell.contexts))
            continue;
        wf_planned_job here = *at;
        add_env(s->fetch->arena, &here, step->env);
        if (step->uses)
            walk_uses(s, &here, step);
        else if (wf_kind_of(step->run) == WF_FUNCTION)
            wf_need_unknown(
                s, "step", wf_format(s->fetch->arena, "the functions of %s", at->cell.id), step->run->pos,
                "what ctx:fetch, ctx:checkout and ctx:container take is stored by a run with a network");
        *at->tools_may_change |= step->run != NULL;
    }
}

/* The image that -P gives to one of the job's labels. */
static const wf_value *platform_of(wf_prefetch *s, const wf_planned_job *at)
{
    const wf_value *platforms = wf_session_config(s->fetch->session)->platforms,
                   *written = at->cell.job->runs_on;
    const wf_value *runs_on = wf_planned_job_value(s->fetch->arena, at, written);
    if (!runs_on && wf_value_count(platforms))
        wf_need_unknown(s, "image", wf_format(s->fetch->arena, "of %s", at->cell.id), wf_pos_of(written),
                        "the job's label is chosen during the run");
    wf_value *placed = wf_string(s->fetch->arena, wf_image_for_runner(platforms, runs_on));
    if (placed)
        placed->pos = wf_pos_of(written);
    return placed;
}

static void walk_cell(wf_prefetch *s, wf_planned_job at)
{
    wf_arena *arena = s->fetch->arena;
    const wf_run_config *config = wf_session_config(s->fetch->session);
    const wf_job *job = at.cell.job;
    const char *foreign = NULL, *isolation = config->isolation ? config->isolation : at.cell.isolation;
    wf_error later;
    if (wf_is_known(job->runs_on, at.cell.contexts) &&
        wf_foreign_label(&foreign, arena, job, &(wf_scope){at.cell.contexts}, &later) == 0 && foreign)
        return;
    const char *held;
    if (s->goal != WF_PREFETCH_POSSIBLE &&
        wf_held_environment(&held, arena, &config->input.approval, at.cell.id, job,
                            &(wf_scope){at.cell.contexts}, &later) == 0 &&
        held)
        return;
    bool tools_may_change = false;
    at.tools_may_change = &tools_may_change;
    add_env(arena, &at, config->given_env);
    add_env(arena, &at, at.cell.workflow->env);
    add_env(arena, &at, job->env);
    at.image = wf_need_image(s, &at, wf_value_get(job->document, "container"));
    at.image = at.image ? at.image : wf_need_image(s, &at, platform_of(s, &at));
    at.on_host = !at.image && !wf_streq(isolation, "sandbox");
    const wf_value *services = wf_value_get(job->document, "services");
    if (wf_kind_of(services) == WF_TEMPLATE && !(services = wf_planned_job_value(arena, &at, services)))
        wf_need_unknown(s, "image", wf_format(arena, "of the services of %s", at.cell.id), job->pos,
                        "they are chosen during the run");
    WF_EACH(service, services)
        wf_need_image(s, &at, service->value);
    walk_steps(s, &at, &job->steps);
}

static void walk_workflow(wf_prefetch *s, const wf_planned_job *caller, const wf_workflow *workflow,
                          wf_job_selection selection);

static void walk_call(wf_prefetch *s, wf_planned_job at, wf_job_selection selection)
{
    wf_arena *arena = s->fetch->arena;
    const wf_job *job = at.cell.job;
    wf_reference reference;
    if (wf_reference_parse(&reference, arena, job->uses->text) && reference.repository &&
        !wf_folder_for(arena, wf_session_config(s->fetch->session)->folders, &reference))
        wf_need_repository(s, "workflow", job->uses, &reference);
    wf_value *inner = wf_object(arena);
    wf_set(arena, inner, "github", wf_value_get(at.cell.contexts, "github"));
    wf_set(arena, inner, "vars", wf_value_get(at.cell.contexts, "vars"));
    const wf_value *inputs, *secrets = wf_kind_of(job->secrets) == WF_STRING
                                           ? wf_value_get(at.cell.contexts, "secrets")
                                           : wf_planned_job_value(arena, &at, job->secrets);
    wf_set(arena, inner, "secrets", secrets);
    wf_error later;
    if (job->called && wf_is_known(job->with, at.cell.contexts) &&
        wf_inputs_from_call(&inputs, arena, job, &(wf_scope){at.cell.contexts}, &later) == 0)
        wf_set(arena, inner, "inputs", inputs);
    at.cell.contexts = inner;
    if (job->called)
        walk_workflow(s, &at, job->called, selection);
}

static void walk_job(wf_prefetch *s, wf_planned_job at, const wf_choice *choice)
{
    wf_arena *arena = s->fetch->arena;
    const wf_job *job = at.cell.job;
    const wf_value *contexts = at.cell.contexts, *indexes = NULL;
    wf_filter filter = {wf_session_config(s->fetch->session)->input.filter->wanted, wf_object(arena)};
    wf_strategy strategy;
    wf_error later;
    if (wf_is_known(job->strategy, contexts) &&
        wf_strategy_expand(&strategy, arena, job->strategy, &(wf_scope){contexts}, &later) == 0)
        indexes = wf_filter_cells(&filter, arena, &strategy, choice->narrow);
    for (size_t i = 0; i < (indexes ? wf_value_count(indexes) : 1) && ++s->visits < MAX_VISITS; i++) {
        if (indexes)
            at.cell.contexts = wf_cell_contexts(arena, contexts, &strategy,
                                                (size_t)wf_value_number(wf_value_at(indexes, i)));
        if (job->uses)
            walk_call(s, at, choice->inner);
        else if (s->goal != WF_PREFETCH_CALLS)
            walk_cell(s, at);
    }
}

/* Marks the jobs that are sure to be skipped: by their condition, or because one that they need is. */
static bool *find_skipped(const wf_prefetch *s, const wf_workflow *workflow, const wf_value *contexts)
{
    bool *skipped = WF_NEW_ARRAY(s->fetch->arena, bool, workflow->job_count), changed = true;
    for (size_t i = 0; skipped && i < workflow->job_count; i++)
        skipped[i] = !may_hold(s, workflow->jobs[i].condition, contexts);
    while (skipped && changed) {
        changed = false;
        for (size_t i = 0; i < workflow->job_count; i++) {
            const wf_job *job = &workflow->jobs[i];
            const wf_value *condition = job->condition.expression;
            bool own_status = wf_kind_of(condition) == WF_TEMPLATE && wf_expr_calls_status(condition->code);
            for (size_t n = 0; n < job->need_count && !skipped[i] && !own_status; n++)
                changed |= skipped[i] = skipped[job->needs[n]];
        }
    }
    return skipped;
}

static void walk_workflow(wf_prefetch *s, const wf_planned_job *caller, const wf_workflow *workflow,
                          wf_job_selection selection)
{
    wf_arena *arena = s->fetch->arena;
    const bool *skipped = find_skipped(s, workflow, caller->cell.contexts);
    wf_choice *choices;
    if (!skipped || wf_choose_jobs(&choices, arena, workflow, selection, s->fetch->err) < 0)
        return;
    for (size_t i = 0; i < workflow->job_count; i++) {
        const wf_job *job = &workflow->jobs[i];
        wf_planned_job at = *caller;
        at.cell.workflow = workflow;
        at.cell.job = job;
        at.cell.id = caller->cell.id ? wf_format(arena, "%s/%s", caller->cell.id, job->id) : job->id;
        if (!at.cell.isolation)
            at.cell.isolation =
                workflow->dialect == WF_YAML ? "sandbox" : wf_get_text(job->document, "isolation");
        at.root =
            workflow->foreign_root ? workflow->foreign_root : wf_session_config(s->fetch->session)->root;
        if (choices[i].selected && !skipped[i] && !wf_stub_for_job(&s->stubs, &at.cell))
            walk_job(s, at, &choices[i]);
    }
}

int wf_prefetch_walk(const wf_value **out, wf_fetch_context *fetch, wf_prefetch_goal goal)
{
    const wf_run_config *config = wf_session_config(fetch->session);
    wf_arena *arena = fetch->arena;
    const wf_schedule_input *input = &config->input;
    wf_prefetch s = {fetch, goal, wf_remote_copy_stubs(arena, config), wf_map(arena)};
    wf_value *contexts = wf_object_clone(arena, input->contexts), *needs = wf_array(arena);
    wf_value *github = wf_object_clone(arena, wf_value_get(contexts, "github"));
    wf_set(arena, github, "token", wf_value_get(input->secrets, "GITHUB_TOKEN"));
    wf_set(arena, contexts, "github", github);
    wf_set(arena, contexts, "secrets", input->secrets);
    walk_workflow(&s, &(wf_planned_job){.cell.contexts = contexts}, input->workflow, input->selection);
    if (s.visits >= MAX_VISITS)
        wf_need_unknown(&s, "step", "the remaining steps", (wf_pos){input->workflow->label},
                        "there are too many to look at");
    WF_EACH(need, s.needs)
        wf_push(arena, needs, need->value);
    *out = needs;
    return wf_arena_check(arena, fetch->err);
}
