#include "model/lint.h"

#include "base/path.h"
#include "expr/functions.h"

#include <fnmatch.h>

enum { MAX_PATH = 8 };

typedef struct linter {
    wf_loader *loader;
    wf_diagnostics *diagnostics;
    wf_arena *arena;
    wf_value *seen;    /* workflows, by path */
    wf_value *actions; /* by `uses`: their inputs and, where no others can be set, outputs */
    const wf_workflow *workflow;
    const wf_job *job;
    size_t steps_before; /* how many of the job's steps have run when this is evaluated */
    bool in_script;      /* what is being checked becomes the text of a script */
    wf_pos pos;          /* of what is being checked */
} linter;

/* The names in a.b['c'].*, with "*" for a filter or a computed index. */
typedef struct context_path {
    const char *names[MAX_PATH];
    size_t count;
} context_path;

/* Returns the name that an index selects, or "*" if it is missing, computed or no string. */
static const char *index_name(const wf_expr *index)
{
    if (index && index->op == WF_OP_LITERAL && wf_value_length(index->value))
        return index->value->text;
    return "*";
}

/* Appends the names in an expression to `out`. Returns false if it is no path from a context. */
static bool read_path(context_path *out, const wf_expr *expr)
{
    const char *name;
    if (expr->op == WF_OP_NAME)
        name = wf_value_text(expr->value);
    else if ((expr->op == WF_OP_INDEX || expr->op == WF_OP_STAR) && read_path(out, expr->first))
        name = index_name(expr->first->next);
    else
        return false;
    if (out->count < MAX_PATH)
        out->names[out->count++] = name;
    return true;
}

static bool has_name(const context_path *path, size_t index, const char *name)
{
    return index < path->count && wf_equal_folded(path->names[index], name);
}

/* Warns if the path's name at `index` is no key of `declared`. The message starts with `complaint`. */
static void check_declared(const linter *lint, const wf_value *declared, const context_path *path,
                           size_t index, const char *complaint)
{
    if (index < path->count && !has_name(path, index, "*") && !wf_find(declared, path->names[index]))
        wf_diagnose_warning(lint->diagnostics, lint->pos, "%s '%s'%s", complaint, path->names[index],
                            wf_key_hint(lint->arena, declared, path->names[index]));
}

static void check_job_output(const linter *lint, const wf_job *job, const context_path *path)
{
    if (job && has_name(path, 2, "outputs") && (!job->uses || job->called))
        check_declared(lint, job->called ? job->called->outputs : job->outputs, path, 3,
                       wf_format(lint->arena, "the job '%s' declares no output", job->id));
}

static void check_needs(const linter *lint, const context_path *path)
{
    wf_value *needs = wf_object(lint->arena);
    for (size_t i = 0; i < lint->job->need_count; i++)
        wf_set(lint->arena, needs, lint->workflow->jobs[lint->job->needs[i]].id, NULL);
    check_declared(lint, needs, path, 1,
                   wf_format(lint->arena, "the job '%s' does not need a job", lint->job->id));
    if (path->count > 1 && wf_find(needs, path->names[1]))
        check_job_output(lint, wf_workflow_job(lint->workflow, path->names[1]), path);
}

/* Loads the action in a folder, and turns its diagnostics into warnings. */
static const wf_action *load_with_warnings(const linter *lint, const char *folder)
{
    wf_diagnostics own = {.arena = lint->arena};
    wf_loader loader = *lint->loader;
    loader.diagnostics = &own;
    bool missing;
    const wf_action *action = wf_load_action(&loader, folder, &missing);
    WF_EACH(diagnostic, own.list)
        wf_diagnose_warning(lint->diagnostics, wf_diagnostic_pos(diagnostic->value), "%s",
                            wf_text_at(diagnostic->value, "message"));
    return action;
}

