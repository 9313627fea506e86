/* Removes and prunes images. podman cannot remove a stored image, so the engine only ceases to list it. */
#include "base/json.h"
#include "image/podman_store.h"
#include "job/docker/image_filters.h"
#include "job/internal.h"
#include "net/url.h"

/* One image that is to go, or to lose one name. */
typedef struct removal {
    wf_arena *arena;
    wf_step_ref caller;
    const char *name; /* NULL if the image was named by its id */
    const char *digits, *id;
    bool is_forced, is_stored;
    bool is_held;           /* a later pull may want it, as its push was held */
    const wf_value *report; /* podman's, or NULL */
} removal;

/* Has podman remove an image, or one of its names. */
static int remove_own(const wf_value **report, const removal *self, const char *which, bool is_forced,
                      wf_error *err)
{
    const char *target =
        wf_format(self->arena, "/images/%s?force=%d", wf_url_escape(self->arena, which, ""), is_forced);
    wf_docker_api_call call = {.method = "DELETE", .target = target, .stop = self->caller.stop};
    if (wf_job_docker_call(report, self->arena, self->caller.job, &call, err) == 0 ||
        strstr(err->message, "cannot remove read-only image"))
        return WF_OK;
    return wf_recode(err, err->code == WF_ENOTFOUND ? WF_ENOTFOUND : WF_EEXISTS);
}

static int find_container(const char **out, const removal *self, wf_error *err)
{
    const wf_value *containers;
    wf_docker_api_call call = {
        .method = "GET", .target = "/containers/json?all=1", .stop = self->caller.stop};
    WF_TRY(wf_job_docker_call(&containers, self->arena, self->caller.job, &call, err));
    *out = NULL;
    WF_EACH(container, containers) {
        if (wf_ends_with(wf_text_at(container->value, "ImageID"), self->digits))
            *out = wf_text_at(container->value, "Id");
    }
    return WF_OK;
}

static int unlist(const removal *self, const char *reference, wf_error *err)
{
    wf_job_docker *docker = &self->caller.job->docker;
    WF_TRY(wf_podman_store_unlist(docker->images, reference, err));
    return wf_ledger_set(&docker->ledger, &docker->ledger.names, reference, "", err);
}

static int find_if_tagged(bool *out, const removal *self, wf_error *err)
{
    const wf_value *image;
    WF_TRY(wf_docker_inspect_image(&image, self->arena, &self->caller, self->digits, err));
    *out = wf_value_count(wf_value_get(image, "RepoTags")) > 0;
    return WF_OK;
}

/* Drops a stored image that has lost a name, unless it has another or a container. Once the job has tagged
 * it, podman has an entry of its own for it, which hides the listed one. */
static int drop_if_unused(const removal *self, wf_error *err)
{
    const char *container;
    bool is_tagged;
    WF_TRY(find_container(&container, self, err));
    WF_TRY(find_if_tagged(&is_tagged, self, err));
    if (container || is_tagged)
        return WF_OK;
    WF_TRY(remove_own(NULL, self, self->digits, false, err));
    WF_TRY(find_if_tagged(&is_tagged, self, err));
    return is_tagged ? WF_OK : unlist(self, self->id, err);
}

static int remove_by_name(removal *self, wf_error *err)
{
    wf_image_ledger *ledger = &self->caller.job->docker.ledger;
    if (wf_ledger_get(ledger, &ledger->names, self->name))
        WF_TRY(unlist(self, self->name, err));
    if (!self->is_stored && !self->is_held)
        return remove_own(&self->report, self, self->name, self->is_forced, err);
    const wf_value *own = NULL;
    if (!strchr(self->name, '@'))
        WF_TRY(wf_docker_inspect_image(&own, self->arena, &self->caller, self->name, err));
    if (own)
        WF_TRY(wf_docker_untag(&self->caller, self->digits, self->name, err));
    return self->is_held ? WF_OK : drop_if_unused(self, err);
}

