/* The primitives of wfrun.private.github, which answers a job's calls to GitHub's API. */
#include "job/github/github.h"
#include "base/base64.h"
#include "job/artifacts.h"
#include "job/caches.h"
#include "lua/bind/bindings.h"

static int get_facts(wfl_call *call)
{
    return wf_api_facts(&call->results[0], call->arena, call->invocation->api_call, call->err);
}

static int describe_user(wfl_call *call)
{
    call->results[0] = wf_api_user(call->arena, call->invocation->api_call, wf_value_text(call->args[0]));
    return WF_OK;
}

static int describe_pull_request(wfl_call *call)
{
    call->results[0] =
        wf_api_pull_request(call->arena, call->args[0], call->args[1], wf_value_text(call->args[2]));
    return WF_OK;
}

static int get_events(wfl_call *call)
{
    return wf_api_new_events(&call->results[0], call->arena, call->invocation->api_call, call->err);
}

static int run_git(wfl_call *call)
{
    return wf_api_git(&call->results[0], call->arena, call->invocation->api_call, call->args[0], call->err);
}

static int store_write(wfl_call *call)
{
    const wf_value *write = call->args[0];
    wf_github_store_write(call->invocation->api_call->job,
                          (wf_github_write){.kind = wf_text_at(write, "kind"),
                                            .description = wf_text_at(write, "description"),
                                            .details = wf_value_get(write, "details"),
                                            .is_sent = wf_flag_at(write, "sent"),
                                            .reason = wf_get_text(write, "reason"),
                                            .subject = wf_number_at(write, "subject"),
                                            .deletes = wf_flag_at(write, "deleted")});
    return WF_OK;
}

static int keep_upload(wfl_call *call)
{
    return wf_api_keep_upload(call->invocation->api_call, call->err);
}

static int list_artifacts(wfl_call *call)
{
    call->results[0] = wf_job_artifacts(call->arena, call->invocation->api_call->job);
    return WF_OK;
}

static int delete_artifact(wfl_call *call)
{
    return wf_job_delete_artifact(call->invocation->api_call->job, call->args[0], call->err);
}

static int list_caches(wfl_call *call)
{
    call->results[0] = wf_job_cache_entries(call->arena, call->invocation->api_call->job);
    return WF_OK;
}

static int delete_cache(wfl_call *call)
{
    return wf_job_delete_cache_entry(call->invocation->api_call->job, call->args[0], call->err);
}

static int encode(wfl_call *call)
{
    call->results[0] = wf_string(call->arena, wf_base64(call->arena, wf_value_span(call->args[0])));
    return WF_OK;
}

static int decode(wfl_call *call)
{
    wf_span bytes;
    if (wf_base64_bytes(&bytes, call->arena, wf_value_span(call->args[0])))
        call->results[0] = wf_string_copy(call->arena, bytes);
    return WF_OK;
}

const wfl_primitive wfl_github_primitives[] = {
    {"api_facts", get_facts, WFL_API, {{0}}},
    {"api_user", describe_user, WFL_API, {{"login"}}},
    {"api_pull_request", describe_pull_request, WFL_API, {{"repository"}, {"number"}, {"head"}}},
    {"api_events", get_events, WFL_API, {{0}}},
    {"api_git", run_git, WFL_API, {{"command"}}},
    {"api_store_write", store_write, WFL_API, {{"write"}}},
    {"api_keep_upload", keep_upload, WFL_API, {{0}}},
    {"api_artifacts", list_artifacts, WFL_API, {{0}}},
    {"api_delete_artifact", delete_artifact, WFL_API, {{"label"}}},
    {"api_caches", list_caches, WFL_API, {{0}}},
    {"api_delete_cache", delete_cache, WFL_API, {{"label"}}},
    {"api_to_base64", encode, WFL_API, {{"bytes"}}},
    {"api_from_base64", decode, WFL_API, {{"text"}}},
    {0}};
