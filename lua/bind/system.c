/* The parts of `os` and `require` that must see the step's directory and environment, not the process's. */
#include "lua/bind/bindings.h"
#include "lua/workers.h"
#include "model/loader.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

static int get_env(wfl_call *call)
{
    wf_exec_context exec_context;
    WF_TRY(wfl_exec_context(&exec_context, call->invocation, call->arena, call->err));
    wf_warm_note_text(wf_step_warm(call->step), wf_value_span(call->args[0]));
    call->results[0] = wf_value_get(exec_context.env, call->args[0]->text);
    return WF_OK;
}

/* Answers as the standard library does: true, or nil, a message and errno. */
static int give_result(wfl_call *call, bool succeeded)
{
    if (succeeded) {
        call->results[0] = wf_bool(true);
        return WF_OK;
    }
    int number = errno;
    char buffer[100];
    const char *cause = strerror_r(number, buffer, sizeof buffer);
    call->results[1] = wf_string(call->arena, wf_format(call->arena, "%s: %s", call->args[0]->text, cause));
    call->results[2] = wf_number(call->arena, number);
    return WF_OK;
}

/* Opens the folder of a path that is to be changed, and gives the path's name in it. -1 and
 * errno on failure. */
static int open_parent(const char **name, const wfl_call *call, const wf_exec_context *exec_context,
                       const wf_value *path)
{
    size_t length = path->count;
    while (length > 1 && path->text[length - 1] == '/')
        length--;
    const char *base = *path->text == '/' ? "" : exec_context->cwd;
    const char *whole = wf_path_join(call->arena, base, wf_strndup(call->arena, path->text, length));
    *name = length ? wf_path_name(whole) : "";
    if (!wfl_may_use(call->invocation, whole, true))
        return -1;
    return wf_fs_open(&exec_context->place->fs, wf_path_parent(call->arena, whole), O_PATH | O_DIRECTORY);
}

static int remove_file(wfl_call *call)
{
    wf_exec_context exec_context;
    const char *name;
    WF_TRY(wfl_exec_context(&exec_context, call->invocation, call->arena, call->err));
    WF_AUTO_FD int parent = open_parent(&name, call, &exec_context, call->args[0]);
    if (parent < 0)
        return give_result(call, false);
    int status = unlinkat(parent, name, 0);
    if (status < 0 && errno == EISDIR)
        status = unlinkat(parent, name, AT_REMOVEDIR);
    return give_result(call, status == 0);
}

static int rename_file(wfl_call *call)
{
    wf_exec_context exec_context;
    const char *old_name, *new_name;
    WF_TRY(wfl_exec_context(&exec_context, call->invocation, call->arena, call->err));
    WF_AUTO_FD int from = open_parent(&old_name, call, &exec_context, call->args[0]);
    if (from < 0)
        return give_result(call, false);
    WF_AUTO_FD int to = open_parent(&new_name, call, &exec_context, call->args[1]);
    if (to < 0)
        return give_result(call, false);
    return give_result(call, renameat(from, old_name, to, new_name) == 0);
}

static int temporary_name(wfl_call *call)
{
    const char *folder = "/tmp";
    if (call->step)
        folder = wf_value_text(wf_dig(wf_step_contexts(call->step), "runner.temp"));
    const wf_fs *fs = call->step ? wf_step_glob(call->step).fs : &wf_host_fs;
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return wf_fail_errno(call->err, "name a file in %s", folder);
    const char *path = wf_format(call->arena, "%s/lua_%016" PRIx64, folder, random);
    WF_TRY(wf_arena_check(call->arena, call->err));
    WF_AUTO_FD int fd = fs->open(fs, path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (fd < 0)
        return wf_fail_errno(call->err, "make a file in %s", folder);
    call->results[0] = wf_string(call->arena, path);
    return WF_OK;
}

/* Gives the status for os.exit's argument. One out of range is 255: a process's would wrap, and 256 would
 * pass for success. */
static int exit_code_of(const wf_value *code)
{
    if (wf_kind_of(code) == WF_BOOL)
        return code->boolean ? 0 : 1;
    double number = wf_value_number(code);
    if (number >= 0 && number <= 255)
        return (int)number;
    return 255;
}

static int exit_step(wfl_call *call)
{
    if (wfl_is_worker())
        return wf_fail(call->err, WF_EINVAL,
                       "os.exit cannot be used in a pool, whose other items it would lose");
    if (!call->step)
        return wf_fail(call->err, WF_EINVAL, "os.exit can be used only in a step");
    call->script->exiting = true;
    call->script->exit_code = exit_code_of(call->args[0]);
    return wf_fail(call->err, WF_ESTOPPED, "exit");
}

/* (path) -> text and label, or nothing if there is no such file. */
static int read_source(wfl_call *call)
{
    wf_session *session = call->invocation->session;
    const wf_run_config *config = wf_session_config(session);
    const char *path = wf_path_resolve(call->arena, config->root, call->args[0]->text);
    WF_AUTO_BUF wf_buf text = {0};
    /* What the workflow loads at its start is in its functions' digests. */
    if (!call->invocation->diagnostics)
        wf_warm_note(wf_step_warm(call->step), WF_INPUT_MODULE, path, NULL);
    int status = wf_source_read(&text, wf_session_source(session), path, call->err);
    if (status == WF_ENOTFOUND)
        return WF_OK;
    WF_TRY(status);
    call->results[0] = wf_string_from(call->arena, &text);
    call->results[1] = wf_string(call->arena, wf_label_for(config->root, path));
    return WF_OK;
}

/* clang-format off */
#define TEXT(name) {name, &wf_text_schema, WF_REQUIRED}
/* clang-format on */

const wfl_primitive wfl_system_primitives[] = {
    {"getenv", get_env, WFL_ANYWHERE, {TEXT("name")}},
    {"remove", remove_file, WFL_ANYWHERE, {TEXT("path")}},
    {"rename", rename_file, WFL_ANYWHERE, {TEXT("from"), TEXT("to")}},
    {"tmpname", temporary_name, WFL_ANYWHERE},
    {"exit", exit_step, WFL_ANYWHERE, {{"code", WF_SCHEMA(.kinds = WF_IS_BOOL | WF_IS_NUMBER)}}},
    {"read_source", read_source, WFL_ANYWHERE, {TEXT("path")}},
    {0},
};
