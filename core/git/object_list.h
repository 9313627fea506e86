/* object_list.h: lists the git objects that some commits, tags or trees reach. */
#pragma once

#include "base/stop.h"
#include "git/libgit2.h"
#include "git/promisor.h"

/* An object, with its type if whatever leads to it has said that, and otherwise GIT_OBJECT_ANY. */
typedef struct wf_listed_object {
    git_oid id;
    git_object_t type;
} wf_listed_object;

/* Objects in the order in which they were added, each once. Running out of memory is sticky. */
typedef struct wf_object_list {
    wf_listed_object *items;
    size_t count;
    bool failed;

    /* Private. */
    uint32_t *slots; /* a hash table of positions, from 1 */
    size_t slot_count;
} wf_object_list;

void wf_object_list_free(wf_object_list *list);
#define WF_AUTO_OBJECT_LIST __attribute__((cleanup(wf_object_list_free)))

/* Adds an object, unless the list has it. */
void wf_object_list_add(wf_object_list *list, const git_oid *id, git_object_t type);
/* Adds the objects whose ids start the lines of `text`. */
void wf_object_list_add_lines(wf_object_list *list, const char *text);
/* Gives an object's position, counted from 1; or 0 if the list lacks it. */
size_t wf_object_list_find(const wf_object_list *list, const git_oid *id);
/* Appends the ids, one to a line. */
void wf_object_list_write(wf_buf *out, const wf_object_list *list);

/* Where to look for objects, and where to stop. */
typedef struct wf_object_walk {
    git_repository *repository;
    const char *shallow;         /* the commits whose parents are left out, as in git's file of that name */
    bool may_lack;               /* an object that the repository lacks is left out, and is no error */
    const wf_promisor *promisor; /* with `may_lack`: is asked for such objects first; may be NULL */
    const wf_stop *stop;
    size_t lacking; /* the result: how many were left out for that */
} wf_object_walk;

/* Lists the objects whose ids start the lines of `roots`, and all that they reach. */
WF_MUST_USE int wf_list_objects(wf_object_list *out, wf_object_walk *walk, const char *roots, wf_error *err);
/* Fetches what a partial clone lacks of the files of `commits`, which has an id to a line. Does nothing if
 * `promisor` is NULL. */
WF_MUST_USE int wf_git_complete_files(git_repository *repository, const wf_promisor *promisor,
                                      const char *commits, wf_error *err);
