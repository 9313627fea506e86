#include "prefetch/fetch.h"

#include "job/job.h"
#include "job/places/runtime.h"
#include "model/loader.h"
#include "schedule/plan.h"

enum { MAX_WALKED = 200000 };

/* Tells whether a condition may hold. It is false only if it is so whatever the steps and jobs before it come
 * to. */
static bool may_hold(const wf_prefetch *prefetch, wf_condition condition, const wf_value *contexts)
{
    if (prefetch->goal == WF_PREFETCH_POSSIBLE || !wf_is_known(condition.expression, contexts) ||
        wf_tree_reads(condition.expression, "env"))
        return true;
    const wf_scope scopes[] = {{.contexts = contexts, .success = true},
                               {.contexts = contexts, .failure = true},
                               {.contexts = contexts, .cancelled = true}};
    for (size_t i = 0; i < WF_COUNT(scopes); i++) {
        bool holds;
        wf_error ignored;
        int status =
            wf_condition_eval(&holds, prefetch->fetch->arena, condition.expression, &scopes[i], &ignored);
        if (status < 0 || holds)
            return true;
    }
    return false;
}

/* Lays the variables that are known over the env context. */
static void add_env(wf_arena *arena, wf_planned_job *planned, const wf_value *variables)
{
    if (!variables)
        return;
    wf_value *contexts = wf_object_clone(arena, planned->cell.contexts);
    wf_value *env = wf_map(arena);
    wf_extend(arena, env, wf_value_get(contexts, "env"));
    WF_EACH(variable, variables)
        wf_set(arena, env, variable->key, wf_planned_job_value(arena, planned, variable->value));
    wf_set(arena, contexts, "env", env);
    planned->cell.contexts = contexts;
    if (wf_find(variables, "PATH") || wf_find(variables, "JAVA_HOME"))
        *planned->tools_may_change = true;
}

static int read_source(wf_buf *out, void *session, const char *path, wf_error *err)
{
    return wf_source_read(out, wf_session_source(session), path, err);
}

static void walk_steps(wf_prefetch *prefetch, const wf_planned_job *planned, const wf_steps *steps);

/* Gives the contexts inside a composite action. They have `inputs` only if all of those are known. */
static const wf_value *composite_contexts(wf_arena *arena, const wf_planned_job *planned, const wf_step *step,
                                          const wf_action *action)
{
    wf_value *inputs = wf_object(arena);
    WF_EACH(input, action->inputs)
        wf_set(arena, inputs, input->key, wf_value_get(input->value, "default"));
    wf_extend(arena, inputs, step->with);
    bool all_known = true;
    WF_EACH(input, inputs) {
        const wf_value *value = wf_planned_job_value(arena, planned, input->value);
        if (!value)
            all_known = false;
        wf_set(arena, inputs, input->key, wf_stringify(arena, value));
    }
    wf_value *contexts = wf_object(arena);
    WF_EACH(context, planned->cell.contexts) {
        if (all_known || !wf_streq(context->key, "inputs"))
            wf_set(arena, contexts, context->key, context->value);
    }
    if (all_known)
        wf_set(arena, contexts, "inputs", inputs);
    return contexts;
}

static void walk_composite(wf_prefetch *prefetch, const wf_planned_job *planned, const wf_step *step,
                           const wf_action *action, const char *root)
{
    if (!planned->depth)
        prefetch->inner_steps = 0;
    prefetch->inner_steps += action->steps.count;
    if (prefetch->inner_steps > WF_MAX_INNER_STEPS) {
        wf_prefetch_add_unknown(prefetch, "action", step->uses,
                                wf_pos_of(wf_value_get(step->document, "uses")),
                                "the nested actions add up to more than the limit of 10,000 steps");
        return;
    }
    wf_planned_job inner = *planned;
    inner.cell.contexts = composite_contexts(prefetch->fetch->arena, planned, step, action);
    inner.root = root;
    inner.depth++;
    if (inner.depth < WF_MAX_NESTING)
        walk_steps(prefetch, &inner, &action->steps);
}

