/* Lends stored images to a job's engine, and notes which the job has used. */
#include "image/podman_store.h"
#include "job/docker/image_filters.h"
#include "job/internal.h"

const char *wf_ledger_get(wf_image_ledger *ledger, wf_value *const *table, const char *key)
{
    pthread_mutex_lock(&ledger->lock);
    const char *value = wf_get_text(*table, key);
    pthread_mutex_unlock(&ledger->lock);
    return value;
}

int wf_ledger_set(wf_image_ledger *ledger, wf_value **table, const char *key, const char *value,
                  wf_error *err)
{
    wf_arena *arena = &ledger->arena;
    pthread_mutex_lock(&ledger->lock);
    if (!*table)
        *table = wf_map(arena);
    if (!wf_streq(wf_get_text(*table, key), value))
        wf_set_text(arena, *table, wf_strdup(arena, key), wf_strdup(arena, value));
    int status = wf_arena_check(arena, err);
    pthread_mutex_unlock(&ledger->lock);
    return status;
}

static void note_input(wf_arena *arena, wf_job_run *job, const wf_image *image, const char *reference)
{
    const char *input = wf_format(arena, "%s %s", wf_runtime_name(WF_BUILTIN), reference);
    if (image->is_stale)
        wf_warm_forbid_reuse(job->warm, "a registry was unreachable");
    else if (wf_holds_secret(job->masker, wf_span_of(reference)))
        wf_warm_forbid_reuse(job->warm, "the name of its image holds a secret");
    else
        wf_warm_note(job->warm, WF_INPUT_IMAGE, input, image->id);
}

int wf_docker_lend_image(const wf_step_ref *caller, const wf_image *image, const char *reference,
                         wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_job_run *job = caller->job;
    wf_image_ledger *ledger = &job->docker.ledger;
    wf_container_host host = wf_container_host_of_step(&arena, caller);
    wf_image_name name;
    WF_TRY(wf_image_name_parse(&name, &arena, reference, err));
    WF_TRY(
        wf_podman_store_lend(job->docker.images, &host.images, image, name.registry ? name.name : NULL, err));
    note_input(&arena, job, image, reference);
    WF_TRY(wf_ledger_set(ledger, &ledger->names, image->id, image->id, err));
    return wf_ledger_set(ledger, &ledger->names, name.name, image->id, err);
}

int wf_docker_lend_to_step(const wf_step_ref *caller, const wf_image *image, const char *reference,
                           wf_error *err)
{
    wf_image_ledger *ledger = &caller->job->docker.ledger;
    bool is_known = wf_streq(wf_ledger_get(ledger, &ledger->names, reference), image->id);
    WF_TRY(wf_docker_lend_image(caller, image, reference, err));
    if (is_known)
        return WF_OK;
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *event = wf_job_event(&arena, caller->job, "container");
    wf_set_text(&arena, event, "role", "step");
    wf_set_text(&arena, event, "image", reference);
    wf_set_text(&arena, event, "image_id", image->id);
    wf_set_text(&arena, event, "engine", wf_runtime_name(WF_BUILTIN));
    wf_job_emit(caller->job, event);
    return WF_OK;
}

static bool was_removed(wf_image_ledger *ledger, const char *reference)
{
    return wf_streq(wf_ledger_get(ledger, &ledger->names, reference), "");
}

int wf_docker_lend_stored(const wf_step_ref *caller, const char *reference, const char *platform,
                          wf_error *err)
{
    wf_image_ledger *ledger = &caller->job->docker.ledger;
    if (was_removed(ledger, reference) || (!platform && wf_ledger_get(ledger, &ledger->names, reference)))
        return WF_OK;
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_container_host host = wf_container_host_of_step(&arena, caller);
    wf_image_options options = {.reference = reference, .platform = platform, .pull = WF_PULL_NEVER};
    wf_image image = {.hold = -1};
    int status = wf_image_get(&image, &arena, &host.images, &options, err);
    if (status == WF_ENOTFOUND)
        return WF_OK;
    if (status == WF_OK && !was_removed(ledger, image.id))
        status = wf_docker_lend_to_step(caller, &image, reference, err);
    wf_close(&image.hold);
    return status;
}

int wf_docker_lend_by_digits(const wf_step_ref *caller, const char *digits, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_container_host host = wf_container_host_of_step(&arena, caller);
    const wf_value *records;
    WF_TRY(wf_image_list(&records, &arena, &host.images, err));
    WF_EACH(record, records) {
        const char *id = wf_text_at(record->value, "id");
        if (wf_starts_with(wf_digest_hex(id), digits))
            WF_TRY(wf_docker_lend_stored(caller, id, NULL, err));
    }
    return WF_OK;
}

int wf_docker_prepare_for_any_image(const wf_step_ref *caller, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_job_docker *docker = &caller->job->docker;
    wf_container_host host = wf_container_host_of_step(&arena, caller);
    const wf_value *records;
    wf_warm_forbid_reuse(caller->job->warm, "wfrun cannot tell which images it uses");
    WF_TRY(wf_image_list(&records, &arena, &host.images, err));
    WF_EACH(record, records) {
        wf_image_options options = {.reference = wf_text_at(record->value, "id"), .pull = WF_PULL_NEVER};
        if (wf_ledger_get(&docker->ledger, &docker->ledger.names, options.reference))
            continue;
        wf_image image = {.hold = -1};
        int status = wf_image_get(&image, &arena, &host.images, &options, err);
        if (status == WF_OK)
            status = wf_podman_store_lend(docker->images, &host.images, &image, NULL, err);
        wf_close(&image.hold);
        if (status != WF_ENOTFOUND)
            WF_TRY(status);
    }
    return WF_OK;
}

int wf_docker_check_saving(const wf_step_ref *caller, const char *reference, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *known;
    WF_TRY(wf_docker_inspect_image(&known, &arena, caller, reference, err));
    wf_container_host host = wf_container_host_of_step(&arena, caller);
    wf_image_options options = {.reference = wf_format(&arena, "sha256:%s", wf_text_at(known, "Id")),
                                .pull = WF_PULL_NEVER};
    wf_image image = {.hold = -1};
    bool is_stored = known && wf_image_get(&image, &arena, &host.images, &options, err) == 0;
    wf_close(&image.hold);
    if (is_stored && !image.can_be_saved)
        return wf_fail(
            err, WF_EINVAL,
            "an earlier wfrun has stored %s without what it takes to save or push it; pull or import it again",
            reference);
    return WF_OK;
}
