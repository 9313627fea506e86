/* packages.h: the files that apt has downloaded in a repository's jobs.
 *
 * A store has content under its SHA-256, and records. A record is named like apt's own copy of an index, and
 * says what its server last answered: a SHA-256, or "absent".
 *
 *   packages/HASH/sha256/HEX
 *   packages/HASH/records/GROUP/NAME
 *
 * A file's time is that of its last use. */
#pragma once

#include "base/file.h"

/* Gives the store of an owner, which any text can name. It may not exist yet. */
const char *wf_packages_store(wf_arena *arena, const char *parent, const char *owner);
/* Gives a store's folder of content. */
const char *wf_packages_content(wf_arena *arena, const char *store);
/* Gives a store's folder for one group of records, which any text can name. */
const char *wf_packages_records(wf_arena *arena, const char *store, const char *group);
/* Stores what the file `from` holds. Fails with WF_EDAMAGED unless `hex` is its SHA-256. */
WF_MUST_USE int wf_packages_add(const char *store, const char *hex, int from, wf_error *err);
/* Notes that some content was used, if the store has it. */
void wf_packages_touch(const char *store, const char *hex);
/* Writes a record. Fails with WF_EDAMAGED unless the answer is "absent" or names stored content. */
WF_MUST_USE int wf_packages_record(const char *store, const char *group, const char *name, const char *answer,
                                   wf_error *err);
/* Removes stored files until the rest fit in `limit` bytes, and returns the bytes freed. */
uint64_t wf_packages_trim(const char *parent, uint64_t limit);