/* Finds the action that a reference names, or returns NULL if it is not at hand. */
static const wf_action *load_action(linter *lint, const wf_reference *reference)
{
    const char *root = lint->loader->root;
    if (reference->repository && !wf_folder_for(lint->arena, lint->loader->folders, reference)) {
        const wf_action *builtin = lint->loader->builtin(
            lint->loader->user, wf_path_join(lint->arena, reference->repository, reference->path));
        if (builtin)
            return builtin;
        root = lint->loader->find_remote(lint->loader->user, reference, NULL);
        if (!root)
            return NULL;
    } else if (reference->kind == WF_USES_IMAGE || reference->repository || lint->workflow->foreign_root) {
        return NULL;
    }
    return load_with_warnings(lint, wf_path_resolve(lint->arena, root, reference->path));
}

/* Lists an action's `inputs` and `outputs`, each only if it can have none but those that it declares. */
static const wf_value *list_declarations(wf_arena *arena, const wf_action *action)
{
    if (!action)
        return NULL;
    wf_value *declared = wf_object(arena);
    if (!action->takes_any_input)
        wf_set(arena, declared, "inputs", wf_object_clone(arena, action->inputs));
    if (action->kind == WF_ACTION_COMPOSITE || action->kind == WF_ACTION_BUILTIN)
        wf_set(arena, declared, "outputs", wf_object_clone(arena, action->outputs));
    return declared;
}

/* Returns the declarations of the action that a step uses, or NULL if it is not at hand. Loads it once. */
static const wf_value *declarations(linter *lint, const char *uses)
{
    if (!uses)
        return NULL;
    const wf_entry *known = wf_find(lint->actions, uses);
    if (known)
        return known->value;
    wf_reference reference;
    if (!wf_reference_parse(&reference, lint->arena, uses))
        return NULL;
    const wf_value *declared = list_declarations(lint->arena, load_action(lint, &reference));
    wf_set(lint->arena, lint->actions, uses, declared);
    return declared;
}

/* Warns of a read of an output that a step's script does not set. A script can set anything, so only a typo
 * of a name that it plainly sets is reported. */
static void check_script_output(const linter *lint, const wf_step *step, const char *name)
{
    const char *script = wf_value_text(step->run);
    wf_nearest nearest = {.name = name};
    if (!strstr(script, "GITHUB_OUTPUT") || strcasestr(script, name))
        return;
    for (const char *at = script; *at; at++) {
        const char *start = at;
        while (wf_is_letter(*at) || wf_is_digit(*at) || *at == '_' || *at == '-')
            at++;
        if (at > start && (*at == '=' || wf_starts_with(at, "<<")))
            wf_nearest_offer(&nearest, wf_strndup(lint->arena, start, (size_t)(at - start)));
        if (!*at)
            break;
    }
    if (nearest.best && nearest.distance <= 1)
        wf_diagnose_warning(lint->diagnostics, lint->pos, "the step '%s' sets no output '%s'%s", step->id,
                            name, wf_nearest_hint(&nearest, lint->arena));
}

static void check_steps(linter *lint, const context_path *path)
{
    wf_value *earlier = wf_object(lint->arena);
    const wf_step *step = NULL;
    for (size_t i = 0; i < lint->steps_before && !step; i++)
        if (has_name(path, 1, lint->job->steps.items[i].id))
            step = &lint->job->steps.items[i];
    if (!step) {
        for (size_t i = 0; i < lint->steps_before; i++)
            wf_set(lint->arena, earlier, lint->job->steps.items[i].id, NULL);
        check_declared(lint, earlier, path, 1, "no earlier step has the id");
    } else if (has_name(path, 2, "outputs") && path->count > 3) {
        const wf_value *declared = wf_value_get(declarations(lint, step->uses), "outputs");
        if (declared)
            check_declared(lint, declared, path, 3,
                           wf_format(lint->arena, "the action %s declares no output", step->uses));
        else if (wf_kind_of(step->run) != WF_FUNCTION)
            check_script_output(lint, step, path->names[3]);
    }
}

