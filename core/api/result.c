/* What a run that has ended gives its host. */
#include "api/internal.h"

#include "base/api_scope.h"
#include "cache/artifact.h"

/* Gives the list at a key of the result, and makes it if it is missing. */
static wf_value *list_at(wf_value *result, const char *key)
{
    if (!wf_find(result, key))
        wf_set(wf_owned_arena(result), result, key, wf_array(wf_owned_arena(result)));
    return (wf_value *)wf_value_get(result, key);
}

void wf_run_add_to_result(wf_run *run, const wf_value *event)
{
    wf_arena *arena = wf_owned_arena(run->result);
    const char *type = wf_text_at(event, "type");
    if (wf_streq(type, "job.end"))
        wf_push(arena, list_at(run->result, "jobs"), wf_value_copy(arena, event));
    else if (wf_streq(type, "artifact"))
        wf_push(arena, list_at(run->result, "artifacts"), wf_value_copy(arena, event));
    else if (wf_streq(type, "artifact.delete"))
        wf_set(arena, run->result, "artifacts",
               wf_artifacts_left(arena, list_at(run->result, "artifacts"), event));
    else if (wf_streq(type, "warning"))
        wf_push(arena, list_at(run->result, "warnings"),
                wf_value_copy(arena, wf_value_get(event, "message")));
    else if (wf_streq(type, "run.end"))
        wf_extend(arena, run->result, wf_value_copy(arena, event));
}

/* Fails unless the run has its verdict. The last events are delivered after the jobs have ended, so a call
 * from a callback is always too early. */
static int check_ended(wf_run *run, wf_error *err)
{
    if (atomic_load(&run->is_busy) || run->state != WF_RUN_ENDED)
        return wf_fail(err, WF_ESTATE, "the run has no verdict yet");
    return WF_OK;
}

int wf_run_result(wf_value **out, wf_run *run, wf_error *err)
{
    static const char *const lists[] = {"jobs", "artifacts", "warnings"};
    WF_ENTER(err);
    WF_NEED(err, out);
    WF_NEED(err, run);
    WF_TRY(check_ended(run, err));
    for (size_t i = 0; i < WF_COUNT(lists); i++)
        list_at(run->result, lists[i]);
    WF_TRY(wf_arena_check(wf_owned_arena(run->result), err));
    if (!wf_find(run->result, "result"))
        return wf_fail(err, WF_ENOMEM, "out of memory: the run's last event was lost");
    return wf_owned_copy(out, run->result, err);
}

int wf_run_extract(wf_run *run, const char *artifact, const char *folder, wf_error *err)
{
    WF_ENTER(err);
    WF_NEED(err, run);
    WF_NEED(err, artifact);
    WF_NEED(err, folder);
    WF_TRY(check_ended(run, err));
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *metadata;
    const char *stored = wf_path_join(&arena, run->request->config.record.folder, "artifacts");
    wf_unpacking unpacking = {.fs = &wf_host_fs, .base = wf_path_resolve(&arena, run->engine->cwd, folder)};
    const char *workflow = NULL;
    const char *name = wf_path_name(artifact);
    if (name != artifact)
        workflow = wf_path_parent(&arena, artifact);
    WF_TRY(wf_artifact_find(&metadata, &arena, stored, workflow, name, err));
    WF_TRY(wf_arena_check(&arena, err));
    if (wf_stored_archive_unpack(wf_text_at(metadata, "path"), &unpacking, err) < 0)
        return wf_wrap(err, "artifact '%s'", artifact);
    return WF_OK;
}
