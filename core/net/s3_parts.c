/* Multipart uploads. Several parts travel at once, each read from the body as it is sent. */
#include "net/s3.h"

#include "net/progress.h"
#include "net/url.h"

enum { SENDERS = 4, MOST_PARTS = 10000, LEAST_RETRIES = 1, ABORT_TIME = 3000 };

typedef struct multipart_upload {
    const wf_object_store *store;
    const char *name;
    const char *id; /* escaped */
    wf_http_body body;
    uint64_t part_size;
    size_t parts;
    wf_alarm failed;
    wf_stop stop;

    pthread_mutex_t lock; /* for the fields below, and the store's arena */
    size_t taken;
    uint64_t sent;
    const char **tags;
    wf_progress progress;
    wf_error error;
} multipart_upload;

static int read_part(const wf_http_body *part, uint64_t at, char *out, size_t count, wf_error *err)
{
    const wf_http_body *whole = part->user;
    return whole->read(whole, part->start + at, out, count, err);
}

static int send_part(multipart_upload *upload, wf_object_store *own, size_t index, wf_error *err)
{
    uint64_t start = index * upload->part_size;
    uint64_t size = WF_MIN(upload->part_size, upload->body.size - start);
    wf_s3_call call = {.request = wf_object_store_request(own, "PUT", size),
                       .name = upload->name,
                       .query = wf_format(own->arena, "partNumber=%zu&uploadId=%s", index + 1, upload->id)};
    call.request.body =
        (wf_http_body){.size = size, .read = read_part, .user = &upload->body, .start = start};
    WF_TRY(wf_s3_send(own, &call, err));
    const char *tag = wf_text_at(call.response.headers, "etag");
    if (!*tag || strpbrk(tag, "<&"))
        return wf_fail(err, WF_EINVAL, "%s/%s: the server did not confirm part %zu", own->shown, upload->name,
                       index + 1);
    pthread_mutex_lock(&upload->lock);
    upload->tags[index] = wf_strdup(upload->store->arena, tag);
    upload->sent += size;
    wf_progress_note(&upload->progress, upload->sent);
    pthread_mutex_unlock(&upload->lock);
    return WF_OK;
}

static bool take_part(multipart_upload *upload, size_t *index)
{
    pthread_mutex_lock(&upload->lock);
    *index = upload->taken++;
    pthread_mutex_unlock(&upload->lock);
    return *index < upload->parts;
}

/* Sends parts until none is left, through a copy of the store with connections of its own. */
static void *send_parts(void *argument)
{
    multipart_upload *upload = argument;
    WF_AUTO_OBJECT_STORE wf_object_store own = *upload->store;
    own.pool = (wf_http_pool){0};
    own.stop = &upload->stop;
    own.retries = WF_MAX(own.retries, LEAST_RETRIES);
    wf_error err;
    int status = WF_OK;
    for (size_t index; status == WF_OK && take_part(upload, &index);) {
        WF_AUTO_ARENA wf_arena arena = {0};
        own.arena = &arena;
        own.aws = upload->store->aws;
        status = send_part(upload, &own, index, &err);
    }
    if (status < 0) {
        pthread_mutex_lock(&upload->lock);
        if (!upload->error.code)
            upload->error = err;
        pthread_mutex_unlock(&upload->lock);
        wf_alarm_ring(&upload->failed);
    }
    return NULL;
}

static int send_all(multipart_upload *upload, wf_error *err)
{
    if (!upload->tags)
        return wf_fail_memory(err);
    WF_TRY(wf_alarm_init(&upload->failed, err));
    upload->stop = (wf_stop){.outer = upload->store->stop, .reason = WF_CANCELLED, .alarm = &upload->failed};
    wf_progress_note(&upload->progress, 0);
    pthread_t others[SENDERS - 1];
    size_t started = 0;
    while (started < WF_COUNT(others) && wf_thread_start(&others[started], send_parts, upload, err) == WF_OK)
        started++;
    send_parts(upload);
    while (started)
        pthread_join(others[--started], NULL);
    wf_alarm_free(&upload->failed);
    *err = upload->error;
    return upload->error.code;
}

static int complete(wf_object_store *store, const multipart_upload *upload, wf_error *err)
{
    WF_AUTO_BUF wf_buf list = {0};
    wf_buf_puts(&list, "<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">");
    for (size_t i = 0; i < upload->parts; i++)
        wf_buf_printf(&list, "<Part><PartNumber>%zu</PartNumber><ETag>%s</ETag></Part>", i + 1,
                      upload->tags[i]);
    wf_buf_puts(&list, "</CompleteMultipartUpload>");
    WF_TRY(wf_buf_check(&list, err));
    wf_s3_call call = {.request = wf_object_store_request(store, "POST", upload->body.size),
                       .name = upload->name,
                       .query = wf_format(store->arena, "uploadId=%s", upload->id)};
    call.request.body = wf_http_body_text((wf_span){list.ptr, list.len});
    WF_TRY(wf_s3_send(store, &call, err));
    if (!wf_find(call.fields, ""))
        return wf_fail(err, WF_EINVAL, "%s/%s: the server did not confirm the upload", store->shown,
                       upload->name);
    return WF_OK;
}

/* Has the server drop the parts. Those that are left behind cost money, so this has a little time of its own
 * even after a cancel. */
static void abort_upload(wf_object_store *store, const multipart_upload *upload)
{
    wf_stop deadline = {.reason = WF_TIMED_OUT, .time = wf_now() + ABORT_TIME};
    wf_s3_call call = {.request = wf_object_store_request(store, "DELETE", 0),
                       .name = upload->name,
                       .query = wf_format(store->arena, "uploadId=%s", upload->id)};
    call.request.stop = &deadline;
    call.request.retries = 0;
    wf_error err;
    if (wf_s3_send(store, &call, &err) < 0)
        wf_say(&store->messages, false, "the parts that were sent are still in the bucket: %s", err.message);
}

int wf_s3_put_in_parts(wf_object_store *store, const char *name, wf_http_body body, const char *label,
                       wf_error *err)
{
    wf_s3_call call = {
        .request = wf_object_store_request(store, "POST", 0), .name = name, .query = "uploads="};
    WF_TRY(wf_s3_send(store, &call, err));
    multipart_upload upload = {.store = store,
                               .name = name,
                               .id = wf_url_escape(store->arena, wf_text_at(call.fields, "UploadId"), ""),
                               .body = body,
                               .part_size = WF_MAX(WF_S3_PART_SIZE, body.size / MOST_PARTS + 1),
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .progress = {.messages = store->messages, .label = label, .total = body.size}};
    if (!*upload.id)
        return wf_fail(err, WF_EINVAL, "%s/%s: the server did not start a multipart upload", store->shown,
                       name);
    upload.parts = (size_t)((body.size + upload.part_size - 1) / upload.part_size);
    upload.tags = WF_NEW_ARRAY(store->arena, const char *, upload.parts);
    int status = send_all(&upload, err);
    if (status == WF_OK)
        status = complete(store, &upload, err);
    if (status < 0)
        abort_upload(store, &upload);
    return status;
}
