/* An object store on any server that takes GET and PUT. MKCOL and DELETE are used where it has them. */
#include "net/object_store.h"

#include "base/digest.h"
#include "base/json.h"
#include "net/url.h"

#include <sys/file.h>
#include <sys/random.h>

#define INDEX ".wfrun-index.json"

enum {
    INDEX_FORMAT = 1,
    MOST_INDEXED = 5000,
    INDEX_ROUNDS = 12,
    LEAST_INDEX_DELAY = 60,
    LOCK_CHECK_TIME = 10,
    LARGE_BODY = 1 << 20
};

static wf_http_request request_for(wf_object_store *store, const char *method, const char *name,
                                   uint64_t body_size)
{
    wf_arena *arena = store->arena;
    wf_http_request request = wf_object_store_request(store, method, body_size);
    request.url = wf_format(arena, "%s/%s%s", store->base, wf_url_escape(arena, name, ""), store->query);
    wf_value *headers = wf_object(arena);
    if (store->token)
        wf_set_text(arena, headers, "Authorization", wf_format(arena, "Bearer %s", store->token));
    request.headers = headers;
    return request;
}

static int get(wf_object_store *store, const char *name, const wf_http_sink *sink, const char *label,
               wf_error *err)
{
    wf_http_request request = request_for(store, "GET", name, 0);
    request.sink = sink;
    request.label = label;
    wf_http_response response;
    WF_TRY(wf_http_send(&response, store->arena, &request, err));
    int status = response.status;
    store->is_write_only =
        status == 401 || status == 403 || status == 405 || status == 501 || response.is_diverted;
    const char *answered = wf_url_shown(store->arena, response.url);
    if (wf_ends_with(answered, "/") && !response.is_diverted)
        return wf_fail(err, WF_ENOTFOUND, "%s is a folder", answered);
    return wf_object_store_check(&response, err);
}

/* Makes the store's folders one at a time, as WebDAV needs. Returns whether any was made; the PUT that
 * follows shows whether that was enough. */
static bool make_folders(wf_object_store *store)
{
    bool made = false;
    const char *path = strchr(strstr(store->base, "://") + 3, '/');
    for (const char *end = path; end && *end;) {
        end = strchrnul(end + 1, '/');
        wf_http_request request = request_for(store, "MKCOL", "", 0);
        request.url = wf_format(store->arena, "%.*s/%s", (int)(end - store->base), store->base, store->query);
        request.retries = 0;
        wf_http_response response;
        wf_error ignored;
        if (wf_http_send(&response, store->arena, &request, &ignored) < 0)
            break;
        if (response.status == 201 || response.status == 405) /* 405: someone else has just made it */
            made = true;
    }
    return made;
}

/* A sink that compares what it is given with what was sent. */
typedef struct comparison {
    wf_http_body sent;
    uint64_t at;
} comparison;

static int compare(void *user, wf_span bytes, wf_error *err)
{
    comparison *state = user;
    char expected[16384];
    for (size_t done = 0; done < bytes.len;) {
        size_t count = WF_MIN(sizeof expected, bytes.len - done);
        if (count > state->sent.size - state->at)
            return wf_fail(err, WF_EINVAL, "it is longer than what was sent");
        WF_TRY(state->sent.read(&state->sent, state->at, expected, count, err));
        if (memcmp(expected, bytes.ptr + done, count) != 0)
            return wf_fail(err, WF_EINVAL, "it is not what was sent");
        done += count;
        state->at += count;
    }
    return WF_OK;
}

static int restart_comparison(void *user, wf_error *err)
{
    (void)err;
    ((comparison *)user)->at = 0;
    return WF_OK;
}

/* Whether an answer to a PUT may be a sign-in page's, which says 200 to anything: it comes from another
 * address, or is a page. */
static bool is_doubtful(const wf_http_response *response)
{
    bool is_other_success = response->status / 100 == 2 && response->status != 201;
    return response->is_diverted || (is_other_success && (response->is_renamed || response->is_page));
}

/* Reads an object back, to see whether a PUT with a doubtful answer has stored it. */
static int confirm(wf_object_store *store, const char *name, wf_http_body body,
                   const wf_http_response *answer, wf_error *err)
{
    comparison state = {.sent = body};
    store->is_write_only = false;
    wf_http_sink sink = {.write = compare, .restart = restart_comparison, .user = &state, .verified = true};
    int status = get(store, name, &sink, NULL, err);
    if ((status == WF_OK && state.at == body.size) || (store->is_write_only && !answer->is_diverted))
        return WF_OK;
    if (status != WF_OK && status != WF_ENOTFOUND && status != WF_EINVAL)
        return status;
    return wf_fail(err, WF_EINVAL,
                   "%s/%s cannot be read back: the upload was answered by %s; is that a sign-in page?",
                   store->shown, name, wf_url_shown(store->arena, answer->url));
}

static int send_object(wf_object_store *store, const char *name, wf_http_body body, unsigned flags,
                       const char *label, wf_error *err)
{
    wf_http_request request = request_for(store, "PUT", name, body.size);
    request.body = body;
    request.label = label;
    if (flags & WF_PUT_ONLY_NEW)
        wf_set_text(store->arena, (wf_value *)request.headers, "If-None-Match", "*");
    if (body.size >= LARGE_BODY) /* which should not have to be sent twice */
        make_folders(store);
    /* A missing folder is 409 by the standard, 500 to nginx and 404 to others. */
    request.final_status = 500;
    wf_http_response response;
    WF_TRY(wf_http_send(&response, store->arena, &request, err));
    bool may_lack_folder = response.status == 404 || response.status == 409 || response.status == 500;
    if (may_lack_folder && (make_folders(store) || (response.status == 500 && request.retries))) {
        request.final_status = 0;
        if (request.retries > 0)
            request.retries--;
        WF_TRY(wf_http_send(&response, store->arena, &request, err));
    }
    if (is_doubtful(&response))
        return confirm(store, name, body, &response, err);
    int status = wf_object_store_check(&response, err);
    if (status == WF_ENOTFOUND)
        return wf_recode(err, WF_EINVAL);
    return status;
}

