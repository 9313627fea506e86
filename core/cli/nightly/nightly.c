/* --cron and --if-changed: whether tonight runs, and who hears of it. */
#include "cli/nightly/nightly.h"

#include "api/private.h"
#include "base/digest.h"
#include "base/json.h"
#include "cli/console/output.h"
#include "events/events.h"
#include "options/options.h"
#include "store/journal.h"

#include <sys/file.h>
#include <unistd.h>

enum { LEDGER_FORMAT = 1, HOUR_MS = 3600000 };

typedef struct night {
    cli *c;
    bool is_cron;
    const char *path, *file; /* as given, and from the root */
    const char *ledger_path;
    wf_value *ledger;  /* {format, troubled, unfinished, green: {run, commit, dirty, flags, used, jobs}} */
    const char *terms; /* a digest of the flags that count */
    int lock;
    run_view view;
    const char *stale;  /* why --ref is not what the server has */
    wf_value *problems; /* lines that say why nothing ran */
} night;

/* Tells whether runs that differ in this flag have nights of their own. */
static bool selects_nights(const char *flag)
{
    return wf_option_is(flag, WF_OPTION_SELECTS);
}

/* Tells whether a commit has passed only with the value that this flag had. */
static bool changes_test(const char *flag)
{
    return !wf_option_is(flag, WF_OPTION_NEUTRAL) &&
           !wf_word_in(flag, "cron if-changed quiet json directory");
}

static const char *digest_of_flags(cli *c, const char *prefix, bool (*counts)(const char *flag))
{
    wf_value *lines = wf_array(&c->arena);
    /* The records of nights are filed under this event, whichever the workflow then gets. */
    if (counts == selects_nights && cli_has(c, "cron") && !cli_has(c, "event"))
        wf_push(&c->arena, lines, wf_string(&c->arena, "event [\"schedule\"]"));
    WF_EACH(flag, c->flags) {
        if (counts(flag->key))
            wf_push(&c->arena, lines,
                    wf_string(&c->arena, wf_format(&c->arena, "%s %s", flag->key,
                                                   wf_json_text(&c->arena, flag->value, 0))));
    }
    wf_sort_strings(lines);
    return wf_digest_name(&c->arena, wf_format(&c->arena, "%s\n%s", prefix, wf_join_lines(&c->arena, lines)));
}

static const wf_value *night_dependencies(cli *c, const run_view *view)
{
    wf_ended_run run = {.id = (uint64_t)wf_number_at(view->run, "run"),
                        .jobs = view->jobs,
                        .remotes = view->remotes,
                        .inherits_env = cli_has(c, "inherit-env")};
    return wf_run_dependencies(&c->arena, c->engine, &run);
}

static bool night_is_unchanged(cli *c, const wf_value *green)
{
    wf_options options;
    wf_error left_to_the_run;
    return cli_options(&options, c, &left_to_the_run) == 0 && wf_is_unchanged(c->engine, &options, green);
}

/* A damaged ledger only makes this the first night. */
static int read_ledger(night *n, wf_error *err)
{
    const wf_value *stored = NULL;
    int status = wf_json_load(&stored, &n->c->arena, n->ledger_path, err);
    if (status < 0 && status != WF_ENOTFOUND && status != WF_EINVAL)
        return status;
    if (wf_number_at(stored, "format") > LEDGER_FORMAT)
        return wf_fail(err, WF_EINVAL, "%s was written by a newer wfrun", n->ledger_path);
    n->ledger = wf_object_clone(&n->c->arena, stored);
    wf_set_number(&n->c->arena, n->ledger, "format", LEDGER_FORMAT);
    return WF_OK;
}

/* The lock's time of change says since when it has been held. WF_EEXISTS if another night has it. */
static int begin(night *n, wf_error *err)
{
    cli *c = n->c;
    const char *folder = wf_path_join(&c->arena, wf_engine_store(c->engine)->state, "nights"),
               *key = digest_of_flags(c, wf_format(&c->arena, "%s\n%s", c->root, n->file), selects_nights);
    WF_TRY(cli_need_repository(c, err));
    WF_TRY(wf_store_open(wf_engine_store(c->engine), true, err));
    WF_TRY(wf_make_folders(folder, 0700, err));
    n->ledger_path = wf_format(&c->arena, "%s/%s.json", folder, key);
    if (n->is_cron) {
        WF_TRY(wf_lock(&n->lock, wf_format(&c->arena, "%s.lock", n->ledger_path), LOCK_EX | LOCK_NB, err));
        if (futimens(n->lock, NULL) < 0)
            return wf_fail_errno(err, "write %s.lock", n->ledger_path);
    }
    n->terms = digest_of_flags(c, n->is_cron ? "night" : "", changes_test);
    return read_ledger(n, err);
}

