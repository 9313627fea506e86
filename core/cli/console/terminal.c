#include "cli/console/terminal.h"

#include "cli/console/output.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

enum { RESIZE_POLL_MS = 200 };

bool terminal_is_there(void)
{
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

static void write_output(void *user, int stream, wf_span bytes)
{
    (void)user;
    int fd = stream == WF_STDOUT ? STDOUT_FILENO : STDERR_FILENO;
    if (wf_write_all(fd, bytes.ptr, bytes.len) < 0)
        return; /* the reader has gone, which the main loop sees */
}

/* Opens a pseudo-terminal in the job, with the settings of ours. Gives false and sets errno if it cannot.
 * The job needs its own: through ours, what it leaves running could type into the user's shell. */
static bool open_terminal(int *master, int *slave, const wf_fs *fs)
{
    int locked = 0;
    *master = wf_fs_open(fs, "/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK);
    if (*master < 0 || ioctl(*master, TIOCSPTLCK, &locked) < 0)
        return false;
    *slave = ioctl(*master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (*slave < 0)
        return false;
    struct termios settings;
    return tcgetattr(STDIN_FILENO, &settings) >= 0 && tcsetattr(*slave, TCSANOW, &settings) >= 0;
}

static void copy_size(int master)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
        ioctl(master, TIOCSWINSZ, &size);
}

/* Prints what the job's terminal has ready, and tells whether there was any. */
static bool show_output(int master)
{
    char chunk[16 * 1024];
    ssize_t got = read(master, chunk, sizeof chunk);
    if (got > 0)
        write_output(NULL, WF_STDOUT, (wf_span){chunk, (size_t)got});
    return got > 0;
}

/* Keys that the user has typed and the job's terminal has not yet taken. */
typedef struct typed_keys {
    char bytes[1024];
    size_t count;
} typed_keys;

/* Reads what the user has typed. Gives false once their terminal has gone. */
static bool read_keys(typed_keys *keys)
{
    ssize_t got = read(STDIN_FILENO, keys->bytes, sizeof keys->bytes);
    if (got <= 0)
        return got < 0 && errno == EINTR;
    keys->count = (size_t)got;
    return true;
}

static void send_keys(typed_keys *keys, int master)
{
    ssize_t sent = write(master, keys->bytes, keys->count);
    if (sent <= 0)
        return;
    keys->count -= (size_t)sent;
    memmove(keys->bytes, keys->bytes + sent, keys->count);
}

/* Copies between the two terminals until the command ends, the user's goes or the job is cancelled. */
static void relay(int master, int control, const wf_stop *stop)
{
    enum { CONTROL, JOB, USER };
    typed_keys keys = {0};
    while (!wf_stop_check(stop)) {
        struct pollfd fds[] = {[CONTROL] = {control, POLLIN, 0},
                               [JOB] = {master, POLLIN, 0},
                               [USER] = {STDIN_FILENO, POLLIN, 0}};
        if (keys.count) { /* read no more until they are sent */
            fds[JOB].events |= POLLOUT;
            fds[USER].fd = -1;
        }
        copy_size(master);
        wf_stop_poll(stop, WF_GO_ON, fds, WF_COUNT(fds), wf_now() + RESIZE_POLL_MS);
        if (fds[USER].revents && !read_keys(&keys))
            break;
        if (fds[CONTROL].revents)
            break;
        if (keys.count)
            send_keys(&keys, master);
        show_output(master);
    }
    for (int reads = 0; reads < 100; reads++)
        if (!show_output(master))
            break;
}

static int run_on_terminal(wf_child *child, const wf_exec_context *exec_context, const wf_command *command,
                           wf_error *err)
{
    WF_AUTO_FD int master = -1;
    WF_AUTO_FD int slave = -1;
    struct termios before, raw;
    if (!open_terminal(&master, &slave, &exec_context->place->fs))
        return wf_fail_errno(err, "open a terminal in the job");
    copy_size(master);
    WF_TRY(exec_context->place->spawn(&child->control, exec_context->place, command,
                                      (int[]){slave, slave, slave}, err));
    tcgetattr(STDIN_FILENO, &before);
    raw = before;
    cfmakeraw(&raw);
    tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
    relay(master, child->control, exec_context->stop);
    tcsetattr(STDIN_FILENO, TCSADRAIN, &before);
    wf_close(&master); /* hangs up on what is still there */
    return WF_OK;
}

static int start_without_terminal(wf_child *child, const wf_exec_context *exec_context,
                                  const wf_command *command, wf_error *err)
{
    int input = isatty(STDIN_FILENO) ? -1 : STDIN_FILENO;
    return wf_child_start(child, exec_context->place, command, input, -1, err);
}

int terminal_run(int *code, const wf_pause *pause, const char *const *argv, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_exec_context *exec_context = &pause->exec_context;
    wf_value *env = wf_object_clone(&arena, exec_context->env);
    bool on_terminal = terminal_is_there();
    bool is_bash = wf_ends_with(pause->shell, "bash");
    /* A start-up file would change the step's variables. */
    const char *shell[] = {pause->shell, is_bash ? "--norc" : NULL, NULL};
    if (on_terminal)
        wf_set_text(&arena, env, "TERM", getenv("TERM"));
    if (on_terminal && !argv) {
        wf_set_text(&arena, env, "PS1", is_bash ? "wfrun \\W \\$ " : "wfrun $ ");
        wf_set_text(&arena, env, "HISTFILE", "/dev/null");
    }
    wf_command command = {.argv = argv ? argv : shell,
                          .env = wf_variable_list(&arena, env),
                          .cwd = exec_context->cwd,
                          .search_path = wf_text_at(env, "PATH")};
    WF_TRY(wf_arena_check(&arena, err));
    out_flush();
    wf_child child = wf_child_for(&command);
    int status;
    if (on_terminal)
        status = run_on_terminal(&child, exec_context, &command, err);
    else
        status = start_without_terminal(&child, exec_context, &command, err);
    if (status == 0)
        status = wf_child_wait(&child, exec_context->stop, &(wf_sink){.write = write_output}, NULL, err);
    wf_child_free(&child);
    *code = child.code;
    return status;
}

char terminal_ask(const char *question, const char *choices, const wf_stop *stop)
{
    for (;;) {
        char line[256];
        wf_error stopped;
        out_field(OUT_BOLD, question, 0);
        out_flush();
        ssize_t got = -1;
        if (wf_stop_wait(stop, STDIN_FILENO, POLLIN, WF_NEVER, &stopped) >= 0)
            got = read(STDIN_FILENO, line, sizeof line);
        if (got <= 0) {
            out_printf("\n");
            return 0;
        }
        wf_span answer = wf_trim((wf_span){line, (size_t)got});
        if (!answer.len)
            continue;
        char lower_case = (char)(*answer.ptr | 0x20);
        if (strchr(choices, lower_case))
            return lower_case;
    }
}
