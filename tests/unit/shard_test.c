#include "unit.h"

#include "shard/shard.h"

#include <math.h>

/* Pareto-distributed seconds for `count` items, of which only every `every`-th is known. */
static wf_value *heavy_tailed(wf_arena *arena, wf_value *items, size_t count, size_t every)
{
    wf_value *timings = wf_map(arena);
    for (size_t i = 0; i < count; i++) {
        const char *name = wf_format(arena, "test %zu", i);
        wf_push(arena, items, wf_string(arena, name));
        if (i % every == 0)
            wf_set_number(arena, timings, name, pow(1e6 / (double)(1 + unit_random(1000000)), 1 / 1.2));
    }
    return timings;
}

TEST(shards_hold_each_item_once_whatever_the_order)
{
    for (int round = 0; round < 200; round++) {
        size_t count = unit_random(80), total = 1 + unit_random(20), turn = 1 + unit_random(80);
        wf_value *items = wf_array(arena), *others = wf_array(arena);
        const wf_value *timings = heavy_tailed(arena, items, count, 1 + unit_random(4));
        for (size_t i = 0; i < count; i++)
            wf_push(arena, others, wf_value_at(items, (turn + count - i) % count));
        wf_shard_plan first, second;
        assert_ok(wf_shard_split(&first, arena, items, timings, total, err));
        assert_ok(wf_shard_split(&second, arena, others, timings, total, err));
        assert_string_equal(first.digest, second.digest);
        for (size_t i = 0; i < count; i++) {
            assert_in_range(second.shards[i], 1, total);
            assert_int_equal(second.shards[i], first.shards[(turn + count - i) % count]);
        }
    }
}

TEST(shards_of_heavy_tailed_items_are_within_a_percent_of_the_bound)
{
    for (int round = 0; round < 30; round++) {
        wf_value *items = wf_array(arena);
        const wf_value *timings = heavy_tailed(arena, items, 1000, 1);
        wf_shard_plan plan;
        assert_ok(wf_shard_split(&plan, arena, items, timings, 12, err));
        double loads[13] = {0}, sum = 0, largest = 0, longest = 0;
        for (size_t i = 0; i < 1000; i++) {
            double seconds = wf_value_number(wf_value_at(timings, i));
            sum += seconds;
            largest = fmax(largest, seconds);
            longest = fmax(longest, loads[plan.shards[i]] += seconds);
        }
        assert_true(longest <= 1.01 * fmax(sum / 12, largest));
    }
}

TEST(shards_are_improved_by_swaps_and_even_without_timings)
{
    const wf_value *items = unit_json(arena, "['a', 'b', 'c', 'd', 'e']");
    wf_shard_plan plan;
    /* Longest first alone gives 7 and 5. */
    assert_ok(
        wf_shard_split(&plan, arena, items, unit_json(arena, "{a: 3, b: 3, c: 2, d: 2, e: 2}"), 2, err));
    assert_true(plan.seconds[0] == 6 && plan.seconds[1] == 6);
    assert_ok(wf_shard_split(&plan, arena, items, unit_json(arena, "{a: 100, b: 2, c: 1}"), 1, err));
    assert_true(plan.seconds[0] == 107);
    assert_ok(wf_shard_split(&plan, arena, items, NULL, 3, err));
    assert_memory_equal(plan.shards, ((size_t[]){1, 2, 3, 1, 2}), 5 * sizeof(size_t));
    assert_fails(wf_shard_split(&plan, arena, unit_json(arena, "['a', 'b', 'a']"), NULL, 2, err),
                 "'a' is listed twice");
    assert_fails(wf_shard_split(&plan, arena, items, NULL, 0, err), "from 1");
}
