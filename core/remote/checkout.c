/* From the inputs of actions/checkout to the repositories that they need. */
#include "remote/internal.h"

#include "git/origin.h"
#include "git/repo_info.h"
#include "model/secrets.h"

#include <math.h>

/* One checkout under way. */
typedef struct checkout_context {
    wf_fetch_context *fetch;
    const wf_checkout_request *request;
    wf_git_login login; /* that the inputs give */
} checkout_context;

/* Gives an input as text, or NULL if it is absent or blank. */
static const char *option(const checkout_context *self, const char *key)
{
    wf_arena *arena = self->fetch->arena;
    const wf_value *value = wf_value_get(self->request->options, key);
    const char *whole;
    if (wf_kind_of(value) == WF_ARRAY)
        whole = wf_join_lines(arena, value);
    else
        whole = wf_to_text(arena, value);
    wf_span text = wf_trim(wf_span_of(whole));
    if (!text.len)
        return NULL;
    return wf_strndup(arena, text.ptr, text.len);
}

static bool option_is(const checkout_context *self, const char *key, const char *text)
{
    const char *given = option(self, key);
    return given && wf_equal_folded(given, text);
}

static bool option_flag(const checkout_context *self, const char *key, bool otherwise)
{
    const char *given = option(self, key);
    if (!given)
        return otherwise;
    return wf_equal_folded(given, "true");
}

static bool is_within(const char *folder, const char *path)
{
    return folder && wf_path_within(folder, path);
}

/* Tells whether a folder is inside the one that stands in for GitHub. */
static bool is_on_server(const checkout_context *self, const char *folder)
{
    wf_git_address server;
    wf_error ignored;
    return wf_git_address_parse(&server, self->fetch->arena,
                                wf_session_config(self->fetch->session)->github_server, &ignored) == 0 &&
           is_within(server.folder, folder);
}

/* Tells whether a job sees this very file at its path. It compares the inode and the time of change, which no
 * job can choose, and not the device, which an overlay changes. */
static bool sees_file(const wf_fs *fs, const char *path)
{
    struct stat ours, theirs;
    return lstat(path, &ours) == 0 && wf_fs_stat(fs, path, false, &theirs) == 0 &&
           ours.st_ino == theirs.st_ino && ours.st_ctim.tv_sec == theirs.st_ctim.tv_sec &&
           ours.st_ctim.tv_nsec == theirs.st_ctim.tv_nsec;
}

/* Tells whether any job can write at this real path. */
static bool is_writable(wf_arena *arena, const wf_run_config *config, const char *real)
{
    WF_EACH(mount, config->mounts) {
        if (is_within(wf_real_path(arena, wf_value_text(mount->value)), real))
            return true;
    }
    return is_within(config->store.state, real) || is_within(config->store.cache, real);
}

/* Fails unless the job may check out the repository at `address`, if that is a folder. git runs on this
 * machine with the user's rights, so for an isolated job it may read only a repository that is granted or
 * that the job can read too, and that the job cannot have written. */
static int check_folder(const checkout_context *self, const wf_git_address *address)
{
    const char *folder = address->folder;
    const wf_run_config *config = wf_session_config(self->fetch->session);
    wf_arena *arena = self->fetch->arena;
    const wf_fs *fs = self->request->fs;
    if (!folder || !self->fetch->is_isolated || is_on_server(self, folder))
        return WF_OK;
    const char *real = wf_real_path(arena, folder);
    bool is_safe = !is_writable(arena, config, real) && wf_streq(real, folder);
    if (is_safe && wf_remote_is_granted(self->fetch, address))
        return WF_OK;
    if (!fs)
        return wf_fail(self->fetch->err, WF_EEXISTS, "whether the job may read %s", folder);
    if (!is_safe)
        return wf_fail(
            self->fetch->err, WF_EINVAL,
            "an isolated job can check out only a folder that it cannot write to, by a path without "
            "links; %s is none",
            folder);
    if (sees_file(fs, wf_path_join(arena, folder, "HEAD")) ||
        sees_file(fs, wf_path_join(arena, folder, ".git/HEAD")))
        return WF_OK;
    return wf_fail(self->fetch->err, WF_EINVAL, "the job sees no repository at %s; %s", folder,
                   wf_remote_how_to_grant(self->fetch, address));
}