/* Reads the index's entries. *entries is NULL if the index is missing or damaged. */
static int read_index(const wf_value **entries, wf_object_store *store, wf_error *err)
{
    wf_span text;
    const wf_value *index = NULL;
    int status = wf_object_store_read(&text, store, INDEX, err);
    if (status < 0 && status != WF_ENOTFOUND)
        return status;
    if (status == WF_OK && wf_json_parse(&index, store->arena, text, WF_JSON_EXACT_KEYS, err) == WF_OK &&
        wf_number_at(index, "format") > INDEX_FORMAT)
        return wf_fail(err, WF_EINVAL, "%s was written by a newer wfrun", store->shown);
    *entries = wf_value_get(index, "entries");
    if (wf_kind_of(*entries) != WF_OBJECT)
        *entries = NULL;
    return WF_OK;
}

/* Rewrites the index with `name` as its last entry. Entries are kept in the order of their writing, so that
 * the oldest drop out. */
static int add_to_index(wf_object_store *store, const char *name, wf_error *err)
{
    wf_arena *arena = store->arena;
    const wf_value *earlier = NULL;
    WF_TRY(read_index(&earlier, store, err));
    wf_value *index = wf_object(arena);
    wf_value *entries = wf_map(arena);
    size_t left = wf_value_count(earlier);
    WF_EACH(entry, earlier) {
        if (left < MOST_INDEXED && !wf_streq(entry->key, name))
            wf_set(arena, entries, entry->key, entry->value);
        left--;
    }
    wf_set_number(arena, entries, name, (double)wf_wall_time());
    wf_set_number(arena, index, "format", INDEX_FORMAT);
    wf_set(arena, index, "entries", entries);
    const char *text = wf_json_text(arena, index, WF_JSON_BYTES);
    WF_TRY(wf_arena_check(arena, err));
    return send_object(store, INDEX, wf_http_body_text(wf_span_of(text)), 0, NULL, err);
}

static int add_under_lock(int64_t *took, wf_object_store *store, const char *name, wf_error *err)
{
    WF_AUTO_FD int lock = -1;
    const char *path =
        wf_format(store->arena, "%s/index-%.2s", store->locks, wf_digest_name(store->arena, store->shown));
    WF_TRY(wf_make_folders(store->locks, 0700, err));
    int status = wf_lock(&lock, path, LOCK_EX | LOCK_NB, err);
    while (status == WF_EEXISTS) {
        WF_TRY(wf_stop_wait(store->stop, -1, 0, wf_now() + LOCK_CHECK_TIME, err));
        status = wf_lock(&lock, path, LOCK_EX | LOCK_NB, err);
    }
    WF_TRY(status);
    int64_t start = wf_now();
    status = add_to_index(store, name, err);
    *took = wf_now() - start;
    return status;
}

/* Adds a name to the index until it stays there. Plain servers have no lock. Writers on this machine take
 * turns; against others, each waits for longer than another needs between its read and its write, and then
 * looks whether its entry has survived. */
static int add_and_verify(wf_object_store *store, const char *name, wf_error *err)
{
    for (int round = 1; round <= INDEX_ROUNDS; round++) {
        int64_t took;
        const wf_value *entries = NULL;
        uint16_t scatter;
        WF_TRY(add_under_lock(&took, store, name, err));
        if (getrandom(&scatter, sizeof scatter, 0) < 0)
            scatter = 0;
        int64_t delay = LEAST_INDEX_DELAY + WF_MIN(took * 2, 2000) + scatter % (LEAST_INDEX_DELAY * round);
        WF_TRY(wf_stop_wait(store->stop, -1, 0, wf_now() + delay, err));
        WF_TRY(read_index(&entries, store, err));
        if (wf_find(entries, name) || !entries) /* a server that gives nothing back has no use for an index */
            return WF_OK;
    }
    return wf_fail(err, WF_EINVAL, "%s/" INDEX " does not keep what is written to it", store->shown);
}

static int put(wf_object_store *store, const char *name, wf_http_body body, unsigned flags, const char *label,
               wf_error *err)
{
    WF_TRY(send_object(store, name, body, flags, label, err));
    if (!(flags & WF_PUT_LISTED))
        return WF_OK;
    int status = add_and_verify(store, name, err);
    if (status != WF_EINVAL || !store->is_write_only)
        return status;
    wf_say(&store->messages, false, "no pattern will find it, since the index cannot be read: %s",
           err->message);
    return WF_OK;
}

static int remove_object(wf_object_store *store, const char *name, wf_error *err)
{
    wf_http_request request = request_for(store, "DELETE", name, 0);
    request.retries = 0;
    wf_http_response response;
    WF_TRY(wf_http_send(&response, store->arena, &request, err));
    return wf_object_store_check(&response, err);
}

static int list(wf_value *names, wf_object_store *store, const char *prefix, wf_error *err)
{
    const wf_value *entries = NULL;
    if (!wf_ends_with(prefix, "/"))
        WF_TRY(read_index(&entries, store, err));
    WF_EACH(entry, entries) {
        if (wf_starts_with(entry->key, prefix) && !strchr(entry->key, '/'))
            wf_set(store->arena, names, entry->key, entry->value);
    }
    return WF_OK;
}

const wf_object_store_kind wf_http_object_store = {
    .get = get, .put = put, .remove = remove_object, .list = list};
