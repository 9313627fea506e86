/* Leads a checkout's `origin` to the run's copy, while its URL stays GitHub's.
 *
 * git hands a remote with a `vcs` to the command remote-NAME. That is an alias here, so it needs nothing in
 * the PATH. It runs remote_helper.sh from the job's folder of scripts, so the checkout holds no token, and
 * works in any job that it is passed to. */
#include "base/embed.h"
#include "git/config_text.h"
#include "git/origin.h"
#include "job/command_parts.h"
#include "model/secrets.h"

EMBED(wf_remote_helper, EMBED_FILE("core/job/github/remote_helper.sh"));

#define SCRIPT_NAME "git-remote"

/* Gives the remote that a job's pushes to `origin` go to, or NULL if they stay in the run's copy. */
static const char *users_url(wf_arena *arena, const wf_job_run *job)
{
    bool is_trusted = job->cell->workflow->dialect == WF_LUA && job->places.trusted && !job->places.box;
    if (!is_trusted || job->config->no_publish)
        return NULL;
    return wf_git_users_remote(arena, job->config->snapshot);
}

bool wf_github_pushes_to_user(const wf_job_run *job)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    return users_url(&arena, job) != NULL;
}

/* Says whether a job has a step that could bring a checkout, which a script cannot. */
static bool may_have_checkout(const wf_job *job)
{
    for (const wf_step *step = job->steps.items; step < job->steps.items + job->steps.count; step++) {
        if (step->uses || wf_kind_of(step->run) == WF_FUNCTION)
            return true;
    }
    return false;
}

static void add_variable(wf_buf *script, const char *name, const char *value)
{
    wf_buf_printf(script, "%s=", name);
    wf_shell_quote(script, value ? value : "");
    wf_buf_putc(script, '\n');
}

/* An image's git may be older than 2.29, and then takes no alias for a helper. So the job's container gets a
 * program for each alias. */
static void add_programs_to_image(const wf_job_places *places)
{
    static const char *const paths[] = {"/usr/local/bin/git-remote-wfrun",
                                        "/usr/local/bin/git-remote-wfrun-push"};
    static const char script[] =
        "#!/bin/sh\n"
        "alias=$(git config \"alias.${0##*/git-}\") && eval \"${alias#!}\" '\"$@\"'\n";
    for (size_t i = 0; i < WF_COUNT(paths); i++) {
        if (!wf_mounts_cover(&places->box_mounts, WF_WRITABLE, paths[i]))
            wf_box_write_script(places->box, paths[i], script);
    }
}

int wf_github_write_remote_helper(const wf_job_run *job, wf_error *err)
{
    if (!may_have_checkout(job->cell->job))
        return WF_OK;
    if (job->places.container)
        add_programs_to_image(&job->places);
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_BUF wf_buf script = {0};
    add_variable(&script, "own_url", wf_git_origin_url(&arena, wf_value_get(job->contexts, "github")));
    add_variable(&script, "server", wf_format(&arena, "%s" WF_ORIGIN_PATH, job->github.url));
    add_variable(&script, "token", job->github.placeholder);
    add_variable(&script, "users_url", users_url(&arena, job));
    add_variable(&script, "uncommitted",
                 wf_join_lines(&arena, wf_git_uncommitted(&arena, job->config->snapshot)));
    wf_buf_puts(&script, wf_remote_helper);
    const char *path = wf_path_join(&arena, job->commands, SCRIPT_NAME);
    WF_TRY(wf_arena_check(&arena, err));
    WF_TRY(wf_buf_check(&script, err));
    return wf_job_write_file(job, path, (wf_span){script.ptr, script.len}, err);
}

/* Adds the alias for the helper `name`. A Docker action sees the script at another path, as a later job may,
 * and so the variable comes first. A command such as sudo drops that. */
