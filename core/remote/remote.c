#include "remote/internal.h"

#include "git/libgit2.h"
#include "git/repo_info.h"
#include "git/snapshot.h"
#include "model/loader.h"
#include "model/secrets.h"

#define PUBLIC_SERVER "https://github.com"

wf_remotes *wf_remotes_new(wf_arena *arena, const wf_run_config *config, bool is_repository)
{
    wf_remotes *remotes = WF_NEW(arena, wf_remotes);
    if (!remotes)
        return NULL;
    *remotes = (wf_remotes){.lock = PTHREAD_MUTEX_INITIALIZER};
    const char *own_root = is_repository ? config->root : NULL;
    wf_mirrors_init(&remotes->mirrors, wf_path_join(arena, config->store.cache, "git"), own_root,
                    (wf_net){.env = config->net.env, .offline = true});
    remotes->announced = wf_map(&remotes->arena);
    remotes->failures = wf_map(&remotes->arena);
    remotes->own_refs = wf_map(&remotes->arena);
    return remotes;
}

wf_mirrors *wf_remotes_mirrors(wf_remotes *remotes)
{
    return &remotes->mirrors;
}

bool wf_remotes_have_failures(const wf_remotes *remotes)
{
    return wf_value_count(remotes->failures) > 0;
}

void wf_remotes_set_carried(wf_remotes *remotes, const wf_value *commits)
{
    remotes->carried = commits;
}

const wf_value *wf_remotes_carried(const wf_remotes *remotes)
{
    return remotes->carried;
}

void wf_fetch_warn_stale(const wf_fetch_context *fetch, const char *message)
{
    if (fetch->warn_stale)
        fetch->warn_stale(fetch->messages.user, message);
    else
        wf_emit_gap(wf_session_events(fetch->session), wf_session_masker(fetch->session),
                    (wf_gap){.kind = WF_GAP_STALE_REF}, "%s", message);
}

void wf_remotes_free(wf_remotes *remotes)
{
    if (!remotes)
        return;
    wf_mirrors_free(&remotes->mirrors);
    wf_arena_free(&remotes->arena);
}

wf_stubs wf_remote_copy_stubs(wf_arena *arena, const wf_run_config *config)
{
    wf_stub *items = WF_NEW_ARRAY(arena, wf_stub, config->stubs.count);
    if (!items)
        return (wf_stubs){0};
    for (size_t i = 0; i < config->stubs.count; i++)
        items[i].pattern = config->stubs.items[i].pattern;
    return (wf_stubs){
        .items = items, .count = config->stubs.count, .lone_workflow = config->stubs.lone_workflow};
}

const char *wf_remote_own_url(wf_arena *arena, wf_session *session, const char *remote)
{
    const char *root = wf_session_remotes(session)->mirrors.root;
    if (!root)
        return NULL;
    return wf_git_remote_url(arena, root, remote);
}

const char *wf_remote_home(wf_arena *arena, wf_session *session)
{
    const char *server = wf_session_config(session)->github_server;
    if (!wf_streq(server, PUBLIC_SERVER))
        return server;
    const char *origin = wf_remote_own_url(arena, session, NULL);
    if (!origin)
        return server;
    wf_value *facts = wf_object(arena);
    wf_git_describe_remote(facts, arena, origin);
    if (!wf_find(facts, "server_url"))
        return server;
    return wf_text_at(facts, "server_url");
}

/* Gives the secret GITHUB_TOKEN if `server` is the one that it is for, and otherwise NULL. */
static const char *token_for(const wf_fetch_context *fetch, const char *server)
{
    const char *token = wf_text_at(wf_session_config(fetch->session)->input.secrets, "GITHUB_TOKEN");
    if (!*token)
        return NULL;
    const char *home_url = wf_remote_home(fetch->arena, fetch->session);
    wf_git_address home;
    wf_error ignored;
    if (wf_git_address_parse(&home, fetch->arena, home_url, &ignored) < 0 || !wf_streq(home.server, server))
        return NULL;
    return token;
}

void wf_remote_complete(wf_fetch_context *fetch, wf_mirror_options *options)
{
    const wf_git_address *address = &options->address;
    wf_git_login *login = &options->login;
    options->messages = fetch->messages;
    options->stop = fetch->stop;
    if (wf_holds_placeholder(login->password))
        login->password = NULL;
    if (!address->server || (login->password && wf_streq(login->server, address->server)))
        return;
    login->server = address->server;
    login->is_optional = !address->password;
    login->user = address->user ? address->user : "x-access-token";
    login->password = address->password;
    if (!address->user) {
        const char *token = token_for(fetch, address->server);
        if (token)
            login->password = token;
    } else if (!address->password) { /* a token alone, or else a name for the user's helper */
        login->password = "";
        login->name_only = true;
    }
}

