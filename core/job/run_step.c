/* What a step's `run` does: a script, an argument list or a function. */
#include "job/command_parts.h"
#include "job/context_parts.h"
#include "job/test_parts.h"
#include "session/history.h"

#include <errno.h>
#include <unistd.h>

#define POWERSHELL_START "$ErrorActionPreference = 'stop'\n"
#define POWERSHELL_END "\nif ((Test-Path -LiteralPath variable:\\LASTEXITCODE)) { exit $LASTEXITCODE }\n"

/* How a shell runs a script's file, and what it needs around the script. */
typedef struct shell {
    const char *name;
    const char *arguments; /* with {0} for the file */
    const char *extension;
    const char *before, *after;
} shell;

static const shell shells[] = {
    {"bash", "--noprofile --norc -e -o pipefail {0}", ".sh", "", ""},
    {"sh", "-e {0}", ".sh", "", ""},
    {"python", "{0}", ".py", "", ""},
    {"pwsh", "-command \". '{0}'\"", ".ps1", POWERSHELL_START, POWERSHELL_END},
    {"powershell", "-command \". '{0}'\"", ".ps1", POWERSHELL_START, POWERSHELL_END},
};

const char *wf_job_lua_shell(const wf_job_run *job)
{
    return job->places.container ? job->places.container->shell : WF_LUA_SHELL;
}

/* Keeps a script in memory, and changes *file to its path there. A full disk is when cleanup matters most.
 * `err` holds the disk's error, which stands if this fails on the host too. */
static int write_to_memory(const char **file, wf_step_run *run, wf_arena *arena, wf_span script,
                           wf_error *err)
{
    if (run->job->places.box) {
        *file = wf_path_join(arena, "/dev/shm", wf_path_name(*file));
        return wf_fs_write(&run->job->place->fs, *file, script, err);
    }
    if (!wf_buf_reserve(&run->sequence->held_scripts, sizeof(int)))
        return wf_error_code(err);
    int fd = wf_memory_file(script);
    if (fd < 0)
        return wf_error_code(err);
    wf_buf_add(&run->sequence->held_scripts, &fd, sizeof fd);
    *file = wf_format(arena, "/proc/%d/fd/%d", getpid(), fd);
    return WF_OK;
}

static int write_script(const char **file, wf_step_run *run, wf_arena *arena, const char *extension,
                        wf_span script, wf_error *err)
{
    *file = wf_format(arena, "%s/script_%d%s", run->job->commands,
                      atomic_fetch_add(&run->job->script_count, 1) + 1, extension);
    WF_TRY(wf_arena_check(arena, err));
    int status = wf_job_write_file(run->job, *file, script, err);
    if (status < 0 && (errno == ENOSPC || errno == EDQUOT))
        return write_to_memory(file, run, arena, script, err);
    return status;
}

/* Gives the known shell of this name, or else one that takes a script as it is and has no arguments yet. */
static shell shell_named(const char *name)
{
    for (size_t i = 0; i < WF_COUNT(shells); i++) {
        if (wf_equal_folded(name, shells[i].name))
            return shells[i];
    }
    return (shell){.name = name, .arguments = "", .extension = "", .before = "", .after = ""};
}

int wf_step_script(const char ***argv, wf_step_run *run, wf_arena *arena, const char *spec, wf_span script,
                   wf_error *err)
{
    if (!spec || !*spec)
        spec = "bash -e {0}";
    wf_span rest = wf_trim(wf_span_of(spec));
    wf_span first = {"", 0};
    wf_split(&rest, ' ', &first);
    shell chosen = shell_named(wf_strndup(arena, first.ptr, first.len));
    if (rest.len)
        chosen.arguments = wf_strndup(arena, rest.ptr, rest.len);
    if (!strstr(chosen.arguments, "{0}"))
        return wf_fail(
            err, WF_EINVAL,
            "the shell '%s' must be bash, sh, python or pwsh, or a command with {0} for the script's file",
            spec);

    if (*chosen.before)
        script = wf_span_of(
            wf_format(arena, "%s%.*s%s", chosen.before, (int)script.len, script.ptr, chosen.after));
    wf_warm_note_text(run->job->warm, script);
    const char *file;
    WF_TRY(write_script(&file, run, arena, chosen.extension, script, err));
    wf_value *words = wf_array(arena);
    wf_push(arena, words, wf_string(arena, chosen.name));
    wf_split_arguments(arena, words, chosen.arguments, file);
    *argv = wf_string_list(arena, words);
    return wf_arena_check(arena, err);
}

