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

static const char *users_url(wf_arena *arena, const wf_job_run *job)
{
    return wf_git_users_remote(arena, job->config->snapshot);
}

bool wf_github_pushes_to_user(const wf_job_run *job)
{
    bool is_trusted = job->cell->workflow->dialect == WF_LUA && job->places.trusted && !job->places.box;
    return is_trusted && !job->config->no_publish && wf_get_text(job->config->snapshot, "origin");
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
    add_variable(&script, "is_trusted", wf_github_pushes_to_user(job) ? "yes" : NULL);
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

/* Has the helper see every push to a server or to the user's remote. It holds those to the run's repository,
 * whatever form its address has, and refuses uncommitted work. */
static void add_guard(wf_buf *config, wf_arena *arena, const wf_job_run *job)
{
    const char *const prefixes[] = {"https://", "http://", "ssh://", "git://", "git@", users_url(arena, job)};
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

/* Has the helper see the fetches from the usual other forms of the repository's address. That address itself
 * cannot be among them, since git would then show the change in `git remote get-url origin`. */
static void add_fetch_rewrites(wf_buf *config, wf_arena *arena, const wf_value *github)
{
    const char *server = wf_text_at(github, "server_url");
    const char *scheme = wf_strndup(arena, server, strcspn(server, ":"));
    const char *const prefixes[] = {wf_format(arena, "%s.git", wf_git_origin_url(arena, github)),
                                    wf_format(arena, "%s://x-access-token:", scheme),
                                    wf_format(arena, "%s://oauth2:", scheme),
                                    wf_format(arena, "%s://%s:", scheme, wf_text_at(github, "actor")),
                                    wf_format(arena, "%s://" WF_PLACEHOLDER_PREFIX, scheme)};
    for (size_t i = 0; i < WF_COUNT(prefixes); i++)
        add_rewrite(config, arena, "wfrun", "insteadOf", prefixes[i]);
}

const char *wf_github_origin_config(wf_arena *arena, const wf_job_run *job)
{
    const wf_value *github = wf_value_get(job->contexts, "github");
    bool pushes_to_user = wf_github_pushes_to_user(job);
    /* git rewrites no `pushurl`, so this one also keeps the guard out of `git remote -v`. */
    const char *push_url =
        wf_format(arena, "%s%s", pushes_to_user ? "wfrun-push::" : "", wf_git_origin_url(arena, github));
    WF_AUTO_BUF wf_buf config = {0};
    add_alias(&config, arena, job, "wfrun", "fetch");
    add_alias(&config, arena, job, "wfrun-push", "push");
    wf_buf_printf(&config, "[remote \"origin\"]\n\tvcs = wfrun\n\tpushurl = %s\n",
                  wf_git_quoted(arena, push_url));
    if (!pushes_to_user)
        add_fetch_rewrites(&config, arena, github);
    if (!pushes_to_user || wf_flag_at(job->config->snapshot, "dirty"))
        add_guard(&config, arena, job);
    return wf_buf_keep(&config, arena);
}
