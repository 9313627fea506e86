/* command.h: runs the `git` program on this machine, in a folder of ours, for what libgit2 lacks. It uses the
 * user's configuration and credentials unless its login is restricted, and has no terminal to ask on. Any
 * thread. */
#pragma once

#include "net/http.h"

/* Credentials that replace the user's usual ones. They reach git through its environment and through files in
 * memory. */
typedef struct wf_git_login {
    const char *server; /* the only SCHEME://HOST[:PORT] that gets the password */
    const char *user, *password;
    bool is_optional; /* if the server refuses it, the user's own are tried */
    bool name_only;   /* the user's own are asked for under the name `user` */
    const char *ssh_key, *known_hosts;
    bool trusts_any_host;
    bool is_restricted;       /* the user's own are never used, nor what was fetched with them */
    const char *how_to_grant; /* with `is_restricted`: what to tell the user after a refusal */
} wf_git_login;

/* What git's words say about a failure, beyond the error's code. */
typedef struct wf_git_failure {
    bool stalled;         /* the server went silent */
    bool in_transport;    /* the server could not be reached, or the transfer broke off */
    bool lacks_shallow;   /* the server cannot send a shallow history */
    bool unknown_command; /* git has no such subcommand */
} wf_git_failure;

/* How to run git. */
typedef struct wf_git_call {
    const wf_value *env;      /* the user's */
    const wf_value *settings; /* further configuration: name, value, name, ... */
    const wf_git_login *login;
    const char *folder;       /* the bare repository, or NULL */
    const char *input;        /* may be NULL */
    int quiet_seconds;        /* it is ended once it has said nothing for this long; 0 for never */
    wf_message_sink messages; /* gets its progress now and then */
    const wf_stop *stop;
    wf_git_failure *failure; /* filled in if git fails; may be NULL */
} wf_git_call;

/* Runs git with `args`, which end in NULL. `out` (may be NULL) gets stdout. A server's refusal is
 * WF_ENOTFOUND, a failure of this machine WF_ESYSTEM, and any other failure WF_EUNREACHABLE. */
WF_MUST_USE int wf_git_run(wf_buf *out, const wf_git_call *call, const char *const *args, wf_error *err);
