/* command_parts.h: a step's scripts and commands, and the files through which those talk to the runner. */
#pragma once

#include "job/internal.h"

/* run_step.c */

/* The default shell of Lua workflows, and its stand-in for an image without bash. */
#define WF_LUA_SHELL "bash"
#define WF_LUA_SHELL_WITHOUT_BASH                                                                            \
    "sh -e -c \"(set -o pipefail) 2>/dev/null && set -o pipefail; . \\\"$0\\\"\" {0}"

/* Gives the default shell of Lua workflows that works where the job runs. */
const char *wf_job_lua_shell(const wf_job_run *job);
/* Writes a script to a file and gives the command that runs it. `shell` is NULL for the default. */
WF_MUST_USE int wf_step_script(const char ***argv, wf_step_run *run, wf_arena *arena, const char *shell,
                               wf_span script, wf_error *err);
/* Runs a command as the step's work. An exit status that the step does not accept makes it fail. */
WF_MUST_USE int wf_step_run_command(wf_step_run *run, const wf_exec_context *exec_context,
                                    const char *const *argv, wf_error *err);
/* Runs one of the runner's programs as the step's work. With `own_first`, GITHUB_PATH cannot replace it. */
WF_MUST_USE int wf_step_run_tool(wf_step_run *run, const char *const *argv, bool own_first, wf_error *err);
/* Calls a Lua function as the step's work. NULL stands for the deferred function that is due. */
WF_MUST_USE int wf_step_call(wf_step_run *run, const wf_value *function, wf_error *err);
/* Gives what a step's `run` would start, or its recipe has started: {shell, script} or {arguments}; NULL for
 * anything else. Sets run->cwd. */
const wf_value *wf_step_command(wf_step_run *run);
/* Does what a step's `run` says. */
WF_MUST_USE int wf_step_perform_run(wf_step_run *run, wf_error *err);
/* Sets a stub's outputs and runs its script, in place of the step's own work. */
WF_MUST_USE int wf_step_perform_stub(wf_step_run *run, const wf_stub *stub, wf_error *err);

/* command_files.c */

/* Makes the job's folder for scripts and command files, with the event's payload in it. */
WF_MUST_USE int wf_job_make_commands_folder(const wf_job_run *job, wf_error *err);
/* Removes that folder once the job's processes are gone, but not through a link that they have made. */
WF_MUST_USE int wf_job_remove_commands_folder(const wf_job_run *job, wf_error *err);
/* Writes a file in that folder as the job sees it, so that no link of the job's leads out of its box. */
WF_MUST_USE int wf_job_write_file(const wf_job_run *job, const char *path, wf_span content, wf_error *err);
/* Chooses the paths of the step's command files, and enters them in its `github` context. */
void wf_step_name_files(wf_step_run *run, wf_value *github);
/* Makes the step's command files. All but GITHUB_ARTIFACTS_LIST are empty. */
WF_MUST_USE int wf_step_make_files(wf_step_run *run, wf_error *err);
/* Applies what the step has written to its command files. */
void wf_step_read_files(wf_step_run *run);

typedef void (*wf_pair_handler)(void *user, const char *name, wf_span value);
/* Reads NAME=VALUE lines and NAME<<DELIMITER blocks, up to the first error. */
WF_MUST_USE int wf_parse_command_file(wf_span text, wf_pair_handler on_pair, void *user, wf_error *err);
