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
    bool in_script;
    wf_pos pos;
} linter;

/* The names in a.b['c'].*, with "*" for a filter or a computed index. */
typedef struct reading {
    const char *names[MAX_PATH];
    size_t count;
} reading;

static bool read_path(reading *out, const wf_expr *expr)
{
    if (expr->op != WF_OP_NAME &&
        ((expr->op != WF_OP_INDEX && expr->op != WF_OP_STAR) || !read_path(out, expr->first)))
        return false;
    const wf_expr *key = expr->op == WF_OP_NAME ? expr : expr->first->next;
    if (out->count < MAX_PATH)
        out->names[out->count++] =
            key && (key == expr || key->op == WF_OP_LITERAL) && wf_value_length(key->value) ? key->value->text
                                                                                            : "*";
    return true;
}

static bool is(const reading *path, size_t index, const char *name)
{
    return index < path->count && wf_equal_folded(path->names[index], name);
}

static void expect(const linter *l, const wf_value *declared, const reading *path, size_t index,
                   const char *complaint)
{
    if (index < path->count && !is(path, index, "*") && !wf_find(declared, path->names[index]))
        wf_diagnose_warning(l->diagnostics, l->pos, "%s '%s'%s", complaint, path->names[index],
                            wf_key_hint(l->arena, declared, path->names[index]));
}

static void check_job_output(const linter *l, const wf_job *job, const reading *path)
{
    if (job && is(path, 2, "outputs") && (!job->uses || job->called))
        expect(l, job->called ? job->called->outputs : job->outputs, path, 3,
               wf_format(l->arena, "the job '%s' declares no output", job->id));
}

static void check_needs(const linter *l, const reading *path)
{
    wf_value *needs = wf_object(l->arena);
    for (size_t i = 0; i < l->job->need_count; i++)
        wf_set(l->arena, needs, l->workflow->jobs[l->job->needs[i]].id, NULL);
    expect(l, needs, path, 1, wf_format(l->arena, "the job '%s' does not need a job", l->job->id));
    if (path->count > 1 && wf_find(needs, path->names[1]))
        check_job_output(l, wf_workflow_job(l->workflow, path->names[1]), path);
}

static const wf_action *load_action(linter *l, const wf_reference *reference)
{
    const char *root = l->loader->root;
    if (reference->repository && !wf_folder_for(l->arena, l->loader->folders, reference)) {
        const wf_action *builtin = l->loader->builtin(
            l->loader->user, wf_path_join(l->arena, reference->repository, reference->path));
        if (builtin || !(root = l->loader->find_remote(l->loader->user, reference, NULL)))
            return builtin;
    } else if (reference->kind == WF_USES_IMAGE || reference->repository || l->workflow->foreign_root) {
        return NULL;
    }
    wf_diagnostics own = {l->arena};
    wf_loader loader = *l->loader;
    loader.diagnostics = &own;
    bool missing;
    const wf_action *action =
        wf_load_action(&loader, wf_path_resolve(l->arena, root, reference->path), &missing);
    WF_EACH(diagnostic, own.list)
        wf_diagnose_warning(l->diagnostics, wf_diagnostic_pos(diagnostic->value), "%s",
                            wf_text_at(diagnostic->value, "message"));
    return action;
}

/* NULL if the action is not at hand. */
static const wf_value *declarations(linter *l, const char *uses)
{
    wf_reference reference;
    if (!uses || wf_find(l->actions, uses) || !wf_reference_parse(&reference, l->arena, uses))
        return uses ? wf_value_get(l->actions, uses) : NULL;
    const wf_action *action = load_action(l, &reference);
    wf_value *declared = action ? wf_object(l->arena) : NULL;
    if (action && !action->takes_any_input)
        wf_set(l->arena, declared, "inputs", wf_object_clone(l->arena, action->inputs));
    if (action && (action->kind == WF_ACTION_COMPOSITE || action->kind == WF_ACTION_BUILTIN))
        wf_set(l->arena, declared, "outputs", wf_object_clone(l->arena, action->outputs));
    wf_set(l->arena, l->actions, uses, declared);
    return declared;
}

