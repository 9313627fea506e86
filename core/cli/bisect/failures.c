/* What has failed in a run, and whether a probe has failed in the same way. */
#include "cli/bisect/internal.h"

#include "base/json.h"
#include "junit/junit.h"
#include "schedule/stored_names.h"

const char *bisect_local_id(const wf_value *cell)
{
    const char *id = wf_text_at(cell, "id");
    const char *slash = strchr(id, '/');
    return wf_find(cell, "workflow") && slash ? slash + 1 : id;
}

const char *bisect_file_of(const wf_value *run, const wf_value *cell)
{
    WF_EACH(workflow, wf_value_get(run, "workflows")) {
        if (wf_streq(wf_get_text(workflow->value, "id"), wf_get_text(cell, "workflow")))
            return wf_text_at(workflow->value, "file");
    }
    return wf_text_at(run, "file");
}

static const wf_value *caller_of(wf_arena *arena, const run_view *view, const wf_value *cell)
{
    if (wf_number_at(cell, "caller") >= wf_number_at(cell, "job"))
        return NULL;
    return wf_value_get(view->jobs, wf_to_text(arena, wf_value_get(cell, "caller")));
}

/* Adds the scalars of a matrix as text, by the dotted keys that --matrix takes. */
static void flatten(wf_arena *arena, wf_value *flat, const char *prefix, const wf_value *matrix)
{
    WF_EACH(entry, matrix) {
        const char *key = wf_format(arena, "%s%s", prefix, entry->key);
        if (wf_kind_of(entry->value) == WF_OBJECT)
            flatten(arena, flat, wf_format(arena, "%s.", key), entry->value);
        else if (entry->value && wf_is_scalar(entry->value) && !wf_word_in(key, "shard num_shards"))
            wf_set(arena, flat, key, wf_stringify(arena, entry->value));
    }
}

/* Gives the matrix values of a cell and its callers. The shard is not among them, since tests move from one
 * shard to another as commits add some. */
static const wf_value *coordinates(wf_arena *arena, const run_view *view, const wf_value *cell)
{
    wf_value *flat = wf_map(arena);
    for (; cell; cell = caller_of(arena, view, cell))
        flatten(arena, flat, "", wf_value_get(cell, "matrix"));
    return flat;
}

static const char *place_of(wf_arena *arena, const run_view *view, const wf_value *cell)
{
    return wf_json_text(arena, coordinates(arena, view, cell), WF_JSON_BYTES);
}

/* Gives the --matrix arguments that tell a cell from the others of its job. They are as few as will do, since
 * an older commit's matrix may lack any other value. */
static const wf_value *matrix_arguments(wf_arena *arena, const run_view *view, const wf_value *cell)
{
    wf_value *others = wf_array(arena);
    WF_EACH(job, view->jobs) {
        if (wf_streq(wf_text_at(job->value, "id"), wf_text_at(cell, "id")))
            wf_push(arena, others, coordinates(arena, view, job->value));
    }
    wf_value *arguments = wf_array(arena);
    const wf_value *own = coordinates(arena, view, cell);
    WF_EACH(entry, own) {
        const char *value = wf_value_text(entry->value);
        if (strpbrk(entry->key, "=:") || strstr(value, "***"))
            continue;
        wf_value *alike = wf_array(arena);
        WF_EACH(other, others) {
            if (wf_streq(wf_get_text(other->value, entry->key), value))
                wf_push(arena, alike, other->value);
        }
        if (wf_value_count(alike) < wf_value_count(others) ||
            wf_find(wf_value_get(view->run, "only_matrix"), entry->key))
            wf_push(arena, arguments, wf_string(arena, wf_format(arena, "%s=%s", entry->key, value)));
        others = alike;
    }
    return arguments;
}

/* Gives the id of a job that the cell needs and that failed, or NULL. Those that `known` needs, and that did
 * not pass there either, do not count. */
static const char *failed_need(const wf_value *cell, const wf_value *known)
{
    WF_EACH(need, wf_value_get(cell, "needed")) {
        if (wf_word_in(wf_value_text(need->value), "failure cancelled") &&
            !has_result(wf_value_get(known, "needed"), need->key, "failure cancelled"))
            return need->key;
    }
    return NULL;
}

