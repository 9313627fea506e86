/* What a job sends to its Docker socket. The first byte says in what pieces it arrives, which must not change
 * where the head ends or what the body is. */
#include "tests/fuzz/fuzz.h"

#include "job/docker/request_syntax.h"

static size_t measure_head(wf_span input, size_t piece)
{
    size_t length = 0;
    for (size_t seen = 0; seen < input.len && !length; seen += piece)
        length = wf_request_head_length((wf_span){input.ptr, WF_MIN(seen + piece, input.len)}, seen);
    return length;
}

/* Gives the body, and after it a letter for how it ended: whole, cut short or refused. */
static wf_span read_body(wf_arena *arena, wf_body_reader reader, wf_span input, size_t piece)
{
    WF_AUTO_BUF wf_buf body = {0};
    wf_span data, received = {input.ptr, 0};
    wf_error err;
    bool is_accepted = true;
    for (size_t left = input.len; is_accepted && left;) {
        received.len += WF_MIN(piece, left);
        left -= WF_MIN(piece, left);
        while ((is_accepted = fuzz_accepted(wf_body_read(&data, &reader, &received, &err), &err)) && data.len)
            wf_buf_add(&body, data.ptr, data.len);
    }
    if (is_accepted)
        wf_buf_putc(&body, reader.next == WF_BODY_END ? 'w' : 'c');
    else
        wf_buf_putc(&body, 'r');
    return (wf_span){wf_buf_keep(&body, arena), body.len};
}

void fuzz_one(wf_arena *arena, wf_span input)
{
    size_t piece = 1 + fuzz_take_byte(&input) % 16;
    size_t length = wf_request_head_length(input, 0);
    EXPECT(length == measure_head(input, piece), "the head's end depends on the pieces");
    wf_request_head head;
    wf_error err;
    wf_span text = fuzz_exact_copy(arena, (wf_span){input.ptr, length});
    if (!length || !fuzz_accepted(wf_request_head_parse(&head, arena, text, &err), &err))
        return;
    EXPECT(!strpbrk(head.target, " \n"), "the target '%s' is not one word", head.target);
    WF_EACH(field, head.fields) {
        const char *line = wf_text_at(field->value, "line");
        EXPECT(strchr(line, ':') && !strchr(line, '\n'), "'%s' is not one header", line);
    }
    wf_span rest = {input.ptr + length, input.len - length};
    EXPECT(
        fuzz_same_text(read_body(arena, head.body, rest, piece), read_body(arena, head.body, rest, rest.len)),
        "the body depends on the pieces");
}
