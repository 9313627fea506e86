/* CacheService, which @actions/cache calls in JSON, and sccache in Protocol Buffers. */
#include "job/caches.h"
#include "job/github/twirp.h"
#include "job/internal.h"

enum { MAX_KEYS = 10, MAX_VERSION = 512 };
enum { FORBIDDEN = 403 };

static void say(void *user, bool warning, const char *line)
{
    wf_job_run *job = user;
    if (warning)
        wf_job_warn(job, "%s", line);
    else
        wf_log_line(&job->log, atomic_load(&job->step_count), "%s", line);
}

static wf_cache cache_of(const wf_twirp_call *call)
{
    return wf_job_cache(call->arena, call->job, (wf_message_sink){.say = say, .user = call->job});
}

static int read_query(wf_cache_query *out, const wf_twirp_call *call, wf_error *err)
{
    const char *key = wf_text_at(call->given, "key");
    const char *version = wf_text_at(call->given, "version");
    WF_TRY(wf_cache_check_key(key, err));
    if (!*version || strlen(version) > MAX_VERSION)
        return wf_fail(err, WF_EINVAL, "a cache entry needs a 'version' of at most %d characters",
                       MAX_VERSION);
    *out = (wf_cache_query){.version = wf_job_storable_key(call->arena, call->job, version),
                            .key = wf_job_storable_key(call->arena, call->job, key),
                            .restore_keys = wf_value_get(call->given, "restore_keys"),
                            .is_clients = true,
                            .stop = call->request->stop};
    if (wf_value_count(out->restore_keys) >= MAX_KEYS)
        return wf_fail(err, WF_EINVAL, "a restore may have at most %d keys", MAX_KEYS);
    return WF_OK;
}

static const char *upload_name(wf_arena *arena, const wf_cache_query *query)
{
    return wf_digest_name(arena, wf_format(arena, "%s,%s", query->key, query->version));
}

static int fail_taken(const wf_cache_query *query, wf_error *err)
{
    return wf_fail(err, WF_EEXISTS, "the cache '%s' exists already, and entries never change", query->key);
}

/* Clients know a refusal for the cache-mode by how its message starts. */
static const char *denial(const wf_twirp_call *call, const char *access)
{
    return wf_format(call->arena, "cache %s denied: the job's cache-mode is %s", access,
                     wf_job_cache_mode(call->job));
}

static int get_download_url(wf_twirp_call *call, wf_error *err)
{
    wf_job_run *job = call->job;
    if (!wf_job_cache_access(job).may_restore) {
        call->answer = NULL;
        return wf_refuse(call->request, FORBIDDEN, "%s", denial(call, "read"));
    }
    wf_cache cache = cache_of(call);
    wf_cache_query query;
    WF_TRY(read_query(&query, call, err));
    wf_warm_note_cache_search(job->warm, query.key, query.restore_keys);
    wf_cache_client client = {
        .arena = call->arena,
        .glob = {.base = job->workspace, .home = wf_get_text(job->places.env, "HOME"), .stop = query.stop}};
    WF_TRY(wf_blob_drafts(&client.drafts, call->request, WF_CACHE_BLOB, err));
    query.read = wf_cache_read_for_client;
    query.user = &client;
    wf_cache_result found;
    WF_TRY(wf_cache_find(&found, call->arena, &cache, &query, err));
    if (found.grew)
        wf_session_set_flag(job->session, WF_CACHE_GREW);
    const char *url = "", *matched = "";
    if (found.key) {
        wf_blob_download download = {.file = client.file,
                                     .type = "application/octet-stream",
                                     .cache_key = found.key,
                                     .sha256 = client.sha256};
        WF_TRY(wf_blob_offer(&url, call->request, &download, err));
        matched = wf_streq(found.key, query.key) ? wf_text_at(call->given, "key") : found.key;
    }
    wf_set(call->arena, call->answer, "ok", wf_bool(found.key != NULL));
    wf_set_text(call->arena, call->answer, "signed_download_url", url);
    wf_set_text(call->arena, call->answer, "matched_key", matched);
    return WF_OK;
}

