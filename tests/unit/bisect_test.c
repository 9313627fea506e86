#include "unit.h"

#include "cli/bisect/search.h"

enum { MOST = 65, ROUNDS = 3000 };

/* A made-up history, with what each commit would give. */
typedef struct world {
    bisect_search search;
    size_t parents[MOST][3];
    bool reaches[MOST][MOST]; /* [a][b]: b is a, or one of its ancestors */
    bisect_result clean[MOST], warm[MOST];
    size_t warm_tries, clean_tries;
} world;

static void add_parent(world *w, size_t commit, size_t parent)
{
    bisect_commit *own = &w->search.commits[commit];
    own->parents = w->parents[commit];
    w->parents[commit][own->parent_count++] = parent;
    for (size_t i = 0; i <= parent; i++)
        w->reaches[commit][i] |= w->reaches[parent][i];
}

/* Makes a line of commits. With `branches`, they fork and merge, and the good end may be on any branch. */
static world *make_world(wf_arena *arena, size_t count, bool branches, wf_error *err)
{
    world *w = WF_NEW(arena, world);
    assert_ok(bisect_search_init(&w->search, arena, count, err));
    w->reaches[0][0] = true;
    for (size_t i = 1; i < count; i++) {
        w->reaches[i][i] = true;
        size_t first = branches ? i - 1 - unit_random(WF_MIN(i, 4U)) : i - 1;
        add_parent(w, i, first);
        for (size_t other = first + 1; other < i && w->search.commits[i].parent_count < 3; other++)
            if (i == count - 1 || unit_random(4) == 0)
                add_parent(w, i, other);
    }
    w->search.good = branches ? unit_random(1 + count / 3) : 0;
    for (size_t i = 0; i < count; i++)
        w->search.commits[i].is_before_good = w->reaches[w->search.good][i];
    return w;
}

/* Has a commit between the ends fail, with all that descends from it. */
static size_t break_one(world *w)
{
    size_t culprit;
    do
        culprit = unit_random(w->search.count);
    while (w->search.commits[culprit].is_before_good || !w->reaches[w->search.count - 1][culprit]);
    for (size_t i = 0; i < w->search.count; i++)
        w->clean[i] = w->warm[i] = w->reaches[i][culprit] ? BISECT_FAILS : BISECT_PASSES;
    return culprit;
}

static bisect_step run_search(world *w)
{
    bool tried[2][MOST] = {0};
    for (;;) {
        bisect_step step = bisect_next(&w->search);
        bool is_clean = step.kind == BISECT_TRY_CLEAN;
        if (!is_clean && step.kind != BISECT_TRY_WARM)
            return step;
        assert_false(tried[is_clean][step.commit]);
        tried[is_clean][step.commit] = true;
        ++*(is_clean ? &w->clean_tries : &w->warm_tries);
        bisect_record(&w->search, step, is_clean ? w->clean[step.commit] : w->warm[step.commit]);
    }
}

static void assert_confirmed(const world *w, size_t commit, bisect_result result)
{
    assert_true(w->search.commits[commit].is_clean);
    assert_int_equal(w->clean[commit], result);
}

/* What a conclusion says must hold whatever the commits do. */
static void assert_sound(const world *w, bisect_step end)
{
    const bisect_commit *commit = &w->search.commits[end.commit];
    if (end.kind == BISECT_NO_FAILURE) {
        assert_int_equal(end.commit, w->search.count - 1);
        assert_int_not_equal(w->clean[end.commit], BISECT_FAILS);
        return;
    }
    assert_confirmed(w, end.commit, BISECT_FAILS);
    assert_int_equal(commit->is_before_good, end.kind == BISECT_OLD_FAILURE);
    size_t untestable = 0;
    for (size_t i = 0; end.kind != BISECT_OLD_FAILURE && i < commit->parent_count; i++) {
        bool is_untestable = w->clean[commit->parents[i]] == BISECT_UNTESTABLE;
        assert_confirmed(w, commit->parents[i], is_untestable ? BISECT_UNTESTABLE : BISECT_PASSES);
        untestable += is_untestable;
    }
    assert_int_equal(untestable > 0, end.kind == BISECT_UNSURE);
}

