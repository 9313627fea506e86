/* devices.h: the devices that a job needs before it can start, and the wait for a lease on them. */
#pragma once

#include "device/inventory.h"
#include "device/lease.h"
#include "schedule/schedule.h"
#include "session/config.h"

/* Other processes release devices without telling us, so a waiting job asks again this often. */
enum { WF_LEASE_POLL_MS = 20 };

/* How many devices a job needs, and those that it may choose from. */
typedef struct wf_device_request {
    wf_device_set device_set; /* its kind is NULL for a job that needs no device */
    size_t count;
    bool optional;     /* the job is skipped if there are too few */
    bool passes_queue; /* it need not wait behind earlier requests */
} wf_device_request;

/* Gives a table's entry for the first label or group in `runs_on` that has one. */
const wf_value *wf_for_runner(const wf_value *runners, const wf_value *runs_on);
/* Gives the job's `devices`, or what the settings give for its runner, or NULL. */
WF_MUST_USE int wf_devices_asked(const wf_value **out, wf_arena *arena, const wf_run_config *config,
                                 const wf_cell *cell, wf_error *err);
/* Reads the `count` of a job's `devices`, where "all" means `all`. */
WF_MUST_USE int wf_devices_count(size_t *out, const wf_value *request, size_t all, wf_error *err);
/* Works out what a job needs of this machine's devices. Too few devices is WF_ENOTFOUND. */
WF_MUST_USE int wf_device_request_of(wf_device_request *out, wf_arena *arena, wf_session *session,
                                     const wf_cell *cell, wf_error *err);
/* Joins the queue for devices, without waiting. */
WF_MUST_USE int wf_device_request_enqueue(wf_lease **out, wf_session *session, const wf_cell *cell,
                                          const wf_device_request *wanted, wf_error *err);
/* Joins the queue for devices, and waits until they are granted or the run is cancelled. A request without a
 * kind leaves *out alone. */
WF_MUST_USE int wf_device_request_await(wf_lease **out, wf_session *session, const wf_cell *cell,
                                        const wf_device_request *wanted, wf_error *err);
/* Gives the devices of a lease that has been granted. */
wf_device_set wf_device_set_of(const wf_lease *granted);
/* Describes a granted lease as {kind, ids}. Gives NULL for NULL. */
const wf_value *wf_lease_describe(wf_arena *arena, const wf_lease *granted);
