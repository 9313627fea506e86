/* Finds and fetches the commit that a run on GitHub had, and loads its workflow. */
#include "cli/repro/repro.h"

#include "git/libgit2.h"
#include "git/pack.h"
#include "git/pull_request.h"
#include "git/repo_info.h"
#include "net/url.h"

#define PUBLIC_SERVER "https://github.com"

static const char *text_in(const wf_value *object, const char *path)
{
    return wf_value_text(wf_dig(object, path));
}

/* Gives the URL of the remote, if the repository that we are in has one for the run's; else NULL. */
static const char *own_remote(const repro *r)
{
    static const char *const names[] = {NULL, "upstream"};
    if (!wf_engine_is_repository(r->c->engine))
        return NULL;
    for (size_t i = 0; i < WF_COUNT(names); i++) {
        const char *url = wf_git_remote_url(r->arena, r->c->root, names[i]);
        wf_value *repo_info = wf_object(r->arena);
        wf_set_text(r->arena, repo_info, "server_url", PUBLIC_SERVER);
        if (url)
            wf_git_describe_remote(repo_info, r->arena, url);
        if (wf_equal_folded(wf_text_at(repo_info, "repository"), r->github.repository) &&
            wf_equal_folded(wf_text_at(repo_info, "server_url"), r->github.server))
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
        options.login = (wf_git_login){.server = options.address.server,
                                       .user = "x-access-token",
                                       .password = r->github.token,
                                       .is_optional = true};
    return wf_mirror_get(out, r->arena, wf_request_mirrors(r->request), &options, r->err);
}

/* Fetches a ref of a repository into a mirror. As for a checkout, a server that the settings name stands in
 * for github.com. */
static int fetch(const wf_value **out, repro *r, const char *repository, const char *ref)
{
    const char *server = wf_streq(r->github.server, PUBLIC_SERVER) ? r->github.home : r->github.server;
    if (repository == r->github.repository && wf_streq(server, r->github.server)) {
        const char *own = own_remote(r);
        if (own)
            return fetch_from(out, r, own, ref, true);
    }
    return fetch_from(out, r, wf_path_join(r->arena, server, repository), ref, false);
}

/* Finds the run's pull request, or gives NULL. A fork's run does not list it, so the API is asked by the
 * branch. */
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

/* Tells whether a fetched commit is a merge of the run's head into something. */
static bool merges_head(repro *r, const wf_value *merge)
{
    WF_GIT(git_repository, repository);
    WF_GIT(git_commit, commit);
    git_oid id;
    if (wf_git_open_store(&repository, wf_text_at(merge, "objects"), NULL, r->err) != 0)
        return false;
    if (git_oid_fromstr(&id, wf_text_at(merge, "commit")) != 0 ||
        git_commit_lookup(&commit, repository, &id) != 0)
        return false;
    if (git_commit_parentcount(commit) != 2)
        return false;
    return wf_streq(wf_git_hex(r->arena, git_commit_parent_id(commit, 1)), wf_text_at(r->run, "head_sha"));
}

/* Fetches the merge of a pull request's head into its base, which is what GitHub ran, or gives NULL. GitHub
 * keeps only the latest such merge. */
static const wf_value *find_merge(repro *r, const wf_value *pull)
{
    const char *ref = wf_format(r->arena, "refs/pull/%.0f/merge", wf_number_at(pull, "number"));
    const wf_value *merge = NULL;
    if (pull && fetch(&merge, r, r->github.repository, ref) == 0 && merges_head(r, merge)) {
        repro_guess(r, "the commit is %s as it is now; its base may have moved since the run", ref);
        return merge;
    }
    repro_guess(r, "the commit is the pull request's head, since the merge that GitHub ran is not to be had");
    return NULL;
}

/* Fetches a commit from the run's repository, or else from the fork that it came from. */
static int fetch_commit(const wf_value **out, repro *r, const char *commit)
{
    const char *fork = text_in(r->run, "head_repository.full_name");
    int status = fetch(out, r, r->github.repository, commit);
    if (status < 0 && r->is_fork && wf_git_is_short_name(fork))
        return fetch(out, r, fork, commit);
    return status;
}

static bool has_commit_here(repro *r, const char *commit)
{
    wf_value *repo_info;
    return wf_engine_is_repository(r->c->engine) &&
           wf_git_repo_info(&repo_info, r->arena, r->c->root, commit, r->err) == 0;
}

/* Chooses the commit to run, and fetches it. *fetched stays NULL if the repository that we are in has the
 * commit. */
static int find_commit(const char **commit, const wf_value **fetched, repro *r, const wf_value *pull)
{
    const char *event = wf_text_at(r->run, "event");
    *commit = wf_text_at(r->run, "head_sha");
    if (wf_streq(event, "pull_request_target") && wf_git_is_id(text_in(pull, "base.sha"))) {
        *commit = text_in(pull, "base.sha");
        repro_guess(r, "the commit is the pull request's base as it is now");
    } else if (wf_starts_with(event, "pull_request")) {
        *fetched = find_merge(r, pull);
    }
    if (!*fetched && has_commit_here(r, *commit))
        return WF_OK;
    if (!*fetched && fetch_commit(fetched, r, *commit) < 0)
        return wf_wrap(r->err, "the commit %.12s cannot be fetched (a clone that has it will do)", *commit);
    *commit = wf_text_at(*fetched, "commit");
    return WF_OK;
}

/* Makes the snapshot of a fetched commit, for when there is no repository of it here. */
static int snapshot_without_repository(repro *r, const wf_value *fetched)
{
    wf_arena *arena = r->arena;
    const char *root;
    const char *origin = wf_path_join(arena, r->github.server, r->github.repository);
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
    const wf_value *pull = NULL;
    if (wf_starts_with(wf_text_at(r->run, "event"), "pull_request"))
        pull = find_pull(r);
    const char *commit;
    const wf_value *fetched = NULL;
    WF_TRY(find_commit(&commit, &fetched, r, pull));
    wf_request_use_commit(request, commit, fetched);
    if (fetched && !r->is_own)
        WF_TRY(snapshot_without_repository(r, fetched));
    else
        WF_TRY(wf_request_snapshot(request, r->err));
    if (fetched && pull && merges_head(r, fetched)) {
        wf_value *snapshot = wf_object_clone(r->arena, wf_request_get_snapshot(request));
        WF_TRY(wf_pull_request_from_merge(snapshot, r->arena, r->err));
        wf_request_use_snapshot(request, snapshot);
    }
    wf_request_pin(request, r->pins);
    WF_TRY(wf_request_load(request, wf_path_join(r->arena, wf_engine_root(engine), r->path), false, r->err));
    return repro_make_context(r, commit, fetched, pull);
}
