#include "image/store.h"

#include "base/json.h"
#include "process/subids.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/random.h>
#include <unistd.h>

enum { LOCK_RETRY_MS = 10, KEY_DIGITS = 15, MAX_LAYERS = 500 };

const char *wf_image_store_path(const wf_image_store *store, const char *kind, const char *name)
{
    if (!name)
        return wf_format(store->arena, "%s/%s", store->images->folder, kind);
    return wf_format(store->arena, "%s/%s/%s", store->images->folder, kind, name);
}

const char *wf_image_store_config_path(const wf_image_store *store, const char *id)
{
    return wf_image_store_path(store, "configs", wf_digest_hex(id));
}

static int check_format(const wf_image_store *store, wf_error *err)
{
    const char *path = wf_image_store_path(store, "format", NULL);
    WF_AUTO_BUF wf_buf text = {0};
    uint64_t format;
    WF_TRY(wf_read_file(&text, path, 1 << 20, err));
    if (!wf_parse_digits(wf_trim(wf_span_of(wf_buf_text(&text))), 10, &format) || format > WF_IMAGES_FORMAT)
        return wf_fail(err, WF_EINVAL, "%s is damaged, or from a newer wfrun; this one reads format %d", path,
                       WF_IMAGES_FORMAT);
    return WF_OK;
}

bool wf_images_owns(const char *name)
{
    return wf_word_in(name, "format lock names configs layers tmp") ||
           wf_starts_with(name, "format" WF_DRAFT_MARK);
}

/* Fails if the folder has the user's files. It must not become a store, since a collection empties the
 * store's folders. */
static int check_unused(const wf_image_store *store, wf_error *err)
{
    const wf_value *names = wf_names_in(store->arena, store->images->folder);
    WF_EACH(entry, names) {
        const char *name = wf_value_text(entry->value);
        if (wf_streq(name, "lost+found"))
            continue;
        if (wf_images_owns(name) &&
            !wf_value_count(wf_names_in(store->arena, wf_image_store_path(store, name, NULL))))
            continue;
        if (check_format(store, err) == WF_OK) /* another process has made the store meanwhile */
            return WF_OK;
        return wf_fail(
            err, WF_EINVAL,
            "%s is not wfrun's image store: it holds %s. Move it away, or set WFRUN_HOME to a new folder",
            store->images->folder, name);
    }
    return wf_arena_check(store->arena, err);
}

/* Makes the store's folders. Layers hold set-user-ID programs that belong to this user, so nobody else may
 * enter. */
static int create(const wf_image_store *store, wf_error *err)
{
    static const char *const kinds[] = {"names", "configs", "layers", "tmp"};
    for (size_t i = 0; i < WF_COUNT(kinds); i++)
        WF_TRY(wf_make_folders(wf_image_store_path(store, kinds[i], NULL), 0700, err));
    if (chmod(store->images->folder, 0700) < 0)
        return wf_fail_errno(err, "close %s to other users", store->images->folder);
    return WF_OK;
}

int wf_image_store_open(wf_image_store *out, wf_arena *arena, const wf_images *images,
                        wf_image_store_access access, wf_error *err)
{
    *out = (wf_image_store){.images = images, .arena = arena, .locks = -1};
    int status = check_format(out, err);
    if (status < 0 && (status != WF_ENOTFOUND || access != WF_IMAGE_STORE_CREATE))
        return status;
    if (status == WF_ENOTFOUND)
        WF_TRY(check_unused(out, err));
    if (access == WF_IMAGE_STORE_CREATE)
        WF_TRY(create(out, err));
    const char *path = wf_image_store_path(out, "lock", NULL);
    out->locks = open(path, (access == WF_IMAGE_STORE_READ ? O_RDONLY : O_RDWR) | O_CREAT | O_CLOEXEC, 0600);
    if (out->locks < 0)
        return wf_fail_errno(err, "open %s", path);
    if (status == WF_OK)
        return WF_OK;
    return wf_replace_file(wf_image_store_path(out, "format", NULL),
                           wf_span_of(wf_format(arena, "%d\n", WF_IMAGES_FORMAT)), err);
}

void wf_image_store_close(wf_image_store *store)
{
    wf_error ignored;
    if (store->scratch && wf_remove_owned(store->scratch, &ignored) == 0)
        store->scratch = NULL; /* else the next collection tries again */
    if (store->images)
        wf_close(&store->locks);
}

int wf_image_store_scratch(wf_image_store *store, wf_error *err)
{
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) < 0)
        return wf_fail_errno(err, "choose a name");
    const char *name = wf_format(store->arena, "%016" PRIx64, random);
    const char *path = wf_image_store_path(store, "tmp", name);
    WF_TRY(wf_arena_check(store->arena, err));
    WF_TRY(wf_image_store_lock(store, name, F_WRLCK, err));
    WF_TRY(wf_make_folders(path, 0700, err));
    store->scratch = path;
    return WF_OK;
}

