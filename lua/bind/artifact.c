/* ctx:upload and ctx:download. */
#include "cache/published.h"
#include "job/artifacts.h"
#include "job/sharing.h"
#include "lua/bind/transfers.h"
#include "lua/workers.h"

enum { RETRIES = 3 };

static const char *artifacts_folder(const wfl_call *call)
{
    return wf_job_artifacts_folder(call->arena, wf_step_job(call->step));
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
        wfl_log(call, "%s", message);
    else
        wfl_warn(call, message);
    return WF_OK;
}

/* Opens the object store that `option`, "to" or "from", names. Leaves it without a `kind` if
 * that is absent. */
static int open_target(wf_publish_target *target, wfl_call *call, const char *option)
{
    const char *given = wf_get_text(call->args[0], option);
    if (!given)
        return WF_OK;
    wf_glob here = wf_step_glob(call->step);
    const char *address;
    WF_TRY(wf_object_store_locate(&address, call->arena, given, here.base, here.home, call->err));
    /* What is written to a layer would vanish with the job. */
    if (*address == '/' && wf_streq(option, "to") && !wf_step_may_publish_to(call->step, address))
        return wf_fail(call->err, WF_EINVAL, "the job cannot write to %s; --mount lets it", address);
    target->store = wfl_downloads(call);
    target->objects =
        (wf_object_store){.arena = call->arena,
                          .net = wf_step_net(call->arena, call->step),
                          .stop = here.stop,
                          .messages = wfl_messages(call),
                          .fs = here.fs,
                          .locks = wf_downloads_locks(call->arena, wf_step_config(call->step)->store.cache),
                          .token = wf_get_text(call->args[0], "token"),
                          .retries = RETRIES};
    wf_object_store_open(&target->objects, address, "");
    wfl_guard_address(call, given, target->objects.shown);
    if (!target->objects.net)
        return wf_fail_memory(call->err);
    return WF_OK;
}

static void close_target(wf_publish_target *target)
{
    wf_object_store_close(&target->objects);
}

#define AUTO_TARGET __attribute__((cleanup(close_target)))

/* Publishes an uploaded artifact. If that fails it removes the upload, which frees the name for another
 * attempt. */
static int send_artifact(wfl_call *call, wf_publish_target *target, const wf_upload *request)
{
    const char *stored_archive =
        wf_artifact_path(call->arena, artifacts_folder(call), request->workflow, request->name, request->to);
    int status;
    if (request->file)
        status = wf_publish_file(target, request->name, request->file, call->err);
    else
        status = wf_publish_archive(target, request->name, stored_archive, call->err);
    if (status == WF_OK)
        return WF_OK;
    wf_error removal;
    if (wf_stored_archive_remove(stored_archive, &removal) < 0)
        wfl_warn(call, removal.message);
    return wf_wrap(call->err, "'%s' was not published", request->name);
}

static void report_upload(wfl_call *call, const wf_value *metadata, const char *withheld)
{
    wf_arena *arena = call->arena;
    const char *name = wf_text_at(metadata, "name");
    const char *to = wf_get_text(metadata, "to");
    call->results[0] = wf_job_report_artifact(arena, wf_step_job(call->step), metadata);
    call->results[1] = wf_value_get(metadata, "digest");

    char size[WF_NUMBER_SIZE];
    double files = wf_number_at(metadata, "files");
    const char *verb = withheld ? "kept" : "uploaded";
    const char *where = "";
    if (withheld)
        where = " local, not published";
    else if (to)
        where = wf_format(arena, " to %s", to);
    wfl_log(call, "%s '%s'%s: %.0f file%s, %s", verb, name, where, files, files == 1 ? "" : "s",
            wf_size_text(size, (uint64_t)wf_number_at(metadata, "size")));
    if (withheld)
        wf_job_warn_routinely(wf_step_job(call->step),
                              "'%s' was kept local and not published to %s, since %s", name, to, withheld);
}

static wf_upload read_upload(wfl_call *call, const char *to)
{
    const wf_value *options = call->args[0];
    wf_upload request = {.glob = wf_step_glob(call->step),
                         .name = wf_find(options, "name") ? wf_text_at(options, "name") : "artifact",
                         .paths = wf_join_lines(call->arena, wf_value_get(options, "path")),
                         .retention_days = wf_number_at(options, "retention-days"),
                         .is_part = wf_flag_at(options, "part"),
                         .plain = wf_flag_at(options, "plain"),
                         .overwrite = wf_flag_at(options, "overwrite"),
                         .single = wfl_is_false(options, "archive"),
                         .to = to};
    request.glob.depth = WF_GLOB_DESCENDANTS;
    request.glob.follow_links = request.plain;
    request.glob.skip_hidden = wfl_is_false(options, "include-hidden-files");
    return request;
}

