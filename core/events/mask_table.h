/* mask_table.h: finds any of many texts, called patterns, in one pass. The caller does the locking.
 *
 * A pattern also matches where only its start stands before WF_CUT. */
#pragma once

#include "events/mask_digests.h"

typedef struct wf_mask_table wf_mask_table;

/* Makes a table that starts with the patterns of `parent` (may be NULL), and shares them. Gives NULL when out
 * of memory. */
wf_mask_table *wf_mask_table_new(wf_arena *arena, const wf_mask_table *parent);
/* Adds a copy of `text`. Returns false if that is empty, has a newline or was added to this table before, or
 * when out of memory. */
bool wf_mask_table_add(wf_mask_table *table, wf_arena *arena, wf_span text);
/* Has the table also find the texts that these digests stand for. */
void wf_mask_table_set_digests(wf_mask_table *table, const wf_mask_digests *digests);
const wf_mask_digests *wf_mask_table_digests(const wf_mask_table *table);
/* Gives the length of the longest text that the table finds, or 0 if it is empty. */
size_t wf_mask_table_longest(const wf_mask_table *table);
/* Tells whether `text` holds a pattern that is not the parent's, or one that the digests stand for. */
bool wf_mask_table_holds_own(const wf_mask_table *table, wf_span text);

/* A search of one text, for the patterns that start before `limit`. */
typedef struct wf_mask_search {
    const wf_mask_table *table;
    wf_span text;
    size_t limit;
    size_t from; /* where it goes on */
    size_t cut;  /* where the next WF_CUT is, or the text's length */
} wf_mask_search;

/* Starts a search with a table that is not empty. */
wf_mask_search wf_mask_search_start(const wf_mask_table *table, wf_span text, size_t limit);
/* Finds the next place where a pattern starts, and the length of the longest there. Matches may overlap. */
bool wf_mask_search_next(wf_mask_search *search, size_t *at, size_t *length);
