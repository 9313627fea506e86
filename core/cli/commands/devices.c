/* wfrun devices. */
#include "cli/cli.h"

#include "api/api.h"
#include "api/run_values.h"
#include "base/json.h"
#include "cli/console/output.h"
#include "device/inventory.h"
#include "device/lease.h"
#include "device/vendors.h"

/* What the command has found. The three lists are what --json prints. */
typedef struct device_listing {
    wf_arena *arena;
    wf_inventory inventory;
    wf_value *devices, *waiting, *errors;
} device_listing;

/* Lists each device of a set with its holder, and the requests that wait for one. */
static void add_device_set(device_listing *listing, const wf_device_set *device_set, const wf_value *requests)
{
    wf_arena *arena = listing->arena;
    wf_value *holders = wf_map(arena);
    WF_EACH(id, device_set->ids)
        wf_set(arena, holders, wf_value_text(id->value), NULL);
    WF_EACH(request, requests) {
        if (!wf_lease_competes(request->value, device_set->kind, device_set->within))
            continue;
        if (!wf_find(request->value, "ids"))
            wf_push(arena, listing->waiting, out_pick(arena, request->value, "kind count holder pid"));
        WF_EACH(id, wf_value_get(request->value, "ids"))
            wf_set(arena, holders, wf_value_text(id->value), request->value);
    }
    WF_EACH(entry, holders) {
        wf_value *device = wf_object(arena);
        wf_set_text(arena, device, "kind", device_set->kind);
        wf_set_text(arena, device, "id", wf_strdup(arena, entry->key));
        const char *name = wf_inventory_name(&listing->inventory, device_set->kind, entry->key);
        wf_set(arena, device, "name", wf_string(arena, wf_strdup(arena, name)));
        wf_set(arena, device, "holder", wf_value_get(entry->value, "holder"));
        wf_set(arena, device, "pid", wf_value_get(entry->value, "pid"));
        wf_push(arena, listing->devices, device);
    }
}

/* Lists the devices of one kind. If they cannot be found, it notes the error and still lists their leases. */
static void list_kind(device_listing *listing, const char *kind, const wf_value *requests)
{
    wf_device_set device_set = {.kind = kind, .within = ""};
    wf_error err;
    if (wf_inventory_devices(&device_set, &listing->inventory, kind, NULL, &err) < 0) {
        wf_value *error = wf_object(listing->arena);
        wf_set_text(listing->arena, error, "kind", kind);
        wf_set_text(listing->arena, error, "message", wf_strdup(listing->arena, err.message));
        wf_push(listing->arena, listing->errors, error);
    }
    add_device_set(listing, &device_set, requests);
}

static int list_all_kinds(device_listing *listing, cli *c, wf_error *err)
{
    wf_inventory *inventory = &listing->inventory;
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
    WF_EACH(kind, kinds)
        list_kind(listing, kind->key, requests);
    return wf_arena_check(arena, err);
}

/* Adds the row of a device, or of a request that waits. */
static void add_row(wf_arena *arena, wf_value *rows, const wf_value *subject, const char *id)
{
    const char *holder = wf_get_text(subject, "holder");
    if (holder)
        holder = wf_format(arena, "%s (process %.0f)", holder, wf_number_at(subject, "pid"));
    else
        holder = "free";
    out_add_row(arena, rows,
                (const char *[]){wf_text_at(subject, "kind"), id, wf_text_at(subject, "name"), holder, NULL});
}

static void print_table(const device_listing *listing)
{
    wf_arena *arena = listing->arena;
    wf_value *rows = wf_array(arena);
    out_add_row(arena, rows, (const char *[]){"KIND", "ID", "NAME", "HOLDER", NULL});
    WF_EACH(device, listing->devices)
        add_row(arena, rows, device->value, wf_text_at(device->value, "id"));
    WF_EACH(request, listing->waiting)
        add_row(arena, rows, request->value,
                wf_format(arena, "waits for %.0f", wf_number_at(request->value, "count")));
    WF_EACH(error, listing->errors)
        out_notice("%s", wf_text_at(error->value, "message"));
    if (wf_value_count(rows) > 1)
        out_table(rows);
    else
        out_printf("No devices were found. Declare some with --device KIND=ID,ID or in the settings.\n");
}

int cli_devices(cli *c)
{
    wf_arena *arena = &c->arena;
    device_listing listing = {
        .arena = arena,
        .inventory = {.lock = PTHREAD_MUTEX_INITIALIZER, .env = wf_engine_environment(c->engine)},
        .devices = wf_array(arena),
        .waiting = wf_array(arena),
        .errors = wf_array(arena)};
    wf_error err;
    int status = list_all_kinds(&listing, c, &err);
    wf_arena_free(&listing.inventory.arena);
    if (status < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    wf_value *all = wf_object(arena);
    wf_set(arena, all, "devices", listing.devices);
    wf_set(arena, all, "waiting", listing.waiting);
    wf_set(arena, all, "errors", listing.errors);
    if (c->json)
        out_json(all, WF_JSON_INDENT);
    else
        print_table(&listing);
    return 0;
}
