/* Receives a blob, whole or in blocks, and hands it to its service. */
#include "job/github/blob_parts.h"
#include "net/block_list.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#define MAX_UPLOAD_SIZE ((uint64_t)10 << 30)
enum { MAX_UPLOADS = 256, MAX_BLOCKS = 16384, MAX_BLOCK_LIST_SIZE = 2 << 20 };
enum { CREATED = 201, LENGTH_REQUIRED = 411, CONTENT_TOO_LARGE = 413 };

void wf_open_upload_free(wf_open_upload *upload)
{
    wf_arena_free(&upload->arena);
    wf_buf_free(&upload->content);
}

int wf_blob_begin_upload(const char **url, wf_incoming *request, wf_blob_kind kind, const char *name,
                         const wf_value *details, wf_error *err)
{
    const wf_draft_folder *drafts;
    WF_TRY(wf_blob_drafts(&drafts, request, kind, err));
    WF_AUTO_UNLOCK_BLOBS wf_blobs *blobs = wf_lock_blobs(request);
    if (blobs->uploads >= MAX_UPLOADS)
        return wf_fail(err, WF_EINVAL, "a job may have at most %d uploads that it has not finalized",
                       MAX_UPLOADS);
    WF_AUTO_FD int fd = -1;
    const char *file;
    wf_blob *added;
    WF_TRY(wf_open_draft_file(&fd, &file, request->arena, drafts->path, err));
    WF_TRY(wf_blob_add(&added, url, request, file, err));
    added->upload = WF_NEW(&blobs->arena, wf_open_upload);
    if (!added->upload)
        return wf_fail_memory(err);
    *added->upload = (wf_open_upload){.kind = kind,
                                      .name = wf_strdup(&blobs->arena, name),
                                      .details = wf_value_copy(&blobs->arena, details)};
    wf_hasher_start(&added->upload->hashed.hasher);
    added->upload->blocks = wf_map(&added->upload->arena);
    blobs->uploads++;
    return wf_arena_check(&blobs->arena, err);
}

static int fail_taken(wf_error *err)
{
    return wf_fail(err, WF_EINVAL, "the upload has been finalized, so it cannot be changed");
}

/* Makes these blocks the upload's content, under the lock. */
static int commit(wf_open_upload *upload, const wf_value *ids, wf_error *err)
{
    WF_AUTO_BUF wf_buf content = {0};
    uint64_t total = 0;
    WF_EACH(id, ids) {
        const wf_value *block = wf_value_get(upload->blocks, wf_value_text(id->value));
        if (!block)
            return wf_fail(err, WF_EINVAL, "the block list names a block that has not been uploaded");
        wf_byte_range range = {.start = (uint64_t)wf_number_at(block, "start"),
                               .size = (uint64_t)wf_number_at(block, "size")};
        wf_buf_add(&content, &range, sizeof range);
        total += range.size;
    }
    WF_TRY(wf_buf_check(&content, err));
    if (total > MAX_UPLOAD_SIZE)
        return wf_fail(err, WF_EINVAL, "the listed blocks are larger than the limit of 10 GiB");
    wf_buf earlier = upload->content;
    upload->content = content;
    upload->is_committed = true;
    content = earlier;
    return WF_OK;
}

/* A PUT while its bytes arrive. */
typedef struct block_writer {
    wf_open_upload *upload;
    const char *id; /* "" for the whole blob at once */
    int fd;
    wf_byte_range range;
    uint64_t written;
    bool is_counted; /* among the upload's writers */
    bool is_hashing; /* the block starts where the upload's hash ends */
    wf_hasher hasher;
} block_writer;

static int write_block(wf_incoming *request, wf_span bytes, wf_error *err)
{
    block_writer *writer = request->state;
    if (wf_write_all(writer->fd, bytes.ptr, bytes.len) < 0)
        return wf_fail_errno(err, "store the upload");
    if (writer->is_hashing)
        wf_hasher_add(&writer->hasher, bytes.ptr, bytes.len);
    writer->written += bytes.len;
    return WF_OK;
}

