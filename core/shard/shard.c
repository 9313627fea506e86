/* Longest first onto the lightest shard, and then exchanges that shorten the longest one. Costs are whole
 * milliseconds and effort is counted in steps, so every machine finds the same split. */
#include "shard/shard.h"

#include "base/digest.h"

#include <math.h>
#include <stdlib.h>

enum { EFFORT = 20000000 };

typedef struct item {
    const char *name;
    size_t index, shard;
    int64_t cost;
    struct item *next; /* in its shard, by falling cost */
} item;

typedef struct shard {
    int64_t load;
    item *first;
} shard;

typedef struct packing {
    item *items;
    shard *shards;
    size_t count, total;
} packing;

static int by_name(const void *a, const void *b)
{
    return strcmp(((const item *)a)->name, ((const item *)b)->name);
}

static int by_cost(const void *a, const void *b)
{
    int64_t first = ((const item *)a)->cost, second = ((const item *)b)->cost;
    return first > second ? -1 : first < second ? 1 : by_name(a, b);
}

/* Leaves the items by falling cost, and returns how many have a timing. */
static size_t weigh(packing *p, const wf_value *timings)
{
    size_t known = 0;
    for (item *it = p->items; it < p->items + p->count; it++) {
        const wf_value *seconds = wf_value_get(timings, it->name);
        it->cost = seconds ? WF_MAX(llround(seconds->number * 1000), 1) : 0;
        known += seconds != NULL;
    }
    qsort(p->items, p->count, sizeof *p->items, by_cost);
    for (size_t i = known; i < p->count; i++)
        p->items[i].cost = known ? p->items[known / 2].cost : 1;
    if (known < p->count)
        qsort(p->items, p->count, sizeof *p->items, by_cost);
    return known;
}

static bool is_lighter(const packing *p, size_t a, size_t b)
{
    return p->shards[a].load != p->shards[b].load ? p->shards[a].load < p->shards[b].load : a < b;
}

static void deal(packing *p, size_t *heap)
{
    for (size_t i = 0; i < p->total; i++)
        heap[i] = i;
    for (item *it = p->items; it < p->items + p->count; it++) {
        size_t at = 0;
        it->shard = heap[0];
        p->shards[it->shard].load += it->cost;
        for (size_t child; (child = 2 * at + 1) < p->total; at = child) {
            child += child + 1 < p->total && is_lighter(p, heap[child + 1], heap[child]);
            if (!is_lighter(p, heap[child], it->shard))
                break;
            heap[at] = heap[child];
        }
        heap[at] = it->shard;
    }
}

static void move(packing *p, item *it, size_t to)
{
    p->shards[it->shard].load -= it->cost;
    p->shards[to].load += it->cost;
    it->shard = to;
}

typedef struct exchange {
    item *out, *in; /* of the longest shard; `in` may be NULL */
    size_t partner;
    int64_t gain;
} exchange;

static void consider(exchange *best, exchange offer, int64_t gap)
{
    int64_t shifted = offer.out->cost - (offer.in ? offer.in->cost : 0);
    offer.gain = WF_MIN(shifted, gap - shifted);
    *best = offer.gain > best->gain ? offer : *best;
}

/* The best exchange shifts half the gap, so each item is tried with the two nearest to that. */
static void search(exchange *best, const packing *p, size_t longest, size_t partner, size_t *effort)
{
    int64_t gap = p->shards[longest].load - p->shards[partner].load;
    item *above = NULL, *below = p->shards[partner].first;
    for (item *out = gap / 2 > best->gain ? p->shards[longest].first : NULL; out;
         out = out->next, ++*effort) {
        for (; below && below->cost > out->cost - gap / 2; below = below->next)
            above = below;
        consider(best, (exchange){out, above, partner}, gap);
        consider(best, (exchange){out, below, partner}, gap);
    }
}

static void improve(packing *p)
{
    for (size_t effort = 0; effort < EFFORT; effort += 2 * p->count + p->total) {
        size_t longest = 0;
        for (size_t i = 0; i < p->total; i++) {
            p->shards[i].first = NULL;
            longest = is_lighter(p, longest, i) ? i : longest;
        }
        for (size_t i = p->count; i--;) {
            p->items[i].next = p->shards[p->items[i].shard].first;
            p->shards[p->items[i].shard].first = &p->items[i];
        }
        exchange best = {0};
        for (size_t partner = 0; partner < p->total && effort < EFFORT; partner++)
            search(&best, p, longest, partner, &effort);
        if (!best.out)
            return;
        move(p, best.out, best.partner);
        if (best.in)
            move(p, best.in, longest);
    }
}

int wf_shard_split(wf_shard_plan *out, wf_arena *arena, const wf_value *items, const wf_value *timings,
                   size_t total, wf_error *err)
{
    if (!total || total > WF_MAX_SHARDS)
        return wf_fail(err, WF_EINVAL, "the number of shards must be from 1 to 1,000,000");
    WF_AUTO_ARENA wf_arena scratch = {0};
    size_t count = wf_value_count(items), *heap = WF_NEW_ARRAY(&scratch, size_t, total);
    packing p = {WF_NEW_ARRAY(&scratch, item, count), WF_NEW_ARRAY(&scratch, shard, total), count, total};
    *out = (wf_shard_plan){WF_NEW_ARRAY(arena, size_t, count), WF_NEW_ARRAY(arena, double, total)};
    if (!heap || !p.items || !p.shards || !out->shards || !out->seconds)
        return wf_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        p.items[i] = (item){wf_value_text(wf_value_at(items, i)), i};
    out->known = weigh(&p, timings);
    for (size_t i = 1; i < count; i++)
        if (wf_streq(p.items[i].name, p.items[i - 1].name))
            return wf_fail(err, WF_EINVAL, "the item '%s' is listed twice", p.items[i].name);
    deal(&p, heap);
    improve(&p);

    wf_hasher hasher;
    wf_hasher_start(&hasher);
    for (const item *it = p.items; it < p.items + count; it++) {
        unsigned char bytes[] = {(unsigned char)it->shard, (unsigned char)(it->shard >> 8),
                                 (unsigned char)(it->shard >> 16)};
        out->shards[it->index] = it->shard + 1;
        wf_hasher_add(&hasher, it->name, strlen(it->name) + 1);
        wf_hasher_add(&hasher, bytes, sizeof bytes);
    }
    wf_digest digest = wf_hasher_finish(&hasher);
    memcpy(out->digest, digest.hex, sizeof out->digest - 1);
    for (size_t i = 0; i < total; i++)
        out->seconds[i] = (double)p.shards[i].load / 1000;
    return WF_OK;
}