static void check_matrix(const linter *lint, const context_path *path)
{
    const wf_value *strategy = lint->job->strategy;
    const wf_value *matrix = wf_value_get(strategy, "matrix");
    const wf_value *include = wf_value_get(matrix, "include");
    bool may_have_any_key = wf_kind_of(strategy) == WF_TEMPLATE || wf_kind_of(matrix) == WF_TEMPLATE ||
                            wf_kind_of(include) == WF_TEMPLATE;
    wf_value *keys = wf_object_clone(lint->arena, matrix);
    WF_EACH(entry, include) {
        if (wf_kind_of(entry->value) == WF_TEMPLATE)
            may_have_any_key = true;
        wf_extend(lint->arena, keys, entry->value);
    }
    WF_EACH(key, keys) {
        if (strstr(key->key, "${{"))
            may_have_any_key = true;
    }
    if (wf_find(strategy, "shards")) {
        wf_set(lint->arena, keys, "shard", NULL);
        wf_set(lint->arena, keys, "num_shards", NULL);
    }
    if (!may_have_any_key)
        check_declared(lint, keys, path, 1, "the matrix has no key");
}

static void check_inputs(const linter *lint, const context_path *path, size_t index)
{
    wf_value *declared =
        wf_object_clone(lint->arena, wf_workflow_inputs(lint->workflow, "workflow_dispatch"));
    wf_extend(lint->arena, declared, wf_workflow_inputs(lint->workflow, "workflow_call"));
    check_declared(lint, declared, path, index, "the workflow declares no input");
}

/* Warns if a script takes in text that is chosen by whoever opens an issue or a pull request. */
static void check_injection(const linter *lint, const context_path *path)
{
    static const char *const untrusted[] = {
        "github.head_ref",          "github.event.*.title",       "github.event.*.body",
        "github.event.*.message",   "github.event.*.author.name", "github.event.*.author.email",
        "github.event.*.head.ref",  "github.event.*.head.label",  "github.event.*.head.repo.default_branch",
        "github.event.*.page_name", "github.event.*.head_branch", "github.event.*.display_title"};
    WF_AUTO_BUF wf_buf text = {0};
    for (size_t i = 0; i < path->count; i++)
        wf_buf_printf(&text, "%s%s", i ? "." : "", path->names[i]);
    for (size_t i = 0; i < WF_COUNT(untrusted); i++)
        if (fnmatch(untrusted[i], wf_buf_text(&text), FNM_CASEFOLD) == 0)
            wf_diagnose_warning(
                lint->diagnostics, lint->pos,
                "%s is someone else's text, and here it becomes part of the script; pass it through 'env'",
                text.ptr);
}

static void check_path(linter *lint, const context_path *path, bool reaches_result)
{
    if (lint->in_script && reaches_result)
        check_injection(lint, path);
    if (has_name(path, 0, "inputs"))
        check_inputs(lint, path, 1);
    else if (has_name(path, 0, "github") && has_name(path, 1, "event") && has_name(path, 2, "inputs") &&
             !wf_workflow_takes(lint->workflow, "workflow_call"))
        check_inputs(lint, path, 3);
    else if (has_name(path, 0, "needs") && lint->job)
        check_needs(lint, path);
    else if (has_name(path, 0, "steps") && lint->job)
        check_steps(lint, path);
    else if (has_name(path, 0, "matrix") && lint->job)
        check_matrix(lint, path);
    if (has_name(path, 0, "jobs") && path->count > 1) {
        check_declared(lint, wf_value_get(lint->workflow->document, "jobs"), path, 1,
                       "the workflow has no job");
        check_job_output(lint, wf_workflow_job(lint->workflow, path->names[1]), path);
    }
}

/* Returns whether the text of `operand` can become part of what `expr` gives. */
static bool passes_on(const wf_expr *expr, const wf_expr *operand)
{
    if (expr->op == WF_OP_NOT || (expr->op >= WF_OP_EQ && expr->op <= WF_OP_GE))
        return false;
    if (expr->op == WF_OP_CALL)
        return !wf_word_in(expr->function->name, "contains startsWith endsWith hashFiles");
    return expr->op != WF_OP_AND || !operand->next;
}

