#include "session/timings.h"

#include "base/digest.h"
#include "base/json.h"
#include "executor/submitter_link.h"
#include "session/internal.h"
#include "shard/shard.h"

#include <stdio.h>

/* What the shards of one job share. A set holds either their timings or the digests of their splits. */
typedef struct wf_timing_set {
    struct wf_timing_set *next;
    const char *name; /* of its files */
    wf_value *label;
    const wf_value *seconds;         /* NULL until read */
    wf_value *measured;              /* seconds by item, in this run */
    wf_value *passed;                /* the numbers of the shards that have, as keys */
    wf_value *digests;               /* of this run's splits, by name */
    const wf_value *earlier_digests; /* NULL until read */
    bool has_reused, has_changed;
} timing_set;

const char *wf_timings_folder(wf_arena *arena, const wf_store *store, const char *cache_folder)
{
    return wf_format(arena, "%s/timings/%s", store->state, wf_path_name(cache_folder));
}

/* Gives {file, id, matrix}, which is the same for all the shards of a job, whether its workflow runs alone or
 * in a set. */
static wf_value *label_of(wf_arena *arena, wf_session *session, const wf_cell *cell)
{
    wf_value *label = wf_object(arena);
    wf_value *matrix = wf_object(arena);
    WF_EACH(entry, wf_value_get(cell->contexts, "matrix")) {
        if (!wf_word_in(entry->key, "shard num_shards"))
            wf_set(arena, matrix, entry->key, entry->value);
    }
    wf_set_text(arena, label, "file",
                wf_started_workflow(cell->member, session->config->input.workflow)->label);
    wf_set_text(arena, label, "id", wf_local_id(cell->member, cell->id));
    wf_set(arena, label, "matrix", matrix);
    return label;
}

/* Gives the name of a set's files. The calls of one workflow share their timings, but their inputs may give
 * them different items, so splits are kept in sets of their own. */
static const char *set_name(wf_arena *arena, wf_session *session, const wf_cell *cell, bool for_splits)
{
    const char *label = wf_json_text(arena, label_of(arena, session, cell), WF_JSON_BYTES);
    if (for_splits && strchr(wf_local_id(cell->member, cell->id), '/'))
        label = wf_format(arena, "%s%s", label,
                          wf_json_text(arena, wf_value_get(cell->contexts, "inputs"), WF_JSON_BYTES));
    return wf_format(arena, "%s.%s", wf_digest_name(arena, label), for_splits ? "splits" : "json");
}

/* Finds or makes a cell's set, with the lock held. Gives NULL when out of memory. */
static timing_set *find_set(wf_session *session, const wf_cell *cell, bool for_splits)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *name = set_name(&scratch, session, cell, for_splits);
    for (timing_set *known = session->timings.sets; known; known = known->next)
        if (wf_streq(known->name, name))
            return known;
    if (scratch.failed)
        return NULL;
    wf_arena *arena = &session->timings.arena;
    timing_set *set = WF_NEW(arena, timing_set);
    if (!set)
        return NULL;
    *set = (timing_set){.next = session->timings.sets,
                        .name = wf_strdup(arena, name),
                        .label = label_of(arena, session, cell),
                        .measured = wf_map(arena),
                        .digests = wf_map(arena),
                        .passed = wf_map(arena)};
    session->timings.sets = set;
    return set;
}

/* Gives the folder in which a run keeps the timings that it split by. */
static const char *run_folder(wf_session *session)
{
    return wf_path_join(&session->timings.arena, session->config->record.folder, "timings");
}

