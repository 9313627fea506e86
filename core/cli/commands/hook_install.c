/* wfrun hook --install and --uninstall. The hook is hook.sh between a heading and a line that calls wfrun. A
 * hook that was there before moves to EARLIER_HOOK, and hook.sh runs it first. */
#include "cli/commands/hook.h"

#include "api/api.h"
#include "base/digest.h"
#include "base/embed.h"
#include "cli/console/output.h"
#include "git/tracked.h"
#include "model/loader.h"
#include "options/options.h"

#include <stdio.h>
#include <unistd.h>

EMBED(wf_hook_script, EMBED_FILE("core/cli/commands/hook.sh"));

#define EARLIER_HOOK "pre-push.before-wfrun"
/* The script's start. The digest of all further lines follows it, by which an edit shows. */
#define HEADING "#!/bin/sh\n# Written by `wfrun hook --install`, and removed by `wfrun hook --uninstall`. "

enum { MAX_SCRIPT = 1 << 20 };

typedef enum hook_state { ABSENT, OURS, EDITED, FOREIGN } hook_state;

typedef struct hook_files {
    const char *folder, *hook, *earlier;
    const char *label; /* of the hook, for messages */
    hook_state state;
} hook_files;

static bool has_entry(const char *path)
{
    struct stat info;
    return lstat(path, &info) == 0;
}

static hook_state state_of(wf_arena *arena, const char *path)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_error unreadable;
    if (!has_entry(path))
        return ABSENT;
    if (wf_read_file(&text, path, MAX_SCRIPT, &unreadable) < 0 ||
        !wf_starts_with(wf_buf_text(&text), HEADING))
        return FOREIGN;
    const char *digest = text.ptr + strlen(HEADING);
    const char *end = strchr(digest, '\n');
    return end && wf_starts_with(digest, wf_digest_name(arena, end + 1)) ? OURS : EDITED;
}

static int find_hook(hook_files *out, cli *c, wf_error *err)
{
    wf_arena *arena = &c->arena;
    const char *folder;
    WF_TRY(cli_hook_git(&folder, c, (const char *[]){"rev-parse", "--git-path", "hooks", NULL}, err));
    out->folder = wf_resolve_links(arena, wf_path_resolve(arena, c->root, folder));
    out->hook = wf_path_join(arena, out->folder, "pre-push");
    out->earlier = wf_path_join(arena, out->folder, EARLIER_HOOK);
    out->label = wf_label_for(c->root, out->hook);
    out->state = state_of(arena, out->hook);
    if (out->state == EDITED)
        return wf_fail(err, WF_EEXISTS, "%s was edited after wfrun wrote it; change or remove it yourself",
                       out->label);
    return wf_arena_check(arena, err);
}

/* Gives a flag's value as the hook needs it, which runs in the repository's root. */
static const char *value_from_root(cli *c, const char *flag, const char *value)
{
    wf_arena *arena = &c->arena;
    const char *path = value;
    if (wf_streq(flag, "action") && strchr(value, '='))
        path = strchr(value, '=') + 1;
    else if (!wf_option_is(flag, WF_OPTION_PATH) && !wf_streq(flag, "workflows"))
        return value;
    if (*path == '/' || wf_streq(c->cwd, c->root))
        return value;
    return wf_format(arena, "%.*s%s", (int)(path - value), value,
                     wf_path_relative(arena, c->root, wf_path_resolve(arena, c->cwd, path)));
}

/* Gives the words that follow the program's name in the hook, quoted for the shell. */
static int hook_arguments(const char **out, cli *c, wf_error *err)
{
    wf_options checked;
    double timeout;
    WF_TRY(cli_options(&checked, c, err));
    WF_TRY(cli_duration(&timeout, c, "timeout", err));
    WF_AUTO_BUF wf_buf line = {0};
    wf_buf_puts(&line, "hook");
    WF_EACH(flag, c->flags) {
        if (wf_word_in(flag->key, "install directory"))
            continue;
        const char *written = wf_format(&c->arena, "--%s", flag->key);
        bool takes_value;
        cli_flag_name(wf_span_of(written), &takes_value);
        WF_EACH(entry, flag->value) {
            const char *value = wf_value_text(entry->value);
            if (wf_streq(flag->key, "secret") && strchr(value, '='))
                return wf_fail(err, WF_EINVAL,
                               "the hook's file would hold the value of --secret; give only its name, or use "
                               "--secret-file");
            wf_buf_printf(&line, " %s%s", written, takes_value ? " " : "");
            if (takes_value)
                wf_shell_quote(&line, value_from_root(c, flag->key, value));
        }
    }
    wf_buf_puts(&line, " -- \"$@\"");
    *out = wf_buf_keep(&line, &c->arena);
    return WF_OK;
}

static const char *script_text(cli *c, const char *arguments)
{
    WF_AUTO_BUF wf_buf body = {0};
    wf_buf_printf(&body, "%s\nrun_wfrun ", strchr(wf_hook_script, '\n') + 1);
    wf_shell_quote(&body, wf_engine_program(c->engine));
    wf_buf_printf(&body, " %s\n", arguments);
    const char *text = wf_buf_keep(&body, &c->arena);
    return wf_format(&c->arena, HEADING "%s\n%s", wf_digest_name(&c->arena, text), text);
}

