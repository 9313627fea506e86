/* The artifacts and cache entries that a job takes from other jobs, and those that it makes. */
#include "job/warm/internal.h"

#include "base/pattern.h"
#include "cache/artifact.h"

/* Starts a key of `downloads` that is a pattern. No artifact's name has a slash. */
#define PATTERN_MARK "/"

/* Past this many keys, as with a compiler's cache, a job depends on the whole cache. */
enum { MAX_CACHE_KEYS = 32 };

static const wf_value *read_contents(wf_arena *arena, const wf_warm_job *warm, const void *label)
{
    WF_AUTO_FD int archive = -1;
    const wf_value *found, *contents;
    wf_error err;
    if (wf_stored_archive_open(&archive, &found, arena, wf_text_at(label, "path"), &err) < 0 ||
        wf_archive_contents(&contents, arena, archive, &warm->stop, &err) < 0)
        return NULL;
    wf_value *described = wf_object_clone(arena, contents);
    wf_set_text(arena, described, "sha256", wf_strdup(arena, wf_text_at(found, "sha256")));
    return described;
}

/* Gives an artifact's {sha256, digest, names}, or NULL. An archive that the record knows is not read again.
 */
static const wf_value *contents_of(const wf_warm_job *warm, const wf_value *label, const wf_value *recorded)
{
    const char *sha256 = wf_text_at(label, "sha256");
    if (wf_streq(wf_get_text(recorded, "sha256"), sha256))
        return recorded;
    return wf_warm_shared(warm, sha256, read_contents, label);
}

static bool is_own(wf_warm_job *warm, const wf_value *label)
{
    bool found = false;
    pthread_mutex_lock(&warm->lock);
    WF_EACH(id, warm->attempt.artifacts)
        found = found || wf_value_number(id->value) == wf_number_at(label, "id");
    pthread_mutex_unlock(&warm->lock);
    return found;
}

static bool is_asked_for(const char *query, const char *name)
{
    if (wf_starts_with(query, PATTERN_MARK))
        return wf_name_matches(query + strlen(PATTERN_MARK), name);
    return wf_streq(query, name);
}

/* Maps the other jobs' artifacts that a key of `downloads` asks for to their contents. The parts of an
 * artifact go by their job too. */
static const wf_value *find_artifacts(wf_arena *arena, wf_warm_job *warm, const char *query)
{
    const wf_value *recorded = wf_value_get(wf_value_get(warm->record, "downloads"), query);
    const wf_member *owner = warm->cell->member;
    const wf_value *labels = wf_artifact_list(
        arena, wf_path_join(arena, warm->config->record.folder, "artifacts"), owner ? owner->id : NULL);
    wf_value *found = wf_map(arena);
    WF_EACH(entry, labels) {
        const char *name = wf_text_at(entry->value, "name");
        if (!is_asked_for(query, name) || is_own(warm, entry->value))
            continue;
        if (wf_flag_at(entry->value, "part"))
            name = wf_format(arena, "%s of %s", name, wf_text_at(entry->value, "job"));
        while (wf_find(found, name) && !arena->failed)
            name = wf_format(arena, "%s again", name);
        wf_set(arena, found, name, contents_of(warm, entry->value, wf_value_get(recorded, name)));
    }
    return found;
}

/* A file that an artifact no longer has would stay in the machine, with all that was made from it. */
static void compare_artifact(wf_warm_job *warm, const wf_entry *before, const wf_value *now)
{
    if (!before->value || !now) {
        wf_warm_differs(warm, true, "the artifact '%s' is gone", before->key);
        return;
    }
    if (wf_streq(wf_text_at(before->value, "digest"), wf_text_at(now, "digest")))
        return;
    WF_EACH(file, wf_value_get(before->value, "names")) {
        const wf_entry *same = wf_find(wf_value_get(now, "names"), file->key);
        if (!same)
            wf_warm_differs(warm, true, "the artifact '%s' no longer has %s", before->key, file->key);
        else if (!wf_streq(wf_value_text(same->value), wf_value_text(file->value)))
            wf_warm_differs(warm, true, "the link %s in the artifact '%s' has changed", file->key,
                            before->key);
    }
    wf_warm_differs(warm, false, "the artifact '%s' has changed", before->key);
}

void wf_warm_compare_downloads(wf_warm_job *warm)
{
    WF_EACH(download, wf_value_get(warm->record, "downloads")) {
        const wf_value *now = find_artifacts(&warm->arena, warm, download->key);
        WF_EACH(before, download->value)
            compare_artifact(warm, before, wf_value_get(now, before->key));
        WF_EACH(artifact, now) { /* a lone one is downloaded to another place than one of several */
            if (!wf_find(download->value, artifact->key))
                wf_warm_differs(warm, true, "the artifact '%s' is new", artifact->key);
        }
    }
}

void wf_warm_note_download(wf_warm_job *warm, const char *name, bool is_pattern)
{
    if (!warm)
        return;
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *query = is_pattern ? wf_format(&arena, PATTERN_MARK "%s", name) : name;
    if (wf_holds_secret(wf_session_masker(warm->session), wf_span_of(name)))
        query = PATTERN_MARK "*";
    pthread_mutex_lock(&warm->lock);
    bool is_known = wf_find(warm->attempt.downloads, query);
    pthread_mutex_unlock(&warm->lock);
    if (!is_known)
        wf_warm_put(warm, warm->attempt.downloads, query, find_artifacts(&arena, warm, query));
    if (arena.failed)
        wf_warm_forbid_reuse(warm, "memory ran out last time");
}

