#include "cli/console/debugger.h"

#include "api/api.h"
#include "cli/console/output.h"
#include "cli/console/terminal.h"

#include <sys/eventfd.h>

/* Blocks a paused job's thread until the main thread has the user's answer. */
static wf_debug_action await_answer(void *user, const wf_pause *pause)
{
    debugger *debug = user;
    pthread_mutex_lock(&debug->lock);
    while (debug->waiting)
        pthread_cond_wait(&debug->changed, &debug->lock);
    debug->waiting = pause;
    debug->answered = false;
    eventfd_write(pause->wake, 1);
    while (!debug->answered)
        pthread_cond_wait(&debug->changed, &debug->lock);
    wf_debug_action action = debug->action;
    debug->waiting = NULL;
    pthread_cond_broadcast(&debug->changed);
    pthread_mutex_unlock(&debug->lock);
    return action;
}

/* Gives the flag that asks to stop the run, or NULL. */
static const char *stopping_flag(const wf_debugger *hooks)
{
    if (hooks->on_failure)
        return "--shell-on-failure";
    return hooks->breaks ? "--break" : NULL;
}

int debugger_init(debugger *debug, cli *c, const wf_rerun_options *rerun, wf_error *err)
{
    *debug = (debugger){.lock = PTHREAD_MUTEX_INITIALIZER,
                        .changed = PTHREAD_COND_INITIALIZER,
                        .is_reopening = rerun && rerun->reopened,
                        .status = -1};
    debug->hooks = (wf_debugger){.pause = await_answer,
                                 .user = debug,
                                 .on_failure = cli_has(c, "shell-on-failure"),
                                 .breaks = wf_value_get(c->flags, "break")};
    if (debug->is_reopening && cli_operand(c, c->before_dashes))
        debug->command = wf_string_list(&c->arena, c->operands) + c->before_dashes;
    const char *flag = stopping_flag(&debug->hooks);
    if (flag && (!terminal_is_there() || c->json))
        return wf_fail(
            err, WF_EINVAL,
            "%s needs a terminal, and no --json. Without one, `wfrun shell -- CMD` runs a command in a "
            "failed job afterwards",
            flag);
    return WF_OK;
}

bool debugger_is_wanted(debugger *debug)
{
    pthread_mutex_lock(&debug->lock);
    bool is_wanted = debug->waiting && !debug->answered;
    pthread_mutex_unlock(&debug->lock);
    return is_wanted;
}

/* Says where the job stands and what to type, on stderr so that a command's output stays its own. */
static void print_banner(const wf_pause *pause)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *what = pause->kind == WF_AT_BREAK ? "has stopped before" : "failed in";
    out_flush();
    out_error_text(wf_format(&arena, "\n%s %s '%s'. This shell has that step's variables and folder.\n",
                             pause->job, what, pause->step));
    if (pause->command)
        out_error_text("  $WFRUN_STEP   runs the step's script or command\n");
    else if (pause->kind == WF_ON_REOPEN)
        out_error_text("  The step is no script; `wfrun rerun --from-step` runs it again.\n");
    if (pause->kind == WF_ON_REOPEN)
        out_error_text("  exit          leaves\n");
    else
        out_error_text("  exit          asks how to go on\n");
}

/* Runs a command, or with NULL a shell, in the paused job. Gives its exit status. */
static int run_inside(const wf_pause *pause, const char *const *command)
{
    wf_error err;
    int code = 0;
    if (terminal_run(&code, pause, command, &err) < 0)
        return out_fail(WF_MAX(code, EXIT_UNUSABLE), "%s", err.message);
    return code;
}

static char ask_how_to_go_on(const wf_pause *pause)
{
    const wf_stop *stop = pause->exec_context.stop;
    if (pause->kind == WF_AT_FAILURE)
        return terminal_ask("[r]etry the step, [c]ontinue with it failed, [a]bort, or [s]hell? ", "rcas",
                            stop);
    return terminal_ask("[c]ontinue with the step, [a]bort, or [s]hell? ", "cas", stop);
}

/* Lets the user work in the paused job, and gives what the job is to do next. */
static wf_debug_action interact(debugger *debug, const wf_pause *pause)
{
    if (wf_stop_check(pause->exec_context.stop))
        return WF_CONTINUE;
    if (!debug->command && terminal_is_there())
        print_banner(pause);
    if (pause->kind == WF_ON_REOPEN) {
        debug->status = run_inside(pause, debug->command);
        return WF_CONTINUE;
    }
    char answer;
    do {
        run_inside(pause, NULL);
        answer = ask_how_to_go_on(pause);
    } while (answer == 's');
    if (answer == 'r')
        return WF_RETRY;
    if (answer == 'c' || wf_stop_check(pause->exec_context.stop))
        return WF_CONTINUE;
    return WF_ABORT;
}

void debugger_serve(debugger *debug)
{
    /* `waiting` does not change until it is answered. */
    wf_debug_action action = interact(debug, debug->waiting);
    pthread_mutex_lock(&debug->lock);
    debug->action = action;
    debug->answered = true;
    pthread_cond_broadcast(&debug->changed);
    pthread_mutex_unlock(&debug->lock);
}