static void walk_manifest(wf_prefetch *prefetch, const wf_planned_job *planned, const wf_step *step,
                          const char *root, const char *path)
{
    wf_arena *arena = prefetch->fetch->arena;
    wf_session *session = prefetch->fetch->session;
    wf_diagnostics diagnostics = {.arena = arena};
    wf_loader loader = {
        .diagnostics = &diagnostics, .root = prefetch->config->root, .read = read_source, .user = session};
    wf_pos pos = wf_pos_of(wf_value_get(step->document, "uses"));
    const char *folder = wf_path_resolve(arena, root, path);
    bool missing;
    const wf_action *action = NULL;
    if (wf_path_within(root, folder))
        action = wf_load_action(&loader, folder, &missing);
    if (!action) {
        wf_prefetch_add_unknown(prefetch, "action", step->uses, pos,
                                "its action.yml cannot be read before the run, so what it uses is not known");
    } else if (action->kind == WF_ACTION_COMPOSITE) {
        const char *inner_root = wf_starts_with(step->uses, "./") ? planned->root : root;
        walk_composite(prefetch, planned, step, action, inner_root);
        return;
    } else if (action->kind == WF_ACTION_DOCKER) {
        const wf_value *image = wf_value_get(action->runs, "image");
        if (wf_starts_with(wf_value_text(image), "docker://"))
            wf_prefetch_image(prefetch, planned, image);
        else
            wf_prefetch_add_unknown(prefetch, "action", step->uses, pos,
                                    "its image is built when it first runs");
    }
    *planned->tools_may_change = true;
}

/* Sees to a step whose action is built in. Returns false if it is not. */
static bool walk_builtin(wf_prefetch *prefetch, const wf_planned_job *planned, const wf_step *step,
                         const wf_reference *reference)
{
    const wf_action *action = NULL;
    const char *name = wf_path_join(prefetch->fetch->arena, reference->repository, reference->path);
    if (wf_find_builtin(&action, prefetch->fetch->session, name, prefetch->fetch->err) < 0 || !action)
        return false;
    if (action->kind == WF_ACTION_HOST)
        return true;
    if (wf_equal_folded(name, "actions/checkout"))
        wf_prefetch_checkout(prefetch, planned, step);
    else if (strcasestr(name, "/setup-"))
        wf_prefetch_toolchain(prefetch, planned, step, action);
    else if (wf_find(step->with, "from"))
        wf_prefetch_add_unknown(
            prefetch, "step", wf_format(prefetch->fetch->arena, "a download in %s", planned->cell.id),
            wf_pos_of(wf_value_get(step->with, "from")), "what is stored there can change until the run");
    return true;
}

/* Gives the folder of this machine that a reference is relative to, or NULL for another repository. */
static const char *local_root(const wf_prefetch *prefetch, const wf_planned_job *planned,
                              const wf_reference *reference)
{
    if (reference->kind == WF_USES_LOCAL)
        return prefetch->config->root;
    if (reference->kind == WF_USES_SELF)
        return planned->root;
    return wf_folder_for(prefetch->fetch->arena, prefetch->config->folders, reference);
}

/* Counts one more cell or step, and tells whether the walk may still look at it. */
static bool count_walked(wf_prefetch *prefetch)
{
    prefetch->walked++;
    return prefetch->walked < MAX_WALKED;
}

static void walk_uses(wf_prefetch *prefetch, const wf_planned_job *planned, const wf_step *step)
{
    const wf_value *uses = wf_value_get(step->document, "uses");
    wf_reference reference;
    if (!uses || !wf_reference_parse(&reference, prefetch->fetch->arena, step->uses))
        return;
    if (reference.kind == WF_USES_IMAGE) {
        wf_prefetch_image(prefetch, planned, uses);
        return;
    }
    const char *root = local_root(prefetch, planned, &reference);
    if (!root && !walk_builtin(prefetch, planned, step, &reference))
        root = wf_prefetch_repository(prefetch, "action", uses, &reference);
    if (root)
        walk_manifest(prefetch, planned, step, root, reference.path);
}

static void walk_steps(wf_prefetch *prefetch, const wf_planned_job *planned, const wf_steps *steps)
{
    for (size_t i = 0; i < steps->count; i++) {
        const wf_step *step = &steps->items[i];
        if (!count_walked(prefetch))
            return;
        if (planned->depth && prefetch->inner_steps > WF_MAX_INNER_STEPS)
            return;
        if (wf_stub_for_step(&prefetch->stubs, &planned->cell, step) ||
            !may_hold(prefetch, step->condition, planned->cell.contexts))
            continue;
        wf_planned_job here = *planned;
        add_env(prefetch->fetch->arena, &here, step->env);
        if (step->uses)
            walk_uses(prefetch, &here, step);
        else if (wf_kind_of(step->run) == WF_FUNCTION)
            wf_prefetch_add_unknown(
                prefetch, "step", wf_format(prefetch->fetch->arena, "the functions of %s", planned->cell.id),
                step->run->pos,
                "what ctx:fetch, ctx:checkout and ctx:container take is stored by a run with a network");
        if (step->run)
            *planned->tools_may_change = true;
    }
}