static int upload(wfl_call *call)
{
    AUTO_TARGET wf_publish_target target = {0};
    WF_TRY(open_target(&target, call, "to"));
    wf_upload request = read_upload(call, target.objects.shown);
    wfl_pause(NULL);
    WF_TRY(wf_artifact_prepare(&request, call->arena, call->err));
    wf_job_identify_upload(&request, call->arena, wf_step_job(call->step));
    const char *withheld = NULL;
    if (request.to)
        withheld = wf_step_why_not_published(call->step);
    request.withheld = withheld != NULL;
    const wf_value *metadata;
    WF_TRY(wf_artifact_upload(&metadata, call->arena, artifacts_folder(call), &request, call->err));
    if (!metadata)
        return report_no_files(call, &request);
    wf_warm_note_uploaded_files(wf_step_job(call->step), &request.glob);
    if (request.to && !withheld)
        WF_TRY(send_artifact(call, &target, &request));
    report_upload(call, metadata, withheld);
    return WF_OK;
}

static bool has_id(const wf_value *ids, const wf_value *metadata)
{
    WF_EACH(id, ids) {
        if (wf_loosely_equal(id->value, wf_value_get(metadata, "id")))
            return true;
    }
    return false;
}

static int choose_by_ids(wf_value *chosen, wfl_call *call, const wf_value *all, const wf_value *ids)
{
    WF_EACH(entry, all) {
        if (has_id(ids, entry->value))
            wf_push(call->arena, chosen, entry->value);
    }
    if (!wf_value_count(chosen))
        return wf_fail(call->err, WF_ENOTFOUND, "the run has no artifact with any of these ids");
    if (wf_value_count(chosen) < wf_value_count(ids))
        wfl_warn(call, "some of these ids name no artifact");
    return WF_OK;
}

/* Adds the artifact with this name, or all its parts. */
static int choose_by_name(wf_value *chosen, wfl_call *call, const char *name)
{
    const wf_value *found;
    WF_TRY(wf_artifact_find(&found, call->arena, artifacts_folder(call),
                            wf_job_artifacts_owner(wf_step_job(call->step)), name, call->err));
    if (!wf_flag_at(found, "part")) {
        wf_push(call->arena, chosen, found);
        return WF_OK;
    }
    const wf_value *all = wf_job_artifacts(call->arena, wf_step_job(call->step));
    WF_EACH(entry, all) {
        if (wf_flag_at(entry->value, "part") && wf_streq(wf_text_at(entry->value, "name"), name))
            wf_push(call->arena, chosen, entry->value);
    }
    return WF_OK;
}

/* Adds the metadata of each of this run's artifacts that the options ask for: by name, ids or pattern. */
static int choose_from_run(wf_value *chosen, wfl_call *call)
{
    const wf_value *options = call->args[0];
    const char *name = wf_get_text(options, "name");
    const char *pattern = wf_get_text(options, "pattern");
    const wf_value *ids = wf_value_get(options, "artifact-ids");
    const char *asked = pattern && !ids ? pattern : "*";
    wf_warm_note_download(wf_step_warm(call->step), name ? name : asked, !name);
    if (name)
        return choose_by_name(chosen, call, name);
    const wf_value *all = wf_job_artifacts(call->arena, wf_step_job(call->step));
    if (ids)
        return choose_by_ids(chosen, call, all, ids);
    WF_EACH(entry, all) {
        if (!pattern || wf_name_matches(pattern, wf_text_at(entry->value, "name")))
            wf_push(call->arena, chosen, entry->value);
    }
    if (wf_value_count(chosen))
        return WF_OK;
    const char *message = wf_format(call->arena, "no artifact matches '%s'", pattern ? pattern : "*");
    if (wf_flag_at(options, "must-match"))
        return wf_fail(call->err, WF_ENOTFOUND, "%s", message);
    wfl_warn(call, message);
    return WF_OK;
}

/* Gives the archive that this run has kept back from the target under this name, or NULL. A rerun that
 * publishes may have taken one over from a run that did not. */
static const char *withheld_archive(const wfl_call *call, const wf_publish_target *target, const char *name)
{
    const char *path =
        wf_artifact_path(call->arena, artifacts_folder(call), wf_job_artifacts_owner(wf_step_job(call->step)),
                         name, target->objects.shown);
    if (wf_step_why_not_published(call->step))
        return wf_exists(path) ? path : NULL;
    WF_AUTO_FD int archive = -1;
    const wf_value *metadata = NULL;
    wf_error absent;
    if (wf_stored_archive_open(&archive, &metadata, call->arena, path, &absent) != 0)
        return NULL;
    return wf_flag_at(metadata, "withheld") ? path : NULL;
}

