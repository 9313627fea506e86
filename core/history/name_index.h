/* name_index.h: numbers the names of tests, from 0. It knows each by a hash of 64 bits, so that a run can
 * number its tests without reading the names that are stored. */
#pragma once

#include "base/text.h"

#define WF_NO_NAME SIZE_MAX

/* A zeroed index is empty. Running out of memory is sticky, in `hashes`. */
typedef struct wf_name_index {
    wf_buf hashes;   /* by number, little-endian: the form that is stored */
    uint32_t *slots; /* a number plus 1, or 0 */
    size_t count, slot_count;
} wf_name_index;

#define WF_AUTO_NAME_INDEX __attribute__((cleanup(wf_name_index_free)))

/* The hashes are stored, so this function must not change. */
uint64_t wf_name_hash(wf_span name);
/* Reads one of the hashes that are stored in `bytes`. */
uint64_t wf_name_hash_at(wf_span bytes, size_t number);

/* Fills an empty index with stored hashes. */
void wf_name_index_load(wf_name_index *index, wf_span hashes);
/* Gives a hash's number, or WF_NO_NAME. */
size_t wf_name_index_find(const wf_name_index *index, uint64_t hash);
/* Gives a hash's number, which is the next one if it is new. Gives WF_NO_NAME when out of memory. */
size_t wf_name_index_add(wf_name_index *index, uint64_t hash);
void wf_name_index_free(wf_name_index *index);
