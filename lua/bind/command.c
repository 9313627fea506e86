/* ctx:sh and os.execute. */
#include "lua/bind/bindings.h"
#include "lua/workers.h"
#include "model/workflow_schema.h"

#include <math.h>

/* As timeout(1) gives. */
enum { TIMED_OUT_CODE = 124 };

/* Names a command for a message: by its text if that is one short line. */
static const char *describe(wf_arena *arena, const wf_value *command)
{
    WF_AUTO_BUF wf_buf text = {0};
    WF_EACH(argument, command) {
        if (text.len)
            wf_buf_putc(&text, ' ');
        wf_shell_quote(&text, wf_value_text(argument->value));
    }
    wf_span whole = wf_value_span(command);
    if (text.len)
        whole = wf_span_of(text.ptr);
    whole = wf_trim(whole);
    if (whole.len >= 200 || memchr(whole.ptr, '\n', whole.len))
        return "the command";
    return wf_format(arena, "`%.*s`", (int)whole.len, whole.ptr);
}

/* Works out the arguments and the exec context of ctx:sh. `container` is NULL for the job's own place. */
static int prepare(wf_exec_context *exec_context, const char ***argv, wfl_call *call,
                   const wf_container *container)
{
    const wf_value *command = call->args[0];
    const wf_value *options = call->args[1];
    if (container)
        *exec_context = wfl_step_exec_context(call->step, container, call->arena);
    else
        WF_TRY(wfl_exec_context(exec_context, call->invocation, call->arena, call->err));
    wf_value *env = wf_object_clone(call->arena, exec_context->env);
    wf_extend(call->arena, env, wf_value_get(options, "env"));
    exec_context->env = env;
    exec_context->cwd = wf_path_resolve(call->arena, exec_context->cwd, wf_text_at(options, "cwd"));
    if (command->kind == WF_STRING)
        return wf_step_function_script(argv, exec_context, call->step, call->arena, container,
                                       wf_value_span(command), call->err);
    *argv = wf_string_list(call->arena, command);
    if (!command->count)
        return wf_fail(call->err, WF_EINVAL, "the argument list is empty");
    return WF_OK;
}

static wf_captured capture_for(wf_arena *arena, const wf_value *options, wf_buf *output, wf_buf *errors)
{
    const char *streams = wf_to_text(arena, wf_value_get(options, "capture"));
    wf_captured capture = {0};
    if (wf_word_in(streams, "true stdout both"))
        capture.streams[WF_STDOUT] = output;
    if (wf_word_in(streams, "stderr both"))
        capture.streams[WF_STDERR] = errors;
    return capture;
}

static void log_captured(const wf_exec_context *exec_context, const wf_buf *text)
{
    wf_stream stream = exec_context->output;
    if (text->len)
        wf_stream_write(&stream, (wf_span){text->ptr, text->len});
    wf_stream_end(&stream);
}

int wfl_sh(wfl_call *call, const wf_container *container)
{
    wf_arena *arena = call->arena;
    const wf_value *options = call->args[1];
    const wf_value *text = wf_value_get(options, "stdin");
    bool check = !wf_find(options, "check") || wf_flag_at(options, "check");
    double minutes = wf_number_at(options, "timeout-minutes");
    wf_exec_context exec_context;
    const char **argv = NULL;
    WF_TRY(prepare(&exec_context, &argv, call, container));
    wf_warm_note_text(exec_context.warm, wf_value_span(text));
    WF_AUTO_FD int input = -1;
    if (text) {
        input = wf_memory_file(wf_value_span(text));
        if (input < 0)
            return wf_fail_errno(call->err, "pass 'stdin'");
    }
    wf_stop timeout = {.outer = exec_context.stop, .reason = WF_TIMED_OUT, .time = WF_NEVER};
    if (minutes > 0)
        timeout.time = wf_later(wf_now(), ceil(minutes * 60000));
    exec_context.stop = &timeout;

    WF_AUTO_BUF wf_buf output = {0};
    WF_AUTO_BUF wf_buf errors = {0};
    wf_captured capture = capture_for(arena, options, &output, &errors);
    wf_child ended;
    wfl_pause(&exec_context.output);
    int status = wf_exec_run(&ended, &exec_context, argv, input, &capture, call->err);
    if (check && (status < 0 || ended.stopped || ended.code)) /* the caller will never get it */
        log_captured(&exec_context, &errors);
    WF_TRY(wf_stop_fail(timeout.outer, call->err));
    if (status == WF_ENOTFOUND && !check && ended.ended) /* as a shell would say it */
        wfl_log(call, "%s", call->err->message);
    else
        WF_TRY(status);
    if (check && ended.stopped)
        return wf_fail(call->err, WF_EINVAL, "%s timed out", describe(arena, call->args[0]));
    if (check && ended.code)
        return wf_fail(call->err, WF_EINVAL, "%s %s", describe(arena, call->args[0]),
                       wf_exit_text(arena, &ended));

    wf_value *result = wf_object(arena);
    wf_set_number(arena, result, "code", ended.stopped ? TIMED_OUT_CODE : ended.code);
    if (capture.streams[WF_STDOUT])
        wf_set(arena, result, "stdout", wf_string_from(arena, &output));
    if (capture.streams[WF_STDERR])
        wf_set(arena, result, "stderr", wf_string_from(arena, &errors));
    call->results[0] = result;
    return WF_OK;
}

static int sh(wfl_call *call)
{
    return wfl_sh(call, NULL);
}

static int execute(wfl_call *call)
{
    wf_exec_context exec_context;
    wf_child ended;
    wfl_flush(call->invocation);
    WF_TRY(wfl_exec_context(&exec_context, call->invocation, call->arena, call->err));
    wfl_pause(&exec_context.output);
    WF_TRY(wf_exec_run(&ended, &exec_context, (const char *[]){"/bin/sh", "-c", call->args[0]->text, NULL},
                       -1, NULL, call->err));
    if (!ended.code)
        call->results[0] = wf_bool(true);
    call->results[1] = wf_string(call->arena, ended.signal ? "signal" : "exit");
    call->results[2] = wf_number(call->arena, ended.signal ? ended.signal : ended.code);
    return wf_stop_fail(exec_context.stop, call->err);
}

const wf_schema wfl_command_schema = {.kinds = WF_IS_STRING | WF_IS_LIST, .item = &wf_text_schema};
const wf_schema wfl_sh_options_schema = {
    .kinds = WF_IS_MAPPING,
    .fields =
        WF_FIELDS({"env", WF_VARIABLES(NULL)}, {"cwd", &wf_string_schema},
                  {"stdin", WF_SCHEMA(.kinds = WF_IS_STRING, .is_binary = true)},
                  {"capture", WF_SCHEMA(.kinds = WF_IS_BOOL | WF_IS_STRING, .choices = "stdout stderr both")},
                  {"check", &wf_bool_schema}, {"timeout-minutes", &wf_number_schema})};

const wfl_primitive wfl_command_primitives[] = {
    {"sh",
     sh,
     WFL_METHOD,
     {{"command", &wfl_command_schema, WF_REQUIRED}, {"options", &wfl_sh_options_schema}}},
    {"execute", execute, WFL_ANYWHERE, {{"command", &wf_text_schema, WF_REQUIRED}}},
    {0},
};
