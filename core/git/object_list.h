/* object_list.h: lists the git objects that some commits, tags or trees reach. */
#pragma once

#include "base/stop.h"
#include "git/libgit2.h"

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

/* Where to look for objects, and where to stop. */
typedef struct wf_object_walk {
    git_repository *repository;
    const char *shallow; /* the commits whose parents are left out, as in git's file of that name */
    git_odb *known;      /* what this has is left out, with all that it reaches; may be NULL */
    bool may_lack;       /* an object that the repository lacks is left out, and is no error */
    const wf_stop *stop;
    size_t lacking; /* the result: how many were left out for that */
} wf_object_walk;

/* Lists the objects whose ids start the lines of `roots`, and all that they reach. */
WF_MUST_USE int wf_list_objects(wf_object_list *out, wf_object_walk *walk, const char *roots, wf_error *err);
