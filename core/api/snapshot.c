/* Gives a request its source: a snapshot of the working tree, or of the commit that --ref names. */
#include "api/internal.h"

#include "git/snapshot.h"

/* Fetches the branch of a remote that --ref names, if it names one. */
static int fetch_ref(wf_request *request, wf_error *err)
{
    wf_fetch_context fetch = wf_request_fetch_context(request, err);
    const wf_value *found = NULL;
    if (!request->ref || request->probe || !wf_remote_tracks(&request->arena, request->session, request->ref))
        return WF_OK;
    if (wf_remote_own(&found, &fetch, request->ref, (wf_mirror_options){.extent = WF_GIT_HISTORY}) < 0) {
        if (err->code == WF_EUNREACHABLE)
            err->code = WF_ENOTFOUND;
        return wf_wrap(err, "--ref %s", request->ref);
    }
    request->fetched = wf_find(found, "mirror") ? found : NULL;
    /* Without a mirror, the user's own copy stood in. With --offline, that is what was asked for. */
    if (!request->config.net.offline && (!request->fetched || wf_value_get(found, "cause")))
        request->config.stale_ref = request->ref;
    return WF_OK;
}

static int fetch_objects(void *user, const char *ids, wf_error *err)
{
    wf_request *request = user;
    wf_fetch_context fetch = wf_request_fetch_context(request, err);
    return wf_remote_fetch_objects(&fetch, request->config.snapshot, ids);
}

wf_promisor wf_request_promisor(wf_request *request)
{
    return (wf_promisor){.fetch = fetch_objects, .user = request};
}

int wf_request_set_snapshot(wf_request *request, const wf_value *snapshot, wf_error *err)
{
    request->config.snapshot = snapshot;
    wf_session_source(request->session)->snapshot = snapshot;
    wf_promisor promisor = wf_request_promisor(request);
    bool has_users_files = !request->ref && !wf_find(snapshot, "tested_tree");
    if (has_users_files || !wf_flag_at(snapshot, "partial"))
        return WF_OK;
    return wf_snapshot_complete(snapshot, &promisor, err);
}

/* Gives the snapshot, and makes the repository's description, as the remote of a real push will have them. */
static const wf_value *as_pushed(wf_request *request, const wf_value *snapshot)
{
    wf_arena *arena = &request->arena;
    const wf_value *push = request->push;
    const char *base = wf_get_text(push, "base");
    wf_value *info = request->repo_info;
    wf_extend(arena, info, wf_pick(arena, push, "repository"));
    wf_set(arena, info, "ref", wf_value_get(push, "ref"));
    wf_set(arena, info, "upstream", wf_value_get(push, "base"));
    wf_set_text(arena, info, "upstream_name", wf_format(arena, "%.8s", base ? base : ""));
    wf_set(arena, info, "upstream_is_local", wf_bool(!base));
    wf_value *renamed = wf_object_clone(arena, snapshot);
    wf_set(arena, renamed, "ref", wf_value_get(push, "ref"));
    return renamed;
}

int wf_request_snapshot(wf_request *request, wf_error *err)
{
    wf_arena *arena = &request->arena;
    const wf_engine *engine = request->engine;
    wf_session *session = request->session;
    if (request->ref && !engine->is_repository)
        return wf_fail(err, WF_EINVAL, "--ref needs a git repository, and %s is none", engine->root);
    if (wf_streq(engine->store.state, engine->root))
        return wf_fail(err, WF_EINVAL, "WFRUN_HOME must not be the repository's own root");
    wf_value *excluded = wf_object_clone(arena, request->given.secret_files);
    wf_set(arena, excluded, engine->store.state, NULL);
    wf_set(arena, excluded, engine->store.cache, NULL);
    wf_snapshot_options options = {.folder = wf_path_join(arena, engine->store.state, "sources"),
                                   .root = engine->root,
                                   .is_repository = engine->is_repository,
                                   .revision = request->ref,
                                   .excluded = excluded,
                                   .home = wf_get_text(engine->environment, "HOME"),
                                   .config_home = engine->config_home,
                                   .search_path = wf_text_at(engine->environment, "PATH"),
                                   .stop = &request->cancel,
                                   .repo_info = &request->repo_info};
    WF_TRY(wf_store_open(&engine->store, true, err));
    WF_TRY(fetch_ref(request, err));
    request->config.given_ref = request->ref;
    options.fetched = request->fetched;
    const wf_value *snapshot = wf_value_get(request->source, "snapshot");
    if (!snapshot)
        WF_TRY(wf_snapshot_take(&snapshot, arena, &options, err));
    else if (engine->is_repository)
        request->repo_info = wf_object_clone(arena, wf_value_get(request->source, "repo_info"));
    if (request->push && request->repo_info)
        snapshot = as_pushed(request, snapshot);
    WF_TRY(wf_request_set_snapshot(request, snapshot, err));
    wf_session_source(session)->committed_only = request->ref != NULL;
    request->config.cache_folder =
        wf_store_cache(arena, &engine->store, wf_get_text(request->config.snapshot, "origin"), engine->root);
    return wf_arena_check(arena, err);
}

void wf_request_use_commit(wf_request *request, const char *commit, const wf_value *fetched)
{
    request->ref = commit;
    request->fetched = fetched;
    request->loader.is_guarded = request->engine->is_guarded;
}

void wf_request_use_snapshot(wf_request *request, const wf_value *snapshot)
{
    wf_source *source = wf_session_source(request->session);
    request->config.snapshot = snapshot;
    source->snapshot = snapshot;
    source->committed_only = true;
}

const wf_value *wf_request_get_snapshot(const wf_request *request)
{
    return request->config.snapshot;
}
