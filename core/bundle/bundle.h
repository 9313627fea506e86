/* bundle.h: a stored run as one file, and back. */
#pragma once

#include "bundle/scrub.h"
#include "net/http.h"

typedef struct wf_bundle_options {
    const wf_store *store;
    const wf_stored_run *run;
    const wf_value *flags;   /* the run's that may go along, as words */
    const wf_value *wanted;  /* {flag, name, optional}: what a replay must be given */
    const wf_value *folders; /* OWNER/REPO[@REF] -> the folder that stands in for it */
    const wf_scrub *scrub;
    const wf_value *environment;
    bool images, history, untracked;
    wf_message_sink messages;
} wf_bundle_options;

WF_MUST_USE int wf_bundle_write(const wf_value **manifest, wf_arena *arena, const wf_bundle_options *options,
                                const char *path, wf_error *err);

/* A bundle on its way into the store. */
typedef struct wf_bundle_reader {
    const wf_store *store;
    const wf_value *manifest;
    const char *source, *draft; /* private */
} wf_bundle_reader;

/* Unpacks and checks it. Follow with wf_bundle_close, also after a failure. */
WF_MUST_USE int wf_bundle_open(wf_bundle_reader *out, wf_arena *arena, const wf_store *store,
                               const char *path, wf_error *err);
/* Stores it as a run of `root`, with these flags instead of its own. */
WF_MUST_USE int wf_bundle_store(uint64_t *id, wf_arena *arena, wf_bundle_reader *reader, const char *root,
                                const wf_value *flags, wf_error *err);
/* Leaves nothing of one that was not stored. */
void wf_bundle_close(wf_bundle_reader *reader);

#define WF_BUNDLE_ABOUT "workflow name file event ref commit dirty only_jobs only_matrix"
