/* Finds out whether this machine allows the built-in runtime, and says what to change if not. */
#include "container/builtin.h"

#include "process/subids.h"

int wf_builtin_probe(bool overlay, wf_error *err)
{
    WF_AUTO_SUPERVISOR wf_supervisor supervisor = WF_NO_SUPERVISOR;
    WF_AUTO_BUF wf_buf ops = {0};
    uint32_t count;
    WF_TRY(wf_supervisor_start(&supervisor, err));
    WF_TRY(wf_become_root(&count, &supervisor, false, err));
    wf_setup_op_add(&ops, (wf_setup_op){.kind = WF_DO_UNSHARE, .number = WF_BOX_NAMESPACES}, NULL, NULL);
    wf_setup_op_add(&ops, (wf_setup_op){.kind = WF_DO_MOUNT}, "/dev", "tmpfs");
    wf_setup_op_add(&ops, (wf_setup_op){.kind = WF_DO_MOUNT}, "/dev/proc", "proc");
    wf_setup_op_add(&ops, (wf_setup_op){.kind = WF_DO_FOLDER, .number = 0700}, "/dev/lower", NULL);
    wf_setup_op_add(&ops, (wf_setup_op){.kind = WF_DO_BIND, .number = WF_BIND_READ_ONLY}, "/dev/bound",
                    "/dev/lower");
    if (overlay) {
        wf_setup_op_add(&ops, (wf_setup_op){.kind = WF_DO_LOWER}, "/dev/lower", NULL);
        wf_setup_op_add(&ops, (wf_setup_op){.kind = WF_DO_OVERLAY}, "/dev/merged", "/dev/shm");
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
