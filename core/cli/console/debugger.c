#include "cli/console/debugger.h"

#include "api/private.h"
#include "cli/console/output.h"
#include "cli/console/terminal.h"

#include <sys/eventfd.h>

static wf_debug_action await_person(void *user, const wf_pause *pause)
{
    debugger *d = user;
    pthread_mutex_lock(&d->lock);
    while (d->waiting)
        pthread_cond_wait(&d->changed, &d->lock);
    d->waiting = pause;
    d->answered = false;
    eventfd_write(pause->wake, 1);
    while (!d->answered)
        pthread_cond_wait(&d->changed, &d->lock);
    wf_debug_action choice = d->choice;
    d->waiting = NULL;
    pthread_cond_broadcast(&d->changed);
    pthread_mutex_unlock(&d->lock);
    return choice;
}

int debugger_init(debugger *d, cli *c, const wf_rerun_options *rerun, wf_error *err)
{
    *d = (debugger){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .is_visit = rerun && rerun->reopened,
                    .status = -1};
    d->hooks =
        (wf_debugger){await_person, d, cli_has(c, "shell-on-failure"), wf_value_get(c->flags, "break")};
    if (d->is_visit && cli_operand(c, c->before_dashes))
        d->command = wf_string_list(&c->arena, c->operands) + c->before_dashes;
    const char *flag = d->hooks.on_failure ? "--shell-on-failure" : d->hooks.breaks ? "--break" : NULL;
    if (flag && (!terminal_is_there() || c->json))
        return wf_fail(
            err, WF_EINVAL,
            "%s needs a terminal, and no --json. Without one, `wfrun shell -- CMD` runs a command in a "
            "failed job afterwards",
            flag);
    return WF_OK;
}

bool debugger_is_wanted(debugger *d)
{
    pthread_mutex_lock(&d->lock);
    bool is_wanted = d->waiting && !d->answered;
    pthread_mutex_unlock(&d->lock);
    return is_wanted;
}

/* On stderr, so that a command's output stays its own. */
static void introduce(const wf_pause *pause)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *what = pause->kind == WF_AT_BREAK ? "has stopped before" : "failed in";
    out_flush();
    out_error_text(wf_format(&arena, "\n%s %s '%s'. This shell has that step's variables and folder.\n",
                             pause->job, what, pause->step));
    if (pause->command)
        out_error_text("  $WFRUN_STEP   runs the step's script\n");
    else if (pause->kind == WF_ON_REOPEN)
        out_error_text("  The step is no script; `wfrun rerun --from-step` runs it again.\n");
    out_error_text(pause->kind == WF_ON_REOPEN ? "  exit          leaves\n"
                                               : "  exit          asks how to go on\n");
}

static int run_inside(const wf_pause *pause, const char *const *command)
{
    wf_error err;
    int code = 0;
    if (terminal_run(&code, pause, command, &err) < 0)
        return out_fail(WF_MAX(code, EXIT_UNUSABLE), "%s", err.message);
    return code;
}

static wf_debug_action converse(debugger *d, const wf_pause *pause)
{
    bool has_failed = pause->kind == WF_AT_FAILURE;
    if (!d->command && terminal_is_there())
        introduce(pause);
    if (pause->kind == WF_ON_REOPEN) {
        d->status = run_inside(pause, d->command);
        return WF_CONTINUE;
    }
    char answer = 's';
    while (answer == 's') {
        run_inside(pause, NULL);
        answer =
            terminal_ask(has_failed ? "[r]etry the step, [c]ontinue with it failed, [a]bort, or [s]hell? "
                                    : "[c]ontinue with the step, [a]bort, or [s]hell? ",
                         has_failed ? "rcas" : "cas", pause->exec_context.stop);
    }
    return answer == 'r'                                              ? WF_RETRY
           : answer == 'c' || wf_stop_check(pause->exec_context.stop) ? WF_CONTINUE
                                                                      : WF_ABORT;
}

void debugger_serve(debugger *d)
{
    /* `waiting` does not change until it is answered. */
    wf_debug_action choice =
        wf_stop_check(d->waiting->exec_context.stop) ? WF_CONTINUE : converse(d, d->waiting);
    pthread_mutex_lock(&d->lock);
    d->choice = choice;
    d->answered = true;
    pthread_cond_broadcast(&d->changed);
    pthread_mutex_unlock(&d->lock);
}
