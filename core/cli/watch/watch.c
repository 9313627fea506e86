/* wfrun watch: runs a workflow warm, and again whenever what it read has changed.
 *
 *   watch.c        the command, and its loop of runs
 *   monitor.h      decides when the next run is due, and cancels the one that is then outdated
 *   notifier.h     inotify: which folders are watched, and which events matter
 *   inputs.h       what a run has read, and whether that has changed
 *   failed_jobs.h  the jobs that the next run starts with
 *   status.h       what the screen says of a run
 *   screen.h       the terminal
 *
 * An event only says that something may have changed, and comparing the inputs decides. So a needless event
 * costs a snapshot and no run, and a lost one is made up for by any later one. */
#include "cli/cli.h"

#include "api/api.h"
#include "api/run_inputs.h"
#include "cli/console/summary.h"
#include "cli/watch/failed_jobs.h"
#include "cli/watch/inputs.h"
#include "cli/watch/monitor.h"
#include "cli/watch/screen.h"
#include "cli/watch/status.h"

#include <unistd.h>

enum { REDRAW_MS = 100 };

typedef struct watch {
    cli *c;
    const char *path;    /* of the workflow, or of the folder of an event's workflows */
    const char *subject; /* the same for a person */
    wf_options options;
    bool has_screen;
    monitor *monitor;
    wf_value *failed; /* failed_jobs.h */
    wf_value *loaded; /* the files that the latest run loaded from outside its snapshot, as keys; owned */

    /* Of the latest run. */
    wf_arena arena;
    wf_value *inputs; /* inputs.h */
    wf_value *files;  /* of those inputs */
    run_status status;
    int64_t drawn_at;
} watch;

static void add_files(watch *w, const wf_value *paths, const char *ending)
{
    WF_EACH(path, paths)
        inputs_add(&w->arena, w->files, wf_format(&w->arena, "%s%s", wf_value_text(path->value), ending));
}

/* Adds what a run has read so far to the inputs. */
static void read_inputs(watch *w, const wf_run *run)
{
    wf_arena *arena = &w->arena;
    /* Only the first snapshot is of the user's own files: a pull request's merge replaces it. */
    if (wf_run_snapshot(run) && !wf_find(w->inputs, "snapshot")) {
        wf_set(arena, w->inputs, "snapshot", wf_value_copy(arena, wf_run_snapshot(run)));
        add_files(w, wf_run_outside_folders(arena, run), "/");
    }
    const wf_value *loaded = wf_run_outside_files(arena, run);
    WF_EACH(file, loaded) {
        if (file->value)
            inputs_add_text(arena, w->files, file->key, wf_value_span(file->value));
        else
            inputs_add(arena, w->files, file->key);
    }
}

static void on_progress(void *user, wf_run *run)
{
    watch *w = user;
    read_inputs(w, run);
    monitor_set_inputs(w->monitor, w->inputs, run);
}

static void on_end(void *user, wf_run *run)
{
    watch *w = user;
    read_inputs(w, run);
    monitor_set_inputs(w->monitor, w->inputs, NULL);
    wf_value *loaded = NULL;
    wf_error ignored; /* the next run finds them again */
    if (wf_owned_copy(&loaded, wf_run_outside_files(&w->arena, run), &ignored) < 0)
        return;
    wf_value_free(w->loaded);
    w->loaded = loaded;
}

static void draw(watch *w)
{
    if (w->has_screen)
        status_draw(&w->status);
    w->drawn_at = wf_now();
}

static void on_tick(void *user)
{
    watch *w = user;
    if (wf_now() - w->drawn_at >= REDRAW_MS || screen_needs_frame())
        draw(w);
}

static int on_event(const wf_value *event, void *user)
{
    watch *w = user;
    status_add(&w->status, event);
    if (wf_streq(wf_text_at(event, "type"), "notice")) /* there are no ticks before the run has started */
        draw(w);
    return 0;
}

/* Prints a line between the runs, unless the screen says the same or the output is for a program. */
static void say(const watch *w, const char *text)
{
    if (w->has_screen || w->c->json)
        return;
    out_field(OUT_DIM, text, 0);
    out_printf("\n");
    out_flush();
}