static int end_block(wf_incoming *request, wf_error *err)
{
    block_writer *writer = request->state;
    wf_open_upload *upload = writer->upload;
    if (writer->written != writer->range.size)
        return wf_fail(err, WF_EINVAL, "the body is shorter than its Content-Length");
    if (close(wf_take_fd(&writer->fd)) < 0)
        return wf_fail_errno(err, "store the upload");
    WF_AUTO_UNLOCK_BLOBS wf_blobs *blobs = wf_lock_blobs(request);
    /* The client may finalize as soon as it has the answer, which is before this request is released. */
    upload->writers--;
    writer->is_counted = false;
    if (writer->is_hashing && upload->hashed.size == writer->range.start)
        upload->hashed =
            (wf_hashed_file){.size = writer->range.start + writer->range.size, .hasher = writer->hasher};
    wf_value *block = wf_object(&upload->arena);
    wf_set_number(&upload->arena, block, "start", (double)writer->range.start);
    wf_set_number(&upload->arena, block, "size", (double)writer->range.size);
    wf_set(&upload->arena, upload->blocks, wf_strdup(&upload->arena, writer->id), block);
    WF_TRY(wf_arena_check(&upload->arena, err));
    if (!*writer->id) {
        wf_value *only = wf_array(request->arena);
        wf_push(request->arena, only, wf_string(request->arena, ""));
        WF_TRY(wf_arena_check(request->arena, err));
        WF_TRY(commit(upload, only, err));
    }
    return wf_respond(request, CREATED, NULL, wf_span_of(""));
}

/* Gives back the room of a block that was cut, if it is the last in the file. */
static void release_block(wf_incoming *request)
{
    block_writer *writer = request->state;
    wf_close(&writer->fd);
    if (!writer->is_counted)
        return;
    WF_AUTO_UNLOCK_BLOBS wf_blobs *blobs = wf_lock_blobs(request);
    writer->upload->writers--;
    if (writer->upload->used == writer->range.start + writer->range.size)
        writer->upload->used = writer->range.start;
}

/* Starts to write a block behind the others. They come several at a time, so each gets its room at once. */
static int put_block(wf_incoming *request, wf_blob *target, const char *id, wf_error *err)
{
    uint64_t size;
    if (!wf_parse_digits(wf_span_of(wf_text_at(request->headers, "content-length")), 10, &size))
        return wf_refuse(request, LENGTH_REQUIRED, "a block needs its Content-Length");
    block_writer *writer = WF_NEW(request->arena, block_writer);
    if (!writer)
        return wf_fail_memory(err);
    WF_AUTO_UNLOCK_BLOBS wf_blobs *blobs = wf_lock_blobs(request);
    wf_open_upload *upload = target->upload;
    if (!upload)
        return fail_taken(err);
    if (size > MAX_UPLOAD_SIZE - upload->used || upload->puts >= MAX_BLOCKS)
        return wf_refuse(request, CONTENT_TOO_LARGE, "an upload may have at most 10 GiB, in %d blocks",
                         MAX_BLOCKS);
    *writer = (block_writer){.upload = upload,
                             .id = id,
                             .fd = open(target->file, O_WRONLY | O_CLOEXEC),
                             .range = {.start = upload->used, .size = size},
                             .is_counted = true,
                             .is_hashing = upload->hashed.size == upload->used,
                             .hasher = upload->hashed.hasher};
    upload->used += size;
    upload->puts++;
    upload->writers++;
    request->state = writer;
    request->release = release_block;
    if (writer->fd < 0 || lseek(writer->fd, (off_t)writer->range.start, SEEK_SET) < 0)
        return wf_fail_errno(err, "store the upload");
    return wf_stream_body(request, size, write_block, end_block);
}

static int put_block_list(wf_incoming *request, wf_error *err)
{
    const wf_blob *target = request->state;
    const wf_value *ids;
    WF_TRY(wf_parse_block_list(&ids, request->arena, request->body, MAX_BLOCKS, err));
    WF_AUTO_UNLOCK_BLOBS wf_blobs *blobs = wf_lock_blobs(request);
    if (!target->upload)
        return fail_taken(err);
    WF_TRY(commit(target->upload, ids, err));
    return wf_respond(request, CREATED, NULL, wf_span_of(""));
}

int wf_blob_put(wf_incoming *request, wf_blob *target, wf_error *err)
{
    const char *operation = wf_get_text(request->query, "comp");
    const char *id = wf_text_at(request->query, "blockid");
    if (!operation)
        return put_block(request, target, "", err);
    if (wf_streq(operation, "blocklist")) {
        request->state = target;
        return wf_read_body(request, MAX_BLOCK_LIST_SIZE, put_block_list);
    }
    if (!wf_streq(operation, "block"))
        return wf_github_refuse_unserved(request);
    if (!*id || strlen(id) > WF_MAX_BLOCK_ID)
        return wf_fail(err, WF_EINVAL, "a block needs a blockid of at most %d characters", WF_MAX_BLOCK_ID);
    return put_block(request, target, id, err);
}

