/* The devices that a job's functions and containers lease while it runs. */
#include "job/internal.h"

#include <stdlib.h>

/* A lease that a function or container of the job holds. */
typedef struct wf_held_lease {
    struct wf_held_lease *next;
    size_t serial;
    wf_lease *lease;
    const void *item; /* as in wf_lease_options */
    int step;
} held_lease;

/* Counts the devices of one kind that a pool's item holds, or with NULL those held outside any pool. */
static size_t count_held(wf_job_leases *leases, const char *kind, const void *item)
{
    size_t count = 0;
    pthread_mutex_lock(&leases->lock);
    for (const held_lease *held = leases->held; held; held = held->next) {
        if (held->item == item && wf_streq(wf_device_set_of(held->lease).kind, kind))
            count += wf_value_count(held->lease->ids);
    }
    pthread_mutex_unlock(&leases->lock);
    return count;
}

/* Works out what a function asks for. If the job started with devices of that kind, it gets some of those. */
static int read_request(wf_device_request *wanted, const wf_step_ref *caller, const wf_lease_options *options,
                        wf_error *err)
{
    wf_job_run *job = caller->job;
    const char *kind = wf_text_at(options->request, "kind");
    const char *owner = "the job";
    *wanted = (wf_device_request){0};
    if (job->lease)
        wanted->device_set = wf_device_set_of(job->lease);
    if (!wf_streq(wanted->device_set.kind, kind)) {
        owner = "this machine";
        WF_TRY(wf_inventory_devices(&wanted->device_set, wf_session_devices(job->session), kind, caller->stop,
                                    err));
    }
    WF_TRY(wf_device_request_read_count(wanted, options->request, owner, err));

    size_t taken = count_held(&job->leases, kind, NULL);
    if (options->item)
        taken += count_held(&job->leases, kind, options->item);
    size_t left = wf_value_count(wanted->device_set.ids) - taken;
    wanted->passes_queue = taken > 0;
    if (options->most)
        wanted->count = WF_MAX(WF_MIN(options->most, left), 1);
    if (wanted->count > left)
        return wf_fail(err, WF_EINVAL,
                       "the job's earlier leases leave only %zu of the %s devices; release one first", left,
                       kind);
    return WF_OK;
}

/* Waits for a lease. A holder of some devices never waits for more: two such would wait for each other. */
static int await(wf_lease **out, const wf_step_ref *caller, const wf_device_request *wanted, const void *item,
                 wf_error *err)
{
    wf_job_run *job = caller->job;
    const char *kind = wanted->device_set.kind;
    WF_TRY(wf_device_request_enqueue(out, job->session, job->cell, wanted, err));
    WF_TRY(wf_lease_try(*out, err));
    if ((*out)->ids)
        return WF_OK;
    if (count_held(&job->leases, kind, item))
        return wf_fail(
            err, WF_EINVAL,
            "the other %s devices are in use, and a holder cannot wait for more; ask for all at once", kind);
    wf_log_line(&job->log, caller->step, "waiting for %zu of the %s devices", wanted->count, kind);
    while (!(*out)->ids) {
        WF_TRY(wf_stop_wait(caller->stop, -1, 0, wf_now() + WF_LEASE_POLL_MS, err));
        WF_TRY(wf_lease_try(*out, err));
    }
    return WF_OK;
}

/* Describes a lease as {kind, ids, env, parts}. */
static wf_value *describe(wf_arena *arena, const wf_inventory *inventory, const wf_lease *lease)
{
    wf_device_set device_set = wf_device_set_of(lease);
    wf_value *result = wf_object(arena);
    wf_value *parts = wf_array(arena);
    const wf_value *ids = wf_value_copy(arena, device_set.ids);
    device_set.ids = ids;
    wf_set_text(arena, result, "kind", wf_strdup(arena, device_set.kind));
    wf_set(arena, result, "ids", ids);
    wf_set(arena, result, "env", wf_inventory_bind(arena, inventory, &device_set));
    WF_EACH(id, ids) {
        wf_value *one = wf_array(arena);
        wf_push(arena, one, id->value);
        device_set.ids = one;
        wf_push(arena, parts, wf_inventory_bind(arena, inventory, &device_set));
    }
    wf_set(arena, result, "parts", parts);
    return result;
}

