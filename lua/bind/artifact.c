/* ctx:upload and ctx:download. */
#include "cache/artifact.h"
#include "cache/published.h"
#include "executor/submitter_link.h"
#include "job/sharing.h"
#include "lua/bind/transfers.h"
#include "lua/workers.h"

enum { RETRIES = 3 };

static const char *artifacts_folder(const wfl_call *call)
{
    return wf_path_join(call->arena, wf_step_config(call->step)->record.folder, "artifacts");
}

static const char *masked(const wfl_call *call, const char *text)
{
    return wf_value_text(
        wf_mask_value(wf_step_masker(call->step), call->arena, wf_string(call->arena, text)));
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
        wfl_warn(call, message);
    return WF_OK;
}

/* Leaves the outlet without a `kind` if the option is absent. */
static int open_target(wf_publish_target *target, wfl_call *call, const char *option)
{
    const char *given = wf_get_text(call->args[0], option), *address;
    if (!given)
        return WF_OK;
    wf_glob here = wf_step_glob(call->step);
    WF_TRY(wf_object_store_locate(&address, call->arena, given, here.base, here.home, call->err));
    /* What is written to a layer would vanish with the job. */
    if (*address == '/' && wf_streq(option, "to") && !wfl_may_use(call->invocation, address, true))
        return wf_fail(call->err, WF_EINVAL, "the job cannot write to %s; --mount lets it", address);
    target->store = wfl_downloads(call);
    target->objects = (wf_object_store){call->arena,
                                        wf_step_net(call->arena, call->step),
                                        here.stop,
                                        wfl_messages(call),
                                        here.fs,
                                        wfl_locks_folder(call),
                                        wf_get_text(call->args[0], "token"),
                                        .retries = RETRIES};
    wf_object_store_open(&target->objects, address, "");
    wfl_guard_address(call, given, target->objects.shown);
    return target->objects.net ? WF_OK : wf_fail_memory(call->err);
}

static void close_target(wf_publish_target *target)
{
    wf_object_store_close(&target->objects);
}

#define AUTO_OUTLET __attribute__((cleanup(close_target)))

static int send_artifact(wfl_call *call, wf_publish_target *target, const wf_upload *request)
{
    const char *stored_archive =
        wf_artifact_path(call->arena, artifacts_folder(call), request->name, request->to);
    int status = request->file ? wf_publish_file(target, request->name, request->file, call->err)
                               : wf_publish_archive(target, request->name, stored_archive, call->err);
    if (status == WF_OK)
        return WF_OK;
    wf_error ignored;
    if (wf_stored_archive_remove(stored_archive, &ignored) <
        0) /* which leaves the name free for another attempt */
        wfl_warn(call, ignored.message);
    return wf_wrap(call->err, "'%s' was not published", request->name);
}

static void report_upload(wfl_call *call, const wf_value *label, const char *withheld)
{
    wf_arena *arena = call->arena;
    const char *name = wf_text_at(label, "name"), *to = wf_get_text(label, "to");
    wf_value *result = wf_object(arena), *event = wf_step_job_event(arena, call->step, "artifact");
    WF_EACH(entry, label) {
        if (wf_word_in(entry->key, "name id files size sha256 to"))
            wf_set(arena, result, entry->key, entry->value);
    }
    if (to)
        wf_set(arena, result, "published", wf_bool(!withheld));
    wf_extend(arena, event, result);
    wf_step_emit(call->step, event);
    call->results[0] = result;

    char size[WF_NUMBER_SIZE];
    double files = wf_number_at(label, "files");
    wfl_say(call, "%s '%s'%s: %.0f file%s, %s", withheld ? "kept" : "uploaded", name,
            withheld ? " local, not published"
            : to     ? wf_format(arena, " to %s", to)
                     : "",
            files, files == 1 ? "" : "s", wf_size_text(size, (uint64_t)wf_number_at(label, "size")));
    if (withheld)
        wf_step_warn(call->step, "'%s' was kept local and not published to %s, since %s", name, to, withheld);
}

static wf_upload read_upload(wfl_call *call, const char *to)
{
    const wf_value *options = call->args[0];
    wf_upload request = {
        wf_step_glob(call->step),
        wf_find(options, "name") ? wf_text_at(options, "name") : "artifact",
        .paths = wf_join_lines(call->arena, wf_value_get(options, "path")),
        .job = masked(call, wf_step_cell(call->step)->name),
        .id = wf_next_artifact_id(wf_step_session(call->step), wf_step_cell(call->step)->number),
        .plain = wf_flag_at(options, "plain"),
        .overwrite = wf_flag_at(options, "overwrite"),
        .single = wfl_is_false(options, "archive"),
        .to = to,
        .shown_to = to ? masked(call, to) : NULL};
    request.glob.depth = WF_GLOB_DESCENDANTS;
    request.glob.follow_links = request.plain;
    request.glob.skip_hidden = wfl_is_false(options, "include-hidden-files");
    return request;
}

