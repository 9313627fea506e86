/* ArtifactService, which @actions/artifact calls. */
#include "job/github/artifact_service.h"

#include "base/timestamp.h"
#include "job/artifacts.h"
#include "job/github/twirp.h"
#include "job/internal.h"

#include <limits.h>
#include <math.h>

#define DAY_MS 86400000.0
#define ZIP_TYPE "application/zip"

static const char *run_id(const wf_twirp_call *call)
{
    return wf_format(call->arena, "%.0f", (double)call->job->config->record.id);
}

static int check_run(const wf_twirp_call *call, wf_error *err)
{
    if (!wf_streq(wf_text_at(call->given, "workflow_run_backend_id"), run_id(call)))
        return wf_fail(err, WF_EINVAL,
                       "'workflow_run_backend_id' is not the run's, which the job's token has");
    return WF_OK;
}

static const char *folder_of(const wf_twirp_call *call)
{
    return wf_job_artifacts_folder(call->arena, call->job);
}

/* Turns the moment that the client has worked out back into days. 0 if it has given none. */
static int read_retention(double *days, const wf_twirp_call *call, wf_error *err)
{
    const char *expiry = wf_get_text(call->given, "expires_at");
    *days = 0;
    if (!expiry)
        return WF_OK;
    double left = wf_parse_timestamp(expiry) - (double)wf_wall_time();
    if (left <= 0)
        return wf_fail(err, WF_EINVAL, "'expires_at' must be a moment in the future");
    *days = fmax(round(left / DAY_MS), 1);
    return WF_OK;
}

static int create_artifact(wf_twirp_call *call, wf_error *err)
{
    const char *name = wf_text_at(call->given, "name");
    const char *type = wf_get_text(call->given, "mime_type");
    double days;
    WF_TRY(check_run(call, err));
    if (strlen(name) > NAME_MAX)
        return wf_fail(err, WF_EINVAL, "an artifact's name may have at most %d bytes", NAME_MAX);
    WF_TRY(wf_artifact_check_name(name, false, err));
    WF_TRY(read_retention(&days, call, err));
    WF_TRY(
        wf_artifact_check_unused(call->arena, folder_of(call), wf_job_artifacts_owner(call->job), name, err));
    wf_value *details = wf_object(call->arena);
    wf_set_number(call->arena, details, "retention_days", days);
    wf_set(call->arena, details, "unarchived", wf_bool(type && !wf_streq(type, ZIP_TYPE)));
    const char *url;
    WF_TRY(wf_blob_begin_upload(&url, call->request, WF_ARTIFACT_BLOB, name, details, err));
    wf_set(call->arena, call->answer, "ok", wf_bool(true));
    wf_set_text(call->arena, call->answer, "signed_upload_url", url);
    return WF_OK;
}

static int store_upload(const wf_value **label, wf_twirp_call *call, const char *name, wf_error *err)
{
    WF_AUTO_UPLOAD wf_taken_upload taken = {0};
    WF_TRY(wf_blob_take_upload(&taken, call->request, WF_ARTIFACT_BLOB, name,
                               wf_number_at(call->given, "size"), err));
    const char *stated = wf_get_text(call->given, "hash");
    if (stated && !wf_equal_folded(stated, wf_format(call->arena, "sha256:%s", taken.file.digest.hex)))
        return wf_fail(err, WF_EINVAL,
                       "nothing was stored, since the upload does not have the stated digest");
    wf_upload upload = {.glob.stop = call->request->stop,
                        .name = name,
                        .single = wf_flag_at(taken.details, "unarchived"),
                        .retention_days = wf_number_at(taken.details, "retention_days")};
    wf_job_identify_upload(&upload, call->arena, call->job);
    return wf_artifact_receive(label, call->arena, folder_of(call), &upload, &taken.file, err);
}

static int finalize_artifact(wf_twirp_call *call, wf_error *err)
{
    const char *name = wf_text_at(call->given, "name");
    const wf_value *label;
    WF_TRY(check_run(call, err));
    if (store_upload(&label, call, name, err) < 0)
        return wf_wrap(err, "artifact '%s'", name);
    wf_job_report_artifact(call->arena, call->job, label);
    wf_set(call->arena, call->answer, "ok", wf_bool(true));
    wf_twirp_set_integer(call->arena, call->answer, "artifact_id", wf_number_at(label, "id"));
    return WF_OK;
}

