#include "job/github/blobs.h"

#include "job/artifacts.h"
#include "job/caches.h"
#include "job/internal.h"
#include "net/block_list.h"
#include "net/hashed_file.h"
#include "net/url.h"

#include <errno.h>
#include <inttypes.h>
#include <openssl/crypto.h>
#include <unistd.h>

#define MAX_UPLOAD_SIZE ((uint64_t)10 << 30)
enum { MAX_BLOBS = 100000, MAX_UPLOADS = 256, MAX_BLOCKS = 16384, MAX_BLOCK_LIST_SIZE = 2 << 20 };
enum {
    OK = 200,
    CREATED = 201,
    PARTIAL_CONTENT = 206,
    FORBIDDEN = 403,
    LENGTH_REQUIRED = 411,
    CONTENT_TOO_LARGE = 413,
    RANGE_NOT_SATISFIABLE = 416
};

/* An upload that has not been taken. It changes under the blobs' lock. */
typedef struct open_upload {
    wf_blob_kind kind;
    const char *name;
    const wf_value *details;
    uint64_t used;  /* bytes of its file that blocks have, or are being written to */
    size_t writers; /* PUTs that are going on */
    size_t puts;
    wf_arena arena;        /* of `blocks` */
    wf_value *blocks;      /* id -> {start, size} in its file */
    wf_hashed_file hashed; /* the start of its file, which is hashed as it arrives, without a descriptor */
    bool is_committed;
    wf_buf content; /* of wf_byte_range: the committed blocks, in order */
} open_upload;

typedef struct blob {
    const char *file;
    open_upload *upload; /* NULL for a download, and once it has been taken */
    bool is_download;
    wf_blob_download download;
    atomic_bool was_fetched, is_checked;
    ino_t inode; /* of a download's file, which may be replaced by another artifact's */
} blob;

static wf_blobs *blobs_of(const wf_incoming *request)
{
    return &((wf_job_run *)request->user)->github.blobs;
}

static wf_blobs *lock_blobs(const wf_incoming *request)
{
    wf_blobs *blobs = blobs_of(request);
    pthread_mutex_lock(&blobs->lock);
    return blobs;
}

static void unlock_blobs(wf_blobs *const *blobs)
{
    pthread_mutex_unlock(&(*blobs)->lock);
}

#define AUTO_UNLOCK __attribute__((cleanup(unlock_blobs), unused))

static size_t blob_count(const wf_blobs *blobs)
{
    return blobs->all.len / sizeof(void *);
}

static blob *blob_at(const wf_blobs *blobs, size_t number)
{
    return ((blob **)blobs->all.ptr)[number];
}

static void free_upload(open_upload *upload)
{
    wf_arena_free(&upload->arena);
    wf_buf_free(&upload->content);
}

void wf_blobs_free(wf_blobs *blobs)
{
    for (size_t i = 0; i < blob_count(blobs); i++) {
        if (blob_at(blobs, i)->upload)
            free_upload(blob_at(blobs, i)->upload);
    }
    for (int kind = 0; kind < WF_BLOB_KINDS; kind++)
        wf_draft_folder_close(&blobs->drafts[kind]);
    wf_buf_free(&blobs->all);
    wf_arena_free(&blobs->arena);
}

int wf_blob_drafts(const wf_draft_folder **out, wf_incoming *request, wf_blob_kind kind, wf_error *err)
{
    const wf_job_run *job = request->user;
    AUTO_UNLOCK wf_blobs *blobs = lock_blobs(request);
    wf_draft_folder *drafts = &blobs->drafts[kind];
    *out = drafts;
    if (drafts->path)
        return WF_OK;
    if (kind == WF_CACHE_BLOB)
        return wf_cache_open_draft(drafts, &blobs->arena, job->config->cache_folder, err);
    return wf_draft_folder_open(drafts, &blobs->arena, wf_job_artifacts_folder(request->arena, job), err);
}

static const char *signature_of(const wf_incoming *request, const char *path)
{
    const wf_job_run *job = request->user;
    return wf_digest_name(request->arena, wf_format(request->arena, "%s\n%s", job->github.signing_key, path));
}