/* With `is_users_url`, a login in the URL is from the user's settings, and not from the workflow. */
static int make_options(wf_mirror_options *options, const checkout_context *self, const char *url,
                        bool is_users_url)
{
    *options = (wf_mirror_options){.login = self->login};
    WF_TRY(wf_git_address_parse(&options->address, self->fetch->arena, url, self->fetch->err));
    if (options->address.password && self->request->masker)
        WF_TRY(wf_masker_add(self->request->masker, wf_span_of(options->address.password), self->fetch->err));
    WF_TRY(check_folder(self, &options->address));
    return wf_remote_restrict(options, self->fetch, NULL, is_users_url);
}

/* Gives the address of OWNER/REPO on a server: for SSH if there is a key. */
static const char *url_on(const checkout_context *self, const char *server, const char *repository)
{
    wf_arena *arena = self->fetch->arena;
    const char *user = option(self, "ssh-user");
    wf_git_address address;
    wf_error ignored;
    if (self->login.ssh_key && wf_git_address_parse(&address, arena, server, &ignored) == 0 && address.server)
        return wf_format(arena, "%s@%s:%s.git", user ? user : "git", address.host, repository);
    return wf_path_join(arena, server, repository);
}

static const char *url_of(const checkout_context *self, const char *repository)
{
    if (!wf_git_is_short_name(repository))
        return repository;
    const char *server = option(self, "github-server-url");
    if (!server)
        server = wf_remote_home(self->fetch->arena, self->fetch->session);
    return url_on(self, server, repository);
}

static int get_other(const wf_value **out, const checkout_context *self, const char *repository,
                     const char *ref, wf_git_extent extent)
{
    wf_mirror_options options;
    bool is_users_url = wf_git_is_short_name(repository) && !option(self, "github-server-url");
    WF_TRY(make_options(&options, self, url_of(self, repository), is_users_url));
    options.ref = ref;
    options.extent = extent;
    return wf_remote_get(out, self->fetch, &options);
}

static int supply_submodule(const wf_value **out, void *user, const wf_value *parent, const char *url,
                            const char *commit, wf_error *err)
{
    const checkout_context *self = user;
    wf_arena *arena = self->fetch->arena;
    wf_git_address parent_address = {0};
    wf_git_address own;
    wf_error ignored;
    bool is_from_server =
        wf_git_address_parse(&parent_address, arena, wf_text_at(parent, "origin"), &ignored) == 0 &&
        parent_address.host;
    /* Without a key, an SSH address on the parent's server becomes a web one, as in actions/checkout. */
    if (parent_address.server && !self->login.ssh_key) {
        const char *ssh_form = wf_format(arena, "git@%s:", parent_address.host);
        if (wf_starts_with(url, ssh_form))
            url = wf_path_join(arena, parent_address.server, url + strlen(ssh_form));
    }
    WF_TRY(wf_git_address_parse(&own, arena, url, err));
    if (is_from_server && own.folder && !is_on_server(self, own.folder))
        return wf_fail(err, WF_EINVAL, "a repository from a server cannot name the folder %s as a submodule",
                       own.folder);
    wf_mirror_options options;
    WF_TRY(make_options(&options, self, url, false));
    options.ref = commit;
    const char *depth = option(self, "fetch-depth");
    options.extent = WF_GIT_TIP;
    if (depth && !wf_streq(depth, "1"))
        options.extent = wf_streq(depth, "0") ? WF_GIT_EVERYTHING : WF_GIT_HISTORY;
    return wf_remote_get(out, self->fetch, &options);
}

