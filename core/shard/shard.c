/* Puts each item, the longest first, on the lightest shard, and then makes exchanges that shorten the longest
 * shard. Costs are whole milliseconds and effort is counted in steps, so every machine finds the
 * same split. */
#include "shard/shard.h"

#include "base/digest.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_EFFORT = 20000000 };

typedef struct item {
    const char *name;
    size_t index; /* in the caller's list */
    size_t shard; /* from 0 */
    int64_t cost;
    struct item *next; /* in its shard, by falling cost */
} item;

typedef struct shard {
    int64_t load; /* the sum of its items' costs */
    item *first;
} shard;

typedef struct shard_split {
    item *items;
    shard *shards;
    size_t count; /* of items */
    size_t total; /* of shards */
} shard_split;

static int by_name(const void *a, const void *b)
{
    return strcmp(((const item *)a)->name, ((const item *)b)->name);
}

static int by_cost(const void *a, const void *b)
{
    int64_t first = ((const item *)a)->cost;
    int64_t second = ((const item *)b)->cost;
    if (first == second)
        return by_name(a, b);
    return first > second ? -1 : 1;
}

/* Gives each item its cost, sorts the items by falling cost, and returns how many have a timing. */
static size_t set_costs(shard_split *split, const wf_value *timings)
{
    size_t known = 0;
    for (item *it = split->items; it < split->items + split->count; it++) {
        const wf_value *seconds = wf_value_get(timings, it->name);
        it->cost = 0;
        if (seconds) {
            it->cost = WF_MAX(llround(seconds->number * 1000), 1);
            known++;
        }
    }
    qsort(split->items, split->count, sizeof *split->items, by_cost);
    for (size_t i = known; i < split->count; i++)
        split->items[i].cost = known ? split->items[known / 2].cost : 1;
    if (known < split->count)
        qsort(split->items, split->count, sizeof *split->items, by_cost);
    return known;
}

static bool is_lighter(const shard_split *split, size_t a, size_t b)
{
    if (split->shards[a].load == split->shards[b].load)
        return a < b;
    return split->shards[a].load < split->shards[b].load;
}

/* Moves the shard at the top of the heap, whose load has grown, down to its place. */
static void sift_down(const shard_split *split, size_t *heap)
{
    size_t top = heap[0];
    size_t at = 0;
    for (size_t child = 1; child < split->total; child = 2 * at + 1) {
        if (child + 1 < split->total && is_lighter(split, heap[child + 1], heap[child]))
            child++;
        if (!is_lighter(split, heap[child], top))
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = top;
}

/* Puts each item in turn on the lightest shard. `heap` has room for every shard's number. */
static void assign_greedily(shard_split *split, size_t *heap)
{
    for (size_t i = 0; i < split->total; i++)
        heap[i] = i;
    for (item *it = split->items; it < split->items + split->count; it++) {
        it->shard = heap[0];
        split->shards[it->shard].load += it->cost;
        sift_down(split, heap);
    }
}

static void move(shard_split *split, item *it, size_t to)
{
    split->shards[it->shard].load -= it->cost;
    split->shards[to].load += it->cost;
    it->shard = to;
}

/* A move of one item from the longest shard to a partner, and perhaps of another back. */
typedef struct exchange {
    item *out;
    item *in; /* may be NULL */
    size_t partner;
    int64_t gain; /* by how much it shortens the longer of the two shards */
} exchange;

static void consider(exchange *best, exchange offer, int64_t gap)
{
    int64_t shifted = offer.out->cost;
    if (offer.in)
        shifted -= offer.in->cost;
    offer.gain = WF_MIN(shifted, gap - shifted);
    if (offer.gain > best->gain)
        *best = offer;
}

/* Looks for an exchange between two shards that beats `best`. The ideal one shifts half the gap between their
 * loads, so each item of the longest is tried with the partner's two items that come nearest to that. */
static void find_exchange(exchange *best, const shard_split *split, size_t longest, size_t partner,
                          size_t *effort)
{
    int64_t gap = split->shards[longest].load - split->shards[partner].load;
    if (gap / 2 <= best->gain)
        return;
    item *above = NULL;
    item *below = split->shards[partner].first;
    for (item *out = split->shards[longest].first; out; out = out->next) {
        for (; below && below->cost > out->cost - gap / 2; below = below->next)
            above = below;
        consider(best, (exchange){.out = out, .in = above, .partner = partner}, gap);
        consider(best, (exchange){.out = out, .in = below, .partner = partner}, gap);
        ++*effort;
    }
}

/* Makes the best exchange, over and over, until there is none or MAX_EFFORT is spent. */
static void improve(shard_split *split)
{
    for (size_t effort = 0; effort < MAX_EFFORT; effort += 2 * split->count + split->total) {
        size_t longest = 0;
        for (size_t i = 0; i < split->total; i++) {
            split->shards[i].first = NULL;
            if (is_lighter(split, longest, i))
                longest = i;
        }
        for (size_t i = split->count; i--;) {
            split->items[i].next = split->shards[split->items[i].shard].first;
            split->shards[split->items[i].shard].first = &split->items[i];
        }
        exchange best = {0};
        for (size_t partner = 0; partner < split->total && effort < MAX_EFFORT; partner++)
            find_exchange(&best, split, longest, partner, &effort);
        if (!best.out)
            return;
        move(split, best.out, best.partner);
        if (best.in)
            move(split, best.in, longest);
    }
}

int wf_shard_split(wf_shard_plan *out, wf_arena *arena, const wf_value *items, const wf_value *timings,
                   size_t total, wf_error *err)
{
    if (!total || total > WF_MAX_SHARDS)
        return wf_fail(err, WF_EINVAL, "the number of shards must be from 1 to 1,000,000");
    WF_AUTO_ARENA wf_arena scratch = {0};
    size_t count = wf_value_count(items);
    size_t *heap = WF_NEW_ARRAY(&scratch, size_t, total);
    shard_split split = {.items = WF_NEW_ARRAY(&scratch, item, count),
                         .shards = WF_NEW_ARRAY(&scratch, shard, total),
                         .count = count,
                         .total = total};
    *out = (wf_shard_plan){.shards = WF_NEW_ARRAY(arena, size_t, count),
                           .seconds = WF_NEW_ARRAY(arena, double, total)};
    if (!heap || !split.items || !split.shards || !out->shards || !out->seconds)
        return wf_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        split.items[i] = (item){.name = wf_value_text(wf_value_at(items, i)), .index = i};
    out->known = set_costs(&split, timings);
    for (size_t i = 1; i < count; i++)
        if (wf_streq(split.items[i].name, split.items[i - 1].name))
            return wf_fail(err, WF_EINVAL, "the item '%s' is listed twice", split.items[i].name);
    assign_greedily(&split, heap);
    improve(&split);

    wf_hasher hasher;
    wf_hasher_start(&hasher);
    for (const item *it = split.items; it < split.items + count; it++) {
        unsigned char bytes[] = {(unsigned char)it->shard, (unsigned char)(it->shard >> 8),
                                 (unsigned char)(it->shard >> 16)};
        out->shards[it->index] = it->shard + 1;
        wf_hasher_add(&hasher, it->name, strlen(it->name) + 1);
        wf_hasher_add(&hasher, bytes, sizeof bytes);
    }
    wf_digest digest = wf_hasher_finish(&hasher);
    memcpy(out->digest, digest.hex, sizeof out->digest - 1);
    for (size_t i = 0; i < total; i++)
        out->seconds[i] = (double)split.shards[i].load / 1000;
    return WF_OK;
}
