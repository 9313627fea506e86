/* monitor.h: samples of what a job uses, as events. */
#pragma once

#include "base/stop.h"
#include "process/oom.h"

/* The thread that takes a job's samples, and the counter of the kernel's kills for lack of memory. */
typedef struct wf_monitor {
    struct wf_job_run *job; /* NULL unless it runs */
    pthread_t thread;
    wf_alarm ending;
    wf_oom_counter oom;
} wf_monitor;

/* Opens the counter, and starts taking samples if the run asks for them. The job's place must stay open until
 * wf_monitor_end. */
WF_MUST_USE int wf_monitor_start(wf_monitor *monitor, struct wf_job_run *job, wf_error *err);
/* Ends the samples. Accepts a zeroed monitor. */
void wf_monitor_end(wf_monitor *monitor);