static wf_value *new_failure(wf_arena *arena, const run_view *view, const wf_value *cell)
{
    wf_value *failure = wf_pick(arena, cell, "name id");
    const char *job = wf_text_at(cell, "id");
    if (wf_lone_workflow(view->run))
        job = wf_format(arena, "%s/%s", wf_lone_workflow(view->run), job);
    wf_set_text(arena, failure, "local_id", bisect_local_id(cell));
    wf_set_text(arena, failure, "file", bisect_file_of(view->run, cell));
    wf_set_text(arena, failure, "job", job);
    wf_set(arena, failure, "matrix", matrix_arguments(arena, view, cell));
    wf_set(arena, failure, "cells", wf_array(arena));
    wf_set(arena, failure, "tests", wf_map(arena));
    wf_set(arena, failure, "is_hang", wf_bool(!run_view_has_failed(cell)));
    wf_set(arena, failure, "is_minor",
           wf_bool(has_result(cell, "conclusion", "success") || failed_need(cell, NULL)));
    return failure;
}

static void add_cell(wf_arena *arena, wf_value *failure, const wf_value *cell)
{
    wf_push(arena, (wf_value *)wf_value_get(failure, "cells"), cell);
    WF_EACH(step, wf_value_get(cell, "steps")) {
        if (!has_result(step->value, "conclusion", "failure cancelled"))
            continue;
        if (!wf_find(failure, "step") && wf_number_at(step->value, "depth") == 0)
            wf_set(arena, failure, "step", wf_value_get(step->value, "name"));
        WF_EACH(test, wf_dig(step->value, "tests.failures")) {
            const char *name = wf_text_at(test->value, "name");
            if (!wf_streq(name, WF_OUTSIDE_TESTS))
                wf_set(arena, (wf_value *)wf_value_get(failure, "tests"), name,
                       wf_value_get(step->value, "name"));
        }
    }
}

/* Tells whether a cell was cancelled in the middle of a step. */
static bool was_cut_off(const wf_value *cell)
{
    WF_EACH(step, wf_value_get(cell, "steps")) {
        if (has_result(step->value, "conclusion", "cancelled"))
            return has_result(cell, "result", "cancelled");
    }
    return false;
}

/* Tells whether a run's only trouble may be that it did not end within its --timeout. */
static bool may_have_hung(const run_view *view)
{
    WF_EACH(job, view->jobs) {
        if (run_view_has_failed(job->value) && !has_result(job->value, "conclusion", "success"))
            return false;
    }
    WF_EACH(word, wf_value_get(view->run, "flags")) {
        if (wf_streq(wf_value_text(word->value), "--timeout"))
            return has_result(view->run, "result", "cancelled");
    }
    return false;
}

const wf_value *bisect_failures(wf_arena *arena, const run_view *view)
{
    wf_value *by_place = wf_map(arena);
    bool has_hung = may_have_hung(view);
    WF_EACH(job, view->jobs) {
        const wf_value *cell = job->value;
        bool has_failed = run_view_has_failed(cell) || (has_hung && was_cut_off(cell));
        if (!has_failed || wf_flag_at(cell, "call"))
            continue;
        const char *key = wf_format(arena, "%s %s", wf_text_at(cell, "id"), place_of(arena, view, cell));
        if (!wf_find(by_place, key))
            wf_set(arena, by_place, key, new_failure(arena, view, cell));
        add_cell(arena, (wf_value *)wf_value_get(by_place, key), cell);
    }
    wf_value *failures = wf_array(arena);
    wf_extend(arena, failures, by_place);
    return failures;
}

/* A probe while it is judged. */
typedef struct judging {
    wf_arena *arena;
    const bisect_options *options;
    const wf_value *tests; /* that are sought */
    const run_view *probe;
    const wf_value *failed_cell; /* the failure's first */
    wf_value *cells;             /* the probe's that stand for the failure's */
} judging;

/* Finds the probe's cells of the failure's job: those with the same matrix values, or else all. */
static void find_cells(judging *self, bisect_scope scope)
{
    wf_arena *arena = self->arena;
    const char *place = place_of(arena, self->options->view, self->failed_cell);
    wf_value *all = wf_array(arena);
    self->cells = wf_array(arena);
    WF_EACH(job, self->probe->jobs) {
        if (!wf_streq(bisect_local_id(job->value), bisect_local_id(self->failed_cell)))
            continue;
        wf_push(arena, all, job->value);
        if (wf_streq(place_of(arena, self->probe, job->value), place))
            wf_push(arena, self->cells, job->value);
    }
    if (!wf_value_count(self->cells) || scope == BISECT_NUMBERED_CELLS)
        self->cells = all;
}

static bool has_failed(const judging *self, const wf_value *cell)
{
    return run_view_has_failed(cell) || (wf_flag_at(self->options->failure, "is_hang") && was_cut_off(cell));
}

