#include "job/sharing.h"

#include "job/internal.h"

const char *wf_step_why_not_published(const wf_step_run *run)
{
    const wf_run_config *config = run->job->config;
    if (config->publish)
        return NULL;
    if (config->no_publish)
        return "the run is --no-publish";
    if (config->net.offline)
        return "the run is --offline";
    if (run->job->checkpoints.is_altered)
        return "the job rests on edits or older source (--publish sends it)";
    if (wf_flag_at(config->snapshot, "dirty"))
        return "there are uncommitted changes (--publish sends it)";
    return NULL;
}

static bool chooses_other_aws_identity(const wf_value *step_env, const wf_value *user_env)
{
    const char *key = wf_get_text(step_env, "AWS_ACCESS_KEY_ID");
    if (key)
        return !wf_streq(key, wf_get_text(user_env, "AWS_ACCESS_KEY_ID"));
    return wf_find(step_env, "AWS_PROFILE") != NULL;
}

const wf_net *wf_step_net(wf_arena *arena, const wf_step_run *run)
{
    const wf_job_run *job = run->job;
    /* YAML may be someone else's code, and gets no more of the user's credentials than its commands do. */
    bool is_trusted = job->cell->workflow->dialect == WF_LUA;
    wf_value *env = wf_object_clone(arena, is_trusted ? job->config->net.env : job->config->machine_env);
    /* The step's choice of an identity must not be mixed with the user's. */
    if (chooses_other_aws_identity(run->env, env)) {
        wf_set(arena, env, "AWS_ACCESS_KEY_ID", NULL);
        wf_set(arena, env, "AWS_SESSION_TOKEN", NULL);
    }
    wf_extend(arena, env, run->env);
    if (!is_trusted) {
        wf_set(arena, env, "HOME", NULL);
        wf_set(arena, env, "AWS_CONFIG_FILE", NULL);
        wf_set(arena, env, "AWS_SHARED_CREDENTIALS_FILE", NULL);
    }
    wf_net *net = WF_NEW(arena, wf_net);
    if (net)
        *net = (wf_net){
            .env = env, .offline = job->config->net.offline, .own_server = wf_github_own_server(run->job)};
    return net;
}
