/* mask_digests.h: finds texts by their salted SHA-256 digests, so that a mask can be stored without its
 * secret.
 *
 * An entry has a text's length, its digest and ten bits of a hash of its start, so that most places in a log
 * need no digest. A secret that is short or easy to guess can be found from its entry by trying. */
#pragma once

#include "base/value.h"

typedef struct wf_mask_digests wf_mask_digests;

/* Makes a set from what wf_mask_digests_save gave; or, with a NULL `saved`, an empty one with a new salt. */
WF_MUST_USE int wf_mask_digests_load(wf_mask_digests **out, wf_arena *arena, const wf_value *saved,
                                     wf_error *err);
/* Gives the set's entries and those for `texts`, a list; or NULL if that is more than can be searched for. */
const wf_value *wf_mask_digests_save(const wf_mask_digests *digests, wf_arena *arena, const wf_value *texts);
/* Gives the length of the longest text of the set that `text` starts with, or 0. */
size_t wf_mask_digests_match(const wf_mask_digests *digests, wf_span text);
size_t wf_mask_digests_longest(const wf_mask_digests *digests);