static const wf_value *describe(const wf_twirp_call *call, const wf_value *label)
{
    wf_arena *arena = call->arena;
    wf_value *artifact = wf_object(arena);
    wf_set_text(arena, artifact, "workflow_run_backend_id", run_id(call));
    wf_twirp_set_integer(arena, artifact, "workflow_job_run_backend_id", call->job->cell->number);
    wf_twirp_set_integer(arena, artifact, "database_id", wf_number_at(label, "id"));
    wf_set_text(arena, artifact, "name", wf_text_at(label, "name"));
    wf_twirp_set_integer(arena, artifact, "size", wf_number_at(label, "size"));
    wf_set_text(arena, artifact, "created_at", wf_timestamp(arena, wf_number_at(label, "created")));
    if (wf_find(label, "digest"))
        wf_set_text(arena, artifact, "digest", wf_format(arena, "sha256:%s", wf_text_at(label, "digest")));
    return artifact;
}

static int list_artifacts(wf_twirp_call *call, wf_error *err)
{
    WF_TRY(check_run(call, err));
    const char *name = wf_get_text(call->given, "name_filter");
    const wf_value *id = wf_value_get(call->given, "id_filter");
    wf_warm_note_download(call->job->warm, name ? name : "*", !name);
    const wf_value *labels = wf_job_artifacts(call->arena, call->job);
    wf_value *listed = wf_array(call->arena);
    WF_EACH(entry, labels) {
        if ((!name || wf_streq(name, wf_text_at(entry->value, "name"))) &&
            (!id || wf_value_number(id) == wf_number_at(entry->value, "id")))
            wf_push(call->arena, listed, describe(call, entry->value));
    }
    wf_set(call->arena, call->answer, "artifacts", listed);
    return WF_OK;
}

int wf_artifact_download_url(const char **url, wf_incoming *request, const wf_value *label, wf_error *err)
{
    const wf_draft_folder *drafts;
    wf_served_artifact served;
    WF_TRY(wf_blob_drafts(&drafts, request, WF_ARTIFACT_BLOB, err));
    if (wf_artifact_serve(&served, request->arena, label, drafts, request->stop, err) < 0)
        return wf_wrap(err, "artifact '%s'", wf_text_at(label, "name"));
    wf_blob_download download = {.file = served.file,
                                 .name = served.name,
                                 .type = served.is_zip ? ZIP_TYPE : "application/octet-stream"};
    return wf_blob_offer(url, request, &download, err);
}

static int find_named(const wf_value **label, const wf_twirp_call *call, wf_error *err)
{
    WF_TRY(check_run(call, err));
    wf_warm_note_download(call->job->warm, wf_text_at(call->given, "name"), false);
    return wf_artifact_find(label, call->arena, folder_of(call), wf_job_artifacts_owner(call->job),
                            wf_text_at(call->given, "name"), err);
}

static int get_signed_url(wf_twirp_call *call, wf_error *err)
{
    const wf_value *label;
    const char *url = "";
    WF_TRY(find_named(&label, call, err));
    WF_TRY(wf_artifact_download_url(&url, call->request, label, err));
    wf_set_text(call->arena, call->answer, "signed_url", url);
    return WF_OK;
}

static int delete_artifact(wf_twirp_call *call, wf_error *err)
{
    const wf_value *label;
    WF_TRY(find_named(&label, call, err));
    WF_TRY(wf_job_delete_artifact(call->job, label, err));
    wf_set(call->arena, call->answer, "ok", wf_bool(true));
    wf_twirp_set_integer(call->arena, call->answer, "artifact_id", wf_number_at(label, "id"));
    return WF_OK;
}

/* clang-format off */
#define RUN {"workflow_run_backend_id"}
/* clang-format on */

const wf_twirp_method wf_artifact_methods[] = {
    {"CreateArtifact", create_artifact, {RUN, {"name"}, {"expires_at"}, {"mime_type"}}},
    {"FinalizeArtifact", finalize_artifact, {RUN, {"name"}, {"size", WF_TWIRP_INTEGER}, {"hash"}}},
    {"ListArtifacts", list_artifacts, {RUN, {"name_filter"}, {"id_filter", WF_TWIRP_INTEGER}}},
    {"GetSignedArtifactURL", get_signed_url, {RUN, {"name"}}},
    {"DeleteArtifact", delete_artifact, {RUN, {"name"}}},
    {0},
};
