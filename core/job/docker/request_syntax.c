#include "job/docker/request_syntax.h"

/* The most headers, and the most parameters of a query. */
enum { MAX_FIELDS = 1000 };

static wf_span take(wf_span *input, size_t count)
{
    wf_span taken = {input->ptr, count};
    *input = (wf_span){input->ptr + count, input->len - count};
    return taken;
}

/* Takes a line off the input, and gives it without its end. Returns false if there is no whole line. */
static bool take_line(wf_span *line, wf_span *input)
{
    if (!input->len || !memchr(input->ptr, '\n', input->len))
        return false;
    wf_split(input, '\n', line);
    if (line->len && line->ptr[line->len - 1] == '\r')
        line->len--;
    return true;
}

size_t wf_request_head_length(wf_span input, size_t seen)
{
    for (size_t i = WF_MAX(seen, 2); i < input.len; i++) {
        const char *at = input.ptr + i;
        if (*at == '\n' && (at[-1] == '\n' || (at[-1] == '\r' && at[-2] == '\n')))
            return i + 1;
    }
    return 0;
}

static const char *decode_parameter(wf_arena *arena, wf_span text)
{
    char *copy = (char *)wf_strndup(arena, text.ptr, text.len);
    for (char *plus = strchr(copy, '+'); plus; plus = strchr(plus, '+'))
        *plus = ' ';
    return wf_percent_decode(arena, wf_span_of(copy));
}

static int parse_query(wf_request_head *head, wf_arena *arena, wf_span text, wf_error *err)
{
    wf_value *query = wf_map(arena);
    size_t count = 0;
    for (wf_span value, key; wf_split(&text, '&', &value);) {
        if (++count > MAX_FIELDS)
            return wf_fail(err, WF_EINVAL, "it has more than %d parameters", MAX_FIELDS);
        if (!wf_split(&value, '=', &key))
            continue;
        const char *name = decode_parameter(arena, key);
        if (!wf_find(query, name))
            wf_set(arena, query, name, wf_array(arena));
        wf_push(arena, (wf_value *)wf_value_get(query, name),
                wf_string(arena, decode_parameter(arena, value)));
    }
    head->query = query;
    return WF_OK;
}

static int parse_target(wf_request_head *head, wf_arena *arena, wf_error *err)
{
    wf_span query = wf_span_of(head->target), encoded = {"", 0};
    wf_split(&query, '?', &encoded);
    const char *path = wf_percent_decode(arena, encoded);
    if (wf_starts_with(path, "http://"))
        path = strchrnul(path + strlen("http://"), '/');
    size_t version_length = 0;
    if (wf_starts_with(path, "/v") && wf_is_digit(path[2]))
        version_length = 1 + strcspn(path + 1, "/");
    head->version = wf_strndup(arena, path, version_length);
    head->path = path + version_length;
    return parse_query(head, arena, query, err);
}

static int parse_first_line(wf_request_head *head, wf_arena *arena, wf_span line, wf_error *err)
{
    wf_span method, target;
    if (!wf_split(&line, ' ', &method) || !wf_is_identifier(method) || !wf_split(&line, ' ', &target) ||
        !(wf_span_is(line, "HTTP/1.1") || wf_span_is(line, "HTTP/1.0")))
        return wf_fail(err, WF_EINVAL, "its first line is not 'METHOD PATH HTTP/1.1'");
    head->method = wf_strndup(arena, method.ptr, method.len);
    head->target = wf_strndup(arena, target.ptr, target.len);
    head->protocol = wf_strndup(arena, line.ptr, line.len);
    return parse_target(head, arena, err);
}

static int parse_fields(wf_request_head *head, wf_arena *arena, wf_span text, wf_error *err)
{
    wf_value *headers = wf_map(arena), *fields = wf_array(arena);
    size_t count = 0;
    for (wf_span line; take_line(&line, &text) && line.len;) {
        wf_span key, value = line;
        if (++count > MAX_FIELDS)
            return wf_fail(err, WF_EINVAL, "it has more than %d headers", MAX_FIELDS);
        wf_split(&value, ':', &key);
        if (!key.len || key.len == line.len || wf_trim(key).len != key.len)
            return wf_fail(err, WF_EINVAL, "its header %zu is not 'NAME: VALUE'", count);
        const char *name = wf_lower_ascii(arena, key);
        if (!wf_find(headers, name))
            wf_set(arena, headers, name, wf_string_copy(arena, wf_trim(value)));
        wf_value *field = wf_map(arena);
        wf_set_text(arena, field, "name", name);
        wf_set(arena, field, "line", wf_string_copy(arena, line));
        wf_push(arena, fields, field);
    }
    head->headers = headers;
    head->fields = fields;
    return WF_OK;
}

static int find_framing(wf_request_head *head, wf_error *err)
{
    const char *encoding = wf_get_text(head->headers, "transfer-encoding");
    const char *length = wf_get_text(head->headers, "content-length");
    if (encoding) {
        if (!wf_equal_folded(encoding, "chunked"))
            return wf_fail(err, WF_EINVAL, "its Transfer-Encoding is not 'chunked'");
        head->body.next = WF_CHUNK_SIZE;
        return WF_OK;
    }
    if (length && !wf_parse_digits(wf_span_of(length), 10, &head->body.left))
        return wf_fail(err, WF_EINVAL, "its Content-Length is not a number");
    if (head->body.left)
        head->body.next = WF_BODY_PLAIN;
    return WF_OK;
}

int wf_request_head_parse(wf_request_head *out, wf_arena *arena, wf_span text, wf_error *err)
{
    *out = (wf_request_head){0};
    wf_span line;
    if (memchr(text.ptr, '\0', text.len) || !take_line(&line, &text))
        return wf_fail(err, WF_EINVAL, "its head is not text");
    WF_TRY(parse_first_line(out, arena, line, err));
    WF_TRY(parse_fields(out, arena, text, err));
    WF_TRY(find_framing(out, err));
    return wf_arena_check(arena, err);
}

/* Reads a line that stands before, between or after the chunks' data. */
static int read_framing(wf_body_reader *reader, wf_span line, wf_error *err)
{
    wf_span size;
    switch (reader->next) {
    case WF_CHUNK_SIZE:
        if (!wf_split(&line, ';', &size) || !wf_parse_digits(wf_trim(size), 16, &reader->left))
            return wf_fail(err, WF_EINVAL, "a chunk of its body has no size");
        reader->next = reader->left ? WF_CHUNK_DATA : WF_CHUNK_TRAILER;
        return WF_OK;
    case WF_CHUNK_END:
        if (line.len)
            return wf_fail(err, WF_EINVAL, "a chunk of its body is longer than it says");
        reader->next = WF_CHUNK_SIZE;
        return WF_OK;
    default:
        if (!line.len)
            reader->next = WF_BODY_END;
        return WF_OK;
    }
}

int wf_body_read(wf_span *out, wf_body_reader *reader, wf_span *input, wf_error *err)
{
    *out = take(input, 0);
    while (reader->next != WF_BODY_PLAIN && reader->next != WF_CHUNK_DATA) {
        wf_span line;
        if (reader->next == WF_BODY_END || !take_line(&line, input))
            return WF_OK;
        WF_TRY(read_framing(reader, line, err));
    }
    *out = take(input, (size_t)WF_MIN(reader->left, input->len));
    reader->left -= out->len;
    if (!reader->left)
        reader->next = reader->next == WF_BODY_PLAIN ? WF_BODY_END : WF_CHUNK_END;
    return WF_OK;
}
