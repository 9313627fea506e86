#include "git/mirror/internal.h"

#include "git/mirror/store.h"

#include <unistd.h>

enum { FETCH_SECONDS = 120 };

void wf_mirrors_init(wf_mirrors *mirrors, const char *store, const char *root, wf_net net)
{
    *mirrors = (wf_mirrors){store, root, net, PTHREAD_MUTEX_INITIALIZER};
    mirrors->listings = wf_map(&mirrors->arena);
    mirrors->holds = wf_map(&mirrors->arena);
    mirrors->silent = wf_map(&mirrors->arena);
}

void wf_mirrors_free(wf_mirrors *mirrors)
{
    WF_EACH(hold, mirrors->holds)
        wf_close(&(int){hold->value ? (int)hold->value->number : -1});
    wf_arena_free(&mirrors->arena);
}

/* What the table has for `key`, which is `value` (may be NULL) if it had nothing. */
static const wf_value *remember(wf_mirrors *mirrors, wf_value *table, const char *key, const wf_value *value)
{
    wf_arena *arena = &mirrors->arena;
    pthread_mutex_lock(&mirrors->lock);
    if (value && !wf_find(table, key))
        wf_set(arena, table, wf_strdup(arena, key), wf_value_copy(arena, value));
    const wf_value *known = arena->failed ? value : wf_value_get(table, key);
    pthread_mutex_unlock(&mirrors->lock);
    return known;
}

void wf_mirrors_hold(wf_mirrors *mirrors, const char *folder)
{
    int fd = remember(mirrors, mirrors->holds, folder, NULL) ? -1 : wf_mirror_hold(folder);
    wf_value number = {.kind = WF_NUMBER, .number = fd};
    if (fd >= 0 && wf_value_number(remember(mirrors, mirrors->holds, folder, &number)) != fd)
        close(fd);
}

static const wf_value *stored_listing(const wf_mirror_request *g, const char *cause)
{
    wf_value *listing = wf_object_clone(g->arena, g->record);
    wf_set(g->arena, listing, "stored", wf_bool(true));
    wf_set_text(g->arena, listing, "cause", wf_strdup(g->arena, cause));
    return listing;
}

static int get_stored(const wf_value **out, wf_mirror_request *g)
{
    const char *cause = wf_get_text(g->listing, "cause");
    wf_error why = {0};
    if (wf_listing_resolve(g) && wf_mirror_describe(out, g, &why) == 0)
        return WF_OK;
    if (g->ref && why.code != WF_EINVAL)
        return wf_fail(g->err, WF_EUNREACHABLE, "the mirror %s is damaged: %s", g->folder, why.message);
    return wf_fail(g->err, WF_EUNREACHABLE, "%s%sno copy%s is stored", cause ? cause : "", cause ? "; " : "",
                   g->ref && g->record ? " with that much history" : "");
}

/* A listing that the run has already is only added to: the refs that it has keep their meaning. */
static const wf_value *fix_listing(wf_mirror_request *g)
{
    wf_mirrors *mirrors = g->mirrors;
    wf_arena *arena = &mirrors->arena;
    pthread_mutex_lock(&mirrors->lock);
    const wf_value *known = wf_value_get(mirrors->listings, g->folder),
                   *copy = wf_value_copy(arena, g->listing);
    wf_value *merged = wf_object_clone(arena, copy), *refs = wf_map(arena);
    wf_extend(arena, refs, wf_value_get(copy, "refs"));
    wf_extend(arena, refs, wf_value_get(known, "refs"));
    wf_extend(arena, merged, known);
    wf_set(arena, merged, "refs", refs);
    wf_set(arena, mirrors->listings, wf_strdup(arena, g->folder), merged);
    g->arena->failed |= arena->failed;
    pthread_mutex_unlock(&mirrors->lock);
    return merged;
}

