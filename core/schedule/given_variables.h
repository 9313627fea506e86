/* given_variables.h: the default variables that --env can set, together with their keys in the contexts. */
#pragma once

#include "base/value.h"

/* The keys of the run's `github` context. */
#define WF_RUN_VARIABLES                                                                                     \
    "actor actor_id base_ref head_ref ref ref_name ref_protected ref_type repository repository_id "         \
    "repository_owner repository_owner_id retention_days run_attempt run_id run_number sha "                 \
    "triggering_actor workflow workflow_ref workflow_sha"
/* The keys that change only in a job's `github` context. A repository's files can give --env, and must not
 * choose the servers that wfrun itself connects to. */
#define WF_JOB_VARIABLES "api_url graphql_url server_url job"
/* The keys of the `runner` context. */
#define WF_RUNNER_VARIABLES "arch debug environment name os"
/* The variables that --env cannot set. */
#define WF_FIXED_VARIABLES                                                                                   \
    "GITHUB_ACTION GITHUB_ACTIONS GITHUB_ACTION_PATH GITHUB_ACTION_REF GITHUB_ACTION_REPOSITORY "            \
    "GITHUB_ARTIFACTS GITHUB_ARTIFACTS_LIST "                                                                \
    "GITHUB_ENV GITHUB_EVENT_NAME GITHUB_EVENT_PATH GITHUB_OUTPUT GITHUB_PATH GITHUB_STATE "                 \
    "GITHUB_STEP_SUMMARY GITHUB_WORKSPACE RUNNER_TEMP RUNNER_TOOL_CACHE RUNNER_WORKSPACE"

/* Sets each of the space-separated `keys` of a context for which `env` has the variable: `prefix` and the key
 * in upper case. */
void wf_take_variables(wf_arena *arena, wf_value *context, const char *prefix, const char *keys,
                       const wf_value *env);