/* Adds a blob under the lock, and gives its URL. Azure's client wants an account and a container in that. */
static int add_blob(blob **out, const char **url, wf_incoming *request, const char *file, wf_error *err)
{
    const wf_job_run *job = request->user;
    wf_blobs *blobs = blobs_of(request);
    if (blob_count(blobs) >= MAX_BLOBS)
        return wf_fail(err, WF_EINVAL, "a job may make at most %d uploads and downloads", MAX_BLOBS);
    const char *path = wf_format(request->arena, WF_BLOBS_PATH "job/%zu", blob_count(blobs));
    *url = wf_format(request->arena, "%s%s?sig=%s", job->github.url, path, signature_of(request, path));
    *out = WF_NEW(&blobs->arena, blob);
    file = wf_strdup(&blobs->arena, file);
    WF_TRY(wf_arena_check(&blobs->arena, err));
    (*out)->file = file;
    wf_buf_add(&blobs->all, out, sizeof(void *));
    return wf_buf_check(&blobs->all, err);
}

/* Gives the blob that a request's URL is signed for, or NULL. */
static blob *find_blob(const wf_incoming *request)
{
    const char *given = wf_text_at(request->query, "sig");
    const char *expected = signature_of(request, request->path);
    uint64_t number;
    if (!*given || strlen(given) != strlen(expected) || CRYPTO_memcmp(given, expected, strlen(given)) != 0 ||
        !wf_parse_digits(wf_span_of(wf_path_name(request->path)), 10, &number))
        return NULL;
    AUTO_UNLOCK wf_blobs *blobs = lock_blobs(request);
    return number < blob_count(blobs) ? blob_at(blobs, number) : NULL;
}

/* Downloads. */

int wf_blob_offer(const char **url, wf_incoming *request, const wf_blob_download *download, wf_error *err)
{
    struct stat info;
    if (stat(download->file, &info) < 0)
        return wf_fail_errno(err, "read %s", download->file);
    AUTO_UNLOCK wf_blobs *blobs = lock_blobs(request);
    blob *added;
    WF_TRY(add_blob(&added, url, request, download->file, err));
    added->is_download = true;
    added->inode = info.st_ino;
    added->download = (wf_blob_download){.type = wf_strdup(&blobs->arena, download->type),
                                         .name = wf_strdup(&blobs->arena, download->name),
                                         .cache_key = wf_strdup(&blobs->arena, download->cache_key),
                                         .sha256 = wf_strdup(&blobs->arena, download->sha256)};
    added->is_checked = !download->sha256;
    return wf_arena_check(&blobs->arena, err);
}

/* Notes whether a cache entry has proved whole, and drops it if it has not. */
static int finish_check(const wf_incoming *request, blob *served, const wf_hashed_file *hashed, wf_error *err)
{
    served->is_checked = wf_hashed_file_check(hashed, served->download.sha256, err) == WF_OK;
    if (served->is_checked)
        return WF_OK;
    wf_job_warn(request->user, "the cache entry '%s' was dropped: its digest is wrong",
                served->download.cache_key);
    WF_TRY(wf_stored_archive_remove(wf_path_parent(request->arena, served->file), err));
    return wf_fail(err, WF_ENOTFOUND, "the cache entry was damaged");
}

/* A cache entry that is checked while it is sent. */
typedef struct checked_download {
    blob *served;
    wf_hashed_file hashed;
    uint64_t size;
} checked_download;

/* A client gets the last bytes only if all were right. */
static int read_checked(wf_incoming *request, char *bytes, size_t size, wf_error *err)
{
    checked_download *download = request->state;
    wf_hashed_file *hashed = &download->hashed;
    if (pread(hashed->fd, bytes, size, (off_t)hashed->size) != (ssize_t)size)
        return wf_fail_errno(err, "read the blob");
    wf_hasher_add(&hashed->hasher, bytes, size);
    hashed->size += size;
    return hashed->size < download->size ? WF_OK : finish_check(request, download->served, hashed, err);
}

static void release_checked(wf_incoming *request)
{
    wf_close(&((checked_download *)request->state)->hashed.fd);
}

static int send_checked(wf_incoming *request, blob *served, int *fd, uint64_t size, wf_error *err)
{
    checked_download *download = WF_NEW(request->arena, checked_download);
    if (!download)
        return wf_fail_memory(err);
    *download = (checked_download){.served = served, .hashed.fd = wf_take_fd(fd), .size = size};
    wf_hasher_start(&download->hashed.hasher);
    request->state = download;
    request->release = release_checked;
    return wf_respond_stream(request, OK, served->download.type, size, read_checked);
}

