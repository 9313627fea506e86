#include "git/repo_info.h"

#include "git/history.h"
#include "git/libgit2.h"
#include "git/ref_name.h"

const char *wf_git_find_root(wf_arena *arena, const char *folder)
{
    for (; *folder == '/'; folder = wf_path_parent(arena, folder)) {
        const char *dot_git = wf_path_join(arena, folder, ".git");
        if (wf_is_folder(dot_git))
            dot_git = wf_path_join(arena, dot_git, "HEAD");
        if (wf_exists(dot_git))
            return folder;
        if (!folder[1])
            break;
    }
    return NULL;
}

/* Adds `server_url`. `host` is the remote's URL from its host on. */
static void describe_server(wf_value *info, wf_arena *arena, const char *url, const char *host)
{
    bool is_web = wf_starts_with(url, "http");
    const char *server = wf_strndup(arena, host, strcspn(host, is_web ? "/" : "/:"));
    /* An SSH host without a dot is an alias from the user's configuration, which names no server. */
    bool is_alias = !strchr(server, '.');
    bool is_github = wf_starts_with(server, "github.com") || wf_streq(server, "ssh.github.com");
    if (!is_web && (is_alias || is_github))
        return;
    const char *scheme = wf_starts_with(url, "http:") ? "http" : "https";
    wf_set_text(arena, info, "server_url", wf_format(arena, "%s://%s", scheme, server));
}

/* Adds `repository`, from the last two names in the path of a remote's URL. */
static void describe_repository(wf_value *info, wf_arena *arena, const char *path)
{
    wf_span owner = {0};
    wf_span name = {0};
    for (wf_span rest = wf_span_of(path), piece; wf_split(&rest, '/', &piece);) {
        if (piece.len) {
            owner = name;
            name = piece;
        }
    }
    if (name.len > 4 && memcmp(name.ptr + name.len - 4, ".git", 4) == 0)
        name.len -= 4;
    if (owner.len && !wf_span_is(name, ".") && !wf_span_is(name, ".."))
        wf_set_text(arena, info, "repository",
                    wf_format(arena, "%.*s/%.*s", (int)owner.len, owner.ptr, (int)name.len, name.ptr));
}

void wf_git_describe_remote(wf_value *info, wf_arena *arena, const char *url)
{
    const char *scheme_end = strstr(url, "://");
    const char *authority = url;
    size_t length = strcspn(url, "/:");
    char separator = ':'; /* between the host and the path */
    if (scheme_end) {
        authority = scheme_end + strlen("://");
        length = strcspn(authority, "/");
        separator = '/';
    }
    const char *at = memrchr(authority, '@', length);
    const char *origin = url;
    if (at && wf_starts_with(url, "http"))
        origin = wf_format(arena, "%.*s%s", (int)(authority - url), url, at + 1);
    wf_set_text(arena, info, "origin", origin);
    if (!length || authority[length] != separator)
        return;
    describe_server(info, arena, url, at ? at + 1 : authority);
    describe_repository(info, arena, authority + length + 1);
}

static const char *symbolic_target(wf_arena *arena, git_repository *repository, const char *name)
{
    WF_GIT(git_reference, ref);
    if (git_reference_lookup(&ref, repository, name) < 0)
        return NULL;
    return wf_strdup(arena, git_reference_symbolic_target(ref));
}

/* Finds a tag, or else a branch, that leads to `commit`. On a detached HEAD, that names the run. */
static const char *ref_at(wf_arena *arena, git_repository *repository, const char *commit)
{
    static const char *const kinds[] = {"refs/tags/", "refs/heads/"};
    const char *found = NULL;
    git_strarray names = {0};
    git_reference_list(&names, repository);
    for (size_t kind = 0; kind < WF_COUNT(kinds) && !found; kind++)
        for (size_t i = 0; i < names.count && !found; i++)
            if (wf_starts_with(names.strings[i], kinds[kind]) &&
                wf_streq(wf_git_peel(arena, repository, names.strings[i]), commit))
                found = wf_strdup(arena, names.strings[i]);
    git_strarray_dispose(&names);
    return found;
}

