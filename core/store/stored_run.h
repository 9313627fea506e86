/* stored_run.h: a stored run, as something to repeat. It never changes once read. */
#pragma once

#include "store/store.h"

/* In the folder of a run that came from a bundle or from GitHub, and of its reruns. See docs/repro.md. */
#define WF_IMPORTED "imported.json"

typedef struct wf_stored_run {
    uint64_t id;
    const char *folder;
    const wf_value *record; /* its run.json */
    /* Its job.start and job.end events merged, by job number, each with the `events` that go along when the
     * job is reused. `known_tests` lists those that failed, were flaky or were named by --test. */
    const wf_value *cells;
    const wf_value *remotes;  /* its "remote" events */
    const wf_value *notices;  /* its "notice" events */
    const wf_value *imported; /* its WF_IMPORTED, or NULL */
} wf_stored_run;

/* Reads a run's record and journal. Refuses a run that is still going on, or that was skipped. */
WF_MUST_USE int wf_stored_run_read(wf_stored_run *out, wf_arena *arena, const wf_store *store, uint64_t id,
                                   wf_error *err);
/* Gives the path of the file with the names of all the tests of a run's job, each ended by a NUL. It only
 * saves `rerun --test` a search, and may be missing. */
const char *wf_test_names_path(wf_arena *arena, const char *folder, int job);
/* Links the asset that one of a run's events has stored, if it has, into the folder of another run. */
WF_MUST_USE int wf_stored_run_link_asset(const wf_stored_run *run, const wf_value *event, const char *to,
                                         wf_error *err);
