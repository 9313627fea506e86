/* What each ref means in a run, and what it meant in the run that a rerun repeats. */
#include "remote/internal.h"

static const char *age_text(wf_arena *arena, double checked)
{
    static const struct {
        const char *name;
        int64_t seconds;
    } units[] = {{"day", 86400}, {"hour", 3600}, {"minute", 60}, {"second", 1}};
    int64_t seconds = WF_MAX((wf_wall_time() - (int64_t)checked) / 1000, 0);
    size_t i = 0;
    while (i + 1 < WF_COUNT(units) && seconds < 2 * units[i].seconds)
        i++;
    return wf_format(arena, "%d %s%s", (int)(seconds / units[i].seconds), units[i].name,
                     seconds == 1 ? "" : "s");
}

bool wf_remotes_is_first_mention(wf_remotes *remotes, const char *key)
{
    pthread_mutex_lock(&remotes->lock);
    bool is_first = !wf_find(remotes->announced, key);
    if (is_first)
        wf_set(&remotes->arena, remotes->announced, wf_strdup(&remotes->arena, key), NULL);
    pthread_mutex_unlock(&remotes->lock);
    return is_first;
}

/* Gives the kind of an event's ref. A name may be a tag's for an action and a branch's for a checkout, and
 * either in the user's repository. */
static const char *kind_of(const wf_value *event)
{
    if (wf_flag_at(event, "own"))
        return "own";
    if (wf_starts_with(wf_text_at(event, "ref"), "refs/tags/"))
        return "tag";
    return "other";
}

static const char *pin_key(wf_arena *arena, const char *kind, const char *url, const char *name)
{
    return wf_format(arena, "%s %s %s", kind, url, name ? name : "HEAD");
}

static const char *key_of(wf_arena *arena, const wf_value *event)
{
    return pin_key(arena, kind_of(event), wf_text_at(event, "url"), wf_text_at(event, "name"));
}

const wf_value *wf_pin_find(const wf_fetch_context *fetch, const char *kind, const char *url,
                            const char *name)
{
    return wf_value_get(wf_session_remotes(fetch->session)->pins, pin_key(fetch->arena, kind, url, name));
}

const wf_value *wf_pin_for(const wf_fetch_context *fetch, const wf_mirror_options *options)
{
    const wf_value *tag = wf_pin_find(fetch, "tag", options->address.url, options->ref);
    const wf_value *other = wf_pin_find(fetch, "other", options->address.url, options->ref);
    if (tag && (options->tags_first || !other))
        return tag;
    return other;
}

/* Keeps an event in `recorded`, unless its key has one. Returns the commit that the ref meant first. */
static const char *remember(wf_remotes *remotes, const char *key, const wf_value *event)
{
    wf_arena *arena = &remotes->arena;
    pthread_mutex_lock(&remotes->lock);
    if (!remotes->recorded)
        remotes->recorded = wf_map(arena);
    if (!wf_find(remotes->recorded, key))
        wf_set(arena, remotes->recorded, wf_strdup(arena, key), wf_value_copy(arena, event));
    const char *first = wf_text_at(wf_value_get(remotes->recorded, key), "commit");
    pthread_mutex_unlock(&remotes->lock);
    return first;
}

const wf_value *wf_remotes_recorded(wf_arena *arena, wf_remotes *remotes)
{
    pthread_mutex_lock(&remotes->lock);
    const wf_value *events = wf_object_clone(arena, remotes->recorded);
    pthread_mutex_unlock(&remotes->lock);
    return events;
}

/* Emits a "remote" event. Returns false, and does not, if the run has recorded it already. */
static bool record(wf_session *session, wf_arena *arena, const wf_value *event)
{
    wf_remotes *remotes = wf_session_remotes(session);
    const char *key = key_of(arena, event);
    if (!wf_remotes_is_first_mention(remotes, wf_format(arena, "%s %s", key, wf_text_at(event, "commit"))))
        return false;
    remember(remotes, key, event);
    wf_session_emit(session, event);
    return true;
}