/* Gives the image that -P assigns to one of the job's labels, or NULL. */
static const wf_value *platform_of(wf_prefetch *prefetch, const wf_planned_job *planned)
{
    const wf_value *platforms = prefetch->config->platforms;
    const wf_value *written = planned->cell.job->runs_on;
    const wf_value *runs_on = wf_planned_job_value(prefetch->fetch->arena, planned, written);
    if (!runs_on && wf_value_count(platforms))
        wf_prefetch_add_unknown(prefetch, "image",
                                wf_format(prefetch->fetch->arena, "of %s", planned->cell.id),
                                wf_pos_of(written), "the job's label is chosen during the run");
    wf_value *image = wf_string(prefetch->fetch->arena, wf_image_for_runner(platforms, runs_on));
    if (image)
        image->pos = wf_pos_of(written);
    return image;
}

/* Tells whether the cell is sure to be foreign, or is held back in the run that the walk is for. */
static bool is_omitted(const wf_prefetch *prefetch, const wf_cell *cell)
{
    wf_arena *arena = prefetch->fetch->arena;
    wf_scope scope = {.contexts = cell->contexts};
    if (wf_known_foreign_label(arena, cell->job, &scope))
        return true;
    if (prefetch->goal == WF_PREFETCH_POSSIBLE)
        return false;
    const char *held;
    wf_error ignored;
    return wf_held_environment(&held, arena, &prefetch->config->input.approval, cell->id, cell->job, &scope,
                               &ignored) == 0 &&
           held;
}

static void walk_services(wf_prefetch *prefetch, const wf_planned_job *planned)
{
    wf_arena *arena = prefetch->fetch->arena;
    const wf_job *job = planned->cell.job;
    const wf_value *services = wf_value_get(job->document, "services");
    if (wf_kind_of(services) == WF_TEMPLATE) {
        services = wf_planned_job_value(arena, planned, services);
        if (!services)
            wf_prefetch_add_unknown(prefetch, "image",
                                    wf_format(arena, "of the services of %s", planned->cell.id), job->pos,
                                    "they are chosen during the run");
    }
    WF_EACH(service, services)
        wf_prefetch_image(prefetch, planned, service->value);
}

static void walk_cell(wf_prefetch *prefetch, wf_planned_job planned)
{
    if (is_omitted(prefetch, &planned.cell))
        return;
    wf_arena *arena = prefetch->fetch->arena;
    const wf_run_config *config = prefetch->config;
    const wf_job *job = planned.cell.job;
    bool tools_may_change = false;
    planned.tools_may_change = &tools_may_change;
    add_env(arena, &planned, config->given_env);
    add_env(arena, &planned, planned.cell.workflow->env);
    add_env(arena, &planned, job->env);
    planned.image = wf_prefetch_image(prefetch, &planned, wf_value_get(job->document, "container"));
    if (!planned.image)
        planned.image = wf_prefetch_image(prefetch, &planned, platform_of(prefetch, &planned));
    const char *isolation = config->isolation ? config->isolation : planned.cell.isolation;
    planned.on_host = !planned.image && !wf_streq(isolation, "sandbox");
    prefetch->fetch->is_isolated = !planned.on_host;
    walk_services(prefetch, &planned);
    walk_steps(prefetch, &planned, &job->steps);
}

static void walk_workflow(wf_prefetch *prefetch, const wf_planned_job *caller, const wf_workflow *workflow,
                          wf_job_selection selection);

static void walk_call(wf_prefetch *prefetch, wf_planned_job planned, wf_job_selection selection)
{
    wf_arena *arena = prefetch->fetch->arena;
    const wf_job *job = planned.cell.job;
    wf_reference reference;
    prefetch->fetch->is_isolated = wf_remote_call_is_isolated(prefetch->config, planned.cell.workflow, job);
    if (!job->member && wf_reference_parse(&reference, arena, job->uses->text) && reference.repository &&
        !wf_folder_for(arena, prefetch->config->folders, &reference))
        wf_prefetch_repository(prefetch, "workflow", job->uses, &reference);
    if (!job->called)
        return;
    wf_value *inner = wf_known_call_contexts(arena, job, planned.cell.contexts);
    if (wf_kind_of(job->secrets) == WF_STRING) /* secrets: inherit */
        wf_set(arena, inner, "secrets", wf_value_get(planned.cell.contexts, "secrets"));
    else
        wf_set(arena, inner, "secrets", wf_planned_job_value(arena, &planned, job->secrets));
    planned.cell.contexts = inner;
    walk_workflow(prefetch, &planned, job->called, selection);
}