/* Tells whether core.hooksPath names one folder for all of the user's repositories. */
static bool serves_other_repositories(cli *c)
{
    const char *setting; /* its scope, a tab and its value */
    wf_error unset;
    if (cli_hook_git(&setting, c,
                     (const char *[]){"config", "--show-scope", "--path", "core.hooksPath", NULL},
                     &unset) < 0)
        return false;
    return wf_starts_with(setting, "global\t/") || wf_starts_with(setting, "system\t/");
}

static bool is_tracked(cli *c, const char *path)
{
    const char *inside = wf_path_within(c->root, path);
    wf_value *paths = wf_array(&c->arena);
    wf_push(&c->arena, paths, wf_string(&c->arena, inside));
    return inside && !wf_value_count(wf_git_untracked(&c->arena, c->root, paths));
}

static bool have_same_content(const char *a, const char *b)
{
    WF_AUTO_BUF wf_buf first = {0};
    WF_AUTO_BUF wf_buf second = {0};
    wf_error unreadable;
    return wf_read_file(&first, a, MAX_SCRIPT, &unreadable) == 0 &&
           wf_read_file(&second, b, MAX_SCRIPT, &unreadable) == 0 && first.len == second.len &&
           memcmp(wf_buf_text(&first), wf_buf_text(&second), first.len) == 0;
}

/* Says why the hook's place cannot be taken without harm, or gives NULL. */
static const char *obstacle(cli *c, const hook_files *files)
{
    wf_arena *arena = &c->arena;
    if (serves_other_repositories(c))
        return wf_format(arena, "core.hooksPath makes %s the hook of all your repositories", files->label);
    if (is_tracked(c, files->hook))
        return wf_format(arena, "git tracks %s, so it is everyone's hook", files->label);
    if (files->state != FOREIGN)
        return NULL;
    if (state_of(arena, wf_format(arena, "%s.legacy", files->hook)) == OURS)
        return wf_format(arena,
                         "%s already calls wfrun's hook, which pre-commit has renamed to pre-push.legacy",
                         files->label);
    if (has_entry(files->earlier) && !have_same_content(files->hook, files->earlier))
        return wf_format(arena, "%s has replaced wfrun's hook, and " EARLIER_HOOK " still holds an older one",
                         files->label);
    return NULL;
}

/* Puts a new script in the hook's place. A failure leaves the old hook as it was. */
static int write_hook(const hook_files *files, wf_arena *arena, const char *text, wf_error *err)
{
    WF_AUTO_FD int fd = -1;
    const char *draft;
    WF_TRY(wf_make_folders(files->folder, 0777, err));
    WF_TRY(wf_open_draft_file(&fd, &draft, arena, files->folder, err));
    bool is_written = wf_write_all(fd, text, strlen(text)) == 0 && fchmod(fd, 0755) == 0;
    bool moves = is_written && files->state == FOREIGN;
    if (moves && rename(files->hook, files->earlier) < 0)
        is_written = moves = false;
    if (is_written && rename(draft, files->hook) == 0)
        return WF_OK;
    int status = wf_fail_errno(err, "write %s", files->label);
    unlink(draft);
    if (moves)
        rename(files->earlier, files->hook);
    return status;
}

int cli_hook_install(cli *c, wf_error *err)
{
    hook_files files;
    const char *arguments = NULL;
    WF_TRY(hook_arguments(&arguments, c, err));
    WF_TRY(find_hook(&files, c, err));
    const char *why_not = obstacle(c, &files);
    if (why_not)
        return wf_fail(err, WF_EEXISTS,
                       "%s, and nothing was changed. A hook of your own can test pushes with this line, if "
                       "nothing before it reads the input:\n  wfrun %s || exit",
                       why_not, arguments);
    const char *text = script_text(c, arguments);
    WF_TRY(wf_arena_check(&c->arena, err));
    WF_TRY(write_hook(&files, &c->arena, text, err));
    out_printf("%s %s: `git push` now runs what GitHub would start.\n",
               files.state == OURS ? "Updated" : "Wrote", files.label);
    if (files.state == FOREIGN)
        out_printf("The hook that was there is now " EARLIER_HOOK "%s.\n",
                   access(files.earlier, X_OK) == 0 ? ", and runs first" : "");
    return WF_OK;
}

int cli_hook_uninstall(cli *c, wf_error *err)
{
    hook_files files;
    WF_TRY(find_hook(&files, c, err));
    if (files.state != OURS) {
        out_printf("wfrun has no hook at %s, so nothing was changed.\n", files.label);
        return WF_OK;
    }
    bool restores = has_entry(files.earlier);
    if ((restores ? rename(files.earlier, files.hook) : unlink(files.hook)) < 0)
        return wf_fail_errno(err, "remove %s", files.label);
    out_printf("Removed wfrun's hook %s%s.\n", files.label,
               restores ? ", and put back the one before it" : "");
    return WF_OK;
}
