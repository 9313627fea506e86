/* A step's JUnit reports: which of them it wrote, and what they say of it. */
#include "job/only_tests.h"
#include "job/test_parts.h"

#include <time.h>

/* File times come from a clock that ticks about this coarsely. */
enum { TICK_MS = 20 };
/* How many failed or flaky tests are named in the step's event, and how many failed ones in the log. */
enum { MAX_NAMED = 100, MAX_LOGGED = 10 };

/* The files that match a step's `junit` at one moment. */
typedef struct report_files {
    wf_arena *arena;
    wf_value *stamps; /* path -> what changes when the file is written */
    bool recent;      /* one was changed within the last tick, so that writing it again might not show */
} report_files;

static int add_stamp(const wf_glob_hit *hit, void *user, wf_error *err)
{
    report_files *files = user;
    const struct stat *info = hit->info;
    if (!S_ISREG(info->st_mode))
        return WF_OK;
    int64_t changed_at = info->st_ctim.tv_sec * 1000 + info->st_ctim.tv_nsec / 1000000;
    if (wf_wall_time() - changed_at < TICK_MS)
        files->recent = true;
    wf_set_text(files->arena, files->stamps, wf_strdup(files->arena, hit->path),
                wf_format(files->arena, "%ju %jd %jd.%ld", (uintmax_t)info->st_ino, (intmax_t)info->st_size,
                          (intmax_t)info->st_mtim.tv_sec, info->st_mtim.tv_nsec));
    return wf_arena_check(files->arena, err);
}

static int find_reports(report_files *out, wf_step_run *run, wf_error *err)
{
    wf_glob glob = wf_step_glob(run);
    glob.base = run->step->junit ? run->cwd : run->job->workspace;
    glob.follow_links = true;
    *out = (report_files){.arena = &run->arena, .stamps = wf_map(&run->arena)};
    WF_TRY(wf_glob_compile(&glob, &run->arena, run->reports.patterns, err));
    return wf_glob_walk(&glob, add_stamp, out, err);
}

int wf_step_expect_reports(wf_step_run *run, wf_error *err)
{
    wf_test_reports *reports = &run->reports;
    const wf_value *written = run->job->junit;
    if (run->step->junit)
        WF_TRY(wf_expand(&written, &run->arena, run->step->junit, &run->scope, err));
    else if (!written || run->sequence != &run->job->sequence)
        return WF_OK;
    reports->patterns = wf_join_lines(&run->arena, written);
    if (!reports->failed)
        reports->failed = wf_map(&run->arena);
    reports->summary = NULL;
    report_files before;
    WF_TRY(find_reports(&before, run, err));
    reports->before = before.stamps;
    if (before.recent)
        return wf_stop_wait(run->stop, -1, 0, wf_now() + TICK_MS, err);
    return WF_OK;
}

/* What a step's test reports add up to. */
typedef struct test_totals {
    wf_step_run *run;
    const char *path;    /* of the report that is being read */
    bool command_passed; /* with status 0, and not with one that the step merely accepts */
    size_t counts[WF_TEST_FAILED + 1], total;
    wf_value *failures, *flaky;
    wf_value *seconds;      /* a shard's item -> the time of its tests */
    wf_value *sought;       /* a test that the run's bisect looks for -> whether it has failed */
    const wf_value *wanted; /* the names of those, as keys; NULL in any other run */
    wf_buf name;            /* of the test that is being counted */
    wf_test_list tests;     /* for the history, and for `rerun --test` */
    wf_named_results named;
} test_totals;

static void add_failure(test_totals *totals, const char *name, const char *message)
{
    wf_step_run *run = totals->run;
    wf_arena *arena = &run->arena;
    const char *kept_name = wf_strdup(arena, name);
    wf_value *failure = wf_object(arena);
    wf_set_text(arena, failure, "name", kept_name);
    wf_set_text(arena, failure, "message", wf_strdup(arena, message));
    wf_push(arena, totals->failures, failure);
    wf_set_number(arena, run->reports.failed, kept_name, run->attempts);
    if (totals->counts[WF_TEST_FAILED] <= MAX_LOGGED)
        wf_log_line(&run->job->log, run->number, "failed: %s", kept_name);
}

