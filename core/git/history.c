#include "git/history.h"

#include "git/libgit2.h"

WF_GIT_CLEANUP(git_revwalk)

static void add_commit(wf_arena *arena, wf_value *commits, git_commit *commit)
{
    wf_value *about = wf_object(arena);
    wf_set_text(arena, about, "commit", wf_git_hex(arena, git_commit_id(commit)));
    wf_set_text(arena, about, "author", wf_strdup(arena, git_commit_author(commit)->name));
    wf_set_text(arena, about, "subject", wf_strdup(arena, git_commit_summary(commit)));
    wf_push(arena, commits, about);
}

/* Lists the commits from `id` back to `older`. Gives NULL if a commit is missing, even one from before
 * `older`. */
static wf_value *walk_all(wf_arena *arena, git_repository *repository, const git_oid *older, git_oid id,
                          size_t most)
{
    WF_GIT(git_revwalk, walk);
    if (git_revwalk_new(&walk, repository) < 0 || git_revwalk_push(walk, &id) < 0 ||
        git_revwalk_hide(walk, older) < 0)
        return NULL;
    git_revwalk_sorting(walk, GIT_SORT_TOPOLOGICAL);
    wf_value *commits = wf_array(arena);
    while (wf_value_count(commits) < most) {
        int status = git_revwalk_next(&id, walk);
        if (status == GIT_ITEROVER)
            break;
        WF_GIT(git_commit, commit);
        if (status < 0 || git_commit_lookup(&commit, repository, &id) < 0)
            return NULL;
        add_commit(arena, commits, commit);
    }
    return commits;
}

static wf_value *walk_first_parents(wf_arena *arena, git_repository *repository, const git_commit *older,
                                    git_oid id, size_t most)
{
    wf_value *commits = wf_array(arena);
    for (size_t i = 0; i < most && !git_oid_equal(&id, git_commit_id(older)); i++) {
        WF_GIT(git_commit, commit);
        if (git_commit_lookup(&commit, repository, &id) < 0 ||
            git_commit_time(commit) < git_commit_time(older))
            break;
        add_commit(arena, commits, commit);
        if (!git_commit_parentcount(commit))
            break;
        id = *git_commit_parent_id(commit, 0);
    }
    return commits;
}

int wf_git_commits_between(const wf_value **out, wf_arena *arena, const wf_value *snapshot, const char *older,
                           const char *newer, size_t most, wf_error *err)
{
    WF_GIT(git_repository, repository);
    WF_GIT(git_commit, base);
    git_oid from, to;
    WF_TRY(wf_git_open_store(&repository, wf_text_at(snapshot, "objects"), NULL, err));
    WF_TRY(wf_git_try(git_oid_fromstr(&to, newer), err, "find %s", newer));
    if (git_oid_fromstr(&from, older) < 0 || git_commit_lookup(&base, repository, &from) < 0)
        return wf_fail(err, WF_ENOTFOUND, "the repository no longer has %.8s", older);
    /* libgit2's own walk fails, and leaks, at a shallow history's edge. */
    if (*wf_text_at(snapshot, "shallow"))
        *out = walk_first_parents(arena, repository, base, to, most);
    else
        *out = walk_all(arena, repository, &from, to, most);
    WF_TRY(wf_arena_check(arena, err));
    if (!*out)
        return wf_git_try(-1, err, "read the history");
    return WF_OK;
}
