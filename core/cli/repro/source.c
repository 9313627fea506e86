/* The commit that a run on GitHub had, and as much of its event as the API tells. */
#include "cli/repro/repro.h"

#include "git/libgit2.h"
#include "git/pack.h"
#include "git/repo_info.h"
#include "net/url.h"
#include "schedule/payload.h"

#include <inttypes.h>

#define PUBLIC_SERVER "https://github.com"

static const char *text_in(const wf_value *object, const char *path)
{
    return wf_value_text(wf_dig(object, path));
}

/* The URL of the remote, if the repository that we are in has one for the run's. */
static const char *own_remote(const repro *r)
{
    static const char *const names[] = {NULL, "upstream"};
    for (size_t i = 0; wf_engine_is_repository(r->c->engine) && i < WF_COUNT(names); i++) {
        const char *url = wf_git_remote_url(r->arena, r->c->root, names[i]);
        wf_value *facts = wf_object(r->arena);
        wf_set_text(r->arena, facts, "server_url", PUBLIC_SERVER);
        if (url)
            wf_git_describe_remote(facts, r->arena, url);
        if (wf_equal_folded(wf_text_at(facts, "repository"), r->github.repository) &&
            wf_equal_folded(wf_text_at(facts, "server_url"), r->github.server))
            return url;
    }
    return NULL;
}

static int fetch_from(const wf_value **out, repro *r, const char *url, const char *ref, bool is_own)
{
    wf_mirror_options options = {
        .ref = ref, .extent = WF_GIT_HISTORY, .is_own = is_own, .messages = r->github.messages};
    WF_TRY(wf_git_address_parse(&options.address, r->arena, url, r->err));
    if (r->github.token && wf_streq(options.address.server, r->github.server))
        options.login =
            (wf_git_login){options.address.server, "x-access-token", r->github.token, .is_optional = true};
    return wf_mirror_get(out, r->arena, wf_request_mirrors(r->request), &options, r->err);
}

/* As for a checkout, a server that the settings name stands in for github.com. */
static int fetch(const wf_value **out, repro *r, const char *repository, const char *ref)
{
    const char *server = wf_streq(r->github.server, PUBLIC_SERVER) ? r->github.home : r->github.server;
    const char *own =
        repository == r->github.repository && wf_streq(server, r->github.server) ? own_remote(r) : NULL;
    return fetch_from(out, r, own ? own : wf_path_join(r->arena, server, repository), ref, own != NULL);
}

/* A fork's run does not list its pull request. */
static const wf_value *find_pull(repro *r)
{
    const wf_value *listed = wf_value_get(r->run, "pull_requests");
    const char *head = wf_format(r->arena, "%s:%s", text_in(r->run, "head_repository.owner.login"),
                                 wf_text_at(r->run, "head_branch"));
    wf_error ignored;
    if (!wf_value_count(listed) &&
        wf_github_get(&listed, &r->github,
                      wf_format(r->arena, "pulls?state=all&head=%s", wf_url_escape(r->arena, head, ":")),
                      &ignored) < 0)
        return NULL;
    WF_EACH(pull, listed) {
        if (!r->github.pull || wf_number_at(pull->value, "number") == (double)r->github.pull)
            return pull->value;
    }
    return NULL;
}

/* GitHub ran a merge of the head into the base, and keeps only the latest such merge. */
static const wf_value *find_merge(repro *r, const wf_value *pull)
{
    const char *ref = wf_format(r->arena, "refs/pull/%.0f/merge", wf_number_at(pull, "number"));
    const wf_value *merge = NULL;
    WF_GIT(git_repository, repository);
    WF_GIT(git_commit, commit);
    git_oid id;
    if (pull && fetch(&merge, r, r->github.repository, ref) == 0 &&
        wf_git_open_store(&repository, wf_text_at(merge, "objects"), NULL, r->err) == 0 &&
        git_oid_fromstr(&id, wf_text_at(merge, "commit")) == 0 &&
        git_commit_lookup(&commit, repository, &id) == 0 && git_commit_parentcount(commit) == 2 &&
        wf_streq(wf_git_hex(r->arena, git_commit_parent_id(commit, 1)), wf_text_at(r->run, "head_sha"))) {
        repro_guess(r, "the commit is %s as it is now; its base may have moved since the run", ref);
        return merge;
    }
    repro_guess(r, "the commit is the pull request's head, since the merge that GitHub ran is not to be had");
    return NULL;
}

