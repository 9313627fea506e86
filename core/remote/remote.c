#include "remote/internal.h"

#include "git/libgit2.h"
#include "git/repo_info.h"
#include "git/snapshot.h"
#include "model/loader.h"

#define PUBLIC_SERVER "https://github.com"

wf_remotes *wf_remotes_new(wf_arena *arena, const wf_run_config *config, bool is_repository)
{
    wf_remotes *remotes = WF_NEW(arena, wf_remotes);
    if (!remotes)
        return NULL;
    *remotes = (wf_remotes){.lock = PTHREAD_MUTEX_INITIALIZER};
    wf_mirrors_init(&remotes->mirrors, wf_path_join(arena, config->store.cache, "git"),
                    is_repository ? config->root : NULL, (wf_net){config->net.env, true});
    remotes->announced = wf_map(&remotes->arena);
    remotes->failures = wf_map(&remotes->arena);
    remotes->settled = wf_map(&remotes->arena);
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
    wf_stubs spare = {WF_NEW_ARRAY(arena, wf_stub, config->stubs.count), 0};
    for (; spare.items && spare.count < config->stubs.count; spare.count++)
        spare.items[spare.count].pattern = config->stubs.items[spare.count].pattern;
    return spare;
}

const char *wf_remote_own_url(wf_arena *arena, wf_session *session, const char *remote)
{
    const char *root = wf_session_remotes(session)->mirrors.root;
    return root ? wf_git_remote_url(arena, root, remote) : NULL;
}

const char *wf_remote_home(wf_arena *arena, wf_session *session)
{
    const wf_run_config *config = wf_session_config(session);
    const char *origin =
        wf_streq(config->github_server, PUBLIC_SERVER) ? wf_remote_own_url(arena, session, NULL) : NULL;
    wf_value *facts = wf_object(arena);
    if (origin)
        wf_git_describe_remote(facts, arena, origin);
    return wf_find(facts, "server_url") ? wf_text_at(facts, "server_url") : config->github_server;
}

void wf_remote_complete(wf_fetch_context *fetch, wf_mirror_options *options)
{
    const wf_git_address *address = &options->address;
    const char *token = wf_text_at(wf_session_config(fetch->session)->input.secrets, "GITHUB_TOKEN");
    wf_git_login *login = &options->login;
    wf_git_address home;
    wf_error ignored;
    options->messages = fetch->messages;
    options->stop = fetch->stop;
    if (!address->server || (login->password && wf_streq(login->server, address->server)))
        return;
    login->server = address->server;
    login->is_optional = !address->password;
    login->user = address->user ? address->user : "x-access-token";
    login->password = address->password ? address->password : address->user ? "" : NULL;
    if (address->user && !address->password) /* a token alone, or else a name for the user's helper */
        login->name_only = true;
    else if (!address->user && *token &&
             wf_git_address_parse(&home, fetch->arena, wf_remote_home(fetch->arena, fetch->session),
                                  &ignored) == 0 &&
             wf_streq(home.server, address->server))
        login->password = token;
}

/* OWNER/REPO may be on another server here than where the bundle was made. */
static const wf_value *find_carried(const wf_fetch_context *fetch, const wf_mirror_options *options)
{
    const wf_value *found = NULL;
    WF_EACH(entry, wf_session_remotes(fetch->session)->carried) {
        const char *name = wf_get_text(entry->value, "name"), *origin = wf_get_text(entry->value, "origin");
        const char *tail = wf_format(fetch->arena, "/%s", wf_text_at(entry->value, "repository"));
        if ((name && !wf_streq(name, options->ref ? options->ref : "HEAD")) ||
            (!origin && !options->tags_first))
            continue;
        if (wf_streq(origin, options->address.url) && (!found || wf_find(found, "origin")))
            return entry->value;
        if (!found && wf_ends_with(options->address.url, tail))
            found = entry->value;
    }
    wf_value *here = found ? wf_object_clone(fetch->arena, found) : NULL;
    wf_set_text(fetch->arena, here, "origin", options->address.url);
    return here;
}

int wf_remote_get_quietly(const wf_value **out, wf_fetch_context *fetch, wf_mirror_options *options)
{
    if ((*out = find_carried(fetch, options)))
        return WF_OK;
    WF_TRY(wf_store_open(&wf_session_config(fetch->session)->store, false,
                         fetch->err)); /* a plan has not looked yet */
    wf_remote_complete(fetch, options);
    const wf_value *pin = wf_pin_for(fetch, options);
    wf_mirror_options pinned = *options;
    pinned.ref = pin ? wf_pin_object(pin) : options->ref;
    WF_TRY(
        wf_mirror_get(out, fetch->arena, &wf_session_remotes(fetch->session)->mirrors, &pinned, fetch->err));
    if (pin)
        *out = wf_pin_name(fetch->arena, *out, pin);
    fetch->used = fetch->used ? fetch->used : wf_map(fetch->arena);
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
    bool recovered = false;
    WF_EACH(folder,
            status == WF_ESYSTEM && !strstr(fetch->err->message, "No space left") ? fetch->used : NULL)
        recovered |= wf_mirror_discard_if_damaged(&wf_session_remotes(fetch->session)->mirrors, folder->key,
                                                  &fetch->messages, fetch->stop);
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
    return wf_remote_get(out, fetch, &options);
}

static const char *name_of(wf_arena *arena, const wf_reference *reference)
{
    return wf_format(arena, "%s@%s", reference->repository, reference->ref);
}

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
    wf_set(arena, remotes->failures, name_of(arena, reference), noted);
    pthread_mutex_unlock(&remotes->lock);
    return status;
}

int wf_remote_repository(const wf_value **out, wf_fetch_context *fetch, const wf_reference *reference)
{
    wf_remotes *remotes = wf_session_remotes(fetch->session);
    if (wf_leaves_repository(fetch->arena, reference))
        return wf_fail(fetch->err, WF_EINVAL, "the path '%s' leads out of the repository", reference->path);
    pthread_mutex_lock(&remotes->lock);
    const wf_value *failure = wf_value_get(remotes->failures, name_of(fetch->arena, reference));
    pthread_mutex_unlock(&remotes->lock);
    if (failure)
        return wf_fail(fetch->err, (int)wf_number_at(failure, "code"), "%s", wf_text_at(failure, "message"));
    return note_failure(fetch, reference, get_repository(out, fetch, reference));
}

/* Reading the file now shows a damaged mirror while that can still be mended. */
static int get_readable(const wf_value **out, wf_fetch_context *fetch, const wf_reference *reference)
{
    WF_AUTO_BUF wf_buf text = {0};
    WF_TRY(wf_remote_repository(out, fetch, reference));
    int status = wf_snapshot_read(&text, *out, reference->path, SIZE_MAX, fetch->err);
    return status == WF_ENOTFOUND ? WF_OK : status;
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
    const char *name = root ? wf_path_within(WF_REMOTE_ROOT, root) : NULL;
    return name && wf_reference_parse(out, arena, name);
}

void wf_remote_name_workflow(wf_value *job, wf_arena *arena, wf_session *session, const wf_workflow *workflow)
{
    wf_reference reference;
    if (!wf_remote_of_root(&reference, arena, workflow->foreign_root))
        return;
    const wf_value *commit = wf_source_mounted(wf_session_source(session), workflow->foreign_root);
    const char *file = wf_path_within(workflow->foreign_root, workflow->path),
               *ref = wf_get_text(commit, "ref");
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
    return wf_remote_recover(fetch, status) ? unpack(commit, fetch, reference, request) : status;
}