/* A script can set anything, so only a slip of a name that it plainly sets is reported. */
static void check_script_output(const linter *l, const wf_step *step, const char *name)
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
            wf_nearest_offer(&nearest, wf_strndup(l->arena, start, (size_t)(at - start)));
        if (!*at)
            break;
    }
    if (nearest.best && nearest.distance <= 1)
        wf_diagnose_warning(l->diagnostics, l->pos, "the step '%s' sets no output '%s'%s", step->id, name,
                            wf_nearest_hint(&nearest, l->arena));
}

static void check_steps(linter *l, const reading *path)
{
    wf_value *earlier = wf_object(l->arena);
    const wf_step *step = NULL;
    for (size_t i = 0; i < l->steps_before && !step; i++)
        step = is(path, 1, l->job->steps.items[i].id) ? &l->job->steps.items[i] : NULL;
    for (size_t i = 0; i < l->steps_before && !step; i++)
        wf_set(l->arena, earlier, l->job->steps.items[i].id, NULL);
    if (!step) {
        expect(l, earlier, path, 1, "no earlier step has the id");
    } else if (is(path, 2, "outputs") && path->count > 3) {
        const wf_value *declared = wf_value_get(declarations(l, step->uses), "outputs");
        if (declared)
            expect(l, declared, path, 3, wf_format(l->arena, "the action %s declares no output", step->uses));
        else if (wf_kind_of(step->run) != WF_FUNCTION)
            check_script_output(l, step, path->names[3]);
    }
}

static void check_matrix(const linter *l, const reading *path)
{
    const wf_value *strategy = l->job->strategy, *matrix = wf_value_get(strategy, "matrix");
    const wf_value *include = wf_value_get(matrix, "include");
    bool open = wf_kind_of(strategy) == WF_TEMPLATE || wf_kind_of(matrix) == WF_TEMPLATE ||
                wf_kind_of(include) == WF_TEMPLATE;
    wf_value *keys = wf_object_clone(l->arena, matrix);
    WF_EACH(entry, include) {
        open |= wf_kind_of(entry->value) == WF_TEMPLATE;
        wf_extend(l->arena, keys, entry->value);
    }
    WF_EACH(key, keys)
        open |= strstr(key->key, "${{") != NULL;
    if (wf_find(strategy, "shards")) {
        wf_set(l->arena, keys, "shard", NULL);
        wf_set(l->arena, keys, "num_shards", NULL);
    }
    if (!open)
        expect(l, keys, path, 1, "the matrix has no key");
}

static void check_inputs(const linter *l, const reading *path, size_t index)
{
    wf_value *declared = wf_object_clone(l->arena, wf_workflow_inputs(l->workflow, "workflow_dispatch"));
    wf_extend(l->arena, declared, wf_workflow_inputs(l->workflow, "workflow_call"));
    expect(l, declared, path, index, "the workflow declares no input");
}

/* Whoever opens an issue or a pull request chooses these. */
static void check_injection(const linter *l, const reading *path)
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
                l->diagnostics, l->pos,
                "%s is someone else's text, and here it becomes part of the script; pass it through 'env'",
                text.ptr);
}

static void check_reading(linter *l, const reading *path, bool reaches_result)
{
    if (l->in_script && reaches_result)
        check_injection(l, path);
    if (is(path, 0, "inputs"))
        check_inputs(l, path, 1);
    else if (is(path, 0, "github") && is(path, 1, "event") && is(path, 2, "inputs") &&
             !wf_workflow_takes(l->workflow, "workflow_call"))
        check_inputs(l, path, 3);
    else if (is(path, 0, "needs") && l->job)
        check_needs(l, path);
    else if (is(path, 0, "steps") && l->job)
        check_steps(l, path);
    else if (is(path, 0, "matrix") && l->job)
        check_matrix(l, path);
    if (is(path, 0, "jobs") && path->count > 1) {
        expect(l, wf_value_get(l->workflow->document, "jobs"), path, 1, "the workflow has no job");
        check_job_output(l, wf_workflow_job(l->workflow, path->names[1]), path);
    }
}

