/* address.h: where a repository is: a URL, scp's USER@HOST:PATH, or a folder. */
#pragma once

#include "base/value.h"

/* A repository's address, taken apart. A web URL is one with http or https. */
typedef struct wf_git_address {
    const char *url;             /* without a password, or a web URL's user */
    const char *server;          /* SCHEME://HOST[:PORT] of a web URL, else NULL */
    const char *host;            /* NULL for a folder */
    const char *folder;          /* NULL unless it is on this machine */
    const char *user, *password; /* that a web URL held */
} wf_git_address;

/* Reads an address. Refuses whatever git could take for an option or for the name of a program. */
WF_MUST_USE int wf_git_address_parse(wf_git_address *out, wf_arena *arena, const char *text, wf_error *err);
/* Whether git reaches it through ssh. */
bool wf_git_address_needs_ssh(const wf_git_address *address);
/* Gives what follows the host. */
const char *wf_git_address_path(const wf_git_address *address);
/* Whether the text is of the form OWNER/REPO. */
bool wf_git_is_short_name(const char *text);
/* Follows a submodule's ./ and ../ from its parent's address. Any other URL is given back as it is. */
const char *wf_git_address_join(wf_arena *arena, const char *parent, const char *url);
