/* Does a search in a child process. Loading an old commit's Lua may never end, or use up the memory, and a
 * signal before a run is stored ends the program at once. None of that may cost the candidates, or a night
 * its digest. */
#include "cli/bisect/internal.h"

#include "base/json.h"
#include "cli/console/output.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    POLL_MS = 20,
    GRACE_MS = 2000,    /* after the deadline, for the child to stop by itself */
    CLEANUP_MS = 300000 /* after SIGTERM, until SIGKILL */
};

/* Writes an outcome as the first line of the file whose descriptor `user` points to. */
static void send_outcome(const wf_value *outcome, void *user)
{
    WF_AUTO_BUF wf_buf line = {0};
    wf_json_write(&line, outcome, WF_JSON_BYTES);
    wf_buf_putc(&line, '\n');
    if (line.failed || pwrite(*(int *)user, line.ptr, line.len, 0) != (ssize_t)line.len)
        out_notice("the bisect cannot pass on what it has found");
}

static const wf_value *error_outcome(cli *c, const bisect_options *options, const char *message)
{
    wf_value *outcome = bisect_new_outcome(&c->arena, options, options->tests);
    wf_set_text(&c->arena, outcome, "error", wf_strdup(&c->arena, message));
    return outcome;
}

static _Noreturn void be_child(cli *c, bisect_options options, int file)
{
    const wf_value *outcome;
    wf_error err;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    options.on_progress = send_outcome;
    options.user = &file;
    if (bisect_run_here(&outcome, c, &options, &err) < 0)
        outcome = error_outcome(c, &options, err.message);
    send_outcome(outcome, &file);
    exit(0);
}

/* Waits for the child, and ends it after the deadline or a signal. Gives its status as waitpid does. */
static int await_child(pid_t child, int64_t deadline)
{
    int64_t kill_at = WF_NEVER;
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        if (kill_at == WF_NEVER && (cli_caught_signal() || wf_now() - GRACE_MS > deadline)) {
            kill(child, SIGTERM);
            kill_at = wf_now() + CLEANUP_MS;
        }
        if (wf_now() > kill_at)
            kill(child, SIGKILL);
        poll(NULL, 0, POLL_MS);
    }
    return status;
}

/* Gives the outcome that was sent last, or NULL. */
static const wf_value *last_outcome(wf_arena *arena, int file)
{
    WF_AUTO_BUF wf_buf text = {0};
    const wf_value *outcome;
    wf_error damaged;
    if (wf_read_all(&text, file, SIZE_MAX) < 0)
        return NULL;
    wf_span line = {wf_buf_text(&text), strcspn(wf_buf_text(&text), "\n")};
    if (wf_json_parse(&outcome, arena, line, WF_JSON_EXACT_KEYS, &damaged) < 0)
        return NULL;
    return outcome;
}

const wf_value *bisect_run(cli *c, const bisect_options *options)
{
    WF_AUTO_FD int file = wf_memory_file(wf_span_of(""));
    out_flush();
    pid_t child = file < 0 ? -1 : fork();
    if (child < 0)
        return error_outcome(c, options, wf_format(&c->arena, "cannot start it: %s", strerror(errno)));
    if (child == 0)
        be_child(c, *options, file);
    bool has_finished = await_child(child, options->deadline) == 0;
    const wf_value *outcome = last_outcome(&c->arena, file);
    if (!outcome)
        return error_outcome(c, options, "its process ended without a result");
    if (has_finished || !wf_find(outcome, "candidates") || wf_now() >= options->deadline)
        return outcome;
    wf_value *cut_short = wf_object_clone(&c->arena, outcome);
    wf_set_text(&c->arena, cut_short, "reason", "it was interrupted");
    return cut_short;
}