static int supply_large_files(const char **out, void *user, const wf_value *parent, const wf_value *objects,
                              const char *endpoint, wf_error *err)
{
    const checkout_context *self = user;
    wf_arena *arena = self->fetch->arena;
    const char *root = wf_get_text(parent, "root");
    const char *named = option(self, "repository");
    const char *url = wf_get_text(parent, "origin");
    if (root)
        url = wf_git_remote_url(arena, root, NULL);
    wf_mirror_options options = {.login = self->login,
                                 .is_own = wf_streq(root, wf_session_config(self->fetch->session)->root)};
    wf_git_address given;
    if (!url)
        return wf_fail(err, WF_ENOTFOUND, "%s lacks some of its files in Git LFS, and has no remote", root);
    if (named && wf_git_address_parse(&given, arena, named, err) == 0 && wf_streq(given.url, url))
        url = named; /* with its password */
    WF_TRY(wf_git_address_parse(&options.address, arena, url, err));
    if (endpoint && (wf_git_address_parse(&given, arena, endpoint, err) < 0 || !given.host))
        return wf_fail(err, WF_EINVAL, ".lfsconfig must name a server");
    WF_TRY(wf_remote_restrict(&options, self->fetch, endpoint, url != named));
    wf_remote_complete(self->fetch, &options);
    return wf_lfs_get(out, arena, &wf_session_remotes(self->fetch->session)->mirrors, &options, objects,
                      endpoint, err);
}

static int supply_objects(void *user, const wf_value *parent, const char *ids, wf_error *err)
{
    (void)err; /* it is the fetch context's */
    const checkout_context *self = user;
    return wf_remote_fetch_objects(self->fetch, parent, ids);
}

static int supply_history(const wf_value **out, void *user, const wf_value *parent, const char *commit,
                          bool all_refs, wf_error *err)
{
    const checkout_context *self = user;
    wf_fetch_context *fetch = self->fetch;
    wf_remotes *remotes = wf_session_remotes(fetch->session);
    const char *root = remotes->carried ? NULL : wf_get_text(parent, "root"); /* of a clone of the user's */
    const char *url = root ? wf_git_remote_url(fetch->arena, root, NULL) : wf_get_text(parent, "origin");
    wf_mirror_options options = {.login = self->login, .is_own = wf_streq(root, remotes->mirrors.root)};
    if (!url)
        return wf_fail(err, WF_ENOTFOUND, "there is no remote");
    if (root)
        WF_TRY(wf_git_address_parse(&options.address, fetch->arena, url, err));
    else
        WF_TRY(make_options(&options, self, url, false));
    options.ref = commit;
    options.extent = all_refs ? WF_GIT_EVERYTHING : WF_GIT_HISTORY;
    wf_remote_complete(fetch, &options);
    WF_TRY(wf_store_open(&wf_session_config(fetch->session)->store, false, err));
    return wf_mirror_get(out, fetch->arena, &remotes->mirrors, &options, err);
}

/* Tells whether `repository` (may be NULL) means the run's own. */
static bool is_own(const checkout_context *self, const char *repository)
{
    if (!repository)
        return true;
    const wf_value *github = self->request->github;
    const char *server = option(self, "github-server-url");
    return wf_equal_folded(repository, wf_text_at(github, "repository")) &&
           (!server || wf_streq(server, wf_text_at(github, "server_url")));
}

/* Gives the server of the repository that is checked out, or NULL. The token is for that one, and so not for
 * another server's submodule or base. */
static const char *server_of_token(const checkout_context *self)
{
    const char *repository = option(self, "repository");
    const char *url = wf_text_at(self->request->github, "server_url");
    if (!is_own(self, repository))
        url = url_of(self, repository);
    wf_git_address address;
    wf_error ignored;
    if (wf_git_address_parse(&address, self->fetch->arena, url, &ignored) < 0)
        return NULL;
    return address.server;
}

/* Says which server the login is for. A password in the repository's URL serves as a token does, and so for
 * its submodules too. */
static void complete_login(checkout_context *self)
{
    const char *repository = option(self, "repository");
    wf_git_address given;
    wf_error ignored;
    if (self->login.password) {
        self->login.server = server_of_token(self);
    } else if (repository && wf_git_address_parse(&given, self->fetch->arena, repository, &ignored) == 0 &&
               given.password) {
        self->login.server = given.server;
        self->login.user = given.user;
        self->login.password = given.password;
    }
}

/* Gives how much of a repository has to be fetched. */
static wf_git_extent extent_of(const wf_checkout *checkout, const checkout_context *self, bool merges)
{
    if (!checkout->depth || checkout->tags || self->request->any_ref)
        return WF_GIT_EVERYTHING;
    if (checkout->depth > 1 || merges)
        return WF_GIT_HISTORY;
    return WF_GIT_TIP;
}

