/* wfrun hook: git's pre-push hook. It runs what GitHub would start for each ref that is being pushed. */
#include "cli/commands/hook.h"

#include "api/api.h"
#include "cli/console/output.h"
#include "git/ref_name.h"
#include "git/repo_info.h"
#include "model/filters.h"
#include "process/child.h"

#include <unistd.h>

enum {
    MAX_TAGS = 3, /* GitHub starts nothing for the tags of a push that has more */
    MAX_INPUT = 64 << 20
};

/* One `git push`. */
typedef struct git_push {
    cli *c;
    const char *remote; /* its name, or its URL if it has none */
    wf_value *updates;  /* of {ref, before, after}: the remote's ref, and its old and new object */
} git_push;

int cli_hook_git(const char **out, cli *c, const char *const *words, wf_error *err)
{
    const wf_value *env = wf_engine_environment(c->engine);
    wf_value *argv = wf_array(&c->arena);
    wf_push(&c->arena, argv, wf_string(&c->arena, "git"));
    for (; *words; words++)
        wf_push(&c->arena, argv, wf_string(&c->arena, *words));
    wf_command command = {.argv = wf_string_list(&c->arena, argv),
                          .env = wf_env_list(&c->arena, env, "GIT_DIR GIT_WORK_TREE GIT_COMMON_DIR"),
                          .cwd = c->root,
                          .search_path = wf_text_at(env, "PATH")};
    WF_TRY(wf_arena_check(&c->arena, err));
    WF_AUTO_BUF wf_buf output = {0};
    WF_TRY(wf_capture(&output, &command, NULL, err));
    *out = wf_strndup(&c->arena, wf_buf_text(&output), output.len - wf_ends_with(wf_buf_text(&output), "\n"));
    return WF_OK;
}

static void add_update(git_push *push, const char *ref, const char *before, const char *after)
{
    wf_arena *arena = &push->c->arena;
    wf_value *update = wf_object(arena);
    wf_set_text(arena, update, "ref", ref);
    wf_set_text(arena, update, "before", before);
    wf_set_text(arena, update, "after", after);
    wf_push(arena, push->updates, update);
}

/* Takes the last word off a line, or gives "". */
static const char *take_last_word(wf_arena *arena, wf_span *line)
{
    const char *space = memrchr(line->ptr, ' ', line->len);
    if (!space)
        return "";
    const char *word = wf_strndup(arena, space + 1, (size_t)(line->ptr + line->len - space - 1));
    line->len = (size_t)(space - line->ptr);
    return word;
}

/* Reads git's lines: the local ref, its object, the remote's ref and its object. The first is whatever the
 * user typed, and may hold spaces. */
static int read_from_git(git_push *push, wf_error *err)
{
    wf_arena *arena = &push->c->arena;
    WF_AUTO_BUF wf_buf text = {0};
    if (wf_read_all(&text, STDIN_FILENO, MAX_INPUT) < 0)
        return wf_fail_errno(err, "read the refs that are pushed");
    int number = 0;
    for (wf_span rest = {wf_buf_text(&text), text.len}, line; wf_split(&rest, '\n', &line);) {
        number++;
        line = wf_trim(line);
        if (!line.len)
            continue;
        const char *before = take_last_word(arena, &line);
        const char *ref = take_last_word(arena, &line);
        const char *after = take_last_word(arena, &line);
        if (!wf_git_is_id(before) || !wf_git_is_id(after) || !wf_git_is_ref_name(ref))
            return wf_fail(err, WF_EINVAL,
                           "line %d of the input is not LOCAL-REF SHA-1 REMOTE-REF SHA-1, as git gives them",
                           number);
        add_update(push, ref, before, after);
    }
    return WF_OK;
}

/* Reads the one ref of which the program pre-commit tells. For a new ref, its "from" is only the parent of
 * the first new commit, and for a whole history it gives no commits at all. */
