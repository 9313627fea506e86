#include "job/monitor.h"

#include "device/usage.h"
#include "job/internal.h"
#include "process/usage.h"

#include <math.h>

static void add_devices(wf_value *event, wf_arena *arena, wf_job_run *job, wf_device_usage *device_usage)
{
    const wf_value *kinds = wf_job_devices(arena, job);
    wf_value *devices = wf_array(arena);
    WF_EACH(kind, kinds)
        wf_device_usage_read(devices, arena, device_usage, kind->key, kind->value, wf_now());
    if (wf_value_count(devices))
        wf_set(arena, event, "devices", devices);
}

/* The processes' usage at one moment. */
typedef struct sample {
    wf_process_usage usage;
    int64_t at; /* 0 if there was no process to measure */
} sample;

/* Emits a sample, and gives it as the baseline of the next. */
static sample emit_sample(wf_job_run *job, sample last, wf_device_usage *device_usage)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    int root = atomic_load(&job->place->root);
    wf_process_usage used = {0};
    if (root)
        used = wf_process_usage_take(root);
    int64_t now = wf_now();
    wf_value *event = wf_job_event(&scratch, job, "sample");
    wf_set_number(&scratch, event, "processes", used.processes);
    wf_set_number(&scratch, event, "memory", (double)used.memory);
    /* A supervisor's count includes its earlier jobs, so the first sample is only a baseline. */
    if (last.at && now > last.at && used.cpu_ms >= last.usage.cpu_ms)
        wf_set_number(&scratch, event, "cpu_percent",
                      round(100 * (double)(used.cpu_ms - last.usage.cpu_ms) / (double)(now - last.at)));
    add_devices(event, &scratch, job, device_usage);
    wf_job_emit(job, event);
    return (sample){.usage = used, .at = root ? now : 0};
}

static void *watch(void *argument)
{
    wf_monitor *monitor = argument;
    wf_job_run *job = monitor->job;
    wf_stop stop = {.reason = WF_KILLED, .alarm = &monitor->ending};
    wf_device_usage device_usage = {
        .machine = {.root = "", .env = wf_session_devices(job->session)->env, .stop = &stop}};
    double interval = job->config->monitor_seconds * 1000;
    sample last = {0};
    wf_error ended;
    while (wf_stop_wait(&stop, -1, 0, wf_later(wf_now(), interval), &ended) == 0)
        last = emit_sample(job, last, &device_usage);
    wf_arena_free(&device_usage.arena);
    return NULL;
}

int wf_monitor_start(wf_monitor *monitor, wf_job_run *job, wf_error *err)
{
    monitor->oom = wf_oom_open("", atomic_load(&job->place->root));
    if (job->config->monitor_seconds <= 0)
        return WF_OK;
    WF_TRY(wf_alarm_init(&monitor->ending, err));
    monitor->job = job;
    int status = wf_thread_start(&monitor->thread, watch, monitor, err);
    if (status < 0) {
        wf_alarm_free(&monitor->ending);
        monitor->job = NULL;
    }
    return status;
}

void wf_monitor_end(wf_monitor *monitor)
{
    wf_oom_close(&monitor->oom);
    if (!monitor->job)
        return;
    wf_alarm_ring(&monitor->ending);
    pthread_join(monitor->thread, NULL);
    wf_alarm_free(&monitor->ending);
    monitor->job = NULL;
}
