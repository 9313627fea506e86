/* A step's JUnit reports: which of them it wrote, and what they say of it. */
#include "job/test_parts.h"

#include <time.h>

/* File times come from a clock that ticks about this coarsely. */
enum { TICK_MS = 20, MAX_NAMED = 100, MAX_LOGGED = 10 };

typedef struct survey {
    wf_arena *arena;
    wf_value *stamps; /* path -> what changes when the file is written */
    bool recent;
} survey;

static int add_stamp(const wf_glob_hit *hit, void *user, wf_error *err)
{
    survey *s = user;
    const struct stat *info = hit->info;
    if (!S_ISREG(info->st_mode))
        return WF_OK;
    s->recent |= wf_wall_time() - (info->st_ctim.tv_sec * 1000 + info->st_ctim.tv_nsec / 1000000) < TICK_MS;
    wf_set_text(s->arena, s->stamps, wf_strdup(s->arena, hit->path),
                wf_format(s->arena, "%ju %jd %jd.%ld", (uintmax_t)info->st_ino, (intmax_t)info->st_size,
                          (intmax_t)info->st_mtim.tv_sec, info->st_mtim.tv_nsec));
    return wf_arena_check(s->arena, err);
}

static int take_survey(survey *out, wf_step_run *run, wf_error *err)
{
    wf_glob glob = wf_step_glob(run);
    glob.base = run->step->junit ? run->cwd : run->job->workspace;
    glob.follow_links = true;
    *out = (survey){&run->arena, wf_map(&run->arena)};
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
    reports->failed = reports->failed ? reports->failed : wf_map(&run->arena);
    reports->summary = NULL;
    survey before;
    WF_TRY(take_survey(&before, run, err));
    reports->before = before.stamps;
    return before.recent ? wf_stop_wait(run->stop, -1, 0, wf_now() + TICK_MS, err) : WF_OK;
}

typedef struct budget {
    wf_step_run *run;
    const char *path;
    bool command_passed; /* with status 0, and not with one that the step merely accepts */
    size_t counts[WF_TEST_FAILED + 1], total;
    wf_value *failures, *flaky, *seconds;
} budget;

static void count_test(void *user, const wf_test *test)
{
    budget *t = user;
    wf_step_run *run = t->run;
    wf_arena *arena = &run->arena;
    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *name = *test->class_name && !wf_streq(test->class_name, test->name)
                           ? wf_format(&scratch, "%s.%s", test->class_name, test->name)
                           : test->name;
    double failed_in = wf_number_at(run->reports.failed, name);
    wf_test_result result = test->result == WF_TEST_PASSED && failed_in > 0 && failed_in < run->attempts
                                ? WF_TEST_FLAKY
                                : test->result;
    t->total++;
    bool named = ++t->counts[result] <= MAX_NAMED;
    if (result == WF_TEST_FLAKY && named)
        wf_push(arena, t->flaky, wf_string_copy(arena, wf_span_of(name)));
    if (result == WF_TEST_FAILED && named) {
        wf_value *failure = wf_object(arena);
        wf_set_text(arena, failure, "name", name = wf_strdup(arena, name));
        wf_set_text(arena, failure, "message", wf_strdup(arena, test->message));
        wf_push(arena, t->failures, failure);
        wf_set_number(arena, run->reports.failed, name, run->attempts);
        if (t->counts[result] <= MAX_LOGGED)
            wf_log_line(&run->job->log, run->number, "failed: %s", name);
    }
    const char *item = wf_job_item_of(run->job, test, t->path);
    wf_value *sum = (wf_value *)wf_value_get(t->seconds, item ? item : "");
    if (sum)
        sum->number += test->seconds;
    else if (item)
        wf_set_number(arena, t->seconds, item, test->seconds);
}

static int read_report(budget *t, const char *path, wf_error *err)
{
    WF_AUTO_FD int fd = wf_fs_open(&t->run->job->place->fs, path, O_RDONLY);
    if (fd < 0)
        return wf_fail_errno(err, "open it");
    t->path = path;
    return wf_junit_read(fd, &(wf_junit_options){count_test, t, t->command_passed, t->run->stop}, err);
}

static void sum_up(const budget *t)
{
    wf_step_run *run = t->run;
    wf_arena *arena = &run->arena;
    wf_value *summary = wf_object(arena);
    wf_set_number(arena, summary, "passed", (double)(t->counts[WF_TEST_PASSED] + t->counts[WF_TEST_FLAKY]));
    wf_set_number(arena, summary, "failed", (double)t->counts[WF_TEST_FAILED]);
    wf_set_number(arena, summary, "skipped", (double)t->counts[WF_TEST_SKIPPED]);
    wf_set(arena, summary, "failures", t->failures);
    wf_set(arena, summary, "flaky", t->flaky);
    run->reports.summary = summary;
    WF_EACH(item, t->seconds)
        wf_step_record_timing(run, item->key, wf_value_number(item->value));
    size_t failed = t->counts[WF_TEST_FAILED];
    if (failed)
        wf_step_fail(run, "the test report has %zu failed test%s", failed, failed == 1 ? "" : "s");
}

/* One that an earlier step has answered for does not count against this one. */
static bool was_judged(const wf_step_run *run, const wf_entry *stamp)
{
    const wf_value *judged = wf_value_get(run->sequence->reports, stamp->key);
    return wf_streq(wf_text_at(judged, "stamp"), wf_value_text(stamp->value)) &&
           wf_number_at(judged, "step") != run->number;
}

static void note_judged(wf_step_run *run, const wf_entry *stamp)
{
    wf_step_sequence *sequence = run->sequence;
    wf_value *judged = wf_object(&sequence->arena);
    wf_set(&sequence->arena, judged, "stamp", wf_value_copy(&sequence->arena, stamp->value));
    wf_set_number(&sequence->arena, judged, "step", run->number);
    sequence->reports = sequence->reports ? sequence->reports : wf_map(&sequence->arena);
    wf_set(&sequence->arena, sequence->reports, wf_strdup(&sequence->arena, stamp->key), judged);
}

void wf_step_judge_reports(wf_step_run *run)
{
    wf_arena *arena = &run->arena;
    budget t = {run, .command_passed = !run->error && run->exit_code <= 0, .failures = wf_array(arena),
                .flaky = wf_array(arena), .seconds = wf_map(arena)};
    bool required = run->step->junit && !wf_job_is_idle(run->job), any = false, any_stale = false;
    const char *readable = NULL; /* one of the reports that could be read */
    survey after;
    wf_error err;
    if (!run->reports.before)
        return;
    if (take_survey(&after, run, &err) < 0) {
        wf_step_fail(run, "the test reports: %s", err.message);
        return;
    }
    WF_EACH(stamp, after.stamps) {
        const char *shown = wf_path_relative(arena, run->job->workspace, stamp->key);
        if (!wf_streq(wf_text_at(run->reports.before, stamp->key), wf_value_text(stamp->value))) {
            any = true;
            note_judged(run, stamp);
            if (read_report(&t, stamp->key, &err) < 0)
                wf_step_fail(run, "the test report %s: %s", shown, err.message);
            else
                readable = shown;
        } else if (required && !was_judged(run, stamp)) {
            any_stale = true;
            wf_step_fail(run, "the test report %s is stale: the step did not write it", shown);
        }
    }
    if (readable && !t.total && !wf_job_is_idle(run->job))
        wf_step_fail(run, "the test report %s: it has no tests, and the step wrote none that has", readable);
    if (any)
        sum_up(&t);
    else if (required && !any_stale && !run->error)
        wf_step_fail(run, "the step wrote no test report that matches %s", run->reports.patterns);
}
