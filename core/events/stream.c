/* Cuts a process's output into lines, takes out the workflow commands, and masks the rest for the log. */
#include "events/internal.h"

#include "base/search.h"

enum {
    LONGEST_LINE = 2 << 20, /* a longer one is passed on in pieces */
    PIECE = 64 << 10,
    MOST_WAITING = 256 << 10, /* how far control characters may spread a secret in such a line */
    OFFERED_START = 1024      /* how much of such a line the handler gets to see */
};

static void store(wf_stream *stream, wf_span text, const wf_buf *source)
{
    wf_log_extent stored = wf_log_store(stream->log, stream->step, text, source);
    if (stream->observer && stream->on_line && stream->state == WF_LINE_START)
        stream->observer->see(stream, text, stored.start);
}

static void store_labelled(wf_stream *stream, wf_span text)
{
    WF_AUTO_BUF wf_buf lines = {0};
    for (size_t at = 0; at < text.len;) {
        const char *newline = memchr(text.ptr + at, '\n', text.len - at);
        size_t end = newline ? (size_t)(newline - text.ptr) + 1 : text.len;
        if (!stream->mid_line)
            wf_buf_puts(&lines, stream->label);
        wf_buf_add(&lines, text.ptr + at, end - at);
        stream->mid_line = !newline;
        at = end;
    }
    store(stream, (wf_span){wf_buf_text(&lines), lines.len}, &lines);
}

/* Adds a masked piece of a long line to what is waiting, and gives as much of that as can go now. */
static wf_span take_piece(wf_stream *stream, wf_span piece, bool ends_line)
{
    wf_buf_add(&stream->waiting, piece.ptr, piece.len);
    wf_span text = {wf_buf_text(&stream->waiting), stream->waiting.len};
    if (!ends_line)
        text.len = wf_mask_safe_length(stream->log->masker, text, MOST_WAITING);
    return text;
}

/* Masks text and stores it. Returns its end, if that could start a secret and had to be held back. */
static wf_span pass_on(wf_stream *stream, wf_span text, bool ends_line)
{
    if (!text.len)
        return text;
    WF_AUTO_BUF wf_buf scratch = {0};
    wf_span masked = wf_mask_piece(stream->log->masker, &scratch, &text, &stream->covered, ends_line);
    size_t taken = 0;
    if (stream->state == WF_LINE_PASSING) {
        masked = take_piece(stream, masked, ends_line);
        taken = masked.len;
        scratch.failed |= stream->waiting.failed;
    }
    masked = wf_mask_across_controls(stream->log->masker, &scratch, masked);
    if (stream->pending.failed)
        wf_log_store(stream->log, stream->step, masked, &stream->pending);
    else if (stream->label && !scratch.failed)
        store_labelled(stream, masked);
    else
        store(stream, masked, &scratch);
    wf_buf_drop(&stream->waiting, taken);
    return text;
}

static const char *find_byte(const char *from, const char *end, char byte)
{
    const char *found = memchr(from, byte, (size_t)(end - from));
    return found ? found : end;
}

static bool may_be_command(wf_span part)
{
    wf_span trimmed = wf_trim(part);
    return (trimmed.len > 1 && memcmp(trimmed.ptr, "::", 2) == 0) || memmem(part.ptr, part.len, "##[", 3);
}

/* Offers the handler each part of a line that may be a command: as on GitHub, a carriage return ends one too.
 * Returns the first byte that is not yet passed on. */
static const char *offer_line(wf_stream *stream, const char *unsent, wf_span line)
{
    const char *start = line.ptr;
    const char *end = line.ptr + line.len;
    bool only_commands = true;
    for (wf_span part; wf_split(&line, '\r', &part);) {
        if (!may_be_command(part)) {
            only_commands = false;
            continue;
        }
        pass_on(stream, (wf_span){unsent, (size_t)(part.ptr - unsent)}, true);
        if (stream->on_line(stream->user, part, true)) {
            unsent = line.ptr;
        } else {
            unsent = part.ptr;
            only_commands = false;
        }
    }
    if (only_commands && start < end)
        return end + 1; /* the newline goes with them */
    return unsent;
}