TEST(bisect_of_64_commits_takes_seven_warm_tries_and_two_clean_ones)
{
    for (int round = 0; round < 500; round++) {
        world *w = make_world(arena, 65, false, err);
        size_t culprit = break_one(w);
        bisect_step end = run_search(w);
        assert_int_equal(end.kind, BISECT_FOUND);
        assert_int_equal(end.commit, culprit);
        assert_int_equal(w->warm_tries, 7);
        assert_int_equal(w->clean_tries, 2);
    }
}

TEST(bisect_finds_the_culprit_among_merges_even_if_warm_runs_mislead)
{
    for (int round = 0; round < ROUNDS; round++) {
        world *w = make_world(arena, 2 + unit_random(MOST - 1), true, err);
        size_t culprit = break_one(w);
        for (size_t lies = round % 2 ? unit_random(20) : 0; lies > 0; lies--)
            w->warm[unit_random(w->search.count)] = BISECT_PASSES + (bisect_result)unit_random(3);
        bisect_step end = run_search(w);
        assert_sound(w, end);
        assert_int_equal(end.kind, BISECT_FOUND);
        assert_int_equal(end.commit, culprit);
    }
}

TEST(bisect_leaves_the_culprit_among_candidates_that_cannot_be_tested)
{
    size_t unsure = 0;
    for (int round = 0; round < ROUNDS; round++) {
        world *w = make_world(arena, 2 + unit_random(MOST - 1), true, err);
        size_t culprit = break_one(w);
        for (size_t i = 0; i + 1 < w->search.count; i++)
            if (unit_random(4) == 0)
                w->clean[i] = w->warm[i] = BISECT_UNTESTABLE;
        bisect_step end = run_search(w);
        assert_sound(w, end);
        assert_true(w->search.commits[culprit].is_candidate);
        for (size_t i = 0; i < w->search.count; i++)
            if (w->search.commits[i].is_candidate && i != end.commit)
                assert_int_equal(w->clean[i], BISECT_UNTESTABLE);
        assert_true(end.kind == BISECT_UNSURE || (end.kind == BISECT_FOUND && end.commit == culprit));
        unsure += end.kind == BISECT_UNSURE;
    }
    assert_in_range(unsure, ROUNDS / 5, ROUNDS * 4 / 5);
}

TEST(bisect_concludes_only_what_clean_runs_have_shown_whatever_the_commits_do)
{
    size_t kinds[BISECT_NO_FAILURE + 1] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        world *w = make_world(arena, 2 + unit_random(MOST - 1), true, err);
        for (size_t i = 0; i < w->search.count; i++) {
            w->clean[i] = BISECT_PASSES + (bisect_result)unit_random(3);
            w->warm[i] = unit_random(5) ? w->clean[i] : BISECT_PASSES + (bisect_result)unit_random(3);
        }
        bisect_step end = run_search(w);
        assert_sound(w, end);
        kinds[end.kind]++;
    }
    for (bisect_step_kind kind = BISECT_FOUND; kind <= BISECT_NO_FAILURE; kind++)
        assert_true(kinds[kind] > 100);
}

TEST(bisect_gets_out_of_a_long_untestable_stretch_in_few_tries)
{
    world *w = make_world(arena, 65, false, err);
    for (size_t i = 0; i < 65; i++)
        w->clean[i] = i < 55 ? BISECT_PASSES : BISECT_FAILS;
    for (size_t i = 15; i < 50; i++)
        w->clean[i] = BISECT_UNTESTABLE;
    memcpy(w->warm, w->clean, sizeof w->warm);
    assert_int_equal(run_search(w).commit, 55);
    assert_in_range(w->warm_tries, 1, 14);
}
