#include "container/builtin.h"

#include "container/names.h"
#include "container/sandbox/sandbox.h"
#include "image/layer_owners.h"
#include "process/subids.h"

#include <errno.h>
#include <sys/file.h>
#include <unistd.h>

/* Gives the files of an image's layer their owners, since the store unpacks all as this user's. That is done
 * once, and again if more ids appear. */
static int own_layer(wf_arena *arena, const char *layer, int hold, uint32_t id_count, wf_error *err)
{
    const char *list = wf_path_join(arena, layer, "owners");
    const char *mark = wf_format(arena, "%s/owned-%u", layer, id_count);
    struct stat info;
    if (id_count == 1 || stat(list, &info) < 0 || !info.st_size || wf_exists(mark))
        return WF_OK;
    WF_AUTO_FD int lock = -1;
    WF_TRY(wf_lock(&lock, list, LOCK_EX, err));
    if (!wf_exists(mark))
        WF_TRY(wf_layer_own(layer, hold, err));
    return wf_write_file(mark, wf_span_of(""), err);
}

/* Starts the box's supervisor, and has it enter its namespaces and its root. */
static int enter(wf_box *box, const wf_container_host *host, wf_root_plan *plan, wf_error *err)
{
    const wf_box_spec *spec = plan->spec;
    WF_TRY(wf_supervisor_start(&box->supervisor, err));
    if (spec->network) {
        WF_TRY(wf_network_join(&plan->ops, spec->network, &host->images, err));
        box->id_count = spec->network->id_count;
    } else {
        WF_TRY(wf_become_root(&box->id_count, &box->supervisor, true, err));
    }
    if (spec->image) {
        WF_EACH(layer, spec->image->layers)
            WF_TRY(
                own_layer(plan->arena, wf_value_text(layer->value), spec->image->hold, box->id_count, err));
    }
    wf_setup_op_add(&plan->ops, (wf_setup_op){.kind = WF_DO_UNSHARE, .number = WF_BOX_NAMESPACES}, NULL,
                    NULL);
    if (spec->image)
        wf_setup_op_add(&plan->ops, (wf_setup_op){.kind = WF_DO_HOSTNAME}, spec->hostname, NULL);
    WF_TRY(wf_plan_root(plan, err));
    wf_box_names names = {.network = spec->network, .hostname = spec->hostname, .lines = spec->hosts};
    if (spec->image)
        wf_root_add(plan, WF_DO_WRITE, 0, 0644, "/etc/hosts", wf_hosts_text(plan->arena, &names));
    int *memory = NULL;
    if (box->sandbox && plan->in_memory) {
        box->sandbox->in_memory = true;
        memory = &box->sandbox->memory;
    }
    return wf_supervisor_do(memory, &box->supervisor, &plan->ops, -1, err);
}

/* Tries once to start a box, with the overlays' changes on disk or `in_memory`. */
static int attempt(wf_box *box, const wf_container_host *host, const wf_box_spec *spec, bool in_memory,
                   wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_box_spec named = *spec;
    if (!named.hostname)
        named.hostname = box->name;
    wf_root_plan plan = {.arena = &arena, .spec = &named, .sandbox = box->sandbox, .in_memory = in_memory};
    int status = enter(box, host, &plan, err);
    wf_buf_free(&plan.ops);
    if (status < 0)
        wf_supervisor_end(&box->supervisor);
    return status;
}

int wf_builtin_start(wf_box *box, const wf_container_host *host, const wf_box_spec *spec, wf_error *err)
{
    if (spec->image)
        WF_TRY(wf_image_use(spec->image, NULL, host->images.stop, err));
    int status = attempt(box, host, spec, false, err);
    if (status == 0 || status == WF_ESTOPPED)
        return status;
    int cause = errno;
    wf_error second;
    if (attempt(box, host, spec, true, &second) < 0) {
        errno = cause;
        return status;
    }
    wf_say(&host->images.messages, false,
           "%s, so changes outside the job's folder stay in memory, or are refused", err->message);
    return WF_OK;
}

int wf_builtin_confine(wf_box *box, const wf_user *user, wf_error *err)
{
    WF_AUTO_BUF wf_buf ops = {0};
    if (user)
        wf_setup_op_add(&ops, (wf_setup_op){.kind = WF_DO_MAP_USER},
                        wf_format(&box->arena, "%u 0 1", user->id),
                        wf_format(&box->arena, "%u 0 1", user->group));
    wf_setup_op_add(&ops, (wf_setup_op){.kind = WF_DO_CONFINE}, NULL, NULL);
    return wf_supervisor_do(NULL, &box->supervisor, &ops, -1, err);
}

void wf_builtin_add_mounter_ops(wf_buf *ops, wf_arena *arena, const wf_box *box)
{
    if (!wf_is_privileged())
        wf_setup_op_add(ops, (wf_setup_op){.kind = WF_DO_JOIN},
                        wf_format(arena, "/proc/%d/ns/user", box->supervisor.child), NULL);
    wf_setup_op_add(ops, (wf_setup_op){.kind = WF_DO_UNSHARE, .number = CLONE_NEWNS}, NULL, NULL);
}

/* The box can mount nothing itself. A second supervisor takes the files along from outside, into the
 * namespaces of the process that waits for the box's first. */
int wf_builtin_add_devices(wf_box *box, const wf_mounts *mounts, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_BUF wf_buf ops = {0};
    WF_AUTO_BUF wf_buf inside = {0};
    WF_AUTO_SUPERVISOR wf_supervisor mounter = WF_NO_SUPERVISOR;
    wf_builtin_add_mounter_ops(&ops, &arena, box);
    for (const wf_mount *mount = mounts->items; mount < mounts->items + mounts->count; mount++) {
        struct stat info;
        if (wf_fs_stat(&box->place.fs, mount->target, false, &info) == 0)
            continue;
        if (mount->kind == WF_LINK) {
            wf_setup_op_add(&inside, (wf_setup_op){.kind = WF_DO_LINK}, mount->target, mount->source);
        } else {
            wf_setup_op_add(&ops,
                            (wf_setup_op){.kind = WF_DO_TAKE, .number = WF_BIND_READ_ONLY | WF_BIND_DEVICES},
                            mount->source, NULL);
            wf_setup_op_add(&inside, (wf_setup_op){.kind = WF_DO_BIND}, mount->target, NULL);
        }
    }
    if (!inside.len)
        return wf_buf_check(&inside, err);
    wf_setup_op_add(&ops, (wf_setup_op){.kind = WF_DO_JOIN},
                    wf_format(&arena, "/proc/%d/ns/mnt", box->supervisor.child), NULL);
    wf_setup_op_add(&ops, (wf_setup_op){.kind = WF_DO_ROOT}, "/", NULL);
    WF_TRY(wf_supervisor_start(&mounter, err));
    WF_TRY(wf_supervisor_do(NULL, &mounter, &ops, -1, err));
    return wf_supervisor_do(NULL, &mounter, &inside, -1, err);
}