/* Says why a cell that neither passed nor failed by itself shows nothing. Gives NULL for any other. */
static const char *why_no_result(const judging *self, const wf_value *cell)
{
    if (has_result(cell, "result", "success"))
        return NULL;
    const char *need = failed_need(cell, self->failed_cell);
    if (need)
        return wf_format(self->arena, "%s, which the job needs, failed", need);
    if (has_failed(self, cell))
        return NULL;
    return wf_format(self->arena, "the job was %s: %s", wf_text_at(cell, "result"),
                     wf_text_at(cell, "reason"));
}

/* Says why the job did not come to run, as when a job before its caller failed. */
static const char *why_no_cell(const judging *self)
{
    WF_EACH(job, self->probe->jobs) {
        if (run_view_has_failed(job->value))
            return wf_format(self->arena, "%s, which the job needs, failed", wf_text_at(job->value, "name"));
    }
    return "the job did not run";
}

static bisect_verdict untestable(const char *reason)
{
    return (bisect_verdict){.result = BISECT_UNTESTABLE, .reason = reason};
}

static bisect_verdict judge_job(const judging *self)
{
    bisect_verdict verdict = {.result = BISECT_PASSES};
    WF_EACH(cell, self->cells) {
        const char *reason = why_no_result(self, cell->value);
        if (reason)
            verdict = untestable(reason);
        else if (has_failed(self, cell->value))
            return (bisect_verdict){.result = BISECT_FAILS};
    }
    return verdict;
}

/* Gives the sought tests that ran, each with whether it failed. */
static const wf_value *sought_results(const judging *self)
{
    wf_value *results = wf_map(self->arena);
    WF_EACH(cell, self->cells) {
        WF_EACH(step, wf_value_get(cell->value, "steps")) {
            WF_EACH(test, wf_dig(step->value, "tests.sought")) {
                if (!wf_flag_at(results, test->key))
                    wf_set(self->arena, results, test->key, test->value);
            }
            /* A name that holds a secret is known only in its masked form. */
            WF_EACH(test, wf_dig(step->value, "tests.failures"))
                wf_set(self->arena, results, wf_text_at(test->value, "name"), wf_bool(true));
        }
    }
    return results;
}

/* Tells whether a step has run all the tests that there are. A failure may have cut it short, unless the
 * sought tests came to run in spite of that same failure. */
static bool ran_to_its_end(const judging *self, const wf_value *step)
{
    const wf_value *failures = wf_dig(step, "tests.failures");
    if (has_result(step, "outcome", "success"))
        return true;
    WF_EACH(test, failures) {
        if (!wf_find(wf_value_get(self->options->failure, "tests"), wf_text_at(test->value, "name")))
            return false;
    }
    return wf_value_count(failures) > 0;
}

/* Says why a cell may have had a test that its step `step_name` did not report. NULL if it had no such test.
 */
static const char *why_test_unseen(const judging *self, const wf_value *cell, const char *step_name)
{
    if (!has_failed(self, cell) || failed_need(cell, self->failed_cell))
        return why_no_result(self, cell);
    WF_EACH(step, wf_value_get(cell, "steps")) {
        if (wf_streq(wf_text_at(step->value, "name"), step_name) && ran_to_its_end(self, step->value))
            return NULL;
    }
    return "the job failed without running the test";
}

static bisect_verdict judge_tests(const judging *self)
{
    const wf_value *results = sought_results(self);
    wf_value *failed = wf_array(self->arena);
    bisect_verdict verdict = {.result = BISECT_PASSES, .ran_all_tests = true};
    WF_EACH(test, self->tests) {
        if (wf_flag_at(results, test->key))
            wf_push(self->arena, failed, wf_string(self->arena, test->key));
        if (wf_find(results, test->key))
            continue;
        verdict.ran_all_tests = false;
        WF_EACH(cell, self->cells) {
            const char *reason = why_test_unseen(self, cell->value, wf_value_text(test->value));
            if (reason)
                verdict = untestable(reason);
        }
    }
    if (wf_value_count(failed))
        return (bisect_verdict){
            .result = BISECT_FAILS, .tests = failed, .ran_all_tests = verdict.ran_all_tests};
    return verdict;
}

bisect_verdict bisect_judge(const bisect *search, bisect_scope scope, const run_view *probe)
{
    const bisect_options *options = search->options;
    judging self = {.arena = search->arena,
                    .tests = search->tests,
                    .options = options,
                    .probe = probe,
                    .failed_cell = wf_value_at(wf_value_get(options->failure, "cells"), 0)};
    find_cells(&self, scope);
    if (!wf_value_count(self.cells))
        return untestable(why_no_cell(&self));
    return wf_value_count(self.tests) ? judge_tests(&self) : judge_job(&self);
}
