/* Asks the host for the secrets that a workflow names. */
#include "api/internal.h"

#include "model/secrets.h"

/* Unless it inherits them, a called workflow has secrets of its own naming. */
static int search_workflow(wf_arena *arena, wf_value *names, const wf_workflow *workflow,
                           wf_job_selection options, wf_error *err)
{
    wf_choice *choices;
    WF_TRY(wf_choose_jobs(&choices, arena, workflow, options, err));
    wf_find_secret_names(arena, names, workflow->env);
    for (size_t i = 0; i < workflow->job_count; i++) {
        const wf_job *job = &workflow->jobs[i];
        if (!choices[i].selected)
            continue;
        wf_find_secret_names(arena, names, job->document);
        if (job->called && wf_kind_of(job->secrets) == WF_STRING)
            WF_TRY(search_workflow(arena, names, job->called, choices[i].inner, err));
    }
    return WF_OK;
}

int wf_request_ask_secrets(wf_request *request, wf_error *err)
{
    wf_arena *arena = &request->arena;
    wf_session *session = request->session;
    wf_run_values *given = &request->given;
    if (!given->keeper.callback)
        return WF_OK;
    wf_value *names = wf_object(arena);
    WF_TRY(
        search_workflow(arena, names, request->config.input.workflow, request->config.input.selection, err));
    WF_EACH(name, names) {
        const wf_value *secret = NULL;
        if (!wf_find(given->secrets, name->key) || wf_value_get(given->secrets, name->key) == given->no_token)
            WF_TRY(wf_run_values_ask_secret(&secret, given, arena, name->key, err));
        if (secret)
            WF_TRY(wf_masker_add_text(wf_session_masker(session), wf_value_span(secret), err));
    }
    return wf_arena_check(arena, err);
}
