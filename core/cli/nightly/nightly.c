/* --cron and --if-changed: whether a night runs, whether it is green, and what it announces. */
#include "cli/nightly/internal.h"

#include "api/api.h"
#include "cli/console/output.h"
#include "cli/nightly/news.h"
#include "events/events.h"

enum { HOUR_MS = 3600000 };

static const wf_value *dependencies_of(cli *c, const run_view *view)
{
    wf_ended_run run = {.id = (uint64_t)wf_number_at(view->run, "run"),
                        .jobs = view->jobs,
                        .remotes = view->remotes,
                        .inherits_env = cli_has(c, "inherit-env")};
    return wf_run_dependencies(&c->arena, c->engine, &run);
}

static bool is_unchanged(cli *c, const char *path, const wf_value *green)
{
    wf_options options;
    wf_error left_to_the_run;
    return cli_options(&options, c, &left_to_the_run) == 0 &&
           wf_is_unchanged(c->engine, path, &options, green);
}

static int on_event(const wf_value *event, void *user)
{
    night *tonight = user;
    wf_arena *arena = &tonight->c->arena;
    const char *type = wf_text_at(event, "type");
    const char *message = wf_text_at(event, "message");
    bool is_early = !wf_find(tonight->view.run, "run");
    if (wf_streq(type, "fault") && wf_streq(wf_text_at(event, "severity"), "error"))
        wf_push(arena, tonight->problems,
                wf_string_copy(arena, wf_trim(wf_span_of(cli_diagnostic_line(arena, event)))));
    if (is_early && wf_streq(wf_text_at(event, "gap"), WF_GAP_STALE_REF) && cli_has(tonight->c, "ref") &&
        !cli_has(tonight->c, "offline"))
        tonight->stale = wf_strdup(arena, message);
    run_view_add(&tonight->view, event);
    return 0;
}

/* Tells whether the last night was green, and nothing that it depended on has changed. */
static bool has_passed(night *tonight)
{
    const wf_value *green = wf_value_get(tonight->history, "green");
    return !wf_flag_at(tonight->history, "troubled") &&
           wf_streq(wf_get_text(green, "flags"), tonight->flags_digest) &&
           is_unchanged(tonight->c, tonight->path, green);
}

/* Ends a night that could not be run, and gives the exit status. */
static int give_up(night *tonight, const char *cause)
{
    wf_arena *arena = &tonight->c->arena;
    wf_error ignored;
    if (tonight->history && night_save_end(tonight, false, &ignored) < 0)
        tonight->history = NULL; /* the cause will be the same */
    if (!tonight->is_cron)
        return out_fail(EXIT_UNUSABLE, "%s", cause);
    wf_push(arena, tonight->problems, wf_string(arena, cause));
    WF_AUTO_BUF wf_buf text = {0};
    out_capture(&text);
    WF_EACH(problem, tonight->problems) {
        /* A message may quote a value, whose lines must not pass for the digest's own. */
        const char *indent = "";
        for (wf_span rest = wf_value_span(problem->value), line; wf_split(&rest, '\n', &line); indent = "  ")
            out_printf("%s%.*s\n", indent, (int)line.len, line.ptr);
    }
    out_capture(NULL);
    night_announce(tonight, "failure", "could not be run", wf_buf_text(&text), true);
    return EXIT_UNUSABLE;
}

/* Skips a night whose series is locked by another, and gives the exit status. */
static int skip_overlapping(night *tonight)
{
    wf_arena *arena = &tonight->c->arena;
    struct stat lock = {0};
    wf_error err;
    stat(wf_format(arena, "%s.lock", tonight->history_path), &lock);
    double since = (double)lock.st_mtime * 1000;
    const char *reason = wf_format(arena, "the night of %s is still running", out_moment(arena, since));
    if (night_skip(tonight, NULL, reason, &err) < 0)
        return give_up(tonight, err.message);
    if ((double)wf_wall_time() - since <= 24.0 * HOUR_MS)
        return 0;
    night_announce(
        tonight, "blocked", "has been blocked for more than a day",
        wf_format(arena,
                  "Tonight was skipped, because %s.\n`wfrun runs` shows it, and --timeout bounds a night.\n",
                  reason),
        true);
    return EXIT_FAILED;
}

static void announce_result(night *tonight, int status, const wf_value *gaps, bool is_green)
{
    bool has_failed = status != 0 && status != EXIT_INCOMPLETE;
    const char *body = night_digest(tonight, gaps, has_failed);
    if (status == EXIT_FAILED && cli_has(tonight->c, "bisect"))
        body = wf_format(&tonight->c->arena, "%s%s", body, night_find_culprits(tonight));
    if (has_failed)
        night_announce(tonight, "failure", "failed", body, true);
    else if (is_green && wf_flag_at(tonight->history, "troubled"))
        night_announce(tonight, "recovery", "passes again", body, *tonight->news);
    else if (is_green)
        night_announce(tonight, "regression", "passed, but has become worse", body, true);
    else if (!night_ran_a_job(&tonight->view))
        night_announce(tonight, "incomplete", "ran no job", body, true);
    else
        night_announce(tonight, "incomplete", status ? "is incomplete" : "passed, but not in full", body,
                       true);
}

