/* downloads.h: downloaded files by their digest, and notes on what each address last gave. Any number of
 * threads and processes may share the folder. */
#pragma once

#include "net/hashed_file.h"

/* The store of downloads, as one caller uses it. */
typedef struct wf_downloads {
    const char *folder;
    const wf_stop *stop;
    wf_message_sink messages;
    /* Takes the warning that a stored copy stands in for an unreachable server, with `messages.user`. */
    void (*warn_stale)(void *user, const char *message);
} wf_downloads;

/* Gives the store's folder, under the state's cache folder. */
const char *wf_downloads_folder(wf_arena *arena, const char *cache);

/* Opens a stored file after checking it. WF_ENOTFOUND if there is none; a damaged one is dropped, with a
 * warning. */
WF_MUST_USE int wf_downloads_open(int *out, const wf_downloads *store, const char *sha256, wf_error *err);

/* Sends a file's bytes to the sink, from sink->held on. */
typedef int (*wf_download_source)(void *user, const wf_http_sink *sink, wf_error *err);

/* A stored file, open for reading. */
typedef struct wf_download {
    int fd; /* the caller's to close */
    wf_digest digest;
} wf_download;

/* Stores what the source gives. With a `sha256` (may be NULL), a stored file is used instead, an interrupted
 * transfer is continued, and other content is WF_EDAMAGED. */
WF_MUST_USE int wf_downloads_get(wf_download *out, const wf_downloads *store, const char *sha256,
                                 wf_download_source source, void *user, wf_error *err);

/* Saves a note, an object that says what an address gave, and adds the time as `fetched`. Only a digest of
 * the `address` is stored. */
void wf_downloads_note(const wf_downloads *store, const char *address, const wf_value *note);
/* Reads the note on an address. NULL if there is none. */
const wf_value *wf_downloads_find_last(wf_arena *arena, const wf_downloads *store, const char *address);
/* Says that the copy that a note describes stands in, and how old it is. `cause` is why. */
void wf_downloads_warn_stale(const wf_downloads *store, const wf_net *net, const char *what,
                             const wf_value *note, const wf_error *cause);

/* Removes the least recently used files under the state's cache folder until `limit` bytes are left. Returns
 * the bytes freed. */
uint64_t wf_downloads_trim(const char *cache, uint64_t limit);
/* Gives the folder for the locks of object stores (object_store.h). */
const char *wf_downloads_locks(wf_arena *arena, const char *cache);
