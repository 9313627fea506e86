/* Gives a probe (probe.h) its source. */
#include "api/internal.h"

#include "git/pull_request.h"
#include "git/repo_info.h"
#include "git/snapshot.h"
#include "model/yaml/reader.h"

/* Gives the branch or tag that the failed run was on. */
static const char *failed_ref(const wf_value *record)
{
    const char *ref = wf_get_text(wf_value_get(record, "snapshot"), "ref");
    if (ref)
        return ref;
    ref = wf_text_at(record, "ref");
    return wf_starts_with(ref, "refs/heads/") ? ref : WF_DETACHED_REF;
}

/* Takes the commit from the failed run's objects, since the user's repository may never have had it. */
static int take_snapshot(wf_request *request, const wf_probe *probe, wf_error *err)
{
    wf_arena *arena = &request->arena;
    const wf_value *record = probe->failed->record;
    wf_value *commit = wf_pick(arena, wf_value_get(record, "snapshot"), "objects shallow");
    wf_set_text(arena, commit, "commit", probe->commit);
    wf_set_text(arena, commit, "ref", failed_ref(record));
    wf_request_use_commit(request, probe->commit, commit);
    return wf_request_snapshot(request, err);
}

/* Has the commit stand for a pull request's merge. The failed run's merge is itself among the commits that
 * are searched, so another would test other files than the commit has. */
static int stand_for_merge(wf_request *request, const wf_probe *probe, wf_error *err)
{
    wf_arena *arena = &request->arena;
    const char *base = wf_get_text(wf_value_get(probe->failed->record, "snapshot"), "base");
    if (!base)
        return WF_OK;
    wf_value *snapshot = wf_object_clone(arena, request->config.snapshot);
    WF_TRY(wf_pull_request_choose_base(snapshot, arena, base, err));
    wf_set_text(arena, snapshot, "merge", probe->commit);
    wf_set_text(arena, snapshot, "sha", probe->commit);
    return wf_request_set_snapshot(request, snapshot, err);
}

/* Supplies a file that the failed run was loaded from, if git did not track it then. */
static int supply_if_untracked(wf_request *request, const wf_value *failed, const char *path, wf_error *err)
{
    wf_arena *arena = &request->arena;
    wf_source *source = wf_session_source(request->session);
    const char *inside = wf_path_within(request->engine->root, wf_real_path(arena, path));
    wf_value *committed = wf_pick(arena, failed, "objects submodules");
    wf_set(arena, committed, "tree", wf_value_get(failed, "commit"));
    WF_AUTO_BUF wf_buf tracked = {0};
    WF_AUTO_BUF wf_buf text = {0};
    const wf_value *own = wf_snapshot_own_files(arena, failed);
    if (!inside || wf_snapshot_read(&tracked, committed, inside, WF_MAX_FILE_SIZE, err) != WF_ENOTFOUND)
        return WF_OK;
    int status = wf_snapshot_read(&text, own, inside, WF_MAX_FILE_SIZE, err);
    if (status == WF_ENOTFOUND) /* git ignores it, so the run has stored it */
        status = wf_read_file(&text, wf_format(arena, "%s%s", source->stored, path), WF_MAX_FILE_SIZE, err);
    if (status == WF_ENOTFOUND) /* it came with a pull request's base */
        return WF_OK;
    WF_TRY(status);
    return wf_source_supply(source, path, (wf_span){wf_buf_text(&text), text.len}, err);
}

int wf_request_use_probe(wf_request *request, const wf_probe *probe, wf_error *err)
{
    const wf_stored_run *failed = probe->failed;
    wf_run_config *config = &request->config;
    config->bisect_of = failed->id;
    config->search = probe->search;
    config->is_repeated = probe->is_repeated;
    config->input.approval = (wf_approval){0}; /* not even --job has a job deploy */
    config->input.ignores_fail_fast = true;    /* or another test's failure could cut the sought one off */
    WF_TRY(take_snapshot(request, probe, err));
    WF_TRY(stand_for_merge(request, probe, err));
    wf_session_source(request->session)->stored = wf_path_join(&request->arena, failed->folder, "files");
    WF_EACH(path, wf_value_get(failed->record, "loaded"))
        WF_TRY(supply_if_untracked(request, wf_value_get(failed->record, "snapshot"),
                                   wf_value_text(path->value), err));
    wf_remotes_pin(request->session, failed->remotes);
    return WF_OK;
}