static void add_alias(wf_buf *config, wf_arena *arena, const wf_job_run *job, const char *name,
                      const char *mode)
{
    WF_AUTO_BUF wf_buf command = {0};
    wf_buf_puts(&command, "!script=${GITHUB_EVENT_PATH%/*}/" SCRIPT_NAME "; [ -f \"$script\" ] || script=");
    wf_shell_quote(&command, wf_path_join(arena, job->commands, SCRIPT_NAME));
    wf_buf_printf(&command, "; exec sh \"$script\" %s", mode);
    wf_buf_printf(config, "[alias]\n\tremote-%s = %s\n", name,
                  wf_git_quoted(arena, wf_buf_keep(&command, arena)));
}

/* Has git give the URLs that start with `prefix` to a helper. `key` is insteadOf or pushInsteadOf. */
static void add_rewrite(wf_buf *config, wf_arena *arena, const char *helper, const char *key,
                        const char *prefix)
{
    wf_buf_printf(config, "[url %s]\n\t%s = %s\n",
                  wf_git_quoted(arena, wf_format(arena, "%s::%s", helper, prefix)), key,
                  wf_git_quoted(arena, prefix));
}

/* Has the helper see every push to a server or to the user's remote, so that it can refuse uncommitted work.
 */
static void add_guard(wf_buf *config, wf_arena *arena, const wf_job_run *job)
{
    const char *const prefixes[] = {"https://", "http://", "ssh://",
                                    "git://",   "git@",    wf_git_users_remote(arena, job->config->snapshot)};
    for (size_t i = 0; i < WF_COUNT(prefixes) && prefixes[i]; i++)
        add_rewrite(config, arena, "wfrun-push", "pushInsteadOf", prefixes[i]);
}

const char *wf_github_guard_config(wf_arena *arena, const wf_job_run *job)
{
    WF_AUTO_BUF wf_buf config = {0};
    add_alias(&config, arena, job, "wfrun-push", "push");
    add_guard(&config, arena, job);
    return wf_buf_keep(&config, arena);
}

/* Has the helper see the URLs with a token in them, as actions build them to push without `origin`. */
static void add_token_rewrites(wf_buf *config, wf_arena *arena, const wf_value *github)
{
    const char *server = wf_text_at(github, "server_url");
    int scheme_length = (int)strcspn(server, ":");
    const char *const users[] = {"x-access-token:", "oauth2:", WF_PLACEHOLDER_PREFIX,
                                 wf_format(arena, "%s:", wf_text_at(github, "actor"))};
    for (size_t i = 0; i < WF_COUNT(users); i++)
        add_rewrite(config, arena, "wfrun", "insteadOf",
                    wf_format(arena, "%.*s://%s", scheme_length, server, users[i]));
}

const char *wf_github_origin_config(wf_arena *arena, const wf_job_run *job)
{
    const wf_value *github = wf_value_get(job->contexts, "github");
    const char *own_url = wf_git_origin_url(arena, github);
    WF_AUTO_BUF wf_buf config = {0};
    add_alias(&config, arena, job, "wfrun", "fetch");
    add_alias(&config, arena, job, "wfrun-push", "push");
    wf_buf_puts(&config, "[remote \"origin\"]\n\tvcs = wfrun\n");
    if (users_url(arena, job)) {
        wf_buf_printf(&config, "\tpushurl = %s\n",
                      wf_git_quoted(arena, wf_format(arena, "wfrun-push::%s", own_url)));
    } else {
        add_rewrite(&config, arena, "wfrun-push", "pushInsteadOf", wf_format(arena, "%s.git", own_url));
        add_token_rewrites(&config, arena, github);
    }
    if (wf_flag_at(job->config->snapshot, "dirty"))
        add_guard(&config, arena, job);
    /* The longest prefix wins, so this keeps the guard out of `git remote -v`. A box has no credentials for a
     * push to this very URL. */
    if (job->places.box)
        wf_buf_printf(&config, "[url %s]\n\tpushInsteadOf = %s\n", wf_git_quoted(arena, own_url),
                      wf_git_quoted(arena, own_url));
    return wf_buf_keep(&config, arena);
}
