#include "cli/bisect/search.h"

#include <stdint.h>

#define NONE SIZE_MAX

int bisect_search_init(bisect_search *out, wf_arena *arena, size_t count, wf_error *err)
{
    *out = (bisect_search){.commits = WF_NEW_ARRAY(arena, bisect_commit, count),
                           .count = count,
                           .scores = WF_NEW_ARRAY(arena, size_t, count + 1)};
    return wf_arena_check(arena, err);
}

static size_t find_first(const bisect_search *search, bisect_result result)
{
    for (size_t i = 0; i < search->count; i++)
        if (search->commits[i].result == result)
            return i;
    return NONE;
}

static bisect_commit *parent_of(const bisect_search *search, const bisect_commit *commit, size_t index)
{
    return &search->commits[commit->parents[index]];
}

/* Marks what descends from the tip, and from a commit that passes. A pass after the tip shows only that the
 * failure was mended for a time. */
static void mark_descendants(bisect_search *search, size_t tip)
{
    for (size_t i = 0; i < search->count; i++) {
        bisect_commit *commit = &search->commits[i];
        commit->is_after_tip = i == tip;
        commit->is_after_pass = i == search->good || commit->result == BISECT_PASSES;
        for (size_t j = 0; j < commit->parent_count; j++) {
            commit->is_after_tip |= parent_of(search, commit, j)->is_after_tip;
            commit->is_after_pass |= parent_of(search, commit, j)->is_after_pass;
        }
        commit->is_cleared =
            commit->is_before_good || (commit->result == BISECT_PASSES && !commit->is_after_tip);
        commit->is_candidate = i == tip;
    }
}

static void mark_candidates(bisect_search *search, size_t tip)
{
    mark_descendants(search, tip);
    for (size_t i = search->count; i--;) {
        bisect_commit *commit = &search->commits[i];
        if (commit->is_cleared)
            commit->is_candidate = false;
        for (size_t j = 0; j < commit->parent_count; j++) {
            parent_of(search, commit, j)->is_cleared |= commit->is_cleared;
            parent_of(search, commit, j)->is_candidate |= commit->is_candidate;
        }
    }
}

/* Counts the candidates among a commit and its ancestors. */
static size_t count_ancestors(bisect_search *search, size_t position)
{
    size_t count = 0;
    search->commits[position].is_counted = true;
    for (size_t i = position + 1; i--;) {
        bisect_commit *commit = &search->commits[i];
        bool counts = commit->is_counted && commit->is_candidate;
        commit->is_counted = false;
        if (!counts)
            continue;
        count++;
        for (size_t j = 0; j < commit->parent_count; j++)
            parent_of(search, commit, j)->is_counted = true;
    }
    return count;
}

static void weigh(bisect_search *search, size_t tip)
{
    for (size_t i = 0; i <= tip; i++) {
        bisect_commit *commit = &search->commits[i];
        if (!commit->is_candidate)
            commit->weight = 0;
        else if (commit->parent_count == 1)
            commit->weight = parent_of(search, commit, 0)->weight + 1;
        else
            commit->weight = count_ancestors(search, i);
    }
}

/* Scores each weight by its distance from those of the earlier tries, so that the best one halves the
 * candidates. What lies between two untestable commits tends to be untestable too, and so comes last. */
static void score_weights(bisect_search *search, size_t tip)
{
    size_t *scores = search->scores;
    size_t total = search->commits[tip].weight;
    size_t lowest = total;
    size_t highest = 0;
    for (size_t weight = 0; weight <= total; weight++)
        scores[weight] = WF_MIN(weight, total - weight);
    for (size_t i = 0; i < tip; i++) {
        const bisect_commit *commit = &search->commits[i];
        if (!commit->is_candidate || commit->result != BISECT_UNTESTABLE)
            continue;
        scores[commit->weight] = 0;
        lowest = WF_MIN(lowest, commit->weight);
        highest = WF_MAX(highest, commit->weight);
    }
    for (size_t weight = 1; weight <= total; weight++)
        scores[weight] = WF_MIN(scores[weight], scores[weight - 1] + 1);
    for (size_t weight = total; weight--;)
        scores[weight] = WF_MIN(scores[weight], scores[weight + 1] + 1);
    for (size_t weight = 0; weight <= total; weight++)
        if (weight < lowest || weight > highest)
            scores[weight] += total;
}

static bool is_open(const bisect_commit *commit)
{
    return commit->is_candidate && commit->result == BISECT_UNTESTED;
}

