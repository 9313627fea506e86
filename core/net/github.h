/* github.h: one repository in GitHub's REST API. One thread at a time. */
#pragma once

#include "net/http.h"

/* A client for the repository that a URL names. */
typedef struct wf_github {
    /* Set these, and then call wf_github_locate. */
    wf_arena *arena;
    wf_net net;
    wf_message_sink messages;
    const char *home; /* the server that the user's settings name */

    /* Set by wf_github_locate. */
    const char *server, *api, *repository;
    uint64_t run, attempt, job, pull; /* 0 where the URL has none */
    const char *token;                /* NULL unless one is meant for this server */
    bool is_named;                    /* the user has said that this server is their GitHub */
    wf_http_pool pool;                /* the caller frees it */
} wf_github;

/* Reads the URL of a run, an attempt or a job, and finds the token. It opens no connection. */
WF_MUST_USE int wf_github_locate(wf_github *github, const char *url, wf_error *err);
/* Gets a JSON answer. `path` is below /repos/OWNER/REPO/. */
WF_MUST_USE int wf_github_get(const wf_value **out, wf_github *github, const char *path, wf_error *err);
/* Gets the items under `key` from all pages of `path`, which is below /repos/OWNER/REPO/. */
WF_MUST_USE int wf_github_list(const wf_value **out, wf_github *github, const char *path, const char *key,
                               wf_error *err);
/* Downloads `path`, which is below /repos/OWNER/REPO/, into the empty file `fd`. */
WF_MUST_USE int wf_github_download(wf_github *github, const char *path, int fd, const char *label,
                                   wf_error *err);
