/* wfrun run. */
#include "cli/cli.h"

#include "base/file.h"
#include "base/stop.h"
#include "cli/console/console.h"
#include "cli/console/debugger.h"
#include "cli/console/output.h"
#include "cli/nightly/nightly.h"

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
    /* Before the run is stored there is nothing to clean up; after a third press, the supervisors do it. */
    if (!run || presses > 2)
        _exit(EXIT_SIGNAL + first_signal);
    out_impatient = true;
    const char *cause = number == SIGINT    ? "by SIGINT"
                        : number == SIGTERM ? "by SIGTERM"
                        : number == SIGHUP  ? "by SIGHUP"
                                            : "by SIGQUIT";
    (presses > 1 || number == SIGQUIT ? wf_run_hurry : wf_run_cancel)(run, cause);
}

static void let_signals_cancel(wf_run *run)
{
    atomic_store(&current, run);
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

typedef struct audience {
    enum { NOBODY, CONSOLE, JSON } shown_to;
    console *screen;
    const cli_listener *listener; /* or NULL */
} audience;

static int tell(const wf_value *event, void *user)
{
    const audience *to = user;
    if (to->shown_to == JSON)
        out_json(event, 0);
    else if (to->shown_to == CONSOLE)
        console_event(event, to->screen);
    else if (!to->listener)
        cli_print_message(event, NULL);
    return to->listener ? to->listener->on_event(event, to->listener->user) : 0;
}

static int follow(wf_run *run, console *screen, debugger *person, int64_t deadline)
{
    wf_verdict verdict;
    wf_error err;
    do {
        if (wf_now() >= deadline)
            (wf_now() - deadline > CLEANUP_MS ? wf_run_hurry : wf_run_cancel)(run, "by --timeout");
        if (out_is_closed() && !first_signal) {
            first_signal = SIGPIPE;
            wf_run_cancel(run, "because its output was closed");
        }
        if (wf_run_dispatch(&verdict, run, TICK_MS, &err) < 0)
            return out_fail(EXIT_FAILED, "%s", err.message);
        if (debugger_is_wanted(person)) {
            wf_run_dispatch(&verdict, run, 0, NULL); /* what the job printed last */
            console_make_way(screen);
            debugger_serve(person);
        }
        console_refresh(screen);
    } while (verdict == WF_RUNNING);
    static const int statuses[] = {[WF_PASSED] = 0,
                                   [WF_FAILED] = EXIT_FAILED,
                                   [WF_NOTHING_RUN] = EXIT_UNUSABLE,
                                   [WF_INCOMPLETE] = EXIT_INCOMPLETE};
    if (first_signal)
        return EXIT_SIGNAL + first_signal;
    return person->status >= 0 ? person->status : statuses[verdict];
}

static int refuse(cli_listener *listener, const wf_error *err)
{
    if (!listener)
        return out_fail(EXIT_UNUSABLE, "%s", err->message);
    listener->refusal = *err;
    return EXIT_UNUSABLE;
}

int cli_follow_run(cli *c, const char *path, const struct wf_rerun_options *rerun)
{
    return cli_follow_run_with(c, path, rerun, NULL);
}

int cli_follow_run_with(cli *c, const char *path, const struct wf_rerun_options *rerun,
                        cli_listener *listener)
{
    wf_error err;
    wf_options options;
    debugger person;
    uint64_t log_limit = (uint64_t)wf_number_at(wf_engine_info(c->engine), "log_limit");
    double timeout;
    if (cli_count(&log_limit, c, "log-limit", 0, &err) < 0 || cli_options(&options, c, &err) < 0 ||
        cli_timeout(&timeout, c, &err) < 0 || debugger_init(&person, c, rerun, &err) < 0)
        return refuse(listener, &err);
    int64_t deadline = timeout > 0 ? wf_later(wf_now(), timeout) : WF_NEVER;

    if (first_signal)
        return EXIT_SIGNAL + first_signal;

    console screen;
    console_init(&screen);
    screen.log_limit = log_limit;
    screen.quiet = cli_has(c, "quiet");
    screen.cwd = wf_real_path(&c->arena, ".");
    bool is_hidden = person.is_visit || (listener && listener->is_alone);
    options.on_event = tell;
    options.user = &(audience){is_hidden ? NOBODY : c->json ? JSON : CONSOLE, &screen, listener};
    handle_signals(on_signal);
    wf_run *run = NULL;
    int status = wf_run_new(&run, c->engine, path, &options, &err);
    if (status == 0) {
        cli_set_private_options(c, run, rerun, &person.hooks, let_signals_cancel);
        status = wf_run_start(run, &err);
    }
    atomic_store(&current, status < 0 ? NULL : run);
    status = status < 0 ? refuse(listener, &err) : follow(run, &screen, &person, deadline);
    handle_signals(note_signal);
    atomic_store(&current, NULL);
    wf_run_free(run);
    console_free(&screen);
    return status;
}

int cli_need_repository(const cli *c, wf_error *err)
{
    return wf_flag_at(wf_engine_info(c->engine), "is_repository")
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
