/* One run's view of the mirrors, and the choice between the server and a stored copy. */
#include "git/mirror/internal.h"

#include "git/mirror/store.h"

#include <unistd.h>

enum { FETCH_SECONDS = 120 };

void wf_mirrors_init(wf_mirrors *mirrors, const char *store, const char *root, wf_net net)
{
    *mirrors = (wf_mirrors){.store = store, .root = root, .net = net, .lock = PTHREAD_MUTEX_INITIALIZER};
    mirrors->listings = wf_map(&mirrors->arena);
    mirrors->holds = wf_map(&mirrors->arena);
    mirrors->stalled_hosts = wf_map(&mirrors->arena);
}

void wf_mirrors_free(wf_mirrors *mirrors)
{
    WF_EACH(hold, mirrors->holds) {
        if (hold->value)
            wf_close(&(int){(int)hold->value->number});
    }
    wf_arena_free(&mirrors->arena);
}

/* Gives what the table has for `key`. If it has nothing, `value` (may be NULL) is entered first. */
static const wf_value *remember(wf_mirrors *mirrors, wf_value *table, const char *key, const wf_value *value)
{
    wf_arena *arena = &mirrors->arena;
    pthread_mutex_lock(&mirrors->lock);
    if (value && !wf_find(table, key))
        wf_set(arena, table, wf_strdup(arena, key), wf_value_copy(arena, value));
    const wf_value *known = value;
    if (!arena->failed)
        known = wf_value_get(table, key);
    pthread_mutex_unlock(&mirrors->lock);
    return known;
}

void wf_mirrors_hold(wf_mirrors *mirrors, const char *folder)
{
    if (remember(mirrors, mirrors->holds, folder, NULL))
        return;
    int fd = wf_mirror_hold(folder);
    if (fd < 0)
        return;
    wf_value number = {.kind = WF_NUMBER, .number = fd};
    if (wf_value_number(remember(mirrors, mirrors->holds, folder, &number)) != fd)
        close(fd); /* another thread was first */
}

/* Makes a listing from the mirror's record. `cause` (may be NULL) says why the server's is not used. */
static const wf_value *stored_listing(const wf_mirror_request *request, const char *cause)
{
    wf_value *listing = wf_object_clone(request->arena, request->record);
    wf_set(request->arena, listing, "stored", wf_bool(true));
    wf_set_text(request->arena, listing, "cause", wf_strdup(request->arena, cause));
    return listing;
}

/* Fails a restricted request that has no stored copy which it may read. `cause` may be NULL. */
static int fail_not_readable(const wf_mirror_request *request, const char *cause)
{
    const wf_mirror_options *options = request->options;
    const char *users =
        wf_mirror_folder(request->arena, request->mirrors->store, options->address.url, false);
    const char *start = cause ? wf_format(request->arena, "%s; ", cause) : "";
    if (!request->record && !wf_exists(users))
        return wf_fail(request->err, WF_EUNREACHABLE, "%sno copy is stored", start);
    return wf_fail(request->err, WF_EUNREACHABLE,
                   "%sno copy is stored but one that was fetched with other credentials; %s", start,
                   options->login.how_to_grant);
}

static int get_stored(const wf_value **out, wf_mirror_request *request)
{
    const char *cause = wf_get_text(request->listing, "cause");
    if (!request->new_reader && !wf_mirror_may_read(request))
        return fail_not_readable(request, cause);
    wf_error why = {0};
    if (wf_listing_resolve(request) && wf_mirror_describe(out, request, &why) == 0)
        return WF_OK;
    if (request->ref && why.code != WF_EINVAL)
        return wf_fail(request->err, WF_EUNREACHABLE, "the mirror %s is damaged: %s", request->folder,
                       why.message);
    const char *which = request->ref && request->record ? " with that much history" : "";
    if (cause)
        return wf_fail(request->err, WF_EUNREACHABLE, "%s; no copy%s is stored", cause, which);
    return wf_fail(request->err, WF_EUNREACHABLE, "no copy%s is stored", which);
}

/* Keeps the request's listing for the rest of the run, and gives the run's. A listing that the run has
 * already is only added to: the refs that it has keep their meaning. */
static const wf_value *keep_listing(wf_mirror_request *request)
{
    wf_mirrors *mirrors = request->mirrors;
    wf_arena *arena = &mirrors->arena;
    pthread_mutex_lock(&mirrors->lock);
    const wf_value *known = wf_value_get(mirrors->listings, request->folder);
    const wf_value *copy = wf_value_copy(arena, request->listing);
    wf_value *merged = wf_object_clone(arena, copy);
    wf_value *refs = wf_map(arena);
    wf_extend(arena, refs, wf_value_get(copy, "refs"));
    wf_extend(arena, refs, wf_value_get(known, "refs"));
    wf_extend(arena, merged, known);
    wf_set(arena, merged, "refs", refs);
    wf_set(arena, mirrors->listings, wf_strdup(arena, request->folder), merged);
    if (arena->failed)
        request->arena->failed = true;
    pthread_mutex_unlock(&mirrors->lock);
    return merged;
}

/* Asks the server for its listing. One that has stalled in this run is spared that if a copy is stored. */
static int ask_server(wf_mirror_request *request)
{
    wf_mirrors *mirrors = request->mirrors;
    const char *host = request->options->address.host;
    if (host && request->record) {
        const wf_value *message = remember(mirrors, mirrors->stalled_hosts, host, NULL);
        if (message)
            return wf_fail(request->err, WF_EUNREACHABLE, "%s", wf_value_text(message));
    }
    int status = wf_mirror_may_read(request) ? wf_listing_fetch(request) : wf_mirror_ask_to_read(request);
    if (status == WF_EUNREACHABLE && host && request->failure.stalled)
        remember(mirrors, mirrors->stalled_hosts, host, wf_string(request->arena, request->err->message));
    return status;
}

