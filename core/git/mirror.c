/* A listing is {head, refs: {name: {id, checked}}}. The server gives one, and the mirror's record is one too,
 * of the refs whose objects it has. Objects are fetched by id, and a ref named after the id keeps them, so a
 * later forced push takes nothing from a job that is running. */
#include "git/mirror.h"

#include "git/mirror_store.h"

#include <unistd.h>

enum { LIST_SECONDS = 20, FETCH_SECONDS = 120, MAX_PACK_FILES = 100 };

typedef struct getting {
    wf_mirrors *mirrors;
    const wf_git_wish *wish;
    wf_arena *arena;
    wf_error *err;
    const char *folder;
    const wf_value *record;  /* NULL if there is none */
    const wf_value *listing; /* with `stored` and `cause` if it is the record's */
    const char *ref, *id;    /* what the wish means in it */
} getting;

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

static bool is_hex(const char *name, size_t least)
{
    size_t length = name ? strspn(name, "0123456789abcdefABCDEF") : 0;
    return length >= least && length <= GIT_OID_HEXSZ && !name[length];
}

bool wf_git_is_id(const char *name)
{
    return is_hex(name, GIT_OID_HEXSZ);
}

bool wf_git_is_ref_name(const char *name)
{
    for (const char *c = name; *c; c++)
        if ((unsigned char)*c <= ' ' || strchr("~^:?*[\\\x7f", *c))
            return false;
    return *name && !strchr("-/.", *name) && !strstr(name, "..") && !strstr(name, "//") &&
           !strstr(name, "/.") && !strstr(name, "@{") && !wf_ends_with(name, "/") &&
           !wf_ends_with(name, ".lock");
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

wf_git_call wf_mirror_call(wf_arena *arena, const wf_mirrors *mirrors, const wf_git_wish *wish)
{
    copying copy = {arena, wf_array(arena), wish->is_own};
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
                         &wish->login,
                         wf_mirror_folder(arena, mirrors->store, wish->address.url),
                         .quiet_seconds = FETCH_SECONDS,
                         .voice = wish->voice,
                         .stop = wish->stop};
}

static bool is_branch_or_tag(const char *ref)
{
    return wf_starts_with(ref, "refs/heads/") || wf_starts_with(ref, "refs/tags/");
}

/* A server may have 100,000 refs for pull requests, so those are asked for one at a time. */
static const char *special_ref(const getting *g)
{
    const char *ref = g->wish->ref;
    return ref && wf_starts_with(ref, "refs/") && !is_branch_or_tag(ref) ? ref : NULL;
}

static const wf_value *parse_listing(wf_arena *arena, wf_span text)
{
    wf_value *listing = wf_object(arena), *refs = wf_map(arena);
    double now = (double)wf_wall_time();
    for (wf_span line, first; wf_split(&text, '\n', &line);) {
        if (!wf_split(&line, '\t', &first))
            continue;
        const char *id = wf_strndup(arena, first.ptr, first.len),
                   *name = wf_strndup(arena, line.ptr, line.len);
        if (wf_starts_with(id, "ref: ") && wf_streq(name, "HEAD") && wf_git_is_ref_name(id + strlen("ref: ")))
            wf_set_text(arena, listing, "head", id + strlen("ref: "));
        if (!wf_git_is_id(id) || !wf_git_is_ref_name(name))
            continue;
        wf_value *entry = wf_object(arena);
        wf_set_text(arena, entry, "id", id);
        wf_set_number(arena, entry, "checked", now);
        wf_set(arena, refs, name, entry);
    }
    wf_set(arena, listing, "refs", refs);
    return listing;
}

