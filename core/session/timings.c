#include "session/timings.h"

#include "base/digest.h"
#include "base/json.h"
#include "executor/submitter_link.h"
#include "session/internal.h"
#include "shard/shard.h"

#include <stdio.h>

typedef struct wf_timing_set {
    struct wf_timing_set *next;
    const char *name; /* of its files */
    wf_value *label;
    const wf_value *seconds; /* NULL until read */
    wf_value *measured, *passed;
    wf_value *digests;       /* of this run's splits, by name */
    const wf_value *earlier; /* the earlier run's; NULL until read */
    bool has_reused, has_changed;
} timing_set;

const char *wf_timings_folder(wf_arena *arena, const wf_store *store, const char *cache_folder)
{
    return wf_format(arena, "%s/timings/%s", store->state, wf_path_name(cache_folder));
}

static wf_value *label_of(wf_arena *arena, wf_session *session, const wf_cell *cell)
{
    wf_value *label = wf_object(arena), *matrix = wf_object(arena);
    WF_EACH(entry, wf_value_get(cell->contexts, "matrix")) {
        if (!wf_word_in(entry->key, "shard num_shards"))
            wf_set(arena, matrix, entry->key, entry->value);
    }
    wf_set_text(arena, label, "file", session->config->input.workflow->label);
    wf_set_text(arena, label, "id", cell->id);
    wf_set(arena, label, "matrix", matrix);
    return label;
}

/* With the lock held. NULL when out of memory. The calls of one workflow share their timings, but their
 * inputs may give them different items, so splits are kept in sets of their own. */
static timing_set *set_of(wf_session *session, const wf_cell *cell, bool for_splits)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_arena *arena = &session->timings.arena;
    const char *label = wf_json_text(&scratch, label_of(&scratch, session, cell), WF_JSON_BYTES);
    if (for_splits && cell->caller)
        label = wf_format(&scratch, "%s%s", label,
                          wf_json_text(&scratch, wf_value_get(cell->contexts, "inputs"), WF_JSON_BYTES));
    const char *name =
        wf_format(&scratch, "%s.%s", wf_digest_name(&scratch, label), for_splits ? "splits" : "json");
    timing_set *set = session->timings.sets;
    while (set && !wf_streq(set->name, name))
        set = set->next;
    if (set || scratch.failed || !(set = WF_NEW(arena, timing_set)))
        return set;
    *set = (timing_set){session->timings.sets,     wf_strdup(arena, name),   label_of(arena, session, cell),
                        .measured = wf_map(arena), .digests = wf_map(arena), .passed = wf_map(arena)};
    return session->timings.sets = set;
}

static int save(wf_session *session, const char *folder, const timing_set *set, const wf_value *seconds,
                wf_error *err)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_value *record = wf_object_clone(&scratch, wf_mask_value(session->masker, &scratch, set->label));
    wf_set(&scratch, record, "seconds", seconds);
    const char *path = wf_path_join(&scratch, folder, set->name);
    WF_TRY(wf_arena_check(&scratch, err));
    WF_TRY(wf_make_folders(folder, 0700, err));
    return wf_json_save(path, record, err);
}

static const wf_value *read_learned(wf_session *session, const timing_set *set)
{
    wf_arena *arena = &session->timings.arena;
    const char *path = wf_path_join(
        arena, wf_timings_folder(arena, &session->config->store, session->config->cache_folder), set->name);
    const wf_value *record = NULL;
    wf_error err;
    if (!wf_exists(path))
        return wf_map(arena);
    if (wf_json_load(&record, arena, path, &err) == 0 &&
        wf_timings_check(wf_value_get(record, "seconds"), &err) == 0)
        return wf_value_get(record, "seconds");
    bool moved = err.code == WF_EINVAL && rename(path, wf_format(arena, "%s.damaged", path)) == 0;
    wf_session_warn(session, "the learned timings of %s %s: %s", wf_text_at(set->label, "id"),
                    moved ? "were damaged, and are set aside" : "cannot be read", err.message);
    return wf_map(arena);
}