/* Stamps the files that are known before a run, so that a change while it reads them is not missed. That
 * includes the last run's modules, one of which may keep this run from ever loading. */
static void begin_inputs(watch *w)
{
    wf_arena *arena = &w->arena;
    w->inputs = wf_object(arena);
    w->files = wf_map(arena);
    wf_set(arena, w->inputs, "files", w->files);
    add_files(w, wf_settings_files(arena, w->c->engine), "");
    if (!wf_ends_with(w->path, "/"))
        inputs_add(arena, w->files, wf_path_resolve(arena, w->c->cwd, w->path));
    WF_EACH(file, w->loaded)
        inputs_add(arena, w->files, file->key);
}

/* Gives the monitor the inputs of a run that has ended, or was never made. If git's lock has kept it from its
 * snapshot, removing that is a change too. */
static void end_inputs(watch *w)
{
    const char *lock = wf_path_join(&w->arena, w->c->root, ".git/index.lock");
    if (!wf_find(w->inputs, "snapshot") && wf_exists(lock))
        inputs_add(&w->arena, w->files, lock);
    monitor_set_inputs(w->monitor, w->inputs, NULL);
}

/* Runs the workflow with an engine and an arena of its own, so that it has the settings as they are now and
 * leaves nothing behind. */
static void follow_run(watch *w, cli_listener *listener)
{
    cli own = *w->c;
    own.arena = (wf_arena){0};
    wf_engine_options options = {.version = WF_ENGINE_OPTIONS_VERSION,
                                 .directory = own.cwd,
                                 .program = wf_engine_program(w->c->engine)};
    if (wf_engine_new(&own.engine, &options, &listener->refusal) < 0)
        return;
    add_files(w, wf_value_files(&w->arena, own.engine, &w->options), "");
    cli_follow_run_with(&own, w->path, NULL, listener);
    wf_engine_free(own.engine);
    wf_arena_free(&own.arena);
}

static void show_refusal(watch *w, const wf_error *refusal)
{
    if (!refusal->code || cli_caught_signal() || monitor_is_outdated(w->monitor))
        return;
    status_refuse(&w->status, refusal->message);
    if (!w->has_screen)
        out_notice("%s", refusal->message);
}

static void run_once(watch *w, due_run due)
{
    run_view_free(&w->status.view);
    wf_arena_free(&w->arena);
    status_init(&w->status, wf_engine_store(w->c->engine), w->subject, wf_strdup(&w->arena, due.changes));
    if (*due.changes)
        say(w, wf_format(&w->arena, "Changed: %s", due.changes));
    draw(w);
    cli_listener listener = {.on_event = on_event,
                             .user = w,
                             .is_alone = w->has_screen,
                             .source = due.source,
                             .failed_before = w->failed,
                             .on_progress = on_progress,
                             .on_tick = on_tick,
                             .on_end = on_end};
    begin_inputs(w);
    follow_run(w, &listener);
    end_inputs(w);
    show_refusal(w, &listener.refusal);
    failed_jobs_update(&w->failed, &w->status.view);
    draw(w);
    if (!cli_caught_signal() && !monitor_is_outdated(w->monitor))
        say(w, "Waiting for a change.");
}

/* Sleeps until the monitor or a signal has news, or the output's reader has gone. Gives false for the last.
 */
static bool await_news(watch *w)
{
    struct pollfd fds[] = {{monitor_fd(w->monitor), POLLIN, 0}, {STDOUT_FILENO, 0, 0}};
    /* bash's `fg` sends no signal to a job that is running, so only looking tells that the terminal is back.
     */
    const struct timespec look_again = {.tv_nsec = 500000000};
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before); /* so that none comes between the test and the sleep */
    if (!cli_caught_signal() && !screen_needs_frame())
        ppoll(fds, WF_COUNT(fds), screen_is_hidden() ? &look_again : NULL, &before);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return !fds[1].revents;
}

