#include "schedule/github_objects.h"

#include "base/digest.h"
#include "base/path.h"

/* A key whose value is another address with an ending. */
typedef struct address_key {
    const char *key, *ending;
} address_key;

static void set_addresses(wf_arena *arena, wf_value *object, const char *start, const address_key *keys,
                          size_t count)
{
    for (size_t i = 0; i < count; i++)
        wf_set_text(arena, object, keys[i].key, wf_format(arena, "%s%s", start, keys[i].ending));
}

/* Gives each of the space-separated keys the same value. */
static void set_each(wf_arena *arena, wf_value *object, const char *keys, const wf_value *value)
{
    for (wf_span rest = wf_span_of(keys), key; wf_split(&rest, ' ', &key);)
        wf_set(arena, object, wf_strndup(arena, key.ptr, key.len), value);
}

void wf_github_set_id(wf_arena *arena, wf_value *object, const char *kind, const char *name)
{
    enum { DIGITS = 7 };
    const char *digest =
        wf_digest_name(arena, wf_format(arena, "%s %s", kind, wf_lower_ascii(arena, wf_span_of(name))));
    uint64_t id = 0;
    wf_parse_digits((wf_span){digest, strnlen(digest, DIGITS)}, 16, &id);
    wf_set_number(arena, object, "id", (double)id + 1);
    wf_set_text(arena, object, "node_id", wf_format(arena, "%s_wfrun%.0f", kind, (double)id + 1));
}

wf_value *wf_github_user(wf_arena *arena, wf_github_site site, const char *login)
{
    static const address_key addresses[] = {{"url", ""},
                                            {"followers_url", "/followers"},
                                            {"following_url", "/following{/other_user}"},
                                            {"gists_url", "/gists{/gist_id}"},
                                            {"starred_url", "/starred{/owner}{/repo}"},
                                            {"subscriptions_url", "/subscriptions"},
                                            {"organizations_url", "/orgs"},
                                            {"repos_url", "/repos"},
                                            {"events_url", "/events{/privacy}"},
                                            {"received_events_url", "/received_events"}};
    wf_value *user = wf_object(arena);
    wf_set_text(arena, user, "login", login);
    wf_github_set_id(arena, user, "User", login);
    wf_set_text(arena, user, "avatar_url", wf_format(arena, "%s/%s.png", site.web, login));
    wf_set_text(arena, user, "gravatar_id", "");
    wf_set_text(arena, user, "html_url", wf_format(arena, "%s/%s", site.web, login));
    set_addresses(arena, user, wf_format(arena, "%s/users/%s", site.api, login), addresses,
                  WF_COUNT(addresses));
    wf_set_text(arena, user, "type", "User");
    wf_set(arena, user, "site_admin", wf_bool(false));
    return user;
}

