/* registry.h: reads from one repository of a registry, by the OCI distribution specification. */
#pragma once

#include "image/credentials.h"

/* A client of one repository. Set the fields up to `credentials` and zero the rest; free the pool at the end.
 * One thread at a time: another takes a copy with an arena and a pool of its own. */
typedef struct wf_registry {
    wf_arena *arena;
    const wf_images *images;
    const wf_image_name *reference;
    wf_credentials credentials; /* without an origin, they are looked up when the registry asks */

    wf_http_pool pool;
    wf_net net;
    const char *base;
    const char *token;
    bool basic;       /* the registry takes the credentials themselves, not a token */
    bool searched;    /* stored credentials have been looked for, or are not to be */
    bool has_refused; /* it has answered 401 or 403, and there was nothing new to try */
} wf_registry;

/* Gets "manifests/..." or "blobs/...", and logs in if it is asked to. `request` needs only its retries, sink,
 * limit and label. Any status but 2xx is an error that says what the registry said. */
WF_MUST_USE int wf_registry_get(wf_http_response *out, wf_registry *registry, const char *path,
                                wf_http_request request, wf_error *err);
