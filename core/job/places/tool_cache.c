/* What a job sees as RUNNER_TOOL_CACHE. */
#include "job/internal.h"
#include "process/subids.h"

static bool has_link(wf_arena *arena, const char *path)
{
    return !wf_streq(wf_resolve_links(arena, path), path);
}

const char *wf_tool_cache_folder(wf_arena *arena, const wf_run_config *config)
{
    return wf_path_join(arena, config->tools_parent, "tools");
}

static bool is_complete_tool(wf_arena *arena, const char *folder)
{
    return wf_exists(wf_path_join(arena, folder, "x64.complete")) ||
           wf_exists(wf_path_join(arena, folder, "arm64.complete"));
}

/* Shows the shared tool cache's versions in `own`, for reading, since nothing can be downloaded again
 * offline. */
static int show_shared_tools(wf_mounts *mounts, const char *shared, const char *own, wf_error *err)
{
    wf_arena *arena = mounts->arena;
    const wf_value *tools = wf_names_in(arena, shared);
    WF_EACH(tool, tools) {
        const char *shared_tool = wf_path_join(arena, shared, wf_value_text(tool->value));
        const char *own_tool = wf_path_join(arena, own, wf_value_text(tool->value));
        const wf_value *versions = wf_names_in(arena, shared_tool);
        if (has_link(arena, own_tool))
            continue;
        WF_EACH(version, versions) {
            const char *path = wf_path_join(arena, shared_tool, wf_value_text(version->value));
            if (has_link(arena, path) || !is_complete_tool(arena, path))
                continue;
            WF_TRY(wf_make_folders(own_tool, 0755, err));
            wf_mounts_add(mounts, WF_READ_ONLY, path, NULL);
        }
    }
    return WF_OK;
}

/* Gives a container that runs as another user a tool cache in the job's folder, which that user may write to.
 * The shared one is closed to other users. */
static int mount_own_tools(wf_box_spec *spec, const wf_job_run *job, wf_error *err)
{
    wf_arena *arena = spec->mounts.arena;
    if (!spec->user)
        return WF_OK;
    const char *user = wf_strndup(arena, spec->user, strcspn(spec->user, ":"));
    if (!*user || wf_word_in(user, "0 root") || (spec->runtime == WF_BUILTIN && wf_id_count() == 1))
        return WF_OK;
    const char *folder = wf_path_join(arena, job->folder, "_tool");
    if (has_link(arena, folder))
        return wf_fail(err, WF_EINVAL, "%s has become a link", folder);
    WF_TRY(wf_make_folders(folder, 0755, err));
    const char *shared = wf_path_join(arena, job->config->tools_parent, "tools");
    wf_mounts_add(&spec->mounts, WF_WRITABLE, folder, shared);
    if (job->config->net.offline)
        return show_shared_tools(&spec->mounts, shared, folder, err);
    return WF_OK;
}

int wf_tool_cache_mount(wf_box_spec *spec, wf_job_run *job, wf_error *err)
{
    const char *folder = wf_tool_cache_folder(spec->mounts.arena, job->config);
    wf_error ignored;
    if (wf_make_folders(folder, 0755, &ignored) == 0)
        wf_mounts_add(&spec->mounts, WF_WRITABLE, folder, NULL);
    return mount_own_tools(spec, job, err);
}
