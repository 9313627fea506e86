#include "cli/watch/screen.h"

#include "base/escapes.h"
#include "base/file.h"

#include <errno.h>
#include <termios.h>
#include <unistd.h>

/* The alternate screen, the cursor, and wrapping: a line that is wider than it was reckoned must not scroll.
 */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[0m\033[?7h\033[?25h\033[?1049l"

enum { TAB_WIDTH = 4 };

static volatile sig_atomic_t is_open;
static volatile sig_atomic_t is_entered; /* false while it is open but stopped, or in the background */
static volatile sig_atomic_t needs_frame;
static struct termios users_modes;

static bool is_in_foreground(void)
{
    pid_t group = tcgetpgrp(STDOUT_FILENO);
    return group < 0 || group == getpgrp(); /* it fails on a terminal that does not control us */
}

bool screen_is_available(void)
{
    return out_is_terminal() && is_in_foreground();
}

static void write_now(const char *text)
{
    if (wf_write_all(STDOUT_FILENO, text, strlen(text)) < 0)
        return; /* the terminal has gone */
}

static void enter(void)
{
    if (!is_open || is_entered || !is_in_foreground() || tcgetattr(STDOUT_FILENO, &users_modes) < 0)
        return;
    struct termios modes = users_modes;
    modes.c_lflag &= ~(tcflag_t)ECHO;
    is_entered = true;
    tcsetattr(STDOUT_FILENO, TCSANOW, &modes);
    write_now(ENTER);
}

static void leave(void)
{
    if (!is_entered)
        return;
    is_entered = false;
    write_now(LEAVE);
    tcflush(STDOUT_FILENO, TCIFLUSH); /* what was typed unseen must not reach the shell */
    tcsetattr(STDOUT_FILENO, TCSANOW, &users_modes);
}

static void handle(int number, void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    sigfillset(&action.sa_mask);
    sigaction(number, &action, NULL);
}

static void block_stop(int how)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    pthread_sigmask(how, &stop, NULL);
}

static void on_redraw(int number)
{
    (void)number;
    needs_frame = true;
}

/* Gives the terminal back for Ctrl-Z, and stops as the process would have without a handler. */
static void on_stop(int number)
{
    int saved = errno;
    leave();
    handle(number, SIG_DFL);
    block_stop(SIG_UNBLOCK);
    raise(number);
    handle(number, on_stop);
    needs_frame = true;
    errno = saved;
}

void screen_open(void)
{
    out_flush();
    handle(SIGWINCH, on_redraw);
    handle(SIGCONT, on_redraw);
    handle(SIGTSTP, on_stop);
    is_open = true;
}

void screen_close(void)
{
    is_open = false;
    leave();
}

bool screen_needs_frame(void)
{
    return needs_frame;
}

bool screen_is_hidden(void)
{
    return is_open && !is_entered;
}

bool frame_begin(frame *f)
{
    needs_frame = false;
    block_stop(SIG_BLOCK); /* or the rest of the frame would go to the user's own screen */
    enter();
    if (!is_entered) {
        block_stop(SIG_UNBLOCK);
        return false;
    }
    *f = (frame){0};
    out_terminal_size(&f->columns, &f->rows);
    out_write(wf_span_of("\033[H"));
    return true;
}

const char *screen_plain_text(wf_arena *arena, const char *text)
{
    WF_AUTO_BUF wf_buf scratch = {0};
    WF_AUTO_BUF wf_buf plain = {0};
    wf_span stripped = wf_strip_controls(&scratch, wf_span_of(text));
    for (size_t i = 0; i < stripped.len; i++) {
        char byte = stripped.ptr[i];
        if (byte == '\t' || byte == '\n')
            wf_buf_repeat(&plain, ' ', byte == '\t' ? TAB_WIDTH : 1);
        else
            wf_buf_putc(&plain, byte);
    }
    return wf_buf_keep(&plain, arena);
}

/* Gives the most columns that a character is likely to take. wcwidth would need the terminal's locale. */
static size_t columns_of(uint32_t code)
{
    bool is_punctuation_or_line = code >= 0x2000 && code < 0x2600;
    return code >= 0x1100 && !is_punctuation_or_line ? 2 : 1;
}

size_t screen_fit(const char *text, size_t *columns)
{
    wf_span rest = wf_span_of(text);
    while (rest.len) {
        uint32_t code = 0;
        size_t length = wf_utf8_decode(rest, &code);
        size_t width = length ? columns_of(code) : 1;
        if (width > *columns)
            break;
        *columns -= width;
        length = WF_MAX(length, (size_t)1);
        rest = (wf_span){rest.ptr + length, rest.len - length};
    }
    return (size_t)(rest.ptr - text);
}

void frame_put(frame *f, out_style style, const char *text, size_t width)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    if (f->row >= f->rows)
        return;
    size_t room = f->columns - f->column;
    size_t left = room;
    text = screen_plain_text(&arena, text);
    size_t length = screen_fit(text, &left);
    out_field(style, wf_strndup(&arena, text, length), 0);
    for (; left && (room - left < width || text[length]); left--)
        out_write(wf_span_of(" "));
    f->column = f->columns - left;
}

void frame_end_line(frame *f)
{
    if (f->row >= f->rows)
        return;
    if (f->column < f->columns) /* in a full line this would erase the last character */
        out_write(wf_span_of("\033[K"));
    f->column = 0;
    f->row++;
    if (f->row < f->rows)
        out_write(wf_span_of("\r\n"));
}

void frame_end(frame *f)
{
    if (f->row < f->rows)
        out_write(wf_span_of("\033[J"));
    out_flush();
    block_stop(SIG_UNBLOCK);
}
