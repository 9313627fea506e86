/* Holds a job's pushes of images, as those to GitHub are held. */
#include "job/docker/image_filters.h"
#include "job/internal.h"
#include "store/journal.h"

#define KIND "image"

/* Lists the full names that the engine has in a repository, as keys. */
static int list_tags(wf_value *names, wf_docker_request *request, const wf_image_name *repository,
                     wf_error *err)
{
    const wf_value *images;
    wf_docker_api_call call = {.method = "GET", .target = "/images/json", .stop = request->stop};
    WF_TRY(wf_job_docker_call(&images, request->arena, request->job, &call, err));
    const char *stem = wf_format(request->arena, "%s/%s:", repository->registry, repository->repository);
    WF_EACH(image, images) {
        WF_EACH(tag, wf_value_get(image->value, "RepoTags")) {
            const char *name = wf_docker_full_name(request->arena, wf_value_text(tag->value));
            if (wf_starts_with(name, stem))
                wf_set(request->arena, names, name, NULL);
        }
    }
    return WF_OK;
}

static void answer_pushed(wf_docker_request *request, const char *tag, const char *digest)
{
    wf_value *result = wf_map(request->arena);
    wf_set_text(request->arena, result, "Tag", tag);
    wf_set_text(request->arena, result, "Digest", digest);
    wf_set_number(request->arena, result, "Size", 0);
    wf_value *line = wf_map(request->arena);
    wf_set(request->arena, line, "aux", result);
    wf_docker_request_status(request, "%s: digest: %s size: 0", tag, digest);
    wf_docker_request_answer(request, line);
}

/* Lists a held push with the run. `id` may be NULL. */
static void list_held(wf_arena *arena, const wf_step_ref *caller, const char *name, const char *id,
                      const char *reason)
{
    wf_value *details = wf_map(arena);
    wf_set_text(arena, details, "name", name);
    wf_set_text(arena, details, "id", id);
    wf_github_store_write(caller->job,
                          (wf_github_write){.kind = KIND,
                                            .description = wf_format(arena, "push the image %s", name),
                                            .details = details,
                                            .reason = reason});
    wf_log_line(&caller->job->log, caller->step, "The push of %s was held: %s", name,
                reason ? reason : "--publish sends it");
}

static int hold(wf_docker_request *request, const char *name, const char *reason, wf_error *err)
{
    wf_arena *arena = request->arena;
    wf_step_ref caller = wf_docker_request_caller(request);
    wf_image_ledger *ledger = &caller.job->docker.ledger;
    const wf_value *image;
    WF_TRY(wf_docker_inspect_image(&image, arena, &caller, name, err));
    if (!image)
        return wf_fail(err, WF_ENOTFOUND, "An image does not exist locally with the tag: %s", name);
    const char *id = wf_text_at(image, "Id");
    const char *digest = wf_text_at(image, "Digest");
    const char *colon = strrchr(name, ':');
    WF_TRY(wf_ledger_set(ledger, &ledger->pushed, name, id, err));
    WF_TRY(wf_ledger_set(ledger, &ledger->pushed, id, id, err));
    WF_TRY(wf_ledger_set(ledger, &ledger->pushed,
                         wf_format(arena, "%.*s@%s", (int)(colon - name), name, digest), id, err));
    list_held(arena, &caller, name, wf_format(arena, "sha256:%s", id), reason);
    answer_pushed(request, colon + 1, digest);
    return WF_OK;
}

/* Finds whether a push to a registry outside is sent. If it is not in spite of --publish, *reason says why.
 */
static int find_if_sent(bool *out, const char **reason, const wf_docker_request *request, wf_error *err)
{
    const wf_run_config *config = request->job->config;
    const wf_value *login;
    WF_TRY(wf_docker_request_logins(&login, request, "x-registry-auth", err));
    if (config->publish && config->net.offline)
        *reason = "the run is --offline";
    else if (config->publish && wf_docker_is_placeholder(request->job, wf_get_text(login, "password")))
        *reason = "no --secret GITHUB_TOKEN was given";
    *out = config->publish && !*reason;
    return WF_OK;
}

