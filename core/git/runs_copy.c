#include "git/runs_copy.h"

#include "git/libgit2.h"
#include "git/origin.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* A push is checked and limited as on GitHub. Without `alternateRefsCommand`, git would tell a job that
 * pushes the ids of all the user's refs, their stash among them. */
static const char config[] = "[core]\n"
                             "\trepositoryformatversion = 0\n"
                             "\tbare = true\n"
                             "\talternateRefsCommand = true\n"
                             "[gc]\n"
                             "\tauto = 0\n"
                             "[uploadpack]\n"
                             "\tallowReachableSHA1InWant = true\n"
                             "\tallowFilter = true\n"
                             "[receive]\n"
                             "\tadvertisePushOptions = true\n"
                             "\tautogc = false\n"
                             "\tfsckObjects = true\n"
                             "\thideRefs = refs/pull\n"
                             "\tunpackLimit = 1\n";

static const char *packed_refs(wf_arena *arena, const wf_value *refs)
{
    WF_AUTO_BUF wf_buf lines = {0};
    WF_EACH(ref, refs)
        wf_buf_printf(&lines, "%s %s\n", wf_value_text(ref->value), ref->key);
    return wf_buf_keep(&lines, arena);
}

static int write_repository(const char *folder, wf_arena *arena, const wf_value *origin, wf_error *err)
{
    const struct {
        const char *name, *text;
    } files[] = {
        {"HEAD", wf_format(arena, "ref: refs/heads/%s\n", wf_text_at(origin, "default_branch"))},
        {"config", config},
        {"packed-refs", packed_refs(arena, wf_value_get(origin, "refs"))},
        {"shallow", wf_text_at(origin, "shallow")},
        {"objects/info/alternates", wf_join_lines(arena, wf_value_get(origin, "objects"))},
    };
    WF_TRY(wf_make_folders(wf_path_join(arena, folder, "objects/info"), 0700, err));
    WF_TRY(wf_make_folders(wf_path_join(arena, folder, "refs/heads"), 0700, err));
    WF_TRY(wf_arena_check(arena, err));
    for (size_t i = 0; i < WF_COUNT(files); i++) {
        if (*files[i].text)
            WF_TRY(wf_write_file(wf_path_join(arena, folder, files[i].name), wf_span_of(files[i].text), err));
    }
    return wf_arena_check(arena, err);
}

int wf_runs_copy_make(const char *folder, const wf_value *snapshot, const wf_value *github, wf_error *err)
{
    if (wf_exists(folder))
        return WF_OK;
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *origin;
    char *draft = (char *)wf_format(&arena, "%s" WF_DRAFT_MARK "XXXXXX", folder);
    WF_TRY(wf_git_origin(&origin, &arena, snapshot, github, err));
    if (!mkdtemp(draft))
        return wf_fail_errno(err, "make %s", draft);
    int status = write_repository(draft, &arena, origin, err);
    /* Of the jobs that make it at once, also on several machines, the first wins. */
    if (status == 0 && rename(draft, folder) < 0 && errno != ENOTEMPTY && errno != EEXIST)
        status = wf_fail_errno(err, "make %s", folder);
    wf_discard_tree(draft);
    return status;
}

int wf_runs_copy_repeat_push(const char *folder, const char *earlier, const char *ref, const char *id,
                             wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_GIT(git_repository, repository);
    WF_GIT(git_reference, made);
    git_oid target;
    const char *from = wf_path_join(&arena, earlier, "objects");
    const char *to = wf_path_join(&arena, folder, "objects");
    WF_TRY(wf_arena_check(&arena, err));
    WF_TRY(wf_link_tree(from, to, err));
    WF_TRY(wf_git_open(&repository, folder, err));
    int status;
    if (!id)
        status = git_reference_remove(repository, ref);
    else if ((status = git_oid_fromstr(&target, id)) == 0)
        status = git_reference_create(&made, repository, ref, &target, true, NULL);
    if (!id && status == GIT_ENOTFOUND)
        return WF_OK;
    return wf_git_try(status, err, "repeat the earlier run's push to %s", ref);
}