static void check_expr(linter *l, const wf_expr *expr, bool reaches_result)
{
    reading path = {0};
    if (read_path(&path, expr)) {
        check_reading(l, &path, reaches_result);
        for (; expr->first; expr = expr->first)
            if (expr->first->next)
                check_expr(l, expr->first->next, false);
        return;
    }
    bool judges = expr->op == WF_OP_NOT || (expr->op >= WF_OP_EQ && expr->op <= WF_OP_GE) ||
                  (expr->op == WF_OP_CALL &&
                   wf_word_in(expr->function->name, "contains startsWith endsWith hashFiles"));
    for (const wf_expr *operand = expr->first; operand; operand = operand->next)
        check_expr(l, operand, reaches_result && !judges && (expr->op != WF_OP_AND || !operand->next));
}

static void check_tree(linter *l, const wf_value *tree)
{
    l->pos = wf_pos_of(tree);
    if (wf_kind_of(tree) == WF_TEMPLATE && tree->code)
        check_expr(l, tree->code, true);
    WF_EACH(entry, tree)
        check_tree(l, entry->value);
}

static void check_condition(const linter *l, wf_condition condition)
{
    const wf_expr *expr = condition.expression ? condition.expression->code : NULL;
    for (const wf_expr *piece = expr && expr->op == WF_OP_JOIN ? expr->first : NULL; piece;
         piece = piece->next) {
        if (piece->source)
            continue;
        wf_diagnose_warning(
            l->diagnostics, condition.expression->pos,
            "this condition is always true: %s makes it a string that is not empty; put all of it inside one ${{ }}, or use none",
            wf_trim(wf_value_span(piece->value)).len ? "the text outside ${{ }}"
                                                     : "the space or line break outside ${{ }}");
        return;
    }
}

static void check_step(linter *l, const wf_step *step, size_t index)
{
    check_condition(l, step->condition);
    const wf_value *inputs = wf_value_get(declarations(l, step->uses), "inputs");
    WF_EACH(given, inputs ? step->with : NULL) {
        if (!wf_find(inputs, given->key) && wf_kind_of(given->written_key) != WF_TEMPLATE)
            wf_diagnose_warning(l->diagnostics, wf_key_pos(given), "the action %s has no input '%s'%s",
                                step->uses, given->key, wf_key_hint(l->arena, inputs, given->key));
    }
    l->steps_before = index;
    l->in_script = true;
    if (step->uses && wf_starts_with(step->uses, "actions/github-script@"))
        check_tree(l, wf_value_get(step->with, "script"));
    WF_EACH(entry, step->document) {
        l->steps_before = index + wf_streq(entry->key, "continue-on-error");
        l->in_script = wf_streq(entry->key, "run") && wf_kind_of(entry->value) == WF_TEMPLATE;
        if (!wf_streq(entry->key, "parallel"))
            check_tree(l, entry->value);
    }
    l->in_script = false;
}

static void check_workflow(linter l, const wf_workflow *workflow)
{
    if (wf_find(l.seen, workflow->path))
        return;
    wf_set(l.arena, l.seen, workflow->path, NULL);
    l.workflow = workflow;
    l.job = NULL;
    WF_EACH(entry, workflow->document) {
        if (!wf_streq(entry->key, "jobs"))
            check_tree(&l, entry->value);
    }
    for (l.job = workflow->jobs; l.job < workflow->jobs + workflow->job_count; l.job++) {
        check_condition(&l, l.job->condition);
        l.steps_before = l.job->steps.count;
        WF_EACH(entry, l.job->document) {
            if (!wf_streq(entry->key, "steps"))
                check_tree(&l, entry->value);
        }
        for (size_t i = 0; i < l.job->steps.count; i++)
            check_step(&l, &l.job->steps.items[i], i);
        if (l.job->called)
            check_workflow(l, l.job->called);
    }
}

void wf_lint(wf_loader *loader, const wf_workflow *workflow)
{
    wf_arena *arena = loader->diagnostics->arena;
    check_workflow((linter){loader, loader->diagnostics, arena, wf_map(arena), wf_map(arena)}, workflow);
}
