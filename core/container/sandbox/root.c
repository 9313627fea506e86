/* Plans the root that a sandbox starts with: an empty folder of its layer, with the system folders in it. */
#include "container/sandbox/sandbox.h"
#include "container/sandbox/skeleton.h"
#include "container/sandbox/system.h"

#include <limits.h>
#include <unistd.h>

#define LOCAL_BIN "/usr/local/bin"
#define NPM_SETTINGS WF_SANDBOX_FOLDER "/npmrc"
#define NPM_SCRIPT                                                                                           \
    "#!/bin/sh\nnpm_config_globalconfig=${npm_config_globalconfig:-" NPM_SETTINGS                            \
    "} exec /usr/bin/npm \"$@\"\n"

static void copy_link(wf_root_plan *plan, const char *path)
{
    char content[PATH_MAX] = "";
    if (readlink(path, content, sizeof content - 1) > 0)
        wf_root_add(plan, WF_DO_LINK, WF_MAY_FAIL, true, path, content);
}

/* Mounts an empty /run, but with the machine's links: some systems reach their programs through those. */
static void add_run_folder(wf_root_plan *plan)
{
    wf_root_add(plan, WF_DO_MOUNT, 0, 0, "/run", "tmpfs mode=755");
    wf_root_add(plan, WF_DO_FOLDER, 0, 01777, "/run/lock", NULL);
    const wf_value *names = wf_names_in(plan->arena, "/run");
    WF_EACH(name, names)
        copy_link(plan, wf_path_join(plan->arena, "/run", wf_value_text(name->value)));
}

/* Mounts a system folder in which every step may write. Where root's files cannot be filtered beneath another
 * overlay, a skeleton hides them. */
static int add_open_folder(wf_root_plan *plan, const char *folder, wf_error *err)
{
    if (plan->filters && !wf_root_can_stack(folder))
        WF_TRY(wf_skeleton_use(plan, folder, err));
    wf_root_add_layered(plan, folder, folder, true);
    plan->skeleton = NULL;
    return WF_OK;
}

static int add_system(wf_root_plan *plan, wf_error *err)
{
    plan->filters = plan->is_machines_root;
    WF_EACH(entry, plan->sandbox->system) {
        switch (wf_system_kind_of(entry)) {
        case WF_SYSTEM_READ_ONLY:
            wf_root_add_read_only(plan, entry->key);
            break;
        case WF_SYSTEM_OPEN:
            WF_TRY(add_open_folder(plan, entry->key, err));
            break;
        case WF_SYSTEM_STORE:
            wf_root_add(plan, WF_DO_BIND, 0, WF_BIND_READ_ONLY, entry->key, entry->key);
            break;
        case WF_SYSTEM_LINK:
            copy_link(plan, entry->key);
            break;
        case WF_SYSTEM_WITH_SUDO:
            break;
        }
    }
    plan->filters = false;
    return WF_OK;
}

static bool has_system_npm(void)
{
    return wf_exists("/usr/bin/npm") && !wf_exists(LOCAL_BIN "/npm");
}

/* Makes node_modules, and nothing else in `lib`, writable for a plain step. */
static void add_global_modules(wf_root_plan *plan, const char *lib)
{
    struct stat info;
    if (lstat(lib, &info) == 0) /* a kept job's, which may have become a link */
        return;
    wf_root_add(plan, WF_DO_FOLDER, WF_MAY_FAIL, 0755, wf_path_join(plan->arena, lib, "node_modules"), NULL);
    wf_root_add(plan, WF_DO_SET_OWNER, WF_MAY_FAIL, 0555, lib, "-1 -1");
}

