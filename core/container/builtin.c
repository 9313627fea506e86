#include "container/builtin.h"

#include "container/root.h"
#include "process/subids.h"

#include <errno.h>
#include <sched.h>
#include <sys/file.h>
#include <unistd.h>

enum { SPACES = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS };

/* The store unpacks all files as this user's. They get their owners once, and again if more ids appear. */
static int own_layer(wf_arena *arena, const char *layer, uint32_t id_count, wf_error *err)
{
    const char *list = wf_path_join(arena, layer, "owners"),
               *mark = wf_format(arena, "%s/owned-%u", layer, id_count);
    struct stat info;
    if (id_count == 1 || stat(list, &info) < 0 || !info.st_size || wf_exists(mark))
        return WF_OK;
    WF_AUTO_FD int lock = -1;
    WF_TRY(wf_lock(&lock, list, LOCK_EX, err));
    if (!wf_exists(mark))
        WF_TRY(wf_layer_own(layer, err));
    return wf_write_file(mark, wf_span_of(""), err);
}

static int enter(wf_box *box, const wf_container_host *host, wf_root_plan *plan, wf_error *err)
{
    const wf_box_spec *spec = plan->spec;
    WF_TRY(wf_supervisor_start(&box->supervisor, err));
    if (spec->network) {
        WF_TRY(wf_network_join(&plan->ops, spec->network, &host->images, err));
        box->id_count = spec->network->id_count;
        plan->nameserver = spec->network->nameserver;
    } else {
        WF_TRY(wf_become_root(&box->id_count, &box->supervisor, spec->image != NULL, err));
    }
    WF_EACH(layer, spec->image ? spec->image->layers : NULL)
        WF_TRY(own_layer(plan->arena, wf_value_text(layer->value), box->id_count, err));
    wf_setup_op_add(&plan->ops, (wf_setup_op){WF_DO_UNSHARE, 0, SPACES}, NULL, NULL);
    if (spec->image)
        wf_setup_op_add(&plan->ops, (wf_setup_op){WF_DO_HOSTNAME}, spec->hostname, NULL);
    WF_TRY(wf_plan_root(plan, err));
    return wf_supervisor_do(NULL, &box->supervisor, &plan->ops, -1, err);
}

static int attempt(wf_box *box, const wf_container_host *host, const wf_box_spec *spec, bool in_memory,
                   wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_box_spec named = *spec;
    named.hostname = spec->hostname ? spec->hostname : box->name;
    wf_root_plan plan = {.arena = &arena, .spec = &named, .in_memory = in_memory};
    int status = enter(box, host, &plan, err);
    wf_buf_free(&plan.ops);
    if (status < 0)
        wf_supervisor_end(&box->supervisor);
    return status;
}

int wf_builtin_start(wf_box *box, const wf_container_host *host, const wf_box_spec *spec, wf_error *err)
{
    int status = attempt(box, host, spec, false, err);
    wf_error second;
    if (status == 0 || status == WF_ESTOPPED || attempt(box, host, spec, true, &second) < 0)
        return status;
    wf_say(&host->images.messages, false,
           "%s, so changes outside the job's folder stay in memory, or are refused", err->message);
    return WF_OK;
}

int wf_builtin_confine(wf_box *box, const wf_user *user, wf_error *err)
{
    WF_AUTO_BUF wf_buf ops = {0};
    if (user)
        wf_setup_op_add(&ops, (wf_setup_op){WF_DO_MAP_USER}, wf_format(&box->arena, "%u 0 1", user->id),
                        wf_format(&box->arena, "%u 0 1", user->group));
    wf_setup_op_add(&ops, (wf_setup_op){WF_DO_CONFINE}, NULL, NULL);
    return wf_supervisor_do(NULL, &box->supervisor, &ops, -1, err);
}

/* The box can mount nothing itself. A visitor takes the files along from outside, into the namespaces of the
 * process that waits for the box's first. */