/* Adds a test's time to that of the shard's item that it belongs to, if any. */
static void add_seconds(test_totals *totals, const wf_test *test)
{
    const char *item = wf_job_item_of(totals->run->job, test, totals->path);
    wf_value *sum = (wf_value *)wf_value_get(totals->seconds, item ? item : "");
    if (sum)
        sum->number += test->seconds;
    else if (item)
        wf_set_number(&totals->run->arena, totals->seconds, item, test->seconds);
}

/* Notes how a test did that the run's bisect looks for. A failure wins over another listing's pass. */
static void note_sought(test_totals *totals, const char *name, wf_test_result result)
{
    wf_arena *arena = &totals->run->arena;
    if (result != WF_TEST_SKIPPED && wf_find(totals->wanted, name))
        wf_set(arena, totals->sought, wf_strdup(arena, name),
               wf_bool(result == WF_TEST_FAILED || wf_flag_at(totals->sought, name)));
}

/* Lists a test for the history. What stands for a failure outside the tests would never be seen to pass. */
static void list_test(test_totals *totals, wf_test_result result, double seconds)
{
    static const wf_test_state states[] = {[WF_TEST_PASSED] = WF_STATE_PASSED,
                                           [WF_TEST_FLAKY] = WF_STATE_FLAKY,
                                           [WF_TEST_SKIPPED] = WF_STATE_SKIPPED,
                                           [WF_TEST_FAILED] = WF_STATE_FAILED};
    wf_span name = {wf_buf_text(&totals->name), totals->name.len};
    if (result != WF_TEST_FAILED || !wf_span_is(name, WF_OUTSIDE_TESTS))
        wf_test_list_add(&totals->tests, name, wf_outcome_of(states[result], seconds));
}

/* Gives a test's name, after that of its class if it has one. It lasts until the next test. */
static const char *full_name(test_totals *totals, const wf_test *test)
{
    wf_buf *name = &totals->name;
    wf_buf_resize(name, 0);
    if (*test->class_name && !wf_streq(test->class_name, test->name)) {
        wf_buf_puts(name, test->class_name);
        wf_buf_putc(name, '.');
    }
    wf_buf_puts(name, test->name);
    totals->run->arena.failed |= name->failed;
    return wf_buf_text(name);
}

static void count_test(void *user, const wf_test *test)
{
    test_totals *totals = user;
    wf_step_run *run = totals->run;
    const char *name = full_name(totals, test);
    wf_test_result result = test->result;
    double failed_in = wf_number_at(run->reports.failed, name);
    if (result == WF_TEST_PASSED && failed_in > 0 && failed_in < run->attempts)
        result = WF_TEST_FLAKY;
    wf_named_results_add(&totals->named, name, result);
    totals->total++;
    totals->counts[result]++;
    bool is_named = totals->counts[result] <= MAX_NAMED;
    if (result == WF_TEST_FLAKY && is_named)
        wf_push(&run->arena, totals->flaky, wf_string_copy(&run->arena, wf_span_of(name)));
    if (result == WF_TEST_FAILED && is_named)
        add_failure(totals, name, test->message);
    add_seconds(totals, test);
    note_sought(totals, name, result);
    list_test(totals, result, test->seconds);
}

static int read_report(test_totals *totals, const char *path, wf_error *err)
{
    WF_AUTO_FD int fd = wf_fs_open(&totals->run->job->place->fs, path, O_RDONLY);
    if (fd < 0)
        return wf_fail_errno(err, "open it");
    totals->path = path;
    wf_junit_options options = {.on_test = count_test,
                                .user = totals,
                                .merges_reruns = totals->command_passed,
                                .stop = totals->run->stop};
    return wf_junit_read(fd, &options, err);
}

