#include "lua/bind/transfers.h"

#include "lua/workers.h"

void wfl_warn(wfl_call *call, const char *message)
{
    wfl_take_step();
    wf_step_annotate(call->step, "warning", message, NULL);
    wfl_leave_step();
}

static void say(void *user, bool warning, const char *line)
{
    wfl_call *call = user;
    if (warning)
        wfl_warn(call, line);
    else
        wfl_say(call, "%s", line);
}

wf_message_sink wfl_messages(wfl_call *call)
{
    return (wf_message_sink){say, call};
}

const wf_net *wfl_net(wfl_call *call)
{
    const wf_job_run *job = call->step->job;
    /* YAML may be someone else's code, and gets no more of the user's credentials than its commands do. */
    bool trusted = job->cell->workflow->dialect == WF_LUA;
    wf_value *env = wf_object_clone(call->arena, trusted ? job->config->net.env : job->config->machine_env);
    /* The step's choice of an identity must not be mixed with the user's. */
    const char *key = wf_get_text(call->step->env, "AWS_ACCESS_KEY_ID");
    if (key ? !wf_streq(key, wf_get_text(env, "AWS_ACCESS_KEY_ID"))
            : wf_find(call->step->env, "AWS_PROFILE") != NULL) {
        wf_set(call->arena, env, "AWS_ACCESS_KEY_ID", NULL);
        wf_set(call->arena, env, "AWS_SESSION_TOKEN", NULL);
    }
    wf_extend(call->arena, env, call->step->env);
    if (!trusted) {
        wf_set(call->arena, env, "HOME", NULL);
        wf_set(call->arena, env, "AWS_CONFIG_FILE", NULL);
        wf_set(call->arena, env, "AWS_SHARED_CREDENTIALS_FILE", NULL);
    }
    wf_net *net = WF_NEW(call->arena, wf_net);
    if (net)
        *net = (wf_net){env, job->config->net.offline};
    return net;
}

void wfl_guard_address(wfl_call *call, const char *address, const char *shown)
{
    wf_masker *masker = call->step->job->masker;
    WF_AUTO_BUF wf_buf scratch = {0};
    if (wf_span_is(wf_mask(masker, &scratch, wf_span_of(address)), "***"))
        wf_step_add_mask(call->step, wf_span_of(shown));
}

wf_downloads wfl_downloads(wfl_call *call)
{
    wf_session *session = call->step->job->session;
    wf_session_set_flag(session, WF_CACHE_GREW);
    return (wf_downloads){wf_downloads_folder(call->arena, wf_session_config(session)->store.cache),
                          call->step->stop, wfl_messages(call)};
}

const char *wfl_locks_folder(const wfl_call *call)
{
    return wf_path_join(call->arena, wf_downloads_folder(call->arena, call->step->job->config->store.cache),
                        "locks");
}

const char *wfl_resolve(const wfl_call *call, const char *path)
{
    wf_glob here = wf_step_glob(call->step);
    bool home = here.home && (wf_streq(path, "~") || wf_starts_with(path, "~/"));
    return wf_path_resolve(call->arena, home ? here.home : here.base,
                           home ? path + strspn(path, "~/") : path);
}

bool wfl_is_false(const wf_value *options, const char *key)
{
    return wf_find(options, key) && !wf_flag_at(options, key);
}