static size_t best_open(const bisect_search *search, size_t tip, bool only_after_pass)
{
    size_t best = NONE;
    for (size_t i = 0; i < tip; i++) {
        const bisect_commit *commit = &search->commits[i];
        if (!is_open(commit) || (only_after_pass && !commit->is_after_pass))
            continue;
        if (best == NONE || search->scores[commit->weight] > search->scores[search->commits[best].weight])
            best = i;
    }
    return best;
}

/* Chooses a candidate to try, or gives NONE. A branch that began before the good end may fail for a reason
 * that has been mended since. So it is entered only once the commit that merges it is to blame, at its head.
 */
static size_t choose(bisect_search *search, size_t tip)
{
    weigh(search, tip);
    score_weights(search, tip);
    size_t best = best_open(search, tip, true);
    if (best != NONE)
        return best;
    const bisect_commit *merge = &search->commits[tip];
    for (size_t i = 0; merge->is_after_pass && i < merge->parent_count; i++)
        if (is_open(parent_of(search, merge, i)))
            return merge->parents[i];
    return best_open(search, tip, false);
}

/* Finds a commit that the conclusion would rest on, and that has had no clean run: the tip, its parents, and
 * those at which the other candidates end. Gives NONE if there is none. */
static size_t find_unconfirmed(const bisect_search *search, size_t tip)
{
    if (!search->commits[tip].is_clean)
        return tip;
    for (size_t i = tip + 1; i--;) {
        const bisect_commit *commit = &search->commits[i];
        for (size_t j = 0; commit->is_candidate && j < commit->parent_count; j++) {
            const bisect_commit *parent = parent_of(search, commit, j);
            if (!parent->is_clean && (i == tip || !parent->is_candidate))
                return commit->parents[j];
        }
    }
    return NONE;
}

static bisect_step try_commit(const bisect_search *search, size_t commit)
{
    return (bisect_step){search->is_all_clean ? BISECT_TRY_CLEAN : BISECT_TRY_WARM, commit};
}

/* Gives a conclusion that rests on one commit, once a clean run has confirmed its result. */
static bisect_step conclude_from(const bisect_search *search, size_t commit, bisect_step_kind kind)
{
    return (bisect_step){search->commits[commit].is_clean ? kind : BISECT_TRY_CLEAN, commit};
}

static bisect_step conclude(const bisect_search *search, size_t tip)
{
    size_t unconfirmed = find_unconfirmed(search, tip);
    if (unconfirmed != NONE)
        return (bisect_step){BISECT_TRY_CLEAN, unconfirmed};
    const bisect_commit *commit = &search->commits[tip];
    for (size_t i = 0; i < commit->parent_count; i++)
        if (parent_of(search, commit, i)->result != BISECT_PASSES)
            return (bisect_step){BISECT_UNSURE, tip};
    return (bisect_step){BISECT_FOUND, tip};
}

bisect_step bisect_next(bisect_search *search)
{
    size_t bad = search->count - 1;
    size_t tip = WF_MIN(find_first(search, BISECT_FAILS), bad);
    bisect_result at_bad = search->commits[bad].result;
    mark_candidates(search, tip);
    if (search->commits[tip].is_before_good)
        return conclude_from(search, tip, BISECT_OLD_FAILURE);
    if (at_bad == BISECT_PASSES || at_bad == BISECT_UNTESTABLE)
        return conclude_from(search, bad, BISECT_NO_FAILURE);
    if (search->commits[search->good].result == BISECT_UNTESTED)
        return try_commit(search, search->good);
    /* The bad end has failed before, so it is tried only if it may be that no commit can be tested now. */
    if (tip == bad && at_bad == BISECT_UNTESTED && find_first(search, BISECT_UNTESTABLE) != NONE)
        return try_commit(search, bad);
    size_t next = choose(search, tip);
    if (next != NONE)
        return try_commit(search, next);
    return conclude(search, tip);
}

bool bisect_record(bisect_search *search, bisect_step tried, bisect_result result)
{
    bisect_commit *commit = &search->commits[tried.commit];
    bool contradicts = commit->result != BISECT_UNTESTED && commit->result != result;
    commit->result = result;
    commit->is_clean = tried.kind == BISECT_TRY_CLEAN;
    if (!contradicts)
        return false;
    search->is_all_clean = true;
    for (size_t i = 0; i < search->count; i++)
        if (!search->commits[i].is_clean)
            search->commits[i].result = BISECT_UNTESTED;
    return true;
}
