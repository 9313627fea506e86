/* shared_library.h: loads a shared library when it is first needed.
 *
 * libcurl and libarchive bring some thirty other libraries with them. Loading those would take a third of
 * wfrun's start-up time, and most commands use none of them. So wfrun is not linked to the two. It calls them
 * through pointers, each named as the function is with `dl_` in front, which are NULL until the library is
 * loaded. net/libcurl.h is an example. */
#pragma once

#include "base/error.h"

#include <pthread.h>
#include <stdbool.h>

typedef struct wf_shared_function {
    const char *name;
    void *pointer; /* to the variable that gets the function's address */
} wf_shared_function;

typedef struct wf_shared_library {
    const char *soname;
    const wf_shared_function *functions;
    size_t count;
    void (*initialise)(void); /* called once, when the functions are there; may be NULL */
    pthread_mutex_t lock;
    bool is_loaded;
} wf_shared_library;

/* Apply each of these to every name in a library's list of functions. */
#define WF_DECLARE_SHARED(function) extern __typeof__(function) *dl_##function;
#define WF_DEFINE_SHARED(function) __typeof__(function) *dl_##function;
#define WF_LIST_SHARED(function) {.name = #function, .pointer = &dl_##function},

/* Loads the library for good, unless that has been done. After a failure, the next call tries again. */
WF_MUST_USE int wf_shared_library_load(wf_shared_library *library, wf_error *err);