/* Has the system's npm and Corepack install into /usr/local, which needs no sudo on a hosted runner. */
static void add_npm(wf_root_plan *plan)
{
    wf_root_add(plan, WF_DO_WRITE, 0, 0644, NPM_SETTINGS, "prefix=/usr/local\n");
    wf_root_add(plan, WF_DO_WRITE, 0, 0755, WF_SANDBOX_FOLDER "/npm", NPM_SCRIPT);
    wf_root_add(plan, WF_DO_LINK, WF_MAY_FAIL, true, LOCAL_BIN "/npm", WF_SANDBOX_FOLDER "/npm");
    if (wf_exists("/usr/bin/corepack"))
        wf_root_add(plan, WF_DO_LINK, WF_MAY_FAIL, true, LOCAL_BIN "/corepack", "/usr/bin/corepack");
}

int wf_sandbox_plan_root(wf_root_plan *plan, const char *root, wf_error *err)
{
    /* A folder that the changes already have is the sandbox's own, whoever owns the machine's. */
    const char *local = wf_root_part(plan, wf_real_path(plan->arena, "/usr/local"), true);
    wf_root_add(plan, WF_DO_FOLDER, WF_MAY_FAIL, 0755, wf_path_join(plan->arena, local, "root/bin"), NULL);
    if (has_system_npm())
        add_global_modules(plan, wf_path_join(plan->arena, local, "root/lib"));
    const char *own = wf_path_join(plan->arena, wf_root_part(plan, "/", false), "root");
    wf_root_add(plan, WF_DO_FOLDER, 0, 0755, own, NULL);
    wf_root_add(plan, WF_DO_BIND, 0, 0, root, own);
    wf_root_add(plan, WF_DO_ROOT, 0, 0, root, NULL);
    wf_root_add(plan, WF_DO_UMASK, 0, 022, NULL, NULL);
    wf_root_add(plan, WF_DO_FOLDER, 0, 0755, WF_RUNNER_HOME, NULL);
    wf_root_add(plan, WF_DO_FOLDER, 0, 01777, "/tmp", NULL);
    wf_root_add(plan, WF_DO_FOLDER, 0, 01777, "/var/tmp", NULL);
    wf_root_add(plan, WF_DO_LINK, WF_MAY_FAIL, true, "/var/run", "/run");
    /* A mode keeps plain steps out of these. Another owner would make the layer slow to remove. */
    wf_root_add(plan, WF_DO_SET_OWNER, 0, 0555, "/", "-1 -1");
    wf_root_add(plan, WF_DO_SET_OWNER, 0, 0555, "/var", "-1 -1");
    wf_root_add_kernel_folders(plan);
    add_run_folder(plan);
    return add_system(plan, err);
}

/* Mounts a new file over one of the machine's, which is read-only or a link to where the sandbox has nothing.
 */
static void replace_file(wf_root_plan *plan, const char *path, const char *text)
{
    const char *copy = wf_format(plan->arena, WF_SANDBOX_FOLDER "%s", path);
    wf_root_add(plan, WF_DO_WRITE, 0, 0644, copy, text);
    wf_root_add(plan, WF_DO_BIND, WF_MAY_FAIL, WF_BIND_READ_ONLY, wf_resolve_links(plan->arena, path), copy);
}

void wf_sandbox_plan_files(wf_root_plan *plan)
{
    wf_sandbox *sandbox = plan->sandbox;
    sandbox->etc = wf_value_copy(&sandbox->arena, wf_sandbox_etc(plan));
    WF_EACH(file, sandbox->etc)
        replace_file(plan, file->key, wf_value_text(file->value));
    wf_root_add(plan, WF_DO_WRITE, 0, 0755, WF_BOX_TOOLS "/sudo",
                wf_sandbox_sudo_script(plan->arena, plan->spec));
    if (has_system_npm())
        add_npm(plan);
    wf_root_add(plan, WF_DO_LINK, WF_MAY_FAIL, 0, LOCAL_BIN "/sudo", WF_BOX_TOOLS "/sudo");
    if (wf_exists("/usr/bin/sudo"))
        wf_root_add(plan, WF_DO_BIND, WF_MAY_FAIL, WF_BIND_READ_ONLY, "/usr/bin/sudo", WF_BOX_TOOLS "/sudo");
}
