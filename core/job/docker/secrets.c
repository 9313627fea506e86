/* Keeps the secrets that containers were given out of a kept job. podman stores each container's command and
 * variables. */
#include "job/docker/container_filters.h"
#include "job/docker/own_containers.h"
#include "job/docker/settings.h"
#include "job/internal.h"

/* podman's database keeps removed entries in its free pages, so it goes too, with the volumes that it lists.
 */
#define FORGET                                                                                               \
    "podman rm --all --force --time 0 > /dev/null && cd " WF_PODMAN_DATA                                     \
    "/storage && rm -rf libpod/* db.sql* volumes/*"

enum { FORGET_LIMIT_MS = 120000 };

static bool holds_secret(wf_masker *masker, const wf_value *tree)
{
    WF_EACH(entry, tree) {
        if (holds_secret(masker, entry->value))
            return true;
    }
    return wf_kind_of(tree) == WF_STRING && wf_holds_secret(masker, wf_value_span(tree));
}

int wf_docker_filter_secrets(wf_docker_request *request, wf_error *err)
{
    wf_value *body;
    WF_TRY(wf_docker_request_json(&body, request, err));
    if (holds_secret(request->job->masker, body))
        request->job->docker.holds_secret = true;
    return WF_OK;
}

int wf_docker_forget_secrets(wf_job_run *job, wf_error *err)
{
    if (!job->docker.holds_secret)
        return WF_OK;
    wf_stop limit = {.reason = WF_KILLED, .time = wf_now() + FORGET_LIMIT_MS};
    wf_step_ref caller = {.job = job, .stop = &limit};
    wf_child ended;
    const char *argv[] = {"sh", "-c", FORGET, NULL};
    if (wf_docker_run_command(&ended, &caller, argv, (wf_stream){.log = &job->log}, err) < 0 || ended.code)
        return wf_fail(err, WF_ESYSTEM, "the containers' secrets could not be removed from the job's engine");
    return WF_OK;
}
