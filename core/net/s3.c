#include "net/s3.h"

#include "net/url.h"

#include <expat.h>

typedef struct xml_reader {
    wf_arena *arena;
    wf_s3_call *call;
    wf_buf text;
    int depth;
    const char *key, *modified;
} xml_reader;

static void on_start(void *user, const char *name, const char **attributes)
{
    (void)attributes;
    xml_reader *reader = user;
    if (reader->depth == 0)
        wf_set_text(reader->arena, reader->call->fields, "", wf_strdup(reader->arena, name));
    reader->depth++;
    wf_buf_free(&reader->text);
}

static void on_text(void *user, const char *text, int length)
{
    wf_buf_add(&((xml_reader *)user)->text, text, (size_t)length);
}

static void on_end(void *user, const char *name)
{
    xml_reader *reader = user;
    if (reader->depth == 3 && wf_streq(name, "Key"))
        reader->key = wf_buf_keep(&reader->text, reader->arena);
    else if (reader->depth == 3 && wf_streq(name, "LastModified"))
        reader->modified = wf_buf_keep(&reader->text, reader->arena);
    else if (reader->depth == 2 && wf_streq(name, "Contents") && reader->key)
        wf_set_text(reader->arena, reader->call->objects, reader->key,
                    reader->modified ? reader->modified : "");
    else if (reader->depth == 2)
        wf_set_text(reader->arena, reader->call->fields, wf_strdup(reader->arena, name),
                    wf_buf_keep(&reader->text, reader->arena));
    reader->depth--;
}

/* Fills the call's `fields` and `objects` from the body. One that is not whole XML leaves no fields. */
static void read_answer(wf_arena *arena, wf_s3_call *call)
{
    call->fields = wf_map(arena);
    call->objects = wf_map(arena);
    wf_span body = wf_trim(call->response.body); /* a slow answer starts with spaces */
    if (!body.len)
        return;
    XML_Parser parser = XML_ParserCreate(NULL);
    if (!parser)
        return;
    xml_reader reader = {.arena = arena, .call = call};
    XML_SetUserData(parser, &reader);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetCharacterDataHandler(parser, on_text);
    if (XML_Parse(parser, body.ptr, (int)body.len, true) != XML_STATUS_OK)
        call->fields = NULL;
    XML_ParserFree(parser);
    wf_buf_free(&reader.text);
}

static wf_span bucket_of(const wf_object_store *store)
{
    const char *bucket = store->base + strlen("s3://");
    return (wf_span){bucket, strcspn(bucket, "/")};
}

const char *wf_s3_prefix(const wf_object_store *store)
{
    wf_span bucket = bucket_of(store);
    const char *prefix = bucket.ptr + bucket.len + strspn(bucket.ptr + bucket.len, "/");
    if (!*prefix)
        return "";
    return wf_format(store->arena, "%s/", prefix);
}

/* Gives the bucket's URL. Amazon's certificate does not cover a bucket with a dot in its name, so that goes
 * in the path, as it does with any other endpoint. */
static const char *bucket_url(const wf_object_store *store)
{
    wf_arena *arena = store->arena;
    const wf_aws *aws = &store->aws;
    const char *bucket = wf_strndup(arena, bucket_of(store).ptr, bucket_of(store).len);
    if (aws->endpoint)
        return wf_format(arena, "%s%s%s", aws->endpoint, wf_ends_with(aws->endpoint, "/") ? "" : "/", bucket);
    const char *host = wf_format(arena, "s3.%s.amazonaws.com%s", aws->region,
                                 wf_starts_with(aws->region, "cn-") ? ".cn" : "");
    if (strchr(bucket, '.'))
        return wf_format(arena, "https://%s/%s", host, bucket);
    return wf_format(arena, "https://%s.%s", bucket, host);
}

static const char *call_url(const wf_object_store *store, const wf_s3_call *call)
{
    wf_arena *arena = store->arena;
    const char *bucket = bucket_url(store);
    const char *path = "";
    if (call->name)
        path = wf_url_escape(arena, wf_format(arena, "/%s%s", wf_s3_prefix(store), call->name), "/");
    else if (!arena->failed && !strchr(strstr(bucket, "://") + 3, '/'))
        path = "/";
    if (call->query)
        return wf_format(arena, "%s%s?%s", bucket, path, call->query);
    return wf_format(arena, "%s%s", bucket, path);
}

static int send_once(wf_object_store *store, wf_s3_call *call, wf_error *err)
{
    wf_arena *arena = store->arena;
    wf_value *headers = wf_object(arena);
    wf_set_text(arena, headers, "x-amz-content-sha256", "UNSIGNED-PAYLOAD");
    wf_set_text(arena, headers, "x-amz-security-token", store->aws.token);
    if (call->only_new)
        wf_set_text(arena, headers, "If-None-Match", "*");

    wf_http_request request = call->request;
    request.url = call_url(store, call);
    request.headers = headers;
    request.user = store->aws.key;
    request.password = store->aws.secret;
    request.aws_region = store->aws.region;
    WF_TRY(wf_http_send(&call->response, arena, &request, err));
    read_answer(arena, call);
    return wf_arena_check(arena, err);
}

/* Changes what a failed request's answer objects to, if that is the region or the condition. */
static bool adapt(wf_object_store *store, wf_s3_call *call)
{
    const char *region = wf_get_text(call->response.headers, "x-amz-bucket-region");
    if (!region)
        region = wf_text_at(call->fields, "Region");
    if (call->response.status >= 300 && wf_aws_is_region(region) && !wf_streq(region, store->aws.region)) {
        store->aws.region = region;
        return true;
    }
    if (call->response.status == 501 && call->only_new) {
        call->only_new = false;
        return true;
    }
    return false;
}

static int check_answer(const wf_object_store *store, const wf_s3_call *call, wf_error *err)
{
    int status = wf_object_store_check(&call->response, err);
    if (status == WF_OK && call->response.is_page && !call->request.sink)
        return wf_fail(err, WF_EINVAL, "%s: the server answered with a web page; is that a sign-in page?",
                       store->shown);
    const char *code = wf_text_at(call->fields, "Code");
    if (!wf_streq(wf_text_at(call->fields, ""), "Error")) /* which can come under status 200 */
        return status;
    if (status == WF_OK || wf_streq(code, "NoSuchBucket"))
        status = WF_EINVAL;
    else if (wf_streq(code, "ConditionalRequestConflict"))
        status = WF_EEXISTS;
    return wf_fail(err, status, "%s/%s: HTTP %d, %.100s: %.300s", store->shown, call->name ? call->name : "",
                   call->response.status, code, wf_text_at(call->fields, "Message"));
}

int wf_s3_send(wf_object_store *store, wf_s3_call *call, wf_error *err)
{
    if (store->net->offline)
        return wf_fail(err, WF_EUNREACHABLE, "%s: no connection is opened under --offline", store->shown);
    if (!store->aws.key) {
        wf_aws aws;
        if (wf_aws_read(&aws, store->arena, store->net->env, store->profile, err) < 0)
            return wf_wrap(err, "%s", store->shown);
        store->aws = aws;
    }
    WF_TRY(send_once(store, call, err));
    for (int changes = 0; changes < 2 && adapt(store, call); changes++)
        WF_TRY(send_once(store, call, err));
    return check_answer(store, call, err);
}
