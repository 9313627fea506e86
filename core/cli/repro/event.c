/* Makes the `github` context of a run on GitHub, with as much of its event as the API tells. */
#include "cli/repro/repro.h"

#include "git/event_facts.h"
#include "git/repo_info.h"
#include "net/url.h"
#include "schedule/payload.h"

#include <inttypes.h>

/* Merges two objects at every depth. Where both have something else than an object, `over` wins. */
static const wf_value *merge_objects(wf_arena *arena, const wf_value *under, const wf_value *over)
{
    wf_value *both = wf_object_clone(arena, under);
    WF_EACH(entry, over) {
        const wf_value *old = wf_value_get(under, entry->key);
        bool are_objects = wf_kind_of(old) == WF_OBJECT && wf_kind_of(entry->value) == WF_OBJECT;
        wf_set(arena, both, entry->key, are_objects ? merge_objects(arena, old, entry->value) : entry->value);
    }
    return both;
}

/* Gives as much of the event's payload as the API tells, with --payload over it. */
static const wf_value *known_payload(repro *r, const wf_value *pull)
{
    wf_arena *arena = r->arena;
    wf_value *payload = wf_object(arena);
    wf_value *request = wf_object(arena);
    wf_value *head = wf_object(arena);
    wf_set(arena, payload, "repository", wf_object_clone(arena, wf_value_get(r->run, "repository")));
    wf_set(arena, payload, "sender", wf_object_clone(arena, wf_value_get(r->run, "actor")));
    if (wf_starts_with(wf_text_at(r->run, "event"), "pull_request")) {
        wf_set_text(arena, head, "ref", wf_text_at(r->run, "head_branch"));
        wf_set_text(arena, head, "sha", wf_text_at(r->run, "head_sha"));
        wf_set(arena, head, "repo", wf_value_get(r->run, "head_repository"));
        wf_set(arena, request, "head", head);
        wf_set_text(arena, request, "state", "open"); /* as it was then */
        wf_set(arena, payload, "pull_request", merge_objects(arena, pull, request));
    }
    if (!wf_request_payload(r->request))
        repro_guess(r, "the event's payload is made from the commit and the run; --payload FILE adds to it");
    return merge_objects(arena, payload, wf_request_payload(r->request));
}

/* Tells whether the run's `head_branch` is a tag, which the API calls a branch too. */
static bool is_tag(repro *r, const char *name)
{
    const char *event = wf_text_at(r->run, "event");
    if (wf_streq(event, "release"))
        return true;
    if (!wf_word_in(event, "push workflow_dispatch"))
        return false;
    const char *path = wf_format(r->arena, "git/ref/tags/%s", wf_url_escape(r->arena, name, "/"));
    const wf_value *tag = NULL;
    wf_error ignored;
    return wf_github_get(&tag, &r->github, path, &ignored) == 0 && wf_find(tag, "ref");
}

/* Gives the full name of the run's ref, or NULL if it has none. */
static const char *ref_of(repro *r)
{
    const char *name = wf_text_at(r->run, "head_branch");
    bool names_tag = is_tag(r, name);
    if (!*name)
        return NULL;
    return wf_format(r->arena, "refs/%s/%s", names_tag ? "tags" : "heads", name);
}

int repro_make_context(repro *r, const char *commit, const wf_value *fetched, const wf_value *pull)
{
    wf_arena *arena = r->arena;
    const char *event = wf_text_at(r->run, "event");
    if (cli_has(r->c, "event"))
        event = cli_value(r->c, "event");
    wf_value *repo_info = NULL;
    WF_TRY(wf_git_repo_info_as(&repo_info, arena, wf_text_at(wf_request_get_snapshot(r->request), "root"),
                               commit, fetched, r->err));
    if (!wf_starts_with(event, "pull_request"))
        wf_set_text(arena, repo_info, "ref", ref_of(r));
    wf_set_text(arena, repo_info, "server_url", r->github.server);
    wf_set_text(arena, repo_info, "repository", r->github.repository);
    const wf_value *payload = known_payload(r, pull);
    WF_TRY(wf_git_event_facts(repo_info, arena, wf_request_get_snapshot(r->request), wf_streq(event, "push"),
                              wf_get_text(payload, "before"), r->err));
    wf_trigger trigger = {.event = event,
                          .workflow = wf_request_workflow(r->request),
                          .facts = repo_info,
                          .given = payload,
                          .root = r->c->root,
                          .login = wf_engine_login(r->c->engine)};
    r->context = wf_github_context(arena, &trigger);
    wf_set_text(arena, r->context, "api_url", r->github.api);
    wf_set_text(arena, r->context, "run_id", wf_format(arena, "%" PRIu64, r->github.run));
    wf_set_text(arena, r->context, "run_number", wf_to_text(arena, wf_value_get(r->run, "run_number")));
    wf_set_text(arena, r->context, "run_attempt", wf_format(arena, "%" PRIu64, r->github.attempt));
    if (wf_value_count(wf_workflow_inputs(wf_request_workflow(r->request), event)))
        repro_guess(r, "the inputs have their defaults, but for those that --input gives");
    return wf_arena_check(arena, r->err);
}