static int get_online(const wf_value **out, wf_mirror_request *g)
{
    const wf_value *known = g->listing = remember(g->mirrors, g->mirrors->listings, g->folder, NULL);
    if (wf_flag_at(known, "stored"))
        return get_stored(out, g);
    if (known && wf_listing_resolve(g))
        return wf_mirror_update(out, g);
    const char *host = g->options->address.host;
    const wf_value *silent = host && g->record ? remember(g->mirrors, g->mirrors->silent, host, NULL) : NULL;
    int status = silent ? wf_fail(g->err, WF_EUNREACHABLE, "%s", wf_value_text(silent)) : wf_listing_ask(g);
    if (status == WF_EUNREACHABLE && host && g->failure.stalled)
        remember(g->mirrors, g->mirrors->silent, host, wf_string(g->arena, g->err->message));
    if (status == 0 && known)
        g->listing = fix_listing(g);
    if (status == 0)
        status = wf_mirror_update(out, g);
    if (status == WF_EUNREACHABLE && !known) {
        g->listing = stored_listing(g, g->err->message);
        status = get_stored(out, g);
    }
    if (status == 0 && !known)
        fix_listing(g);
    return status;
}

static int get(const wf_value **out, wf_mirror_request *g)
{
    const wf_mirror_options *options = g->options;
    if (options->ref && !wf_git_is_ref_name(options->ref))
        return wf_fail(g->err, WF_EINVAL, "'%s' is not a valid name for a ref", options->ref);
    WF_AUTO_FD int lock = -1;
    if (!g->mirrors->net.offline)
        WF_TRY(wf_mirror_lock(&lock, g->folder, &options->messages, options->stop, g->err));
    if (lock >= 0 || wf_exists(g->folder))
        wf_mirrors_hold(g->mirrors, g->folder);
    WF_TRY(wf_mirror_read_record(&g->record, g->arena, g->folder, g->err));
    wf_error absent;
    if (wf_git_is_id(options->ref) && options->extent < WF_GIT_EVERYTHING && wf_listing_resolve(g) &&
        wf_mirror_describe(out, g, &absent) == 0)
        return WF_OK; /* no server can change what an id means */
    if (lock >= 0)
        return get_online(out, g);
    if (!(g->listing = remember(g->mirrors, g->mirrors->listings, g->folder, NULL))) {
        g->listing = stored_listing(g, NULL);
        g->listing = fix_listing(g);
    }
    return get_stored(out, g);
}

int wf_mirror_get(const wf_value **out, wf_arena *arena, wf_mirrors *mirrors,
                  const wf_mirror_options *options, wf_error *err)
{
    wf_mirror_request g = {mirrors, options, arena, err,
                           wf_mirror_folder(arena, mirrors->store, options->address.url)};
    WF_TRY(wf_arena_check(arena, err));
    return get(out, &g) < 0 ? wf_wrap(err, "%s", options->address.url) : wf_arena_check(arena, err);
}

typedef struct copying {
    wf_arena *arena;
    wf_value *settings;
    bool all;
} copying;

static int copy_setting(const git_config_entry *entry, void *user)
{
    const copying *copy = user;
    const char *name = entry->name;
    if (wf_starts_with(name, "url.") ||
        (copy->all && (wf_starts_with(name, "credential.") || wf_starts_with(name, "http.") ||
                       wf_word_in(name, "core.sshcommand lfs.url")))) {
        wf_push(copy->arena, copy->settings, wf_string_copy(copy->arena, wf_span_of(name)));
        wf_push(copy->arena, copy->settings,
                wf_string_copy(copy->arena, wf_span_of(entry->value ? entry->value : "true")));
    }
    return 0;
}

wf_git_call wf_mirror_call(wf_arena *arena, const wf_mirrors *mirrors, const wf_mirror_options *options)
{
    copying copy = {arena, wf_array(arena), options->is_own};
    WF_GIT(git_repository, repository);
    WF_GIT(git_config, config);
    WF_GIT(git_config, local);
    wf_error ignored;
    if (mirrors->root && wf_git_open(&repository, mirrors->root, &ignored) == 0 &&
        git_repository_config(&config, repository) == 0 &&
        git_config_open_level(&local, config, GIT_CONFIG_LEVEL_LOCAL) == 0)
        git_config_foreach(local, copy_setting, &copy);
    return (wf_git_call){mirrors->net.env,
                         copy.settings,
                         &options->login,
                         wf_mirror_folder(arena, mirrors->store, options->address.url),
                         .quiet_seconds = FETCH_SECONDS,
                         .messages = options->messages,
                         .stop = options->stop};
}
