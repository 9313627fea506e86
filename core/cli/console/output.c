#include "cli/console/output.h"

#include "base/escapes.h"
#include "base/file.h"
#include "base/json.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum { FLUSH_AT = 64 << 10, STALL_MS = 2000, MAX_COLUMNS = 10 };

volatile sig_atomic_t out_cancelling;

static char pending[FLUSH_AT];
static size_t used;
static bool terminal, colour;
static int failure; /* the errno with which output was lost */
static wf_buf *captured;
static int diverted = -1;

/* How a stream's current line could go on to be a workflow command. */
typedef struct command_guard {
    bool is_past_start; /* of the line: the runner passes over white space, and over Unicode's too */
    char last[2];
} command_guard;

static bool is_guarded;
static command_guard output_guard, error_guard;

void out_init(void)
{
    const char *term = getenv("TERM");
    const char *no_colour = getenv("NO_COLOR");
    terminal = isatty(STDOUT_FILENO) && !wf_streq(term, "dumb");
    colour = terminal && !(no_colour && *no_colour);
}

bool out_is_terminal(void)
{
    return terminal;
}

void out_terminal_size(size_t *columns, size_t *rows)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    *columns = size.ws_col ? size.ws_col : 80;
    *rows = size.ws_row ? size.ws_row : 24;
}

/* The signal handlers do not restart calls, so a write that blocks ends when a cancel comes. */
void out_flush(void)
{
    if (diverted >= 0 && wf_write_all(diverted, pending, used) == 0)
        used = 0;
    for (size_t done = 0; done < used && !failure;) {
        struct pollfd room = {STDOUT_FILENO, POLLOUT, 0};
        bool cancelling = out_cancelling;
        if (cancelling && poll(&room, 1, STALL_MS) == 0) {
            failure = ETIMEDOUT;
            break;
        }
        size_t count = used - done;
        if (cancelling) /* no more than fits without blocking */
            count = WF_MIN(count, (size_t)PIPE_BUF);
        ssize_t wrote = write(STDOUT_FILENO, pending + done, count);
        if (wrote >= 0)
            done += (size_t)wrote;
        else if (errno == EAGAIN)
            poll(&room, 1, STALL_MS);
        else if (errno != EINTR)
            failure = errno;
    }
    used = 0;
}

int out_lost(void)
{
    return failure;
}

bool out_is_closed(void)
{
    struct pollfd state = {STDOUT_FILENO, 0, 0};
    if (!failure && poll(&state, 1, 0) > 0 && state.revents & POLLERR)
        failure = EPIPE;
    return failure == EPIPE;
}

void out_capture(wf_buf *text)
{
    out_init();
    captured = text;
    if (text) {
        terminal = true; /* so that escapes are filtered */
        colour = false;
    }
}

void out_divert(int fd)
{
    if (fd != diverted)
        out_flush();
    diverted = fd;
}

void out_write_unguarded(wf_span bytes)
{
    while (bytes.len) {
        size_t count = WF_MIN(bytes.len, sizeof pending - used);
        memcpy(pending + used, bytes.ptr, count);
        bytes = (wf_span){bytes.ptr + count, bytes.len - count};
        used += count;
        if (used == sizeof pending)
            out_flush();
    }
}

bool out_is_on_github(void)
{
    return wf_streq(getenv("GITHUB_ACTIONS"), "true") && !isatty(STDOUT_FILENO);
}

void out_guard_commands(void)
{
    is_guarded = true;
}

/* Gives how many of the bytes can be printed before a space must break a command's start. */
static size_t harmless_length(command_guard *guard, wf_span bytes)
{
    for (size_t i = 0; is_guarded && i < bytes.len; i++) {
        char c = bytes.ptr[i];
        bool is_command = c == ':' && guard->last[1] == ':' && !guard->is_past_start;
        if (is_command || (c == '[' && guard->last[0] == '#' && guard->last[1] == '#')) {
            guard->last[1] = ' ';
            return i;
        }
        if (c == '\n' || c == '\r')
            guard->is_past_start = false;
        else if (c > ' ' && c <= '~' && c != ':')
            guard->is_past_start = true;
        guard->last[0] = guard->last[1];
        guard->last[1] = c;
    }
    return bytes.len;
}