/* A rerun splits as its earlier run did, whose copies it has: that way no item falls between a reused shard
 * and a repeated one. */
static int read_inherited(timing_set *set, wf_session *session, wf_error *err)
{
    wf_arena *arena = &session->timings.arena;
    const char *path = wf_format(arena, "%s/timings/%s", session->config->record.folder, set->name);
    const wf_value *record = NULL;
    if (wf_exists(path))
        WF_TRY(wf_json_load(&record, arena, path, err));
    set->seconds = record ? wf_value_get(record, "seconds") : wf_map(arena);
    return WF_OK;
}

static int read_set(timing_set *set, wf_session *session, const wf_cell *cell, wf_error *err)
{
    wf_arena *arena = &session->timings.arena;
    const char *pinned = wf_get_text(cell->job->document, "timings"), *foreign = cell->workflow->foreign_root;
    if (session->timings.are_inherited &&
        (!pinned || wf_exists(wf_format(arena, "%s/timings/%s", session->config->record.folder, set->name))))
        return read_inherited(set, session, err);
    const wf_value *seconds = pinned ? NULL : read_learned(session, set);
    WF_AUTO_BUF wf_buf bytes = {0};
    if (pinned &&
        (wf_source_read(&bytes, &session->source,
                        wf_path_resolve(arena, foreign ? foreign : session->config->root, pinned), err) < 0 ||
         wf_timings_parse(&seconds, arena, &bytes, err) < 0))
        return wf_wrap(err, "%s", pinned);
    WF_TRY(wf_arena_check(arena, err));
    if (wf_value_count(seconds))
        WF_TRY(
            save(session, wf_path_join(arena, session->config->record.folder, "timings"), set, seconds, err));
    set->seconds = seconds;
    return WF_OK;
}

/* On a cluster's node. `out` may be NULL. */
static int ask_the_run(const wf_value **out, wf_session *session, wf_arena *arena, const wf_value *question,
                       wf_error *err)
{
    const wf_value *answer;
    WF_TRY(wf_submitter_link_ask(&answer, arena, session->submitter, question, err));
    if (!out)
        return WF_OK;
    pthread_mutex_lock(&session->timings.lock);
    *out = wf_value_copy(&session->timings.arena, answer);
    int status = wf_arena_check(&session->timings.arena, err);
    pthread_mutex_unlock(&session->timings.lock);
    return status;
}

void wf_timings_inherit(wf_session *session)
{
    session->timings.are_inherited = true;
}

int wf_timings_get(const wf_value **out, wf_session *session, const wf_cell *cell, wf_error *err)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    if (session->submitter)
        return ask_the_run(out, session, &scratch, wf_link_message(&scratch, "timings"), err);
    pthread_mutex_lock(&session->timings.lock);
    timing_set *set = set_of(session, cell, false);
    int status = !set ? wf_fail_memory(err) : set->seconds ? WF_OK : read_set(set, session, cell, err);
    *out = set ? set->seconds : NULL;
    pthread_mutex_unlock(&session->timings.lock);
    return status;
}

static int refuse_mixing(wf_error *err)
{
    return wf_fail(
        err, WF_EINVAL,
        "the items have changed since the reused shards ran, so some would run twice or not at all. "
        "`wfrun rerun --current` runs every shard");
}

static bool has_digest(const wf_value *digests, const char *digest)
{
    WF_EACH(entry, digests) {
        if (wf_streq(wf_value_text(entry->value), digest))
            return true;
    }
    return false;
}

