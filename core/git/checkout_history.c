/* Chooses a checkout's refs and where its history ends, by the refspecs that actions/checkout fetches. */
#include "git/checkout_parts.h"

#include "git/origin.h"
#include "git/ref_name.h"

static bool is_tag(const char *ref)
{
    return ref && wf_starts_with(ref, "refs/tags/");
}

static bool has_whole_history(const wf_checkout *request)
{
    return !request->depth || request->depth == WF_WHOLE_HISTORY;
}

/* Whether the `ref` may be a branch or a tag. The action then fetches all of those whose names start with it.
 */
static bool has_short_ref(const wf_checkout *request)
{
    return request->ref && !wf_starts_with(request->ref, "refs/") && !wf_git_is_id(request->ref);
}

/* Gives the refs of the checkout's `origin`. */
static int list_remote_refs(const wf_value **out, const wf_checkout_work *work)
{
    const wf_checkout *request = work->request;
    if (wf_find(request->snapshot, "mirror")) {
        *out = wf_value_get(request->snapshot, "refs");
        return WF_OK;
    }
    if (request->run.copy)
        return wf_git_copy_refs(out, work->arena, request->run.copy, work->err);
    const wf_value *origin = NULL;
    WF_TRY(wf_git_origin(&origin, work->arena, request->snapshot, request->run.github, work->err));
    *out = wf_value_get(origin, "refs");
    return WF_OK;
}

/* Gives the name under which a checkout keeps a ref of its `origin`. */
static const char *local_name(wf_arena *arena, const char *ref)
{
    if (wf_git_branch_name(ref))
        return wf_format(arena, "refs/remotes/origin/%s", wf_git_branch_name(ref));
    if (wf_starts_with(ref, "refs/pull/"))
        return wf_format(arena, "refs/remotes/%s", ref + strlen("refs/"));
    return ref;
}

/* Whether a ref of `origin` is fetched beside the one that is checked out. */
static bool is_fetched(const wf_checkout *request, const char *ref)
{
    if (!wf_git_is_branch_or_tag(ref))
        return false;
    if (!request->depth ||
        (is_tag(ref) && request->tags && (!request->old_tags || has_whole_history(request))))
        return true;
    const char *name = strchr(ref + strlen("refs/"), '/') + 1;
    return has_short_ref(request) && wf_starts_with(name, request->ref);
}

/* Whether the run's own tag is fetched by its commit, as older releases do. It then has no annotation. */
static bool fetches_tag_by_commit(const wf_checkout_work *work)
{
    const wf_checkout *request = work->request;
    return request->old_tags && request->run.github && !request->ref && is_tag(work->result.ref);
}

/* Adds the ref that is checked out, and the local branch for it. */
static void add_own_ref(const wf_checkout_work *work, wf_value *refs, const wf_value *remote)
{
    const char *ref = work->result.ref;
    const char *id = work->unmerged;
    if (is_tag(ref) && !fetches_tag_by_commit(work) && wf_find(remote, ref) &&
        wf_streq(wf_git_peel_id(work->arena, work->repository, wf_text_at(remote, ref)), id))
        id = wf_text_at(remote, ref);
    if (wf_starts_with(ref, "refs/pull/"))
        id = work->result.commit;
    wf_set_text(work->arena, refs, local_name(work->arena, ref), id);
    if (wf_git_branch_name(ref))
        wf_set_text(work->arena, refs, ref, work->result.commit);
}

/* Walks back level by level from the commits in `history`, which maps each to its depth, and adds the others
 * that are within the checkout's. Sets work->shallow to where the history is cut. */
static int cut_history(wf_checkout_work *work, wf_value *history)
{
    WF_AUTO_BUF wf_buf boundary = {0};
    for (size_t i = 0; i < wf_value_count(history); i++) {
        const char *hex = wf_value_key(history, i);
        double depth = wf_value_number(wf_value_at(history, i));
        if (depth >= work->request->depth || strstr(work->shallow, hex)) {
            wf_buf_printf(&boundary, "%s\n", hex);
            continue;
        }
        WF_GIT(git_commit, commit);
        WF_TRY(wf_git_find_commit(&commit, work->repository, hex, work->err));
        for (unsigned parent = 0; parent < git_commit_parentcount(commit); parent++) {
            const char *next = wf_git_hex(work->arena, git_commit_parent_id(commit, parent));
            if (!wf_find(history, next))
                wf_set_number(work->arena, history, next, depth + 1);
        }
    }
    /* A ref still leads to the commit before a merge, which may lie past the depth. */
    if (!wf_find(history, work->unmerged))
        wf_buf_printf(&boundary, "%s\n", work->unmerged);
    work->shallow = wf_buf_keep(&boundary, work->arena);
    return WF_OK;
}

/* Adds the tags that git brings by itself, since they lead to commits that it has fetched. */
static void follow_tags(const wf_checkout_work *work, wf_value *refs, const wf_value *remote,
                        const wf_value *history)
{
    WF_EACH(ref, remote) {
        if (!is_tag(ref->key))
            continue;
        const char *commit = wf_git_peel_id(work->arena, work->repository, wf_value_text(ref->value));
        if (commit && wf_find(history, commit))
            wf_set(work->arena, refs, ref->key, ref->value);
    }
}

/* Adds the refs that come beside the one that is checked out. `history` gets the commits to walk back from,
 * unless there is no need to walk. */
static void add_fetched_refs(const wf_checkout_work *work, wf_value *refs, wf_value *history,
                             const wf_value *remote)
{
    wf_arena *arena = work->arena;
    wf_set_number(arena, history, work->result.commit, 1);
    WF_EACH(ref, remote) {
        if (wf_streq(ref->key, work->result.ref) || !is_fetched(work->request, ref->key))
            continue;
        wf_set(arena, refs, local_name(arena, ref->key), ref->value);
        if (has_whole_history(work->request) && !*work->shallow)
            continue;
        const char *commit = wf_git_peel_id(arena, work->repository, wf_value_text(ref->value));
        if (commit)
            wf_set_number(arena, history, commit, 1);
    }
}

int wf_checkout_choose_history(wf_checkout_work *work)
{
    const wf_checkout *request = work->request;
    wf_arena *arena = work->arena;
    const wf_value *listed = NULL;
    if (fetches_tag_by_commit(work) && request->tags && request->depth)
        return wf_fail(
            work->err, WF_EINVAL,
            "on GitHub too, actions/checkout before v6.0.2 fails with fetch-tags in a run on a tag; "
            "use a later release, or fetch-depth: 0");
    if (!request->depth || request->tags || has_short_ref(request) || is_tag(work->result.ref))
        WF_TRY(list_remote_refs(&listed, work));
    wf_value *remote = wf_map(arena);
    wf_extend(arena, remote, listed);
    wf_value *refs, *history;
    bool has_grown;
    do {
        refs = wf_map(arena);
        history = wf_map(arena);
        add_fetched_refs(work, refs, history, remote);
        WF_TRY(wf_checkout_deepen(&has_grown, work, remote, history));
    } while (has_grown);
    if (!has_whole_history(request))
        WF_TRY(cut_history(work, history));
    /* git follows tags only if it stores some ref, which it does not for a plain commit. */
    if (request->tags && request->old_tags && work->result.ref)
        follow_tags(work, refs, remote, history);
    if (work->result.ref)
        add_own_ref(work, refs, remote);
    work->refs = refs;
    return wf_arena_check(arena, work->err);
}
