/* From the inputs of actions/checkout to the repositories that they need. */
#include "remote/internal.h"

#include "git/repo_info.h"

#include <math.h>

typedef struct ordering {
    wf_fetch_context *fetch;
    const wf_checkout_request *order;
    wf_git_login login; /* that the inputs give */
} ordering;

/* NULL if it is absent or blank. */
static const char *option(const ordering *o, const char *key)
{
    wf_arena *arena = o->fetch->arena;
    const wf_value *value = wf_value_get(o->order->options, key);
    wf_span text = wf_trim(
        wf_span_of(wf_kind_of(value) == WF_ARRAY ? wf_join_lines(arena, value) : wf_to_text(arena, value)));
    return text.len ? wf_strndup(arena, text.ptr, text.len) : NULL;
}

static bool says(const ordering *o, const char *key, const char *text)
{
    return option(o, key) && wf_equal_folded(option(o, key), text);
}

static bool flag(const ordering *o, const char *key, bool otherwise)
{
    return option(o, key) ? says(o, key, "true") : otherwise;
}

static bool is_within(const char *folder, const char *path)
{
    return folder && wf_path_within(folder, path);
}

static bool is_on_server(const ordering *o, const char *folder)
{
    wf_git_address server;
    wf_error ignored;
    return wf_git_address_parse(&server, o->fetch->arena, wf_session_config(o->fetch->session)->github_server,
                                &ignored) == 0 &&
           is_within(server.folder, folder);
}

/* Not by its device, which an overlay changes. No job can choose the other two. */
static bool sees_file(const wf_fs *fs, const char *path)
{
    struct stat ours, theirs;
    return lstat(path, &ours) == 0 && wf_fs_stat(fs, path, false, &theirs) == 0 &&
           ours.st_ino == theirs.st_ino && ours.st_ctim.tv_sec == theirs.st_ctim.tv_sec &&
           ours.st_ctim.tv_nsec == theirs.st_ctim.tv_nsec;
}

/* git runs on this machine with the user's rights. For an isolated job it may read only a repository that the
 * job can read too, and that the job cannot have written. */
static int check_folder(const ordering *o, const char *folder)
{
    const wf_run_config *config = wf_session_config(o->fetch->session);
    wf_arena *arena = o->fetch->arena;
    const wf_fs *fs = o->order->fs;
    if (!folder || is_on_server(o, folder) || (fs && fs->open == wf_host_fs.open))
        return WF_OK;
    if (!fs)
        return wf_fail(o->fetch->err, WF_EEXISTS, "whether the job may read %s", folder);
    const char *real = wf_real_path(arena, folder);
    bool writable = is_within(config->store.state, real) || is_within(config->store.cache, real);
    WF_EACH(mount, config->mounts)
        writable |= is_within(wf_real_path(arena, wf_value_text(mount->value)), real);
    if (!writable && wf_streq(real, folder) &&
        (sees_file(fs, wf_path_join(arena, folder, "HEAD")) ||
         sees_file(fs, wf_path_join(arena, folder, ".git/HEAD"))))
        return WF_OK;
    return wf_fail(
        o->fetch->err, WF_EINVAL,
        "an isolated job can check out only a folder that it can read but not write, by a path without "
        "links; %s is none",
        folder);
}

static int make_options(wf_mirror_options *options, const ordering *o, const char *url)
{
    *options = (wf_mirror_options){.login = o->login};
    WF_TRY(wf_git_address_parse(&options->address, o->fetch->arena, url, o->fetch->err));
    if (options->address.password && o->order->masker)
        WF_TRY(wf_masker_add(o->order->masker, wf_span_of(options->address.password), o->fetch->err));
    return check_folder(o, options->address.folder);
}

static const char *url_of(const ordering *o, const char *repository)
{
    wf_arena *arena = o->fetch->arena;
    if (!wf_git_is_short_name(repository))
        return repository;
    const char *server = option(o, "github-server-url"), *user = option(o, "ssh-user");
    server = server ? server : wf_remote_home(arena, o->fetch->session);
    wf_git_address address;
    wf_error later;
    if (o->login.ssh_key && wf_git_address_parse(&address, arena, server, &later) == 0 && address.server)
        return wf_format(arena, "%s@%s:%s.git", user ? user : "git", address.host, repository);
    return wf_path_join(arena, server, repository);
}

static int get_other(const wf_value **out, const ordering *o, const char *repository, const char *ref,
                     wf_git_extent extent)
{
    wf_mirror_options options;
    WF_TRY(make_options(&options, o, url_of(o, repository)));
    options.ref = ref;
    options.extent = extent;
    return wf_remote_get(out, o->fetch, &options);
}

