/* internal.h: what the files that write a bundle share. */
#pragma once

#include "bundle/bundle.h"
#include "bundle/leaks.h"

/* A bundle that is being written. */
typedef struct wf_bundle_writer {
    const wf_bundle_options *options;
    wf_arena *arena;
    const char *scratch;  /* a folder that is removed afterwards */
    const char *draft;    /* inside that */
    const char *workflow; /* its absolute path */
    size_t packs;         /* of git objects, so far */
    bool history;         /* the next pack has its commit's ancestors */
    wf_leaks leaks;
    wf_value *untracked, *left_out; /* the paths of the untracked files that it packs, and that it does not */
    wf_error *err;
} wf_bundle_writer;

/* export.c */

/* Gives the path of a file in the draft, and makes the folders above it. */
WF_MUST_USE int wf_export_path(const char **path, wf_bundle_writer *writer, const char *name);
/* Links a file or folder of the run into the draft, if the run has it. */
WF_MUST_USE int wf_export_link(wf_bundle_writer *writer, const char *name);
/* Searches a text for withheld values. `place` says in a message where it is. */
void wf_export_search(wf_bundle_writer *writer, const char *place, const char *text);

/* export_source.c */

/* Packs the run's snapshot, and gives the manifest's description of it. */
WF_MUST_USE int wf_export_source(wf_value **out, wf_bundle_writer *writer);
/* Packs the other repositories that the run used, and the folders that stood in for some, and lists them. */
WF_MUST_USE int wf_export_repositories(wf_value *repositories, wf_bundle_writer *writer);
/* Adds what the workflow read from outside the snapshot, at or below an absolute path. "" is the root. */
WF_MUST_USE int wf_export_outside_files(wf_bundle_writer *writer, const char *path);

/* export_base.c */

/* Adds the run's base to the manifest. Call it after wf_export_source. */
WF_MUST_USE int wf_export_base(wf_value *manifest, wf_bundle_writer *writer);

/* export_results.c */

/* Packs the images if that was asked for. `images` gets each name that the run used, and whether the bundle
 * has it. */
WF_MUST_USE int wf_export_images(wf_value *images, wf_bundle_writer *writer);
/* Adds the artifacts in one of the run's folders, and lists them. */
WF_MUST_USE int wf_export_artifacts(wf_value *listed, wf_bundle_writer *writer, const char *part);
/* Adds the logs, the timings, the assets, the files from outside the snapshot and the journal. */
WF_MUST_USE int wf_export_run_files(wf_bundle_writer *writer);
