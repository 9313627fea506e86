/* Opens and closes the executor that a run submits its jobs through. */
#include "cluster/internal.h"

#include <sys/resource.h>

/* Lowers a number of jobs to what the limit on open descriptors allows. */
static unsigned fit_to_descriptors(wf_session *session, unsigned wanted)
{
    enum { EACH_JOB = 6, RESERVED = 100 }; /* descriptors */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0 || files.rlim_cur >= (rlim_t)wanted * EACH_JOB + RESERVED)
        return wanted;
    unsigned most = 1;
    if (files.rlim_cur >= RESERVED + EACH_JOB)
        most = (unsigned)(files.rlim_cur - RESERVED) / EACH_JOB;
    wf_session_notice(session, "at most %u jobs are queued at once; a higher `ulimit -n` allows more", most);
    return most;
}

int wf_cluster_open(wf_cluster **out, wf_arena *arena, wf_session *session, const wf_cluster_options *options,
                    wf_error *err)
{
    wf_cluster *cluster = WF_NEW(arena, wf_cluster);
    if (!cluster)
        return wf_fail_memory(err);
    *cluster = (wf_cluster){.session = session, .about = options->about};
    *out = cluster;
    WF_TRY(wf_executor_open(&cluster->executor, &options->executor, err));
    cluster->queue_limit = fit_to_descriptors(session, options->queue_limit);
    wf_set_text(arena, options->about, "program", cluster->executor->program);
    wf_set_text(arena, options->about, "workspaces", cluster->executor->workspaces);
    return wf_arena_check(arena, err);
}

unsigned wf_cluster_queue_limit(const wf_cluster *cluster)
{
    return cluster->queue_limit;
}

void wf_cluster_set_run_start(wf_cluster *cluster, double started)
{
    cluster->started = started;
}

void wf_cluster_close(wf_cluster *cluster)
{
    enum { LAST_MS = 3000 };
    if (!cluster || !cluster->executor)
        return;
    wf_executor *executor = cluster->executor;
    const wf_alarm *hurry = wf_session_hurry_alarm(cluster->session);
    wf_stop stop = {.reason = WF_KILLED};
    if (wf_alarm_is_due(hurry))
        stop.time = wf_now() + LAST_MS;
    else
        stop.alarm = hurry;
    wf_error err;
    cluster->executor = NULL;
    if (executor->close(executor, &stop, &err) < 0)
        wf_session_warn(cluster->session, "%s", err.message);
}