/* Makes the summary for the step's event, records the items' timings, and fails the step if a test failed. */
static void sum_up(const test_totals *totals)
{
    wf_step_run *run = totals->run;
    wf_arena *arena = &run->arena;
    wf_value *summary = wf_object(arena);
    wf_set_number(arena, summary, "passed",
                  (double)(totals->counts[WF_TEST_PASSED] + totals->counts[WF_TEST_FLAKY]));
    wf_set_number(arena, summary, "failed", (double)totals->counts[WF_TEST_FAILED]);
    wf_set_number(arena, summary, "skipped", (double)totals->counts[WF_TEST_SKIPPED]);
    wf_set(arena, summary, "failures", totals->failures);
    wf_set(arena, summary, "flaky", totals->flaky);
    if (wf_value_count(totals->sought))
        wf_set(arena, summary, "sought", totals->sought);
    wf_named_results_describe(summary, &totals->named);
    run->reports.summary = summary;
    WF_EACH(item, totals->seconds)
        wf_step_record_timing(run, item->key, wf_value_number(item->value));
    size_t failed = totals->counts[WF_TEST_FAILED];
    if (failed)
        wf_step_fail(run, "the test report has %zu failed test%s", failed, failed == 1 ? "" : "s");
}

/* Says whether an earlier step has answered for a report as it is now. It then does not count as stale. */
static bool was_judged(const wf_step_run *run, const wf_entry *stamp)
{
    const wf_value *judged = wf_value_get(run->sequence->reports, stamp->key);
    return wf_streq(wf_text_at(judged, "stamp"), wf_value_text(stamp->value)) &&
           wf_number_at(judged, "step") != run->number;
}

static void note_judged(wf_step_run *run, const wf_entry *stamp)
{
    wf_step_sequence *sequence = run->sequence;
    wf_warm_note_report(run->job, stamp->key);
    wf_value *judged = wf_object(&sequence->arena);
    wf_set(&sequence->arena, judged, "stamp", wf_value_copy(&sequence->arena, stamp->value));
    wf_set_number(&sequence->arena, judged, "step", run->number);
    if (!sequence->reports)
        sequence->reports = wf_map(&sequence->arena);
    wf_set(&sequence->arena, sequence->reports, wf_strdup(&sequence->arena, stamp->key), judged);
}

void wf_step_judge_reports(wf_step_run *run)
{
    wf_arena *arena = &run->arena;
    test_totals totals = {.run = run,
                          .command_passed = !run->error && run->exit_code <= 0,
                          .failures = wf_array(arena),
                          .flaky = wf_array(arena),
                          .seconds = wf_map(arena),
                          .sought = wf_map(arena),
                          .wanted = wf_value_get(run->job->config->search, "tests"),
                          .named = {.arena = arena, .names = run->job->config->only_tests}};
    bool required = run->step->junit && !wf_job_is_idle(run->job);
    bool any_written = false;
    bool any_stale = false;
    const char *readable = NULL; /* one of the reports that could be read */
    report_files after;
    wf_error err;
    if (!run->reports.before)
        return;
    if (find_reports(&after, run, &err) < 0) {
        wf_step_fail(run, "the test reports: %s", err.message);
        return;
    }
    WF_EACH(stamp, after.stamps) {
        const char *shown = wf_path_relative(arena, run->job->workspace, stamp->key);
        if (!wf_streq(wf_text_at(run->reports.before, stamp->key), wf_value_text(stamp->value))) {
            any_written = true;
            note_judged(run, stamp);
            if (read_report(&totals, stamp->key, &err) < 0)
                wf_step_fail(run, "the test report %s: %s", shown, err.message);
            else
                readable = shown;
        } else if (required && !was_judged(run, stamp)) {
            any_stale = true;
            wf_step_fail(run, "the test report %s is stale: the step did not write it", shown);
        }
    }
    wf_test_list_retry(&run->reports.tests, &totals.tests);
    wf_buf_free(&totals.name);
    /* Under --test, the run checks that some step has had the tests. */
    bool may_be_empty = wf_job_is_idle(run->job) || wf_value_count(totals.named.names);
    if (readable && !totals.total && !may_be_empty)
        wf_step_fail(run, "the test report %s: it has no tests, and the step wrote none that has", readable);
    if (any_written)
        sum_up(&totals);
    else if (required && !any_stale && !run->error)
        wf_step_fail(run, "the step wrote no test report that matches %s", run->reports.patterns);
}