/* Passes on whole lines, but for their commands. Most output holds none, so it is searched for a command's
 * first two bytes, not line by line. */
static void take_lines(wf_stream *stream, wf_span lines)
{
    const char *unsent = lines.ptr;
    const char *end = lines.ptr + lines.len;
    const char *colons = NULL; /* the next "::", or the end */
    const char *hashes = NULL; /* the next "##", or the end */
    for (const char *at = lines.ptr; stream->on_line && at < end;) {
        if (!colons || colons < at)
            colons = wf_find_pair(at, end, "::");
        if (!hashes || hashes < at)
            hashes = wf_find_pair(at, end, "##");
        const char *sign = WF_MIN(colons, hashes);
        if (sign == end)
            break;
        const char *before = memrchr(at, '\n', (size_t)(sign - at));
        const char *start = before ? before + 1 : at;
        at = find_byte(sign, end, '\n') + 1;
        wf_span line = {start, (size_t)(at - 1 - start)};
        bool starts_with_colons = sign == colons && !wf_trim((wf_span){start, (size_t)(sign - start)}).len;
        if (starts_with_colons || (hashes < at && memmem(hashes, (size_t)(at - hashes), "##[", 3)) ||
            memchr(start, '\r', line.len - 1))
            unsent = offer_line(stream, unsent, line);
    }
    pass_on(stream, (wf_span){unsent, (size_t)(end - unsent)}, true);
}

static void end_pending_line(wf_stream *stream)
{
    wf_span line = {wf_buf_text(&stream->pending), stream->pending.len};
    if (stream->pending.failed)
        wf_log_store(stream->log, stream->step, wf_span_of(""), &stream->pending);
    else if (stream->state == WF_LINE_START)
        take_lines(stream, line);
    else if (stream->state == WF_LINE_PASSING)
        pass_on(stream, line, true);
    wf_buf_resize(&stream->pending, 0);
    stream->state = WF_LINE_START;
}

/* Passes on what there is of a line that is too long to keep, or drops that if the line is a command. */
static void shorten_pending(wf_stream *stream)
{
    wf_span line = {stream->pending.ptr, stream->pending.len};
    if (stream->state == WF_LINE_START) {
        wf_span start = {line.ptr, OFFERED_START};
        bool is_command = stream->on_line && stream->on_line(stream->user, start, false);
        stream->state = is_command ? WF_LINE_DROPPING : WF_LINE_PASSING;
    }
    size_t held = 0;
    if (stream->state == WF_LINE_PASSING)
        held = pass_on(stream, line, false).len;
    wf_buf_drop(&stream->pending, line.len - held);
}

void wf_stream_write(wf_stream *stream, wf_span bytes)
{
    const char *end = bytes.ptr + bytes.len;
    const char *at = bytes.ptr;
    const char *last = memrchr(at, '\n', bytes.len);
    if (last && (stream->pending.len || stream->state != WF_LINE_START)) {
        at = find_byte(at, end, '\n') + 1;
        wf_buf_add(&stream->pending, bytes.ptr, (size_t)(at - bytes.ptr));
        end_pending_line(stream);
    }
    if (last) {
        take_lines(stream, (wf_span){at, (size_t)(last + 1 - at)});
        at = last + 1;
    }
    wf_buf_add(&stream->pending, at, (size_t)(end - at));
    size_t most = stream->state == WF_LINE_START ? LONGEST_LINE : PIECE;
    if (stream->pending.len > most)
        shorten_pending(stream);
}

void wf_stream_end(wf_stream *stream)
{
    if (stream->pending.len || stream->state != WF_LINE_START)
        wf_stream_write(stream, wf_span_of("\n"));
    wf_stream_free(stream);
}

void wf_stream_free(wf_stream *stream)
{
    if (stream->observer_state)
        stream->observer->end(stream->observer_state);
    stream->observer_state = NULL;
    wf_buf_free(&stream->pending);
    wf_buf_free(&stream->waiting);
}
