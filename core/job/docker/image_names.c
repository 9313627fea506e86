/* What an image's name means in a job's engine.
 *
 * For Docker, `app` is docker.io/library/app. podman takes any image whose name ends in /app, also where the
 * name is to be given to another image. So it gets every name in full. */
#include "job/docker/image_filters.h"
#include "job/internal.h"
#include "net/url.h"

#define LIBPOD_IMAGES WF_LIBPOD "/images/"

static bool is_hexadecimal(const char *text)
{
    return *text && !text[strspn(text, "0123456789abcdef")];
}

/* Gives the digits of a text that can only be an id or the start of one, or else NULL. */
static const char *id_digits(const char *text)
{
    if (wf_starts_with(text, "sha256:") && is_hexadecimal(wf_digest_hex(text)))
        return wf_digest_hex(text);
    return wf_is_engine_id(text) ? text : NULL;
}

const char *wf_docker_full_name(wf_arena *arena, const char *text)
{
    wf_image_name name;
    wf_error ignored;
    if (id_digits(text) || wf_image_name_parse(&name, arena, text, &ignored) < 0)
        return text;
    return name.name;
}

int wf_docker_inspect_image(const wf_value **out, wf_arena *arena, const wf_step_ref *caller,
                            const char *reference, wf_error *err)
{
    const char *target = wf_format(arena, LIBPOD_IMAGES "%s/json", wf_url_escape(arena, reference, ""));
    wf_docker_api_call call = {.method = "GET", .target = target, .stop = caller->stop};
    int status = wf_job_docker_call(out, arena, caller->job, &call, err);
    if (status == WF_ENOTFOUND) {
        *out = NULL;
        return WF_OK;
    }
    WF_TRY(status);
    if (!wf_is_engine_id(wf_text_at(*out, "Id")))
        return wf_fail(err, WF_EINVAL, "podman gave no id for the image %s", reference);
    return WF_OK;
}

bool wf_docker_image_suits(wf_arena *arena, const wf_value *image, const char *platform)
{
    const char *own = wf_platform_name(arena, wf_text_at(image, "Os"), wf_text_at(image, "Architecture"), "");
    const char *wanted;
    wf_error ignored;
    /* podman does not tell the variant. */
    return wf_platform_parse(&wanted, arena, platform, &ignored) == 0 && wf_platform_serves(wanted, own);
}

static int change_tag(const wf_step_ref *caller, const char *verb, const char *id, const char *name,
                      wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *target = wf_format(&arena, LIBPOD_IMAGES "%s/%s", id, verb);
    const char *colon = name ? strrchr(name, ':') : NULL;
    if (colon)
        target = wf_format(&arena, "%s?repo=%s&tag=%s", target,
                           wf_url_escape(&arena, wf_strndup(&arena, name, (size_t)(colon - name)), ""),
                           wf_url_escape(&arena, colon + 1, ""));
    WF_TRY(wf_arena_check(&arena, err));
    wf_docker_api_call call = {.method = "POST", .target = target, .stop = caller->stop};
    return wf_job_docker_call(NULL, &arena, caller->job, &call, err);
}

int wf_docker_tag(const wf_step_ref *caller, const char *id, const char *name, wf_error *err)
{
    return change_tag(caller, "tag", id, name, err);
}

int wf_docker_untag(const wf_step_ref *caller, const char *id, const char *name, wf_error *err)
{
    return change_tag(caller, "untag", id, name, err);
}

/* podman loads an archive's `app` as localhost/app. */
int wf_docker_adopt_loaded(const wf_step_ref *caller, const char *text, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *name = wf_docker_full_name(&arena, text);
    const char *rest = wf_path_within(WF_DOCKER_HUB "/library", name);
    if (!rest)
        rest = wf_path_within(WF_DOCKER_HUB, name);
    if (!rest || strchr(rest, '@') || !caller->job->docker.ledger.has_loaded)
        return WF_OK;
    const char *loaded = wf_format(&arena, "localhost/%s", rest);
    const wf_value *image;
    WF_TRY(wf_docker_inspect_image(&image, &arena, caller, loaded, err));
    if (!image)
        return WF_OK;
    WF_TRY(wf_docker_tag(caller, wf_text_at(image, "Id"), name, err));
    if (wf_docker_untag(caller, wf_text_at(image, "Id"), loaded, err) < 0)
        return wf_stop_fail(caller->stop, err); /* another request was quicker */
    return WF_OK;
}

int wf_docker_use_image(const char **out, wf_arena *arena, const wf_step_ref *caller, const char *text,
                        const char *platform, wf_error *err)
{
    wf_image_name name;
    wf_error ignored;
    *out = text;
    if (id_digits(text))
        return wf_docker_lend_by_digits(caller, id_digits(text), err);
    if (wf_image_name_parse(&name, arena, text, &ignored) < 0)
        return WF_OK;
    WF_TRY(wf_docker_adopt_loaded(caller, text, err));
    WF_TRY(wf_docker_lend_stored(caller, name.name, platform, err));
    if (is_hexadecimal(text)) { /* the start of an id, unless an image has that name */
        const wf_value *named;
        WF_TRY(wf_docker_inspect_image(&named, arena, caller, name.name, err));
        if (!named)
            return wf_docker_lend_by_digits(caller, text, err);
    }
    *out = name.name;
    return WF_OK;
}