static int get_online(const wf_value **out, wf_mirror_request *request)
{
    const wf_value *known = remember(request->mirrors, request->mirrors->listings, request->folder, NULL);
    request->listing = known;
    if (wf_flag_at(known, "stored"))
        return get_stored(out, request);
    if (known && wf_mirror_may_read(request) && wf_listing_resolve(request))
        return wf_mirror_update(out, request);
    int status = ask_server(request);
    if (known) {
        WF_TRY(status);
        request->listing = keep_listing(request);
        return wf_mirror_update(out, request);
    }
    if (status == WF_OK)
        status = wf_mirror_update(out, request);
    if (status == WF_EUNREACHABLE) {
        request->listing = stored_listing(request, request->err->message);
        status = get_stored(out, request);
    }
    if (status == WF_OK)
        keep_listing(request);
    return status;
}

static int get(const wf_value **out, wf_mirror_request *request)
{
    const wf_mirror_options *options = request->options;
    if (options->ref && !wf_git_is_ref_name(options->ref))
        return wf_fail(request->err, WF_EINVAL, "'%s' is not a valid name for a ref", options->ref);
    if (options->login.is_restricted && !options->login.ssh_key &&
        wf_git_address_needs_ssh(&options->address))
        return wf_fail(request->err, WF_ENOTFOUND, "it needs a key: pass an `ssh-key`; or, %s",
                       options->login.how_to_grant);
    WF_AUTO_FD int lock = -1;
    if (!request->mirrors->net.offline)
        WF_TRY(wf_mirror_lock(&lock, request->folder, &options->messages, options->stop, request->err));
    if (lock >= 0 || wf_exists(request->folder))
        wf_mirrors_hold(request->mirrors, request->folder);
    WF_TRY(wf_mirror_read_record(&request->record, request->arena, request->folder, request->err));
    wf_error absent;
    if (wf_git_is_id(options->ref) && options->extent < WF_GIT_EVERYTHING && wf_mirror_may_read(request) &&
        wf_listing_resolve(request) && wf_mirror_describe(out, request, &absent) == 0)
        return WF_OK; /* no server can change what an id means */
    if (lock >= 0)
        return get_online(out, request);
    request->listing = remember(request->mirrors, request->mirrors->listings, request->folder, NULL);
    if (!request->listing) {
        request->listing = stored_listing(request, NULL);
        request->listing = keep_listing(request);
    }
    return get_stored(out, request);
}

int wf_mirror_get(const wf_value **out, wf_arena *arena, wf_mirrors *mirrors,
                  const wf_mirror_options *options, wf_error *err)
{
    const char *url = options->address.url;
    wf_mirror_request request = {
        .mirrors = mirrors,
        .options = options,
        .arena = arena,
        .err = err,
        .folder = wf_mirror_folder(arena, mirrors->store, url, options->login.is_restricted)};
    WF_TRY(wf_arena_check(arena, err));
    int status = get(out, &request);
    if (status == WF_EUNREACHABLE && mirrors->net.offline && !options->login.is_restricted) {
        /* What was fetched for an isolated job serves anyone. */
        wf_error absent;
        wf_mirror_request other = {.mirrors = mirrors,
                                   .options = options,
                                   .arena = arena,
                                   .err = request.record ? &absent : err,
                                   .folder = wf_mirror_folder(arena, mirrors->store, url, true)};
        if (wf_exists(other.folder))
            status = get(out, &other);
    }
    if (status < 0)
        return wf_wrap(err, "%s", options->address.url);
    return wf_arena_check(arena, err);
}

/* The settings of the user's repository that git is given in a mirror. */
typedef struct settings_copy {
    wf_arena *arena;
    wf_value *settings;
    bool with_access; /* also those for credentials and transports */
} settings_copy;

static bool is_access_setting(const char *name)
{
    return wf_starts_with(name, "credential.") || wf_starts_with(name, "http.") ||
           wf_word_in(name, "core.sshcommand lfs.url");
}

static int copy_setting(const git_config_entry *entry, void *user)
{
    const settings_copy *copy = user;
    const char *name = entry->name;
    if (wf_starts_with(name, "url.") || (copy->with_access && is_access_setting(name))) {
        const char *value = entry->value ? entry->value : "true";
        wf_push(copy->arena, copy->settings, wf_string_copy(copy->arena, wf_span_of(name)));
        wf_push(copy->arena, copy->settings, wf_string_copy(copy->arena, wf_span_of(value)));
    }
    return 0;
}

wf_git_call wf_mirror_call(wf_arena *arena, const wf_mirrors *mirrors, const wf_mirror_options *options)
{
    settings_copy copy = {.arena = arena, .settings = wf_array(arena), .with_access = options->is_own};
    WF_GIT(git_repository, repository);
    WF_GIT(git_config, config);
    WF_GIT(git_config, local);
    wf_error ignored;
    if (mirrors->root && wf_git_open(&repository, mirrors->root, &ignored) == 0 &&
        git_repository_config(&config, repository) == 0 &&
        git_config_open_level(&local, config, GIT_CONFIG_LEVEL_LOCAL) == 0)
        git_config_foreach(local, copy_setting, &copy);
    return (wf_git_call){
        .env = mirrors->net.env,
        .settings = copy.settings,
        .login = &options->login,
        .folder = wf_mirror_folder(arena, mirrors->store, options->address.url, options->login.is_restricted),
        .quiet_seconds = FETCH_SECONDS,
        .messages = options->messages,
        .stop = options->stop};
}
