/* wfrun run: starts a run, shows its events, and turns signals and --timeout into cancels. */
#include "cli/cli.h"

#include "base/file.h"
#include "base/stop.h"
#include "cli/console/console.h"
#include "cli/console/debugger.h"
#include "cli/console/output.h"
#include "cli/nightly/nightly.h"
#include "store/store.h"

#include <unistd.h>

enum {
    SAME_PRESS_MS = 20, /* some tools send one SIGINT to a process and again to its group */
    TICK_MS = 100,
    CLEANUP_MS = 300000 /* after --timeout, until the run is hurried */
};

static _Atomic(wf_run *) current; /* the run that a signal cancels */
static volatile sig_atomic_t first_signal;
static volatile sig_atomic_t presses; /* the first signal, and each Ctrl-C after it */
static _Atomic int64_t last_press;
static void (*volatile before_sudden_exit)(void); /* or NULL */

static const char *cancel_cause(int number)
{
    switch (number) {
    case SIGINT:
        return "by SIGINT";
    case SIGTERM:
        return "by SIGTERM";
    case SIGHUP:
        return "by SIGHUP";
    default:
        return "by SIGQUIT";
    }
}

/* Notes the time of a SIGINT, and tells whether it is a press of its own. */
static bool note_press(void)
{
    int64_t now = wf_now();
    int64_t previous = atomic_exchange(&last_press, now);
    return now - previous > SAME_PRESS_MS;
}

/* Cancels the run. A second Ctrl-C or a SIGQUIT hurries it, and a third Ctrl-C exits at once. */
static void on_signal(int number)
{
    wf_run *run = atomic_load(&current);
    bool is_press = number == SIGINT && note_press();
    if (!first_signal) {
        first_signal = number;
        presses = 1;
    } else if (is_press) {
        presses = presses + 1;
    }
    /* Before the run is stored there is nothing to clean up; after a third press, the supervisors do it. */
    if (!run || presses > 2) {
        if (before_sudden_exit)
            before_sudden_exit();
        _exit(EXIT_SIGNAL + first_signal);
    }
    out_cancelling = true;
    if (presses > 1 || number == SIGQUIT)
        wf_run_hurry(run, cancel_cause(number));
    else
        wf_run_cancel(run, cancel_cause(number));
}

static void let_signals_cancel(wf_run *run)
{
    atomic_store(&current, run);
}

/* Notes a signal that comes between two runs, so that the next does not start. */
static void note_signal(int number)
{
    if (!first_signal)
        first_signal = number;
}

/* Sets the handler of the signals that cancel. A SIGHUP that nohup has had ignored stays ignored. */
static void handle_signals(void (*handler)(int))
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    struct sigaction action = {.sa_handler = handler};
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < WF_COUNT(numbers); i++) {
        struct sigaction before;
        if (sigaction(numbers[i], NULL, &before) < 0)
            continue;
        if (numbers[i] != SIGHUP || before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    }
}

void cli_catch_signals(void (*before_exit)(void))
{
    before_sudden_exit = before_exit;
    handle_signals(note_signal);
}

int cli_caught_signal(void)
{
    return first_signal;
}

typedef enum display { HIDDEN, ON_CONSOLE, AS_JSON } display;

/* Where a run's events go. */
typedef struct event_route {
    display shown;
    console *screen;
    const cli_listener *listener; /* or NULL */
} event_route;

static display display_for(const cli *c, const debugger *debug, const cli_listener *listener)
{
    if (debug->is_reopening || (listener && listener->is_alone))
        return HIDDEN;
    return c->json ? AS_JSON : ON_CONSOLE;
}

static int route_event(const wf_value *event, void *user)
{
    const event_route *route = user;
    if (route->shown == AS_JSON)
        out_json(event, 0);
    else if (route->shown == ON_CONSOLE)
        console_event(event, route->screen);
    else if (!route->listener)
        cli_print_message(event, NULL);
    if (!route->listener)
        return 0;
    return route->listener->on_event(event, route->listener->user);
}

/* Cancels a run that is past --timeout, and hurries one whose cleanup then takes too long. */
static void enforce_timeout(wf_run *run, int64_t deadline)
{
    int64_t now = wf_now();
    if (now < deadline)
        return;
    if (now - deadline > CLEANUP_MS)
        wf_run_hurry(run, "by --timeout");
    else
        wf_run_cancel(run, "by --timeout");
}

