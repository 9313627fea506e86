/* The refs of the user's own repository, and of its remotes. */
#include "remote/internal.h"

#include "git/libgit2.h"
#include "git/repo_info.h"

#define OWN_REPOSITORY "."

/* Gives the remote that REMOTE/BRANCH names, or NULL. *branch is what is left of the revision. */
static const char *split_remote(const char **branch, wf_arena *arena, wf_session *session,
                                const char *revision)
{
    *branch = revision;
    const char *name = revision;
    if (wf_starts_with(name, "refs/remotes/"))
        name += strlen("refs/remotes/");
    const char *slash = strchr(name, '/');
    if (!slash)
        return NULL;
    const char *remote = wf_strndup(arena, name, (size_t)(slash - name));
    if (!wf_remote_own_url(arena, session, remote))
        return NULL;
    *branch = slash + 1;
    return remote;
}

bool wf_remote_tracks(wf_arena *arena, wf_session *session, const char *revision)
{
    const char *branch;
    if (!wf_git_is_ref_name(revision))
        return false;
    if (split_remote(&branch, arena, session, revision))
        return true;
    return wf_starts_with(revision, "refs/pull/") && wf_remote_own_url(arena, session, NULL);
}

/* Gives {commit, ref} for a revision of the user's repository. */
static int local_commit(const wf_value **out, const wf_fetch_context *fetch, const char *revision,
                        wf_error *err)
{
    const char *root = wf_session_remotes(fetch->session)->mirrors.root;
    wf_value *facts = NULL;
    wf_value *found = wf_object(fetch->arena);
    if (!root)
        return wf_fail(err, WF_EINVAL, "%s is no git repository, so it has no refs",
                       wf_session_config(fetch->session)->root);
    WF_TRY(wf_git_repo_info(&facts, fetch->arena, root, revision, err));
    wf_set_text(fetch->arena, found, "commit", wf_get_text(facts, "commit"));
    wf_set_text(fetch->arena, found, "ref", wf_get_text(facts, "ref"));
    *out = found;
    return WF_OK;
}

/* Gives the server's name for a remote's branch; NULL for its default branch. */
static const char *ref_on_server(wf_arena *arena, const char *branch)
{
    if (wf_streq(branch, "HEAD"))
        return NULL;
    if (wf_starts_with(branch, "pull/"))
        return wf_format(arena, "refs/%s", branch);
    return branch;
}

/* Gives the user's own copy of a ref that was not fetched, with a warning. If the remote may have a newer
 * one, it gets the `cause`, as a commit in a mirror does. With --offline, that copy is what was asked for. */
static const wf_value *stand_in(const wf_fetch_context *fetch, const char *revision, const wf_value *found,
                                const char *cause, bool may_be_stale)
{
    if (wf_session_config(fetch->session)->net.offline)
        return found;
    if (wf_remotes_is_first_mention(wf_session_remotes(fetch->session), revision))
        wf_fetch_warn_stale(fetch,
                            wf_format(fetch->arena,
                                      "%s was not fetched, so your repository's own, %.12s, stands in (%s)",
                                      revision, wf_text_at(found, "commit"), cause));
    if (!may_be_stale)
        return found;
    wf_value *marked = wf_object_clone(fetch->arena, found);
    wf_set_text(fetch->arena, marked, "cause", cause);
    return marked;
}

/* Lets the user's own copy of a ref stand in, after a failure with this status and the cause
 * in fetch->err. */
static int fall_back(const wf_value **out, wf_fetch_context *fetch, const char *revision, int status,
                     bool may_be_stale)
{
    const char *cause = wf_strdup(fetch->arena, fetch->err->message);
    wf_error absent;
    if (status == WF_ESTOPPED || local_commit(out, fetch, revision, &absent) < 0)
        return status;
    *out = stand_in(fetch, revision, *out, cause, may_be_stale);
    return WF_OK;
}

/* Gets a ref from the remote. If that cannot be asked, the user's own `tracking` ref may be a better copy
 * than the mirror's. */
static int get_from_remote(const wf_value **out, wf_fetch_context *fetch, const char *revision,
                           const char *tracking, wf_mirror_options options)
{
    bool is_only_local = false;
    options.lacks_ref = &is_only_local;
    int status = wf_remote_get_quietly(out, fetch, &options);
    if (status < 0)
        return fall_back(out, fetch, revision, status, !is_only_local);
    const char *root = wf_session_config(fetch->session)->root;
    if (!wf_value_get(*out, "checked") ||
        !wf_git_own_ref(fetch->arena, root, tracking, wf_text_at(*out, "commit")))
        return WF_OK;
    const char *cause = wf_text_at(*out, "cause");
    wf_error absent;
    if (local_commit(out, fetch, tracking, &absent) < 0)
        return wf_fail(fetch->err, absent.code, "%s", absent.message);
    *out = stand_in(fetch, revision, *out, cause, true);
    return WF_OK;
}