static int supply_submodule(const wf_value **out, void *user, const wf_value *parent, const char *url,
                            const char *commit, wf_error *err)
{
    const ordering *o = user;
    wf_arena *arena = o->fetch->arena;
    wf_git_address above = {0}, own;
    wf_error ignored;
    bool is_far =
        wf_git_address_parse(&above, arena, wf_text_at(parent, "origin"), &ignored) == 0 && above.host;
    const char *ssh_form = above.server ? wf_format(arena, "git@%s:", above.host) : NULL;
    if (ssh_form && !o->login.ssh_key && wf_starts_with(url, ssh_form)) /* as actions/checkout does */
        url = wf_path_join(arena, above.server, url + strlen(ssh_form));
    WF_TRY(wf_git_address_parse(&own, arena, url, err));
    if (is_far && own.folder && !is_on_server(o, own.folder))
        return wf_fail(err, WF_EINVAL, "a repository from a server cannot name the folder %s as a submodule",
                       own.folder);
    wf_mirror_options options;
    WF_TRY(make_options(&options, o, url));
    options.ref = commit;
    options.extent =
        !option(o, "fetch-depth") || wf_streq(option(o, "fetch-depth"), "1") ? WF_GIT_TIP : WF_GIT_HISTORY;
    return wf_remote_get(out, o->fetch, &options);
}

static int supply_large_files(const char **out, void *user, const wf_value *parent, const wf_value *objects,
                              const char *endpoint, wf_error *err)
{
    const ordering *o = user;
    wf_arena *arena = o->fetch->arena;
    const char *root = wf_get_text(parent, "root"), *named = option(o, "repository");
    const char *url = root ? wf_git_remote_url(arena, root, NULL) : wf_get_text(parent, "origin");
    wf_mirror_options options = {.login = o->login,
                                 .is_own = wf_streq(root, wf_session_config(o->fetch->session)->root)};
    wf_git_address given;
    if (!url)
        return wf_fail(err, WF_ENOTFOUND, "%s lacks some of its files in Git LFS, and has no remote", root);
    if (named && wf_git_address_parse(&given, arena, named, err) == 0 && wf_streq(given.url, url))
        url = named; /* with its password */
    WF_TRY(wf_git_address_parse(&options.address, arena, url, err));
    if (endpoint && (wf_git_address_parse(&given, arena, endpoint, err) < 0 || !given.host))
        return wf_fail(err, WF_EINVAL, ".lfsconfig must name a server");
    wf_remote_complete(o->fetch, &options);
    return wf_lfs_get(out, arena, &wf_session_remotes(o->fetch->session)->mirrors, &options, objects,
                      endpoint, err);
}

static bool is_own(const ordering *o, const char *repository)
{
    const char *server = option(o, "github-server-url");
    return !repository || (wf_equal_folded(repository, wf_text_at(o->order->github, "repository")) &&
                           (!server || wf_streq(server, wf_text_at(o->order->github, "server_url"))));
}

/* The token is for the repository that is checked out, and so not for another server's submodule or base. */
static const char *server_of_token(const ordering *o)
{
    const char *repository = option(o, "repository");
    wf_git_address address;
    wf_error later;
    const char *url =
        is_own(o, repository) ? wf_text_at(o->order->github, "server_url") : url_of(o, repository);
    return wf_git_address_parse(&address, o->fetch->arena, url, &later) < 0 ? NULL : address.server;
}

/* A password in the repository's URL serves as a token does, and so for its submodules too. */
static void complete_login(ordering *o)
{
    const char *repository = option(o, "repository");
    wf_git_address given;
    wf_error later;
    if (o->login.password) {
        o->login.server = server_of_token(o);
    } else if (repository && wf_git_address_parse(&given, o->fetch->arena, repository, &later) == 0 &&
               given.password) {
        o->login.server = given.server;
        o->login.user = given.user;
        o->login.password = given.password;
    }
}

static int find_source(wf_checkout *request, const ordering *o, bool merges)
{
    const char *repository = option(o, "repository");
    wf_git_extent extent = !request->depth || request->tags || o->order->any_ref ? WF_GIT_EVERYTHING
                           : request->depth > 1 || merges                        ? WF_GIT_HISTORY
                                                                                 : WF_GIT_TIP;
    if (!is_own(o, repository))
        return get_other(&request->snapshot, o, repository, request->ref, extent);
    int status = wf_remote_choose_own(request, o->fetch);
    if (status != WF_ENOTFOUND || !wf_find(request->snapshot, "origin"))
        return status;
    const wf_value *fetched = NULL;
    status = wf_remote_own(&fetched, o->fetch, request->ref,
                           (wf_mirror_options){.login = o->login, .extent = extent});
    if (status < 0 && status != WF_ESTOPPED)
        return wf_wrap(o->fetch->err, "the repository has no branch, tag or commit '%s'", request->ref);
    request->snapshot = wf_find(fetched, "mirror") ? fetched : request->snapshot;
    return status;
}

