/* published.h: artifacts in an object store, where they outlive their run. What is taken from there passes
 * through the store of downloads, whose copy stands in when the server cannot be reached. */
#pragma once

#include "cache/archive.h"
#include "cache/remote_entry.h"
#include "net/downloads.h"

/* An open object store, and the store of downloads that keeps copies from it. */
typedef struct wf_publish_target {
    wf_object_store objects;
    wf_downloads store;
} wf_publish_target;

/* Sends a stored archive, in place of any earlier artifact with this name. */
WF_MUST_USE int wf_publish_archive(wf_publish_target *target, const char *name, const char *stored_archive,
                                   wf_error *err);
/* Sends one file as it is, so that other tools can read it, in place of any earlier artifact with this name.
 * The path is in the object store's `fs`. */
WF_MUST_USE int wf_publish_file(wf_publish_target *target, const char *name, const char *path, wf_error *err);

/* Lists the artifacts' names, oldest first. */
WF_MUST_USE int wf_published_names(const wf_value **out, wf_publish_target *target, wf_error *err);
/* Downloads an artifact. Writes nothing below `into->base` until all has arrived and been checked. A name
 * that is no artifact's may be that of a file, or in a bucket that of a folder. */
WF_MUST_USE int wf_published_take(wf_publish_target *target, const char *name, const wf_unpacking *into,
                                  wf_error *err);