/* git sends only --heads and --tags on to the server as a filter, and HEAD is neither. */
static int ask_server(getting *g)
{
    wf_git_call call = wf_mirror_call(g->arena, g->mirrors, g->wish);
    call.folder = NULL;
    call.quiet_seconds = LIST_SECONDS;
    WF_AUTO_BUF wf_buf text = {0};
    const char *url = g->wish->address.url, *host = g->wish->address.host;
    const char *const all[] = {"ls-remote",    "--symref",    "--",           url, "HEAD",
                               "refs/heads/*", "refs/tags/*", special_ref(g), NULL};
    const char *const usual[] = {"ls-remote", "--heads", "--tags", "--", url, NULL};
    bool narrow = g->wish->ref && !special_ref(g);
    int status = wf_git_run(&text, &call, narrow ? usual : all, g->err);
    if (status == WF_EUNREACHABLE && host && strstr(g->err->message, "stalled"))
        remember(g->mirrors, g->mirrors->silent, host, wf_string(g->arena, g->err->message));
    WF_TRY(status);
    g->listing = parse_listing(g->arena, wf_span_of(wf_buf_text(&text)));
    return WF_OK;
}

static bool resolve(getting *g)
{
    const char *name = g->wish->ref, *head = wf_get_text(g->listing, "head");
    const char *branch = name ? wf_format(g->arena, "refs/heads/%s", name) : NULL;
    const char *tag = name ? wf_format(g->arena, "refs/tags/%s", name) : NULL;
    const char *candidates[] = {!name                           ? head
                                : wf_starts_with(name, "refs/") ? name
                                                                : NULL,
                                g->wish->tags_first ? tag : branch, g->wish->tags_first ? branch : tag,
                                name ? NULL : "HEAD"};
    g->ref = NULL;
    g->id = wf_git_is_id(name) ? name : NULL;
    for (size_t i = 0; i < WF_COUNT(candidates) && !g->id; i++) {
        const wf_value *entry =
            candidates[i] ? wf_value_get(wf_value_get(g->listing, "refs"), candidates[i]) : NULL;
        if (wf_git_is_id(wf_get_text(entry, "id"))) {
            g->ref = candidates[i];
            g->id = wf_get_text(entry, "id");
        }
    }
    if (!g->id && is_hex(name, 7))
        g->id = name;
    return g->id;
}

/* The refs that come with the commit. */
static wf_value *wanted_refs(const getting *g, bool everything)
{
    wf_value *refs = wf_map(g->arena);
    WF_EACH(entry, wf_value_get(g->listing, "refs")) {
        if ((everything && is_branch_or_tag(entry->key)) || wf_streq(entry->key, g->ref))
            wf_set(g->arena, refs, entry->key, wf_value_get(entry->value, "id"));
    }
    return refs;
}

/* Fails unless the mirror holds all that is wished for. */
static int describe(const wf_value **out, const getting *g, wf_error *err)
{
    wf_arena *arena = g->arena;
    wf_git_extent extent = g->wish->extent;
    const char *objects = wf_path_join(arena, g->folder, "objects");
    if (!g->record || (extent >= WF_GIT_HISTORY && !wf_flag_at(g->record, "history")) ||
        (extent == WF_GIT_EVERYTHING && !wf_flag_at(g->record, "everything")))
        return wf_fail(err, WF_EINVAL, "the mirror lacks it");
    wf_value *found = wf_object(arena);
    WF_TRY(wf_git_describe_commit(found, arena, objects, g->id, err));
    WF_AUTO_BUF wf_buf shallow = {0};
    if (wf_read_file(&shallow, wf_path_join(arena, g->folder, "shallow"), SIZE_MAX, err) == 0)
        wf_set(arena, found, "shallow", wf_string_from(arena, &shallow));
    wf_set_text(arena, found, "mirror", g->folder);
    wf_set_text(arena, found, "objects", objects);
    wf_set_text(arena, found, "origin", g->wish->address.url);
    wf_set_text(arena, found, "ref", wf_streq(g->ref, "HEAD") ? NULL : g->ref);
    wf_set(arena, found, "refs", wanted_refs(g, extent == WF_GIT_EVERYTHING));
    if (wf_flag_at(g->listing, "stored") && g->ref) {
        wf_set(arena, found, "checked",
               wf_value_get(wf_value_get(wf_value_get(g->listing, "refs"), g->ref), "checked"));
        wf_set(arena, found, "cause", wf_value_get(g->listing, "cause"));
    }
    *out = found;
    return wf_arena_check(arena, err);
}

