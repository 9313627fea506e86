#include "history/name_index.h"

#include <endian.h>
#include <stdlib.h>

enum { WORD = sizeof(uint64_t), FEWEST_SLOTS = 16 };

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ le64toh(word)) * UINT64_C(0x9E3779B97F4A7C15);
    hash = (hash ^ hash >> 32) * UINT64_C(0xD6E8FEB86659FD93);
    return hash ^ hash >> 32;
}

uint64_t wf_name_hash(wf_span name)
{
    uint64_t hash = mix(name.len, 0);
    uint64_t word = 0;
    if (name.len < WORD) {
        memcpy(&word, name.ptr, name.len);
        return mix(hash, word);
    }
    for (size_t at = 0; at + WORD < name.len; at += WORD) {
        memcpy(&word, name.ptr + at, WORD);
        hash = mix(hash, word);
    }
    memcpy(&word, name.ptr + name.len - WORD, WORD); /* it may overlap the one before */
    return mix(hash, word);
}

uint64_t wf_name_hash_at(wf_span bytes, size_t number)
{
    uint64_t hash;
    memcpy(&hash, bytes.ptr + number * WORD, WORD);
    return le64toh(hash);
}

static uint64_t hash_of(const wf_name_index *index, size_t number)
{
    return wf_name_hash_at((wf_span){index->hashes.ptr, index->hashes.len}, number);
}

/* Gives the slot that has the hash, or else the free one where it belongs. */
static uint32_t *slot_of(const wf_name_index *index, uint64_t hash)
{
    size_t mask = index->slot_count - 1;
    size_t at = hash & mask;
    while (index->slots[at] && hash_of(index, index->slots[at] - 1) != hash)
        at = (at + 1) & mask;
    return &index->slots[at];
}

/* Makes the slots again, with room for one more name. At most two thirds of them are ever in use. */
static void make_slots(wf_name_index *index)
{
    size_t slot_count = FEWEST_SLOTS;
    while (2 * slot_count <= 3 * index->count)
        slot_count *= 2;
    free(index->slots);
    index->slots = calloc(slot_count, sizeof *index->slots);
    index->slot_count = slot_count;
    if (!index->slots) {
        index->hashes.failed = true;
        return;
    }
    for (size_t number = 0; number < index->count; number++)
        *slot_of(index, hash_of(index, number)) = (uint32_t)number + 1;
}

void wf_name_index_load(wf_name_index *index, wf_span hashes)
{
    wf_buf_add(&index->hashes, hashes.ptr, hashes.len / WORD * WORD);
    index->count = index->hashes.len / WORD;
    make_slots(index);
}

size_t wf_name_index_find(const wf_name_index *index, uint64_t hash)
{
    if (!index->slots)
        return WF_NO_NAME;
    return (size_t)*slot_of(index, hash) - 1;
}

size_t wf_name_index_add(wf_name_index *index, uint64_t hash)
{
    if (2 * index->slot_count <= 3 * index->count)
        make_slots(index);
    if (!index->slots)
        return WF_NO_NAME;
    uint32_t *slot = slot_of(index, hash);
    if (*slot)
        return *slot - 1;
    uint64_t stored = htole64(hash);
    wf_buf_add(&index->hashes, &stored, WORD);
    if (index->hashes.failed)
        return WF_NO_NAME;
    *slot = (uint32_t)index->count + 1;
    return index->count++;
}

void wf_name_index_free(wf_name_index *index)
{
    wf_buf_free(&index->hashes);
    free(index->slots);
    *index = (wf_name_index){0};
}
