/* Finds out whether this machine allows the built-in runtime, and says what to change if not. */
#include "container/builtin.h"

#include "process/subids.h"

/* The most characters in the name of an AppArmor profile. core/package/install names its profile alike. */
enum { MAX_PROFILE_NAME = 100 };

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

/* Returns whether AppArmor keeps user namespaces from this process, for want of a profile that allows them.
 */
static bool is_restricted_by_apparmor(wf_arena *arena)
{
    WF_AUTO_BUF wf_buf label = {0};
    wf_error ignored;
    if (!setting_is(arena, "kernel/apparmor_restrict_unprivileged_userns", "1"))
        return false;
    return wf_read_file(&label, "/proc/self/attr/apparmor/current", 4096, &ignored) < 0 ||
           !strstr(wf_buf_text(&label), " (unconfined)");
}

/* Copies `text` with `other` for each byte that is no letter, no digit and not in `kept`. */
static const char *with_only(wf_arena *arena, const char *text, const char *kept, char other)
{
    WF_AUTO_BUF wf_buf copy = {0};
    for (; *text; text++) {
        if (wf_is_letter(*text) || wf_is_digit(*text) || strchr(kept, *text))
            wf_buf_putc(&copy, *text);
        else
            wf_buf_putc(&copy, other);
    }
    return wf_buf_keep(&copy, arena);
}

/* Gives the command that installs a profile for this program, wherever it lies. The supervisor, which makes
 * the namespaces, inherits the profile: an unconfined one stays across the exec of a file that has none. */
static const char *apparmor_advice(wf_arena *arena)
{
    const char *program = wf_real_path(arena, "/proc/self/exe");
    const char *name = with_only(arena, program, "_-", '.');
    if (strlen(name) > MAX_PROFILE_NAME)
        name += strlen(name) - MAX_PROFILE_NAME;
    name += strspn(name, ".-");
    /* What AppArmor or a shell would read as more than itself becomes ?, which stands for any one byte. */
    const char *pattern = with_only(arena, program, "/._+ -", '?');
    return wf_format(
        arena,
        "AppArmor allows user namespaces only to programs with a profile, as on Ubuntu 24.04. Add one for this "
        "program alone with `echo 'abi <abi/4.0>, profile %s \"%s\" flags=(unconfined) { userns, }' | "
        "sudo tee /etc/apparmor.d/%s && sudo apparmor_parser -r /etc/apparmor.d/%s`",
        name, pattern, name, name);
}

const char *wf_builtin_advice(wf_arena *arena)
{
    bool needs_users = !wf_is_privileged();
    if (needs_users && is_restricted_by_apparmor(arena))
        return apparmor_advice(arena);
    if (needs_users && setting_is(arena, "kernel/unprivileged_userns_clone", "0"))
        return "user namespaces are switched off; run `sudo sysctl -w kernel.unprivileged_userns_clone=1`";
    if (needs_users && setting_is(arena, "user/max_user_namespaces", "0"))
        return "user namespaces are switched off; run `sudo sysctl -w user.max_user_namespaces=15000`";
    if (wf_exists(WF_BOX_TOOLS) || wf_exists("/.dockerenv") || wf_exists("/run/.containerenv"))
        return "wfrun is inside a sandbox or container already, which does not allow another; start that container with --privileged";
    return NULL;
}
