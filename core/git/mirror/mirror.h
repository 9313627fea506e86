/* mirror.h: other repositories, through mirrors that all runs share. Any thread, and any number of processes.
 *
 *   mirror.c      one run's view of the mirrors, and the choice between the server and a stored copy
 *   listing.c     asks a server for its refs, and finds what a name means among them
 *   update.c      fetches into a mirror, and replaces a damaged one
 *   readers.c     who may read a restricted mirror
 *   lfs_fetch.c   fetches objects of Git LFS
 *   object_fetch.c  fetches what a partial clone lacks
 *   store.c       the mirrors on disk: names, locks, records and trimming
 *   command.c     runs the git program, and alone reads what that says
 *   restricted.c  what git keeps of the user's variables and settings under a restricted login
 *
 * A mirror is a bare repository with what has been fetched from one URL. A listing is
 * {head, refs: {name: {id, checked}}}. The server gives one. A mirror's record is one too, of the refs whose
 * objects it has. A run holds a mirror to keep it from being collected.
 *
 * A restricted login (command.h) has a mirror of its own, the restricted one, into which nothing is ever
 * fetched with the user's credentials.
 *
 * A commit in a mirror is described as a snapshot is (git/snapshot.h), with `objects`, `commit`, `tree`,
 * `ref`, `origin` and `shallow`, and also:
 *   mirror      the mirror's folder
 *   refs        the remote's refs that came with it: name -> object
 *   checked     when the server last confirmed the ref, if it was not asked now
 *   cause       why it could not be asked, unless that is --offline */
#pragma once

#include "git/address.h"
#include "git/mirror/command.h"
#include "git/ref_name.h"

/* One run's view: it asks each server for its refs once, so that a ref means one commit throughout. */
typedef struct wf_mirrors {
    const char *store;
    const char *root; /* the user's repository, or NULL */
    wf_net net;

    /* Private. */
    pthread_mutex_t lock;
    wf_arena arena;
    wf_value *listings;      /* folder -> listing */
    wf_value *holds;         /* folder -> the descriptor of its lock */
    wf_value *stalled_hosts; /* host -> the error's message */
} wf_mirrors;

/* Starts a run's view of the mirrors in the folder `store`. */
void wf_mirrors_init(wf_mirrors *mirrors, const char *store, const char *root, wf_net net);
void wf_mirrors_free(wf_mirrors *mirrors);
/* Keeps a mirror from being collected until wf_mirrors_free. */
void wf_mirrors_hold(wf_mirrors *mirrors, const char *folder);

/* How much of a repository is needed. */
typedef enum wf_git_extent {
    WF_GIT_TIP,       /* the commit's files */
    WF_GIT_HISTORY,   /* and its ancestors */
    WF_GIT_EVERYTHING /* and all branches and tags */
} wf_git_extent;

/* What to get from a mirror. */
typedef struct wf_mirror_options {
    wf_git_address address;
    wf_git_login login;
    const char *ref; /* a branch, tag, full ref or commit; NULL for the default branch */
    wf_git_extent extent;
    bool tags_first; /* if a branch and a tag have the name */
    bool is_own;     /* a remote of the user's repository, whose settings and objects then help */
    bool *lacks_ref; /* is set if the server has answered, and has no such ref; may be NULL */
    wf_message_sink messages;
    const wf_stop *stop;
} wf_mirror_options;

/* Brings the mirror up to date, or else answers from what it holds. WF_EUNREACHABLE if neither is possible,
 * and WF_ENOTFOUND if the server refuses or has no such ref. */
WF_MUST_USE int wf_mirror_get(const wf_value **out, wf_arena *arena, wf_mirrors *mirrors,
                              const wf_mirror_options *options, wf_error *err);
/* Gets the listed objects into the mirror, whose folder it gives. `endpoint` (may be NULL) is the
 * repository's own choice of a server. */
WF_MUST_USE int wf_lfs_get(const char **out, wf_arena *arena, wf_mirrors *mirrors,
                           const wf_mirror_options *options, const wf_value *objects, const char *endpoint,
                           wf_error *err);
/* Fetches the objects in `ids`, which has one to a line, straight into the object folder `objects`. */
WF_MUST_USE int wf_mirror_fetch_objects(wf_arena *arena, const wf_mirrors *mirrors,
                                        const wf_mirror_options *options, const char *ids,
                                        const char *objects, wf_error *err);
/* Checks a mirror after reading it has failed. If it is damaged, sets it aside with a warning and returns
 * true. */
bool wf_mirror_discard_if_damaged(wf_mirrors *mirrors, const char *folder, const wf_message_sink *messages,
                                  const wf_stop *stop);
/* Gives the settings with which git runs in the mirror that `options` names. */
wf_git_call wf_mirror_call(wf_arena *arena, const wf_mirrors *mirrors, const wf_mirror_options *options);