static void write_guarded(command_guard *guard, wf_span bytes, void (*write_bytes)(wf_span))
{
    for (;;) {
        size_t length = harmless_length(guard, bytes);
        write_bytes((wf_span){bytes.ptr, length});
        if (length == bytes.len)
            return;
        write_bytes(wf_span_of(" "));
        bytes = (wf_span){bytes.ptr + length, bytes.len - length};
    }
}

void out_write(wf_span bytes)
{
    if (captured)
        wf_buf_add(captured, bytes.ptr, bytes.len);
    else
        write_guarded(&output_guard, bytes, out_write_unguarded);
}

void out_printf(const char *format, ...)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    va_list args;
    va_start(args, format);
    out_text(wf_span_of(wf_vformat(&arena, format, args)));
    va_end(args);
}

/* Tells whether an escape sequence sets a colour or style, and holds nothing else. */
static bool is_style(wf_span escape)
{
    if (escape.len < 3 || escape.ptr[1] != '[' || escape.ptr[escape.len - 1] != 'm')
        return false;
    for (size_t i = 2; i + 1 < escape.len; i++)
        if (!wf_is_digit(escape.ptr[i]) && escape.ptr[i] != ';' && escape.ptr[i] != ':')
            return false;
    return true;
}

void out_text(wf_span text)
{
    bool coloured = false;
    size_t start = 0;
    for (size_t i = 0, length; terminal && i < text.len; i += length) {
        wf_span rest = {text.ptr + i, text.len - i};
        if (!wf_is_control(&length, rest))
            continue;
        if (*rest.ptr == '\033')
            length = wf_escape_length(rest);
        if (colour && is_style((wf_span){rest.ptr, length})) {
            coloured = true;
        } else {
            out_write((wf_span){text.ptr + start, i - start});
            start = i + length;
        }
    }
    out_write((wf_span){text.ptr + start, text.len - start});
    if (coloured)
        out_write(wf_span_of("\033[0m"));
}

void out_field(out_style style, const char *text, size_t width)
{
    static const char *const codes[] = {
        [OUT_PLAIN] = "\033[0m",  [OUT_BOLD] = "\033[1m",     [OUT_DIM] = "\033[2m",
        [OUT_RED] = "\033[1;31m", [OUT_GREEN] = "\033[32m",   [OUT_YELLOW] = "\033[33m",
        [OUT_BLUE] = "\033[34m",  [OUT_MAGENTA] = "\033[35m", [OUT_CYAN] = "\033[36m"};
    if (colour && style)
        out_write(wf_span_of(codes[style]));
    for (wf_span rest = wf_span_of(text), line; wf_split(&rest, '\n', &line);) {
        out_text(line);
        if (rest.len)
            out_write((wf_span){" ", 1});
    }
    if (colour && style)
        out_write(wf_span_of("\033[0m"));
    for (size_t count = wf_utf8_count(wf_span_of(text)); count < width; count++)
        out_write((wf_span){" ", 1});
}

void out_json(const wf_value *value, unsigned flags)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_json_write(&text, value, flags);
    wf_buf_putc(&text, '\n');
    if (text.failed)
        failure = ENOMEM;
    /* JSON leaves the C1 controls and "##[" as they are, and they can stand only inside its strings. */
    size_t start = 0;
    for (size_t i = 0, length; (terminal || is_guarded) && i < text.len; i += length) {
        if (!wf_is_control(&length, (wf_span){text.ptr + i, text.len - i}) &&
            !(is_guarded && wf_starts_with(text.ptr + i, "##[")))
            continue;
        out_write((wf_span){text.ptr + start, i - start});
        out_printf("\\u%04x", (unsigned char)text.ptr[i + length - 1]);
        start = i + length;
    }
    out_write((wf_span){wf_buf_text(&text) + start, text.len - start});
}