int wf_remote_own(const wf_value **out, wf_fetch_context *fetch, const char *revision,
                  wf_mirror_options options)
{
    wf_arena *arena = fetch->arena;
    const char *branch;
    const char *remote = split_remote(&branch, arena, fetch->session, revision);
    const char *url = wf_remote_own_url(arena, fetch->session, remote);
    wf_error absent;
    if (wf_git_is_id(revision) && local_commit(out, fetch, revision, &absent) == 0)
        return WF_OK;
    bool asks_remote = url && wf_git_is_ref_name(revision);
    bool has_address = asks_remote && wf_git_address_parse(&options.address, arena, url, fetch->err) == 0;
    options.is_own = true;
    if (has_address && wf_session_remotes(fetch->session)->carried) /* a bundle has named the remote */
        WF_TRY(wf_remote_restrict(&options, fetch, NULL, false));
    const char *recorded_url = has_address ? options.address.url : OWN_REPOSITORY;
    options.ref = revision;
    if (asks_remote)
        options.ref = ref_on_server(arena, branch);
    const wf_value *pin = wf_pin_find(fetch, "own", recorded_url, options.ref);
    const char *tracking = wf_format(arena, "refs/remotes/%s/%s", remote ? remote : "origin", branch);
    if (pin)
        WF_TRY(local_commit(out, fetch, wf_text_at(pin, "commit"), fetch->err));
    else if (has_address)
        WF_TRY(get_from_remote(out, fetch, revision, tracking, options));
    else if (asks_remote)
        WF_TRY(fall_back(out, fetch, revision, WF_EINVAL, true));
    else
        WF_TRY(local_commit(out, fetch, revision, fetch->err));

    if (wf_find(*out, "mirror"))
        wf_remote_announce(fetch, options.ref, *out);
    else
        wf_remote_announce_own(fetch, recorded_url, options.ref, *out);
    return WF_OK;
}

/* Tells whether the earlier run took this ref from the remote, since the user's repository lacked it. */
static bool came_from_remote(const wf_fetch_context *fetch, const char *revision)
{
    const char *branch;
    const char *remote = split_remote(&branch, fetch->arena, fetch->session, revision);
    const char *url = wf_remote_own_url(fetch->arena, fetch->session, remote);
    wf_mirror_options options = {.ref = ref_on_server(fetch->arena, branch)};
    wf_error ignored;
    return url && wf_git_address_parse(&options.address, fetch->arena, url, &ignored) == 0 &&
           wf_pin_for(fetch, &options);
}

/* Gives what a ref meant when the run first resolved it, as the user may move a branch while the run
 * goes on. */
static const wf_value *first_meaning(wf_remotes *remotes, const char *name, const wf_value *meaning)
{
    wf_arena *arena = &remotes->arena;
    pthread_mutex_lock(&remotes->lock);
    if (!wf_find(remotes->own_refs, name))
        wf_set(arena, remotes->own_refs, wf_strdup(arena, name), wf_value_copy(arena, meaning));
    const wf_value *first = meaning;
    if (!arena->failed)
        first = wf_value_get(remotes->own_refs, name);
    pthread_mutex_unlock(&remotes->lock);
    return first;
}

/* Tells whether a revision, which has led to the ref `found` (may be NULL), can reach what the user never
 * committed to a branch: a stash or a reflog. */
static bool is_private(const char *revision, const char *found)
{
    if (found)
        return wf_streq(found, "refs/stash");
    return strstr(revision, "stash") || strstr(revision, "@{") || wf_starts_with(revision, ":/");
}

int wf_remote_choose_own(wf_checkout *request, wf_fetch_context *fetch)
{
    wf_arena *arena = fetch->arena;
    wf_checked_out chosen = {0};
    if (!request->ref)
        return WF_OK;
    request->resolved = wf_pin_find(fetch, "own", OWN_REPOSITORY, request->ref);
    WF_TRY(wf_git_choose_commit(&chosen, arena, request, fetch->err));
    if (fetch->is_isolated && !chosen.is_from_run && is_private(request->ref, chosen.ref))
        return wf_fail(
            fetch->err, WF_EINVAL,
            "a job in the sandbox or a container cannot check out '%s'; give a branch, tag or commit",
            request->ref);
    if (chosen.is_from_run || request->resolved || wf_git_is_id(request->ref))
        return WF_OK;
    if (wf_session_remotes(fetch->session)->pins && came_from_remote(fetch, request->ref))
        return WF_ENOTFOUND;
    wf_value *meaning = wf_object(arena);
    wf_set_text(arena, meaning, "ref", chosen.ref);
    wf_set_text(arena, meaning, "commit", chosen.commit);
    request->resolved = first_meaning(wf_session_remotes(fetch->session), request->ref, meaning);
    wf_remote_announce_own(fetch, OWN_REPOSITORY, request->ref, request->resolved);
    return WF_OK;
}

int wf_remote_fetch_objects(wf_fetch_context *fetch, const wf_value *snapshot, const char *ids)
{
    wf_arena *arena = fetch->arena;
    const char *root = wf_text_at(snapshot, "root");
    const char *url = wf_git_remote_url(arena, root, NULL);
    wf_mirror_options options = {.is_own = wf_streq(root, wf_session_config(fetch->session)->root)};
    if (!url)
        return WF_OK;
    WF_TRY(wf_git_address_parse(&options.address, arena, url, fetch->err));
    wf_remote_complete(fetch, &options);
    int status = wf_mirror_fetch_objects(arena, &wf_session_remotes(fetch->session)->mirrors, &options, ids,
                                         wf_text_at(snapshot, "objects"), fetch->err);
    if (status != WF_EUNREACHABLE && status != WF_ENOTFOUND)
        return status;
    wf_say(&fetch->messages, true,
           "%s is a partial clone, and the objects that it lacks were not fetched: %s", root,
           fetch->err->message);
    return WF_OK;
}
