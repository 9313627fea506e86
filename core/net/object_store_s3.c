/* An object store that is a prefix in an S3 bucket. */
#include "base/timestamp.h"
#include "net/s3.h"

#include "net/url.h"

static int get(wf_object_store *store, const char *name, const wf_http_sink *sink, const char *label,
               wf_error *err)
{
    wf_s3_call call = {.request = wf_object_store_request(store, "GET", 0), .name = name};
    call.request.sink = sink;
    call.request.label = label;
    return wf_s3_send(store, &call, err);
}

static int put(wf_object_store *store, const char *name, wf_http_body body, unsigned flags, const char *label,
               wf_error *err)
{
    wf_s3_call call = {.request = wf_object_store_request(store, "PUT", body.size),
                       .name = name,
                       .only_new = flags & WF_PUT_ONLY_NEW};
    call.request.body = body;
    call.request.label = label;
    int status;
    if (body.size > WF_S3_PART_SIZE)
        status = wf_s3_put_in_parts(store, name, body, label, err);
    else
        status = wf_s3_send(store, &call, err);
    if (status == WF_ENOTFOUND)
        return wf_recode(err, WF_EINVAL);
    return status;
}

static int remove_object(wf_object_store *store, const char *name, wf_error *err)
{
    wf_s3_call call = {.request = wf_object_store_request(store, "DELETE", 0), .name = name};
    call.request.retries = 0;
    return wf_s3_send(store, &call, err);
}

/* Adds one page of a listing. *token is NULL for the first, and becomes the next one's or NULL. */
static int list_page(const char **token, wf_value *names, wf_object_store *store, const char *prefix,
                     wf_error *err)
{
    wf_arena *arena = store->arena;
    const char *own = wf_s3_prefix(store);
    const char *whole = wf_format(arena, "%s%s", own, prefix);
    wf_s3_call call = {.request = wf_object_store_request(store, "GET", 0)};
    const char *continuation = "";
    if (*token)
        continuation = wf_format(arena, "continuation-token=%s&", wf_url_escape(arena, *token, ""));
    const char *delimiter = wf_ends_with(prefix, "/") ? "" : "delimiter=%2F&";
    call.query = wf_format(arena, "%s%slist-type=2&prefix=%s", continuation, delimiter,
                           wf_url_escape(arena, whole, ""));
    WF_TRY(wf_s3_send(store, &call, err));
    const char *next = wf_text_at(call.fields, "NextContinuationToken");
    bool more = wf_streq(wf_text_at(call.fields, "IsTruncated"), "true");
    if (!wf_find(call.fields, "") || (more && (!*next || wf_streq(next, *token))))
        return wf_fail(err, WF_EINVAL, "%s: the server's listing is damaged", store->shown);
    WF_EACH(object, call.objects) {
        if (wf_starts_with(object->key, whole))
            wf_set_number(arena, names, object->key + strlen(own),
                          wf_parse_timestamp(wf_value_text(object->value)));
    }
    *token = more ? next : NULL;
    return WF_OK;
}

static int list(wf_value *names, wf_object_store *store, const char *prefix, wf_error *err)
{
    const char *token = NULL;
    do
        WF_TRY(list_page(&token, names, store, prefix, err));
    while (token);
    return WF_OK;
}

const wf_object_store_kind wf_s3_object_store = {
    .get = get, .put = put, .remove = remove_object, .list = list};
