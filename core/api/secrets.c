/* Asks the host for the secrets that a workflow names. */
#include "api/request.h"

#include "expr/expr.h"

static void search_expression(wf_arena *arena, wf_value *names, const wf_expr *expr)
{
    if (expr->op == WF_OP_INDEX && expr->first->op == WF_OP_NAME &&
        wf_equal_folded(expr->first->value->text, "secrets") && expr->last->op == WF_OP_LITERAL &&
        wf_value_length(expr->last->value))
        wf_set(arena, names, expr->last->value->text, NULL);
    for (const wf_expr *part = expr->first; part; part = part->next)
        search_expression(arena, names, part);
}

static void search_tree(wf_arena *arena, wf_value *names, const wf_value *tree)
{
    if (wf_kind_of(tree) == WF_TEMPLATE && tree->code)
        search_expression(arena, names, tree->code);
    WF_EACH(entry, tree) {
        search_tree(arena, names, entry->key_node);
        search_tree(arena, names, entry->value);
    }
}

/* Unless it inherits them, a called workflow has secrets of its own naming. */
static int search_workflow(wf_arena *arena, wf_value *names, const wf_workflow *workflow, wf_wish wish,
                           wf_error *err)
{
    wf_choice *choices;
    WF_TRY(wf_choose_jobs(&choices, arena, workflow, wish, err));
    search_tree(arena, names, workflow->env);
    for (size_t i = 0; i < workflow->job_count; i++) {
        const wf_job *job = &workflow->jobs[i];
        if (!choices[i].selected)
            continue;
        search_tree(arena, names, job->document);
        if (job->called && wf_kind_of(job->secrets) == WF_STRING)
            WF_TRY(search_workflow(arena, names, job->called, choices[i].inner, err));
    }
    return WF_OK;
}

int wf_request_ask_secrets(wf_request *request, wf_error *err)
{
    wf_arena *arena = &request->arena;
    wf_setup *setup = &request->setup;
    wf_given *given = &request->given;
    if (!given->keeper.callback)
        return WF_OK;
    wf_value *names = wf_object(arena);
    WF_TRY(search_workflow(arena, names, setup->input.workflow, setup->input.wish, err));
    WF_EACH(name, names) {
        const wf_value *secret = NULL;
        if (!wf_find(given->secrets, name->key) || wf_value_get(given->secrets, name->key) == given->no_token)
            WF_TRY(wf_given_ask_secret(&secret, given, arena, name->key, err));
        if (secret)
            WF_TRY(wf_masker_add(setup->masker, wf_value_span(secret), err));
    }
    return wf_arena_check(arena, err);
}