int wf_docker_filter_push(wf_docker_request *request, const char *text, wf_error *err)
{
    wf_arena *arena = request->arena;
    wf_step_ref caller = wf_docker_request_caller(request);
    wf_image_ledger *ledger = &caller.job->docker.ledger;
    const char *tag = wf_docker_request_parameter(request, "tag");
    if (*tag)
        text = wf_format(arena, "%s:%s", text, tag);
    wf_image_name name;
    WF_TRY(wf_image_name_parse(&name, arena, text, err));
    if (!name.registry || name.pinned)
        return wf_fail(err, WF_EINVAL, "cannot push %s: it must be a name with a tag", text);
    wf_value *names = wf_map(arena);
    if (strchr(wf_path_name(text), ':'))
        wf_set(arena, names, name.name, NULL);
    else
        WF_TRY(list_tags(names, request, &name, err));
    if (!wf_value_count(names))
        wf_set(arena, names, name.name, NULL);

    bool is_sent = true;
    const char *reason = NULL;
    if (wf_docker_registry_place(&caller, name.registry) == WF_REGISTRY_OUTSIDE)
        WF_TRY(find_if_sent(&is_sent, &reason, request, err));
    wf_warm_note_effect(caller.job->warm, "it pushes an image");
    WF_EACH(each, names) {
        const char *full;
        WF_TRY(wf_docker_use_image(&full, arena, &caller, each->key, NULL, err));
        if (is_sent) {
            WF_TRY(wf_docker_check_saving(&caller, full, err));
            WF_TRY(wf_ledger_set(ledger, &ledger->pushed, full, "", err));
        } else {
            WF_TRY(hold(request, full, reason, err));
        }
    }
    if (wf_value_count(names) == 1)
        WF_TRY(wf_image_name_parse(&name, arena, wf_entries(names)->key, err));
    else if (is_sent) /* podman would push only `latest` */
        return wf_fail(err, WF_EINVAL, "podman cannot push all the tags of %s at once; push each by itself",
                       text);
    request->path = wf_format(arena, "/images/%s/%s/push", name.registry, name.repository);
    wf_docker_request_set(request, "tag", name.version);
    wf_docker_request_set(request, "destination", NULL);
    return WF_OK;
}

/* Lists the full names in the action's `tags`, as keys. Sets *goes_out unless all are on the job's loopback.
 */
static const wf_value *read_tags(bool *goes_out, wf_step_run *run, const wf_step_ref *caller)
{
    wf_value *names = wf_map(&run->arena);
    *goes_out = false;
    for (wf_span lines = wf_span_of(wf_text_at(run->inputs, "tags")), line, tag;
         wf_split(&lines, '\n', &line);) {
        while (wf_split(&line, ',', &tag)) {
            tag = wf_trim(tag);
            if (!tag.len)
                continue;
            const char *text = wf_strndup(&run->arena, tag.ptr, tag.len);
            wf_image_name name;
            wf_error later; /* buildx reports it */
            bool is_name = wf_image_name_parse(&name, &run->arena, text, &later) == 0 && name.registry;
            if (!is_name || wf_docker_registry_place(caller, name.registry) == WF_REGISTRY_OUTSIDE)
                *goes_out = true;
            wf_set(&run->arena, names, is_name ? name.name : text, NULL);
        }
    }
    return names;
}

void wf_docker_hold_action_push(wf_step_run *run)
{
    const wf_run_config *config = run->job->config;
    wf_span push = wf_trim(wf_span_of(wf_text_at(run->inputs, "push")));
    if (run->stage != WF_MAIN || !wf_job_docker_applies(run->job) ||
        (config->publish && !config->net.offline) ||
        !wf_starts_with(wf_lower_ascii(&run->arena, wf_span_of(run->step->uses)),
                        "docker/build-push-action@") ||
        !wf_streq(wf_lower_ascii(&run->arena, push), "true"))
        return;
    wf_step_ref caller = {.job = run->job, .step = run->number, .stop = run->stop};
    bool goes_out;
    const wf_value *names = read_tags(&goes_out, run, &caller);
    if (!goes_out)
        return;
    wf_set_text(&run->arena, run->inputs, "push", "false");
    wf_warm_note_effect(run->job->warm, "it pushes an image");
    WF_EACH(name, names)
        list_held(&run->arena, &caller, name->key, NULL, config->publish ? "the run is --offline" : NULL);
}

/* The search for a held push among the run's events. */
typedef struct push_search {
    const char *name;
    bool is_found;
} push_search;

static void check_event(const wf_value *event, void *user)
{
    push_search *search = user;
    if (wf_streq(wf_get_text(event, "type"), "github.write") && wf_streq(wf_get_text(event, "kind"), KIND) &&
        wf_streq(wf_value_text(wf_dig(event, "details.name")), search->name))
        search->is_found = true;
}

void wf_docker_warn_of_held_push(wf_job_run *job, const char *name)
{
    wf_journal_reader journal = WF_NO_JOURNAL;
    push_search search = {.name = name};
    wf_error ignored;
    if (wf_journal_open(&journal, job->config->record.folder, &ignored) == 0 &&
        wf_journal_read(&journal, check_event, &search, &ignored) == 0 && search.is_found)
        wf_job_warn(job, "another job's push of %s was held, so this job does not get that job's image",
                    name);
    wf_journal_close(&journal);
}