/* Checks every path in an expression. `reaches_result` says whether its text can end up in the template's. */
static void check_expr(linter *lint, const wf_expr *expr, bool reaches_result)
{
    context_path path = {0};
    if (read_path(&path, expr)) {
        check_path(lint, &path, reaches_result);
        for (; expr->first; expr = expr->first)
            if (expr->first->next)
                check_expr(lint, expr->first->next, false);
        return;
    }
    for (const wf_expr *operand = expr->first; operand; operand = operand->next)
        check_expr(lint, operand, reaches_result && passes_on(expr, operand));
}

static void check_tree(linter *lint, const wf_value *tree)
{
    lint->pos = wf_pos_of(tree);
    if (wf_kind_of(tree) == WF_TEMPLATE && tree->code)
        check_expr(lint, tree->code, true);
    WF_EACH(entry, tree)
        check_tree(lint, entry->value);
}

/* Warns of a condition with text outside its ${{ }}. */
static void check_condition(const linter *lint, wf_condition condition)
{
    const wf_expr *expr = condition.expression ? condition.expression->code : NULL;
    if (!expr || expr->op != WF_OP_JOIN)
        return;
    for (const wf_expr *piece = expr->first; piece; piece = piece->next) {
        if (piece->source) /* an expression, not the text between two */
            continue;
        wf_diagnose_warning(
            lint->diagnostics, condition.expression->pos,
            "this condition is always true: %s makes it a string that is not empty; put all of it inside one ${{ }}, or use none",
            wf_trim(wf_value_span(piece->value)).len ? "the text outside ${{ }}"
                                                     : "the space or line break outside ${{ }}");
        return;
    }
}

static void check_with(linter *lint, const wf_step *step)
{
    const wf_value *inputs = wf_value_get(declarations(lint, step->uses), "inputs");
    if (!inputs)
        return;
    WF_EACH(given, step->with) {
        if (!wf_find(inputs, given->key) && wf_kind_of(given->written_key) != WF_TEMPLATE)
            wf_diagnose_warning(lint->diagnostics, wf_key_pos(given), "the action %s has no input '%s'%s",
                                step->uses, given->key, wf_key_hint(lint->arena, inputs, given->key));
    }
}

static void check_step(linter *lint, const wf_step *step, size_t index)
{
    check_condition(lint, step->condition);
    check_with(lint, step);
    lint->steps_before = index;
    lint->in_script = true;
    if (step->uses && wf_starts_with(step->uses, "actions/github-script@"))
        check_tree(lint, wf_value_get(step->with, "script"));
    WF_EACH(entry, step->document) {
        /* continue-on-error is evaluated after the step has run. */
        lint->steps_before = wf_streq(entry->key, "continue-on-error") ? index + 1 : index;
        lint->in_script = wf_streq(entry->key, "run") && wf_kind_of(entry->value) == WF_TEMPLATE;
        if (!wf_streq(entry->key, "parallel"))
            check_tree(lint, entry->value);
    }
    lint->in_script = false;
}

static void check_workflow(linter lint, const wf_workflow *workflow)
{
    if (wf_find(lint.seen, workflow->path))
        return;
    wf_set(lint.arena, lint.seen, workflow->path, NULL);
    lint.workflow = workflow;
    lint.job = NULL;
    WF_EACH(entry, workflow->document) {
        if (!wf_streq(entry->key, "jobs"))
            check_tree(&lint, entry->value);
    }
    for (lint.job = workflow->jobs; lint.job < workflow->jobs + workflow->job_count; lint.job++) {
        check_condition(&lint, lint.job->condition);
        lint.steps_before = lint.job->steps.count;
        WF_EACH(entry, lint.job->document) {
            if (!wf_streq(entry->key, "steps"))
                check_tree(&lint, entry->value);
        }
        for (size_t i = 0; i < lint.job->steps.count; i++)
            check_step(&lint, &lint.job->steps.items[i], i);
        if (lint.job->called)
            check_workflow(lint, lint.job->called);
    }
}

void wf_lint(wf_loader *loader, const wf_workflow *workflow)
{
    wf_arena *arena = loader->diagnostics->arena;
    linter lint = {.loader = loader,
                   .diagnostics = loader->diagnostics,
                   .arena = arena,
                   .seen = wf_map(arena),
                   .actions = wf_map(arena)};
    check_workflow(lint, workflow);
}
