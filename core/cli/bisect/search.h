/* search.h: decides which commit a bisect tries next, and what the results so far prove. It does no I/O.
 *
 * Terms:
 *   good end, bad end  the commit that is said to pass, and the one that is said to fail
 *   tip                the oldest commit that is known to fail, or else the bad end
 *   candidate          a commit that may be the first to fail: the tip, or an ancestor of it that is not also
 *                      one of the good end or of a commit that passes
 *
 * A warm result only steers the search. A conclusion rests on clean ones, and once a clean result has
 * contradicted a warm one, every try is clean. */
#pragma once

#include "base/arena.h"

typedef enum bisect_result { BISECT_UNTESTED, BISECT_PASSES, BISECT_FAILS, BISECT_UNTESTABLE } bisect_result;

typedef struct bisect_commit {
    /* From the caller. */
    const size_t *parents; /* positions, each below this commit's own */
    size_t parent_count;
    bool is_before_good; /* it is the good end or an ancestor of that, and need not list its parents */

    bisect_result result;
    bool is_clean;     /* a clean run has given the result */
    bool is_candidate; /* as of the last bisect_next */

    /* Private. */
    bool is_after_tip, is_after_pass, is_cleared, is_counted;
    size_t weight; /* the number of candidates among it and its ancestors */
} bisect_commit;

typedef struct bisect_search {
    bisect_commit *commits; /* parents first, and the bad end last */
    size_t count;
    size_t good;
    bool is_all_clean;
    size_t *scores; /* private: for each weight, how much a try would tell */
} bisect_search;

typedef enum bisect_step_kind {
    BISECT_TRY_WARM,
    BISECT_TRY_CLEAN,
    /* The conclusions. */
    BISECT_FOUND,       /* the commit fails, and each of its parents passes */
    BISECT_UNSURE,      /* the commit fails, but one before it cannot be tested */
    BISECT_OLD_FAILURE, /* the commit fails, and is the good end or an ancestor of that */
    BISECT_NO_FAILURE   /* the commit is the bad end, and passes or cannot be tested */
} bisect_step_kind;

typedef struct bisect_step {
    bisect_step_kind kind;
    size_t commit;
} bisect_step;

/* Makes a search of `count` zeroed commits in the arena. The caller then fills those and `good` in. */
WF_MUST_USE int bisect_search_init(bisect_search *out, wf_arena *arena, size_t count, wf_error *err);
/* Gives the commit to try next, or the conclusion, and marks the candidates. */
bisect_step bisect_next(bisect_search *search);
/* Takes the result of a try. Returns whether it contradicts a warm one, which has all those forgotten. */
bool bisect_record(bisect_search *search, bisect_step tried, bisect_result result);
