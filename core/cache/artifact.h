/* artifact.h: the files that a run's jobs hand on, by name. List them with wf_parcel_list. */
#pragma once

#include "cache/parcel.h"

typedef struct wf_upload {
    wf_glob glob; /* its settings; not yet compiled */
    const char *name;
    const char *shown_name; /* as it is stored and listed: with secrets masked */
    const char *paths;
    const char *job;
    double id;
    bool plain; /* see wf_packing */
    bool overwrite;
} wf_upload;

/* Names are relative to the deepest folder that holds all the patterns' roots. *label is NULL if no file
 * matched, and then nothing is stored. */
WF_MUST_USE int wf_artifact_upload(const wf_value **label, wf_arena *arena, const char *folder,
                                   wf_upload *upload, wf_error *err);
/* The label of the artifact with this name; the error lists the names that there are. */
WF_MUST_USE int wf_artifact_find(const wf_value **label, wf_arena *arena, const char *folder,
                                 const char *name, wf_error *err);