static bool is_kept(const getting *g, const char *id)
{
    return wf_exists(wf_format(g->arena, "%s/refs/kept/%s", g->folder, id));
}

static const char *refspecs(const getting *g, const wf_value *refs, bool even_if_kept)
{
    WF_AUTO_BUF wf_buf lines = {0};
    wf_value *ids = wf_map(g->arena);
    WF_EACH(entry, refs)
        wf_set(g->arena, ids, wf_value_text(entry->value), NULL);
    if (!g->ref && wf_git_is_id(g->id) && !wf_value_count(refs))
        wf_set(g->arena, ids, g->id, NULL);
    WF_EACH(id, ids) {
        if (even_if_kept || !is_kept(g, id->key))
            wf_buf_printf(&lines, "+%s:refs/kept/%s\n", id->key, id->key);
    }
    return wf_buf_keep(&lines, g->arena);
}

static int run_fetch(const getting *g, const char *from, const char *lines, const char *depth)
{
    wf_git_call call = wf_mirror_call(g->arena, g->mirrors, g->wish);
    call.input = lines;
    return wf_git_run(NULL, &call,
                      (const char *[]){"fetch", "--progress", "--no-tags", "--no-prune",
                                       "--no-write-fetch-head", "--no-recurse-submodules", "--update-shallow",
                                       "--stdin", depth ? depth : "--force", "--", from, NULL},
                      g->err);
}

/* A mirror holds single commits until some history is wanted of it; from then on, whole histories. */
static int fetch(getting *g, const wf_value *refs, bool *history)
{
    const char *url = g->wish->address.url;
    bool deepen = *history && !wf_flag_at(g->record, "history");
    const char *lines = refspecs(g, refs, deepen || !g->record);
    if (!*lines)
        return WF_OK;
    WF_TRY(wf_mirror_prepare(g->folder, g->err));
    wf_say(&g->wish->voice, false, "fetching %s%s%s", url, g->wish->ref ? " at " : "",
           g->wish->ref ? g->wish->ref : "");
    if (deepen && g->wish->is_own && g->mirrors->root && /* spares the server what the user has already */
        run_fetch(g, g->mirrors->root, "+refs/remotes/*:refs/seeds/*\n", NULL) == WF_ESTOPPED)
        return WF_ESTOPPED;
    bool shallow = wf_exists(wf_path_join(g->arena, g->folder, "shallow"));
    int status = run_fetch(g, url, lines, !*history ? "--depth=1" : deepen && shallow ? "--unshallow" : NULL);
    if (status == WF_EUNREACHABLE && !*history && !shallow && strstr(g->err->message, "support shallow")) {
        *history = true;
        status = run_fetch(g, url, lines, NULL);
    }
    return status;
}

static int update_record(getting *g, const wf_value *fetched, bool history, bool everything)
{
    wf_arena *arena = g->arena;
    const wf_value *listed = wf_value_get(g->listing, "refs");
    wf_value *record = wf_object_clone(arena, g->record), *refs = wf_map(arena);
    WF_EACH(old, wf_value_get(g->record, "refs")) {
        const wf_value *now = wf_value_get(listed, old->key);
        if (now || !listed || !is_branch_or_tag(old->key))
            wf_set(arena, refs, old->key,
                   wf_streq(wf_get_text(now, "id"), wf_get_text(old->value, "id")) ? now : old->value);
    }
    WF_EACH(entry, fetched)
        wf_set(arena, refs, entry->key, wf_value_get(listed, entry->key));
    wf_set_number(arena, record, "format", WF_MIRROR_FORMAT);
    wf_set_text(arena, record, "url", g->wish->address.url);
    wf_set_text(arena, record, "head", wf_get_text(g->listing, "head"));
    wf_set(arena, record, "history", wf_bool(history));
    wf_set(arena, record, "everything", wf_bool(everything || wf_flag_at(g->record, "everything")));
    wf_set(arena, record, "refs", refs);
    g->record = record;
    WF_TRY(wf_arena_check(arena, g->err));
    return wf_mirror_write_record(g->folder, record, g->err);
}

