/* The run's copy: a bare repository that has the refs of git/origin.h, and borrows their objects. */
#include "git/origin.h"
#include "job/internal.h"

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
                             "\tallowAnySHA1InWant = true\n"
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

int wf_github_repository(const char **out, wf_arena *arena, const wf_job_run *job, wf_error *err)
{
    const char *folder = wf_path_join(arena, job->config->record.folder, WF_RUNS_COPY);
    char *draft = (char *)wf_format(arena, "%s" WF_DRAFT_MARK "XXXXXX", folder);
    WF_TRY(wf_arena_check(arena, err));
    *out = folder;
    if (wf_exists(folder))
        return WF_OK;
    const wf_value *origin;
    WF_TRY(wf_git_origin(&origin, arena, job->config->snapshot, wf_value_get(job->cell->contexts, "github"),
                         err));
    if (!mkdtemp(draft))
        return wf_fail_errno(err, "make %s", draft);
    int status = write_repository(draft, arena, origin, err);
    /* Of the jobs that make it at once, also on several machines, the first wins. */
    if (status == 0 && rename(draft, folder) < 0 && errno != ENOTEMPTY && errno != EEXIST)
        status = wf_fail_errno(err, "make %s", folder);
    wf_discard_tree(draft);
    return status;
}

wf_command wf_github_git_command(wf_arena *arena, const wf_job_run *job, const char *repository,
                                 const char *const *argv, const wf_value *more_env)
{
    wf_value *env = wf_pick(arena, job->config->net.env, "PATH GIT_EXEC_PATH LD_LIBRARY_PATH TMPDIR");
    wf_set_text(arena, env, "GIT_DIR", repository);
    wf_set_text(arena, env, "GIT_CONFIG_NOSYSTEM", "1");
    wf_set_text(arena, env, "LC_ALL", "C");
    wf_extend(arena, env, more_env);
    return (wf_command){.argv = argv,
                        .env = wf_variable_list(arena, env),
                        .cwd = repository,
                        .search_path = wf_text_at(env, "PATH")};
}
