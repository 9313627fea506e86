#include "device/inventory.h"

#include "device/vendors.h"

/* Prefixes of variables, followed by the kind. The lease's name lets a wfrun that a step starts divide it. */
#define IDS_VARIABLE "WFRUN_DEVICES_"
#define LEASE_VARIABLE "WFRUN_LEASE_"

int wf_check_devices(const char *kind, const wf_value *ids, wf_error *err)
{
    if (!*kind || kind[strspn(kind, "abcdefghijklmnopqrstuvwxyz0123456789_")])
        return wf_fail(err, WF_EINVAL, "the device kind '%s' may have only lower-case letters, digits and _",
                       kind);
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_value *seen = wf_map(&scratch);
    WF_EACH(entry, ids) {
        const char *id = wf_value_text(entry->value);
        if (!*id)
            return wf_fail(err, WF_EINVAL, "the device id '' is empty");
        if (strchr(id, ','))
            return wf_fail(err, WF_EINVAL, "the device id '%s' has a comma", id);
        if (wf_find(seen, id))
            return wf_fail(err, WF_EINVAL, "the device id '%s' is listed twice", id);
        wf_set(&scratch, seen, id, NULL);
    }
    return WF_OK;
}

wf_value *wf_split_device_ids(wf_arena *arena, const char *list)
{
    wf_value *ids = wf_array(arena);
    for (wf_span rest = wf_span_of(list), id; wf_split(&rest, ',', &id);)
        wf_push(arena, ids, wf_string_copy(arena, wf_trim(id)));
    return ids;
}

static const char *variable(wf_arena *arena, const char *prefix, const char *kind)
{
    WF_AUTO_BUF wf_buf name = {0};
    wf_buf_puts(&name, prefix);
    wf_fold(&name, wf_span_of(kind));
    return wf_buf_keep(&name, arena);
}

const char *wf_inventory_folder(const wf_inventory *inventory)
{
    const char *own = wf_text_at(inventory->env, "WFRUN_LEASES");
    return *own ? own : "/tmp/wfrun-leases";
}

static const wf_value *within_mask(wf_inventory *inventory, const char *kind, const wf_value *ids)
{
    const char *mask = wf_devices_mask(kind, inventory->env);
    if (!mask)
        return ids;
    wf_value *kept = wf_array(&inventory->arena);
    WF_EACH(id, ids) {
        if (wf_device_mask_lists(mask, wf_value_text(id->value)))
            wf_push(&inventory->arena, kept, id->value);
    }
    return kept;
}

/* Finds the ids of one kind, and adds them to inventory->known. */
static int look_for(wf_inventory *inventory, const char *kind, const wf_stop *stop, wf_error *err)
{
    wf_arena *arena = &inventory->arena;
    const wf_value *declared = wf_value_get(wf_value_get(inventory->declared, kind), "ids");
    const wf_value *ids;
    const char *within = wf_text_at(inventory->env, variable(arena, LEASE_VARIABLE, kind));
    if (*within) {
        ids = wf_split_device_ids(arena, wf_text_at(inventory->env, variable(arena, IDS_VARIABLE, kind)));
    } else if (declared) {
        ids = within_mask(inventory, kind, declared);
    } else {
        wf_value *list = wf_array(arena);
        const wf_value *found = NULL;
        wf_machine machine = {.root = "", .env = inventory->env, .stop = stop};
        WF_TRY(wf_devices_discover(&found, arena, kind, &machine, err));
        WF_EACH(device, found)
            wf_push(arena, list, wf_value_get(device->value, "id"));
        ids = list;
        if (!inventory->found)
            inventory->found = wf_map(arena);
        wf_set(arena, inventory->found, wf_strdup(arena, kind), found);
    }
    if (!inventory->known)
        inventory->known = wf_map(arena);
    wf_set(arena, inventory->known, wf_strdup(arena, kind), ids);
    return wf_arena_check(arena, err);
}

int wf_inventory_devices(wf_device_set *out, wf_inventory *inventory, const char *kind, const wf_stop *stop,
                         wf_error *err)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    WF_TRY(wf_check_devices(kind, NULL, err));
    pthread_mutex_lock(&inventory->lock);
    int status = WF_OK;
    if (!wf_find(inventory->known, kind))
        status = look_for(inventory, kind, stop, err);
    *out = (wf_device_set){.kind = kind,
                           .within = wf_text_at(inventory->env, variable(&scratch, LEASE_VARIABLE, kind)),
                           .ids = wf_value_get(inventory->known, kind)};
    pthread_mutex_unlock(&inventory->lock);
    WF_TRY(status);
    return wf_arena_check(&scratch, err);
}

const char *wf_inventory_name(wf_inventory *inventory, const char *kind, const char *id)
{
    const char *name = NULL;
    pthread_mutex_lock(&inventory->lock);
    WF_EACH(device, wf_value_get(inventory->found, kind)) {
        if (wf_streq(wf_text_at(device->value, "id"), id))
            name = wf_text_at(device->value, "name");
    }
    pthread_mutex_unlock(&inventory->lock);
    return name;
}

/* Fills in a pattern. One with {id} is repeated for each id, with commas between. */
static const char *fill(wf_arena *arena, const char *pattern, const wf_value *ids)
{
    if (!strstr(pattern, "{id}"))
        return pattern;
    WF_AUTO_BUF wf_buf text = {0};
    WF_EACH(id, ids) {
        const char *rest = pattern;
        wf_buf_puts(&text, text.len ? "," : "");
        for (const char *mark; (mark = strstr(rest, "{id}")); rest = mark + 4)
            wf_buf_printf(&text, "%.*s%s", (int)(mark - rest), rest, wf_value_text(id->value));
        wf_buf_puts(&text, rest);
    }
    if (!text.len && !text.failed)
        return pattern;
    return wf_buf_keep(&text, arena);
}

void wf_inventory_enclose(wf_value *env, wf_arena *arena, const char *kind, const char *within,
                          const char *ids)
{
    wf_set_text(arena, env, variable(arena, IDS_VARIABLE, kind), ids);
    wf_set_text(arena, env, variable(arena, LEASE_VARIABLE, kind), within);
}

wf_value *wf_inventory_bind(wf_arena *arena, const wf_inventory *inventory, const wf_device_set *held)
{
    wf_value *env = wf_map(arena);
    wf_devices_bind(env, arena, held->kind, held->ids, inventory->env);
    WF_EACH(entry, wf_value_get(wf_value_get(inventory->declared, held->kind), "env"))
        wf_set_text(arena, env, entry->key, fill(arena, wf_value_text(entry->value), held->ids));
    wf_inventory_enclose(env, arena, held->kind, wf_strdup(arena, held->within),
                         wf_value_count(held->ids) ? fill(arena, "{id}", held->ids) : "");
    return env;
}

const wf_value *wf_inventory_files(wf_arena *arena, const wf_inventory *inventory, const wf_device_set *held)
{
    wf_value *files = wf_array(arena);
    WF_EACH(id, held->ids) {
        wf_value *one = wf_array(arena);
        wf_push(arena, one, id->value);
        if (*wf_value_text(id->value) == '/')
            wf_push(arena, files, id->value);
        WF_EACH(pattern, wf_value_get(wf_value_get(inventory->declared, held->kind), "files"))
            wf_push(arena, files, wf_string(arena, fill(arena, wf_value_text(pattern->value), one)));
    }
    return files;
}
