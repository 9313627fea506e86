#include "job/places/devices.h"

#include "job/places/internal.h"

#include <math.h>

wf_device_set wf_device_set_of(const wf_lease *granted)
{
    return (wf_device_set){
        .kind = wf_text_at(granted->record, "kind"), .within = granted->name, .ids = granted->ids};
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
    if (wf_streq(wf_value_text(written), "all")) {
        *out = all;
        return WF_OK;
    }
    double count = written ? wf_to_number(written) : 1;
    if (!(count >= 1 && count <= 1e6) || count != floor(count))
        return wf_fail(err, WF_EINVAL, "the 'count' of devices must be a whole number from 1, or \"all\"");
    *out = (size_t)count;
    return WF_OK;
}

int wf_device_request_read_count(wf_device_request *wanted, const wf_value *request, const char *owner,
                                 wf_error *err)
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
    if (wf_kind_of(runs_on) == WF_STRING)
        return wf_value_get(runners, runs_on->text);
    WF_EACH(part, runs_on) {
        const wf_value *found = wf_for_runner(runners, part->value);
        if (found)
            return found;
    }
    return NULL;
}

int wf_devices_asked(const wf_value **out, wf_arena *arena, const wf_run_config *config, const wf_cell *cell,
                     wf_error *err)
{
    const wf_value *request = wf_value_get(cell->job->document, "devices");
    wf_scope scope = {.contexts = cell->contexts};
    if (request) {
        WF_TRY(wf_expand(&request, arena, request, &scope, err));
    } else if (wf_value_count(config->runners)) {
        const wf_value *runs_on;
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
    const char *owner = *out->device_set.within ? "the enclosing job" : "this machine";
    return wf_device_request_read_count(out, request, owner, err);
}

int wf_device_request_enqueue(wf_lease **out, wf_session *session, const wf_cell *cell,
                              const wf_device_request *wanted, wf_error *err)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *holder =
        wf_format(&scratch, "%s in run %.0f", cell->name, (double)wf_session_config(session)->record.id);
    const wf_value *masked = wf_mask_value(wf_session_masker(session), &scratch, wf_string(&scratch, holder));
    wf_lease_request request = {.folder = wf_inventory_folder(wf_session_devices(session)),
                                .kind = wanted->device_set.kind,
                                .within = wanted->device_set.within,
                                .candidates = wanted->device_set.ids,
                                .count = wanted->count,
                                .passes_queue = wanted->passes_queue,
                                .holder = wf_value_text(masked)};
    return wf_lease_ask(out, &request, err);
}

int wf_device_request_await(wf_lease **out, wf_session *session, const wf_cell *cell,
                            const wf_device_request *wanted, wf_error *err)
{
    wf_stop stop = {.reason = WF_CANCELLED, .alarm = wf_session_cancel_alarm(session)};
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