static int update(getting *g, bool everything)
{
    bool history = everything || g->wish->extent >= WF_GIT_HISTORY || wf_flag_at(g->record, "history");
    const wf_value *refs = wanted_refs(g, everything);
    WF_TRY(fetch(g, refs, &history));
    WF_TRY(update_record(g, refs, history, everything));
    if (wf_value_count(wf_names_in(g->arena, wf_path_join(g->arena, g->folder, "objects/pack"))) <=
        MAX_PACK_FILES)
        return WF_OK;
    wf_git_call call = {g->mirrors->net.env, .folder = g->folder, .stop = g->wish->stop};
    int status =
        wf_git_run(NULL, &call, (const char *[]){"repack", "-adkq", "--no-write-bitmap-index", NULL}, g->err);
    return status == WF_ESTOPPED ? status : WF_OK; /* many packs are only slower */
}

static bool set_aside_if_damaged(const wf_mirrors *mirrors, const char *folder, const wf_voice *voice,
                                 const wf_stop *stop)
{
    wf_error damage, failure;
    wf_git_call call = {mirrors->net.env, .folder = folder, .stop = stop};
    if (!wf_exists(folder) || wf_mirror_prepare(folder, &failure) < 0)
        return false;
    int status =
        wf_git_run(NULL, &call, (const char *[]){"fsck", "--no-dangling", "--no-progress", NULL}, &damage);
    if (status == 0 || status == WF_ESTOPPED || status == WF_ESYSTEM ||
        wf_mirror_set_aside(folder, &failure) < 0)
        return false;
    wf_say(voice, true, "the mirror %s was damaged, and is set aside", folder);
    return true;
}

bool wf_mirror_discard_if_damaged(wf_mirrors *mirrors, const char *folder, const wf_voice *voice,
                                  const wf_stop *stop)
{
    WF_AUTO_FD int lock = -1;
    wf_error ignored;
    return wf_mirror_lock(&lock, folder, voice, stop, &ignored) == 0 &&
           set_aside_if_damaged(mirrors, folder, voice, stop);
}

static int no_such_ref(const getting *g)
{
    wf_nearest nearest = {.name = g->wish->ref};
    if (!nearest.name)
        return wf_fail(g->err, WF_ENOTFOUND, "it has no default branch");
    WF_EACH(entry, wf_value_get(g->listing, "refs")) {
        if (is_branch_or_tag(entry->key))
            wf_nearest_offer(&nearest, strchr(entry->key + strlen("refs/"), '/') + 1);
    }
    return wf_fail(g->err, WF_ENOTFOUND, "it has no branch, tag or commit '%s'%s", nearest.name,
                   wf_nearest_hint(&nearest, g->arena));
}

static int bring(const wf_value **out, getting *g)
{
    bool by_id = !g->ref, everything = g->wish->extent == WF_GIT_EVERYTHING || !wf_git_is_id(g->id);
    int status = WF_OK;
    if (by_id && (!everything || wf_git_is_id(g->id))) {
        status = update(g, false);
        everything |= status == WF_ENOTFOUND; /* some servers give out only what a ref leads to */
    }
    if ((status == 0 || status == WF_ENOTFOUND) && (!by_id || everything))
        status = update(g, everything);
    WF_TRY(status);
    status = describe(out, g, g->err);
    if (status == WF_ENOTFOUND && !is_kept(g, g->id))
        return no_such_ref(g);
    return status < 0 ? g->err->code = WF_ESYSTEM : WF_OK;
}

static bool hints_at_damage(int status, const wf_error *err)
{
    return status == WF_ESYSTEM ||
           (status == WF_EUNREACHABLE && !strstr(err->message, "stalled") &&
            !strstr(err->message, "unable to access") && !strstr(err->message, "RPC failed"));
}

