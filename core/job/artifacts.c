#include "job/artifacts.h"

#include "job/internal.h"

const char *wf_job_artifacts_folder(wf_arena *arena, const wf_job_run *job)
{
    return wf_path_join(arena, job->config->record.folder, "artifacts");
}

const char *wf_job_artifacts_owner(const wf_job_run *job)
{
    return job->cell->member ? job->cell->member->id : NULL;
}

const wf_value *wf_job_artifacts(wf_arena *arena, const wf_job_run *job)
{
    return wf_artifact_list(arena, wf_job_artifacts_folder(arena, job), wf_job_artifacts_owner(job));
}

static const char *masked(wf_arena *arena, const wf_job_run *job, const char *text)
{
    return wf_value_text(wf_mask_value(job->masker, arena, wf_string(arena, text)));
}

void wf_job_identify_upload(wf_upload *upload, wf_arena *arena, const wf_job_run *job)
{
    upload->id = wf_next_artifact_id(job->session, job->cell->number);
    upload->job = masked(arena, job, job->cell->name);
    upload->workflow = wf_job_artifacts_owner(job);
    upload->shown_name = masked(arena, job, upload->name);
    if (upload->to)
        upload->shown_to = masked(arena, job, upload->to);
    if (job->warm && upload->overwrite &&
        wf_exists(wf_artifact_path(arena, wf_job_artifacts_folder(arena, job), upload->workflow, upload->name,
                                   NULL)))
        wf_warm_note_effect(job->warm, "it replaces an artifact");
    double longest;
    if (wf_parse_decimal(wf_value_span(wf_dig(job->contexts, "github.retention_days")), &longest) &&
        longest > 0)
        upload->retention_days = WF_MIN(upload->retention_days, longest);
}

const wf_value *wf_job_report_artifact(wf_arena *arena, const wf_job_run *job, const wf_value *label)
{
    wf_value *facts = wf_pick(arena, label, "name id files size sha256 to");
    if (wf_find(label, "to"))
        wf_set(arena, facts, "published", wf_bool(!wf_flag_at(label, "withheld")));
    wf_value *event = wf_job_event(arena, job, "artifact");
    wf_extend(arena, event, facts);
    wf_set_text(arena, event, "workflow", wf_job_artifacts_owner(job));
    wf_job_emit(job, event);
    wf_warm_note_artifact(job->warm, label);
    return facts;
}

int wf_job_delete_artifact(const wf_job_run *job, const wf_value *label, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_TRY(wf_artifact_delete(&arena, label, err));
    wf_warm_note_effect(job->warm, "it deletes an artifact");
    wf_value *event = wf_job_event(&arena, job, "artifact.delete");
    wf_extend(&arena, event, wf_pick(&arena, label, "name id"));
    wf_job_emit(job, event);
    return wf_arena_check(&arena, err);
}
