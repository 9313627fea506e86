/* Explains a 401 that a program got because it took the placeholder to GitHub itself. */
#include "base/json.h"
#include "job/command_parts.h"

#include <unistd.h>

/* Says whether the end of the job's log has GitHub's words for a token that it does not know. The step that
 * got them may have passed, as one with a bare `curl` does, and left a later one to fail. */
static bool log_has_refusal(wf_log *log, wf_arena *arena)
{
    enum { SEARCHED = 256 << 10 };
    static const char *const phrases[] = {"Bad credentials", "Invalid username or token"};
    char *text = wf_alloc(arena, SEARCHED, 1);
    struct stat info;
    if (!text || fstat(log->fd, &info) < 0)
        return false;
    ssize_t length = pread(log->fd, text, SEARCHED, WF_MAX(info.st_size - SEARCHED, 0));
    for (size_t i = 0; length > 0 && i < WF_COUNT(phrases); i++) {
        if (memmem(text, (size_t)length, phrases[i], strlen(phrases[i])))
            return true;
    }
    return false;
}

/* Says whether a step was handed the placeholder, and has a 401 among its last lines. */
static bool shows_own_401(wf_step_run *run)
{
    wf_arena *arena = &run->arena;
    const char *tail = wf_value_text(wf_log_tail(&run->job->log, arena, run->log_offset));
    const char *status = strstr(tail, " 401");
    if (!status || wf_is_digit(status[strlen(" 401")]))
        return false;
    const wf_value *const given[] = {run->env, run->action_env, wf_step_command(run)};
    for (size_t i = 0; i < WF_COUNT(given); i++) {
        if (strstr(wf_json_text(arena, given[i], 0), run->job->github.placeholder))
            return true;
    }
    return false;
}

void wf_github_explain_401(wf_step_run *run)
{
    wf_job_run *job = run->job;
    if (run->outcome != WF_FAILURE || run->inherits_result || wf_github_real_token(job))
        return;
    if (!shows_own_401(run) && !log_has_refusal(&job->log, &run->arena))
        return;
    if (!atomic_exchange(&job->github.has_explained_401, true))
        wf_job_warn(
            job,
            "the step '%s' may have failed with a 401 because github.token is a placeholder, which works "
            "only at $GITHUB_API_URL and for `origin`. A program that goes to GitHub by itself needs "
            "--secret GITHUB_TOKEN, and wfrun cannot hold its writes; or --stub the step",
            run->name);
}
