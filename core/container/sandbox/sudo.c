/* Waits for a sandbox's first sudo, so that a job without one pays nothing for writable system folders.
 *
 * `sudo` is a script that writes a line to one FIFO, and reads one from another, before it starts the sudo
 * program. A thread prepares the sandbox at the first request, and answers each. */
#include "container/sandbox/sandbox.h"

#include <poll.h>
#include <unistd.h>

#define REQUESTS WF_SANDBOX_FOLDER "/sudo-requests"
#define ANSWERS WF_SANDBOX_FOLDER "/sudo-answers"
#define FAILURE WF_SANDBOX_FOLDER "/sudo-failure"
/* A hosted runner's secure_path. */
#define SECURE_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

const char *wf_sandbox_sudo_script(wf_arena *arena, const wf_box_spec *spec)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_buf_puts(&text, "#!/bin/sh\n"
                       "echo >" REQUESTS "; read -r _ <" ANSWERS "\n"
                       "[ ! -e " FAILURE " ] || { cat " FAILURE " >&2; exit 1; }\n"
                       "exec " WF_SUDO_PROGRAM " " WF_SUDO_FLAG " ");
    /* A hosted runner has its toolchains in those folders, and this machine may have them elsewhere. */
    wf_shell_quote(&text, wf_format(arena, SECURE_PATH ":%s", spec->sudo.search_path));
    wf_buf_putc(&text, ' ');
    wf_shell_quote(&text, spec->sudo.without_apt);
    wf_buf_puts(&text, " \"$@\"\n");
    return wf_buf_keep(&text, arena);
}

static int prepare(wf_sandbox *sandbox, wf_error *err)
{
    sandbox->is_prepared = true;
    WF_TRY(wf_sandbox_make_writable(sandbox, err));
    const wf_sudo_spec *sudo = &sandbox->spec.sudo;
    return sudo->prepare(sudo->user, sandbox->box, err);
}

/* Has every sudo fail with the cause in `err`. If even that cannot be written, the program is missing. */
static void refuse(wf_sandbox *sandbox, wf_error *err)
{
    const char *text =
        wf_format(&sandbox->arena, "::error::sudo does not work in this sandbox: %s\n", err->message);
    if (wf_box_write(sandbox->box, FAILURE, text, err) < 0)
        return;
}

/* Writes one line to a FIFO. If that is full, its reader has enough to wake up for. */
static void send_line(int fifo)
{
    if (write(fifo, "\n", 1) < 0)
        return;
}

static void *answer_requests(void *argument)
{
    wf_sandbox *sandbox = argument;
    for (;;) {
        char byte;
        poll(&(struct pollfd){sandbox->requests, POLLIN, 0}, 1, -1);
        if (sandbox->is_ending)
            return NULL;
        if (read(sandbox->requests, &byte, 1) < 1)
            continue;
        wf_error err;
        if (!sandbox->is_prepared && prepare(sandbox, &err) < 0)
            refuse(sandbox, &err);
        send_line(sandbox->answers);
    }
}

/* Makes a FIFO for all the sandbox's users. It is opened at both ends, so that no open of theirs waits. */
static int make_fifo(int *fifo, int folder, const char *path, wf_error *err)
{
    if (mkfifoat(folder, wf_path_name(path), 0600) == 0)
        *fifo = openat(folder, wf_path_name(path), O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (*fifo < 0 || fchmod(*fifo, 0666) < 0)
        return wf_fail_errno(err, "make %s", path);
    return WF_OK;
}

int wf_sandbox_await_sudo(wf_sandbox *sandbox, wf_error *err)
{
    WF_AUTO_FD int folder = wf_fs_open(&sandbox->box->place.fs, WF_SANDBOX_FOLDER, O_PATH | O_DIRECTORY);
    if (folder < 0)
        return wf_fail_errno(err, "open " WF_SANDBOX_FOLDER);
    WF_TRY(make_fifo(&sandbox->requests, folder, REQUESTS, err));
    WF_TRY(make_fifo(&sandbox->answers, folder, ANSWERS, err));
    if (wf_exists(wf_path_join(&sandbox->arena, sandbox->spec.layer, WF_WRITABLE_MARK)))
        WF_TRY(prepare(sandbox, err));
    WF_TRY(wf_thread_start(&sandbox->thread, answer_requests, sandbox, err));
    sandbox->has_thread = true;
    return WF_OK;
}

void wf_sandbox_stop_waiting(wf_sandbox *sandbox)
{
    if (!sandbox || !sandbox->has_thread)
        return;
    sandbox->is_ending = true;
    send_line(sandbox->requests);
    pthread_join(sandbox->thread, NULL);
    sandbox->has_thread = false;
}
