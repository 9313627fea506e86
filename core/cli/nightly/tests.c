/* Tests that come and go from night to night. */
#include "cli/nightly/nightly.h"

#include "base/path.h"
#include "cli/console/output.h"
#include "cli/inspect/stored.h"

enum { MAX_LISTED = 20 };

/* One night: `ran` has the ids of the jobs that reported tests; `marks` has "JOB: TEST" -> {job, mark}. */
static void add_tests(wf_arena *arena, wf_value *ran, wf_value *marks, const wf_value *job,
                      const wf_value *tests)
{
    const char *id = wf_strdup(arena, wf_text_at(job, "id"));
    wf_set(arena, ran, id, NULL);
    for (int failed = 0; failed < 2; failed++) {
        WF_EACH(test, wf_value_get(tests, failed ? "failures" : "flaky")) {
            wf_value *mark = wf_object(arena);
            wf_set_text(arena, mark, "job", id);
            wf_set_text(arena, mark, "mark", failed ? "x" : "~");
            wf_set(arena, marks,
                   wf_format(arena, "%s: %s", id,
                             failed ? wf_text_at(test->value, "name") : wf_value_text(test->value)),
                   mark);
        }
    }
}

/* {ran, marks}, both empty for a run that cannot be read; `partial` is its id if it passed with gaps. */
static const wf_value *read_night(cli *c, const wf_value *listed)
{
    wf_arena *arena = &c->arena;
    wf_value *night = wf_object(arena), *ran = wf_map(arena), *marks = wf_map(arena);
    stored_run run;
    wf_error ignored;
    bool is_open = stored_open(&run, c, wf_to_text(arena, wf_value_get(listed, "id")), &ignored) == 0;
    WF_EACH(job, is_open ? run.view.jobs : NULL) {
        WF_EACH(step, wf_value_get(job->value, "steps")) {
            if (wf_find(step->value, "tests"))
                add_tests(arena, ran, marks, job->value, wf_value_get(step->value, "tests"));
        }
    }
    if (is_open && has_result(listed, "result", "success") && night_has_gaps(&run.view))
        wf_set(arena, night, "partial", wf_value_get(listed, "id"));
    stored_close(&run);
    wf_set(arena, night, "ran", ran);
    wf_set(arena, night, "marks", marks);
    return night;
}

/* A character for each night, or NULL unless the test was flaky or has turned twice. */
static const char *pattern_of(wf_arena *arena, const wf_value *nights, const wf_entry *test)
{
    WF_AUTO_BUF wf_buf pattern = {0};
    int turns = 0;
    const char *before = NULL;
    WF_EACH(night, nights) {
        const char *mark = wf_get_text(wf_value_get(wf_value_get(night->value, "marks"), test->key), "mark");
        if (!mark && wf_find(wf_value_get(night->value, "ran"), wf_text_at(test->value, "job")))
            mark = ".";
        turns += wf_streq(mark, "~") ? 2 : mark && before && *mark != *before;
        before = mark ? mark : before;
        wf_buf_puts(&pattern, mark ? mark : "-");
    }
    return turns >= 2 ? wf_buf_keep(&pattern, arena) : NULL;
}

static void print_partial(wf_arena *arena, const char *file, const wf_value *nights)
{
    WF_AUTO_BUF wf_buf ids = {0};
    WF_EACH(night, nights) {
        if (wf_find(night->value, "partial"))
            wf_buf_printf(&ids, "%s%.0f", ids.len ? ", " : "", wf_number_at(night->value, "partial"));
    }
    if (ids.len)
        out_text(
            wf_span_of(wf_format(arena, "\nNights of %s that passed with something stubbed or not run: %s\n",
                                 file, wf_buf_text(&ids))));
}

static void print_workflow(wf_arena *arena, const char *file, const wf_value *nights)
{
    wf_value *tests = wf_map(arena);
    size_t count = 0;
    WF_EACH(night, nights)
        wf_extend(arena, tests, wf_value_get(night->value, "marks"));
    WF_EACH(test, tests) {
        const char *pattern = pattern_of(arena, nights, test);
        if (!pattern || ++count > MAX_LISTED)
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

void night_print_unsteady(cli *c, const wf_value *runs)
{
    wf_arena *arena = &c->arena;
    wf_value *workflows = wf_map(arena);
    for (size_t i = wf_value_count(runs); i-- > 0;) {
        const wf_value *run = wf_value_at(runs, i);
        bool is_night = wf_flag_at(run, "night") || wf_streq(wf_text_at(run, "event"), "schedule");
        if (!is_night || wf_find(run, "rerun_of") || has_result(run, "result", "skipped running"))
            continue;
        const char *file = wf_path_relative(
            arena, c->root, wf_path_resolve(arena, wf_text_at(run, "root"), wf_text_at(run, "file")));
        if (!wf_find(workflows, file))
            wf_set(arena, workflows, file, wf_array(arena));
        wf_push(arena, (wf_value *)wf_value_get(workflows, file), read_night(c, run));
    }
    WF_EACH(workflow, workflows) {
        print_partial(arena, workflow->key, workflow->value);
        print_workflow(arena, workflow->key, workflow->value);
    }
}
