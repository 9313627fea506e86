/* github_objects.h: users, repositories and pull requests as GitHub's payloads and REST API have them. */
#pragma once

#include "base/value.h"

/* The addresses of a GitHub server. */
typedef struct wf_github_site {
    const char *web; /* github.server_url */
    const char *api; /* github.api_url */
} wf_github_site;

/* Sets `id` and `node_id`. They depend only on the kind, such as "User", and the name, so all runs agree on
 * them. The node_id is KIND_wfrunID, which GitHub cannot take for one of its own. */
void wf_github_set_id(wf_arena *arena, wf_value *object, const char *kind, const char *name);
/* Describes the user with this login. */
wf_value *wf_github_user(wf_arena *arena, wf_github_site site, const char *login);
/* Describes the repository OWNER/NAME, which was last changed at `time`. */
wf_value *wf_github_repository_object(wf_arena *arena, wf_github_site site, const char *full_name,
                                      const char *default_branch, const char *time);
/* Describes an open pull request of a repository, but for its title, body, user, head, base and size. */
wf_value *wf_github_pull_request(wf_arena *arena, const wf_value *repository, const wf_value *number,
                                 const char *head_sha);
/* Describes a label or a milestone without a name, for an event that must have one. */
wf_value *wf_github_label(wf_arena *arena, const wf_value *repository);
wf_value *wf_github_milestone(wf_arena *arena, const wf_value *repository, const wf_value *creator);