/* Gives what a checkout of the run's own repository needs of the run. */
static wf_checkout_run describe_run(const checkout_context *self)
{
    wf_arena *arena = self->fetch->arena;
    const wf_value *github = self->request->github;
    const char *folder = wf_session_config(self->fetch->session)->record.folder;
    wf_checkout_run run = {
        .github = github, .url = wf_git_origin_url(arena, github), .config = self->request->own_config};
    if (self->login.ssh_key)
        run.url = url_on(self, wf_text_at(github, "server_url"), wf_text_at(github, "repository"));
    if (folder && wf_is_folder(wf_path_join(arena, folder, WF_RUNS_COPY)))
        run.copy = wf_path_join(arena, folder, WF_RUNS_COPY);
    return run;
}

/* Finds the commit to check out: in the run's snapshot, the user's repository or a mirror. */
static int find_source(wf_checkout *checkout, const checkout_context *self, bool merges)
{
    const char *repository = option(self, "repository");
    wf_git_extent extent = extent_of(checkout, self, merges);
    if (!is_own(self, repository))
        return get_other(&checkout->snapshot, self, repository, checkout->ref, extent);
    checkout->run = describe_run(self);
    int status = wf_remote_choose_own(checkout, self->fetch);
    if (status != WF_ENOTFOUND || !wf_find(checkout->snapshot, "origin"))
        return status;
    const wf_value *fetched = NULL;
    status = wf_remote_own(&fetched, self->fetch, checkout->ref,
                           (wf_mirror_options){.login = self->login, .extent = extent});
    if (status < 0 && status != WF_ESTOPPED)
        return wf_wrap(self->fetch->err, "the repository has no branch, tag or commit '%s'", checkout->ref);
    if (wf_find(fetched, "mirror"))
        checkout->snapshot = fetched;
    return status;
}

/* Gives the branch that `merge: true` means: the pull request's base, or else the default branch of
 * `repository`. That is NULL where only its server knows it. */
static const char *usual_base(const checkout_context *self, const char *repository)
{
    const wf_value *github = self->request->github;
    if (is_own(self, option(self, "repository")) && *wf_text_at(github, "base_ref"))
        return wf_text_at(github, "base_ref");
    if (is_own(self, repository))
        return wf_value_text(wf_dig(github, "event.repository.default_branch"));
    return NULL;
}

/* Finds the commit to merge with. `name` is the input `merge`. */
static int find_base(wf_checkout *checkout, const checkout_context *self, const char *name)
{
    const wf_run_config *config = wf_session_config(self->fetch->session);
    wf_arena *arena = self->fetch->arena;
    const char *repository = option(self, "merge-repository");
    if (!repository)
        repository = option(self, "repository");
    checkout->as_pull_request = wf_equal_folded(name, "true");
    if (checkout->as_pull_request)
        name = usual_base(self, repository);
    const wf_value *found = NULL;
    if (is_own(self, repository))
        WF_TRY(wf_remote_own(&found, self->fetch, name,
                             (wf_mirror_options){.login = self->login, .extent = WF_GIT_HISTORY}));
    else
        WF_TRY(get_other(&found, self, repository, name, WF_GIT_HISTORY));
    wf_value *base = wf_object_clone(arena, found);
    wf_set_text(arena, base, "name", name ? name : "the default branch");
    if (!wf_find(base, "objects"))
        wf_set_text(arena, base, "objects", wf_text_at(config->snapshot, "borrowed"));
    if (!wf_find(checkout->snapshot, "borrowed") && !wf_find(checkout->snapshot, "mirror"))
        return wf_fail(self->fetch->err, WF_EINVAL,
                       "%s is no git repository, so nothing can be merged into it", config->root);
    if (checkout->target >= 0)
        wf_say(&self->fetch->messages, false, "merging %s at %.12s", wf_text_at(base, "name"),
               wf_text_at(base, "commit"));
    checkout->base = base;
    return WF_OK;
}

