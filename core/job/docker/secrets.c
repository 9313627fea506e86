/* Keeps the secrets that containers were given out of a kept job. podman stores each container's command and
 * variables. */
#include "job/docker/container_filters.h"
#include "job/docker/own_containers.h"
#include "job/docker/settings.h"
#include "job/internal.h"

#include <unistd.h>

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

static const char *mark_path(wf_arena *arena, const wf_job_run *job)
{
    return wf_path_join(arena, job->docker.folder, WF_ENGINE_SECRETS_MARK);
}

/* Sees to it that the engine's data goes even if wfrun is killed: by the supervisor, or else by the next run.
 */
static int guard_data(wf_docker_request *request, wf_error *err)
{
    wf_job_docker *docker = &request->job->docker;
    WF_TRY(wf_write_file(mark_path(request->arena, request->job), wf_span_of(""), err));
    WF_TRY(wf_box_guard_tree(docker->box, WF_PODMAN_DATA, err));
    docker->holds_secret = true;
    return WF_OK;
}

int wf_docker_filter_secrets(wf_docker_request *request, wf_error *err)
{
    wf_value *body;
    WF_TRY(wf_docker_request_json(&body, request, err));
    if (!holds_secret(request->job->masker, body))
        return WF_OK;
    wf_job_docker *docker = &request->job->docker;
    pthread_mutex_lock(&docker->lock);
    int status = docker->holds_secret ? WF_OK : guard_data(request, err);
    pthread_mutex_unlock(&docker->lock);
    return status;
}

void wf_docker_forget_secrets(wf_job_run *job)
{
    if (!job->docker.holds_secret)
        return;
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_stop limit = {.reason = WF_KILLED, .time = wf_now() + FORGET_LIMIT_MS};
    wf_step_ref caller = {.job = job, .stop = &limit};
    wf_child ended;
    wf_error ignored;
    const char *argv[] = {"sh", "-c", FORGET, NULL};
    if (wf_docker_run_command(&ended, &caller, argv, (wf_stream){.log = &job->log}, &ignored) == 0 &&
        !ended.code)
        unlink(mark_path(&arena, job));
}
