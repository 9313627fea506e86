/* url.h: http and https URLs as text. */
#pragma once

#include "base/text.h"

/* A URL, taken apart. */
typedef struct wf_url {
    const char *text;   /* without a user and password */
    const char *origin; /* "https://host:443" */
    const char *user;   /* decoded, or NULL */
    const char *password;
} wf_url;

bool wf_is_http_url(const char *text);
/* Reads `text`, which may be relative if there is a `base`. Refuses other schemes. */
WF_MUST_USE int wf_url_parse(wf_url *out, wf_arena *arena, const char *base, const char *text, wf_error *err);
/* Gives a URL for messages and stored files: without user, password, query and fragment, which may all be
 * credentials. */
const char *wf_url_shown(wf_arena *arena, const char *text);
/* Gives only a URL's scheme, host and port. */
const char *wf_url_server(wf_arena *arena, const char *text);
/* Percent-encodes all but letters, digits, `-._~` and the characters in `keep`. */
const char *wf_url_escape(wf_arena *arena, const char *text, const char *keep);