/* Gives the number of commits to check out, or 0 for those of all branches. */
static unsigned depth_of(const checkout_context *self, bool merges)
{
    const char *given = option(self, "fetch-depth");
    if (!given)
        return merges ? WF_WHOLE_HISTORY : 1;
    double depth = wf_parse_number(wf_span_of(given));
    if (depth > 0)
        return (unsigned)fmin(depth, WF_WHOLE_HISTORY);
    return 0;
}

/* Refuses a fork's code where actions/checkout does. Only a job's checkout is refused, not a search for what
 * it will need. */
static int check_fork(const checkout_context *self)
{
    const wf_value *github = self->request->github;
    const char *repository = option(self, "repository");
    const char *ref = option(self, "ref");
    if (self->request->target < 0 || option_flag(self, "allow-unsafe-pr-checkout", false) ||
        (!ref && is_own(self, repository)))
        return WF_OK;
    return wf_check_fork_checkout(github, repository ? repository : wf_text_at(github, "repository"), ref,
                                  self->fetch->err);
}

static int check_out(wf_checked_out *out, wf_fetch_context *fetch, const wf_checkout_request *request)
{
    checkout_context self = {.fetch = fetch, .request = request};
    self.login = (wf_git_login){.user = "x-access-token",
                                .password = option(&self, "token"),
                                .ssh_key = option(&self, "ssh-key"),
                                .known_hosts = option(&self, "ssh-known-hosts"),
                                .trusts_any_host = !option_flag(&self, "ssh-strict", true)};
    if (wf_holds_placeholder(self.login.password))
        self.login.password = NULL;
    complete_login(&self);
    WF_TRY(check_fork(&self));
    const char *merge = option(&self, "merge");
    if (option_is(&self, "merge", "false"))
        merge = NULL;
    wf_checkout_supplier supplier = {.submodule = supply_submodule,
                                     .large_files = supply_large_files,
                                     .objects = supply_objects,
                                     .history = supply_history,
                                     .user = &self};
    wf_checkout checkout = {.snapshot = wf_session_config(fetch->session)->snapshot,
                            .target = request->target,
                            .scratch = request->scratch,
                            .ref = option(&self, "ref"),
                            .depth = depth_of(&self, merge != NULL),
                            .tags = option_flag(&self, "fetch-tags", false),
                            .old_tags = option_flag(&self, "old-tags", false),
                            .keep_untracked = !option_flag(&self, "clean", true),
                            .submodules = WF_NO_SUBMODULES,
                            .sparse = option(&self, "sparse-checkout"),
                            .cone = option_flag(&self, "sparse-checkout-cone-mode", true),
                            .lfs = option_flag(&self, "lfs", false),
                            .supplier = &supplier,
                            .env = wf_session_config(fetch->session)->net.env,
                            .work_config = request->work_config,
                            .update = request->update,
                            .stop = fetch->stop};
    if (option_is(&self, "submodules", "recursive"))
        checkout.submodules = WF_ALL_SUBMODULES;
    else if (option_flag(&self, "submodules", false))
        checkout.submodules = WF_DIRECT_SUBMODULES;
    if (self.login.password && request->masker)
        WF_TRY(wf_masker_add(request->masker, wf_span_of(self.login.password), fetch->err));
    if (!merge && option(&self, "merge-repository"))
        return wf_fail(fetch->err, WF_EINVAL, "a repository to merge from needs 'merge', to name the branch");
    WF_TRY(find_source(&checkout, &self, merge != NULL));
    if (merge)
        WF_TRY(find_base(&checkout, &self, merge));
    bool may_lack_history = checkout.depth != 1 && *wf_text_at(checkout.snapshot, "shallow");
    if (request->target < 0 && !checkout.submodules && !checkout.lfs && !may_lack_history)
        return wf_git_choose_commit(out, fetch->arena, &checkout, fetch->err);
    return wf_git_checkout(out, fetch->arena, &checkout, fetch->err);
}

int wf_remote_checkout(wf_checked_out *out, wf_fetch_context *fetch, const wf_checkout_request *request)
{
    int status = check_out(out, fetch, request);
    if (wf_remote_recover(fetch, status))
        status = check_out(out, fetch, request);
    return status;
}
