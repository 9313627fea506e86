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

static void pass_on(void *user, int stream, wf_span bytes)
{
    (void)user;
    if (wf_write_all(stream == WF_STDOUT ? STDOUT_FILENO : STDERR_FILENO, bytes.ptr, bytes.len) < 0)
        return; /* the reader has gone, which the main loop sees */
}

/* The job gets a terminal of its own: through ours, what it leaves running could type into the user's shell.
 */
static int open_terminal(int *master, int *slave, const wf_fs *fs, wf_error *err)
{
    struct termios settings;
    if ((*master = wf_fs_open(fs, "/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK)) < 0 ||
        ioctl(*master, TIOCSPTLCK, &(int){0}) < 0 ||
        (*slave = ioctl(*master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0 ||
        tcgetattr(STDIN_FILENO, &settings) < 0 || tcsetattr(*slave, TCSANOW, &settings) < 0)
        return wf_fail_errno(err, "open a terminal in the job");
    return WF_OK;
}

static void copy_size(int master)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
        ioctl(master, TIOCSWINSZ, &size);
}

static bool show_output(int master)
{
    char chunk[16 * 1024];
    ssize_t got = read(master, chunk, sizeof chunk);
    if (got > 0)
        pass_on(NULL, WF_STDOUT, (wf_span){chunk, (size_t)got});
    return got > 0;
}

/* Until the command has ended, the user's terminal has gone or the job is cancelled. */
static void relay(int master, int control, const wf_stop *stop)
{
    char typed[1024];
    size_t waiting = 0;
    while (!wf_stop_check(stop)) {
        struct pollfd fds[] = {{control, POLLIN, 0},
                               {master, (short)(POLLIN | (waiting ? POLLOUT : 0)), 0},
                               {waiting ? -1 : STDIN_FILENO, POLLIN, 0}};
        copy_size(master);
        wf_stop_poll(stop, WF_GO_ON, fds, WF_COUNT(fds), wf_now() + RESIZE_POLL_MS);
        ssize_t got = fds[2].revents ? read(STDIN_FILENO, typed, sizeof typed) : -1;
        if (fds[0].revents || (fds[2].revents && got <= 0 && (!got || errno != EINTR)))
            break;
        waiting = got > 0 ? (size_t)got : waiting;
        ssize_t sent = waiting ? write(master, typed, waiting) : 0;
        if (sent > 0)
            memmove(typed, typed + sent, waiting -= (size_t)sent);
        show_output(master);
    }
    for (int reads = 0; reads < 100 && show_output(master); reads++)
        continue;
}

static int run_on_terminal(wf_child *child, const wf_exec_context *exec_context, const wf_command *command,
                           wf_error *err)
{
    WF_AUTO_FD int master = -1;
    WF_AUTO_FD int slave = -1;
    struct termios before, raw;
    WF_TRY(open_terminal(&master, &slave, &exec_context->place->fs, err));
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

int terminal_run(int *code, const wf_pause *pause, const char *const *argv, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_exec_context *exec_context = &pause->exec_context;
    wf_value *env = wf_object_clone(&arena, exec_context->env);
    bool on_terminal = terminal_is_there();
    /* A start-up file would change the step's variables. */
    const char *shell[] = {pause->shell, wf_ends_with(pause->shell, "bash") ? "--norc" : NULL, NULL};
    if (on_terminal) {
        wf_set_text(&arena, env, "TERM", getenv("TERM"));
        wf_set_text(&arena, env, "PS1", argv ? NULL : shell[1] ? "wfrun \\W \\$ " : "wfrun $ ");
        wf_set_text(&arena, env, "HISTFILE", argv ? NULL : "/dev/null");
    }
    wf_command command = {argv ? argv : shell, wf_variable_list(&arena, env), exec_context->cwd,
                          wf_text_at(env, "PATH")};
    WF_TRY(wf_arena_check(&arena, err));
    out_flush();
    wf_child child = wf_child_for(&command);
    int status = on_terminal ? run_on_terminal(&child, exec_context, &command, err)
                             : wf_child_start(&child, exec_context->place, &command,
                                              isatty(STDIN_FILENO) ? -1 : STDIN_FILENO, -1, err);
    if (status == 0)
        status = wf_child_wait(&child, exec_context->stop, &(wf_sink){pass_on}, NULL, err);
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
        ssize_t got = wf_stop_wait(stop, STDIN_FILENO, POLLIN, WF_NEVER, &stopped) < 0
                          ? -1
                          : read(STDIN_FILENO, line, sizeof line);
        if (got <= 0) {
            out_printf("\n");
            return 0;
        }
        wf_span answer = wf_trim((wf_span){line, (size_t)got});
        if (answer.len && strchr(choices, *answer.ptr | 0x20))
            return (char)(*answer.ptr | 0x20);
    }
}