/* The file starts as the earlier run's, and stays true of every shard that passes or is reused. */
static int agree(timing_set *set, wf_session *session, const char *split, const char *digest, wf_error *err)
{
    wf_arena *arena = &session->timings.arena;
    if (wf_find(set->digests, split))
        return wf_streq(wf_text_at(set->digests, split), digest)
                   ? WF_OK
                   : wf_fail(err, WF_EINVAL,
                             "the shards were given different items, so some would run twice or not at all");
    const char *folder = wf_path_join(arena, session->config->record.folder, "timings");
    const char *path = wf_path_join(arena, folder, set->name);
    if (!set->earlier && wf_exists(path))
        WF_TRY(wf_json_load(&set->earlier, arena, path, err));
    set->earlier = set->earlier ? set->earlier : wf_map(arena);
    bool is_known = has_digest(set->earlier, digest), differs = !is_known && wf_value_count(set->earlier);
    if (differs && set->has_reused)
        return refuse_mixing(err);
    set->has_changed |= differs;
    wf_set_text(arena, set->digests, wf_strdup(arena, split), wf_strdup(arena, digest));
    WF_TRY(wf_arena_check(arena, err));
    if (is_known && !set->has_changed)
        return WF_OK;
    WF_TRY(wf_make_folders(folder, 0700, err));
    return wf_json_save(path, set->digests, err);
}

int wf_timings_agree(wf_session *session, const wf_cell *cell, const char *split, const char *digest,
                     wf_error *err)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    if (session->submitter) {
        wf_value *question = wf_link_message(&scratch, "agree");
        wf_set_text(&scratch, question, "split", split);
        wf_set_text(&scratch, question, "digest", digest);
        return ask_the_run(NULL, session, &scratch, question, err);
    }
    pthread_mutex_lock(&session->timings.lock);
    timing_set *set = set_of(session, cell, true);
    int status = set ? agree(set, session, split, digest, err) : wf_fail_memory(err);
    pthread_mutex_unlock(&session->timings.lock);
    return status;
}

int wf_timings_reuse(wf_session *session, const wf_cell *cell, wf_error *err)
{
    if (!wf_dig(cell->contexts, "matrix.num_shards"))
        return WF_OK;
    pthread_mutex_lock(&session->timings.lock);
    timing_set *set = set_of(session, cell, true);
    int status = !set ? wf_fail_memory(err) : set->has_changed ? refuse_mixing(err) : WF_OK;
    if (status == 0)
        set->has_reused = true;
    pthread_mutex_unlock(&session->timings.lock);
    return status;
}

static int pass(timing_set *set, wf_session *session, const wf_cell *cell, const wf_value *measured,
                wf_error *err)
{
    wf_arena *arena = &session->timings.arena;
    const wf_value *total = wf_dig(cell->contexts, "matrix.num_shards");
    wf_set(arena, set->passed, wf_to_text(arena, wf_dig(cell->contexts, "matrix.shard")), NULL);
    wf_extend(arena, set->measured, wf_value_copy(arena, measured));
    const char *folder = wf_timings_folder(arena, &session->config->store, session->config->cache_folder);
    WF_TRY(wf_arena_check(arena, err));
    if ((total && (double)set->passed->count != wf_to_number(total)) || !set->measured->count)
        return WF_OK;
    return save(session, folder, set, set->measured, err);
}

int wf_timings_pass(wf_session *session, const wf_cell *cell, const wf_value *measured, wf_error *err)
{
    if (!measured && !wf_dig(cell->contexts, "matrix.num_shards"))
        return WF_OK;
    WF_AUTO_ARENA wf_arena scratch = {0};
    if (session->submitter) {
        wf_value *question = wf_link_message(&scratch, "pass");
        wf_set(&scratch, question, "measured", measured);
        return ask_the_run(NULL, session, &scratch, question, err);
    }
    pthread_mutex_lock(&session->timings.lock);
    timing_set *set = set_of(session, cell, false);
    int status = set ? pass(set, session, cell, measured, err) : wf_fail_memory(err);
    pthread_mutex_unlock(&session->timings.lock);
    return status;
}