/* Finds the carried commit that the options ask for, or gives NULL. OWNER/REPO may be on another server here
 * than where the bundle was made. */
static const wf_value *find_carried(const wf_fetch_context *fetch, const wf_mirror_options *options)
{
    const char *ref = options->ref ? options->ref : "HEAD";
    const wf_value *found = NULL;
    WF_EACH(entry, wf_session_remotes(fetch->session)->carried) {
        const char *name = wf_get_text(entry->value, "name");
        const char *origin = wf_get_text(entry->value, "origin");
        const char *tail = wf_format(fetch->arena, "/%s", wf_text_at(entry->value, "repository"));
        if ((name && !wf_streq(name, ref)) || (!origin && !options->tags_first))
            continue;
        if (wf_streq(origin, options->address.url) && (!found || wf_find(found, "origin")))
            return entry->value;
        if (!found && wf_ends_with(options->address.url, tail))
            found = entry->value;
    }
    if (!found)
        return NULL;
    wf_value *here = wf_object_clone(fetch->arena, found);
    wf_set_text(fetch->arena, here, "origin", options->address.url);
    return here;
}

/* Gets a commit from a mirror: that of `pin`, or if that is NULL the one that the options name. */
static int get_by_pin(const wf_value **out, wf_fetch_context *fetch, wf_mirror_options options,
                      const wf_value *pin)
{
    if (pin)
        options.ref = wf_pin_object(pin);
    WF_TRY(
        wf_mirror_get(out, fetch->arena, &wf_session_remotes(fetch->session)->mirrors, &options, fetch->err));
    if (pin)
        *out = wf_pin_name(fetch->arena, *out, pin);
    return WF_OK;
}

int wf_remote_get_quietly(const wf_value **out, wf_fetch_context *fetch, wf_mirror_options *options)
{
    *out = find_carried(fetch, options);
    if (*out)
        return WF_OK;
    /* A plan has not opened the store yet. */
    WF_TRY(wf_store_open(&wf_session_config(fetch->session)->store, false, fetch->err));
    wf_remote_complete(fetch, options);
    WF_TRY(get_by_pin(out, fetch, *options, wf_pin_for(fetch, options)));
    /* The ref may have moved since it was fetched into the repository's other mirror. */
    const wf_value *first = wf_pin_if_moved(fetch, options->ref, *out);
    if (first)
        WF_TRY(get_by_pin(out, fetch, *options, first));
    if (!fetch->used)
        fetch->used = wf_map(fetch->arena);
    wf_set(fetch->arena, fetch->used, wf_text_at(*out, "mirror"), NULL);
    return WF_OK;
}

int wf_remote_get(const wf_value **out, wf_fetch_context *fetch, wf_mirror_options *options)
{
    WF_TRY(wf_remote_get_quietly(out, fetch, options));
    wf_remote_announce(fetch, options->ref, *out);
    return WF_OK;
}

bool wf_remote_recover(wf_fetch_context *fetch, int status)
{
    if (status != WF_ESYSTEM || wf_error_is_disk_full(fetch->err))
        return false;
    wf_mirrors *mirrors = &wf_session_remotes(fetch->session)->mirrors;
    bool recovered = false;
    WF_EACH(folder, fetch->used) {
        if (wf_mirror_discard_if_damaged(mirrors, folder->key, &fetch->messages, fetch->stop))
            recovered = true;
    }
    return recovered;
}

static int get_repository(const wf_value **out, wf_fetch_context *fetch, const wf_reference *reference)
{
    wf_arena *arena = fetch->arena;
    wf_mirror_options options = {.ref = reference->ref, .tags_first = true};
    if (!wf_git_is_short_name(reference->repository))
        return wf_fail(fetch->err, WF_EINVAL, "'%s' is not of the form OWNER/REPO", reference->repository);
    WF_TRY(wf_git_address_parse(
        &options.address, arena,
        wf_path_join(arena, wf_session_config(fetch->session)->github_server, reference->repository),
        fetch->err));
    WF_TRY(wf_remote_restrict(&options, fetch, NULL, true));
    return wf_remote_get(out, fetch, &options);
}

static const char *name_of(wf_arena *arena, const wf_reference *reference)
{
    return wf_format(arena, "%s@%s", reference->repository, reference->ref);
}

/* Gives the key of a failure. What an isolated job is refused, another may get. */
static const char *failure_key(wf_arena *arena, const wf_fetch_context *fetch, const wf_reference *reference)
{
    return wf_format(arena, "%d %s", fetch->is_isolated, name_of(arena, reference));
}

