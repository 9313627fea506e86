/* artifact.h: the files that a run's jobs hand on, by name. List them with wf_stored_archive_list. */
#pragma once

#include "cache/stored_archive.h"

/* An artifact to upload. */
typedef struct wf_upload {
    wf_glob glob; /* its settings; not yet compiled */
    const char *name;
    const char *shown_name; /* as it is stored and listed: with secrets masked */
    const char *paths;
    const char *job;
    double id;
    bool plain; /* see wf_packing */
    bool overwrite;
    bool single;          /* the paths must match one file, whose name the artifact takes */
    const char *to;       /* the object store that it is meant for, or NULL. Each has names of its own */
    const char *shown_to; /* with secrets masked */
    bool withheld;        /* it is not going to be sent there */
    const char *file;     /* set by wf_artifact_prepare: that one file, or NULL */
} wf_upload;

/* Checks an artifact's name. A `published` one must also keep clear of an object store's own names. */
WF_MUST_USE int wf_artifact_check_name(const char *name, bool published, wf_error *err);
/* Compiles the paths, and chooses and checks the name. */
WF_MUST_USE int wf_artifact_prepare(wf_upload *upload, wf_arena *arena, wf_error *err);
/* Gives the folder, beside `folder`, of the artifacts that were overwritten. A rerun needs them if it repeats
 * the job that overwrote them. */
const char *wf_replaced_artifacts(wf_arena *arena, const char *folder);
/* Links another run's artifact, as wf_stored_archive_list gives it, into `folder`. Of two with one name the
 * later counts. */
WF_MUST_USE int wf_artifact_adopt(wf_arena *arena, const char *folder, const wf_value *label, wf_error *err);
/* Gives the path of an artifact's stored archive. `to` may be NULL. */
const char *wf_artifact_path(wf_arena *arena, const char *folder, const char *name, const char *to);
/* Stores a prepared upload. Names are relative to the deepest folder that holds all the patterns' roots.
 * *label is NULL if no file matched, and then nothing is stored. */
WF_MUST_USE int wf_artifact_upload(const wf_value **label, wf_arena *arena, const char *folder,
                                   wf_upload *upload, wf_error *err);
/* Finds the label of the artifact with this name, or else of the latest so named that is meant for an object
 * store. The error lists the names that there are. */
WF_MUST_USE int wf_artifact_find(const wf_value **label, wf_arena *arena, const char *folder,
                                 const char *name, wf_error *err);