static int store_skipped(night *n, const wf_record *record, const char *commit, const char *reason,
                         wf_error *err)
{
    wf_arena *arena = &n->c->arena;
    wf_value *about = wf_object(arena), *stored = wf_object(arena);
    wf_set_text(arena, about, "workflow", n->file);
    wf_set_text(arena, about, "file", n->file);
    wf_set_text(arena, about, "event",
                cli_has(n->c, "event") ? cli_value(n->c, "event")
                                       : wf_get_text(wf_value_get(n->ledger, "green"), "event"));
    wf_set_text(arena, about, "commit", commit);
    wf_set_text(arena, about, "result", "skipped");
    wf_set_text(arena, about, "reason", reason);
    wf_set_number(arena, stored, "format", WF_STORE_FORMAT);
    wf_set_number(arena, stored, "id", (double)record->id);
    wf_set_number(arena, stored, "started", (double)wf_wall_time());
    wf_set_text(arena, stored, "root", n->c->root);
    wf_extend(arena, stored, about);
    wf_value *event = wf_event(arena, "run.end");
    wf_set_number(arena, event, "run", (double)record->id);
    wf_extend(arena, event, about);
    wf_value *events = wf_array(arena);
    wf_push(arena, events, event);
    WF_TRY(wf_journal_write(record->folder, events, err));
    if (n->c->json)
        out_write(wf_span_of(wf_format(arena, "%s\n", wf_json_text(arena, event, 0))));
    else if (!n->is_cron)
        out_printf("Run %.0f was skipped: %s\n", (double)record->id, reason);
    return wf_record_save(record, wf_engine_store(n->c->engine), stored, err);
}

static int skip(night *n, const char *commit, const char *reason, wf_error *err)
{
    const wf_engine *engine = n->c->engine;
    wf_record record = {.lock = -1};
    int status = wf_record_begin(&record, &n->c->arena, wf_engine_store(engine), wf_engine_root(engine), err);
    if (status == 0)
        status = store_skipped(n, &record, commit, reason, err);
    wf_record_end(&record, wf_engine_store(engine));
    return status < 0 ? status
                      : wf_collect_if_due(wf_engine_store(engine), &wf_engine_settings(engine)->bounds,
                                          record.id, 0, err);
}

static int hear(const wf_value *event, void *user)
{
    night *n = user;
    wf_arena *arena = &n->c->arena;
    const char *type = wf_text_at(event, "type"), *message = wf_text_at(event, "message");
    bool is_early = !wf_find(n->view.run, "run");
    if (wf_streq(type, "fault") && wf_streq(wf_text_at(event, "severity"), "error"))
        wf_push(arena, n->problems,
                wf_string_copy(arena, wf_trim(wf_span_of(cli_diagnostic_line(arena, event)))));
    if (is_early && wf_streq(wf_text_at(event, "gap"), WF_GAP_STALE_REF) && cli_has(n->c, "ref") &&
        !cli_has(n->c, "offline"))
        n->stale = wf_strdup(arena, message);
    run_view_add(&n->view, event);
    return 0;
}

static bool has_passed(night *n)
{
    const wf_value *green = wf_value_get(n->ledger, "green");
    return !wf_flag_at(n->ledger, "troubled") && wf_streq(wf_get_text(green, "flags"), n->terms) &&
           night_is_unchanged(n->c, green);
}

/* `status` is a word of docs/nightly.md. */
static void announce(night *n, const char *status, const char *what, const char *body, bool printed)
{
    cli *c = n->c;
    wf_arena *arena = &c->arena;
    WF_AUTO_BUF wf_buf line = {0};
    wf_buf_printf(&line, "%.200s: %.200s %s", wf_path_name(c->root), n->file, what);
    for (size_t i = 0; i < line.len; i++)
        if ((unsigned char)line.ptr[i] < ' ')
            line.ptr[i] = ' ';
    const char *subject = night_plain_text(arena, wf_buf_text(&line)),
               *text = wf_format(arena, "%s\n\n%s", subject, night_plain_text(arena, body));
    wf_value *news = wf_object(arena);
    wf_set_text(arena, news, "status", status);
    wf_set_text(arena, news, "subject", subject);
    wf_set_text(arena, news, "text", text);
    wf_set_text(arena, news, "root", c->root);
    wf_set_text(arena, news, "file", n->file);
    wf_extend(arena, news, out_pick(arena, n->view.run, "run commit"));
    if (printed)
        out_write(wf_span_of(text));
    out_flush();
    night_notify(c, news);
}