static void set_download_headers(wf_incoming *request, const wf_blob_download *download)
{
    wf_set_response_header(request, "Accept-Ranges", "bytes");
    wf_set_response_header(request, "x-ms-blob-type", "BlockBlob");
    if (!download->name)
        return;
    const char *name = wf_url_escape(request->arena, download->name, "");
    wf_set_response_header(
        request, "Content-Disposition",
        wf_format(request->arena, "attachment; filename=\"%s\"; filename*=UTF-8''%s", name, name));
}

/* Reports a cache entry at its first GET. A compiler's cache fetches thousands, so only a job's first few
 * count. */
static void report_fetch(const wf_incoming *request, blob *served)
{
    enum { MAX_REPORTED = 20 };
    if (served->download.cache_key && wf_streq(request->method, "GET") &&
        !atomic_exchange(&served->was_fetched, true) &&
        atomic_fetch_add(&blobs_of(request)->restores, 1) < MAX_REPORTED)
        wf_job_report_restored(request->user, served->download.cache_key);
}

static int get_blob(wf_incoming *request, blob *served, wf_error *err)
{
    wf_arena *arena = request->arena;
    WF_AUTO_FD int fd = open(served->file, O_RDONLY | O_CLOEXEC);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return wf_fail_errno(err, "read the blob");
    if (info.st_ino != served->inode)
        return wf_fail(err, WF_ENOTFOUND, "the blob has been replaced");
    uint64_t size = (uint64_t)info.st_size;
    wf_byte_range range = {.size = size};
    const char *wanted = wf_get_text(request->headers, "x-ms-range");
    if (!wanted)
        wanted = wf_get_text(request->headers, "range");
    if (wanted && !wf_parse_byte_range(&range, wf_span_of(wanted), size)) {
        wf_set_response_header(request, "Content-Range", wf_format(arena, "bytes */%" PRIu64, size));
        return wf_refuse(request, RANGE_NOT_SATISFIABLE,
                         "the range is not one within the blob's %" PRIu64 " bytes", size);
    }
    set_download_headers(request, &served->download);
    report_fetch(request, served);
    if (!served->is_checked && !wanted && size)
        return send_checked(request, served, &fd, size, err);
    if (!served->is_checked) {
        wf_hashed_file hashed;
        WF_TRY(wf_hashed_file_start(&hashed, fd, request->stop, err));
        WF_TRY(finish_check(request, served, &hashed, err));
    }
    if (wanted)
        wf_set_response_header(request, "Content-Range",
                               wf_format(arena, "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, range.start,
                                         range.start + range.size - 1, size));
    return wf_respond_file(request, wanted ? PARTIAL_CONTENT : OK, served->download.type, wf_take_fd(&fd),
                           range.start, range.size);
}

/* Uploads. */