/* Delivers a run's events until it has ended, and gives the exit status. */
static int follow(wf_run *run, const event_route *route, debugger *debug, int64_t deadline)
{
    console *screen = route->screen;
    const cli_listener *listener = route->listener;
    wf_verdict verdict;
    wf_error err;
    do {
        enforce_timeout(run, deadline);
        if (out_is_closed() && !first_signal) {
            first_signal = SIGPIPE;
            wf_run_cancel(run, "because its output was closed");
        }
        if (wf_run_dispatch(&verdict, run, TICK_MS, &err) < 0)
            return out_fail(EXIT_FAILED, "%s", err.message);
        if (debugger_is_wanted(debug)) {
            wf_run_dispatch(&verdict, run, 0, NULL); /* what the job printed last */
            console_make_way(screen);
            debugger_serve(debug);
        }
        console_refresh(screen);
        if (listener && listener->on_tick)
            listener->on_tick(listener->user);
    } while (verdict == WF_RUNNING);
    static const int statuses[] = {[WF_PASSED] = 0,
                                   [WF_FAILED] = EXIT_FAILED,
                                   [WF_NOTHING_RUN] = EXIT_UNUSABLE,
                                   [WF_INCOMPLETE] = EXIT_INCOMPLETE};
    if (first_signal)
        return EXIT_SIGNAL + first_signal;
    if (debug->status >= 0)
        return debug->status;
    return statuses[verdict];
}

/* Prints why a run did not start, or leaves that to the listener. Gives the exit status. */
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
    debugger debug;
    uint64_t log_limit = (uint64_t)wf_number_at(wf_engine_info(c->engine), "log_limit");
    double timeout;
    if (cli_count(&log_limit, c, "log-limit", 0, &err) < 0 || cli_options(&options, c, &err) < 0 ||
        cli_duration(&timeout, c, "timeout", &err) < 0 || debugger_init(&debug, c, rerun, &err) < 0)
        return refuse(listener, &err);
    int64_t deadline = timeout > 0 ? wf_later(wf_now(), timeout) : WF_NEVER;

    if (first_signal)
        return EXIT_SIGNAL + first_signal;

    if (out_is_on_github())
        out_guard_commands();
    console screen;
    wf_store store = {.state = wf_text_at(wf_engine_info(c->engine), "state")};
    console_init(&screen, &store);
    screen.log_limit = log_limit;
    screen.quiet = cli_has(c, "quiet");
    screen.root = c->root;
    screen.cwd = wf_real_path(&c->arena, ".");
    event_route route = {.shown = display_for(c, &debug, listener), .screen = &screen, .listener = listener};
    options.on_event = route_event;
    options.user = &route;
    handle_signals(on_signal);
    wf_run *run = NULL;
    int status = wf_run_new(&run, c->engine, path, &options, &err);
    if (status == 0) {
        cli_set_private_options(c, run, rerun, &debug.hooks, listener, let_signals_cancel);
        status = wf_run_start(run, &err);
    }
    if (status < 0) {
        atomic_store(&current, NULL);
        status = refuse(listener, &err);
    } else {
        atomic_store(&current, run);
        if (listener && listener->on_progress)
            listener->on_progress(listener->user, run);
        status = follow(run, &route, &debug, deadline);
    }
    handle_signals(note_signal);
    atomic_store(&current, NULL);
    if (run && listener && listener->on_end)
        listener->on_end(listener->user, run);
    wf_run_free(run);
    console_free(&screen);
    return status;
}

int cli_need_repository(const cli *c, wf_error *err)
{
    if (wf_flag_at(wf_engine_info(c->engine), "is_repository"))
        return WF_OK;
    return wf_fail(err, WF_ENOTFOUND, "%s is not in a git repository; name one with -C", c->cwd);
}

int cli_run(cli *c)
{
    const char *path = cli_choose_workflow(c);
    if (!path)
        return EXIT_UNUSABLE;
    double limit;
    wf_error err;
    if (cli_has(c, "bisect") && !cli_has(c, "cron"))
        return out_fail(EXIT_UNUSABLE, "--bisect goes with --cron; after any other run, use `wfrun bisect`");
    if (night_bisect_limit(&limit, c, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    if (!cli_has(c, "cron") && !cli_has(c, "if-changed"))
        return cli_follow_run(c, path, NULL);
    if (cli_has(c, "warm"))
        return out_fail(
            EXIT_UNUSABLE,
            "--cron and --if-changed run clean, since later nights rely on them; leave out --warm");
    return night_run(c, path);
}
