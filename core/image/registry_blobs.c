#include "image/registry_blobs.h"

#include "base/file.h"

#include <sys/eventfd.h>
#include <unistd.h>

enum { WORKERS = 3, RETRIES = 4 };

typedef struct blob {
    const char *digest;
    const char *path; /* NULL if it is not wanted */
    uint64_t size;
    wf_http_sink sink; /* `held` is kept up to date, for a request that follows a new login */
    wf_hasher hasher;
    int fd;
    wf_error err;
    atomic_bool done;
} blob;

struct wf_blob_downloads {
    wf_registry registry; /* for the workers to copy */
    wf_images images;     /* with their voice and their stop */
    const wf_images *caller;
    blob *blobs;
    size_t count;
    atomic_size_t next;
    pthread_t workers[WORKERS];
    size_t worker_count;
    wf_alarm ended;
    wf_stop stop;
    int news; /* readable when a blob is done or there are lines */
    pthread_mutex_t lock;
    wf_buf lines; /* each is 'w' for a warning or else 'n', the text, and a NUL */
};

static void queue_line(void *user, bool warning, const char *line)
{
    wf_blob_downloads *d = user;
    pthread_mutex_lock(&d->lock);
    wf_buf_putc(&d->lines, warning ? 'w' : 'n');
    wf_buf_add(&d->lines, line, strlen(line) + 1);
    pthread_mutex_unlock(&d->lock);
    eventfd_write(d->news, 1);
}

static void pass_on_lines(wf_blob_downloads *d)
{
    pthread_mutex_lock(&d->lock);
    WF_AUTO_BUF wf_buf lines = d->lines;
    d->lines = (wf_buf){0};
    pthread_mutex_unlock(&d->lock);
    for (wf_span rest = {lines.ptr, lines.len}, line; wf_split(&rest, '\0', &line);)
        wf_say(&d->caller->messages, *line.ptr == 'w', "%s", line.ptr + 1);
}

static int write_bytes(void *user, wf_span bytes, wf_error *err)
{
    blob *b = user;
    if (b->size && bytes.len > b->size - b->sink.held)
        return wf_fail(err, WF_EINVAL, "it cannot have the digest %s: it is longer than its manifest says",
                       b->digest);
    if (wf_write_all(b->fd, bytes.ptr, bytes.len) < 0)
        return wf_fail_errno(err, "write %s", b->path);
    wf_hasher_add(&b->hasher, bytes.ptr, bytes.len);
    b->sink.held += bytes.len;
    return WF_OK;
}

static int restart(void *user, wf_error *err)
{
    blob *b = user;
    wf_hasher_start(&b->hasher);
    b->sink.held = 0;
    return ftruncate(b->fd, 0) < 0 ? wf_fail_errno(err, "write %s", b->path) : WF_OK;
}

static int download(wf_registry *registry, blob *b, const char *label)
{
    WF_AUTO_FD int fd = open(b->path, O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return wf_fail_errno(&b->err, "write %s", b->path);
    b->fd = fd;
    b->sink = (wf_http_sink){write_bytes, restart, b, .verified = true};
    wf_hasher_start(&b->hasher);
    wf_http_response response;
    WF_TRY(wf_registry_get(&response, registry, wf_format(registry->arena, "blobs/%s", b->digest),
                           (wf_http_request){.sink = &b->sink, .retries = RETRIES, .label = label}, &b->err));
    return wf_digest_expect("the download", b->digest,
                            wf_digest_text(registry->arena, wf_hasher_finish(&b->hasher)), &b->err);
}

static void *work(void *argument)
{
    wf_blob_downloads *d = argument;
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_registry registry = d->registry;
    registry.arena = &arena;
    for (size_t i; (i = atomic_fetch_add(&d->next, 1)) < d->count;) {
        blob *b = &d->blobs[i];
        if (b->path)
            b->err.code = download(&registry, b, wf_format(&arena, "Layer %zu of %zu", i + 1, d->count));
        if (b->err.code) /* the earlier ones have all been started, and the later ones are of no use */
            atomic_store(&d->next, d->count);
        atomic_store(&b->done, true);
        eventfd_write(d->news, 1);
    }
    wf_http_pool_free(&registry.pool);
    return NULL;
}

static int start_workers(wf_blob_downloads *d, size_t wanted, wf_error *err)
{
    d->stop = (wf_stop){d->caller->stop, WF_CANCELLED, &d->ended};
    d->images = (wf_images){d->caller->folder, d->caller->net, {queue_line, d}, &d->stop};
    d->registry.images = &d->images;
    d->registry.pool = (wf_http_pool){0};
    if ((d->news = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return wf_fail_errno(err, "start the downloads");
    for (; d->worker_count < WF_MIN(wanted, (size_t)WORKERS); d->worker_count++)
        WF_TRY(wf_thread_start(&d->workers[d->worker_count], work, d, err));
    return WF_OK;
}

int wf_blob_downloads_start(wf_blob_downloads **out, const wf_registry *registry, const wf_value *blobs,
                            const bool *wanted, const char *folder, wf_error *err)
{
    wf_arena *arena = registry->arena;
    size_t count = wf_value_count(blobs), wanted_count = 0;
    wf_blob_downloads *d = WF_NEW(arena, wf_blob_downloads);
    blob *list = WF_NEW_ARRAY(arena, blob, count + 1);
    if (!d || !list)
        return wf_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        list[i].digest = wf_text_at(wf_value_at(blobs, i), "digest");
        list[i].size = (uint64_t)wf_number_at(wf_value_at(blobs, i), "size");
        list[i].path = wanted[i] ? wf_format(arena, "%s/%zu", folder, i) : NULL;
        wanted_count += wanted[i];
    }
    WF_TRY(wf_arena_check(arena, err));
    *d = (wf_blob_downloads){*registry,  .caller = registry->images,       .blobs = list, .count = count,
                             .news = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    WF_TRY(wf_alarm_init(&d->ended, err));
    *out = d;
    return start_workers(d, wanted_count, err);
}

int wf_blob_downloads_take(int *out, wf_blob_downloads *downloads, size_t index, wf_error *err)
{
    blob *b = &downloads->blobs[index];
    for (eventfd_t ignored; !atomic_load(&b->done); eventfd_read(downloads->news, &ignored)) {
        pass_on_lines(downloads);
        WF_TRY(wf_stop_wait(downloads->caller->stop, downloads->news, POLLIN, WF_NEVER, err));
    }
    pass_on_lines(downloads);
    if (b->err.code) {
        *err = b->err;
        return wf_error_code(err);
    }
    if ((*out = open(b->path, O_RDONLY | O_CLOEXEC)) < 0)
        return wf_fail_errno(err, "read %s", b->path);
    unlink(b->path);
    return WF_OK;
}

void wf_blob_downloads_end(wf_blob_downloads *downloads)
{
    if (!downloads)
        return;
    wf_alarm_ring(&downloads->ended);
    for (size_t i = 0; i < downloads->worker_count; i++)
        pthread_join(downloads->workers[i], NULL);
    wf_alarm_free(&downloads->ended);
    wf_close(&downloads->news);
    wf_buf_free(&downloads->lines);
}
