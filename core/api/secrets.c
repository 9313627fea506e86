/* Asks the host for secrets: those that --secret names without a value, and those that the workflow uses. */
#include "api/internal.h"

#include "base/api_scope.h"
#include "model/secrets.h"

/* Adds the names of the secrets that the selected jobs use. A called workflow is searched only if it inherits
 * the secrets, since otherwise it has names of its own. */
static int search_workflow(wf_arena *arena, wf_value *names, const wf_workflow *workflow,
                           wf_job_selection selection, wf_error *err)
{
    wf_choice *choices;
    WF_TRY(wf_choose_jobs(&choices, arena, workflow, selection, err));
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

/* Gives the path of a .secrets that was not read, or NULL. Someone else's code is not to get it. */
static const char *find_unread_secrets(wf_request *request)
{
    const wf_engine *engine = request->engine;
    const char *path = wf_path_join(&request->arena, engine->root, ".secrets");
    WF_EACH(source, request->given.sources) {
        if (wf_streq(wf_get_text(source->value, "file"), path))
            return NULL;
    }
    return !engine->is_guarded && wf_exists(path) ? wf_path_relative(&request->arena, engine->cwd, path)
                                                  : NULL;
}

int wf_request_ask_secrets(wf_request *request, wf_error *err)
{
    wf_arena *arena = &request->arena;
    wf_session *session = request->session;
    wf_run_values *given = &request->given;
    request->config.unread_secrets = find_unread_secrets(request);
    if (!given->on_secret.callback)
        return WF_OK;
    wf_value *names = wf_object(arena);
    WF_TRY(
        search_workflow(arena, names, request->config.input.workflow, request->config.input.selection, err));
    WF_EACH(name, names) {
        const wf_value *secret = NULL;
        bool is_given =
            wf_find(given->secrets, name->key) && wf_value_get(given->secrets, name->key) != given->no_token;
        if (!is_given)
            WF_TRY(wf_run_values_ask_secret(&secret, given, arena, name->key, err));
        if (secret)
            WF_TRY(wf_masker_add_text(wf_session_masker(session), wf_value_span(secret), err));
    }
    return wf_arena_check(arena, err);
}

int wf_run_values_ask_secret(const wf_value **out, wf_run_values *given, wf_arena *arena, const char *name,
                             wf_error *err)
{
    const char *text = NULL;
    wf_error callback_error = {0};
    wf_callback_scope callback_scope = wf_callback_begin();
    int status = given->on_secret.callback(&text, name, given->on_secret.user, &callback_error);
    wf_callback_end(callback_scope);
    if (wf_callback_check(status, &callback_error, "the host's callback failed", err) < 0)
        return wf_wrap(err, "the secret %s", name);
    if (text) {
        *out = wf_string_copy(arena, wf_span_of(text));
        wf_set(arena, given->secrets, name, *out);
        wf_words_add(given->flags, arena, "secret", name);
    }
    return wf_arena_check(arena, err);
}
