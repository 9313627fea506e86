#include "unit.h"

#include "model/yaml/reader.h"
#include "schedule/schedule.h"

enum { JOBS = 9 };

typedef struct graph {
    bool needs[JOBS][JOBS];
    size_t condition[JOBS];
    bool fails[JOBS];
    wf_result results[JOBS];
    int endings[JOBS];
} graph;

static const char *const conditions[] = {"success()", "always()", "failure()", "true", "'!failure()'"};

static bool never_stubbed(void *user, const wf_cell *cell)
{
    (void)user, (void)cell;
    return false;
}

static void record(void *user, wf_cell *cell)
{
    graph *g = user;
    if (!cell->job)
        return;
    g->results[cell->id[1] - '0'] = cell->result;
    g->endings[cell->id[1] - '0']++;
}

static wf_schedule *start(wf_arena *arena, const char *yaml, graph *g, wf_error *err)
{
    wf_diagnostics diagnostics = {arena};
    const wf_workflow *workflow =
        wf_workflow_build(&diagnostics, wf_yaml_read(&diagnostics, "ci.yml", wf_span_of(yaml)), WF_YAML);
    assert_ok(wf_diagnostics_check(&diagnostics, err));
    wf_schedule_input input = {workflow, .filter = WF_NEW(arena, wf_filter)};
    return wf_schedule_start(arena, &input,
                             &(wf_schedule_hooks){g, .is_stubbed = never_stubbed, .ended = record});
}

static const char *random_workflow(wf_arena *arena, graph *g)
{
    WF_AUTO_BUF wf_buf yaml = {0};
    wf_buf_puts(&yaml, "on: push\njobs:\n");
    for (int job = 0; job < JOBS; job++) {
        g->condition[job] = unit_random(WF_COUNT(conditions));
        g->fails[job] = unit_random(5) == 0;
        wf_buf_printf(&yaml, "  j%d: {runs-on: x, steps: [], if: %s, needs: [", job,
                      conditions[g->condition[job]]);
        for (int need = 0; need < job; need++)
            if ((g->needs[job][need] = unit_random(4) == 0))
                wf_buf_printf(&yaml, "j%d, ", need);
        wf_buf_puts(&yaml, "]}\n");
    }
    return wf_buf_keep(&yaml, arena);
}

static bool has_ancestor(const graph *g, const wf_result *results, int job, wf_result result)
{
    for (int need = 0; need < job; need++)
        if (g->needs[job][need] && (results[need] == result || has_ancestor(g, results, need, result)))
            return true;
    return false;
}

/* GitHub's rules, stated apart from the scheduler. */
static void predict(const graph *g, wf_result *results)
{
    for (int job = 0; job < JOBS; job++) {
        bool failure = has_ancestor(g, results, job, WF_FAILURE),
             success = !failure && !has_ancestor(g, results, job, WF_SKIPPED);
        bool runs = (bool[]){success, true, failure, success, !failure}[g->condition[job]];
        results[job] = !runs ? WF_SKIPPED : g->fails[job] ? WF_FAILURE : WF_SUCCESS;
    }
}

TEST(random_graphs_end_as_githubs_rules_say)
{
    for (int round = 0; round < 500; round++) {
        graph g = {0};
        wf_schedule *schedule = start(arena, random_workflow(arena, &g), &g, err);
        wf_cell *running[JOBS + 1];
        for (size_t count = 0; !wf_schedule_is_done(schedule);) {
            while ((running[count] = wf_schedule_next(schedule)))
                count++;
            assert_true(count > 0);
            size_t chosen = unit_random(count);
            wf_cell *cell = running[chosen];
            running[chosen] = running[count -= count > 0];
            if (cell)
                wf_schedule_finish(schedule, cell, g.fails[cell->id[1] - '0'] ? WF_FAILURE : WF_SUCCESS, NULL,
                                   NULL);
        }
        wf_result wanted[JOBS] = {0};
        predict(&g, wanted);
        assert_memory_equal(g.results, wanted, sizeof wanted);
        for (int job = 0; job < JOBS; job++)
            assert_int_equal(g.endings[job], 1);
    }
}

TEST(a_job_waits_only_for_its_own_needs)
{
    graph g = {0};
    wf_schedule *schedule =
        start(arena,
              "on: push\njobs:\n  j0: {runs-on: x, steps: []}\n  j1: {runs-on: x, steps: []}\n"
              "  j2: {runs-on: x, steps: [], needs: j1}\n",
              &g, err);
    assert_string_equal(wf_schedule_next(schedule)->id, "j0");
    wf_cell *quick = wf_schedule_next(schedule);
    assert_null(wf_schedule_next(schedule));
    wf_schedule_finish(schedule, quick, WF_SUCCESS, NULL, NULL);
    assert_string_equal(wf_schedule_next(schedule)->id, "j2");
}
