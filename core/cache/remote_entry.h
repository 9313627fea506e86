/* remote_entry.h: labelled objects in an object store. The label is written last and names its content by
 * digest, so a reader gets a whole entry or none. Tiers and published artifacts are kept like this. */
#pragma once

#include "net/hashed_file.h"
#include "net/object_store.h"

#define WF_LABEL_SUFFIX ".wfrun.json"

/* Reads an entry's label. WF_ENOTFOUND if there is no such entry, WF_EDAMAGED if its label is not valid. */
WF_MUST_USE int wf_remote_entry_label(const wf_value **out, wf_object_store *objects, const char *stem,
                                      wf_error *err);
/* Gives the name of an entry's content: an archive, or with the label's `file` set, the stem itself. */
const char *wf_remote_entry_content(wf_arena *arena, const char *stem, const wf_value *label);
/* Lists the stems that start with `prefix`, newest first. */
WF_MUST_USE int wf_remote_entry_list(const wf_value **out, wf_object_store *objects, const char *prefix,
                                     wf_error *err);

/* An entry to write. */
typedef struct wf_remote_entry {
    const char *stem;
    const wf_value *label; /* with the content's `sha256` */
    int fd;                /* the content */
    bool replace;          /* without it, an entry that another writer has just made gives WF_EEXISTS */
    const char *progress;  /* starts the lines about progress */
} wf_remote_entry;

/* Writes the content and then the label, and removes content that no label names any more. */
WF_MUST_USE int wf_remote_entry_put(wf_object_store *objects, const wf_remote_entry *entry, wf_error *err);
/* Removes an entry to make way for another, as far as the object store allows. */
void wf_remote_entry_drop(wf_object_store *objects, const char *stem, const wf_value *label);