/* *fetched stays NULL if the repository that we are in has the commit. */
static int find_commit(const char **commit, const wf_value **fetched, repro *r, const wf_value *pull)
{
    const char *event = wf_text_at(r->run, "event"), *fork = text_in(r->run, "head_repository.full_name");
    *commit = wf_text_at(r->run, "head_sha");
    if (wf_streq(event, "pull_request_target") && wf_git_is_id(text_in(pull, "base.sha"))) {
        *commit = text_in(pull, "base.sha");
        repro_guess(r, "the commit is the pull request's base as it is now");
    } else if (wf_starts_with(event, "pull_request")) {
        *fetched = find_merge(r, pull);
    }
    wf_value *facts;
    if (!*fetched && wf_engine_is_repository(r->c->engine) &&
        wf_git_repo_info(&facts, r->arena, r->c->root, *commit, r->err) == 0)
        return WF_OK;
    if (!*fetched && fetch(fetched, r, r->github.repository, *commit) < 0 &&
        (!r->is_fork || !wf_git_is_short_name(fork) || fetch(fetched, r, fork, *commit) < 0))
        return wf_wrap(r->err, "the commit %.12s cannot be fetched (a clone that has it will do)", *commit);
    *commit = wf_text_at(*fetched, "commit");
    return WF_OK;
}

/* For a commit of which there is no repository here. */
static int take_alone(repro *r, const wf_value *fetched)
{
    wf_arena *arena = r->arena;
    const char *root, *origin = wf_path_join(arena, r->github.server, r->github.repository);
    WF_TRY(wf_link_tree(wf_text_at(fetched, "objects"), r->source, r->err));
    const wf_value *names = wf_names_in(arena, r->source);
    WF_EACH(name, names)
        chmod(wf_path_join(arena, r->source, wf_value_text(name->value)), 0755); /* for the users of images */
    WF_TRY(wf_git_stand_in(&root, arena, r->source, wf_text_at(fetched, "commit"), origin,
                           wf_get_text(fetched, "shallow"), r->err));
    wf_value *snapshot = wf_object(arena);
    for (const char *const *key = (const char *[]){"commit", "tree", "shallow", NULL}; *key; key++)
        wf_set_text(arena, snapshot, *key, wf_get_text(fetched, *key));
    wf_set_text(arena, snapshot, "origin", origin);
    wf_set_text(arena, snapshot, "root", root);
    wf_set_text(arena, snapshot, "objects", r->source);
    wf_set_text(arena, snapshot, "borrowed", r->source);
    wf_set(arena, snapshot, "dirty", wf_bool(false));
    wf_request_use_snapshot(r->request, snapshot);
    return WF_OK;
}

static const wf_value *lay_over(wf_arena *arena, const wf_value *under, const wf_value *over)
{
    wf_value *both = wf_object_clone(arena, under);
    WF_EACH(entry, over) {
        const wf_value *old = wf_value_get(under, entry->key);
        bool are_objects = wf_kind_of(old) == WF_OBJECT && wf_kind_of(entry->value) == WF_OBJECT;
        wf_set(arena, both, entry->key, are_objects ? lay_over(arena, old, entry->value) : entry->value);
    }
    return both;
}

