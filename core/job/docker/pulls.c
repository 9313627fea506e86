/* Pulls an image for a job. wfrun does that itself, so that its store holds only what registries gave it. */
#include "job/docker/image_filters.h"
#include "job/internal.h"

/* Where the messages of a pull go. */
typedef struct listeners {
    wf_job_run *job;
    const wf_message_sink *progress;
} listeners;

static void pass_message(void *user, bool warning, const char *line)
{
    const listeners *to = user;
    if (warning)
        wf_job_warn(to->job, "%s", line);
    else
        wf_say(to->progress, false, "%s", line);
}

/* A warning goes to the summary and not to the log, so the job does not learn of the user's logins. */
static void hint_at_login(wf_arena *arena, wf_job_run *job, const wf_images *images,
                          const wf_image_name *name)
{
    const char *file = wf_credentials_docker_file(arena, images, name);
    if (!file)
        return;
    WF_AUTO_BUF wf_buf grant = {0};
    wf_shell_quote(&grant, file);
    wf_job_warn(job,
                "the pull of %s may have failed because the sandbox hides your login to %s. With --share %s "
                "every step and action could read all your logins; prefer --secret and `docker login`",
                name->name, name->registry, wf_buf_text(&grant));
}

static int get_image(wf_image *out, wf_arena *arena, const wf_step_ref *caller, const wf_docker_pull *pull,
                     wf_pull_policy policy, wf_error *err)
{
    wf_credentials login;
    WF_TRY(wf_credentials_pick(&login, arena, pull->logins, &pull->name, err));
    if (wf_docker_is_placeholder(caller->job, login.password))
        login = (wf_credentials){0};
    wf_net net = wf_docker_guarded_net(caller->job);
    listeners to = {.job = caller->job, .progress = &pull->progress};
    wf_images images = wf_container_host_of_step(arena, caller).images;
    images.net = &net;
    images.messages = (wf_message_sink){.say = pass_message, .user = &to};
    bool is_refused = false;
    wf_image_options options = {.reference = pull->name.name,
                                .platform = pull->platform,
                                .username = login.username,
                                .password = login.password,
                                .identity_token = login.identity_token,
                                .pull = policy,
                                .is_for_job = true,
                                .is_refused = &is_refused};
    int status = wf_image_get(out, arena, &images, &options, err);
    if (is_refused && !login.username && !login.identity_token)
        hint_at_login(arena, caller->job, &images, &pull->name);
    return status;
}

/* Sees to it that a name leads to a stored image in spite of podman's own entries, which come first: an image
 * of the job's that has the name, and the copy of the stored one's entry that `docker tag` has made. */
static int reclaim_name(wf_arena *arena, const wf_step_ref *caller, const char *name, const char *digits,
                        wf_error *err)
{
    const wf_value *image;
    WF_TRY(wf_docker_inspect_image(&image, arena, caller, name, err));
    if (image && !wf_streq(wf_text_at(image, "Id"), digits))
        WF_TRY(wf_docker_untag(caller, wf_text_at(image, "Id"), name, err));
    WF_TRY(wf_docker_inspect_image(&image, arena, caller, digits, err));
    WF_EACH(tag, wf_value_get(image, "RepoTags")) {
        if (wf_streq(wf_value_text(tag->value), name))
            return WF_OK;
    }
    return wf_docker_tag(caller, digits, name, err);
}

static int pull_into_store(wf_docker_pull *pull, wf_arena *arena, const wf_step_ref *caller,
                           wf_pull_policy policy, wf_error *err)
{
    wf_image image = {.hold = -1};
    int status = get_image(&image, arena, caller, pull, policy, err);
    if (status == WF_OK)
        status = wf_docker_lend_to_step(caller, &image, pull->name.name, err);
    wf_close(&image.hold);
    WF_TRY(status);
    pull->is_new = image.is_new;
    pull->digest = image.digest;
    if (pull->name.pinned)
        return WF_OK;
    return reclaim_name(arena, caller, pull->name.name, wf_digest_hex(image.id), err);
}