/* `merge: true` takes the pull request's base, or else the default branch. */
static int find_base(wf_checkout *request, const ordering *o, const char *name)
{
    const wf_run_config *config = wf_session_config(o->fetch->session);
    wf_arena *arena = o->fetch->arena;
    const wf_value *github = o->order->github, *found = NULL;
    const char *repository = option(o, "merge-repository");
    bool of_this_run = is_own(o, option(o, "repository"));
    repository = repository ? repository : option(o, "repository");
    if ((request->as_pull_request = wf_equal_folded(name, "true")))
        name = of_this_run && *wf_text_at(github, "base_ref") ? wf_text_at(github, "base_ref")
               : is_own(o, repository) ? wf_value_text(wf_dig(github, "event.repository.default_branch"))
                                       : NULL;
    if (is_own(o, repository))
        WF_TRY(wf_remote_own(&found, o->fetch, name,
                             (wf_mirror_options){.login = o->login, .extent = WF_GIT_HISTORY}));
    else
        WF_TRY(get_other(&found, o, repository, name, WF_GIT_HISTORY));
    wf_value *base = wf_object_clone(arena, found);
    wf_set_text(arena, base, "name", name ? name : "the default branch");
    if (!wf_find(base, "objects"))
        wf_set_text(arena, base, "objects", wf_text_at(config->snapshot, "borrowed"));
    if (!wf_find(request->snapshot, "borrowed") && !wf_find(request->snapshot, "mirror"))
        return wf_fail(o->fetch->err, WF_EINVAL, "%s is no git repository, so nothing can be merged into it",
                       config->root);
    if (request->target >= 0)
        wf_say(&o->fetch->messages, false, "merging %s at %.12s", wf_text_at(base, "name"),
               wf_text_at(base, "commit"));
    request->base = base;
    return WF_OK;
}

static int check_out(wf_checked_out *out, wf_fetch_context *fetch, const wf_checkout_request *order)
{
    ordering o = {fetch, order};
    o.login = (wf_git_login){.user = "x-access-token",
                             .password = option(&o, "token"),
                             .ssh_key = option(&o, "ssh-key"),
                             .known_hosts = option(&o, "ssh-known-hosts"),
                             .trusts_any_host = !flag(&o, "ssh-strict", true)};
    complete_login(&o);
    const char *merge = says(&o, "merge", "false") ? NULL : option(&o, "merge");
    double depth = option(&o, "fetch-depth") ? wf_parse_number(wf_span_of(option(&o, "fetch-depth")))
                   : merge                   ? WF_WHOLE_HISTORY
                                             : 1;
    wf_checkout_supplier supplier = {supply_submodule, supply_large_files, &o};
    wf_checkout request = {.snapshot = wf_session_config(fetch->session)->snapshot,
                           .run_ref = wf_text_at(order->github, "ref"),
                           .target = order->target,
                           .scratch = order->scratch,
                           .ref = option(&o, "ref"),
                           .depth = depth > 0 ? (unsigned)fmin(depth, WF_WHOLE_HISTORY) : 0,
                           .tags = flag(&o, "fetch-tags", false),
                           .keep_untracked = !flag(&o, "clean", true),
                           .submodules = says(&o, "submodules", "recursive") ? WF_ALL_SUBMODULES
                                         : flag(&o, "submodules", false)     ? WF_DIRECT_SUBMODULES
                                                                             : WF_NO_SUBMODULES,
                           .sparse = option(&o, "sparse-checkout"),
                           .cone = flag(&o, "sparse-checkout-cone-mode", true),
                           .lfs = flag(&o, "lfs", false),
                           .supplier = &supplier,
                           .stop = fetch->stop};
    if (o.login.password && order->masker)
        WF_TRY(wf_masker_add(order->masker, wf_span_of(o.login.password), fetch->err));
    if (!merge && option(&o, "merge-repository"))
        return wf_fail(fetch->err, WF_EINVAL, "a repository to merge from needs 'merge', to name the branch");
    WF_TRY(find_source(&request, &o, merge));
    if (merge)
        WF_TRY(find_base(&request, &o, merge));
    if (order->target < 0 && !request.submodules && !request.lfs)
        return wf_git_choose_commit(out, fetch->arena, &request, fetch->err);
    return wf_git_checkout(out, fetch->arena, &request, fetch->err);
}

int wf_remote_checkout(wf_checked_out *out, wf_fetch_context *fetch, const wf_checkout_request *order)
{
    int status = check_out(out, fetch, order);
    return wf_remote_recover(fetch, status) ? check_out(out, fetch, order) : status;
}