/* Runs whenever a run is due. Gives the exit status, or a failure. */
static int keep_running(watch *w, wf_error *err)
{
    for (;;) {
        WF_AUTO_ARENA wf_arena scratch = {0};
        due_run due;
        bool has_reader = await_news(w);
        if (cli_caught_signal())
            return EXIT_SIGNAL + cli_caught_signal();
        if (!has_reader)
            return EXIT_SIGNAL + SIGPIPE;
        if (out_lost()) /* main says why */
            return EXIT_FAILED;
        WF_TRY(monitor_begin_run(&due, &scratch, w->monitor, err));
        if (due.changes)
            run_once(w, due);
        else
            draw(w);
    }
}

/* Leaves on the user's own screen what the last run came to. */
static void close_screen(watch *w)
{
    screen_close();
    if (wf_find(w->status.view.run, "result")) {
        summary_print(&w->status.view, wf_real_path(&w->arena, "."), true);
        return;
    }
    WF_EACH(line, w->status.errors)
        out_printf("%s\n", wf_text_at(line->value, "text"));
}

/* Fails on a file that only the first run could read. */
static int check_not_pipe(cli *c, const char *path, wf_error *err)
{
    struct stat info;
    if (stat(wf_path_resolve(&c->arena, c->cwd, path), &info) < 0 || !S_ISFIFO(info.st_mode))
        return WF_OK;
    return wf_fail(err, WF_EINVAL, "%s is a pipe, and watch reads it again for each run; name a file", path);
}

static int check_files(cli *c, const char *path, wf_error *err)
{
    WF_EACH(flag, c->flags) {
        bool takes_file = wf_ends_with(flag->key, "-file") || wf_streq(flag->key, "payload");
        WF_EACH(file, takes_file ? flag->value : NULL)
            WF_TRY(check_not_pipe(c, wf_value_text(file->value), err));
    }
    if (!wf_ends_with(path, "/") && !wf_exists(wf_path_resolve(&c->arena, c->cwd, path)))
        return wf_fail(err, WF_EINVAL, "%s: no such file", path);
    return check_not_pipe(c, path, err);
}

/* Fails on options that no save can mend. So it leaves the files of values out. */
static int check_options(const cli *c, wf_options options, wf_error *err)
{
    const char *none[] = {"/dev/null", NULL};
    options.env_files = options.var_files = options.secret_files = options.input_files = none;
    options.payload_file = NULL;
    wf_request *request = NULL;
    int status = wf_request_new(&request, c->engine, &options, err);
    status = wf_request_finish(request, status, err);
    wf_request_free(request);
    WF_TRY(status);
    double timeout;
    uint64_t log_limit;
    WF_TRY(cli_duration(&timeout, c, "timeout", err));
    return cli_count(&log_limit, c, "log-limit", 0, err);
}

static int start_and_run(watch *w, wf_error *err)
{
    WF_TRY(check_files(w->c, w->path, err));
    WF_TRY(cli_options(&w->options, w->c, err));
    WF_TRY(check_options(w->c, w->options, err));
    failed_jobs_read_stored(&w->failed, w->c);
    WF_TRY(monitor_start(&w->monitor, w->c, w->path, &w->options, err));
    cli_catch_signals(screen_close);
    if (w->has_screen)
        screen_open();
    int status = keep_running(w, err);
    if (w->has_screen)
        close_screen(w);
    return status;
}

int cli_watch(cli *c)
{
    watch w = {.c = c, .path = cli_choose_watched(c)};
    if (!w.path)
        return EXIT_UNUSABLE;
    cli_add_flag(c, "warm", "", false);
    cli_add_flag(c, "no-publish", "", false); /* half-done work must not leave the machine at each save */
    w.subject = wf_ends_with(w.path, "/") ? cli_value(c, "event") : w.path;
    w.has_screen = screen_is_available() && !c->json && !cli_has(c, "quiet");
    status_init(&w.status, wf_engine_store(c->engine), w.subject, "");
    wf_error err;
    int status = start_and_run(&w, &err);
    monitor_free(w.monitor);
    run_view_free(&w.status.view);
    wf_arena_free(&w.arena);
    wf_value_free(w.failed);
    wf_value_free(w.loaded);
    return status < 0 ? out_fail(EXIT_UNUSABLE, "%s", err.message) : status;
}