static void set_repository_addresses(wf_arena *arena, wf_value *repository, wf_github_site site,
                                     const char *full_name)
{
    static const address_key on_web[] = {{"html_url", ""}, {"svn_url", ""}, {"clone_url", ".git"}};
    static const address_key in_api[] = {{"url", ""},
                                         {"forks_url", "/forks"},
                                         {"keys_url", "/keys{/key_id}"},
                                         {"collaborators_url", "/collaborators{/collaborator}"},
                                         {"teams_url", "/teams"},
                                         {"hooks_url", "/hooks"},
                                         {"issue_events_url", "/issues/events{/number}"},
                                         {"events_url", "/events"},
                                         {"assignees_url", "/assignees{/user}"},
                                         {"branches_url", "/branches{/branch}"},
                                         {"tags_url", "/tags"},
                                         {"blobs_url", "/git/blobs{/sha}"},
                                         {"git_tags_url", "/git/tags{/sha}"},
                                         {"git_refs_url", "/git/refs{/sha}"},
                                         {"trees_url", "/git/trees{/sha}"},
                                         {"statuses_url", "/statuses/{sha}"},
                                         {"languages_url", "/languages"},
                                         {"stargazers_url", "/stargazers"},
                                         {"contributors_url", "/contributors"},
                                         {"subscribers_url", "/subscribers"},
                                         {"subscription_url", "/subscription"},
                                         {"commits_url", "/commits{/sha}"},
                                         {"git_commits_url", "/git/commits{/sha}"},
                                         {"comments_url", "/comments{/number}"},
                                         {"issue_comment_url", "/issues/comments{/number}"},
                                         {"contents_url", "/contents/{+path}"},
                                         {"compare_url", "/compare/{base}...{head}"},
                                         {"merges_url", "/merges"},
                                         {"archive_url", "/{archive_format}{/ref}"},
                                         {"downloads_url", "/downloads"},
                                         {"issues_url", "/issues{/number}"},
                                         {"pulls_url", "/pulls{/number}"},
                                         {"milestones_url", "/milestones{/number}"},
                                         {"notifications_url", "/notifications{?since,all,participating}"},
                                         {"labels_url", "/labels{/name}"},
                                         {"releases_url", "/releases{/id}"},
                                         {"deployments_url", "/deployments"}};
    set_addresses(arena, repository, wf_format(arena, "%s/%s", site.web, full_name), on_web,
                  WF_COUNT(on_web));
    set_addresses(arena, repository, wf_format(arena, "%s/repos/%s", site.api, full_name), in_api,
                  WF_COUNT(in_api));
    const char *host = strstr(site.web, "://") ? strstr(site.web, "://") + strlen("://") : site.web;
    wf_set_text(arena, repository, "git_url", wf_format(arena, "git://%s/%s.git", host, full_name));
    wf_set_text(arena, repository, "ssh_url",
                wf_format(arena, "git@%.*s:%s.git", (int)strcspn(host, ":"), host, full_name));
}

wf_value *wf_github_repository_object(wf_arena *arena, wf_github_site site, const char *full_name,
                                      const char *default_branch, const char *time)
{
    wf_value *repository = wf_object(arena);
    wf_github_set_id(arena, repository, "Repository", full_name);
    wf_set_text(arena, repository, "name", wf_path_name(full_name));
    wf_set_text(arena, repository, "full_name", full_name);
    wf_set(arena, repository, "owner",
           wf_github_user(arena, site, wf_strndup(arena, full_name, strcspn(full_name, "/"))));
    wf_set_text(arena, repository, "default_branch", default_branch);
    wf_set_text(arena, repository, "visibility", "public");
    set_repository_addresses(arena, repository, site, full_name);
    set_each(arena, repository, "created_at updated_at pushed_at", wf_string(arena, time));
    set_each(
        arena, repository,
        "private fork archived disabled is_template has_pages has_discussions web_commit_signoff_required",
        wf_bool(false));
    set_each(arena, repository, "has_issues has_projects has_downloads has_wiki allow_forking",
             wf_bool(true));
    set_each(arena, repository,
             "size stargazers_count watchers_count watchers forks_count forks open_issues_count open_issues",
             wf_number(arena, 0));
    set_each(arena, repository, "description homepage language mirror_url license", NULL);
    wf_set(arena, repository, "topics", wf_array(arena));
    wf_set(arena, repository, "custom_properties", wf_object(arena));
    return repository;
}

static const wf_value *pull_request_links(wf_arena *arena, const wf_value *pull)
{
    static const char *const links[][2] = {{"self", "url"},
                                           {"html", "html_url"},
                                           {"issue", "issue_url"},
                                           {"comments", "comments_url"},
                                           {"review_comments", "review_comments_url"},
                                           {"review_comment", "review_comment_url"},
                                           {"commits", "commits_url"},
                                           {"statuses", "statuses_url"}};
    wf_value *all = wf_object(arena);
    for (size_t i = 0; i < WF_COUNT(links); i++) {
        wf_value *link = wf_object(arena);
        wf_set(arena, link, "href", wf_value_get(pull, links[i][1]));
        wf_set(arena, all, links[i][0], link);
    }
    return all;
}

