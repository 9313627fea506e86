/* Waits for a sandbox's first sudo, so that a job without one pays nothing for writable system folders.
 *
 * `sudo` is a script that reads from a FIFO before it starts the sudo program. A thread that opens the other
 * end is woken by that, prepares the sandbox, and lets all readers go by removing and closing the FIFO. */
#include "container/sandbox/sandbox.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define FIFO "first-sudo"
#define FAILURE WF_SANDBOX_FOLDER "/sudo-failure"
/* A hosted runner's secure_path. */
#define SECURE_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

const char *wf_sandbox_sudo_script(wf_arena *arena, const wf_box_spec *spec)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_buf_puts(&text, "#!/bin/sh\n"
                       "read -r _ 2>/dev/null <" WF_SANDBOX_FOLDER "/" FIFO "\n"
                       "[ ! -e " FAILURE " ] || { cat " FAILURE " >&2; exit 1; }\n"
                       "exec " WF_SUDO_PROGRAM " " WF_SUDO_FLAG " ");
    /* A hosted runner has its toolchains in those folders, and this machine may have them elsewhere. */
    wf_shell_quote(&text, wf_format(arena, SECURE_PATH ":%s", spec->sudo.search_path));
    wf_buf_putc(&text, ' ');
    wf_shell_quote(&text, spec->sudo.without_apt);
    wf_buf_puts(&text, " \"$@\"\n");
    return wf_buf_keep(&text, arena);
}

/* Opens the FIFO, even if a step has moved it. */
static int open_fifo(const wf_sandbox *sandbox, int flags)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", sandbox->first_sudo);
    return (int)TEMP_FAILURE_RETRY(open(path, flags | O_CLOEXEC));
}

static int prepare(wf_sandbox *sandbox, wf_error *err)
{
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

static void *wait_for_sudo(void *argument)
{
    wf_sandbox *sandbox = argument;
    WF_AUTO_FD int fifo = open_fifo(sandbox, O_WRONLY);
    if (sandbox->is_ending)
        return NULL;
    wf_error err;
    int status = fifo < 0 ? wf_fail_errno(&err, "wait for sudo") : prepare(sandbox, &err);
    if (status < 0)
        refuse(sandbox, &err);
    unlinkat(sandbox->folder, FIFO, 0);
    return NULL;
}

int wf_sandbox_await_sudo(wf_sandbox *sandbox, wf_error *err)
{
    if (wf_exists(wf_path_join(&sandbox->arena, sandbox->spec.layer, WF_WRITABLE_MARK)))
        return prepare(sandbox, err);
    sandbox->folder = wf_fs_open(&sandbox->box->place.fs, WF_SANDBOX_FOLDER, O_PATH | O_DIRECTORY);
    if (sandbox->folder >= 0 && mkfifoat(sandbox->folder, FIFO, 0600) == 0)
        sandbox->first_sudo = openat(sandbox->folder, FIFO, O_PATH | O_CLOEXEC);
    if (sandbox->first_sudo < 0)
        return wf_fail_errno(err, "make " WF_SANDBOX_FOLDER "/" FIFO);
    WF_TRY(wf_thread_start(&sandbox->thread, wait_for_sudo, sandbox, err));
    sandbox->has_thread = true;
    return WF_OK;
}

void wf_sandbox_stop_waiting(wf_sandbox *sandbox)
{
    if (!sandbox || !sandbox->has_thread)
        return;
    sandbox->is_ending = true;
    int reader = open_fifo(sandbox, O_RDONLY | O_NONBLOCK);
    pthread_join(sandbox->thread, NULL);
    wf_close(&reader);
    sandbox->has_thread = false;
}