static int remove_by_id(removal *self, wf_error *err)
{
    if (self->is_held)
        return wf_docker_untag(&self->caller, self->digits, NULL, err);
    WF_TRY(remove_own(&self->report, self, self->digits, self->is_forced, err));
    if (!self->is_stored)
        return WF_OK;
    const char *container;
    WF_TRY(find_container(&container, self, err));
    if (!container)
        return unlist(self, self->id, err);
    if (self->is_forced)
        return WF_OK;
    return wf_fail(err, WF_EEXISTS, "conflict: unable to delete %.12s: the container %.12s uses it",
                   self->digits, container);
}

static const wf_value *own_report(const removal *self)
{
    wf_value *item = wf_map(self->arena);
    if (self->name)
        wf_set_text(self->arena, item, "Untagged", self->name);
    else
        wf_set_text(self->arena, item, "Deleted", self->id);
    wf_value *report = wf_array(self->arena);
    wf_push(self->arena, report, item);
    return report;
}

int wf_docker_filter_removal(wf_docker_request *request, const char *reference, wf_error *err)
{
    wf_image_ledger *ledger = &request->job->docker.ledger;
    removal self = {.arena = request->arena,
                    .caller = wf_docker_request_caller(request),
                    .name = strchr(reference, '/') ? reference : NULL,
                    .is_forced = wf_docker_request_flag(request, "force")};
    const wf_value *image;
    WF_TRY(wf_docker_inspect_image(&image, self.arena, &self.caller, reference, err));
    if (!image)
        return wf_fail(err, WF_ENOTFOUND, "No such image: %s", reference);
    self.digits = wf_text_at(image, "Id");
    self.id = wf_format(self.arena, "sha256:%s", self.digits);
    self.is_held = wf_ledger_get(ledger, &ledger->pushed, self.digits) != NULL;
    self.is_stored = wf_ledger_get(ledger, &ledger->names, self.id) != NULL;
    WF_TRY(self.name ? remove_by_name(&self, err) : remove_by_id(&self, err));
    wf_docker_request_answer(request, self.report ? self.report : own_report(&self));
    return WF_OK;
}

static void answer_pruned(wf_docker_request *request, const char *key, const wf_value *reports)
{
    wf_arena *arena = request->arena;
    wf_value *deleted = wf_array(arena);
    double bytes = 0;
    WF_EACH(report, reports) {
        wf_value *item = wf_map(arena);
        wf_set_text(arena, item, "Deleted", wf_text_at(report->value, "Id"));
        wf_push(arena, deleted, item);
        bytes += wf_number_at(report->value, "Size");
    }
    wf_value *answer = wf_map(arena);
    wf_set(arena, answer, key, deleted);
    wf_set_number(arena, answer, "SpaceReclaimed", bytes);
    wf_docker_request_answer(request, answer);
}

/* Docker asks for all unused images by the filter dangling=false, which only podman's own API can do. */
int wf_docker_filter_prune(wf_docker_request *request, wf_error *err)
{
    wf_arena *arena = request->arena;
    const char *text = wf_docker_request_parameter(request, "filters");
    const wf_value *filters = NULL;
    if (*text && wf_json_parse(&filters, arena, wf_span_of(text), WF_JSON_EXACT_KEYS, err) < 0)
        return wf_wrap(err, "the filters are not JSON");
    const wf_value *dangling = wf_value_get(filters, "dangling"); /* a list, or an object's keys */
    bool takes_all = false;
    WF_EACH(entry, dangling)
        takes_all = wf_word_in(entry->key ? entry->key : wf_to_text(arena, entry->value), "false 0");
    const char *target = wf_format(arena, WF_LIBPOD "/images/prune?all=%d&filters=%s", takes_all,
                                   wf_url_escape(arena, *text ? text : "{}", ""));
    wf_docker_api_call call = {.method = "POST", .target = target, .stop = request->stop};
    const wf_value *reports;
    WF_TRY(wf_job_docker_call(&reports, arena, request->job, &call, err));
    answer_pruned(request, "ImagesDeleted", reports);
    return WF_OK;
}

/* podman lacks this request, which `docker system prune` makes. Its build cache is images. */
int wf_docker_filter_prune_builds(wf_docker_request *request, wf_error *err)
{
    answer_pruned(request, "CachesDeleted", NULL);
    return wf_arena_check(request->arena, err);
}
