/* Multipart uploads. Several parts travel at once, each read from the body as it is sent. */
#include "net/s3.h"

#include "net/progress.h"
#include "net/url.h"

enum { SENDERS = 4, MOST_PARTS = 10000, LEAST_RETRIES = 1, ABORT_TIME = 3000 };

typedef struct upload {
    const wf_object_store *store;
    const char *name;
    const char *id; /* escaped */
    wf_http_body body;
    uint64_t part_size;
    size_t parts;
    wf_alarm failed;
    wf_stop stop;

    pthread_mutex_t lock; /* for the rest, and the depot's arena */
    size_t taken;
    uint64_t sent;
    const char **tags;
    wf_progress progress;
    wf_error error;
} upload;

static int read_part(const wf_http_body *part, uint64_t at, char *out, size_t count, wf_error *err)
{
    const wf_http_body *whole = part->user;
    return whole->read(whole, part->start + at, out, count, err);
}

static int send_part(upload *u, wf_object_store *own, size_t index, wf_error *err)
{
    uint64_t start = index * u->part_size, size = WF_MIN(u->part_size, u->body.size - start);
    wf_s3_call call = {wf_object_store_request(own, "PUT", size), u->name,
                       wf_format(own->arena, "partNumber=%zu&uploadId=%s", index + 1, u->id)};
    call.request.body = (wf_http_body){size, read_part, &u->body, .start = start};
    WF_TRY(wf_s3_send(own, &call, err));
    const char *tag = wf_text_at(call.response.headers, "etag");
    if (!*tag || strpbrk(tag, "<&"))
        return wf_fail(err, WF_EINVAL, "%s/%s: the server did not confirm part %zu", own->shown, u->name,
                       index + 1);
    pthread_mutex_lock(&u->lock);
    u->tags[index] = wf_strdup(u->store->arena, tag);
    wf_progress_note(&u->progress, u->sent += size);
    pthread_mutex_unlock(&u->lock);
    return WF_OK;
}

static bool take_part(upload *u, size_t *index)
{
    pthread_mutex_lock(&u->lock);
    *index = u->taken++;
    pthread_mutex_unlock(&u->lock);
    return *index < u->parts;
}

static void *send_parts(void *argument)
{
    upload *u = argument;
    WF_AUTO_OBJECT_STORE wf_object_store own = *u->store;
    own.pool = (wf_http_pool){0};
    own.stop = &u->stop;
    own.retries = WF_MAX(own.retries, LEAST_RETRIES);
    wf_error err;
    int status = WF_OK;
    for (size_t index; status == WF_OK && take_part(u, &index);) {
        WF_AUTO_ARENA wf_arena arena = {0};
        own.arena = &arena;
        own.aws = u->store->aws;
        status = send_part(u, &own, index, &err);
    }
    if (status < 0) {
        pthread_mutex_lock(&u->lock);
        u->error = u->error.code ? u->error : err;
        pthread_mutex_unlock(&u->lock);
        wf_alarm_ring(&u->failed);
    }
    return NULL;
}

static int send_all(upload *u, wf_error *err)
{
    WF_TRY(wf_alarm_init(&u->failed, err));
    u->stop = (wf_stop){u->store->stop, WF_CANCELLED, &u->failed};
    wf_progress_note(&u->progress, 0);
    pthread_t others[SENDERS - 1];
    size_t started = 0;
    while (started < WF_COUNT(others) && wf_thread_start(&others[started], send_parts, u, err) == WF_OK)
        started++;
    send_parts(u);
    while (started)
        pthread_join(others[--started], NULL);
    wf_alarm_free(&u->failed);
    *err = u->error;
    return u->error.code;
}

static int complete(wf_object_store *store, const upload *u, wf_error *err)
{
    WF_AUTO_BUF wf_buf list = {0};
    wf_buf_puts(&list, "<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">");
    for (size_t i = 0; i < u->parts; i++)
        wf_buf_printf(&list, "<Part><PartNumber>%zu</PartNumber><ETag>%s</ETag></Part>", i + 1, u->tags[i]);
    wf_buf_puts(&list, "</CompleteMultipartUpload>");
    WF_TRY(wf_buf_check(&list, err));
    wf_s3_call call = {wf_object_store_request(store, "POST", u->body.size), u->name,
                       wf_format(store->arena, "uploadId=%s", u->id)};
    call.request.body = wf_http_body_text((wf_span){list.ptr, list.len});
    WF_TRY(wf_s3_send(store, &call, err));
    if (!wf_find(call.fields, ""))
        return wf_fail(err, WF_EINVAL, "%s/%s: the server did not confirm the upload", store->shown, u->name);
    return WF_OK;
}

/* Parts that are left behind cost money, so this has a little time of its own even after a cancel. */
static void abort_upload(wf_object_store *store, const upload *u)
{
    wf_stop deadline = {.reason = WF_TIMED_OUT, .time = wf_now() + ABORT_TIME};
    wf_s3_call call = {wf_object_store_request(store, "DELETE", 0), u->name,
                       wf_format(store->arena, "uploadId=%s", u->id)};
    call.request.stop = &deadline;
    call.request.retries = 0;
    wf_error err;
    if (wf_s3_send(store, &call, &err) < 0)
        wf_say(&store->messages, false, "the parts that were sent are still in the bucket: %s", err.message);
}

int wf_s3_put_in_parts(wf_object_store *store, const char *name, wf_http_body body, const char *label,
                       wf_error *err)
{
    wf_s3_call call = {wf_object_store_request(store, "POST", 0), name, "uploads="};
    WF_TRY(wf_s3_send(store, &call, err));
    upload u = {store,
                name,
                wf_url_escape(store->arena, wf_text_at(call.fields, "UploadId"), ""),
                body,
                WF_MAX(WF_S3_PART_SIZE, body.size / MOST_PARTS + 1),
                .lock = PTHREAD_MUTEX_INITIALIZER,
                .progress = {store->messages, label, body.size}};
    if (!*u.id)
        return wf_fail(err, WF_EINVAL, "%s/%s: the server did not start a multipart upload", store->shown,
                       name);
    u.parts = (size_t)((body.size + u.part_size - 1) / u.part_size);
    u.tags = WF_NEW_ARRAY(store->arena, const char *, u.parts);
    int status = u.tags ? send_all(&u, err) : wf_fail_memory(err);
    if (status == WF_OK)
        status = complete(store, &u, err);
    if (status < 0)
        abort_upload(store, &u);
    return status;
}