static int upload(wfl_call *call)
{
    AUTO_OUTLET wf_publish_target target = {0};
    WF_TRY(open_target(&target, call, "to"));
    wf_upload request = read_upload(call, target.objects.shown);
    wfl_pause(NULL);
    WF_TRY(wf_artifact_prepare(&request, call->arena, call->err));
    request.shown_name = masked(call, request.name);
    const char *withheld = request.to ? wf_step_why_not_published(call->step) : NULL;
    request.withheld = withheld != NULL;
    const wf_value *label;
    WF_TRY(wf_artifact_upload(&label, call->arena, artifacts_folder(call), &request, call->err));
    if (!label)
        return report_no_files(call, &request);
    if (request.to && !withheld)
        WF_TRY(send_artifact(call, &target, &request));
    report_upload(call, label, withheld);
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
    const wf_value *all = wf_stored_archive_list(call->arena, artifacts_folder(call));
    WF_EACH(entry, all) {
        if (ids ? has_id(ids, entry->value)
                : !pattern || wf_name_matches(pattern, wf_text_at(entry->value, "name")))
            wf_push(call->arena, chosen, entry->value);
    }
    if (ids && !wf_value_count(chosen))
        return wf_fail(call->err, WF_ENOTFOUND, "the run has no artifact with any of these ids");
    if (!wf_value_count(chosen) || wf_value_count(chosen) < wf_value_count(ids))
        wfl_warn(call, ids ? "some of these ids name no artifact"
                           : wf_format(call->arena, "no artifact matches '%s'", pattern ? pattern : "*"));
    return WF_OK;
}

/* The parcel that this run has kept back from the outlet under this name, or NULL. A rerun that
 * publishes may have taken one over from a run that did not. */
static const char *withheld_archive(const wfl_call *call, const wf_publish_target *target, const char *name)
{
    const char *path = wf_artifact_path(call->arena, artifacts_folder(call), name, target->objects.shown);
    if (wf_step_why_not_published(call->step))
        return wf_exists(path) ? path : NULL;
    WF_AUTO_FD int archive = -1;
    const wf_value *label = NULL;
    wf_error absent;
    return wf_stored_archive_open(&archive, &label, call->arena, path, &absent) == 0 &&
                   wf_flag_at(label, "withheld")
               ? path
               : NULL;
}

/* Adds the matching names, as keys: what has been published there, and what this run would have. */
static int match_published(wf_value *names, wfl_call *call, wf_publish_target *target)
{
    const char *pattern = wf_find(call->args[0], "pattern") ? wf_text_at(call->args[0], "pattern") : "*";
    const wf_value *own = wf_stored_archive_list(call->arena, artifacts_folder(call)), *published = NULL;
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

/* As `choose`. A label has a `path` only if this run has kept the artifact back. */
static int choose_published(wf_value *chosen, wfl_call *call, wf_publish_target *target)
{
    const char *name = wf_get_text(call->args[0], "name");
    wf_value *names = wf_map(call->arena);
    if (wf_find(call->args[0], "artifact-ids"))
        return wf_fail(call->err, WF_EINVAL,
                       "ids belong to a run, so 'artifact_ids' cannot be used with 'from'");
    WF_TRY(name ? wf_artifact_check_name(name, true, call->err) : match_published(names, call, target));
    if (name)
        wf_set(call->arena, names, name, NULL);
    WF_EACH(entry, names) {
        wf_value *label = wf_object(call->arena);
        wf_set_text(call->arena, label, "name", entry->key);
        wf_set_text(call->arena, label, "path", withheld_archive(call, target, entry->key));
        wf_push(call->arena, chosen, label);
    }
    return WF_OK;
}

static int take(wfl_call *call, wf_publish_target *target, const wf_value *label, const char *folder)
{
    wf_glob here = wf_step_glob(call->step);
    const char *name = wf_text_at(label, "name"), *stored_archive = wf_get_text(label, "path"),
               *from = target->objects.shown;
    wf_unpacking unpacking = {here.fs, here.stop, folder};
    if ((stored_archive ? wf_stored_archive_unpack(stored_archive, &unpacking, call->err)
                        : wf_published_take(target, name, &unpacking, call->err)) < 0)
        return wf_wrap(call->err, "artifact '%s'", name);
    const char *source = !from ? ""
                         : stored_archive
                             ? wf_format(call->arena, " from this run's local copy, not from %s,", from)
                             : wf_format(call->arena, " from %s", from);
    wfl_say(call, "downloaded '%s'%s to %s", name, source, wf_path_relative(call->arena, here.base, folder));
    return WF_OK;
}

static int download(wfl_call *call)
{
    wf_arena *arena = call->arena;
    const wf_value *options = call->args[0];
    const char *folder = wfl_resolve(call, wf_text_at(options, "path"));
    AUTO_OUTLET wf_publish_target target = {0};
    WF_TRY(open_target(&target, call, "from"));
    wfl_pause(NULL);
    wf_value *chosen = wf_array(arena), *names = wf_array(arena);
    WF_TRY(target.objects.kind ? choose_published(chosen, call, &target) : choose(chosen, call));
    bool in_place = wf_find(options, "name") || wf_flag_at(options, "merge-multiple") ||
                    (wf_flag_at(options, "lone-in-place") && wf_value_count(chosen) == 1);
    WF_EACH(entry, chosen) {
        const char *name = wf_text_at(entry->value, "name");
        WF_TRY(take(call, &target, entry->value, in_place ? folder : wf_path_join(arena, folder, name)));
        wf_push(arena, names, wf_value_get(entry->value, "name"));
    }
    call->results[0] = names;
    call->results[1] = wf_string(arena, folder);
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
/* clang-format on */

const wfl_primitive wfl_artifact_primitives[] = {
    {"upload", upload, WFL_METHOD, {{"options", WF_RECORD(UPLOAD), WF_REQUIRED}}},
    {"upload", upload, 0, {{"options", WF_RECORD(UPLOAD, {"plain", &wf_bool_schema}), WF_REQUIRED}}},
    {"download", download, WFL_METHOD, {{"options", WF_RECORD(DOWNLOAD)}}},
    {"download", download, 0, {{"options", WF_RECORD(DOWNLOAD, {"lone-in-place", &wf_bool_schema})}}},
    {0},
};
