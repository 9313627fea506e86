#include "container/docker_command.h"

#include "process/child.h"

enum { KEPT_BYTES = 16 << 20, SHOWN_LINES = 3 };

typedef struct listener {
    const wf_message_sink *messages;
    wf_buf text[2];
    size_t said[2];
} listener;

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

static void hear(void *user, int stream, wf_span bytes)
{
    listener *self = user;
    wf_buf *text = &self->text[stream];
    size_t *said = &self->said[stream];
    if (text->len > KEPT_BYTES) {
        wf_buf_resize(text, 0);
        *said = 0;
    }
    wf_buf_add(text, bytes.ptr, bytes.len);
    for (const char *end;
         self->messages && (end = memchr(wf_buf_text(text) + *said, '\n', text->len - *said));) {
        wf_say(self->messages, false, "%.*s", (int)(end - text->ptr - (ptrdiff_t)*said), text->ptr + *said);
        *said = (size_t)(end + 1 - text->ptr);
    }
}

int wf_docker_run(const char **out, const wf_docker_call *call, wf_error *err)
{
    wf_arena *arena = call->arena;
    wf_command command = {wf_string_list(arena, call->words), wf_variable_list(arena, call->env), "/",
                          wf_text_at(call->env, "PATH")};
    WF_TRY(wf_arena_check(arena, err));
    listener heard = {call->messages};
    wf_child ended;
    /* Podman's monitor and its keeper of the user namespace outlive the command. */
    int status = wf_run_helper(
        &ended, &(wf_helper){&command, call->stop, {hear, &heard}, .leaves_daemons = true}, err);
    wf_span said = wf_trim(wf_span_of(wf_buf_text(&heard.text[WF_STDOUT]))),
            cause = wf_trim(wf_span_of(wf_buf_text(&heard.text[WF_STDERR])));
    size_t from = wf_last_lines(cause, SHOWN_LINES);
    if (status == 0 && ended.code)
        status = wf_fail(err, WF_ESYSTEM, "%s failed: %.*s", command.argv[0], (int)(cause.len - from),
                         cause.ptr + from);
    if (status == 0 && out)
        *out = wf_strndup(arena, said.ptr, said.len);
    wf_buf_free(&heard.text[WF_STDOUT]);
    wf_buf_free(&heard.text[WF_STDERR]);
    return status;
}