const wf_value *out_pick(wf_arena *arena, const wf_value *object, const char *keys)
{
    return wf_value_copy(arena, wf_pick(arena, object, keys));
}

void out_add_row(wf_arena *arena, wf_value *rows, const char *const *cells)
{
    wf_value *row = wf_array(arena);
    for (; *cells; cells++)
        wf_push(arena, row, wf_string(arena, *cells));
    wf_push(arena, rows, row);
}

void out_table(const wf_value *rows)
{
    size_t widths[MAX_COLUMNS] = {0};
    WF_EACH(row, rows)
        for (size_t i = 0; i + 1 < wf_value_count(row->value) && i < MAX_COLUMNS; i++)
            widths[i] = WF_MAX(widths[i], wf_utf8_count(wf_value_span(wf_value_at(row->value, i))) + 2);
    WF_EACH(row, rows) {
        out_style style = row == rows->entries ? OUT_BOLD : OUT_PLAIN;
        for (size_t i = 0; i < wf_value_count(row->value) && i < MAX_COLUMNS; i++)
            out_field(style, wf_value_text(wf_value_at(row->value, i)), widths[i]);
        out_write(wf_span_of("\n"));
    }
}

static void write_error(wf_span bytes)
{
    if (wf_write_all(STDERR_FILENO, bytes.ptr, bytes.len) < 0)
        return; /* there is nowhere left to say so */
}

void out_error_text(const char *text)
{
    out_flush();
    /* An error may quote names from a bundle or a server, which must not command the terminal. */
    for (wf_span rest = wf_span_of(text); rest.len;) {
        size_t plain = 0;
        size_t length = 0;
        while (plain < rest.len && !wf_is_control(&length, (wf_span){rest.ptr + plain, rest.len - plain}))
            plain += length;
        write_guarded(&error_guard, (wf_span){rest.ptr, plain}, write_error);
        if (plain == rest.len)
            return;
        write_guarded(&error_guard, wf_span_of("?"), write_error);
        rest = (wf_span){rest.ptr + plain + length, rest.len - plain - length};
    }
}

WF_PRINTF(1, 0) static void print_notice(const char *format, va_list args)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *line = wf_format(&arena, "wfrun: %s\n", wf_vformat(&arena, format, args));
    out_error_text(arena.failed ? "wfrun: out of memory\n" : line);
}

void out_notice(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_notice(format, args);
    va_end(args);
}

int out_fail(int status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_notice(format, args);
    va_end(args);
    return status;
}

out_style out_result_style(const char *result)
{
    if (wf_streq(result, "success"))
        return OUT_GREEN;
    if (wf_streq(result, "failure"))
        return OUT_RED;
    return OUT_YELLOW;
}

const char *out_duration(wf_arena *arena, double milliseconds)
{
    long tenths = (long)(milliseconds / 100 + 0.5);
    long seconds = tenths / 10;
    if (seconds < 60)
        return wf_format(arena, "%ld.%lds", seconds, tenths % 10);
    if (seconds < 3600)
        return wf_format(arena, "%ldm%02lds", seconds / 60, seconds % 60);
    return wf_format(arena, "%ldh%02ldm", seconds / 3600, seconds / 60 % 60);
}

const char *out_size(wf_arena *arena, double bytes)
{
    char text[WF_NUMBER_SIZE];
    return wf_strdup(arena, wf_size_text(text, (uint64_t)bytes));
}

const char *out_moment(wf_arena *arena, double milliseconds)
{
    char text[32] = "";
    struct tm parts;
    time_t seconds = (time_t)(milliseconds / 1000);
    tzset();
    if (localtime_r(&seconds, &parts))
        strftime(text, sizeof text, "%Y-%m-%d %H:%M", &parts);
    return wf_strdup(arena, text);
}

const char *out_plural(wf_arena *arena, double count, const char *noun)
{
    return wf_format(arena, "%.0f %s%s", count, noun, count == 1 ? "" : "s");
}
