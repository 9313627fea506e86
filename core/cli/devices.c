/* `wfrun devices`. */
#include "cli/cli.h"

#include "api/given.h"
#include "base/json.h"
#include "cli/output.h"
#include "device/inventory.h"
#include "device/lease.h"
#include "device/vendors.h"

static void add_kind(wf_arena *arena, wf_value *devices, wf_value *waiting, const wf_stock *stock,
                     const wf_value *requests)
{
    wf_value *holders = wf_map(arena);
    WF_EACH(id, stock->ids)
        wf_set(arena, holders, wf_value_text(id->value), NULL);
    WF_EACH(request, requests) {
        if (!wf_lease_competes(request->value, stock->kind, stock->within))
            continue;
        if (!wf_find(request->value, "ids"))
            wf_push(arena, waiting, out_pick(arena, request->value, "kind count holder pid"));
        WF_EACH(id, wf_value_get(request->value, "ids"))
            wf_set(arena, holders, wf_value_text(id->value), request->value);
    }
    WF_EACH(entry, holders) {
        wf_value *device = wf_object(arena);
        wf_set_text(arena, device, "kind", stock->kind);
        wf_set_text(arena, device, "id", wf_strdup(arena, entry->key));
        wf_set(arena, device, "holder", wf_value_get(entry->value, "holder"));
        wf_set(arena, device, "pid", wf_value_get(entry->value, "pid"));
        wf_push(arena, devices, device);
    }
}

static int gather(wf_value *devices, wf_value *waiting, cli *c, wf_inventory *inventory, wf_error *err)
{
    wf_arena *arena = &c->arena;
    const wf_value *requests;
    WF_TRY(wf_declared_devices(&inventory->declared, arena, c->engine,
                               wf_string_list(arena, wf_value_get(c->flags, "device")), err));
    WF_TRY(wf_lease_list(&requests, arena, wf_inventory_folder(inventory), err));
    wf_value *kinds = wf_object_clone(arena, inventory->declared);
    for (wf_span rest = wf_span_of(WF_VENDOR_KINDS), kind; wf_split(&rest, ' ', &kind);)
        wf_set(arena, kinds, wf_strndup(arena, kind.ptr, kind.len), NULL);
    WF_EACH(request, requests) {
        if (wf_check_devices(wf_text_at(request->value, "kind"), NULL, err) == 0)
            wf_set(arena, kinds, wf_text_at(request->value, "kind"), NULL);
    }
    WF_EACH(kind, kinds) {
        wf_stock stock;
        WF_TRY(wf_inventory_stock(&stock, inventory, kind->key, NULL, err));
        add_kind(arena, devices, waiting, &stock, requests);
    }
    return wf_arena_check(arena, err);
}

static void add_row(wf_arena *arena, wf_value *rows, const wf_value *subject, const char *id)
{
    const char *holder = wf_get_text(subject, "holder");
    out_add_row(
        arena, rows,
        (const char *[]){wf_text_at(subject, "kind"), id,
                         holder ? wf_format(arena, "%s (process %.0f)", holder, wf_number_at(subject, "pid"))
                                : "free",
                         NULL});
}

int cli_devices(cli *c)
{
    wf_arena *arena = &c->arena;
    wf_inventory inventory = {PTHREAD_MUTEX_INITIALIZER, .env = c->engine->environment};
    wf_value *devices = wf_array(arena), *waiting = wf_array(arena), *rows = wf_array(arena),
             *all = wf_object(arena);
    wf_error err;
    int status = gather(devices, waiting, c, &inventory, &err);
    wf_arena_free(&inventory.arena);
    if (status < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    wf_set(arena, all, "devices", devices);
    wf_set(arena, all, "waiting", waiting);
    out_add_row(arena, rows, (const char *[]){"KIND", "ID", "HOLDER", NULL});
    WF_EACH(device, devices)
        add_row(arena, rows, device->value, wf_text_at(device->value, "id"));
    WF_EACH(request, waiting)
        add_row(arena, rows, request->value,
                wf_format(arena, "waits for %.0f", wf_number_at(request->value, "count")));
    if (c->json)
        out_json(all, WF_JSON_INDENT);
    else if (wf_value_count(rows) > 1)
        out_table(rows);
    else
        out_printf("No devices were found. Declare some with --device KIND=ID,ID or in the settings.\n");
    return 0;
}