static const char *learned_folder(wf_session *session)
{
    return wf_timings_folder(&session->timings.arena, &session->config->store, session->config->cache_folder);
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
    const char *path = wf_path_join(arena, learned_folder(session), set->name);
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

/* Reads the earlier run's copy at `path`, if there is one. A rerun splits as that run did, so that no item
 * falls between a reused shard and a repeated one. */
static int read_inherited(timing_set *set, wf_arena *arena, const char *path, wf_error *err)
{
    const wf_value *record = NULL;
    if (wf_exists(path))
        WF_TRY(wf_json_load(&record, arena, path, err));
    if (record)
        set->seconds = wf_value_get(record, "seconds");
    else
        set->seconds = wf_map(arena);
    return WF_OK;
}

/* Reads the file that a job's `timings` names. */
static int read_pinned(const wf_value **out, wf_session *session, const wf_cell *cell, const char *file,
                       wf_error *err)
{
    wf_arena *arena = &session->timings.arena;
    const char *root = cell->workflow->foreign_root;
    if (!root)
        root = session->config->root;
    WF_AUTO_BUF wf_buf bytes = {0};
    WF_TRY(wf_source_read(&bytes, &session->source, wf_path_resolve(arena, root, file), err));
    return wf_timings_parse(out, arena, &bytes, err);
}

/* Sets a set's `seconds`, and keeps a copy with the run. */
static int read_set(timing_set *set, wf_session *session, const wf_cell *cell, wf_error *err)
{
    wf_arena *arena = &session->timings.arena;
    const char *pinned = wf_get_text(cell->job->document, "timings");
    if (session->timings.are_inherited) {
        const char *copy = wf_path_join(arena, run_folder(session), set->name);
        if (!pinned || wf_exists(copy))
            return read_inherited(set, arena, copy, err);
    }
    const wf_value *seconds = NULL;
    if (!pinned)
        seconds = read_learned(session, set);
    else if (read_pinned(&seconds, session, cell, pinned, err) < 0)
        return wf_wrap(err, "%s", pinned);
    WF_TRY(wf_arena_check(arena, err));
    if (wf_value_count(seconds))
        WF_TRY(save(session, run_folder(session), set, seconds, err));
    set->seconds = seconds;
    return WF_OK;
}

/* Has the submitter answer for a cluster's node. `out` may be NULL. */
static int ask_submitter(const wf_value **out, wf_session *session, wf_arena *arena, const wf_value *question,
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

static int get_locked(const wf_value **out, wf_session *session, const wf_cell *cell, wf_error *err)
{
    *out = NULL;
    timing_set *set = find_set(session, cell, false);
    if (!set)
        return wf_fail_memory(err);
    if (!set->seconds)
        WF_TRY(read_set(set, session, cell, err));
    *out = set->seconds;
    return WF_OK;
}

int wf_timings_get(const wf_value **out, wf_session *session, const wf_cell *cell, wf_error *err)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    if (session->submitter)
        return ask_submitter(out, session, &scratch, wf_link_message(&scratch, "timings"), err);
    pthread_mutex_lock(&session->timings.lock);
    int status = get_locked(out, session, cell, err);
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

static int agree_locked(wf_session *session, const wf_cell *cell, const char *split, const char *digest,
                        wf_error *err)
{
    wf_arena *arena = &session->timings.arena;
    timing_set *set = find_set(session, cell, true);
    if (!set)
        return wf_fail_memory(err);
    if (wf_find(set->digests, split)) {
        if (wf_streq(wf_text_at(set->digests, split), digest))
            return WF_OK;
        return wf_fail(err, WF_EINVAL,
                       "the shards were given different items, so some would run twice or not at all");
    }
    /* The file starts as the earlier run's, and stays true of every shard that passes or is reused. */
    const char *folder = run_folder(session);
    const char *path = wf_path_join(arena, folder, set->name);
    if (!set->earlier_digests && wf_exists(path))
        WF_TRY(wf_json_load(&set->earlier_digests, arena, path, err));
    if (!set->earlier_digests)
        set->earlier_digests = wf_map(arena);
    bool is_known = has_digest(set->earlier_digests, digest);
    if (!is_known && wf_value_count(set->earlier_digests)) {
        if (set->has_reused)
            return refuse_mixing(err);
        set->has_changed = true;
    }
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
        return ask_submitter(NULL, session, &scratch, question, err);
    }
    pthread_mutex_lock(&session->timings.lock);
    int status = agree_locked(session, cell, split, digest, err);
    pthread_mutex_unlock(&session->timings.lock);
    return status;
}

static int reuse_locked(wf_session *session, const wf_cell *cell, wf_error *err)
{
    timing_set *set = find_set(session, cell, true);
    if (!set)
        return wf_fail_memory(err);
    if (set->has_changed)
        return refuse_mixing(err);
    set->has_reused = true;
    return WF_OK;
}

int wf_timings_reuse(wf_session *session, const wf_cell *cell, wf_error *err)
{
    if (!wf_dig(cell->contexts, "matrix.num_shards"))
        return WF_OK;
    pthread_mutex_lock(&session->timings.lock);
    int status = reuse_locked(session, cell, err);
    pthread_mutex_unlock(&session->timings.lock);
    return status;
}

static int pass_locked(wf_session *session, const wf_cell *cell, const wf_value *measured, wf_error *err)
{
    wf_arena *arena = &session->timings.arena;
    timing_set *set = find_set(session, cell, false);
    if (!set)
        return wf_fail_memory(err);
    wf_set(arena, set->passed, wf_to_text(arena, wf_dig(cell->contexts, "matrix.shard")), NULL);
    wf_extend(arena, set->measured, wf_value_copy(arena, measured));
    const char *folder = learned_folder(session);
    WF_TRY(wf_arena_check(arena, err));
    const wf_value *total = wf_dig(cell->contexts, "matrix.num_shards");
    bool is_last = !total || (double)set->passed->count == wf_to_number(total);
    if (!is_last || !set->measured->count)
        return WF_OK;
    return save(session, folder, set, set->measured, err);
}

int wf_timings_pass(wf_session *session, const wf_cell *cell, const wf_value *measured, wf_error *err)
{
    if (session->config->search) /* an old commit's times are no guide */
        return WF_OK;
    if (wf_value_count(session->config->only_tests)) /* nor are those of a few tests */
        return WF_OK;
    if (!measured && !wf_dig(cell->contexts, "matrix.num_shards"))
        return WF_OK;
    WF_AUTO_ARENA wf_arena scratch = {0};
    if (session->submitter) {
        wf_value *question = wf_link_message(&scratch, "pass");
        wf_set(&scratch, question, "measured", measured);
        return ask_submitter(NULL, session, &scratch, question, err);
    }
    pthread_mutex_lock(&session->timings.lock);
    int status = pass_locked(session, cell, measured, err);
    pthread_mutex_unlock(&session->timings.lock);
    return status;
}