static int note_trouble(night *n, bool troubled, wf_error *err)
{
    wf_set(&n->c->arena, n->ledger, "troubled", wf_bool(troubled));
    wf_set_number(&n->c->arena, n->ledger, "unfinished", 0);
    WF_TRY(wf_arena_check(&n->c->arena, err));
    return wf_json_save(n->ledger_path, n->ledger, err);
}

static int give_up(night *n, const char *cause)
{
    wf_arena *arena = &n->c->arena;
    wf_error ignored;
    if (n->ledger && note_trouble(n, true, &ignored) < 0)
        n->ledger = NULL; /* the cause will be the same */
    if (!n->is_cron)
        return out_fail(EXIT_UNUSABLE, "%s", cause);
    wf_push(arena, n->problems, wf_string(arena, cause));
    WF_AUTO_BUF wf_buf text = {0};
    out_capture(&text);
    WF_EACH(problem, n->problems) {
        /* A message may quote a value, whose lines must not pass for the digest's own. */
        const char *indent = "";
        for (wf_span rest = wf_value_span(problem->value), line; wf_split(&rest, '\n', &line); indent = "  ")
            out_printf("%s%.*s\n", indent, (int)line.len, line.ptr);
    }
    out_capture(NULL);
    announce(n, "failure", "could not be run", wf_buf_text(&text), true);
    return EXIT_UNUSABLE;
}

static int stand_back(night *n)
{
    wf_arena *arena = &n->c->arena;
    struct stat lock = {0};
    wf_error err;
    stat(wf_format(arena, "%s.lock", n->ledger_path), &lock);
    double since = (double)lock.st_mtime * 1000;
    const char *reason = wf_format(arena, "the night of %s is still running", out_moment(arena, since));
    if (skip(n, NULL, reason, &err) < 0)
        return give_up(n, err.message);
    if ((double)wf_wall_time() - since <= 24.0 * HOUR_MS)
        return 0;
    announce(
        n, "blocked", "has been blocked for more than a day",
        wf_format(arena,
                  "Tonight was skipped, because %s.\n`wfrun runs` shows it, and --timeout bounds a night.\n",
                  reason),
        true);
    return EXIT_FAILED;
}

static bool ran_a_job(const run_view *r)
{
    WF_EACH(job, r->jobs) {
        if (!has_result(job->value, "result", "skipped"))
            return true;
    }
    return false;
}

static void print_paragraph(wf_arena *arena, const char *start, const char *rest)
{
    out_field(OUT_PLAIN, wf_format(arena, "%s%s", start, rest), 0);
    out_printf("\n");
}

static const char *digest(night *n, const wf_value *gaps, bool has_failed)
{
    cli *c = n->c;
    const wf_value *green = wf_value_get(n->ledger, "green");
    WF_AUTO_BUF wf_buf text = {0};
    out_capture(&text);
    if (n->stale)
        print_paragraph(&c->arena, "The newest commit may not have been tested: ", n->stale);
    if (!has_failed && !ran_a_job(&n->view))
        out_printf("No job ran on the event %s; `wfrun why %.0f` says what skipped each.\n",
                   wf_text_at(n->view.run, "event"), wf_number_at(n->view.run, "run"));
    if (wf_value_count(gaps))
        out_printf("%sLess was run than on the last green night (run %.0f)\n", text.len ? "\n" : "",
                   wf_number_at(green, "run"));
    WF_EACH(gap, gaps)
        print_paragraph(&c->arena, "  ", wf_value_text(gap->value));
    if (wf_value_count(gaps))
        out_printf("If that is as it should be, remove %s.\n", n->ledger_path);
    if (text.len && has_failed)
        out_printf("\n");
    summary_print_digest(&n->view);
    if (has_failed)
        night_print_commits(c, &n->view, green);
    out_capture(NULL);
    return wf_buf_keep(&text, &c->arena);
}

