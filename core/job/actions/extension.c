#include "job/actions/extension.h"

#include "base/api_scope.h"
#include "base/json.h"
#include "job/actions/internal.h"
#include "job/context_parts.h"

static bool has_name(const wf_extension *extension, const char *name)
{
    if (extension->is_action)
        return wf_equal_folded(extension->name, name);
    return wf_streq(extension->name, name);
}

const wf_extension *wf_extension_find(const wf_extension *list, const char *name, bool is_action)
{
    for (const wf_extension *extension = list; extension; extension = extension->next) {
        if (extension->is_action == is_action && has_name(extension, name))
            return extension;
    }
    return NULL;
}

wf_call wf_call_prepare(const wf_extension *extension, const wf_value *input, wf_step_run *run,
                        const wf_exec_context *exec_context, wf_arena *arena)
{
    wf_warm_note_effect(run->job->warm, "it calls the program that embeds wfrun");
    return (wf_call){.extension = extension,
                     .arena = arena,
                     .input = input,
                     .contexts = wf_value_copy(arena, run->scope.contexts),
                     .stop = exec_context->stop,
                     .output = exec_context->output,
                     .outputs = wf_map(arena)};
}

int wf_call_make(wf_call *call, wf_error *err)
{
    WF_TRY(wf_arena_check(call->arena, err));
    WF_TRY(wf_stop_fail(call->stop, err));
    wf_error host_error = {0};
    wf_callback_scope callback_scope = wf_callback_begin();
    int status = call->extension->callback(call, call->extension->user, &host_error);
    wf_callback_end(callback_scope);
    wf_stream_end(&call->output);
    WF_TRY(wf_stop_fail(call->stop, err));
    WF_TRY(wf_callback_check(status, &host_error, "the host's callback failed", err));
    return wf_arena_check(call->arena, err);
}

void wf_call_set_outputs(const wf_call *call, wf_step_run *run)
{
    WF_EACH(output, call->outputs)
        wf_step_set_output(run, output->key, wf_value_span(output->value));
}

int wf_step_run_extension(wf_step_run *run, const wf_extension *extension, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_exec_context exec_context = wf_step_exec_context(run, &arena);
    wf_call call = wf_call_prepare(extension, run->inputs, run, &exec_context, &arena);
    int status = wf_call_make(&call, err);
    wf_call_set_outputs(&call, run);
    return status;
}

const wf_value *wf_call_input(const wf_call *call)
{
    return call ? call->input : NULL;
}

const wf_value *wf_call_contexts(const wf_call *call)
{
    return call ? call->contexts : NULL;
}

int wf_call_print(wf_call *call, const char *line, wf_error *err)
{
    WF_ENTER(err);
    WF_NEED(err, call);
    WF_NEED(err, line);
    wf_stream_write(&call->output, wf_span_of(line));
    if (!wf_ends_with(line, "\n"))
        wf_stream_write(&call->output, wf_span_of("\n"));
    return wf_log_check(call->output.log, err);
}

int wf_call_output(wf_call *call, const char *name, const char *text, wf_error *err)
{
    WF_ENTER(err);
    WF_NEED(err, call);
    WF_NEED(err, name);
    WF_NEED(err, text);
    if (!*name)
        return wf_fail(err, WF_EINVAL, "an output needs a name");
    wf_set_text(call->arena, call->outputs, wf_strdup(call->arena, name), wf_strdup(call->arena, text));
    return wf_arena_check(call->arena, err);
}

/* Fails unless the call is a primitive's, which alone can return a value. */
static int check_returns(const wf_call *call, wf_error *err)
{
    if (call->extension->is_action)
        return wf_fail(err, WF_ESTATE, "the action %s can set outputs, but returns nothing",
                       call->extension->name);
    return WF_OK;
}

int wf_call_return_text(wf_call *call, const char *text, size_t length, wf_error *err)
{
    WF_ENTER(err);
    WF_NEED(err, call);
    WF_NEED(err, text);
    WF_TRY(check_returns(call, err));
    call->returned = wf_string_copy(call->arena, (wf_span){text, length});
    return wf_arena_check(call->arena, err);
}

int wf_call_return_json(wf_call *call, const char *json, wf_error *err)
{
    WF_ENTER(err);
    WF_NEED(err, call);
    WF_NEED(err, json);
    WF_TRY(check_returns(call, err));
    const wf_value *value;
    WF_TRY(wf_json_parse(&value, call->arena, wf_span_of(json), WF_JSON_EXACT_KEYS, err));
    call->returned = value;
    return WF_OK;
}

int wf_call_wait(wf_call *call, int fd, int timeout_ms, wf_error *err)
{
    WF_ENTER(err);
    WF_NEED(err, call);
    int64_t until = timeout_ms < 0 ? WF_NEVER : wf_now() + timeout_ms;
    return wf_stop_wait(call->stop, fd, POLLIN, until, err);
}
