/* published.h: artifacts in a depot, where they outlive their run. What is taken from there passes through
 * the store of downloads, whose copy stands in when the server is away. */
#pragma once

#include "cache/archive.h"
#include "cache/remote_entry.h"
#include "net/downloads.h"

typedef struct wf_publish_target {
    wf_object_store objects;
    wf_downloads store;
} wf_publish_target;

/* Sends a parcel's archive, in place of any earlier artifact with this name. */
WF_MUST_USE int wf_publish_archive(wf_publish_target *target, const char *name, const char *stored_archive,
                                   wf_error *err);
/* The same for one file as it is, which other tools can then read. The path is in the depot's `fs`. */
WF_MUST_USE int wf_publish_file(wf_publish_target *target, const char *name, const char *path, wf_error *err);

/* The artifacts' names, oldest first. */
WF_MUST_USE int wf_published_names(const wf_value **out, wf_publish_target *target, wf_error *err);
/* Writes nothing below `into->base` until all has arrived and been checked. A name that is no artifact's may
 * be that of a file, or in a bucket that of a folder. */
WF_MUST_USE int wf_published_take(wf_publish_target *target, const char *name, const wf_unpacking *into,
                                  wf_error *err);