int wf_step_function_script(const char ***argv, wf_exec_context *exec_context, wf_step_run *run,
                            wf_arena *arena, const wf_container *container, wf_span script, wf_error *err)
{
    if (container) {
        exec_context->search_path = wf_text_at(container->env, "PATH");
        return wf_step_script(argv, run, arena, container->shell, script, err);
    }
    exec_context->search_path = wf_step_tool_path(run, arena);
    return wf_step_script(argv, run, arena, wf_job_lua_shell(run->job), script, err);
}

static bool is_acceptable(const wf_step_run *run, int code)
{
    WF_EACH(entry, run->step->ok_exit_codes) {
        if (wf_value_number(entry->value) == code)
            return true;
    }
    return code == 0;
}

int wf_step_run_command(wf_step_run *run, const wf_exec_context *exec_context, const char *const *argv,
                        wf_error *err)
{
    wf_child ended;
    WF_TRY(wf_arena_check(&run->arena, err));
    WF_TRY(wf_exec_run(&ended, exec_context, argv, -1, NULL, err));
    if (ended.stopped)
        return wf_stop_fail(run->stop, err);
    run->exit_code = ended.code;
    if (!is_acceptable(run, ended.code))
        wf_step_fail(run, "the command %s", wf_exit_text(&run->arena, &ended));
    return WF_OK;
}

int wf_step_run_tool(wf_step_run *run, const char *const *argv, bool own_first, wf_error *err)
{
    wf_exec_context exec_context = wf_step_exec_context(run, &run->arena);
    exec_context.search_path =
        wf_format(&run->arena, "%s:%s:%s", own_first ? run->job->places.tool_path : "",
                  wf_step_tool_path(run, &run->arena), wf_text_at(exec_context.env, "PATH"));
    return wf_step_run_command(run, &exec_context, argv, err);
}

static int run_script(wf_step_run *run, const char *spec, const wf_value *script, wf_error *err)
{
    const char **argv = NULL;
    WF_TRY(wf_step_script(&argv, run, &run->arena, spec, wf_value_span(script), err));
    int status = wf_step_run_tool(run, argv, false, err);
    if (status == WF_ENOTFOUND && wf_streq(argv[0], "python")) { /* many systems have only this name */
        argv[0] = "python3";
        status = wf_step_run_tool(run, argv, false, err);
    }
    return status;
}

int wf_step_call(wf_step_run *run, const wf_value *function, wf_error *err)
{
    wf_job_run *job = run->job;
    wf_script_call call = {.kind = function ? WF_CALL_STEP : WF_CALL_DEFERRED,
                           .function = function,
                           .step = run,
                           .scope = &run->scope,
                           .stop = run->stop};
    wf_place_reclaim(job->place);
    WF_TRY(job->config->scripting->call(&run->sequence->script, job->session, &call, err));
    run->exit_code = call.exit_code;
    if (!is_acceptable(run, call.exit_code))
        wf_step_fail(run, "the function exited with status %d", call.exit_code);
    return WF_OK;
}

/* Sets the step's working directory. The job's default does not reach into a composite action. */
static int enter_directory(wf_step_run *run, wf_error *err)
{
    const char *directory = "";
    WF_TRY(wf_expand_text(&directory, &run->arena, run->step->working_directory, &run->scope, err));
    if (!*directory && !run->frame->action_path)
        directory = run->job->working_directory;
    run->cwd = wf_path_resolve(&run->arena, run->job->workspace, directory);
    return WF_OK;
}