static int get_fresh(const wf_value **out, getting *g)
{
    if (!resolve(g))
        return no_such_ref(g);
    int status = bring(out, g);
    if (hints_at_damage(status, g->err) &&
        set_aside_if_damaged(g->mirrors, g->folder, &g->wish->voice, g->wish->stop)) {
        g->record = NULL;
        status = bring(out, g);
    }
    return status;
}

static const wf_value *stored_listing(const getting *g, const char *cause)
{
    wf_value *listing = wf_object_clone(g->arena, g->record);
    wf_set(g->arena, listing, "stored", wf_bool(true));
    wf_set_text(g->arena, listing, "cause", wf_strdup(g->arena, cause));
    return listing;
}

static int get_stored(const wf_value **out, getting *g)
{
    const char *cause = wf_get_text(g->listing, "cause");
    wf_error why = {0};
    if (resolve(g) && describe(out, g, &why) == 0)
        return WF_OK;
    if (g->ref && why.code != WF_EINVAL)
        return wf_fail(g->err, WF_EUNREACHABLE, "the mirror %s is damaged: %s", g->folder, why.message);
    return wf_fail(g->err, WF_EUNREACHABLE, "%s%sno copy%s is stored", cause ? cause : "", cause ? "; " : "",
                   g->ref && g->record ? " with that much history" : "");
}

/* A listing that the run has already is only added to: the refs that it has keep their meaning. */
static const wf_value *fix_listing(getting *g)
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

static int get_online(const wf_value **out, getting *g)
{
    const wf_value *known = g->listing = remember(g->mirrors, g->mirrors->listings, g->folder, NULL);
    if (wf_flag_at(known, "stored"))
        return get_stored(out, g);
    if (known && resolve(g))
        return get_fresh(out, g);
    const char *host = g->wish->address.host;
    const wf_value *silent = host && g->record ? remember(g->mirrors, g->mirrors->silent, host, NULL) : NULL;
    int status = silent ? wf_fail(g->err, WF_EUNREACHABLE, "%s", wf_value_text(silent)) : ask_server(g);
    if (status == 0 && known)
        g->listing = fix_listing(g);
    if (status == 0)
        status = get_fresh(out, g);
    if (status == WF_EUNREACHABLE && !known) {
        g->listing = stored_listing(g, g->err->message);
        status = get_stored(out, g);
    }
    if (status == 0 && !known)
        fix_listing(g);
    return status;
}

static int get(const wf_value **out, getting *g)
{
    const wf_git_wish *wish = g->wish;
    if (wish->ref && !wf_git_is_ref_name(wish->ref))
        return wf_fail(g->err, WF_EINVAL, "'%s' is not a valid name for a ref", wish->ref);
    WF_AUTO_FD int lock = -1;
    if (!g->mirrors->net.offline)
        WF_TRY(wf_mirror_lock(&lock, g->folder, &wish->voice, wish->stop, g->err));
    if (lock >= 0 || wf_exists(g->folder))
        wf_mirrors_hold(g->mirrors, g->folder);
    WF_TRY(wf_mirror_read_record(&g->record, g->arena, g->folder, g->err));
    wf_error absent;
    if (wf_git_is_id(wish->ref) && wish->extent < WF_GIT_EVERYTHING && resolve(g) &&
        describe(out, g, &absent) == 0)
        return WF_OK; /* no server can change what an id means */
    if (lock >= 0)
        return get_online(out, g);
    if (!(g->listing = remember(g->mirrors, g->mirrors->listings, g->folder, NULL))) {
        g->listing = stored_listing(g, NULL);
        g->listing = fix_listing(g);
    }
    return get_stored(out, g);
}

int wf_mirror_get(const wf_value **out, wf_arena *arena, wf_mirrors *mirrors, const wf_git_wish *wish,
                  wf_error *err)
{
    getting g = {mirrors, wish, arena, err, wf_mirror_folder(arena, mirrors->store, wish->address.url)};
    WF_TRY(wf_arena_check(arena, err));
    return get(out, &g) < 0 ? wf_wrap(err, "%s", wish->address.url) : wf_arena_check(arena, err);
}
