#include "job/places/devices.h"

#include "job/step.h"

#include <math.h>
#include <stdlib.h>

typedef struct wf_held {
    struct wf_held *next;
    size_t serial;
    wf_lease *lease;
    const void *item;
    int step;
} held;

wf_device_set wf_device_set_of(const wf_lease *granted)
{
    return (wf_device_set){wf_text_at(granted->record, "kind"), granted->name, granted->ids};
}

const wf_value *wf_lease_describe(wf_arena *arena, const wf_lease *granted)
{
    if (!granted)
        return NULL;
    wf_value *devices = wf_object(arena);
    wf_set_text(arena, devices, "kind", wf_device_set_of(granted).kind);
    wf_set(arena, devices, "ids", granted->ids);
    return devices;
}

int wf_devices_count(size_t *out, const wf_value *request, size_t all, wf_error *err)
{
    const wf_value *written = wf_value_get(request, "count");
    bool is_all = wf_streq(wf_value_text(written), "all");
    double count = written && !is_all ? wf_to_number(written) : 1;
    if (!(count >= 1 && count <= 1e6) || count != floor(count))
        return wf_fail(err, WF_EINVAL, "the 'count' of devices must be a whole number from 1, or \"all\"");
    *out = is_all ? all : (size_t)count;
    return WF_OK;
}

static int read_count(wf_device_request *wanted, const wf_value *request, const char *owner, wf_error *err)
{
    size_t have = wf_value_count(wanted->device_set.ids);
    WF_TRY(wf_devices_count(&wanted->count, request, WF_MAX(have, 1), err));
    if (wanted->count <= have)
        return WF_OK;
    return wf_fail(err, WF_ENOTFOUND, "it needs %zu %s device%s, but %s has %zu", wanted->count,
                   wanted->device_set.kind, wanted->count == 1 ? "" : "s", owner, have);
}

const wf_value *wf_for_runner(const wf_value *runners, const wf_value *runs_on)
{
    const wf_value *request = wf_kind_of(runs_on) == WF_STRING ? wf_value_get(runners, runs_on->text) : NULL;
    WF_EACH(part, runs_on)
        request = request ? request : wf_for_runner(runners, part->value);
    return request;
}

int wf_devices_asked(const wf_value **out, wf_arena *arena, const wf_run_config *config, const wf_cell *cell,
                     wf_error *err)
{
    const wf_value *request = wf_value_get(cell->job->document, "devices"), *runs_on;
    wf_scope scope = {cell->contexts};
    if (request) {
        WF_TRY(wf_expand(&request, arena, request, &scope, err));
    } else if (wf_value_count(config->runners)) {
        WF_TRY(wf_expand(&runs_on, arena, cell->job->runs_on, &scope, err));
        request = wf_for_runner(config->runners, runs_on);
    }
    *out = request;
    return WF_OK;
}

int wf_device_request_of(wf_device_request *out, wf_arena *arena, wf_session *session, const wf_cell *cell,
                         wf_error *err)
{
    const wf_run_config *config = wf_session_config(session);
    const wf_value *request;
    *out = (wf_device_request){0};
    WF_TRY(wf_devices_asked(&request, arena, config, cell, err));
    if (!request || wf_stub_for_job(&config->stubs, cell))
        return WF_OK;
    wf_stop stop = wf_next_cancel(session);
    WF_TRY(wf_inventory_devices(&out->device_set, wf_session_devices(session), wf_text_at(request, "kind"),
                                &stop, err));
    out->optional = wf_streq(wf_text_at(request, "missing"), "skip");
    return read_count(out, request, *out->device_set.within ? "the enclosing job" : "this machine", err);
}

int wf_device_request_enqueue(wf_lease **out, wf_session *session, const wf_cell *cell,
                              const wf_device_request *wanted, wf_error *err)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const wf_value *holder = wf_string(&scratch, wf_format(&scratch, "%s in run %.0f", cell->name,
                                                           (double)wf_session_config(session)->record.id));
    wf_lease_request request = {wf_inventory_folder(wf_session_devices(session)),
                                wanted->device_set.kind,
                                wanted->device_set.within,
                                wanted->device_set.ids,
                                wanted->count,
                                wanted->passes_queue,
                                wf_value_text(wf_mask_value(wf_session_masker(session), &scratch, holder))};
    return wf_lease_ask(out, &request, err);
}

int wf_device_request_await(wf_lease **out, wf_session *session, const wf_cell *cell,
                            const wf_device_request *wanted, wf_error *err)
{
    wf_stop stop = {NULL, WF_CANCELLED, wf_session_cancel_alarm(session), 0};
    if (!wanted->device_set.kind)
        return WF_OK;
    WF_TRY(wf_device_request_enqueue(out, session, cell, wanted, err));
    WF_TRY(wf_lease_try(*out, err));
    if (!(*out)->ids)
        wf_session_notice(session, "%s waits for %zu of the %s devices", cell->name, wanted->count,
                          wanted->device_set.kind);
    while (!(*out)->ids) {
        WF_TRY(wf_stop_wait(&stop, -1, 0, wf_now() + WF_LEASE_POLL_MS, err));
        WF_TRY(wf_lease_try(*out, err));
    }
    return WF_OK;
}

static size_t count_held(wf_job_leases *leases, const char *kind, const void *item)
{
    size_t count = 0;
    pthread_mutex_lock(&leases->lock);
    for (const held *h = leases->held; h; h = h->next)
        count += h->item == item && wf_streq(wf_device_set_of(h->lease).kind, kind)
                     ? wf_value_count(h->lease->ids)
                     : 0;
    pthread_mutex_unlock(&leases->lock);
    return count;
}

