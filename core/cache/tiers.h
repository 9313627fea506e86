/* tiers.h: the caches behind the local one. Whatever goes wrong with a tier is a warning, after which the run
 * leaves that tier alone; so these fail only when they are stopped. */
#pragma once

#include "cache/remote_entry.h"

enum { WF_MOST_TIERS = 16 };

/* The tiers of a run. */
typedef struct wf_tiers {
    const wf_value *list;  /* of {url, read-only, timeout-seconds, token-env, profile}; may be NULL */
    atomic_uint *failures; /* the run's, starting at 0: two bits for each tier */
    const wf_net *net;
    wf_message_sink messages;
    const char *locks; /* see wf_object_store */
    bool may_write;
    const char *layout; /* the job's; see cache.h */
} wf_tiers;

static inline bool wf_fits_layout(const wf_value *label, const char *layout)
{
    return !wf_find(label, "layout") || wf_streq(wf_text_at(label, "layout"), layout);
}

/* The tiers' folders for one repository, scope and version. One thread at a time. */
typedef struct wf_open_tiers {
    const wf_tiers *config;
    wf_arena *arena;
    size_t count;
    wf_object_store stores[WF_MOST_TIERS];
    wf_value *unusable; /* the entries that could not be had */
} wf_open_tiers;

/* Opens the tiers without any I/O. `repository` tells repositories apart on every machine; `folder` is a
 * plain name. */
void wf_tiers_open(wf_open_tiers *tiers, wf_arena *arena, const wf_tiers *config, const wf_stop *stop,
                   const char *repository, const char *folder);
void wf_tiers_close(wf_open_tiers *tiers);

/* Finds the first tier's entry with this very key. Gives its label with `tier`, the tier's index; or NULL. */
WF_MUST_USE int wf_tiers_find(const wf_value **out, wf_open_tiers *tiers, const char *key, wf_error *err);
/* Finds the newest entry of all tiers whose key starts with `prefix`. Gives its label with `tier`, the tier's
 * index; or NULL. */
WF_MUST_USE int wf_tiers_find_newest(const wf_value **out, wf_open_tiers *tiers, const char *prefix,
                                     wf_error *err);
/* Makes the stored archive `path` from a label's entry, and hands that on to the tiers before its own. Gives
 * WF_ENOTFOUND, after a warning, if it cannot; the entry is then not found again. */
WF_MUST_USE int wf_tiers_download(wf_open_tiers *tiers, const wf_value *label, const char *path,
                                  wf_error *err);

/* Whether any tier would take an entry. */
bool wf_tiers_are_writable(const wf_open_tiers *tiers);
/* Copies a stored archive to those of the first `count` tiers that lack it. */
WF_MUST_USE int wf_tiers_share(wf_open_tiers *tiers, size_t count, const char *path, wf_error *err);
