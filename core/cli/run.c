/* wfrun run. */
#include "cli/cli.h"

#include "api/again.h"
#include "base/stop.h"
#include "cli/console.h"
#include "cli/debugger.h"
#include "cli/night.h"
#include "cli/output.h"

#include <unistd.h>

/* Some tools send one signal to a process and again to its group. */
enum { SAME_PRESS_MS = 20, TICK_MS = 100, CLEANUP_MS = 300000 };

static _Atomic(wf_run *) current;
static volatile sig_atomic_t first_signal, presses;
static _Atomic int64_t last_press;

static void on_signal(int number)
{
    wf_run *run = atomic_load(&current);
    bool press = number == SIGINT && wf_now() - atomic_exchange(&last_press, wf_now()) > SAME_PRESS_MS;
    if (!first_signal) {
        first_signal = number;
        presses = 1;
    } else if (press) {
        presses = presses + 1;
    }
    /* Before the first job there is nothing to clean up; after a third press, the supervisors do it. */
    if (!run || presses > 2)
        _exit(EXIT_SIGNAL + first_signal);
    out_impatient = true;
    wf_run_blame(run, number == SIGINT    ? "by SIGINT"
                      : number == SIGTERM ? "by SIGTERM"
                      : number == SIGHUP  ? "by SIGHUP"
                                          : "by SIGQUIT");
    (presses > 1 || number == SIGQUIT ? wf_run_hurry : wf_run_cancel)(run);
}

/* Between two runs: it ends the next before that starts. */
static void note_signal(int number)
{
    first_signal = first_signal ? first_signal : number;
}

static void handle_signals(void (*handler)(int))
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    struct sigaction action = {.sa_handler = handler}, before;
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < WF_COUNT(numbers); i++)
        if (sigaction(numbers[i], NULL, &before) == 0 &&
            (numbers[i] != SIGHUP || before.sa_handler != SIG_IGN)) /* nohup */
            sigaction(numbers[i], &action, NULL);
}

static void print_json(const wf_value *event, void *user)
{
    (void)user;
    out_json(event, 0);
}

typedef struct audience {
    wf_event_callback show; /* or NULL */
    console *screen;
    const cli_listener *listener;
} audience;

static void tell(const wf_value *event, void *user)
{
    const audience *to = user;
    if (to->show)
        to->show(event, to->screen);
    to->listener->hear(event, to->listener->user);
}

static int follow(wf_run *run, console *screen, debugger *person, int64_t deadline)
{
    wf_verdict verdict;
    do {
        if (wf_now() >= deadline) {
            if (!first_signal)
                wf_run_blame(run, "by --timeout");
            (wf_now() - deadline > CLEANUP_MS ? wf_run_hurry : wf_run_cancel)(run);
        }
        if (out_is_closed() && !first_signal) {
            first_signal = SIGPIPE;
            wf_run_blame(run, "because its output was closed");
            wf_run_cancel(run);
        }
        verdict = wf_run_dispatch(run, TICK_MS);
        if (debugger_is_wanted(person)) {
            wf_run_dispatch(run, 0); /* what the job printed last */
            console_make_way(screen);
            debugger_serve(person);
        }
        console_refresh(screen);
    } while (verdict == WF_RUNNING);
    return first_signal           ? EXIT_SIGNAL + first_signal
           : person->status >= 0  ? person->status
           : verdict == WF_PASSED ? 0
           : verdict == WF_FAILED ? EXIT_FAILED
                                  : EXIT_UNUSABLE;
}

static int refuse(cli_listener *listener, const wf_error *err)
{
    if (!listener)
        return out_fail(EXIT_UNUSABLE, "%s", err->message);
    listener->refusal = *err;
    return EXIT_UNUSABLE;
}

int cli_follow_run(cli *c, const char *path, const wf_again_wish *again)
{
    return cli_follow_run_with(c, path, again, NULL);
}

int cli_follow_run_with(cli *c, const char *path, const wf_again_wish *again, cli_listener *listener)
{
    wf_error err;
    wf_options options;
    wf_extras extras = {again};
    debugger person;
    uint64_t log_limit = c->engine->settings.log_limit;
    double timeout;
    if (cli_count(&log_limit, c, "log-limit", 0, &err) < 0 || cli_options(&options, c, &err) < 0 ||
        cli_timeout(&timeout, c, &err) < 0 || debugger_init(&person, &extras.debugger, c, &err) < 0)
        return refuse(listener, &err);
    int64_t deadline = timeout > 0 ? wf_later(wf_now(), timeout) : WF_NEVER;

    if (first_signal)
        return EXIT_SIGNAL + first_signal;

    console screen;
    console_init(&screen);
    screen.log_limit = log_limit;
    screen.quiet = cli_has(c, "quiet");
    screen.cwd = wf_real_path(&c->arena, ".");
    options.user = &screen;
    if (!again || !again->visited)
        options.on_event = c->json ? print_json : console_event;
    else if (cli_operand(c, c->before_dashes))
        person.command = wf_string_list(&c->arena, c->operands) + c->before_dashes;
    audience both = {listener && listener->is_alone ? NULL : options.on_event, &screen, listener};
    if (listener) {
        options.on_event = tell;
        options.user = &both;
    }
    handle_signals(on_signal);
    wf_run *run = NULL;
    int status = wf_run_start_with(&run, c->engine, path, &options, &extras, &err);
    atomic_store(&current, run);
    status = status < 0 ? refuse(listener, &err) : follow(run, &screen, &person, deadline);
    handle_signals(note_signal);
    atomic_store(&current, NULL);
    wf_run_free(run);
    console_free(&screen);
    return status;
}

int cli_need_repository(const cli *c, wf_error *err)
{
    return c->engine->is_repository
               ? WF_OK
               : wf_fail(err, WF_ENOTFOUND, "%s is not in a git repository; name one with -C", c->cwd);
}

int cli_run(cli *c)
{
    const char *path = cli_choose_workflow(c);
    if (!path)
        return EXIT_UNUSABLE;
    return cli_has(c, "cron") || cli_has(c, "if-changed") ? night_run(c, path)
                                                          : cli_follow_run(c, path, NULL);
}
