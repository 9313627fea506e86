#include "job/only_tests.h"

#include "base/digest.h"
#include "job/internal.h"
#include "junit/test_name.h"
#include "session/claims.h"

bool wf_job_has_tests(const wf_run_config *config, const wf_job *job, const char *id)
{
    for (size_t i = 0; i < job->steps.count; i++)
        if (job->steps.items[i].junit)
            return true;
    return wf_value_get(config->junit, id) != NULL;
}

/* Lists the tests that a name fits best, and sets *best to how well. */
static const wf_value *best_fits(wf_name_fit *best, wf_arena *arena, const char *name, const wf_value *tests)
{
    wf_value *found = NULL;
    *best = WF_FIT_NONE;
    WF_EACH(test, tests) {
        wf_name_fit fit = wf_test_name_fit(name, wf_value_text(test->value));
        if (fit > *best)
            found = wf_array(arena);
        *best = WF_MAX(*best, fit);
        if (fit == *best)
            wf_push(arena, found, test->value);
    }
    return found;
}

/* Fails unless the tests differ only in their parameters. */
static int check_unambiguous(wf_arena *arena, const char *name, const wf_value *tests, wf_error *err)
{
    wf_value *functions = wf_map(arena);
    WF_EACH(test, tests) {
        const char *text = wf_value_text(test->value);
        wf_set(arena, functions, wf_strndup(arena, text, strcspn(text, "[")), NULL);
    }
    if (wf_value_count(functions) > 1)
        return wf_fail(err, WF_EINVAL, "--test %s could mean several tests: %s", name,
                       wf_key_list(arena, functions));
    return WF_OK;
}

/* Adds, as keys, the tests that a name means. */
static int add_meant(wf_value *meant, wf_arena *arena, const char *name, const wf_value *tests, wf_error *err)
{
    wf_name_fit fit;
    const wf_value *found = best_fits(&fit, arena, name, tests);
    if (fit == WF_FIT_END)
        WF_TRY(check_unambiguous(arena, name, found, err));
    WF_EACH(test, found)
        wf_set(arena, meant, wf_value_text(test->value), NULL);
    return WF_OK;
}

/* Sets *is_own unless another of the job's shards runs these tests. */
static int claim(bool *is_own, wf_arena *arena, wf_step_run *run, const wf_value *tests, wf_error *err)
{
    *is_own = wf_value_count(tests) > 0;
    if (!*is_own || !wf_dig(run->job->contexts, "matrix.num_shards"))
        return WF_OK;
    const char *work =
        wf_format(arena, "%s %s", run->step->id, wf_digest_name(arena, wf_join_lines(arena, tests)));
    WF_TRY(wf_shard_claim(is_own, run->job->session, run->job->cell, work, err));
    if (!*is_own)
        wf_log_line(&run->job->log, run->number, "another shard runs the tests of --test");
    return WF_OK;
}

int wf_step_select_tests(const wf_value **out, wf_arena *arena, wf_step_run *run, const wf_value *tests,
                         wf_error *err)
{
    wf_value *meant = wf_map(arena);
    wf_value *selected = wf_array(arena);
    WF_EACH(name, run->job->config->only_tests)
        WF_TRY(add_meant(meant, arena, wf_value_text(name->value), tests, err));
    WF_EACH(test, tests) {
        if (wf_find(meant, wf_value_text(test->value)))
            wf_push(arena, selected, test->value);
    }
    WF_TRY(wf_arena_check(arena, err));
    bool is_own;
    WF_TRY(claim(&is_own, arena, run, selected, err));
    *out = is_own ? selected : wf_array(arena);
    pthread_mutex_lock(&run->job->items.lock);
    run->job->items.is_idle = !is_own;
    pthread_mutex_unlock(&run->job->items.lock);
    return WF_OK;
}

/* What has become of the tests that one name fits best. */
struct wf_named_result {
    wf_name_fit fit;
    size_t counts[WF_TEST_FAILED + 1];
};

void wf_named_results_add(wf_named_results *results, const char *test, wf_test_result result)
{
    size_t count = wf_value_count(results->names);
    if (count && !results->each)
        results->each = WF_NEW_ARRAY(results->arena, struct wf_named_result, count);
    for (size_t i = 0; results->each && i < count; i++) {
        struct wf_named_result *named = &results->each[i];
        wf_name_fit fit = wf_test_name_fit(wf_value_text(wf_value_at(results->names, i)), test);
        if (fit > named->fit)
            *named = (struct wf_named_result){.fit = fit};
        if (fit == named->fit)
            named->counts[result]++;
    }
}

static const char *worst_result(const struct wf_named_result *named)
{
    if (named->counts[WF_TEST_FAILED])
        return "failed";
    if (named->counts[WF_TEST_FLAKY])
        return "flaky";
    return named->counts[WF_TEST_PASSED] ? "passed" : "skipped";
}

void wf_named_results_describe(wf_value *summary, const wf_named_results *results)
{
    wf_arena *arena = results->arena;
    wf_value *list = wf_array(arena);
    for (size_t i = 0; results->each && i < wf_value_count(results->names); i++) {
        if (results->each[i].fit == WF_FIT_NONE)
            continue;
        wf_value *named = wf_object(arena);
        wf_set(arena, named, "name", wf_value_at(results->names, i));
        wf_set_text(arena, named, "result", worst_result(&results->each[i]));
        wf_push(arena, list, named);
    }
    if (wf_value_count(list))
        wf_set(arena, summary, "named", list);
}
