/* What `wfrun runs` says about nights: which passed with gaps, and which tests come and go. */
#include "cli/nightly/internal.h"

#include "base/path.h"
#include "cli/console/output.h"
#include "cli/inspect/stored.h"

enum { MAX_LISTED = 20 };

static void add_mark(wf_arena *arena, wf_value *marks, const char *job_id, const char *test, const char *sign)
{
    wf_value *mark = wf_object(arena);
    wf_set_text(arena, mark, "job", job_id);
    wf_set_text(arena, mark, "mark", sign);
    wf_set(arena, marks, wf_format(arena, "%s: %s", job_id, test), mark);
}

/* Adds a step's tests to a night. `ran` has the ids of the jobs that reported tests; `marks` has "JOB: TEST"
 * -> {job, mark}. */
static void add_tests(wf_arena *arena, wf_value *ran, wf_value *marks, const wf_value *job,
                      const wf_value *tests)
{
    const char *id = wf_strdup(arena, wf_text_at(job, "id"));
    wf_set(arena, ran, id, NULL);
    WF_EACH(test, wf_value_get(tests, "flaky"))
        add_mark(arena, marks, id, wf_value_text(test->value), "~");
    WF_EACH(test, wf_value_get(tests, "failures"))
        add_mark(arena, marks, id, wf_text_at(test->value, "name"), "x");
}

/* Reads a night as {ran, marks}, both empty for a run that cannot be read. `partial` is its id if it passed
 * with gaps. */
static const wf_value *read_night(cli *c, const wf_value *listed)
{
    wf_arena *arena = &c->arena;
    wf_value *one_night = wf_object(arena);
    wf_value *ran = wf_map(arena);
    wf_value *marks = wf_map(arena);
    stored_run run;
    wf_error ignored;
    if (stored_open(&run, c, wf_to_text(arena, wf_value_get(listed, "id")), &ignored) == 0) {
        WF_EACH(job, run.view.jobs) {
            WF_EACH(step, wf_value_get(job->value, "steps")) {
                if (wf_find(step->value, "tests"))
                    add_tests(arena, ran, marks, job->value, wf_value_get(step->value, "tests"));
            }
        }
        if (has_result(listed, "result", "success") && night_has_gaps(&run.view))
            wf_set(arena, one_night, "partial", wf_value_get(listed, "id"));
    }
    stored_close(&run);
    wf_set(arena, one_night, "ran", ran);
    wf_set(arena, one_night, "marks", marks);
    return one_night;
}

/* Gives a test's mark for each night, or NULL unless the test was flaky or has turned twice. */
static const char *pattern_of(wf_arena *arena, const wf_value *nights, const wf_entry *test)
{
    WF_AUTO_BUF wf_buf pattern = {0};
    int turns = 0;
    const char *before = NULL;
    WF_EACH(one_night, nights) {
        const char *mark =
            wf_get_text(wf_value_get(wf_value_get(one_night->value, "marks"), test->key), "mark");
        if (!mark && wf_find(wf_value_get(one_night->value, "ran"), wf_text_at(test->value, "job")))
            mark = ".";
        if (!mark) {
            wf_buf_putc(&pattern, '-');
            continue;
        }
        if (wf_streq(mark, "~"))
            turns += 2;
        else if (before && *mark != *before)
            turns++;
        before = mark;
        wf_buf_puts(&pattern, mark);
    }
    if (turns < 2)
        return NULL;
    return wf_buf_keep(&pattern, arena);
}

static void print_partial(wf_arena *arena, const char *file, const wf_value *nights)
{
    WF_AUTO_BUF wf_buf ids = {0};
    WF_EACH(one_night, nights) {
        if (wf_find(one_night->value, "partial"))
            wf_buf_printf(&ids, "%s%.0f", ids.len ? ", " : "", wf_number_at(one_night->value, "partial"));
    }
    if (ids.len)
        out_text(
            wf_span_of(wf_format(arena, "\nNights of %s that passed with something stubbed or not run: %s\n",
                                 file, wf_buf_text(&ids))));
}

static void print_tests(wf_arena *arena, const char *file, const wf_value *nights)
{
    wf_value *tests = wf_map(arena);
    size_t count = 0;
    WF_EACH(one_night, nights)
        wf_extend(arena, tests, wf_value_get(one_night->value, "marks"));
    WF_EACH(test, tests) {
        const char *pattern = pattern_of(arena, nights, test);
        if (!pattern)
            continue;
        count++;
        if (count > MAX_LISTED)
            continue;
        if (count == 1)
            out_text(wf_span_of(wf_format(
                arena,
                "\nTests that come and go in %s, oldest night first (x failed, ~ flaky, . no failure, - not run)\n",
                file)));
        out_field(OUT_PLAIN, wf_format(arena, "  %s  %s", pattern, test->key), 0);
        out_printf("\n");
    }
    if (count > MAX_LISTED)
        out_printf("  and %zu more\n", count - MAX_LISTED);
}

void night_print_flaky_tests(cli *c, const wf_value *runs)
{
    wf_arena *arena = &c->arena;
    wf_value *workflows = wf_map(arena);
    for (size_t i = wf_value_count(runs); i-- > 0;) {
        const wf_value *run = wf_value_at(runs, i);
        bool is_night = wf_flag_at(run, "night") || wf_streq(wf_text_at(run, "event"), "schedule");
        if (!is_night || wf_find(run, "rerun_of") || wf_find(run, "bisect_of") ||
            has_result(run, "result", "skipped running"))
            continue;
        const char *file = wf_path_relative(
            arena, c->root, wf_path_resolve(arena, wf_text_at(run, "root"), wf_text_at(run, "file")));
        if (!wf_find(workflows, file))
            wf_set(arena, workflows, file, wf_array(arena));
        wf_push(arena, (wf_value *)wf_value_get(workflows, file), read_night(c, run));
    }
    WF_EACH(workflow, workflows) {
        print_partial(arena, workflow->key, workflow->value);
        print_tests(arena, workflow->key, workflow->value);
    }
}
