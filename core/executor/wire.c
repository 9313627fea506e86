#include "executor/wire.h"

#include <endian.h>

/* Starts a frame. It is followed by eight bytes of length, one value and a newline. */
#define MARK "\033wfrun"

enum { MARK_SIZE = sizeof MARK - 1, HEAD_SIZE = MARK_SIZE + 8, DEEPEST = 500, LONGEST_LINE = 64 << 10 };

static void put_count(wf_buf *out, uint64_t count)
{
    uint64_t bytes = htole64(count);
    wf_buf_add(out, &bytes, sizeof bytes);
}

static void put_text(wf_buf *out, wf_span text)
{
    put_count(out, text.len);
    wf_buf_add(out, text.ptr, text.len);
}

static void put_value(wf_buf *out, const wf_value *value)
{
    wf_kind kind = wf_kind_of(value);
    uint64_t bits;
    if (kind == WF_NULL) {
        wf_buf_putc(out, '-');
    } else if (kind == WF_BOOL) {
        wf_buf_putc(out, value->boolean ? 't' : 'f');
    } else if (kind == WF_NUMBER) {
        memcpy(&bits, &value->number, sizeof bits);
        wf_buf_putc(out, 'n');
        put_count(out, bits);
    } else if (kind == WF_ARRAY || kind == WF_OBJECT) {
        if (kind == WF_ARRAY)
            wf_buf_putc(out, 'a');
        else
            wf_buf_putc(out, value->case_sensitive ? 'm' : 'o');
        put_count(out, value->count);
        WF_EACH(entry, value) {
            if (kind == WF_OBJECT)
                put_text(out, wf_span_of(entry->key));
            put_value(out, entry->value);
        }
    } else {
        wf_buf_putc(out, 's');
        put_text(out, (wf_span){value->text, value->count});
    }
}

void wf_wire_put(wf_buf *stream, const wf_value *message)
{
    size_t start = stream->len;
    wf_buf_puts(stream, MARK);
    put_count(stream, 0);
    put_value(stream, message);
    uint64_t length = htole64(stream->len - start - HEAD_SIZE);
    wf_buf_putc(stream, '\n');
    if (!stream->failed)
        memcpy(stream->ptr + start + MARK_SIZE, &length, sizeof length);
}

typedef struct reader {
    wf_arena *arena;
    wf_span rest;
    bool is_damaged;
} reader;

static wf_span take_bytes(reader *from, uint64_t count)
{
    if (count > from->rest.len)
        from->is_damaged = true;
    wf_span taken = {from->rest.ptr, from->is_damaged ? 0 : count};
    from->rest = (wf_span){from->rest.ptr + taken.len, from->rest.len - taken.len};
    return taken;
}

static uint64_t take_count(reader *from)
{
    uint64_t bytes = 0;
    wf_span taken = take_bytes(from, sizeof bytes);
    memcpy(&bytes, taken.ptr, taken.len);
    return le64toh(bytes);
}

static const wf_value *take_value(reader *from, int depth);

static const wf_value *take_entries(reader *from, wf_value *collection, bool has_keys, int depth)
{
    if (depth > DEEPEST)
        from->is_damaged = true;
    for (uint64_t left = take_count(from); left && !from->is_damaged; left--) {
        wf_span key = wf_span_of("");
        if (has_keys)
            key = take_bytes(from, take_count(from));
        const wf_value *value = take_value(from, depth + 1);
        if (has_keys)
            wf_set(from->arena, collection, wf_strndup(from->arena, key.ptr, key.len), value);
        else
            wf_push(from->arena, collection, value);
    }
    return collection;
}

static const wf_value *take_number(reader *from)
{
    uint64_t bits = take_count(from);
    double number;
    memcpy(&number, &bits, sizeof number);
    return wf_number(from->arena, number);
}

static const wf_value *take_value(reader *from, int depth)
{
    wf_span tag = take_bytes(from, 1);
    switch (tag.len ? *tag.ptr : 0) {
    case '-':
        return NULL;
    case 't':
    case 'f':
        return wf_bool(*tag.ptr == 't');
    case 'n':
        return take_number(from);
    case 's':
        return wf_string_copy(from->arena, take_bytes(from, take_count(from)));
    case 'a':
        return take_entries(from, wf_array(from->arena), false, depth);
    case 'm':
        return take_entries(from, wf_map(from->arena), true, depth);
    case 'o':
        return take_entries(from, wf_object(from->arena), true, depth);
    default:
        from->is_damaged = true;
        return NULL;
    }
}

/* Takes a foreign line off *rest. It also ends where a frame starts, since a prolog need not end what it
 * prints. */
static int take_line(wf_span *line, wf_span *rest)
{
    const char *newline = memchr(rest->ptr, '\n', rest->len);
    size_t length = newline ? (size_t)(newline - rest->ptr) + 1 : rest->len;
    const char *mark = memmem(rest->ptr, length, MARK, MARK_SIZE);
    if (!mark && !newline && length < LONGEST_LINE)
        return WF_ENOTFOUND;
    *line = (wf_span){rest->ptr, mark ? (size_t)(mark - rest->ptr) : length};
    *rest = (wf_span){rest->ptr + line->len, rest->len - line->len};
    return WF_OK;
}

int wf_wire_take(const wf_value **message, wf_span *line, wf_arena *arena, wf_span *rest, wf_error *err)
{
    *message = NULL;
    *line = wf_span_of("");
    if (rest->len < MARK_SIZE || memcmp(rest->ptr, MARK, MARK_SIZE) != 0)
        return take_line(line, rest);
    reader frame = {.arena = arena, .rest = {rest->ptr + MARK_SIZE, rest->len - MARK_SIZE}};
    reader body = {.arena = arena, .rest = take_bytes(&frame, take_count(&frame))};
    wf_span end = take_bytes(&frame, 1);
    if (frame.is_damaged)
        return WF_ENOTFOUND;
    *message = take_value(&body, 0);
    WF_TRY(wf_arena_check(arena, err));
    if (body.is_damaged || body.rest.len || *end.ptr != '\n' || wf_kind_of(*message) != WF_OBJECT)
        return wf_fail(err, WF_EINVAL, "a message between wfrun and the node was damaged");
    *rest = frame.rest;
    return WF_OK;
}