/* Announces and stores the result of a night that has run, and gives the exit status. */
static int conclude(night *tonight, int status)
{
    wf_arena *arena = &tonight->c->arena;
    const wf_value *gaps = night_gaps(arena, &tonight->view, wf_dig(tonight->history, "green.jobs"));
    bool is_green = status == 0 && night_ran_a_job(&tonight->view) && !wf_value_count(gaps);
    if (tonight->is_cron)
        tonight->news = night_news(tonight);
    if (tonight->is_cron && (!is_green || wf_flag_at(tonight->history, "troubled") || *tonight->news))
        announce_result(tonight, status, gaps, is_green);
    if (status != EXIT_FAILED || !cli_has(tonight->c, "bisect")) /* their failures may have ended tonight */
        wf_set(arena, tonight->history, "culprits", NULL);
    wf_set(arena, tonight->history, "commit", wf_value_get(tonight->view.run, "commit"));
    if (is_green) {
        wf_value *green =
            wf_object_clone(arena, out_pick(arena, tonight->view.run, "run commit dirty event"));
        wf_set_text(arena, green, "flags", tonight->flags_digest);
        wf_set(arena, green, "used", dependencies_of(tonight->c, &tonight->view));
        wf_set(arena, green, "jobs", night_passed_jobs(arena, &tonight->view));
        wf_set(arena, tonight->history, "green", green);
    }
    wf_error err;
    if (night_save_end(tonight, is_green, &err) >= 0)
        return status;
    if (status == 0 || status == EXIT_INCOMPLETE)
        status = EXIT_FAILED;
    return out_fail(status, "%s", err.message);
}

/* Announces the nights before this one that were killed, and so could not do that themselves. */
static void announce_unfinished(night *tonight)
{
    double count = wf_number_at(tonight->history, "unfinished");
    if (count <= 0)
        return;
    wf_set(&tonight->c->arena, tonight->history, "troubled", wf_bool(true));
    night_announce(
        tonight, "failure", "was killed",
        wf_format(&tonight->c->arena,
                  "The last %s ended without a result, as when memory runs out or the machine goes down.\n"
                  "`wfrun runs` shows what is left. Tonight's run starts now.\n",
                  count > 1 ? out_plural(&tonight->c->arena, count, "night") : "night"),
        true);
}

static int run_or_skip(night *tonight)
{
    wf_error err;
    int status = night_open_history(tonight, &err);
    if (status == WF_EEXISTS && tonight->history_path)
        return skip_overlapping(tonight);
    if (status < 0)
        return give_up(tonight, err.message);
    if (tonight->is_cron)
        announce_unfinished(tonight);
    if (cli_has(tonight->c, "if-changed") && has_passed(tonight)) {
        const wf_value *green = wf_value_get(tonight->history, "green");
        const char *reason =
            wf_format(&tonight->c->arena, "the commit passed in run %.0f", wf_number_at(green, "run"));
        if (night_skip(tonight, wf_text_at(green, "commit"), reason, &err) < 0)
            return give_up(tonight, err.message);
        return 0;
    }
    if (tonight->is_cron && night_save_start(tonight, &err) < 0)
        return give_up(tonight, err.message);
    if (tonight->is_cron)
        tonight->c->last_green = wf_get_text(wf_value_get(tonight->history, "green"), "commit");
    cli_listener listener = {.on_event = on_event, .user = tonight, .is_alone = tonight->is_cron};
    status = cli_follow_run_with(tonight->c, tonight->path, NULL, &listener);
    if (listener.refusal.code)
        return give_up(tonight, listener.refusal.message);
    return conclude(tonight, status);
}

int night_run(cli *c, const char *path)
{
    const char *whole = wf_path_resolve(&c->arena, c->cwd, path);
    whole = wf_path_join(&c->arena, wf_real_path(&c->arena, wf_path_parent(&c->arena, whole)),
                         wf_path_name(whole));
    night tonight = {.c = c,
                     .is_cron = cli_has(c, "cron"),
                     .path = path,
                     .file = wf_path_relative(&c->arena, c->root, whole),
                     .lock = -1,
                     .problems = wf_array(&c->arena)};
    if (tonight.is_cron && (c->json || cli_has(c, "shell-on-failure") || cli_has(c, "break")))
        return out_fail(EXIT_UNUSABLE, "--cron does not go with --json, --shell-on-failure or --break");
    run_view_init(&tonight.view, wf_engine_store(c->engine));
    int status = run_or_skip(&tonight);
    run_view_free(&tonight.view);
    wf_close(&tonight.lock);
    return status;
}
