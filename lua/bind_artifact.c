/* ctx:upload and ctx:download. */
#include "cache/artifact.h"
#include "lua/bindings.h"

static const char *artifacts_folder(const wfl_call *call)
{
    return wf_path_join(call->arena, call->step->job->setup->record.folder, "artifacts");
}

static const char *masked(const wfl_call *call, const char *text)
{
    return wf_value_text(wf_mask_value(call->step->job->masker, call->arena, wf_string(call->arena, text)));
}

static int report_no_files(wfl_call *call, const wf_upload *upload)
{
    const char *policy = wf_text_at(call->args[0], "if-no-files-found");
    wf_span paths = wf_trim(wf_span_of(upload->paths));
    const char *message = wf_format(call->arena, "no files match '%.*s', so the artifact '%s' was not made",
                                    (int)paths.len, paths.ptr, upload->name);
    if (wf_streq(policy, "error"))
        return wf_fail(call->err, WF_ENOTFOUND, "%s", message);
    if (wf_streq(policy, "ignore"))
        wfl_say(call, "%s", message);
    else
        wf_step_annotate(call->step, "warning", message, NULL);
    return WF_OK;
}

static int upload(wfl_call *call)
{
    static const char *const shown[] = {"name", "id", "files", "size", "sha256"};
    wf_arena *arena = call->arena;
    wf_job_run *job = call->step->job;
    const wf_value *options = call->args[0], *label;
    const char *name = wf_find(options, "name") ? wf_text_at(options, "name") : "artifact";
    wf_upload request = {wf_step_glob(call->step),
                         name,
                         masked(call, name),
                         wf_join_lines(arena, wf_value_get(options, "path")),
                         masked(call, job->cell->name),
                         atomic_fetch_add(&job->setup->artifacts, 1) + 1,
                         wf_flag_at(options, "plain"),
                         wf_flag_at(options, "overwrite")};
    request.glob.depth = WF_GLOB_DESCENDANTS;
    request.glob.follow_links = request.plain;
    request.glob.skip_hidden =
        wf_find(options, "include-hidden-files") && !wf_flag_at(options, "include-hidden-files");
    WF_TRY(wf_artifact_upload(&label, arena, artifacts_folder(call), &request, call->err));
    if (!label)
        return report_no_files(call, &request);

    wf_value *result = wf_object(arena), *event = wf_job_event(arena, job, "artifact");
    for (size_t i = 0; i < WF_COUNT(shown); i++)
        wf_set(arena, result, shown[i], wf_value_get(label, shown[i]));
    wf_extend(arena, event, result);
    wf_emit(&job->setup->events, job->masker, event);
    char size[WF_NUMBER_SIZE];
    double files = wf_number_at(label, "files");
    wfl_say(call, "uploaded '%s': %.0f file%s, %s", name, files, files == 1 ? "" : "s",
            wf_size_text(size, (uint64_t)wf_number_at(label, "size")));
    call->results[0] = result;
    return WF_OK;
}

static bool has_id(const wf_value *ids, const wf_value *label)
{
    WF_EACH(id, ids) {
        if (wf_loosely_equal(id->value, wf_value_get(label, "id")))
            return true;
    }
    return false;
}

static int choose(wf_value *chosen, wfl_call *call)
{
    const wf_value *options = call->args[0], *ids = wf_value_get(options, "artifact-ids"), *label;
    const char *name = wf_get_text(options, "name"), *pattern = wf_get_text(options, "pattern");
    if (name) {
        WF_TRY(wf_artifact_find(&label, call->arena, artifacts_folder(call), name, call->err));
        wf_push(call->arena, chosen, label);
        return WF_OK;
    }
    const wf_value *all = wf_parcel_list(call->arena, artifacts_folder(call));
    WF_EACH(entry, all) {
        if (ids ? has_id(ids, entry->value)
                : !pattern || wf_name_matches(pattern, wf_text_at(entry->value, "name")))
            wf_push(call->arena, chosen, entry->value);
    }
    if (ids && !wf_value_count(chosen))
        return wf_fail(call->err, WF_ENOTFOUND, "the run has no artifact with any of these ids");
    if (!wf_value_count(chosen) || wf_value_count(chosen) < wf_value_count(ids))
        wf_step_annotate(call->step, "warning",
                         ids ? "some of these ids name no artifact"
                             : wf_format(call->arena, "no artifact matches '%s'", pattern ? pattern : "*"),
                         NULL);
    return WF_OK;
}

static int download(wfl_call *call)
{
    wf_arena *arena = call->arena;
    const wf_value *options = call->args[0];
    wf_glob from = wf_step_glob(call->step);
    const char *path = wf_text_at(options, "path");
    bool home = from.home && (wf_streq(path, "~") || wf_starts_with(path, "~/"));
    const char *target =
        wf_path_resolve(arena, home ? from.home : from.base, home ? path + strspn(path, "~/") : path);
    wf_value *chosen = wf_array(arena), *names = wf_array(arena);
    WF_TRY(choose(chosen, call));
    bool in_place = wf_find(options, "name") || wf_flag_at(options, "merge-multiple") ||
                    (wf_flag_at(options, "lone-in-place") && wf_value_count(chosen) == 1);
    WF_EACH(entry, chosen) {
        const char *name = wf_text_at(entry->value, "name");
        wf_unpacking unpacking = {from.fs, from.stop, in_place ? target : wf_path_join(arena, target, name)};
        if (wf_parcel_unpack(wf_text_at(entry->value, "path"), &unpacking, call->err) < 0)
            return wf_wrap(call->err, "artifact '%s'", name);
        wfl_say(call, "downloaded '%s' to %s", name, wf_path_relative(arena, from.base, unpacking.base));
        wf_push(arena, names, wf_value_get(entry->value, "name"));
    }
    call->results[0] = names;
    call->results[1] = wf_string(arena, target);
    return WF_OK;
}

/* clang-format off */
#define UPLOAD \
    {"name", &wf_name_schema}, \
    {"path", &wfl_lines_schema, WF_REQUIRED}, \
    {"overwrite", &wf_bool_schema}, \
    {"include-hidden-files", &wf_bool_schema}, \
    {"if-no-files-found", WF_CHOICE("warn error ignore")}
#define DOWNLOAD \
    {"name", &wf_name_schema}, \
    {"pattern", &wf_name_schema}, \
    {"path", &wf_string_schema}, \
    {"artifact-ids", WF_LIST_OF(&wf_number_schema)}, \
    {"merge-multiple", &wf_bool_schema}
/* clang-format on */

const wfl_primitive wfl_artifact_primitives[] = {
    {"upload", upload, WFL_METHOD, {{"options", WF_RECORD(UPLOAD), WF_REQUIRED}}},
    {"upload", upload, 0, {{"options", WF_RECORD(UPLOAD, {"plain", &wf_bool_schema}), WF_REQUIRED}}},
    {"download", download, WFL_METHOD, {{"options", WF_RECORD(DOWNLOAD)}}},
    {"download", download, 0, {{"options", WF_RECORD(DOWNLOAD, {"lone-in-place", &wf_bool_schema})}}},
    {0},
};
