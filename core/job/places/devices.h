/* devices.h: what a job asks of the devices, before it starts and from its functions. */
#pragma once

#include "device/inventory.h"
#include "device/lease.h"
#include "schedule/schedule.h"
#include "session/config.h"

struct wf_place;
struct wf_session;
struct wf_job_run;

/* Other processes release devices without telling us. */
enum { WF_LEASE_POLL_MS = 20 };

typedef struct wf_device_request {
    wf_device_set device_set; /* its kind is NULL for a job that needs no device */
    size_t count;
    bool optional, passes_queue;
} wf_device_request;

/* The table's entry for the first label or group in `runs_on` that has one. */
const wf_value *wf_for_runner(const wf_value *runners, const wf_value *runs_on);
/* The job's `devices`, or what the settings give for its runner, or NULL. */
WF_MUST_USE int wf_devices_asked(const wf_value **out, wf_arena *arena, const wf_run_config *config,
                                 const wf_cell *cell, wf_error *err);
/* Its `count`, where "all" means `all`. */
WF_MUST_USE int wf_devices_count(size_t *out, const wf_value *request, size_t all, wf_error *err);
/* What that means on this machine. Too few devices is WF_ENOTFOUND. */
WF_MUST_USE int wf_device_request_of(wf_device_request *out, wf_arena *arena, struct wf_session *session,
                                     const wf_cell *cell, wf_error *err);
WF_MUST_USE int wf_device_request_enqueue(wf_lease **out, struct wf_session *session, const wf_cell *cell,
                                          const wf_device_request *wanted, wf_error *err);
/* Asks, and waits until it is granted or the run is cancelled. A demand without a kind leaves *out alone. */
WF_MUST_USE int wf_device_request_await(wf_lease **out, struct wf_session *session, const wf_cell *cell,
                                        const wf_device_request *wanted, wf_error *err);
wf_device_set wf_device_set_of(const wf_lease *granted);
/* {kind, ids}; NULL for NULL. */
const wf_value *wf_lease_describe(wf_arena *arena, const wf_lease *granted);

/* The leases that a job's functions have taken. */
typedef struct wf_job_leases {
    pthread_mutex_t lock;
    struct wf_held *held;
    size_t serial;
} wf_job_leases;

typedef struct wf_lease_options {
    const wf_value *request; /* {kind, count} */
    size_t most;             /* that "all" means; 0 for no limit */
    const void *item;        /* tells a pool's items apart; NULL outside a pool */
    int step;
    const wf_stop *stop;
} wf_lease_options;

/* Waits, and gives {serial, ids, env, parts}, where `parts` has the variables for each single id. Any thread.
 */
WF_MUST_USE int wf_job_lease(const wf_value **out, wf_arena *arena, struct wf_job_run *job,
                             const wf_lease_options *options, wf_error *err);
/* Makes all that the job holds now last until the place's processes are gone, even if wfrun is killed. */
void wf_job_pin_leases(struct wf_job_run *job, struct wf_place *place);
/* All that the job holds now: kind -> ids. Any thread. */
const wf_value *wf_job_devices(wf_arena *arena, struct wf_job_run *job);
/* Releases the leases with this serial, taken by this step. 0 stands for any. */
void wf_job_release(struct wf_job_run *job, size_t serial, int step);
