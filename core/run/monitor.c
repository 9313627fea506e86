#include "run/monitor.h"

#include "process/census.h"
#include "run/step.h"

#include <math.h>

enum { QUERY_LIMIT_MS = 10000 };

/* A device whose load cannot be read is listed without figures. */
static const wf_value *sample_device(wf_arena *arena, const wf_job_run *job, const char *id,
                                     const wf_stop *stop)
{
    wf_value *device = wf_object(arena);
    wf_set_text(arena, device, "id", id);
    const char *argv[] = {"nvidia-smi", "--query-gpu=utilization.gpu,memory.used",
                          "--format=csv,noheader,nounits", wf_format(arena, "--id=%s", id), NULL};
    wf_command command = {argv, (const char *[]){NULL}, "/", wf_text_at(job->setup->machine_env, "PATH")};
    WF_AUTO_BUF wf_buf text = {0};
    wf_error err;
    if (!wf_streq(wf_stock_of(job->lease).kind, "cuda") ||
        wf_capture(&text, &command, &(wf_stop){stop, WF_KILLED, NULL, wf_now() + QUERY_LIMIT_MS}, &err) < 0)
        return device;
    wf_span rest = wf_span_of(wf_buf_text(&text)), busy;
    double number;
    if (wf_split(&rest, ',', &busy) && wf_parse_decimal(wf_trim(busy), &number))
        wf_set_number(arena, device, "busy_percent", number);
    if (wf_parse_decimal(wf_trim(rest), &number))
        wf_set_number(arena, device, "memory", number * (1 << 20));
    return device;
}

static void *watch(void *argument)
{
    wf_monitor *monitor = argument;
    wf_job_run *job = monitor->job;
    wf_stop stop = {NULL, WF_KILLED, &monitor->ending, 0};
    wf_census last = {0};
    wf_error ended;
    for (int64_t last_at = 0;
         wf_stop_wait(&stop, -1, 0, wf_later(wf_now(), job->setup->monitor_seconds * 1000), &ended) == 0;) {
        WF_AUTO_ARENA wf_arena scratch = {0};
        int root = atomic_load(&job->place->root);
        wf_census used = root ? wf_census_take(root) : (wf_census){0};
        int64_t now = wf_now();
        wf_value *event = wf_job_event(&scratch, job, "sample"), *devices = wf_array(&scratch);
        wf_set_number(&scratch, event, "processes", used.processes);
        wf_set_number(&scratch, event, "memory", (double)used.memory);
        /* A supervisor's count includes its earlier jobs, so the first sample is only a baseline. */
        if (last_at && now > last_at && used.cpu_ms >= last.cpu_ms)
            wf_set_number(&scratch, event, "cpu_percent",
                          round(100 * (double)(used.cpu_ms - last.cpu_ms) / (double)(now - last_at)));
        WF_EACH(id, job->lease ? job->lease->ids : NULL)
            wf_push(&scratch, devices, sample_device(&scratch, job, wf_value_text(id->value), &stop));
        if (job->lease)
            wf_set(&scratch, event, "devices", devices);
        wf_emit(&job->setup->events, job->masker, event);
        last = used;
        last_at = root ? now : 0;
    }
    return NULL;
}

int wf_monitor_start(wf_monitor *monitor, wf_job_run *job, wf_error *err)
{
    monitor->oom = wf_oom_open("", atomic_load(&job->place->root));
    if (!job->setup->monitor_seconds)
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