/* Says whether the default shell is sh, as on GitHub: in a job's container, and on a runner without bash. */
static bool defaults_to_sh(const wf_job_places *places)
{
    if (!places->container)
        return false;
    return !places->stands_for_runner || !wf_streq(places->container->shell, WF_LUA_SHELL);
}

/* Evaluates a step's `run` into `command`: {shell, script} or {arguments}. */
static int read_command(wf_value *command, wf_step_run *run, wf_error *err)
{
    const wf_value *written = run->step->run;
    const wf_value *value;
    WF_TRY(wf_expand(&value, &run->arena, written, &run->scope, err));
    if (wf_kind_of(written) == WF_ARRAY) {
        wf_set(&run->arena, command, "arguments", value);
        if (!wf_value_count(value))
            return wf_fail(err, WF_EINVAL, "the argument list is empty");
        return WF_OK;
    }
    if (!wf_is_scalar(value))
        return wf_fail(err, WF_EINVAL, "%s: 'run' must be a string, but is %s",
                       wf_pos_text(&run->arena, written->pos), wf_kind_name(value->kind));
    const char *spec = run->job->shell;
    WF_TRY(wf_expand_text(&spec, &run->arena, run->step->shell, &run->scope, err));
    if ((!spec || !*spec) && defaults_to_sh(&run->job->places))
        spec = "sh";
    wf_set_text(&run->arena, command, "shell", spec);
    wf_set(&run->arena, command, "script", wf_stringify(&run->arena, value));
    return wf_arena_check(&run->arena, err);
}

const wf_value *wf_step_command(wf_step_run *run)
{
    wf_value *command = wf_object(&run->arena);
    wf_error ignored; /* running the step reports it */
    if (!run->step->run || enter_directory(run, &ignored) < 0)
        return NULL;
    if (run->step->run->kind == WF_FUNCTION) {
        wf_set(&run->arena, command, "arguments", run->repeat_command);
        return run->repeat_command ? command : NULL;
    }
    if (read_command(command, run, &ignored) < 0)
        return NULL;
    return command;
}

static int perform(wf_step_run *run, wf_error *err)
{
    if (wf_kind_of(run->step->run) == WF_FUNCTION) {
        struct stat info;
        if (wf_fs_stat(&run->job->place->fs, run->cwd, true, &info) < 0)
            return wf_fail_errno(err, "enter the working directory %s", run->cwd);
        return wf_step_call(run, run->step->run, err);
    }
    wf_value *command = wf_object(&run->arena);
    WF_TRY(read_command(command, run, err));
    if (wf_find(command, "script"))
        return run_script(run, wf_get_text(command, "shell"), wf_value_get(command, "script"), err);
    wf_exec_context exec_context = wf_step_exec_context(run, &run->arena);
    return wf_step_run_command(run, &exec_context,
                               wf_string_list(&run->arena, wf_value_get(command, "arguments")), err);
}

int wf_step_perform_run(wf_step_run *run, wf_error *err)
{
    WF_TRY(enter_directory(run, err));
    WF_TRY(wf_step_expect_reports(run, err));
    if (run->reports.before)
        wf_session_expect_result(run->job->session);
    int status = perform(run, err);
    if (status == WF_ESTOPPED)
        return status;
    if (status < 0)
        wf_step_fail(run, "%s", err->message); /* the first error is the one that is shown */
    wf_step_judge_reports(run);
    return WF_OK;
}

int wf_step_perform_stub(wf_step_run *run, const wf_stub *stub, wf_error *err)
{
    wf_log_line(&run->job->log, run->number, "stubbed by '%s'", stub->pattern);
    WF_EACH(output, stub->outputs)
        wf_step_set_output(run, output->key, wf_value_span(output->value));
    if (!stub->run)
        return WF_OK;
    return run_script(run, wf_job_lua_shell(run->job), stub->run, err);
}
