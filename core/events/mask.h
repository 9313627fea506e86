/* mask.h: hides secrets, in the encodings that GitHub hides too. Any thread may use a masker. */
#pragma once

#include "base/value.h"

typedef struct wf_masker wf_masker;

/* Makes a masker that starts with all that `parent` (may be NULL) hides; the parent must not change any more.
 * Gives NULL when out of memory. */
wf_masker *wf_masker_new(const wf_masker *parent);
/* Adds a secret. Each of its lines is hidden by itself. */
WF_MUST_USE int wf_masker_add(wf_masker *masker, wf_span secret, wf_error *err);
/* Adds a secret without those of its lines that are mere punctuation, such as the braces of JSON. That is
 * how it is hidden outside the jobs that get it. */
WF_MUST_USE int wf_masker_add_text(wf_masker *masker, wf_span secret, wf_error *err);
/* Adds a secret that a step has come by, which nobody could give again. wf_masker_save covers it. */
WF_MUST_USE int wf_masker_add_found(wf_masker *masker, wf_span secret, wf_error *err);
/* Gives digests of the found secrets, which can be stored; NULL if there are too many to search for. */
const wf_value *wf_masker_save(wf_masker *masker, wf_arena *arena);
/* Hides again what wf_masker_save gave. Call it before anything is found. */
WF_MUST_USE int wf_masker_restore(wf_masker *masker, const wf_value *saved, wf_error *err);
void wf_masker_free(wf_masker *masker);

/* Gives `text` with each run of secrets, overlapping or not, as one "***". The result is `text` itself or
 * lives in `scratch`. */
wf_span wf_mask(wf_masker *masker, wf_buf *scratch, wf_span text);
/* Masks one piece of a longer text, as wf_mask does a whole one. Unless this is the `last` piece, an end that
 * could start a secret is held back: *text keeps it, to be passed again with what follows. *covered starts as
 * 0 and carries a mask from one piece to the next. */
wf_span wf_mask_piece(wf_masker *masker, wf_buf *scratch, wf_span *text, size_t *covered, bool last);
/* Masks, in text that is masked already, the secrets that escapes or control characters interrupt, as in
 * `grep --color` or UTF-16. The console and the report drop those, and so would show the secret whole. A line
 * with such a secret loses them here. The result is `text` itself or replaces the content of `scratch`, in
 * which `text` may live. */
wf_span wf_mask_across_controls(wf_masker *masker, wf_buf *scratch, wf_span text);
/* Measures how much of an unfinished line can go to wf_mask_across_controls by itself. The rest could start a
 * secret, and waits for what follows. It lies within the last `most_waiting` bytes, or starts with the
 * character that those cut. */
size_t wf_mask_safe_length(wf_masker *masker, wf_span text, size_t most_waiting);
/* Gives a deep copy of a value, with every string masked. */
const wf_value *wf_mask_value(wf_masker *masker, wf_arena *arena, const wf_value *value);
bool wf_holds_secret(wf_masker *masker, wf_span text);
/* Tells whether the text holds a secret that was added to this masker itself, and not only to its parent. */
bool wf_holds_own_secret(wf_masker *masker, wf_span text);