/* Adds the matching names, as keys: what has been published there, and what this run would have. */
static int match_published(wf_value *names, wfl_call *call, wf_publish_target *target)
{
    const char *pattern = wf_find(call->args[0], "pattern") ? wf_text_at(call->args[0], "pattern") : "*";
    const wf_value *own = wf_job_artifacts(call->arena, wf_step_job(call->step));
    const wf_value *published = NULL;
    int status = wf_published_names(&published, target, call->err);
    WF_EACH(entry, published) {
        if (wf_name_matches(pattern, wf_value_text(entry->value)))
            wf_set(call->arena, names, wf_value_text(entry->value), NULL);
    }
    WF_EACH(entry, own) {
        const char *name = wf_text_at(entry->value, "name");
        if (wf_name_matches(pattern, name) && withheld_archive(call, target, name))
            wf_set(call->arena, names, name, NULL);
    }
    if (status < 0 && (status == WF_ESTOPPED || !wf_value_count(names)))
        return status;
    if (status < 0)
        wfl_warn(call,
                 wf_format(call->arena, "only this run's own uploads are used: %s", call->err->message));
    if (!wf_value_count(names))
        return wf_fail(call->err, WF_ENOTFOUND, "no artifact in %s matches '%s'", target->objects.shown,
                       pattern);
    return WF_OK;
}

/* Adds {name, path} for each artifact to download from a target. It has a `path` only if this run has kept
 * the artifact back. */
static int choose_published(wf_value *chosen, wfl_call *call, wf_publish_target *target)
{
    const char *name = wf_get_text(call->args[0], "name");
    wf_value *names = wf_map(call->arena);
    wf_warm_forbid_reuse(wf_step_warm(call->step), "it downloads what has been published");
    if (wf_find(call->args[0], "artifact-ids"))
        return wf_fail(call->err, WF_EINVAL,
                       "ids belong to a run, so 'artifact_ids' cannot be used with 'from'");
    if (name) {
        WF_TRY(wf_artifact_check_name(name, true, call->err));
        wf_set(call->arena, names, name, NULL);
    } else {
        WF_TRY(match_published(names, call, target));
    }
    WF_EACH(entry, names) {
        wf_value *metadata = wf_object(call->arena);
        wf_set_text(call->arena, metadata, "name", entry->key);
        wf_set_text(call->arena, metadata, "path", withheld_archive(call, target, entry->key));
        wf_push(call->arena, chosen, metadata);
    }
    return WF_OK;
}

/* Unpacks a chosen artifact into a folder: from this run's store if it has a `path`, and else from the
 * target. */
static int unpack_artifact(wfl_call *call, wf_publish_target *target, const wf_value *metadata,
                           const char *folder)
{
    const wf_value *options = call->args[0];
    wf_glob here = wf_step_glob(call->step);
    const char *name = wf_text_at(metadata, "name");
    const char *stored_archive = wf_get_text(metadata, "path");
    wf_unpacking unpacking = {.fs = here.fs,
                              .stop = here.stop,
                              .base = folder,
                              .rewriting = wf_warm_download_rewriting(wf_step_warm(call->step))};
    int status;
    if (wf_flag_at(options, "only-zip") && !wf_artifact_is_zip(call->arena, metadata))
        status = wf_fail(call->err, WF_EINVAL,
                         "it is no zip archive, which only download-artifact v8 and later take");
    else if (stored_archive)
        status = wf_artifact_download(call->arena, metadata, &unpacking,
                                      !wf_flag_at(options, "skip-decompress"), call->err);
    else
        status = wf_published_take(target, name, &unpacking, call->err);
    if (status < 0)
        return wf_wrap(call->err, "artifact '%s'", name);

    const char *from = target->objects.shown;
    const char *source = "";
    if (from && stored_archive)
        source = wf_format(call->arena, " from this run's local copy, not from %s,", from);
    else if (from)
        source = wf_format(call->arena, " from %s", from);
    const char *shown = folder;
    if (wf_path_within(here.base, folder))
        shown = wf_path_relative(call->arena, here.base, folder);
    wfl_log(call, "downloaded '%s'%s to %s", name, source, shown);
    return WF_OK;
}

