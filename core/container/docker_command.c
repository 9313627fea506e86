#include "container/docker_command.h"

#include "process/child.h"

enum { KEPT_BYTES = 16 << 20, SHOWN_LINES = 3 };

/* What an engine has printed, by stream. */
typedef struct engine_output {
    const wf_message_sink *messages;
    wf_buf text[2];
    size_t shown[2]; /* how much of the text has gone to `messages` */
} engine_output;

void wf_docker_add(wf_docker_call *call, ...)
{
    if (!call->words) {
        call->words = wf_array(call->arena);
        wf_push(call->arena, call->words, wf_string(call->arena, wf_runtime_name(call->runtime)));
    }
    va_list words;
    va_start(words, call);
    for (const char *word; (word = va_arg(words, const char *));)
        wf_push(call->arena, call->words, wf_string(call->arena, word));
    va_end(words);
}

static void take_output(void *user, int stream, wf_span bytes)
{
    engine_output *output = user;
    wf_buf *text = &output->text[stream];
    size_t *shown = &output->shown[stream];
    if (text->len > KEPT_BYTES) {
        wf_buf_resize(text, 0);
        *shown = 0;
    }
    wf_buf_add(text, bytes.ptr, bytes.len);
    if (!output->messages)
        return;
    for (;;) {
        const char *line = wf_buf_text(text) + *shown;
        const char *end = memchr(line, '\n', text->len - *shown);
        if (!end)
            return;
        wf_say(output->messages, false, "%.*s", (int)(end - line), line);
        *shown += (size_t)(end - line) + 1;
    }
}

int wf_docker_run(const char **out, const wf_docker_call *call, wf_error *err)
{
    wf_arena *arena = call->arena;
    wf_command command = {.argv = wf_string_list(arena, call->words),
                          .env = wf_variable_list(arena, call->env),
                          .cwd = "/",
                          .search_path = wf_text_at(call->env, "PATH")};
    WF_TRY(wf_arena_check(arena, err));
    engine_output output = {.messages = call->messages};
    wf_child ended;
    /* Podman's monitor and its keeper of the user namespace outlive the command. */
    wf_helper helper = {
        .command = &command, .stop = call->stop, .sink = {take_output, &output}, .leaves_daemons = true};
    int status = wf_run_helper(&ended, &helper, err);
    wf_span result = wf_trim(wf_span_of(wf_buf_text(&output.text[WF_STDOUT])));
    wf_span cause = wf_trim(wf_span_of(wf_buf_text(&output.text[WF_STDERR])));
    size_t from = wf_last_lines(cause, SHOWN_LINES);
    if (status == 0 && ended.code)
        status = wf_fail(err, WF_ESYSTEM, "%s failed: %.*s", command.argv[0], (int)(cause.len - from),
                         cause.ptr + from);
    if (status == 0 && out)
        *out = wf_strndup(arena, result.ptr, result.len);
    wf_buf_free(&output.text[WF_STDOUT]);
    wf_buf_free(&output.text[WF_STDERR]);
    return status;
}