const wf_rewriting *wf_warm_download_rewriting(const wf_warm_job *warm)
{
    static const wf_rewriting as_newest = {0};
    return warm && warm->attempt.is_warm ? &as_newest : NULL;
}

void wf_warm_note_artifact(wf_warm_job *warm, const wf_value *label)
{
    if (!warm)
        return;
    pthread_mutex_lock(&warm->lock);
    wf_push(&warm->arena, warm->attempt.artifacts, wf_number(&warm->arena, wf_number_at(label, "id")));
    pthread_mutex_unlock(&warm->lock);
    if (wf_find(label, "to"))
        wf_warm_note_effect(warm, "it publishes");
}

static bool is_called(const wf_cell *cell)
{
    return strchr(wf_local_id(cell->member, cell->id), '/');
}

/* A cache only saves time, unless it carries files from a job that this one needs. */
void wf_warm_note_cache_search(wf_warm_job *warm, const char *key, const wf_value *restore_keys)
{
    if (!warm || (!warm->cell->job->need_count && !is_called(warm->cell)))
        return;
    wf_warm_put(warm, warm->attempt.cache_keys, key, NULL);
    WF_EACH(start, restore_keys) {
        bool is_storable = !wf_holds_secret(wf_session_masker(warm->session), wf_value_span(start->value));
        wf_warm_put(warm, warm->attempt.cache_keys, is_storable ? wf_value_text(start->value) : "", NULL);
    }
}

void wf_warm_complete_caches(wf_warm_job *warm)
{
    const wf_value *keys = warm->attempt.cache_keys;
    WF_AUTO_BUF wf_buf list = {0};
    WF_EACH(key, keys)
        wf_buf_printf(&list, "%s,", key->key);
    if (wf_value_count(keys))
        wf_warm_note(warm, WF_INPUT_CACHES,
                     keys->count > MAX_CACHE_KEYS ? "," : wf_buf_keep(&list, &warm->arena), NULL);
}

const char *wf_warm_caches_digest(wf_arena *arena, const wf_warm_job *warm, const char *keys)
{
    const wf_value *labels = wf_cache_list(arena, warm->config->cache_folder);
    wf_value *entries = wf_array(arena);
    WF_EACH(label, labels) {
        const char *key = wf_text_at(label->value, "key");
        wf_span starts = {keys, strlen(keys)};
        for (wf_span start; starts.len && wf_split(&starts, ',', &start);)
            if (strncmp(key, start.ptr, start.len) == 0)
                wf_push(arena, entries, wf_value_get(label->value, "sha256"));
    }
    wf_sort_strings(entries);
    return wf_warm_digest(arena, warm, entries);
}

/* The paths may hold a secret. */
static const char *paths_key(wf_arena *arena, const wf_warm_job *warm, const wf_cache_request *request)
{
    return wf_warm_digest(arena, warm, wf_string(arena, request->paths));
}

void wf_warm_begin_cache_request(wf_warm_job *warm, wf_arena *arena, wf_cache_request *request)
{
    if (!warm || !warm->attempt.is_warm)
        return;
    request->restore_before = warm->attempt.born - 1;
    pthread_mutex_lock(&warm->lock);
    request->entry = wf_get_text(warm->attempt.cache_entries, paths_key(arena, warm, request));
    pthread_mutex_unlock(&warm->lock);
}

/* A miss says that the workflow wants to start from nothing, as after a change to a lock file. A key with the
 * commit in it misses after each edit, and says nothing. */
int wf_warm_check_restore(const wf_warm_job *warm, const wf_cache_request *request,
                          const wf_cache_result *result, int status, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    if (!request->restore_before)
        return status;
    if (status == WF_ESYSTEM)
        return wf_fail(err, WF_ENOTWARM, "the cache '%s' cannot be restored over the machine's files: %s",
                       request->key, wf_strdup(&arena, err->message));
    if (status == WF_OK && !result->key && request->entry && !request->lookup_only &&
        !wf_warm_names_commit(warm, wf_span_of(request->key)))
        return wf_fail(err, WF_ENOTWARM,
                       "no cache matches '%s', and the machine has an earlier entry's files", request->key);
    return status;
}

/* Tells whether a later job may count on this one to have filled the cache. */
static bool is_needed(const wf_cell *cell)
{
    const wf_workflow *workflow = cell->workflow;
    for (const wf_job *other = workflow->jobs; other < workflow->jobs + workflow->job_count; other++)
        for (size_t i = 0; i < other->need_count; i++)
            if (&workflow->jobs[other->needs[i]] == cell->job)
                return true;
    return is_called(cell);
}

void wf_warm_end_cache_request(wf_warm_job *warm, const wf_cache_request *request,
                               const wf_cache_result *result)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    if (warm && (result->key || result->existed) && is_needed(warm->cell))
        wf_warm_put(warm, warm->attempt.cache_keys, request->key, NULL);
    if (warm && request->entry)
        wf_warm_put(warm, warm->attempt.cache_entries, paths_key(&arena, warm, request),
                    wf_string(&arena, request->entry));
}
