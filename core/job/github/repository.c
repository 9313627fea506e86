/* Gives the handlers the run's copy, and git to work in it. */
#include "git/runs_copy.h"
#include "job/internal.h"

int wf_github_repository(const char **out, wf_arena *arena, const wf_job_run *job, wf_error *err)
{
    *out = wf_path_join(arena, job->config->record.folder, WF_RUNS_COPY);
    WF_TRY(wf_arena_check(arena, err));
    return wf_runs_copy_make(*out, job->config->snapshot, wf_value_get(job->cell->contexts, "github"), err);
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
