#include "git/history.h"

#include "git/library.h"

WF_GIT_CLEANUP(git_revwalk)

int wf_git_commits_between(const wf_value **out, wf_arena *arena, const char *objects, const char *older,
                           const char *newer, size_t most, wf_error *err)
{
    WF_GIT(git_repository, repository);
    WF_GIT(git_revwalk, walk);
    git_oid id;
    WF_TRY(wf_git_open_store(&repository, objects, NULL, err));
    WF_TRY(wf_git_try(git_revwalk_new(&walk, repository), err, "read the history"));
    WF_TRY(wf_git_try(git_oid_fromstr(&id, newer) < 0 ? -1 : git_revwalk_push(walk, &id), err, "find %s",
                      newer));
    WF_TRY(wf_git_try(git_oid_fromstr(&id, older) < 0 ? -1 : git_revwalk_hide(walk, &id), err, "find %s",
                      older));
    git_revwalk_sorting(walk, GIT_SORT_TOPOLOGICAL);
    wf_value *commits = wf_array(arena);
    for (int status;
         wf_value_count(commits) < most && (status = git_revwalk_next(&id, walk)) != GIT_ITEROVER;) {
        WF_GIT(git_commit, commit);
        WF_TRY(wf_git_try(status < 0 ? status : git_commit_lookup(&commit, repository, &id), err,
                          "read the history"));
        wf_value *about = wf_object(arena);
        wf_set_text(arena, about, "commit", wf_git_hex(arena, &id));
        wf_set_text(arena, about, "author", wf_strdup(arena, git_commit_author(commit)->name));
        wf_set_text(arena, about, "subject", wf_strdup(arena, git_commit_summary(commit)));
        wf_push(arena, commits, about);
    }
    *out = commits;
    return wf_arena_check(arena, err);
}
