/* The filters that only spell images' names in full and lend the images, and what all image filters share. */
#include "job/docker/image_filters.h"

#include "job/internal.h"

wf_step_ref wf_docker_request_caller(const wf_docker_request *request)
{
    return (wf_step_ref){.job = request->job, .stop = request->stop};
}

void wf_docker_request_set_all(wf_docker_request *request, const char *name, const wf_value *values)
{
    wf_value *query = wf_object_clone(request->arena, request->query);
    wf_set(request->arena, query, name, values);
    request->query = query;
}

void wf_docker_request_set(wf_docker_request *request, const char *name, const char *value)
{
    wf_value *values = wf_array(request->arena);
    if (value)
        wf_push(request->arena, values, wf_string(request->arena, value));
    wf_docker_request_set_all(request, name, values);
}

bool wf_docker_request_flag(const wf_docker_request *request, const char *name)
{
    const char *value =
        wf_lower_ascii(request->arena, wf_span_of(wf_docker_request_parameter(request, name)));
    return *value && !wf_word_in(value, "0 no false none");
}

void wf_docker_request_status(wf_docker_request *request, const char *format, ...)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *line = wf_map(&arena);
    va_list args;
    va_start(args, format);
    wf_set_text(&arena, line, "status", wf_vformat(&arena, format, args));
    va_end(args);
    wf_docker_request_answer(request, line);
}

/* podman 4 would run an image of another platform. A client that hears of none pulls the right one. */
static int check_platform(wf_docker_request *request, const char *reference, const char *platform,
                          wf_error *err)
{
    wf_step_ref caller = wf_docker_request_caller(request);
    const wf_value *image;
    WF_TRY(wf_docker_inspect_image(&image, request->arena, &caller, reference, err));
    if (image && !wf_docker_image_suits(request->arena, image, platform))
        return wf_fail(err, WF_ENOTFOUND, "No such image: %s for the platform %s", reference, platform);
    return WF_OK;
}

int wf_docker_filter_container_image(wf_docker_request *request, wf_error *err)
{
    wf_step_ref caller = wf_docker_request_caller(request);
    const char *platform = wf_docker_request_parameter(request, "platform");
    wf_value *body;
    WF_TRY(wf_docker_request_json(&body, request, err));
    WF_EACH(field, body) {
        const char *image;
        if (!field->key || !wf_equal_folded(field->key, "Image") || wf_kind_of(field->value) != WF_STRING)
            continue;
        WF_TRY(wf_docker_use_image(&image, request->arena, &caller, wf_value_text(field->value),
                                   *platform ? platform : NULL, err));
        if (*platform)
            WF_TRY(check_platform(request, image, platform, err));
        wf_set_text(request->arena, body, field->key, image);
    }
    return WF_OK;
}

/* Spells in full the name that `repo` and `tag` give an image. */
static int spell_new_name(wf_docker_request *request, wf_error *err)
{
    wf_step_ref caller = wf_docker_request_caller(request);
    const char *text = wf_docker_request_parameter(request, "repo");
    const char *tag = wf_docker_request_parameter(request, "tag");
    if (!*text)
        return WF_OK;
    if (*tag)
        text = wf_format(request->arena, "%s:%s", text, tag);
    wf_image_name name;
    WF_TRY(wf_image_name_parse(&name, request->arena, text, err));
    if (!name.registry || name.pinned)
        return wf_fail(err, WF_EINVAL, "an image cannot be given the name %s, which has a digest", text);
    bool is_import = wf_find(request->query, "fromSrc") != NULL; /* there podman reads no `tag` */
    wf_docker_request_set(request, "repo",
                          is_import ? name.name
                                    : wf_format(request->arena, "%s/%s", name.registry, name.repository));
    wf_docker_request_set(request, "tag", is_import ? NULL : name.version);
    return wf_docker_adopt_loaded(&caller, name.name, err);
}

/* podman 4 needs a body, which Docker's client leaves out. */
int wf_docker_filter_commit(wf_docker_request *request, wf_error *err)
{
    wf_value *body;
    WF_TRY(wf_docker_request_json(&body, request, err));
    return spell_new_name(request, err);
}

int wf_docker_filter_save(wf_docker_request *request, wf_error *err)
{
    wf_step_ref caller = wf_docker_request_caller(request);
    wf_value *names = wf_array(request->arena);
    WF_EACH(text, wf_value_get(request->query, "names")) {
        const char *name;
        WF_TRY(wf_docker_use_image(&name, request->arena, &caller, wf_value_text(text->value), NULL, err));
        WF_TRY(wf_docker_check_saving(&caller, name, err));
        wf_push(request->arena, names, wf_string(request->arena, name));
    }
    wf_docker_request_set_all(request, "names", names);
    return WF_OK;
}

int wf_docker_filter_load(wf_docker_request *request, wf_error *err)
{
    (void)err;
    request->job->docker.ledger.has_loaded = true;
    return WF_OK;
}

/* podman 4 keeps only the last tag that a stored image gets by its name, but all that it gets by its id. */
static int filter_tag(wf_docker_request *request, const char *reference, wf_error *err)
{
    wf_step_ref caller = wf_docker_request_caller(request);
    const wf_value *image;
    WF_TRY(wf_docker_inspect_image(&image, request->arena, &caller, reference, err));
    if (!image)
        return wf_fail(err, WF_ENOTFOUND, "No such image: %s", reference);
    request->path = wf_format(request->arena, "/images/%s/tag", wf_text_at(image, "Id"));
    return spell_new_name(request, err);
}

int wf_docker_filter_named_image(wf_docker_request *request, wf_error *err)
{
    const char *rest = request->path + strlen("/images/");
    wf_step_ref caller = wf_docker_request_caller(request);
    const char *reference;
    if (wf_streq(request->method, "DELETE")) {
        WF_TRY(wf_docker_use_image(&reference, request->arena, &caller, rest, NULL, err));
        return wf_docker_filter_removal(request, reference, err);
    }
    const char *verb = wf_path_name(rest);
    if (verb == rest)
        return WF_OK;
    const char *text = wf_strndup(request->arena, rest, (size_t)(verb - rest) - 1);
    bool is_post = wf_streq(request->method, "POST");
    if (is_post && wf_streq(verb, "push"))
        return wf_docker_filter_push(request, text, err);
    WF_TRY(wf_docker_use_image(&reference, request->arena, &caller, text, NULL, err));
    if (is_post && wf_streq(verb, "tag"))
        return filter_tag(request, reference, err);
    if (wf_streq(verb, "get"))
        WF_TRY(wf_docker_check_saving(&caller, reference, err));
    request->path = wf_format(request->arena, "/images/%s/%s", reference, verb);
    return WF_OK;
}

int wf_docker_filter_pull_or_import(wf_docker_request *request, wf_error *err)
{
    if (*wf_docker_request_parameter(request, "fromImage"))
        return wf_docker_filter_pull(request, err);
    return spell_new_name(request, err);
}

/* podman's own API has too many ways to name an image to follow each. */
int wf_docker_filter_libpod(wf_docker_request *request, wf_error *err)
{
    wf_step_ref caller = wf_docker_request_caller(request);
    if (wf_starts_with(request->path, "/libpod/images/") ||
        wf_word_in(request->path, "/libpod/build /libpod/containers/create /libpod/play/kube"))
        return wf_docker_prepare_for_any_image(&caller, err);
    return WF_OK;
}
