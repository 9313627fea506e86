/* promisor.h: the remote from which a partial clone gets the objects that it left out. */
#pragma once

#include "base/error.h"

typedef struct wf_promisor {
    /* Adds objects to the snapshot's object folder. `ids` has one to a line. It need not get them all. */
    int (*fetch)(void *user, const char *ids, wf_error *err);
    void *user;
} wf_promisor;
