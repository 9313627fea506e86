/* Gets the images that a build needs, before podman looks for them. */
#include "base/json.h"
#include "image/dockerfile.h"
#include "image/tar_copy.h"
#include "job/docker/image_filters.h"
#include "job/internal.h"

#include <unistd.h>

/* Says whether a build can take an image that the engine has. A stored one may have been pulled for another
 * platform than this machine's. */
static bool serves(wf_arena *arena, wf_job_run *job, const wf_value *image, const char *platform)
{
    wf_image_ledger *ledger = &job->docker.ledger;
    bool is_stored =
        wf_ledger_get(ledger, &ledger->names, wf_format(arena, "sha256:%s", wf_text_at(image, "Id")));
    return image && ((!platform && !is_stored) || wf_docker_image_suits(arena, image, platform));
}

/* Notes which image a reference means. One that means two, for two platforms, is left to podman. */
static void note_id(const wf_docker_build_spec *build, const char *reference, const wf_value *image)
{
    if (!build->ids)
        return;
    const char *id = wf_get_text(image, "Id");
    if (wf_find(build->ids, reference) && !wf_streq(wf_get_text(build->ids, reference), id))
        id = NULL;
    wf_set(build->arena, build->ids, wf_strdup(build->arena, reference),
           wf_string(build->arena, wf_strdup(build->arena, id)));
}

/* Gets one of a build's images, or else clears *is_complete. */
static int get_image(bool *is_complete, const wf_step_ref *caller, const wf_docker_build_spec *build,
                     const wf_value *wanted, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *text = wf_text_at(wanted, "reference");
    wf_docker_pull pull = {.platform = wf_get_text(wanted, "platform"),
                           .logins = build->logins,
                           .progress = wf_container_host_of_step(&arena, caller).images.messages};
    if (wf_image_name_parse(&pull.name, &arena, text, err) < 0) {
        *is_complete = false;
        return wf_arena_check(&arena, err);
    }
    const char *reference;
    const wf_value *image;
    WF_TRY(wf_docker_use_image(&reference, &arena, caller, text, pull.platform, err));
    WF_TRY(wf_docker_inspect_image(&image, &arena, caller, reference, err));
    if (!pull.name.registry || (image && !wf_streq(reference, pull.name.name))) /* it is an id */
        return WF_OK;
    if (build->pulls_anew || !serves(&arena, caller->job, image, pull.platform)) {
        WF_TRY(wf_docker_pull_image(&pull, &arena, caller, err));
        WF_TRY(wf_docker_inspect_image(&image, &arena, caller, reference, err));
    }
    if (pull.is_left_to_podman)
        *is_complete = false;
    else
        note_id(build, wf_find(wanted, "written") ? wf_text_at(wanted, "written") : text, image);
    return WF_OK;
}

static int is_older_than(bool *out, const wf_step_ref *caller, const char *version, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_docker_api_call call = {.method = "GET", .target = "/version", .stop = caller->stop};
    const wf_value *engine;
    WF_TRY(wf_job_docker_call(&engine, &arena, caller->job, &call, err));
    *out = strverscmp(wf_text_at(engine, "Version"), version) < 0;
    return WF_OK;
}

/* podman 4 takes a here-document's lines for instructions, and its error does not say so. */
static int warn_of_here_document(const wf_step_ref *caller, wf_span dockerfile, wf_error *err)
{
    if (!wf_dockerfile_has_here_document(dockerfile))
        return WF_OK;
    bool is_old;
    WF_TRY(is_older_than(&is_old, caller, "5.0", err));
    if (is_old)
        wf_job_warn_routinely(caller->job,
                              "a Dockerfile has a here-document (<<EOF), which podman 4 may not read. "
                              "Install podman 5, or build it with `docker buildx build`");
    return WF_OK;
}

int wf_docker_get_build_images(bool *is_complete, const wf_step_ref *caller,
                               const wf_docker_build_spec *build, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_build_spec spec = {.dockerfile = build->dockerfile,
                          .arguments = build->arguments,
                          .target = build->target,
                          .platform = build->platform};
    WF_TRY(warn_of_here_document(caller, build->dockerfile, err));
    bool has_all;
    const wf_value *images = wf_dockerfile_images(&has_all, &arena, &spec);
    WF_TRY(wf_arena_check(&arena, err));
    if (!has_all)
        WF_TRY(wf_docker_prepare_for_any_image(caller, err));
    WF_EACH(image, images)
        WF_TRY(get_image(&has_all, caller, build, image->value, err));
    if (is_complete)
        *is_complete = has_all;
    return WF_OK;
}