static int read_from_pre_commit(git_push *push, const wf_value *env, wf_error *err)
{
    cli *c = push->c;
    const char *ref = wf_text_at(env, "PRE_COMMIT_REMOTE_BRANCH");
    const char *before = wf_get_text(env, "PRE_COMMIT_FROM_REF");
    const char *after = wf_get_text(env, "PRE_COMMIT_TO_REF");
    const char *branch = wf_git_branch_name(ref);
    push->remote = wf_text_at(env, "PRE_COMMIT_REMOTE_NAME");
    bool is_known = wf_streq(push->remote, wf_text_at(env, "PRE_COMMIT_REMOTE_URL"));
    if (branch && wf_git_own_ref(&c->arena, c->root,
                                 wf_format(&c->arena, "refs/remotes/%s/%s", push->remote, branch), NULL))
        is_known = true;
    if (!after)
        WF_TRY(cli_hook_git(&after, c,
                            (const char *[]){"rev-parse", "--verify", "--end-of-options",
                                             wf_text_at(env, "PRE_COMMIT_LOCAL_BRANCH"), NULL},
                            err));
    add_update(push, ref, before && is_known ? before : WF_NO_COMMIT, after);
    return WF_OK;
}

static int read_push(git_push *push, wf_error *err)
{
    cli *c = push->c;
    const wf_value *env = wf_engine_environment(c->engine);
    push->remote = cli_operand(c, 0);
    if (push->remote && !isatty(STDIN_FILENO))
        return read_from_git(push, err);
    if (!push->remote && wf_find(env, "PRE_COMMIT_REMOTE_BRANCH"))
        return read_from_pre_commit(push, env, err);
    return wf_fail(err, WF_EINVAL,
                   "git runs this before a push, once `wfrun hook --install` has made it a hook; to test "
                   "your work now, run `wfrun push`");
}

static bool is_deletion(const wf_value *update)
{
    return wf_streq(wf_text_at(update, "after"), WF_NO_COMMIT);
}

static bool is_new_tag(const wf_value *update)
{
    return wf_starts_with(wf_text_at(update, "ref"), "refs/tags/") && !is_deletion(update);
}

/* Finds where a new branch leaves what the remote has: at the parent of its oldest new commit, or at `commit`
 * if none is new. *out is NULL if its whole history is new. */
static int find_base(const char **out, const git_push *push, const char *commit, wf_error *err)
{
    wf_arena *arena = &push->c->arena;
    const char *lines;
    WF_TRY(
        cli_hook_git(&lines, push->c,
                     (const char *[]){"rev-list", "--topo-order", "--reverse", "--parents",
                                      wf_format(arena, "--max-count=%d", WF_MAX_FILTERED_COMMITS + 1), commit,
                                      "--not", wf_format(arena, "--remotes=%s", push->remote), "--", NULL},
                     err));
    const char *space = lines + strcspn(lines, " \n");
    *out = *lines ? NULL : commit;
    if (*space == ' ')
        *out = wf_strndup(arena, space + 1, strcspn(space + 1, " \n"));
    return WF_OK;
}

/* Describes an update for the run, as wf_private_options.push. */
static int describe_update(const wf_value **out, const git_push *push, const wf_value *update,
                           const char *commit, wf_error *err)
{
    wf_arena *arena = &push->c->arena;
    wf_value *about = wf_pick(arena, update, "ref before");
    const char *base = NULL;
    if (wf_streq(wf_text_at(update, "before"), WF_NO_COMMIT))
        WF_TRY(find_base(&base, push, commit, err));
    wf_set_text(arena, about, "base", base);
    /* A remote's own URL names the project, which one that `insteadOf` or `pushurl` has made may not. */
    const char *url = wf_git_remote_url(arena, push->c->root, push->remote);
    wf_value *remote = wf_object(arena);
    wf_git_describe_remote(remote, arena, url ? url : push->remote);
    wf_extend(arena, about, wf_pick(arena, remote, "repository"));
    *out = about;
    return wf_arena_check(arena, err);
}

/* Sets a bool if the run's end says that GitHub refuses one of its workflows. */
static int note_refusal(const wf_value *event, void *is_refused)
{
    WF_EACH(item, wf_value_get(event, "missing")) {
        if (wf_streq(wf_get_text(item->value, "kind"), "refused"))
            *(bool *)is_refused = true;
    }
    return 0;
}