/* Gives the branch whose rebase has stopped, or NULL. */
static const char *rebased_branch(wf_arena *arena, git_repository *repository)
{
    static const char *const files[] = {"rebase-merge/head-name", "rebase-apply/head-name"};
    for (size_t i = 0; i < WF_COUNT(files); i++) {
        WF_AUTO_BUF wf_buf text = {0};
        wf_error absent;
        if (wf_read_file(&text, wf_path_join(arena, git_repository_path(repository), files[i]), SIZE_MAX,
                         &absent) < 0)
            continue;
        const char *name = wf_strndup(arena, wf_buf_text(&text), strcspn(wf_buf_text(&text), "\n"));
        return wf_git_branch_name(name) ? name : WF_DETACHED_REF;
    }
    return NULL;
}

static const char *remote_commit(wf_arena *arena, git_repository *repository, const char *branch)
{
    const char *remote = wf_git_main_remote(arena, repository);
    return wf_git_peel(arena, repository, wf_format(arena, "refs/remotes/%s/%s", remote, branch));
}

/* Gives the commit of a branch as the main remote has it, or else as the user has it; or NULL. */
static const char *branch_commit(wf_arena *arena, git_repository *repository, const char *name)
{
    const char *commit = remote_commit(arena, repository, name);
    if (commit)
        return commit;
    return wf_git_peel(arena, repository, wf_format(arena, "refs/heads/%s", name));
}

/* Makes a ref the upstream, if it exists. */
static bool take_upstream(wf_value *info, wf_arena *arena, git_repository *repository, const char *kind,
                          const char *name)
{
    const char *commit = wf_git_peel(arena, repository, wf_format(arena, "refs/%s/%s", kind, name));
    wf_set_text(arena, info, "upstream", commit);
    wf_set_text(arena, info, "upstream_name", commit ? name : NULL);
    return commit;
}

static const char *branch_setting(wf_arena *arena, git_repository *repository, const char *branch,
                                  const char *key)
{
    return wf_git_setting(arena, repository, wf_format(arena, "branch.%s.%s", branch, key));
}

/* Looks for the branch under its own name where `git push` would send it, and then for the one that it
 * tracks. */
static bool take_own_upstream(wf_value *info, wf_arena *arena, git_repository *repository, const char *branch)
{
    const char *tracked_remote = branch_setting(arena, repository, branch, "remote");
    const char *tracked = wf_git_branch_name(branch_setting(arena, repository, branch, "merge"));
    const char *const candidates[][2] = {{branch_setting(arena, repository, branch, "pushRemote"), branch},
                                         {wf_git_setting(arena, repository, "remote.pushDefault"), branch},
                                         {tracked_remote, branch},
                                         {wf_git_main_remote(arena, repository), branch},
                                         {tracked_remote, tracked}};
    for (size_t i = 0; i < WF_COUNT(candidates); i++)
        if (candidates[i][0] && candidates[i][1] &&
            take_upstream(info, arena, repository, "remotes",
                          wf_format(arena, "%s/%s", candidates[i][0], candidates[i][1])))
            return true;
    return false;
}

static void describe_upstream(wf_value *info, wf_arena *arena, git_repository *repository, const char *branch)
{
    const char *fallback = wf_get_text(info, "default_branch");
    wf_set(arena, info, "upstream", NULL);
    wf_set(arena, info, "upstream_is_local", wf_bool(false));
    if (branch && take_own_upstream(info, arena, repository, branch))
        return;
    if (fallback && take_upstream(info, arena, repository, "remotes",
                                  wf_format(arena, "%s/%s", wf_git_main_remote(arena, repository), fallback)))
        return;
    wf_set(arena, info, "upstream_is_local", wf_bool(true));
    if (fallback)
        take_upstream(info, arena, repository, "heads", fallback);
}

void wf_git_describe_upstream(wf_value *info, wf_arena *arena, const char *root, const char *branch)
{
    WF_GIT(git_repository, repository);
    wf_error ignored;
    if (wf_git_open(&repository, root, &ignored) < 0)
        wf_note_resource_error(arena);
    else
        describe_upstream(info, arena, repository, branch);
}