void wf_remotes_adopt(wf_session *session, const wf_value *event)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *first = remember(wf_session_remotes(session), key_of(&arena, event), event);
    const char *commit = wf_text_at(event, "commit");
    if (record(session, &arena, event) && !wf_streq(first, commit))
        wf_session_warn(session,
                        "%s of %s moved while two nodes fetched it: one job has %.12s, and another %.12s",
                        wf_text_at(event, "name"), wf_text_at(event, "url"), first, commit);
}

static wf_value *event_for(wf_arena *arena, const char *url, const char *name, const wf_value *found)
{
    static const char *const keys[] = {"ref", "commit", "checked"};
    wf_value *event = wf_event(arena, "remote");
    wf_set_text(arena, event, "url", url);
    wf_set_text(arena, event, "name", name ? name : "HEAD");
    for (size_t i = 0; i < WF_COUNT(keys); i++)
        if (wf_value_get(found, keys[i]))
            wf_set(arena, event, keys[i], wf_value_get(found, keys[i]));
    if (wf_value_get(found, "cause"))
        wf_set(arena, event, "stale", wf_bool(true));
    const char *object = wf_get_text(wf_value_get(found, "refs"), wf_text_at(found, "ref"));
    if (object && !wf_streq(object, wf_text_at(found, "commit")))
        wf_set_text(arena, event, "tag", object);
    return event;
}

const wf_value *wf_pin_if_moved(const wf_fetch_context *fetch, const char *name, const wf_value *found)
{
    wf_remotes *remotes = wf_session_remotes(fetch->session);
    const char *key = key_of(fetch->arena, event_for(fetch->arena, wf_text_at(found, "origin"), name, found));
    pthread_mutex_lock(&remotes->lock);
    const wf_value *first = wf_value_get(remotes->recorded, key);
    pthread_mutex_unlock(&remotes->lock);
    if (wf_streq(wf_text_at(first, "commit"), wf_text_at(found, "commit")))
        return NULL;
    return first;
}

void wf_remote_announce(const wf_fetch_context *fetch, const char *name, const wf_value *found)
{
    wf_arena *arena = fetch->arena;
    const wf_value *event = event_for(arena, wf_text_at(found, "origin"), name, found);
    if (record(fetch->session, arena, event) && wf_value_get(found, "cause"))
        wf_fetch_warn_stale(
            fetch,
            wf_format(arena, "%s cannot be reached, so the stored copy of %s stands in, which is %s old (%s)",
                      wf_text_at(event, "url"), wf_text_at(event, "name"),
                      age_text(arena, wf_number_at(found, "checked")), wf_text_at(found, "cause")));
}

void wf_remote_announce_own(const wf_fetch_context *fetch, const char *url, const char *name,
                            const wf_value *found)
{
    wf_value *event = event_for(fetch->arena, url, name, found);
    wf_set(fetch->arena, event, "own", wf_bool(true));
    record(fetch->session, fetch->arena, event);
}

void wf_remotes_pin(wf_session *session, const wf_value *events)
{
    wf_remotes *remotes = wf_session_remotes(session);
    wf_arena *arena = &remotes->arena;
    remotes->pins = wf_map(arena);
    WF_EACH(entry, events) {
        wf_set(arena, remotes->pins, key_of(arena, entry->value), entry->value);
        record(session, arena, entry->value);
    }
}

const char *wf_pin_object(const wf_value *pin)
{
    if (wf_find(pin, "tag"))
        return wf_text_at(pin, "tag");
    return wf_text_at(pin, "commit");
}

const wf_value *wf_pin_name(wf_arena *arena, const wf_value *found, const wf_value *pin)
{
    wf_value *named = wf_object_clone(arena, found);
    wf_value *refs = wf_map(arena);
    wf_extend(arena, refs, wf_value_get(found, "refs"));
    if (wf_get_text(pin, "ref"))
        wf_set_text(arena, refs, wf_get_text(pin, "ref"), wf_pin_object(pin));
    wf_set(arena, named, "refs", refs);
    wf_set(arena, named, "ref", wf_value_get(pin, "ref"));
    wf_set(arena, named, "checked", NULL);
    return named;
}
