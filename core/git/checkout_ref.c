/* Finds the commit that a checkout's `ref` means. */
#include "git/checkout_parts.h"

#include "git/origin.h"
#include "git/ref_name.h"
#include "git/snapshot.h"

/* Finds a full ref, or else a branch or a tag, among some refs. */
static const wf_entry *find_ref(wf_arena *arena, const wf_value *refs, const char *given)
{
    static const char *const prefixes[] = {"", "refs/heads/", "refs/tags/"};
    const wf_entry *found = NULL;
    for (size_t i = 0; i < WF_COUNT(prefixes) && !found; i++)
        found = wf_find(refs, wf_format(arena, "%s%s", prefixes[i], given));
    return found;
}

/* Looks among what the run's jobs have pushed. out->commit stays NULL if it is not there. */
static int find_pushed(wf_checked_out *out, wf_arena *arena, const wf_checkout *request, wf_error *err)
{
    WF_GIT(git_repository, copy);
    if (wf_git_is_id(request->ref)) {
        WF_TRY(wf_git_open_store(&copy, wf_path_join(arena, request->run.copy, "objects"), NULL, err));
        out->commit = wf_git_peel_id(arena, copy, request->ref);
        return WF_OK;
    }
    const wf_value *now = NULL;
    const wf_value *first = NULL;
    WF_TRY(wf_git_copy_refs(&now, arena, request->run.copy, err));
    WF_TRY(wf_git_origin(&first, arena, request->snapshot, request->run.github, err));
    const wf_entry *ref = find_ref(arena, now, request->ref);
    if (!ref || wf_streq(wf_value_text(ref->value), wf_get_text(wf_value_get(first, "refs"), ref->key)))
        return WF_OK;
    WF_TRY(wf_git_open_store(&copy, wf_path_join(arena, request->run.copy, "objects"), NULL, err));
    out->commit = wf_git_peel_id(arena, copy, wf_value_text(ref->value));
    out->ref = ref->key;
    return WF_OK;
}

/* Looks among the run's own refs and commits. out->commit stays NULL if it is none of them. */
static void find_in_run(wf_checked_out *out, wf_arena *arena, const wf_checkout *request)
{
    const wf_value *snapshot = request->snapshot;
    if (wf_git_is_id(request->ref)) {
        const wf_value *commits = wf_pick(arena, snapshot, WF_SNAPSHOT_COMMITS);
        WF_EACH(commit, commits) {
            if (wf_equal_folded(request->ref, wf_value_text(commit->value)))
                out->commit = wf_value_text(commit->value);
        }
        return;
    }
    const wf_entry *ref =
        find_ref(arena, wf_git_run_refs(arena, snapshot, request->run.github), request->ref);
    if (!ref)
        return;
    out->ref = ref->key;
    out->commit = wf_value_text(ref->value);
    /* The user's branch may also be a pull request's base, but whoever checks it out wants the work. */
    if (wf_streq(ref->key, wf_get_text(snapshot, "ref")) &&
        !wf_streq(ref->key, wf_get_text(request->run.github, "ref")))
        out->commit = wf_snapshot_tip(snapshot);
}

static int find_in_users_repository(wf_checked_out *out, wf_arena *arena, const wf_checkout *request,
                                    wf_error *err)
{
    const char *root = wf_text_at(request->snapshot, "root");
    if (!wf_get_text(request->snapshot, "borrowed"))
        return wf_fail(err, WF_EINVAL, "%s is no git repository, so it has no refs", root);
    if (request->resolved) {
        out->commit = wf_text_at(request->resolved, "commit");
        out->ref = wf_get_text(request->resolved, "ref");
        return WF_OK;
    }
    WF_GIT(git_repository, source);
    WF_TRY(wf_git_open(&source, root, err));
    return wf_git_resolve(&out->commit, &out->ref, arena, source, request->ref, err);
}

int wf_git_choose_commit(wf_checked_out *out, wf_arena *arena, const wf_checkout *request, wf_error *err)
{
    const wf_value *snapshot = request->snapshot;
    *out = (wf_checked_out){.is_from_run = true};
    if (wf_find(snapshot, "mirror")) {
        out->commit = wf_get_text(snapshot, "commit");
        out->ref = wf_get_text(snapshot, "ref");
    } else if (!request->ref) {
        out->commit = wf_snapshot_sha(snapshot);
        out->ref = wf_get_text(request->run.github, "ref");
    } else {
        out->commit = wf_get_text(wf_value_get(snapshot, "renamed"), request->ref);
    }
    if (!out->commit && request->ref && request->run.copy)
        WF_TRY(find_pushed(out, arena, request, err));
    if (!out->commit && request->ref)
        find_in_run(out, arena, request);
    if (out->commit)
        return WF_OK;
    if (!request->ref)
        return wf_fail(err, WF_EINVAL, "the source has no commit");
    out->is_from_run = false;
    return find_in_users_repository(out, arena, request, err);
}