/* Gives a name back to the image whose push under that name was held. */
static int pull_held_push(wf_docker_pull *pull, wf_arena *arena, const wf_step_ref *caller, const char *id,
                          wf_error *err)
{
    const wf_value *image;
    WF_TRY(wf_docker_inspect_image(&image, arena, caller, id, err));
    if (!image)
        return wf_fail(err, WF_ENOTFOUND,
                       "cannot pull %s: its push was held, and the job has pruned the image",
                       pull->name.name);
    pull->digest = wf_get_text(image, "Digest");
    if (pull->name.pinned)
        return WF_OK;
    return wf_docker_tag(caller, id, pull->name.name, err);
}

/* Takes the stored image for a registry on the loopback that wfrun may not ask, or else leaves the pull to
 * podman. */
static int pull_without_registry(wf_docker_pull *pull, wf_arena *arena, const wf_step_ref *caller,
                                 wf_error *err)
{
    int status = pull_into_store(pull, arena, caller, WF_PULL_NEVER, err);
    pull->is_left_to_podman = status == WF_ENOTFOUND;
    if (pull->is_left_to_podman)
        return WF_OK;
    if (status == WF_OK && !caller->job->config->net.offline && !pull->name.pinned)
        wf_job_warn(caller->job,
                    "cannot pull %s: nothing listens at %s in the job, and your loopback is out of its reach "
                    "without --host-port; using the stored copy",
                    pull->name.name, pull->name.registry);
    return status;
}

int wf_docker_pull_image(wf_docker_pull *pull, wf_arena *arena, const wf_step_ref *caller, wf_error *err)
{
    wf_image_ledger *ledger = &caller->job->docker.ledger;
    WF_TRY(wf_docker_adopt_loaded(caller, pull->name.name, err));
    const char *pushed = wf_ledger_get(ledger, &ledger->pushed, pull->name.name);
    if (pushed && *pushed)
        return pull_held_push(pull, arena, caller, pushed, err);

    bool is_offline = caller->job->config->net.offline;
    wf_registry_place place = wf_docker_registry_place(caller, pull->name.registry);
    pull->is_left_to_podman = place == WF_REGISTRY_IN_JOB || (pushed && is_offline);
    if (pull->is_left_to_podman)
        return WF_OK;
    if (place == WF_REGISTRY_NOWHERE || (place == WF_REGISTRY_GRANTED && is_offline))
        return pull_without_registry(pull, arena, caller, err);
    wf_docker_warn_of_held_push(caller->job, pull->name.name);
    return pull_into_store(pull, arena, caller, is_offline ? WF_PULL_MISSING : WF_PULL_ALWAYS, err);
}

static void answer_progress(void *request, bool warning, const char *line)
{
    (void)warning;
    wf_docker_request_status(request, "%s", line);
}

/* Gives the reference of a request's `fromImage` and `tag`. The latter may be a digest, and wins. */
static const char *asked_reference(const wf_docker_request *request)
{
    const char *image = wf_docker_request_parameter(request, "fromImage");
    const char *tag = wf_docker_request_parameter(request, "tag");
    if (!*tag)
        return image;
    const char *last = wf_path_name(image);
    int length = (int)(last - image) + (int)strcspn(last, ":@");
    return wf_format(request->arena, "%.*s%c%s", length, image, strchr(tag, ':') ? '@' : ':', tag);
}

int wf_docker_filter_pull(wf_docker_request *request, wf_error *err)
{
    wf_arena *arena = request->arena;
    wf_step_ref caller = wf_docker_request_caller(request);
    const char *platform = wf_docker_request_parameter(request, "platform");
    wf_docker_pull pull = {.platform = *platform ? platform : NULL,
                           .progress = {.say = answer_progress, .user = request}};
    WF_TRY(wf_image_name_parse(&pull.name, arena, asked_reference(request), err));
    if (!pull.name.registry)
        return wf_fail(err, WF_EINVAL, "cannot pull %s, which is an image's id and no name", pull.name.name);
    const wf_value *login;
    WF_TRY(wf_docker_request_logins(&login, request, "x-registry-auth", err));
    wf_value *logins = wf_map(arena);
    wf_set(arena, logins, pull.name.registry, login);
    pull.logins = logins;
    WF_TRY(wf_docker_pull_image(&pull, arena, &caller, err));
    if (pull.is_left_to_podman)
        return WF_OK;
    if (pull.digest)
        wf_docker_request_status(request, "Digest: %s", pull.digest);
    wf_docker_request_status(request, "Status: %s for %s",
                             pull.is_new ? "Downloaded newer image" : "Image is up to date", pull.name.name);
    return WF_OK;
}
