/* credentials.h: what `docker login` and `podman login` have stored for a registry. */
#pragma once

#include "image/images.h"
#include "image/reference.h"

/* A login for one registry. All NULL if there is none. */
typedef struct wf_credentials {
    const char *username, *password;
    const char *identity_token; /* to be exchanged for a token */
    const char *origin;         /* for messages: the file or the helper */
} wf_credentials;

/* Looks for the credentials of an image's registry. A file or helper that fails gives a warning and no
 * credentials, since public images need none. */
WF_MUST_USE int wf_credentials_find(wf_credentials *out, wf_arena *arena, const wf_images *images,
                                    const wf_image_name *reference, wf_error *err);
/* Gives the user's ~/.docker/config.json if that file itself holds a login for an image's registry, or else
 * NULL. */
const char *wf_credentials_docker_file(wf_arena *arena, const wf_images *images,
                                       const wf_image_name *reference);
/* Picks the login for an image's registry from an object like the `auths` of Docker's configuration. */
WF_MUST_USE int wf_credentials_pick(wf_credentials *out, wf_arena *arena, const wf_value *by_registry,
                                    const wf_image_name *reference, wf_error *err);