/* Runs the workflows for c->push, and gives 0 if the push may go on. */
static int run_workflows(cli *c, const char *path)
{
    bool is_refused = false;
    cli_listener listener = {.on_event = note_refusal, .user = &is_refused};
    int status = cli_follow_run_with(c, path, NULL, &listener);
    if (listener.refusal.code)
        return out_fail(EXIT_UNUSABLE, "%s", listener.refusal.message);
    if (status == EXIT_INCOMPLETE && is_refused)
        out_notice("the push goes on: nothing failed here, but GitHub will refuse a workflow of it");
    else if (status == EXIT_INCOMPLETE)
        out_notice(
            "the push goes on: nothing failed, but the run is incomplete, so GitHub may still fail it");
    else if (status == EXIT_UNUSABLE)
        out_notice("the push goes on untested: no job could run here");
    else
        return status;
    return 0;
}

/* Finds the commit that a pushed object leads to. *out stays NULL for the tag of a file or a tree. */
static int peel(const char **out, cli *c, const char *id, wf_error *err)
{
    const char *peeled = wf_format(&c->arena, "%s^{}", id);
    const char *type;
    WF_TRY(cli_hook_git(&type, c, (const char *[]){"cat-file", "-t", peeled, NULL}, err));
    if (!wf_streq(type, "commit"))
        return WF_OK;
    return cli_hook_git(out, c, (const char *[]){"rev-parse", peeled, NULL}, err);
}

static int test_update(const git_push *push, const wf_value *update, const char *path)
{
    cli *c = push->c;
    wf_error err;
    const char *ref = wf_text_at(update, "ref");
    const char *commit = NULL;
    if (peel(&commit, c, wf_text_at(update, "after"), &err) < 0 ||
        (commit && describe_update(&c->push, push, update, commit, &err) < 0))
        return out_fail(EXIT_UNUSABLE, "%s: %s", ref, err.message);
    if (!commit)
        return 0;
    out_notice("testing the push of %.8s to %s", commit, ref);
    cli_add_flag(c, "ref", commit, false);
    return run_workflows(c, path);
}

/* Leaves out the updates for which GitHub starts nothing. */
static const wf_value *starting_updates(const git_push *push)
{
    size_t tags = 0;
    WF_EACH(update, push->updates)
        tags += is_new_tag(update->value);
    if (tags > MAX_TAGS)
        out_notice("not testing the %zu tags: GitHub starts nothing when more than %d are pushed at once",
                   tags, MAX_TAGS);
    wf_value *starting = wf_array(&push->c->arena);
    WF_EACH(entry, push->updates) {
        const wf_value *update = entry->value;
        if (wf_git_is_branch_or_tag(wf_text_at(update, "ref")) && !is_deletion(update) &&
            (tags <= MAX_TAGS || !is_new_tag(update)))
            wf_push(&push->c->arena, starting, update);
    }
    return starting;
}

/* Tests one ref after the other, until one fails. */
static int test_push(const git_push *push)
{
    cli *c = push->c;
    const wf_value *updates = starting_updates(push);
    if (!wf_value_count(updates))
        return 0;
    c->operands = wf_array(&c->arena);
    cli_add_flag(c, "event", "push", false);
    const char *path = cli_choose_workflow(c);
    int status = path ? 0 : EXIT_UNUSABLE;
    for (size_t i = 0; i < wf_value_count(updates) && !status; i++)
        status = test_update(push, wf_value_at(updates, i), path);
    return status;
}

void cli_hook_explain_failure(const cli *c)
{
    /* git gives operands, which test_push replaces by the event. */
    if (cli_operand(c, 0) || cli_has(c, "event"))
        out_notice("the push is stopped; `git push --no-verify` sends it all the same");
}

int cli_hook(cli *c)
{
    wf_error err;
    git_push push = {.c = c, .updates = wf_array(&c->arena)};
    bool installs = cli_has(c, "install"), uninstalls = cli_has(c, "uninstall");
    if (installs + uninstalls + (wf_value_count(c->operands) > 0) > 1)
        return out_fail(EXIT_UNUSABLE, "give only one of --install, --uninstall and a remote");
    int status = cli_need_repository(c, &err);
    if (status == 0 && installs)
        status = cli_hook_install(c, &err);
    else if (status == 0 && uninstalls)
        status = cli_hook_uninstall(c, &err);
    else if (status == 0)
        status = read_push(&push, &err);
    if (status < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    return test_push(&push);
}