static bool contains(wf_arena *arena, git_repository *repository, const wf_value *info, const char *ref)
{
    const char *tip = ref ? wf_git_peel(arena, repository, ref) : NULL;
    wf_git_comparison comparison;
    wf_error unknown;
    return tip &&
           wf_git_compare(&comparison, arena, repository, wf_text_at(info, "shallow"), tip,
                          wf_text_at(info, "commit"), &unknown) == 0 &&
           !wf_value_count(comparison.ahead);
}

/* Finds a branch of the user's that contains a commit, or else a remote's that stands at it. */
static const char *other_branch_with(wf_arena *arena, git_repository *repository, const wf_value *info)
{
    const char *found = NULL;
    git_strarray names = {0};
    git_reference_list(&names, repository);
    for (size_t i = 0; i < names.count && !found; i++)
        if (wf_git_branch_name(names.strings[i]) && contains(arena, repository, info, names.strings[i]))
            found = wf_strdup(arena, names.strings[i]);
    for (size_t i = 0; i < names.count && !found; i++) {
        const char *name = wf_path_within("refs/remotes", names.strings[i]);
        if (name && strchr(name, '/') && !wf_ends_with(name, "/HEAD") &&
            wf_streq(wf_git_peel(arena, repository, names.strings[i]), wf_text_at(info, "commit")))
            found = wf_format(arena, "refs/heads%s", strchr(name, '/'));
    }
    git_strarray_dispose(&names);
    return found;
}

const char *wf_git_containing_branch(wf_arena *arena, const char *root, const wf_value *info)
{
    WF_GIT(git_repository, repository);
    wf_error ignored;
    if (wf_git_open(&repository, root, &ignored) < 0) {
        wf_note_resource_error(arena);
        return WF_DETACHED_REF;
    }
    const char *name = wf_text_at(info, "default_branch");
    const char *usual = wf_format(arena, "refs/heads/%s", name);
    const char *remote = wf_format(arena, "refs/remotes/%s/%s", wf_git_main_remote(arena, repository), name);
    if (contains(arena, repository, info, remote) || contains(arena, repository, info, usual))
        return usual;
    const char *current = symbolic_target(arena, repository, "HEAD");
    if (contains(arena, repository, info, current))
        return current;
    const char *other = other_branch_with(arena, repository, info);
    return other ? other : WF_DETACHED_REF;
}

const char *wf_git_branch_commit(wf_arena *arena, const char *root, const char *name)
{
    WF_GIT(git_repository, repository);
    wf_error ignored;
    if (wf_git_open(&repository, root, &ignored) < 0) {
        wf_note_resource_error(arena);
        return NULL;
    }
    return branch_commit(arena, repository, name);
}

/* Adds the default branch's name and commit, if there is one. */
static void describe_default_branch(wf_value *info, wf_arena *arena, git_repository *repository)
{
    const char *remote = wf_format(arena, "refs/remotes/%s/", wf_git_main_remote(arena, repository));
    const char *head = symbolic_target(arena, repository, wf_format(arena, "%sHEAD", remote));
    const char *names[] = {"main", "main", "master", "develop", "trunk"};
    if (head && wf_starts_with(head, remote))
        names[0] = head + strlen(remote);
    for (size_t i = 0; i < WF_COUNT(names); i++) {
        const char *commit = branch_commit(arena, repository, names[i]);
        if (commit) {
            wf_set_text(arena, info, "default_branch", names[i]);
            wf_set_text(arena, info, "default_commit", commit);
            return;
        }
    }
}

/* Adds where the objects are, and what of them is missing. */
static void describe_objects(wf_value *info, wf_arena *arena, git_repository *repository,
                             const wf_value *fetched)
{
    const char *common = git_repository_commondir(repository);
    const char *own = wf_path_resolve(arena, common, "objects");
    wf_set_text(arena, info, "borrowed", own);
    wf_set_text(arena, info, "objects", fetched ? wf_text_at(fetched, "objects") : own);
    WF_AUTO_BUF wf_buf shallow = {0};
    wf_error absent;
    if (fetched)
        wf_set_text(arena, info, "shallow", wf_get_text(fetched, "shallow"));
    else if (wf_read_file(&shallow, wf_path_join(arena, common, "shallow"), SIZE_MAX, &absent) == 0)
        wf_set(arena, info, "shallow", wf_string_from(arena, &shallow));
    const char *promisor = wf_format(arena, "remote.%s.promisor", wf_git_main_remote(arena, repository));
    if (wf_git_flag(repository, promisor, false) ||
        wf_git_setting(arena, repository, "extensions.partialClone"))
        wf_set(arena, info, "partial", wf_bool(true));
}