/* One that holds some devices never waits for more: two such would wait for each other. */
static int await(wf_lease **out, wf_job_run *job, const wf_device_request *wanted,
                 const wf_lease_options *options, wf_error *err)
{
    WF_TRY(wf_device_request_enqueue(out, job->session, job->cell, wanted, err));
    WF_TRY(wf_lease_try(*out, err));
    if (!(*out)->ids && count_held(&job->leases, wanted->device_set.kind, options->item))
        return wf_fail(
            err, WF_EINVAL,
            "the other %s devices are in use, and a holder cannot wait for more; ask for all at once",
            wanted->device_set.kind);
    if (!(*out)->ids)
        wf_log_line(&job->log, options->step, "waiting for %zu of the %s devices", wanted->count,
                    wanted->device_set.kind);
    while (!(*out)->ids) {
        WF_TRY(wf_stop_wait(options->stop, -1, 0, wf_now() + WF_LEASE_POLL_MS, err));
        WF_TRY(wf_lease_try(*out, err));
    }
    return WF_OK;
}

static wf_value *describe(wf_arena *arena, const wf_inventory *inventory, const wf_lease *lease)
{
    wf_device_set device_set = wf_device_set_of(lease);
    wf_value *result = wf_object(arena), *parts = wf_array(arena);
    const wf_value *ids = device_set.ids = wf_value_copy(arena, device_set.ids);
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

/* A box has only the files of the devices that its job holds. */
static int let_in(wf_job_run *job, const wf_lease *lease, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_device_set device_set = wf_device_set_of(lease);
    wf_mounts mounts = {&arena};
    if (job->place)
        job->place->hold(job->place, lease->fd);
    if (!job->places.box || (job->lease && wf_streq(wf_device_set_of(job->lease).kind, device_set.kind)))
        return WF_OK;
    wf_device_access access = {&mounts, wf_map(&arena), job->places.container ? wf_array(&arena) : NULL};
    WF_TRY(wf_add_device_access(&access, job->session, &device_set, err));
    if (wf_value_count(access.libraries)) /* running processes could not be told where they are */
        return wf_fail(
            err, WF_EINVAL,
            "a running container cannot be given the %s driver; ask for the devices in the job's 'devices'",
            device_set.kind);
    return mounts.count ? wf_box_add_devices(job->places.box, &mounts, err) : WF_OK;
}

int wf_job_lease(const wf_value **out, wf_arena *arena, wf_job_run *job, const wf_lease_options *options,
                 wf_error *err)
{
    const char *kind = wf_text_at(options->request, "kind");
    wf_device_request wanted = {job->lease ? wf_device_set_of(job->lease) : (wf_device_set){0}};
    bool divides = wf_streq(wanted.device_set.kind, kind);
    if (!divides)
        WF_TRY(wf_inventory_devices(&wanted.device_set, wf_session_devices(job->session), kind, options->stop,
                                    err));
    WF_TRY(read_count(&wanted, options->request, divides ? "the job" : "this machine", err));
    size_t taken = count_held(&job->leases, kind, NULL) +
                   (options->item ? count_held(&job->leases, kind, options->item) : 0);
    size_t left = wf_value_count(wanted.device_set.ids) - taken;
    wanted.passes_queue = taken > 0;
    wanted.count = options->most ? WF_MAX(WF_MIN(options->most, left), 1) : wanted.count;
    if (wanted.count > left)
        return wf_fail(err, WF_EINVAL,
                       "the job's earlier leases leave only %zu of the %s devices; release one first", left,
                       kind);

    wf_lease *lease = NULL;
    int status = await(&lease, job, &wanted, options, err);
    if (status == 0)
        status = let_in(job, lease, err);
    held *entry = status == 0 ? malloc(sizeof *entry) : NULL;
    if (!entry) {
        wf_lease_release(&lease);
        return status < 0 ? status : wf_fail_memory(err);
    }
    wf_value *result = describe(arena, wf_session_devices(job->session), lease);
    pthread_mutex_lock(&job->leases.lock);
    *entry = (held){job->leases.held, ++job->leases.serial, lease, options->item, options->step};
    job->leases.held = entry;
    wf_set_number(arena, result, "serial", (double)entry->serial);
    pthread_mutex_unlock(&job->leases.lock);
    *out = result;
    return WF_OK;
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
    const char *divided = job->lease ? wf_device_set_of(job->lease).kind : NULL;
    if (job->lease)
        add_ids(arena, kinds, job->lease);
    pthread_mutex_lock(&job->leases.lock);
    for (const held *h = job->leases.held; h; h = h->next)
        if (!wf_streq(wf_device_set_of(h->lease).kind, divided))
            add_ids(arena, kinds, h->lease);
    pthread_mutex_unlock(&job->leases.lock);
    return kinds;
}

void wf_job_pin_leases(wf_job_run *job, wf_place *place)
{
    if (job->lease)
        place->hold(place, job->lease->fd);
    pthread_mutex_lock(&job->leases.lock);
    for (const held *h = job->leases.held; h; h = h->next)
        place->hold(place, h->lease->fd);
    pthread_mutex_unlock(&job->leases.lock);
}

void wf_job_release(wf_job_run *job, size_t serial, int step)
{
    pthread_mutex_lock(&job->leases.lock);
    for (held **link = &job->leases.held, *entry; (entry = *link);) {
        if ((serial && entry->serial != serial) || (step && entry->step != step)) {
            link = &entry->next;
            continue;
        }
        *link = entry->next;
        wf_lease_release(&entry->lease);
        free(entry);
    }
    pthread_mutex_unlock(&job->leases.lock);
}