/* A key is one byte of the lock file, so that there are no lock files to clear away. */
bool wf_image_store_try(const wf_image_store *store, const char *key, short type)
{
    uint64_t offset;
    if (!wf_parse_digits((wf_span){key, strnlen(key, KEY_DIGITS)}, 16, &offset))
        offset = 1;
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = (off_t)offset, .l_len = 1};
    return fcntl(store->locks, F_OFD_SETLK, &range) == 0;
}

int wf_image_store_lock(const wf_image_store *store, const char *key, short type, wf_error *err)
{
    while (!wf_image_store_try(store, key, type)) {
        if (errno != EAGAIN && errno != EACCES && errno != EINTR)
            return wf_fail_errno(err, "lock %s", store->images->folder);
        WF_TRY(wf_stop_wait(store->images->stop, -1, 0, wf_now() + LOCK_RETRY_MS, err));
    }
    return WF_OK;
}

static const char *name_path(const wf_image_store *store, const char *name, const char *wanted)
{
    wf_arena *arena = store->arena;
    const char *hash = wf_digest_name(arena, wf_format(arena, "%s %s", name, wanted));
    return wf_image_store_path(store, "names", wf_format(arena, "%s.json", hash));
}

int wf_image_store_save_name(const wf_image_store *store, const wf_value *record, const char *wanted,
                             wf_error *err)
{
    const char *path = name_path(store, wf_text_at(record, "name"), wanted);
    WF_TRY(wf_arena_check(store->arena, err));
    WF_TRY(wf_image_store_lock(store, WF_IMAGE_STORE_CATALOGUE, F_RDLCK, err));
    int status = wf_json_save(path, record, err);
    wf_image_store_try(store, WF_IMAGE_STORE_CATALOGUE, F_UNLCK);
    return status;
}

/* Reads a record, or gives NULL for a file that is none. Fails only if it cannot tell which. */
static int read_name(const wf_value **out, const wf_image_store *store, const char *path, wf_error *err)
{
    int status = WF_ENOTFOUND;
    if (wf_ends_with(path, ".json"))
        status = wf_json_load(out, store->arena, path, err);
    if (status < 0 || !wf_is_digest(wf_get_text(*out, "id")))
        *out = NULL;
    if (status == WF_ENOTFOUND || status == WF_EINVAL)
        return WF_OK;
    return status;
}

const wf_value *wf_image_store_find_name(const wf_image_store *store, const char *name, const char *wanted)
{
    const wf_value *record;
    wf_error ignored;
    if (read_name(&record, store, name_path(store, name, wanted), &ignored) < 0)
        return NULL;
    return record;
}

int wf_image_store_names(const wf_value **out, const wf_image_store *store, wf_error *err)
{
    wf_value *files;
    wf_value *records = wf_map(store->arena);
    WF_TRY(wf_list_folder(&files, store->arena, AT_FDCWD, wf_image_store_path(store, "names", NULL), err));
    WF_EACH(file, files) {
        const char *path = wf_image_store_path(store, "names", wf_value_text(file->value));
        const wf_value *record;
        WF_TRY(read_name(&record, store, path, err));
        wf_set(store->arena, records, path, record);
    }
    *out = records;
    return wf_arena_check(store->arena, err);
}

int wf_layer_names(const wf_value **out, wf_arena *arena, const wf_value *config, wf_error *err)
{
    const wf_value *diff_ids = wf_dig(config, "rootfs.diff_ids");
    if (wf_kind_of(wf_value_get(config, "rootfs")) != WF_OBJECT)
        return wf_fail(err, WF_EINVAL, "it is not a container image: its configuration has no 'rootfs'");
    if (wf_value_count(diff_ids) > MAX_LAYERS)
        return wf_fail(err, WF_EINVAL, "it has more layers than the limit of %d", MAX_LAYERS);
    wf_value *names = wf_array(arena);
    const char *chain = NULL;
    WF_EACH(entry, diff_ids) {
        const char *diff_id = wf_to_text(arena, entry->value);
        if (!wf_is_digest(diff_id))
            return wf_fail(err, WF_EINVAL, "its configuration has '%.80s' for a SHA-256 digest", diff_id);
        if (chain)
            chain = wf_digest_of(arena, wf_span_of(wf_format(arena, "%s %s", chain, diff_id)));
        else
            chain = diff_id;
        wf_push(arena, names, wf_string(arena, wf_digest_hex(chain)));
    }
    *out = names;
    return wf_arena_check(arena, err);
}

int wf_image_store_read_config(const wf_value **config, const wf_value **layers, const wf_image_store *store,
                               const char *id, wf_error *err)
{
    WF_TRY(wf_json_load(config, store->arena, wf_image_store_config_path(store, id), err));
    return wf_layer_names(layers, store->arena, *config, err);
}
