/* The refs of the user's own repository, and of its remotes. */
#include "remote/internal.h"

#include "git/libgit2.h"
#include "git/repo_info.h"

#define OWN_REPOSITORY "."

/* The remote that REMOTE/BRANCH names, or NULL. *branch is what is left of the revision. */
static const char *split_remote(const char **branch, wf_arena *arena, wf_session *session,
                                const char *revision)
{
    const char *name = revision + (wf_starts_with(revision, "refs/remotes/") ? strlen("refs/remotes/") : 0);
    const char *slash = strchr(name, '/'),
               *remote = slash ? wf_strndup(arena, name, (size_t)(slash - name)) : NULL;
    bool known = remote && wf_remote_own_url(arena, session, remote);
    *branch = known ? slash + 1 : revision;
    return known ? remote : NULL;
}

bool wf_remote_tracks(wf_arena *arena, wf_session *session, const char *revision)
{
    const char *branch;
    return wf_git_is_ref_name(revision) &&
           (split_remote(&branch, arena, session, revision) ||
            (wf_starts_with(revision, "refs/pull/") && wf_remote_own_url(arena, session, NULL)));
}

static int local_commit(const wf_value **out, const wf_fetch_context *fetch, const char *revision,
                        wf_error *err)
{
    const char *root = wf_session_remotes(fetch->session)->mirrors.root;
    wf_value *facts = NULL, *found = wf_object(fetch->arena);
    if (!root)
        return wf_fail(err, WF_EINVAL, "%s is no git repository, so it has no refs",
                       wf_session_config(fetch->session)->root);
    WF_TRY(wf_git_repo_info(&facts, fetch->arena, root, revision, err));
    wf_set_text(fetch->arena, found, "commit", wf_get_text(facts, "commit"));
    wf_set_text(fetch->arena, found, "ref", wf_get_text(facts, "ref"));
    *out = found;
    return WF_OK;
}

static const char *ref_on_server(wf_arena *arena, const char *branch)
{
    return wf_streq(branch, "HEAD")          ? NULL
           : wf_starts_with(branch, "pull/") ? wf_format(arena, "refs/%s", branch)
                                             : branch;
}

/* The remote's ref, or the user's own copy of it. Without a `wish`, errand->err has the cause. */
static int get_own(const wf_value **out, wf_fetch_context *fetch, const char *revision, const char *tracking,
                   wf_mirror_options *options)
{
    wf_session *session = fetch->session;
    const wf_run_config *config = wf_session_config(session);
    wf_error absent;
    int status = options ? wf_remote_get_quietly(out, fetch, options) : WF_EINVAL;
    if (status == 0 && (!wf_value_get(*out, "checked") ||
                        !wf_git_own_ref(fetch->arena, config->root, tracking, wf_text_at(*out, "commit"))))
        return WF_OK;
    const char *cause =
        status == 0 ? wf_text_at(*out, "cause") : wf_strdup(fetch->arena, fetch->err->message);
    if (status == WF_ESTOPPED || local_commit(out, fetch, status == 0 ? tracking : revision, &absent) < 0)
        return status < 0 ? status : wf_fail(fetch->err, absent.code, "%s", absent.message);
    if (!config->net.offline && wf_remotes_is_news(wf_session_remotes(session), revision))
        wf_fetch_warn_stale(fetch,
                            wf_format(fetch->arena,
                                      "%s was not fetched, so your repository's own, %.12s, stands in (%s)",
                                      revision, wf_text_at(*out, "commit"), cause));
    return WF_OK;
}

int wf_remote_own(const wf_value **out, wf_fetch_context *fetch, const char *revision,
                  wf_mirror_options options)
{
    wf_arena *arena = fetch->arena;
    const char *branch, *remote = split_remote(&branch, arena, fetch->session, revision),
                        *url = wf_remote_own_url(arena, fetch->session, remote);
    wf_error absent;
    if (wf_git_is_id(revision) && local_commit(out, fetch, revision, &absent) == 0)
        return WF_OK;
    bool asks = url && wf_git_is_ref_name(revision);
    url = asks && wf_git_address_parse(&options.address, arena, url, fetch->err) == 0 ? options.address.url
                                                                                      : NULL;
    options.ref = asks ? ref_on_server(arena, branch) : revision;
    options.is_own = true;
    const wf_value *pin = wf_pin_find(fetch, "own", url ? url : OWN_REPOSITORY, options.ref);
    const char *tracking = wf_format(arena, "refs/remotes/%s/%s", remote ? remote : "origin", branch);
    WF_TRY(pin    ? local_commit(out, fetch, wf_text_at(pin, "commit"), fetch->err)
           : asks ? get_own(out, fetch, revision, tracking, url ? &options : NULL)
                  : local_commit(out, fetch, revision, fetch->err));
    if (wf_find(*out, "mirror"))
        wf_remote_announce(fetch, options.ref, *out);
    else
        wf_remote_announce_own(fetch, url ? url : OWN_REPOSITORY, options.ref, *out);
    return WF_OK;
}

/* Whether the earlier run took this ref from the remote, since the user's repository lacked it. */
static bool came_from_remote(const wf_fetch_context *fetch, const char *revision)
{
    const char *branch, *remote = split_remote(&branch, fetch->arena, fetch->session, revision),
                        *url = wf_remote_own_url(fetch->arena, fetch->session, remote);
    wf_mirror_options options = {.ref = ref_on_server(fetch->arena, branch)};
    wf_error ignored;
    return url && wf_git_address_parse(&options.address, fetch->arena, url, &ignored) == 0 &&
           wf_pin_for(fetch, &options);
}

/* The user may move a branch while the run goes on. */
static const wf_value *first_meaning(wf_remotes *remotes, const char *name, const wf_value *meaning)
{
    wf_arena *arena = &remotes->arena;
    pthread_mutex_lock(&remotes->lock);
    if (!wf_find(remotes->settled, name))
        wf_set(arena, remotes->settled, wf_strdup(arena, name), wf_value_copy(arena, meaning));
    const wf_value *first = arena->failed ? meaning : wf_value_get(remotes->settled, name);
    pthread_mutex_unlock(&remotes->lock);
    return first;
}

int wf_remote_choose_own(wf_checkout *request, wf_fetch_context *fetch)
{
    wf_arena *arena = fetch->arena;
    wf_checked_out chosen = {0};
    if (!request->ref)
        return WF_OK;
    request->resolved = wf_pin_find(fetch, "own", OWN_REPOSITORY, request->ref);
    WF_TRY(wf_git_choose_commit(&chosen, arena, request, fetch->err));
    if (chosen.with_changes || request->resolved || wf_git_is_id(request->ref))
        return WF_OK;
    if (wf_session_remotes(fetch->session)->pins && came_from_remote(fetch, request->ref))
        return WF_ENOTFOUND;
    wf_value *settled = wf_object(arena);
    wf_set_text(arena, settled, "ref", chosen.ref);
    wf_set_text(arena, settled, "commit", chosen.commit);
    request->resolved = first_meaning(wf_session_remotes(fetch->session), request->ref, settled);
    wf_remote_announce_own(fetch, OWN_REPOSITORY, request->ref, request->resolved);
    return WF_OK;
}
