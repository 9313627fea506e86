#include "store/kept_job.h"

#include "base/json.h"
#include "git/snapshot.h"

bool wf_kept_job_is_stale(const wf_kept_job *kept, const wf_value *snapshot)
{
    WF_EACH(checkpoint, wf_value_get(kept->state, "points")) {
        if (wf_flag_at(checkpoint->value, "older_source"))
            return true;
    }
    return wf_flag_at(kept->state, "updated") || wf_flag_at(kept->stored, "older_source") ||
           !wf_snapshot_is_same(snapshot, wf_value_get(kept->state, "snapshot"));
}

const char *wf_kept_job_shared_folder(wf_arena *arena, const wf_store *store, const char *job_folder)
{
    return wf_format(arena, "%s/work/%s/%s", store->state, wf_path_name(wf_path_parent(arena, job_folder)),
                     wf_path_name(job_folder));
}

const char *wf_kept_job_file(wf_arena *arena, const char *job_folder, const char *name)
{
    return wf_format(arena, "%s" WF_LAYERS_SUFFIX "%s%s", job_folder, *name ? "/" : "", name);
}

const wf_value *wf_kept_job_node(wf_arena *arena, const wf_store *store, const char *workspace)
{
    const char *job_folder = wf_path_resolve(arena, workspace, "../../..");
    const wf_value *note;
    wf_error ignored;
    if (*workspace != '/')
        return NULL;
    const char *path =
        wf_kept_job_file(arena, wf_kept_job_shared_folder(arena, store, job_folder), WF_KEPT_NODE);
    if (wf_json_load(&note, arena, path, &ignored) < 0 || !wf_streq(wf_text_at(note, "folder"), job_folder))
        return NULL;
    return note;
}