static void tell_result(night *n, int status, const wf_value *gaps, bool is_green)
{
    bool has_failed = status != 0 && status != EXIT_INCOMPLETE;
    const char *body = digest(n, gaps, has_failed);
    if (has_failed)
        announce(n, "failure", "failed", body, true);
    else if (is_green)
        announce(n, "recovery", "passes again", body, false);
    else if (!ran_a_job(&n->view))
        announce(n, "incomplete", "ran no job", body, true);
    else
        announce(n, "incomplete", status ? "is incomplete" : "passed, but not in full", body, true);
}

static int conclude(night *n, int status)
{
    wf_arena *arena = &n->c->arena;
    const wf_value *gaps = night_gaps(arena, &n->view, wf_dig(n->ledger, "green.jobs"));
    bool is_green = status == 0 && ran_a_job(&n->view) && !wf_value_count(gaps);
    if (n->is_cron && (!is_green || wf_flag_at(n->ledger, "troubled")))
        tell_result(n, status, gaps, is_green);
    if (is_green) {
        wf_value *green = wf_object_clone(arena, out_pick(arena, n->view.run, "run commit dirty event"));
        wf_set_text(arena, green, "flags", n->terms);
        wf_set(arena, green, "used", night_dependencies(n->c, &n->view));
        wf_set(arena, green, "jobs", night_passed_jobs(arena, &n->view));
        wf_set(arena, n->ledger, "green", green);
    }
    wf_error err;
    if (note_trouble(n, !is_green, &err) < 0)
        return out_fail(status == 0 || status == EXIT_INCOMPLETE ? EXIT_FAILED : status, "%s", err.message);
    return status;
}

/* A night that is killed cannot speak, so the next one does. */
static void tell_of_unfinished(night *n)
{
    double count = wf_number_at(n->ledger, "unfinished");
    if (count <= 0)
        return;
    wf_set(&n->c->arena, n->ledger, "troubled", wf_bool(true));
    announce(
        n, "failure", "was killed",
        wf_format(&n->c->arena,
                  "The last %s ended without a result, as when memory runs out or the machine goes down.\n"
                  "`wfrun runs` shows what is left. Tonight's run starts now.\n",
                  count > 1 ? out_plural(&n->c->arena, count, "night") : "night"),
        true);
}

static int note_start(night *n, wf_error *err)
{
    wf_set_number(&n->c->arena, n->ledger, "unfinished", wf_number_at(n->ledger, "unfinished") + 1);
    WF_TRY(wf_arena_check(&n->c->arena, err));
    return wf_json_save(n->ledger_path, n->ledger, err);
}

static int spend(night *n)
{
    wf_error err;
    int status = begin(n, &err);
    if (status == WF_EEXISTS && n->ledger_path)
        return stand_back(n);
    if (status < 0)
        return give_up(n, err.message);
    if (n->is_cron)
        tell_of_unfinished(n);
    if (cli_has(n->c, "if-changed") && has_passed(n)) {
        const wf_value *green = wf_value_get(n->ledger, "green");
        const char *reason =
            wf_format(&n->c->arena, "the commit passed in run %.0f", wf_number_at(green, "run"));
        return skip(n, wf_text_at(green, "commit"), reason, &err) < 0 ? give_up(n, err.message) : 0;
    }
    if (n->is_cron && note_start(n, &err) < 0)
        return give_up(n, err.message);
    cli_listener listener = {hear, n, .is_alone = n->is_cron};
    status = cli_follow_run_with(n->c, n->path, NULL, &listener);
    return listener.refusal.code ? give_up(n, listener.refusal.message) : conclude(n, status);
}

int night_run(cli *c, const char *path)
{
    const char *whole = wf_path_resolve(&c->arena, c->cwd, path);
    whole = wf_path_join(&c->arena, wf_real_path(&c->arena, wf_path_parent(&c->arena, whole)),
                         wf_path_name(whole));
    night n = {c,          cli_has(c, "cron"),
               path,       wf_path_relative(&c->arena, c->root, whole),
               .lock = -1, .problems = wf_array(&c->arena)};
    if (n.is_cron && (c->json || cli_has(c, "shell-on-failure") || cli_has(c, "break")))
        return out_fail(EXIT_UNUSABLE, "--cron does not go with --json, --shell-on-failure or --break");
    run_view_init(&n.view);
    int status = spend(&n);
    run_view_free(&n.view);
    wf_close(&n.lock);
    return status;
}
