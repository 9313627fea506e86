/* hook.h: what the two halves of `wfrun hook` share. hook.c tests a push, and hook_install.c writes and
 * removes the script by which git calls that. */
#pragma once

#include "cli/cli.h"

/* Runs git in the repository's root and gives its output, without the last newline. `words` ends in NULL. */
WF_MUST_USE int cli_hook_git(const char **out, cli *c, const char *const *words, wf_error *err);
/* Writes the pre-push hook, with the flags that were given. */
WF_MUST_USE int cli_hook_install(cli *c, wf_error *err);
/* Removes it, and puts back the hook that was there before. */
WF_MUST_USE int cli_hook_uninstall(cli *c, wf_error *err);