static int download(wfl_call *call)
{
    wf_arena *arena = call->arena;
    const wf_value *options = call->args[0];
    const char *folder = wfl_resolve(call, wf_text_at(options, "path"));
    AUTO_TARGET wf_publish_target target = {0};
    WF_TRY(open_target(&target, call, "from"));
    wfl_pause(NULL);
    wf_value *chosen = wf_array(arena);
    wf_value *names = wf_array(arena);
    if (target.objects.kind)
        WF_TRY(choose_published(chosen, call, &target));
    else
        WF_TRY(choose_from_run(chosen, call));
    bool in_place = wf_find(options, "name") || wf_flag_at(options, "merge-multiple") ||
                    (wf_flag_at(options, "lone-in-place") && wf_value_count(chosen) == 1);
    WF_EACH(entry, chosen) {
        const char *name = wf_text_at(entry->value, "name");
        const char *destination = in_place ? folder : wf_path_join(arena, folder, name);
        WF_TRY(unpack_artifact(call, &target, entry->value, destination));
        wf_push(arena, names, wf_value_get(entry->value, "name"));
    }
    call->results[0] = names;
    call->results[1] = wf_string(arena, folder);
    return WF_OK;
}

/* Deletes the artifacts that have one of the listed names. */
static int delete_artifacts(wfl_call *call)
{
    const wf_job_run *job = wf_step_job(call->step);
    const wf_value *all = wf_job_artifacts(call->arena, job);
    wf_value *names = wf_map(call->arena);
    WF_EACH(name, call->args[0])
        wf_set(call->arena, names, wf_value_text(name->value), NULL);
    WF_EACH(entry, all) {
        if (!wf_find(names, wf_text_at(entry->value, "name")))
            continue;
        WF_TRY(wf_job_delete_artifact(job, entry->value, call->err));
        wfl_log(call, "deleted '%s'", wf_text_at(entry->value, "name"));
    }
    return WF_OK;
}

/* Removes a folder of the job's with all that it holds, as far as it can. */
static int discard_folder(wfl_call *call)
{
    const char *path = wfl_resolve(call, wf_value_text(call->args[0]));
    WF_AUTO_FD int parent =
        wf_fs_open(wf_step_glob(call->step).fs, wf_path_parent(call->arena, path), O_PATH | O_DIRECTORY);
    if (parent >= 0 && wf_remove_tree(parent, wf_path_name(path), call->err) < 0)
        wfl_warn(call, call->err->message);
    return WF_OK;
}

/* clang-format off */
#define UPLOAD \
    {"name", &wf_name_schema}, \
    {"path", &wfl_lines_schema, WF_REQUIRED}, \
    {"to", &wf_name_schema}, \
    {"token", &wf_name_schema}, \
    {"archive", &wf_bool_schema}, \
    {"overwrite", &wf_bool_schema}, \
    {"retention-days", &wf_number_schema}, \
    {"include-hidden-files", &wf_bool_schema}, \
    {"if-no-files-found", WF_CHOICE("warn error ignore")}
#define DOWNLOAD \
    {"name", &wf_name_schema}, \
    {"pattern", &wf_name_schema}, \
    {"from", &wf_name_schema}, \
    {"token", &wf_name_schema}, \
    {"path", &wf_string_schema}, \
    {"artifact-ids", WF_LIST_OF(&wf_number_schema)}, \
    {"merge-multiple", &wf_bool_schema}
#define ACTION_UPLOAD {"plain", &wf_bool_schema}, {"part", &wf_bool_schema}
#define ACTION_DOWNLOAD \
    {"lone-in-place", &wf_bool_schema}, \
    {"skip-decompress", &wf_bool_schema}, \
    {"only-zip", &wf_bool_schema}, \
    {"must-match", &wf_bool_schema}
/* clang-format on */

const wfl_primitive wfl_artifact_primitives[] = {
    {"upload", upload, WFL_METHOD, {{"options", WF_RECORD(UPLOAD), WF_REQUIRED}}},
    {"upload", upload, 0, {{"options", WF_RECORD(UPLOAD, ACTION_UPLOAD), WF_REQUIRED}}},
    {"download", download, WFL_METHOD, {{"options", WF_RECORD(DOWNLOAD)}}},
    {"download", download, 0, {{"options", WF_RECORD(DOWNLOAD, ACTION_DOWNLOAD)}}},
    {"delete_artifacts", delete_artifacts, 0, {{"names", WF_LIST_OF(&wf_name_schema), WF_REQUIRED}}},
    {"discard_folder", discard_folder, 0, {{"path", &wf_name_schema, WF_REQUIRED}}},
    {0},
};
