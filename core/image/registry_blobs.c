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
    wf_images images;     /* with the workers' message sink and stop */
    const wf_images *caller;
    blob *blobs;
    size_t count;
    atomic_size_t next;
    pthread_t workers[WORKERS];
    size_t worker_count;
    wf_alarm ended;
    wf_stop stop;
    int wakeup; /* readable when a blob is done or there are lines */
    pthread_mutex_t lock;
    wf_buf lines; /* each is 'w' for a warning or else 'n', the text, and a NUL */
};

static void queue_line(void *user, bool warning, const char *line)
{
    wf_blob_downloads *downloads = user;
    pthread_mutex_lock(&downloads->lock);
    wf_buf_putc(&downloads->lines, warning ? 'w' : 'n');
    wf_buf_add(&downloads->lines, line, strlen(line) + 1);
    pthread_mutex_unlock(&downloads->lock);
    eventfd_write(downloads->wakeup, 1);
}

static void pass_on_lines(wf_blob_downloads *downloads)
{
    pthread_mutex_lock(&downloads->lock);
    WF_AUTO_BUF wf_buf lines = downloads->lines;
    downloads->lines = (wf_buf){0};
    pthread_mutex_unlock(&downloads->lock);
    for (wf_span rest = {lines.ptr, lines.len}, line; wf_split(&rest, '\0', &line);)
        wf_say(&downloads->caller->messages, *line.ptr == 'w', "%s", line.ptr + 1);
}

static int write_bytes(void *user, wf_span bytes, wf_error *err)
{
    blob *item = user;
    if (item->size && bytes.len > item->size - item->sink.held)
        return wf_fail(err, WF_EINVAL, "it cannot have the digest %s: it is longer than its manifest says",
                       item->digest);
    if (wf_write_all(item->fd, bytes.ptr, bytes.len) < 0)
        return wf_fail_errno(err, "write %s", item->path);
    wf_hasher_add(&item->hasher, bytes.ptr, bytes.len);
    item->sink.held += bytes.len;
    return WF_OK;
}

static int restart(void *user, wf_error *err)
{
    blob *item = user;
    wf_hasher_start(&item->hasher);
    item->sink.held = 0;
    if (ftruncate(item->fd, 0) < 0)
        return wf_fail_errno(err, "write %s", item->path);
    return WF_OK;
}

static int download(wf_registry *registry, blob *item, const char *label)
{
    WF_AUTO_FD int fd = open(item->path, O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return wf_fail_errno(&item->err, "write %s", item->path);
    item->fd = fd;
    item->sink = (wf_http_sink){.write = write_bytes, .restart = restart, .user = item, .verified = true};
    wf_hasher_start(&item->hasher);
    wf_http_response response;
    WF_TRY(wf_registry_get(&response, registry, wf_format(registry->arena, "blobs/%s", item->digest),
                           (wf_http_request){.sink = &item->sink, .retries = RETRIES, .label = label},
                           &item->err));
    return wf_digest_expect("the download", item->digest,
                            wf_digest_text(registry->arena, wf_hasher_finish(&item->hasher)), &item->err);
}

static void *work(void *argument)
{
    wf_blob_downloads *downloads = argument;
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_registry registry = downloads->registry;
    registry.arena = &arena;
    for (;;) {
        size_t i = atomic_fetch_add(&downloads->next, 1);
        if (i >= downloads->count)
            break;
        blob *item = &downloads->blobs[i];
        if (item->path)
            item->err.code =
                download(&registry, item, wf_format(&arena, "Layer %zu of %zu", i + 1, downloads->count));
        if (item->err.code) /* the earlier ones have all been started, and the later ones are of no use */
            atomic_store(&downloads->next, downloads->count);
        atomic_store(&item->done, true);
        eventfd_write(downloads->wakeup, 1);
    }
    wf_http_pool_free(&registry.pool);
    return NULL;
}

static int start_workers(wf_blob_downloads *downloads, size_t wanted, wf_error *err)
{
    downloads->stop =
        (wf_stop){.outer = downloads->caller->stop, .reason = WF_CANCELLED, .alarm = &downloads->ended};
    downloads->images = (wf_images){.folder = downloads->caller->folder,
                                    .net = downloads->caller->net,
                                    .messages = {queue_line, downloads},
                                    .stop = &downloads->stop};
    downloads->registry.images = &downloads->images;
    downloads->registry.pool = (wf_http_pool){0};
    downloads->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (downloads->wakeup < 0)
        return wf_fail_errno(err, "start the downloads");
    for (; downloads->worker_count < WF_MIN(wanted, (size_t)WORKERS); downloads->worker_count++)
        WF_TRY(wf_thread_start(&downloads->workers[downloads->worker_count], work, downloads, err));
    return WF_OK;
}

int wf_blob_downloads_start(wf_blob_downloads **out, const wf_registry *registry, const wf_value *blobs,
                            const bool *wanted, const char *folder, wf_error *err)
{
    wf_arena *arena = registry->arena;
    size_t count = wf_value_count(blobs);
    size_t wanted_count = 0;
    wf_blob_downloads *downloads = WF_NEW(arena, wf_blob_downloads);
    blob *list = WF_NEW_ARRAY(arena, blob, count + 1);
    if (!downloads || !list)
        return wf_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        list[i].digest = wf_text_at(wf_value_at(blobs, i), "digest");
        list[i].size = (uint64_t)wf_number_at(wf_value_at(blobs, i), "size");
        if (wanted[i]) {
            list[i].path = wf_format(arena, "%s/%zu", folder, i);
            wanted_count++;
        }
    }
    WF_TRY(wf_arena_check(arena, err));
    *downloads = (wf_blob_downloads){.registry = *registry,
                                     .caller = registry->images,
                                     .blobs = list,
                                     .count = count,
                                     .wakeup = -1,
                                     .lock = PTHREAD_MUTEX_INITIALIZER};
    WF_TRY(wf_alarm_init(&downloads->ended, err));
    *out = downloads;
    return start_workers(downloads, wanted_count, err);
}

int wf_blob_downloads_take(int *out, wf_blob_downloads *downloads, size_t index, wf_error *err)
{
    blob *item = &downloads->blobs[index];
    while (!atomic_load(&item->done)) {
        pass_on_lines(downloads);
        WF_TRY(wf_stop_wait(downloads->caller->stop, downloads->wakeup, POLLIN, WF_NEVER, err));
        eventfd_t ignored;
        eventfd_read(downloads->wakeup, &ignored);
    }
    pass_on_lines(downloads);
    if (item->err.code) {
        *err = item->err;
        return wf_error_code(err);
    }
    *out = open(item->path, O_RDONLY | O_CLOEXEC);
    if (*out < 0)
        return wf_fail_errno(err, "read %s", item->path);
    unlink(item->path);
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
    wf_close(&downloads->wakeup);
    wf_buf_free(&downloads->lines);
}
