/* Sends a blob, whole or in part. */
#include "job/caches.h"
#include "job/github/blob_parts.h"
#include "net/block_list.h"
#include "net/url.h"

#include <inttypes.h>
#include <unistd.h>

enum { OK = 200, PARTIAL_CONTENT = 206, RANGE_NOT_SATISFIABLE = 416 };

int wf_blob_offer(const char **url, wf_incoming *request, const wf_blob_download *download, wf_error *err)
{
    struct stat info;
    if (stat(download->file, &info) < 0)
        return wf_fail_errno(err, "read %s", download->file);
    WF_AUTO_UNLOCK_BLOBS wf_blobs *blobs = wf_lock_blobs(request);
    wf_blob *added;
    WF_TRY(wf_blob_add(&added, url, request, download->file, err));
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
static int finish_check(const wf_incoming *request, wf_blob *served, const wf_hashed_file *hashed,
                        wf_error *err)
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
    wf_blob *served;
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

static int send_checked(wf_incoming *request, wf_blob *served, int *fd, uint64_t size, wf_error *err)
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
static void report_fetch(const wf_incoming *request, wf_blob *served)
{
    wf_job_run *job = request->user;
    enum { MAX_REPORTED = 20 };
    if (served->download.cache_key && wf_streq(request->method, "GET") &&
        !atomic_exchange(&served->was_fetched, true) &&
        atomic_fetch_add(&job->github.blobs.restores, 1) < MAX_REPORTED)
        wf_job_report_restored(job, served->download.cache_key);
}

int wf_blob_get(wf_incoming *request, wf_blob *served, wf_error *err)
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