static int create_entry(wf_twirp_call *call, wf_error *err)
{
    bool may_save = wf_job_cache_access(call->job).may_save;
    wf_set(call->arena, call->answer, "ok", wf_bool(may_save));
    if (!may_save) {
        wf_set_text(call->arena, call->answer, "message", denial(call, "write"));
        return WF_OK;
    }
    wf_cache cache = cache_of(call);
    wf_cache_query query;
    wf_cache_result present;
    WF_TRY(read_query(&query, call, err));
    WF_TRY(wf_cache_add(&present, call->arena, &cache, &query, err));
    if (present.existed)
        return fail_taken(&query, err);
    const char *url;
    WF_TRY(wf_blob_begin_upload(&url, call->request, WF_CACHE_BLOB, upload_name(call->arena, &query), NULL,
                                err));
    wf_set_text(call->arena, call->answer, "signed_upload_url", url);
    return WF_OK;
}

/* An upload that is to become an entry. */
typedef struct new_entry {
    wf_twirp_call *call;
    const wf_received_file *file;
} new_entry;

static int store_upload(void *user, const char *path, wf_value *label, wf_error *err)
{
    const new_entry *entry = user;
    wf_arena *arena = entry->call->arena;
    wf_twirp_set_integer(arena, entry->call->answer, "entry_id", wf_cache_entry_id(arena, path));
    return wf_stored_archive_take(path, arena, label, entry->file, false, err);
}

static int finalize_upload(wf_twirp_call *call, wf_error *err)
{
    wf_cache cache = cache_of(call);
    wf_cache_query query;
    WF_TRY(read_query(&query, call, err));
    WF_AUTO_UPLOAD wf_taken_upload upload = {0};
    if (wf_blob_take_upload(&upload, call->request, WF_CACHE_BLOB, upload_name(call->arena, &query),
                            wf_number_at(call->given, "size_bytes"), err) < 0)
        return wf_wrap(err, "cache '%s'", query.key);
    query.write = store_upload;
    query.user = &(new_entry){.call = call, .file = &upload.file};
    wf_cache_result added;
    wf_session_set_flag(call->job->session, WF_CACHE_GREW);
    WF_TRY(wf_cache_add(&added, call->arena, &cache, &query, err));
    if (added.existed)
        return fail_taken(&query, err);
    wf_set(call->arena, call->answer, "ok", wf_bool(true));
    return WF_OK;
}

const wf_twirp_method wf_cache_methods[] = {
    {"GetCacheEntryDownloadURL",
     get_download_url,
     {{"key", WF_TWIRP_TEXT, 2}, {"restore_keys", WF_TWIRP_TEXTS, 3}, {"version", WF_TWIRP_TEXT, 4}},
     {{"ok", WF_TWIRP_FLAG, 1},
      {"signed_download_url", WF_TWIRP_TEXT, 2},
      {"matched_key", WF_TWIRP_TEXT, 3}}},
    {"CreateCacheEntry",
     create_entry,
     {{"key", WF_TWIRP_TEXT, 2}, {"version", WF_TWIRP_TEXT, 3}},
     {{"ok", WF_TWIRP_FLAG, 1}, {"signed_upload_url", WF_TWIRP_TEXT, 2}, {"message", WF_TWIRP_TEXT, 3}}},
    {"FinalizeCacheEntryUpload",
     finalize_upload,
     {{"key", WF_TWIRP_TEXT, 2}, {"size_bytes", WF_TWIRP_INTEGER, 3}, {"version", WF_TWIRP_TEXT, 4}},
     {{"ok", WF_TWIRP_FLAG, 1}, {"entry_id", WF_TWIRP_INTEGER, 2}}},
    {0},
};