static const char *parameter_or_null(const wf_docker_request *request, const char *name)
{
    const char *value = wf_docker_request_parameter(request, name);
    return *value ? value : NULL;
}

static int read_settings(wf_docker_build_spec *build, wf_docker_request *request, wf_error *err)
{
    const char *arguments = parameter_or_null(request, "buildargs");
    if (arguments &&
        wf_json_parse(&build->arguments, request->arena, wf_span_of(arguments), WF_JSON_EXACT_KEYS, err) < 0)
        return wf_fail(err, WF_EINVAL, "the build's arguments are not JSON");
    build->target = parameter_or_null(request, "target");
    build->platform = parameter_or_null(request, "platform");
    build->pulls_anew = wf_docker_request_flag(request, "pull");
    return wf_docker_request_logins(&build->logins, request, "x-registry-config", err);
}

static void spell_tags(wf_docker_request *request)
{
    wf_arena *arena = request->arena;
    wf_value *tags = wf_array(arena);
    WF_EACH(tag, wf_value_get(request->query, "t"))
        wf_push(arena, tags, wf_string(arena, wf_docker_full_name(arena, wf_value_text(tag->value))));
    wf_docker_request_set_all(request, "t", tags);
}

/* Has podman take each image by its id. Given a name, it asks the registry in a build for a platform, and
 * from version 5 on in any with several stages. It would then take the registry's image even over the job's
 * own. */
static int pin_images(wf_docker_request *request, const wf_value *ids, wf_error *err)
{
    wf_arena *arena = request->arena;
    wf_step_ref caller = wf_docker_request_caller(request);
    wf_value *as_json = wf_map(arena);
    wf_value *as_words = wf_array(arena);
    WF_EACH(entry, ids) {
        if (!wf_value_length(entry->value))
            continue;
        const char *id = wf_format(arena, "sha256:%s", wf_value_text(entry->value));
        wf_value *context = wf_map(arena);
        wf_set(arena, context, "IsImage", wf_bool(true));
        wf_set_text(arena, context, "Value", id);
        wf_set(arena, as_json, entry->key, context);
        wf_push(arena, as_words, wf_string(arena, wf_format(arena, "%s=image:%s", entry->key, id)));
    }
    bool takes_json;
    WF_TRY(is_older_than(&takes_json, &caller, "5.6", err));
    if (takes_json)
        wf_docker_request_set(request, "additionalbuildcontexts", wf_json_text(arena, as_json, 0));
    else
        wf_docker_request_set_all(request, "additionalbuildcontexts", as_words);
    return wf_arena_check(arena, err);
}

/* Replaces the request's body by a copy whose files are root's, as COPY makes them anyway. With one id,
 * podman cannot unpack anyone else's. */
static int give_context_to_root(const wf_docker_request *request, int context, wf_error *err)
{
    WF_AUTO_FD int copy = -1;
    WF_TRY(wf_open_nameless_file(&copy, request->job->docker.folder, err));
    if (wf_tar_copy_as_root(context, copy, NULL, request->stop, err) < 0)
        return wf_wrap(err, "cannot read the build's context");
    if (dup3(copy, context, O_CLOEXEC) < 0)
        return wf_fail_errno(err, "replace the build's context");
    return WF_OK;
}

int wf_docker_filter_build(wf_docker_request *request, wf_error *err)
{
    wf_step_ref caller = wf_docker_request_caller(request);
    wf_docker_build_spec build = {.arena = request->arena, .ids = wf_map(request->arena)};
    WF_TRY(read_settings(&build, request, err));
    WF_EACH(tag, wf_value_get(request->query, "t"))
        WF_TRY(wf_docker_adopt_loaded(&caller, wf_value_text(tag->value), err));
    spell_tags(request);
    int context;
    WF_TRY(wf_docker_request_body(&context, request, err));
    if (!request->job->docker.has_many_ids)
        WF_TRY(give_context_to_root(request, context, err));
    const char *path = parameter_or_null(request, "dockerfile");
    if (wf_build_context_read(&build.dockerfile, request->arena, context, path ? path : "Dockerfile",
                              request->stop, err) < 0)
        return wf_docker_prepare_for_any_image(&caller, err);
    bool is_complete;
    WF_TRY(wf_docker_get_build_images(&is_complete, &caller, &build, err));
    if (!is_complete && build.pulls_anew) /* podman refuses to pull an id */
        return WF_OK;
    wf_docker_request_set(request, "pull", NULL);
    return pin_images(request, build.ids, err);
}