wf_value *wf_github_pull_request(wf_arena *arena, const wf_value *repository, const wf_value *number,
                                 const char *head_sha)
{
    static const address_key on_web[] = {{"html_url", ""}, {"diff_url", ".diff"}, {"patch_url", ".patch"}};
    static const address_key as_pull[] = {
        {"url", ""}, {"commits_url", "/commits"}, {"review_comments_url", "/comments"}};
    static const address_key as_issue[] = {{"issue_url", ""}, {"comments_url", "/comments"}};
    const char *api = wf_text_at(repository, "url");
    const char *digits = wf_to_text(arena, number);
    wf_value *pull = wf_object(arena);
    wf_github_set_id(arena, pull, "PullRequest",
                     wf_format(arena, "%s#%s", wf_text_at(repository, "full_name"), digits));
    wf_set(arena, pull, "number", number);
    wf_set_text(arena, pull, "state", "open");
    set_addresses(arena, pull, wf_format(arena, "%s/pull/%s", wf_text_at(repository, "html_url"), digits),
                  on_web, WF_COUNT(on_web));
    set_addresses(arena, pull, wf_format(arena, "%s/pulls/%s", api, digits), as_pull, WF_COUNT(as_pull));
    set_addresses(arena, pull, wf_format(arena, "%s/issues/%s", api, digits), as_issue, WF_COUNT(as_issue));
    wf_set_text(arena, pull, "review_comment_url", wf_format(arena, "%s/pulls/comments{/number}", api));
    wf_set_text(arena, pull, "statuses_url", wf_format(arena, "%s/statuses/%s", api, head_sha));
    wf_set(arena, pull, "_links", pull_request_links(arena, pull));
    wf_set_text(arena, pull, "author_association", "OWNER");
    wf_set_text(arena, pull, "mergeable_state", "unknown");
    set_each(arena, pull, "created_at updated_at", wf_value_get(repository, "updated_at"));
    set_each(arena, pull, "draft merged locked maintainer_can_modify", wf_bool(false));
    set_each(arena, pull, "labels assignees requested_reviewers requested_teams", wf_array(arena));
    set_each(arena, pull, "comments review_comments commits additions deletions changed_files",
             wf_number(arena, 0));
    set_each(
        arena, pull,
        "closed_at merged_at merged_by merge_commit_sha mergeable rebaseable assignee milestone auto_merge active_lock_reason",
        NULL);
    return pull;
}

wf_value *wf_github_label(wf_arena *arena, const wf_value *repository)
{
    wf_value *label = wf_object(arena);
    wf_github_set_id(arena, label, "Label", "");
    wf_set_text(arena, label, "url", wf_format(arena, "%s/labels/", wf_text_at(repository, "url")));
    wf_set_text(arena, label, "name", "");
    wf_set_text(arena, label, "color", "ededed");
    wf_set(arena, label, "default", wf_bool(false));
    wf_set(arena, label, "description", NULL);
    return label;
}

wf_value *wf_github_milestone(wf_arena *arena, const wf_value *repository, const wf_value *creator)
{
    static const address_key in_api[] = {{"url", "/milestones/1"}, {"labels_url", "/milestones/1/labels"}};
    wf_value *milestone = wf_object(arena);
    wf_github_set_id(arena, milestone, "Milestone", "");
    wf_set_number(arena, milestone, "number", 1);
    wf_set_text(arena, milestone, "title", "");
    wf_set_text(arena, milestone, "state", "open");
    wf_set(arena, milestone, "creator", creator);
    set_addresses(arena, milestone, wf_text_at(repository, "url"), in_api, WF_COUNT(in_api));
    wf_set_text(arena, milestone, "html_url",
                wf_format(arena, "%s/milestone/1", wf_text_at(repository, "html_url")));
    set_each(arena, milestone, "created_at updated_at", wf_value_get(repository, "updated_at"));
    set_each(arena, milestone, "open_issues closed_issues", wf_number(arena, 0));
    set_each(arena, milestone, "description due_on closed_at", NULL);
    return milestone;
}
