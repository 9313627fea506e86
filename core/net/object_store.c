#include "net/object_store.h"

#include "net/hashed_file.h"
#include "net/url.h"

enum {
    SMALL_OBJECT_LIMIT = 4 << 20,
    USUAL_STALL_TIME = 60000,
    SLOWEST_DISK = 20000 /* bytes in a millisecond */
};

static int check_bucket(wf_arena *arena, const char *address, wf_error *err)
{
    const char *bucket = address + strlen("s3://");
    size_t length = strspn(bucket, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._");
    if (!length || *bucket == '.' || (bucket[length] && bucket[length] != '/'))
        return wf_fail(err, WF_EINVAL, "'%s' does not start with a bucket's name, as in s3://BUCKET/PREFIX",
                       wf_url_shown(arena, address));
    for (wf_span rest = wf_span_of(bucket), part; wf_split(&rest, '/', &part);)
        if (wf_span_is(part, ".") || wf_span_is(part, ".."))
            return wf_fail(err, WF_EINVAL, "'%s' must not have '.' or '..' in its prefix", address);
    return WF_OK;
}

int wf_object_store_locate(const char **out, wf_arena *arena, const char *address, const char *cwd,
                           const char *home, wf_error *err)
{
    wf_url url;
    *out = address;
    if (wf_is_http_url(address))
        return wf_url_parse(&url, arena, NULL, address, err);
    if (wf_starts_with(address, "s3://"))
        return check_bucket(arena, address, err);
    if (wf_starts_with(address, "file:///"))
        address += strlen("file://");
    else if (strstr(address, "://"))
        return wf_fail(err, WF_EINVAL, "'%s' is neither a folder nor an http://, https:// or s3:// URL",
                       wf_url_shown(arena, address));
    if (!wf_streq(address, "~") && !wf_starts_with(address, "~/")) {
        *out = wf_path_resolve(arena, cwd, address);
        return WF_OK;
    }
    if (!home)
        return wf_fail(err, WF_EINVAL, "'%s' needs HOME, which is not set", address);
    *out = wf_path_resolve(arena, home, address + strspn(address, "~/"));
    return WF_OK;
}

void wf_object_store_open(wf_object_store *store, const char *address, const char *below)
{
    bool is_http = wf_is_http_url(address);
    size_t length = strlen(address);
    if (is_http) {
        store->kind = &wf_http_object_store;
        length = strcspn(address, "?#");
    } else if (*address == '/') {
        store->kind = &wf_folder_object_store;
    } else {
        store->kind = &wf_s3_object_store;
    }
    store->query = wf_strndup(store->arena, address + length, strcspn(address + length, "#"));
    while (length > 1 && address[length - 1] == '/')
        length--;
    store->base = wf_format(store->arena, "%.*s%s%s", (int)length, address, *below ? "/" : "", below);
    store->shown = store->base;
    if (is_http)
        store->shown = wf_url_shown(store->arena, store->base);
}

void wf_object_store_close(wf_object_store *store)
{
    wf_http_pool_free(&store->pool);
}

const char *wf_object_store_cause(const wf_object_store *store, const wf_error *err)
{
    if (!wf_starts_with(err->message, store->shown))
        return err->message;
    const char *separator = strstr(err->message, ": ");
    return separator ? separator + strlen(": ") : err->message;
}

static int gather(void *text, wf_span bytes, wf_error *err)
{
    wf_buf_add(text, bytes.ptr, bytes.len);
    if (((wf_buf *)text)->len > SMALL_OBJECT_LIMIT)
        return wf_fail(err, WF_EDAMAGED, "a label or index is damaged: it is far too large");
    return wf_buf_check(text, err);
}

static int forget(void *text, wf_error *err)
{
    (void)err;
    wf_buf_free(text);
    return WF_OK;
}

int wf_object_store_read(wf_span *out, wf_object_store *store, const char *name, wf_error *err)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_http_sink sink = {.write = gather, .restart = forget, .user = &text};
    WF_TRY(store->kind->get(store, name, &sink, NULL, err));
    *out = (wf_span){wf_buf_keep(&text, store->arena), text.len};
    return wf_arena_check(store->arena, err);
}

wf_http_request wf_object_store_request(wf_object_store *store, const char *method, uint64_t body_size)
{
    /* A server is silent while it moves a large body into place. */
    int64_t stall_time = store->timeout ? store->timeout : USUAL_STALL_TIME;
    stall_time += (int64_t)(body_size / SLOWEST_DISK);
    return (wf_http_request){.net = store->net,
                             .stop = store->stop,
                             .pool = &store->pool,
                             .method = method,
                             .retries = store->retries,
                             .connect_time = store->timeout,
                             .stall_time = stall_time,
                             .messages = store->messages};
}

int wf_object_store_check(const wf_http_response *response, wf_error *err)
{
    int status = wf_http_check(response, err);
    if (response->status == 412)
        return wf_recode(err, WF_EEXISTS);
    if (status == WF_EUNREACHABLE && wf_http_is_refusal(response->status))
        return wf_recode(err, WF_EINVAL);
    return status;
}
