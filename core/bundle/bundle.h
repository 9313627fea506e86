/* bundle.h: core/bundle turns a stored run into one file that runs on another machine, and back.
 * docs/repro.md gives the rules and the format.
 *
 *   values.h          which options and values a bundle carries, and which it withholds
 *   scrub.h           replaces withheld values by *** in logs, events and the payload
 *   leaks.h           searches for them in the files that cannot be changed
 *   export.c          writes a bundle: its manifest, and the order of its parts
 *   export_source.c   packs the source, other repositories and untracked files
 *   export_base.c     packs the base, with the changed lines
 *   export_results.c  packs the journal, logs, timings, artifacts and images
 *   file.h            the archive and its digests
 *   import.c          checks a bundle, and takes its parts in
 *   import_run.h      stores a run from elsewhere, also for `wfrun repro`
 *
 * Terms:
 *   manifest  bundle.json, the first file of a bundle, which describes the rest
 *   withheld  said of a value that came from the environment or a file, which the bundle leaves out
 *   wanted    said of a withheld value or a secret that a replay must be given
 *   carried   said of an option, a repository or an image that is in the bundle
 *   draft     the folder that has a bundle's files, before packing or after unpacking */
#pragma once

#include "bundle/scrub.h"
#include "net/http.h"

/* What goes into a bundle. wf_bundle_find_values gives `flags`, `wanted`, `folders` and `scrub`. */
typedef struct wf_bundle_options {
    const wf_store *store;
    const wf_stored_run *run;
    const wf_value *flags;   /* the run's that may go along, as words */
    const wf_value *wanted;  /* {flag, name, optional}: what a replay must be given */
    const wf_value *folders; /* OWNER/REPO[@REF] -> the folder that stands in for it */
    const wf_scrub *scrub;
    const wf_value *environment;
    bool images, history, untracked; /* the flags of these names */
    wf_message_sink messages;
} wf_bundle_options;

/* Writes a run's bundle to `path`, and gives its manifest. Writes nothing if it would hold a
 * withheld value. */
WF_MUST_USE int wf_bundle_write(const wf_value **manifest, wf_arena *arena, const wf_bundle_options *options,
                                const char *path, wf_error *err);

/* A bundle on its way into the store. */
typedef struct wf_bundle_reader {
    const wf_store *store;
    const wf_value *manifest;
    const char *source, *draft; /* private */
} wf_bundle_reader;

/* Unpacks and checks a bundle. Follow with wf_bundle_close, also after a failure. */
WF_MUST_USE int wf_bundle_open(wf_bundle_reader *out, wf_arena *arena, const wf_store *store,
                               const char *path, wf_error *err);
/* Stores an open bundle as a run of `root`, with these flags instead of its own. */
WF_MUST_USE int wf_bundle_store(uint64_t *id, wf_arena *arena, wf_bundle_reader *reader, const char *root,
                                const wf_value *flags, wf_error *err);
/* Removes what was unpacked, but for the parts that a stored run needs. */
void wf_bundle_close(wf_bundle_reader *reader);

/* The keys that go from a run's record into the manifest, and from there into the imported run's record. */
#define WF_BUNDLE_ABOUT "workflow name file event ref commit dirty only_jobs only_matrix workflows range"
