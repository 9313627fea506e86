/* A step's output has the same effects however it is cut; escapes carry any bytes; stopped commands do
 * nothing; no command shows a secret. The first byte chooses the cuts. */
#include "tests/fuzz/step.h"

#define SECRET "plum-secret"
#define TOKEN "stop42"

static const wf_value *print(wf_arena *arena, const char *before, wf_span text, size_t largest)
{
    fuzz_step *step = fuzz_step_begin(arena, text.len % 2);
    wf_stream stream = wf_step_output_stream(&step->run);
    wf_stream_write(&stream, wf_span_of(before));
    for (size_t at = 0, size; at < text.len; at += size) {
        size = largest ? WF_MIN(1 + at * 7 % largest, text.len - at) : text.len;
        wf_stream_write(&stream, fuzz_exact_copy(arena, (wf_span){text.ptr + at, size}));
    }
    wf_stream_end(&stream);
    return fuzz_step_end(arena, step);
}

static bool holds(wf_span text, const char *part)
{
    return memmem(text.ptr, text.len, part, strlen(part));
}

static void check_secrecy(wf_arena *arena, const wf_value *done)
{
    EXPECT(!holds(wf_value_span(wf_value_get(done, "log")), SECRET) &&
               !strstr(fuzz_show(arena, wf_value_get(done, "events")), SECRET),
           "%s", fuzz_show(arena, done));
}

static void check_escapes(wf_arena *arena, wf_span text)
{
    WF_AUTO_BUF wf_buf escaped = {0};
    for (const char *c = text.ptr; c < text.ptr + text.len; c++) {
        if (*c == '%' || *c == '\r' || *c == '\n')
            wf_buf_printf(&escaped, "%%%02X", *c);
        else
            wf_buf_putc(&escaped, *c);
    }
    const wf_value *done = print(arena, "::set-output name=x::", (wf_span){escaped.ptr, escaped.len}, 0);
    EXPECT(fuzz_same_text(wf_value_span(wf_dig(done, "outputs.x")), text) && !*wf_text_at(done, "log"), "%s",
           fuzz_show(arena, done));
}

static void check_stopping(wf_arena *arena, wf_span text)
{
    WF_AUTO_BUF wf_buf upper = {0};
    wf_fold(&upper, text);
    if (holds((wf_span){wf_buf_text(&upper), upper.len}, "STOP42"))
        return;
    const wf_value *done = print(arena, "::stop-commands::" TOKEN "\n", text, 0);
    wf_span log = wf_value_span(wf_value_get(done, "log"));
    log.len -= text.len && text.ptr[text.len - 1] != '\n';
    bool is_idle = !wf_find(done, "error");
    WF_EACH(effect, done)
        is_idle &= !wf_value_count(effect->value);
    EXPECT(is_idle && fuzz_same_text(log, text), "%s", fuzz_show(arena, done));
}

void fuzz_one(wf_arena *arena, wf_span input)
{
    size_t largest = 1 + fuzz_take_byte(&input) % 32;
    const wf_value *whole = print(arena, "::add-mask::" SECRET "\n", input, 0);
    const wf_value *cut = print(arena, "::add-mask::" SECRET "\n", input, largest);
    EXPECT(fuzz_same_value(whole, cut), "whole: %s\ncut: %s", fuzz_show(arena, whole), fuzz_show(arena, cut));
    check_secrecy(arena, whole);
    check_escapes(arena, input);
    check_stopping(arena, input);
}