/* Makes an error stand for the rest of the run, unless it is a stop. Returns `status`. */
static int note_failure(const wf_fetch_context *fetch, const wf_reference *reference, int status)
{
    wf_remotes *remotes = wf_session_remotes(fetch->session);
    wf_arena *arena = &remotes->arena;
    if (status == 0 || status == WF_ESTOPPED)
        return status;
    pthread_mutex_lock(&remotes->lock);
    wf_value *noted = wf_object(arena);
    wf_set_number(arena, noted, "code", status);
    wf_set_text(arena, noted, "message", wf_strdup(arena, fetch->err->message));
    wf_set(arena, remotes->failures, failure_key(arena, fetch, reference), noted);
    pthread_mutex_unlock(&remotes->lock);
    return status;
}

int wf_remote_repository(const wf_value **out, wf_fetch_context *fetch, const wf_reference *reference)
{
    wf_remotes *remotes = wf_session_remotes(fetch->session);
    if (wf_leaves_repository(fetch->arena, reference))
        return wf_fail(fetch->err, WF_EINVAL, "the path '%s' leads out of the repository", reference->path);
    pthread_mutex_lock(&remotes->lock);
    const wf_value *failure = wf_value_get(remotes->failures, failure_key(fetch->arena, fetch, reference));
    pthread_mutex_unlock(&remotes->lock);
    if (failure)
        return wf_fail(fetch->err, (int)wf_number_at(failure, "code"), "%s", wf_text_at(failure, "message"));
    return note_failure(fetch, reference, get_repository(out, fetch, reference));
}

/* Gets a repository and reads the reference's file, which shows a damaged mirror while that can still be
 * mended. */
static int get_readable(const wf_value **out, wf_fetch_context *fetch, const wf_reference *reference)
{
    WF_AUTO_BUF wf_buf text = {0};
    WF_TRY(wf_remote_repository(out, fetch, reference));
    int status = wf_snapshot_read(&text, *out, reference->path, SIZE_MAX, fetch->err);
    if (status == WF_ENOTFOUND)
        return WF_OK;
    return status;
}

int wf_remote_mount(const char **out, wf_fetch_context *fetch, const wf_reference *reference)
{
    const wf_value *found = NULL;
    int status = get_readable(&found, fetch, reference);
    if (wf_remote_recover(fetch, status))
        status = get_readable(&found, fetch, reference);
    WF_TRY(note_failure(fetch, reference, status));
    *out = wf_path_join(fetch->arena, WF_REMOTE_ROOT, name_of(fetch->arena, reference));
    return wf_source_mount(wf_session_source(fetch->session), *out, found, fetch->err);
}

bool wf_remote_of_root(wf_reference *out, wf_arena *arena, const char *root)
{
    if (!root)
        return false;
    const char *name = wf_path_within(WF_REMOTE_ROOT, root);
    return name && wf_reference_parse(out, arena, name);
}

void wf_remote_name_workflow(wf_value *job, wf_arena *arena, wf_session *session, const wf_workflow *workflow)
{
    wf_reference reference;
    if (!wf_remote_of_root(&reference, arena, workflow->foreign_root))
        return;
    const wf_value *commit = wf_source_mounted(wf_session_source(session), workflow->foreign_root);
    const char *file = wf_path_within(workflow->foreign_root, workflow->path);
    const char *ref = wf_get_text(commit, "ref");
    wf_set_text(arena, job, "workflow_ref",
                wf_format(arena, "%s/%s@%s", reference.repository, file, ref ? ref : reference.ref));
    wf_set_text(arena, job, "workflow_sha", wf_text_at(commit, "commit"));
    wf_set_text(arena, job, "workflow_repository", reference.repository);
    wf_set_text(arena, job, "workflow_file_path", file);
}

static int unpack(const char **commit, wf_fetch_context *fetch, const wf_reference *reference,
                  wf_checkout request)
{
    wf_checked_out result;
    WF_TRY(wf_remote_repository(&request.snapshot, fetch, reference));
    *commit = wf_text_at(request.snapshot, "commit");
    return wf_git_checkout(&result, fetch->arena, &request, fetch->err);
}

int wf_remote_unpack(const char **commit, wf_fetch_context *fetch, const wf_reference *reference, int target,
                     const char *scratch)
{
    wf_checkout request = {.target = target, .scratch = scratch, .files_only = true, .stop = fetch->stop};
    int status = unpack(commit, fetch, reference, request);
    if (wf_remote_recover(fetch, status))
        status = unpack(commit, fetch, reference, request);
    return status;
}