/* Lets the job's place use a new lease. A box has only the files of the devices that its job holds. */
static int add_to_place(wf_job_run *job, const wf_lease *lease, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_device_set device_set = wf_device_set_of(lease);
    wf_mounts mounts = {.arena = &arena};
    if (job->place)
        job->place->hold(job->place, lease->fd);
    if (!job->places.box || (job->lease && wf_streq(wf_device_set_of(job->lease).kind, device_set.kind)))
        return WF_OK;
    wf_device_access access = {.mounts = &mounts, .env = wf_map(&arena)};
    if (job->places.container)
        access.libraries = wf_array(&arena);
    WF_TRY(wf_add_device_access(&access, job->session, &device_set, err));
    if (wf_value_count(access.libraries)) /* running processes could not be told where they are */
        return wf_fail(
            err, WF_EINVAL,
            "a running container cannot be given the %s driver; ask for the devices in the job's 'devices'",
            device_set.kind);
    if (!mounts.count)
        return WF_OK;
    return wf_box_add_devices(job->places.box, &mounts, err);
}

int wf_job_lease(const wf_value **out, wf_arena *arena, const wf_step_ref *caller,
                 const wf_lease_options *options, wf_error *err)
{
    wf_job_run *job = caller->job;
    wf_device_request wanted;
    WF_TRY(read_request(&wanted, caller, options, err));

    wf_lease *lease = NULL;
    int status = await(&lease, caller, &wanted, options->item, err);
    if (status == 0)
        status = add_to_place(job, lease, err);
    if (status < 0) {
        wf_lease_release(&lease);
        return status;
    }
    held_lease *held = malloc(sizeof *held);
    if (!held) {
        wf_lease_release(&lease);
        return wf_fail_memory(err);
    }
    wf_value *result = describe(arena, wf_session_devices(job->session), lease);
    pthread_mutex_lock(&job->leases.lock);
    job->leases.serial++;
    *held = (held_lease){.next = job->leases.held,
                         .serial = job->leases.serial,
                         .lease = lease,
                         .item = options->item,
                         .step = caller->step};
    job->leases.held = held;
    wf_set_number(arena, result, "serial", (double)held->serial);
    pthread_mutex_unlock(&job->leases.lock);
    *out = result;
    return WF_OK;
}

int wf_step_lease(const wf_value **out, wf_arena *arena, wf_step_run *run, const wf_lease_options *options,
                  wf_error *err)
{
    wf_step_ref caller = {.job = run->job, .step = run->number, .stop = run->stop};
    return wf_job_lease(out, arena, &caller, options, err);
}

static void add_ids(wf_arena *arena, wf_value *kinds, const wf_lease *lease)
{
    const char *kind = wf_device_set_of(lease).kind;
    if (!wf_find(kinds, kind))
        wf_set(arena, kinds, wf_strdup(arena, kind), wf_array(arena));
    wf_extend(arena, (wf_value *)wf_value_get(kinds, kind), wf_value_copy(arena, lease->ids));
}

const wf_value *wf_job_devices(wf_arena *arena, wf_job_run *job)
{
    wf_value *kinds = wf_map(arena);
    const char *own_kind = NULL; /* later leases of this kind are parts of the job's own */
    if (job->lease) {
        own_kind = wf_device_set_of(job->lease).kind;
        add_ids(arena, kinds, job->lease);
    }
    pthread_mutex_lock(&job->leases.lock);
    for (const held_lease *held = job->leases.held; held; held = held->next)
        if (!wf_streq(wf_device_set_of(held->lease).kind, own_kind))
            add_ids(arena, kinds, held->lease);
    pthread_mutex_unlock(&job->leases.lock);
    return kinds;
}

void wf_job_pin_leases(wf_job_run *job, wf_place *place)
{
    if (job->lease)
        place->hold(place, job->lease->fd);
    pthread_mutex_lock(&job->leases.lock);
    for (const held_lease *held = job->leases.held; held; held = held->next)
        place->hold(place, held->lease->fd);
    pthread_mutex_unlock(&job->leases.lock);
}

void wf_job_release(wf_job_run *job, size_t serial, int step)
{
    pthread_mutex_lock(&job->leases.lock);
    held_lease **link = &job->leases.held;
    while (*link) {
        held_lease *held = *link;
        if ((serial && held->serial != serial) || (step && held->step != step)) {
            link = &held->next;
            continue;
        }
        *link = held->next;
        wf_lease_release(&held->lease);
        free(held);
    }
    pthread_mutex_unlock(&job->leases.lock);
}

void wf_step_release(wf_step_run *run, size_t serial)
{
    wf_job_release(run->job, serial, 0);
}