int wf_builtin_add_devices(wf_box *box, const wf_mounts *mounts, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_BUF wf_buf ops = {0};
    WF_AUTO_BUF wf_buf inside = {0};
    WF_AUTO_SUPERVISOR wf_supervisor visitor = WF_NO_SUPERVISOR;
    if (!wf_is_privileged())
        wf_setup_op_add(&ops, (wf_setup_op){WF_DO_JOIN},
                        wf_format(&arena, "/proc/%d/ns/user", box->supervisor.child), NULL);
    wf_setup_op_add(&ops, (wf_setup_op){WF_DO_UNSHARE, 0, CLONE_NEWNS}, NULL, NULL);
    for (const wf_mount *mount = mounts->items; mount < mounts->items + mounts->count; mount++) {
        struct stat info;
        if (wf_fs_stat(&box->place.fs, mount->target, false, &info) == 0)
            continue;
        if (mount->kind != WF_LINK)
            wf_setup_op_add(&ops, (wf_setup_op){WF_DO_TAKE, 0, WF_BIND_READ_ONLY | WF_BIND_DEVICES},
                            mount->source, NULL);
        wf_setup_op_add(&inside, (wf_setup_op){mount->kind == WF_LINK ? WF_DO_LINK : WF_DO_BIND},
                        mount->target, mount->kind == WF_LINK ? mount->source : NULL);
    }
    if (!inside.len)
        return wf_buf_check(&inside, err);
    wf_setup_op_add(&ops, (wf_setup_op){WF_DO_JOIN},
                    wf_format(&arena, "/proc/%d/ns/mnt", box->supervisor.child), NULL);
    wf_setup_op_add(&ops, (wf_setup_op){WF_DO_ROOT}, "/", NULL);
    WF_TRY(wf_supervisor_start(&visitor, err));
    WF_TRY(wf_supervisor_do(NULL, &visitor, &ops, -1, err));
    return wf_supervisor_do(NULL, &visitor, &inside, -1, err);
}

int wf_builtin_probe(bool overlay, wf_error *err)
{
    WF_AUTO_SUPERVISOR wf_supervisor supervisor = WF_NO_SUPERVISOR;
    WF_AUTO_BUF wf_buf ops = {0};
    uint32_t count;
    WF_TRY(wf_supervisor_start(&supervisor, err));
    WF_TRY(wf_become_root(&count, &supervisor, false, err));
    wf_setup_op_add(&ops, (wf_setup_op){WF_DO_UNSHARE, 0, SPACES}, NULL, NULL);
    wf_setup_op_add(&ops, (wf_setup_op){WF_DO_MOUNT}, "/dev", "tmpfs");
    wf_setup_op_add(&ops, (wf_setup_op){WF_DO_MOUNT}, "/dev/proc", "proc");
    wf_setup_op_add(&ops, (wf_setup_op){WF_DO_FOLDER, 0, 0700}, "/dev/lower", NULL);
    wf_setup_op_add(&ops, (wf_setup_op){WF_DO_BIND, 0, WF_BIND_READ_ONLY}, "/dev/bound", "/dev/lower");
    if (overlay) {
        wf_setup_op_add(&ops, (wf_setup_op){WF_DO_LOWER}, "/dev/lower", NULL);
        wf_setup_op_add(&ops, (wf_setup_op){WF_DO_OVERLAY}, "/dev/merged", "/dev/shm");
    }
    return wf_supervisor_do(NULL, &supervisor, &ops, -1, err);
}

static bool setting_is(wf_arena *arena, const char *name, const char *value)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_error ignored;
    return wf_read_file(&text, wf_path_join(arena, "/proc/sys", name), 256, &ignored) == 0 &&
           wf_span_is(wf_trim(wf_span_of(wf_buf_text(&text))), value);
}

const char *wf_builtin_advice(wf_arena *arena)
{
    bool needs_users = !wf_is_privileged();
    if (needs_users && setting_is(arena, "kernel/apparmor_restrict_unprivileged_userns", "1"))
        return "AppArmor restricts user namespaces, as on Ubuntu from 23.10. Lift that with `echo "
               "kernel.apparmor_restrict_unprivileged_userns=0 | sudo tee /etc/sysctl.d/60-userns.conf && sudo sysctl --system`";
    if (needs_users && setting_is(arena, "kernel/unprivileged_userns_clone", "0"))
        return "user namespaces are switched off; run `sudo sysctl -w kernel.unprivileged_userns_clone=1`";
    if (needs_users && setting_is(arena, "user/max_user_namespaces", "0"))
        return "user namespaces are switched off; run `sudo sysctl -w user.max_user_namespaces=15000`";
    if (wf_exists(WF_BOX_TOOLS) || wf_exists("/.dockerenv") || wf_exists("/run/.containerenv"))
        return "wfrun is inside a sandbox or container already, which does not allow another; start that container with --privileged";
    return NULL;
}

const char *wf_builtin_advice_on(wf_arena *arena, const wf_error *failure)
{
    static const int shortages[] = {ENOSPC, EDQUOT, EMFILE, ENFILE, EAGAIN, ENOMEM};
    char text[100];
    /* Where user namespaces are limited to none, the kernel says that there is no space. */
    for (size_t i = strstr(failure->message, "user namespace") != NULL; i < WF_COUNT(shortages); i++)
        if (wf_ends_with(failure->message, strerror_r(shortages[i], text, sizeof text)))
            return NULL;
    return wf_builtin_advice(arena);
}