int wf_blob_begin_upload(const char **url, wf_incoming *request, wf_blob_kind kind, const char *name,
                         const wf_value *details, wf_error *err)
{
    const wf_draft_folder *drafts;
    WF_TRY(wf_blob_drafts(&drafts, request, kind, err));
    AUTO_UNLOCK wf_blobs *blobs = lock_blobs(request);
    if (blobs->uploads >= MAX_UPLOADS)
        return wf_fail(err, WF_EINVAL, "a job may have at most %d uploads that it has not finalized",
                       MAX_UPLOADS);
    WF_AUTO_FD int fd = -1;
    const char *file;
    blob *added;
    WF_TRY(wf_draft_folder_create(&fd, &file, request->arena, drafts, err));
    WF_TRY(add_blob(&added, url, request, file, err));
    added->upload = WF_NEW(&blobs->arena, open_upload);
    if (!added->upload)
        return wf_fail_memory(err);
    *added->upload = (open_upload){.kind = kind,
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
static int commit(open_upload *upload, const wf_value *ids, wf_error *err)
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
    open_upload *upload;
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
    open_upload *upload = writer->upload;
    if (writer->written != writer->range.size)
        return wf_fail(err, WF_EINVAL, "the body is shorter than its Content-Length");
    if (close(wf_take_fd(&writer->fd)) < 0)
        return wf_fail_errno(err, "store the upload");
    AUTO_UNLOCK wf_blobs *blobs = lock_blobs(request);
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
    AUTO_UNLOCK wf_blobs *blobs = lock_blobs(request);
    writer->upload->writers--;
    if (writer->upload->used == writer->range.start + writer->range.size)
        writer->upload->used = writer->range.start;
}

/* Starts to write a block behind the others. They come several at a time, so each gets its room at once. */
static int put_block(wf_incoming *request, blob *target, const char *id, wf_error *err)
{
    uint64_t size;
    if (!wf_parse_digits(wf_span_of(wf_text_at(request->headers, "content-length")), 10, &size))
        return wf_refuse(request, LENGTH_REQUIRED, "a block needs its Content-Length");
    block_writer *writer = WF_NEW(request->arena, block_writer);
    if (!writer)
        return wf_fail_memory(err);
    AUTO_UNLOCK wf_blobs *blobs = lock_blobs(request);
    open_upload *upload = target->upload;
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
    const blob *target = request->state;
    const wf_value *ids;
    WF_TRY(wf_parse_block_list(&ids, request->arena, request->body, MAX_BLOCKS, err));
    AUTO_UNLOCK wf_blobs *blobs = lock_blobs(request);
    if (!target->upload)
        return fail_taken(err);
    WF_TRY(commit(target->upload, ids, err));
    return wf_respond(request, CREATED, NULL, wf_span_of(""));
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
static int join_blocks(wf_received_file *file, open_upload *upload, const wf_stop *stop, wf_error *err)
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
static open_upload *detach_upload(const char **file, const wf_incoming *request, wf_blob_kind kind,
                                  const char *name)
{
    AUTO_UNLOCK wf_blobs *blobs = lock_blobs(request);
    for (size_t i = blob_count(blobs); i--;) {
        blob *candidate = blob_at(blobs, i);
        open_upload *upload = candidate->upload;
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
    open_upload *upload = detach_upload(&out->file.path, request, kind, name);
    if (!upload)
        return wf_fail(err, WF_EINVAL, "nothing was stored, since the job has no complete upload for it");
    out->details = upload->details;
    int status = join_blocks(&out->file, upload, request->stop, err);
    free_upload(upload);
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

static void refuse_in_xml(wf_incoming *request, int status, const char *message)
{
    const char *code = status == FORBIDDEN ? "AuthenticationFailed" : "InvalidInput";
    wf_set_response_header(request, "x-ms-error-code", code);
    wf_respond(request, status, "application/xml",
               wf_span_of(wf_format(request->arena, "<Error><Code>%s</Code><Message>%s</Message></Error>",
                                    code, wf_url_escape(request->arena, message, " ,:;'()/"))));
}

int wf_serve_blob(wf_incoming *request, wf_error *err)
{
    request->format_refusal = refuse_in_xml;
    blob *target = find_blob(request);
    if (!target)
        return wf_refuse(request, FORBIDDEN, "the URL's signature is not one of this job's");
    bool reads = wf_word_in(request->method, "GET HEAD");
    if (!reads && !wf_streq(request->method, "PUT"))
        return wf_github_refuse_unserved(request);
    if (reads != target->is_download)
        return wf_refuse(request, FORBIDDEN, "the URL is not signed for %s", reads ? "reading" : "writing");
    wf_set_response_header(request, "ETag", wf_format(request->arena, "\"%s\"", wf_path_name(request->path)));
    const char *operation = wf_get_text(request->query, "comp");
    const char *id = wf_text_at(request->query, "blockid");
    if (!operation)
        return reads ? get_blob(request, target, err) : put_block(request, target, "", err);
    if (reads || !wf_word_in(operation, "block blocklist"))
        return wf_github_refuse_unserved(request);
    if (wf_streq(operation, "blocklist")) {
        request->state = target;
        return wf_read_body(request, MAX_BLOCK_LIST_SIZE, put_block_list);
    }
    if (!*id || strlen(id) > WF_MAX_BLOCK_ID)
        return wf_fail(err, WF_EINVAL, "a block needs a blockid of at most %d characters", WF_MAX_BLOCK_ID);
    return put_block(request, target, id, err);
}