static int copy_range(int to, int from, wf_byte_range range, const wf_stop *stop, wf_error *err)
{
    char chunk[128 * 1024];
    while (range.size) {
        ssize_t got =
            TEMP_FAILURE_RETRY(pread(from, chunk, WF_MIN(range.size, sizeof chunk), (off_t)range.start));
        if (got <= 0 || wf_write_all(to, chunk, (size_t)got) < 0)
            return wf_fail_errno(err, "join the upload's blocks");
        range.start += (uint64_t)got;
        range.size -= (uint64_t)got;
        WF_TRY(wf_stop_fail(stop, err));
    }
    return WF_OK;
}

/* Makes an upload's file hold just its committed blocks, in their order, and hashes it. Mostly they came in
 * that order, and the file only needs to end behind them. */
static int join_blocks(wf_received_file *file, wf_open_upload *upload, const wf_stop *stop, wf_error *err)
{
    const wf_byte_range *ranges = (const wf_byte_range *)upload->content.ptr;
    size_t count = upload->content.len / sizeof *ranges;
    size_t in_place = 0;
    uint64_t end = 0;
    for (; in_place < count && ranges[in_place].start == end; in_place++)
        end += ranges[in_place].size;
    wf_hashed_file *hashed = &upload->hashed;
    WF_AUTO_FD int fd = open(file->path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return wf_fail_errno(err, "join the upload's blocks");
    if (in_place < count || end < hashed->size) {
        WF_AUTO_FD int from = wf_take_fd(&fd);
        unlink(file->path);
        fd = open(file->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd < 0)
            return wf_fail_errno(err, "join the upload's blocks");
        WF_TRY(wf_hashed_file_start(hashed, fd, stop, err));
        for (size_t i = 0; i < count; i++)
            WF_TRY(copy_range(fd, from, ranges[i], stop, err));
    } else if (ftruncate(fd, (off_t)end) < 0) {
        return wf_fail_errno(err, "join the upload's blocks");
    }
    hashed->fd = fd;
    WF_TRY(wf_hashed_file_catch_up(hashed, stop, err));
    file->size = hashed->size;
    file->digest = wf_hashed_file_digest(hashed);
    if (close(wf_take_fd(&fd)) < 0)
        return wf_fail_errno(err, "join the upload's blocks");
    return WF_OK;
}

/* Takes a committed upload away from its blob, after which no request can write to its file. */
static wf_open_upload *detach_upload(const char **file, const wf_incoming *request, wf_blob_kind kind,
                                     const char *name)
{
    WF_AUTO_UNLOCK_BLOBS wf_blobs *blobs = wf_lock_blobs(request);
    for (size_t i = wf_blob_count(blobs); i--;) {
        wf_blob *candidate = wf_blob_at(blobs, i);
        wf_open_upload *upload = candidate->upload;
        if (!upload || upload->kind != kind || !wf_streq(upload->name, name) || !upload->is_committed ||
            upload->writers)
            continue;
        *file = candidate->file;
        candidate->upload = NULL;
        blobs->uploads--;
        return upload;
    }
    return NULL;
}

int wf_blob_take_upload(wf_taken_upload *out, wf_incoming *request, wf_blob_kind kind, const char *name,
                        double size, wf_error *err)
{
    wf_open_upload *upload = detach_upload(&out->file.path, request, kind, name);
    if (!upload)
        return wf_fail(err, WF_EINVAL, "nothing was stored, since the job has no complete upload for it");
    out->details = upload->details;
    int status = join_blocks(&out->file, upload, request->stop, err);
    wf_open_upload_free(upload);
    WF_TRY(status);
    if ((double)out->file.size != size)
        return wf_fail(err, WF_EINVAL,
                       "nothing was stored, since %" PRIu64 " bytes were uploaded and not %.0f",
                       out->file.size, size);
    return WF_OK;
}

void wf_taken_upload_free(wf_taken_upload *upload)
{
    if (upload->file.path)
        unlink(upload->file.path);
}