static const wf_value *known_payload(repro *r, const wf_value *pull)
{
    wf_arena *arena = r->arena;
    wf_value *payload = wf_object(arena), *request = wf_object(arena), *head = wf_object(arena);
    wf_set(arena, payload, "repository", wf_object_clone(arena, wf_value_get(r->run, "repository")));
    wf_set(arena, payload, "sender", wf_object_clone(arena, wf_value_get(r->run, "actor")));
    if (wf_starts_with(wf_text_at(r->run, "event"), "pull_request")) {
        wf_set_text(arena, head, "ref", wf_text_at(r->run, "head_branch"));
        wf_set_text(arena, head, "sha", wf_text_at(r->run, "head_sha"));
        wf_set(arena, head, "repo", wf_value_get(r->run, "head_repository"));
        wf_set(arena, request, "head", head);
        wf_set_text(arena, request, "state", "open"); /* as it was then */
        wf_set(arena, payload, "pull_request", lay_over(arena, pull, request));
    }
    if (!wf_request_payload(r->request))
        repro_guess(r, "the event's payload is made from the commit and the run; --payload FILE adds to it");
    return lay_over(arena, payload, wf_request_payload(r->request));
}

/* The API calls a tag a branch too. */
static const char *ref_of(repro *r)
{
    const char *name = wf_text_at(r->run, "head_branch"), *event = wf_text_at(r->run, "event");
    const wf_value *tag = NULL;
    wf_error none;
    bool is_tag = wf_streq(event, "release") ||
                  (wf_word_in(event, "push workflow_dispatch") &&
                   wf_github_get(&tag, &r->github,
                                 wf_format(r->arena, "git/ref/tags/%s", wf_url_escape(r->arena, name, "/")),
                                 &none) == 0 &&
                   wf_find(tag, "ref"));
    return *name ? wf_format(r->arena, "refs/%s/%s", is_tag ? "tags" : "heads", name) : NULL;
}

static int make_context(repro *r, const char *commit, const wf_value *fetched, const wf_value *pull)
{
    wf_arena *arena = r->arena;
    const char *event = cli_has(r->c, "event") ? cli_value(r->c, "event") : wf_text_at(r->run, "event");
    wf_value *facts = NULL;
    WF_TRY(wf_git_repo_info_as(&facts, arena, wf_text_at(wf_request_get_snapshot(r->request), "root"), commit,
                               fetched, r->err));
    if (!wf_starts_with(event, "pull_request"))
        wf_set_text(arena, facts, "ref", ref_of(r));
    wf_set_text(arena, facts, "server_url", r->github.server);
    wf_set_text(arena, facts, "repository", r->github.repository);
    r->context = wf_github_context(arena, &(wf_trigger){event, wf_request_workflow(r->request), facts,
                                                        known_payload(r, pull), r->c->root,
                                                        wf_engine_login(r->c->engine)});
    wf_set_text(arena, r->context, "api_url", r->github.api);
    wf_set_text(arena, r->context, "run_id", wf_format(arena, "%" PRIu64, r->github.run));
    wf_set_text(arena, r->context, "run_number", wf_to_text(arena, wf_value_get(r->run, "run_number")));
    wf_set_text(arena, r->context, "run_attempt", wf_format(arena, "%" PRIu64, r->github.attempt));
    if (wf_value_count(wf_workflow_inputs(wf_request_workflow(r->request), event)))
        repro_guess(r, "the inputs have their defaults, but for those that --input gives");
    return wf_arena_check(arena, r->err);
}

int repro_find_source(repro *r)
{
    wf_engine *engine = r->c->engine;
    wf_options options;
    r->is_own = own_remote(r) != NULL;
    wf_engine_set_guarded(engine, r->is_fork || !r->is_own);
    WF_TRY(cli_options(&options, r->c, r->err));
    options.jobs = NULL;
    WF_TRY(wf_request_new(&r->request, engine, &options, r->err));
    wf_request *request = r->request;
    wf_request_connect(request);
    const wf_value *pull = wf_starts_with(wf_text_at(r->run, "event"), "pull_request") ? find_pull(r) : NULL;
    const char *commit;
    const wf_value *fetched = NULL;
    WF_TRY(find_commit(&commit, &fetched, r, pull));
    wf_request_use_commit(request, commit, fetched);
    if (fetched && !r->is_own)
        WF_TRY(take_alone(r, fetched));
    else
        WF_TRY(wf_request_snapshot(request, r->err));
    wf_request_pin(request, r->pins);
    WF_TRY(wf_request_load(request, wf_path_join(r->arena, wf_engine_root(engine), r->path), false, r->err));
    return make_context(r, commit, fetched, pull);
}