static void walk_job(wf_prefetch *prefetch, wf_planned_job planned, const wf_choice *choice)
{
    wf_arena *arena = prefetch->fetch->arena;
    const wf_job *job = planned.cell.job;
    const wf_value *contexts = planned.cell.contexts;
    const wf_value *indexes = NULL;
    wf_filter filter = {.wanted = prefetch->config->input.filter->wanted, .found = wf_object(arena)};
    wf_strategy strategy;
    wf_error ignored;
    if (wf_is_known(job->strategy, contexts) &&
        wf_strategy_expand(&strategy, arena, job->strategy, &(wf_scope){.contexts = contexts}, &ignored) == 0)
        indexes = wf_filter_cells(&filter, arena, &strategy, choice->narrow);
    /* A job whose matrix is not known yet is walked once, without one. */
    size_t count = indexes ? wf_value_count(indexes) : 1;
    for (size_t i = 0; i < count; i++) {
        if (!count_walked(prefetch))
            return;
        if (indexes)
            planned.cell.contexts = wf_cell_contexts(arena, contexts, &strategy,
                                                     (size_t)wf_value_number(wf_value_at(indexes, i)));
        if (job->uses)
            walk_call(prefetch, planned, choice->inner);
        else if (prefetch->goal != WF_PREFETCH_CALLS)
            walk_cell(prefetch, planned);
    }
}

/* Tells whether a job is skipped because one that it needs is. */
static bool follows_skipped(const wf_job *job, const bool *skipped)
{
    const wf_value *condition = job->condition.expression;
    if (wf_kind_of(condition) == WF_TEMPLATE && wf_expr_calls_status(condition->code))
        return false;
    for (size_t i = 0; i < job->need_count; i++)
        if (skipped[job->needs[i]])
            return true;
    return false;
}

/* Marks the jobs that are sure to be skipped: by their condition, or because one that they need is. Gives
 * NULL when out of memory. */
static bool *find_skipped(const wf_prefetch *prefetch, const wf_workflow *workflow, const wf_value *contexts)
{
    bool *skipped = WF_NEW_ARRAY(prefetch->fetch->arena, bool, workflow->job_count);
    if (!skipped)
        return NULL;
    for (size_t i = 0; i < workflow->job_count; i++)
        skipped[i] = !may_hold(prefetch, workflow->jobs[i].condition, contexts);
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t i = 0; i < workflow->job_count; i++) {
            if (!skipped[i] && follows_skipped(&workflow->jobs[i], skipped)) {
                skipped[i] = true;
                changed = true;
            }
        }
    }
    return skipped;
}

static void walk_workflow(wf_prefetch *prefetch, const wf_planned_job *caller, const wf_workflow *workflow,
                          wf_job_selection selection)
{
    wf_arena *arena = prefetch->fetch->arena;
    const bool *skipped = find_skipped(prefetch, workflow, caller->cell.contexts);
    wf_choice *choices;
    if (!skipped || wf_choose_jobs(&choices, arena, workflow, selection, prefetch->fetch->err) < 0)
        return;
    for (size_t i = 0; i < workflow->job_count; i++) {
        const wf_job *job = &workflow->jobs[i];
        wf_planned_job planned = *caller;
        planned.cell.workflow = workflow;
        planned.cell.job = job;
        planned.cell.id = job->id;
        if (job->member)
            planned.cell.member = job->member;
        if (caller->cell.id)
            planned.cell.id = wf_format(arena, "%s/%s", caller->cell.id, job->id);
        planned.cell.isolation = wf_cell_isolation(&caller->cell, workflow, job);
        planned.root = workflow->foreign_root ? workflow->foreign_root : prefetch->config->root;
        if (choices[i].selected && !skipped[i] && !wf_stub_for_job(&prefetch->stubs, &planned.cell))
            walk_job(prefetch, planned, &choices[i]);
    }
}

int wf_prefetch_walk(const wf_value **out, wf_fetch_context *fetch, wf_prefetch_goal goal)
{
    const wf_run_config *config = wf_session_config(fetch->session);
    wf_arena *arena = fetch->arena;
    const wf_schedule_input *input = &config->input;
    wf_prefetch prefetch = {.fetch = fetch,
                            .config = config,
                            .goal = goal,
                            .stubs = wf_remote_copy_stubs(arena, config),
                            .requirements = wf_map(arena)};
    wf_value *contexts = wf_object_clone(arena, input->contexts);
    wf_value *requirements = wf_array(arena);
    wf_value *github = wf_object_clone(arena, wf_value_get(contexts, "github"));
    wf_set(arena, github, "token", wf_value_get(input->secrets, "GITHUB_TOKEN"));
    wf_set(arena, contexts, "github", github);
    wf_set(arena, contexts, "secrets", input->secrets);
    walk_workflow(&prefetch, &(wf_planned_job){.cell.contexts = contexts}, input->workflow, input->selection);
    if (prefetch.walked >= MAX_WALKED)
        wf_prefetch_add_unknown(&prefetch, "step", "the remaining steps",
                                (wf_pos){.file = input->workflow->label}, "there are too many to look at");
    WF_EACH(requirement, prefetch.requirements)
        wf_push(arena, requirements, requirement->value);
    *out = requirements;
    return wf_arena_check(arena, fetch->err);
}