/* Gives the URL of a remote, or with NULL of the main one. */
static const char *remote_url(wf_arena *arena, git_repository *repository, const char *name)
{
    if (!name)
        name = wf_git_main_remote(arena, repository);
    return wf_git_setting(arena, repository, wf_format(arena, "remote.%s.url", name));
}

const char *wf_git_remote_url(wf_arena *arena, const char *root, const char *name)
{
    WF_GIT(git_repository, repository);
    wf_error ignored;
    if (wf_git_open(&repository, root, &ignored) < 0)
        return NULL;
    const char *url = remote_url(arena, repository, name);
    if (!url || strchr(url, ':'))
        return url;
    return wf_path_resolve(arena, root, url);
}

static bool descends_from(git_repository *repository, const char *commit, const char *ancestor)
{
    git_oid newer, older;
    if (git_oid_fromstr(&newer, commit) < 0 || git_oid_fromstr(&older, ancestor) < 0)
        return false;
    return git_graph_descendant_of(repository, &newer, &older) == 1;
}

const char *wf_git_own_ref(wf_arena *arena, const char *root, const char *ref, const char *since)
{
    WF_GIT(git_repository, repository);
    wf_error ignored;
    if (wf_git_open(&repository, root, &ignored) < 0)
        return NULL;
    const char *commit = wf_git_peel(arena, repository, ref);
    if (commit && since && !descends_from(repository, commit, since))
        return NULL;
    return commit;
}

int wf_git_repo_info_as(wf_value **out, wf_arena *arena, const char *root, const char *revision,
                        const wf_value *fetched, wf_error *err)
{
    WF_GIT(git_repository, repository);
    WF_GIT(git_repository, mirror);
    WF_TRY(wf_git_open(&repository, root, err));
    const char *commit = wf_get_text(fetched, "commit");
    const char *ref = wf_get_text(fetched, "ref");
    if (fetched)
        WF_TRY(wf_git_open_store(&mirror, wf_text_at(fetched, "objects"), NULL, err));
    else if (revision)
        WF_TRY(wf_git_resolve(&commit, &ref, arena, repository, revision, err));
    const char *head = wf_git_peel(arena, repository, "HEAD");
    if (!head && git_repository_head_unborn(repository) != 1)
        return wf_git_try(-1, err, "read HEAD in %s", root);
    if (!revision)
        commit = head;
    if (!ref && (!revision || wf_streq(commit, head)))
        ref = symbolic_target(arena, repository, "HEAD");
    if (!ref && !revision)
        ref = rebased_branch(arena, repository);
    if (!ref)
        ref = ref_at(arena, repository, commit);

    wf_value *info = wf_object(arena);
    wf_set_text(arena, info, "ref", ref);
    if (commit) {
        WF_GIT(git_commit, found);
        WF_TRY(wf_git_find_commit(&found, mirror ? mirror : repository, commit, err));
        wf_set_text(arena, info, "commit", commit);
        wf_set_text(arena, info, "tree", wf_git_hex(arena, git_commit_tree_id(found)));
    }
    describe_objects(info, arena, repository, fetched);
    describe_default_branch(info, arena, repository);
    describe_upstream(info, arena, repository, wf_git_branch_name(ref));
    wf_set_text(arena, info, "user", wf_git_setting(arena, repository, "github.user"));
    const char *url = remote_url(arena, repository, NULL);
    if (url)
        wf_git_describe_remote(info, arena, url);
    *out = info;
    return wf_arena_check(arena, err);
}

int wf_git_repo_info(wf_value **out, wf_arena *arena, const char *root, const char *revision, wf_error *err)
{
    return wf_git_repo_info_as(out, arena, root, revision, NULL, err);
}
