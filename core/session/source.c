#include "session/source.h"

#include "base/file.h"
#include "git/snapshot.h"
#include "model/loader.h"
#include "model/yaml/reader.h"

void wf_source_init(wf_source *source, const char *root, const wf_value *snapshot, bool committed_only)
{
    *source = (wf_source){PTHREAD_MUTEX_INITIALIZER, .root = root, .snapshot = snapshot,
                          .committed_only = committed_only};
    source->files = wf_map(&source->arena);
    source->outside = wf_map(&source->arena);
    source->mounts = wf_map(&source->arena);
}

int wf_source_mount(wf_source *source, const char *root, const wf_value *commit, wf_error *err)
{
    pthread_mutex_lock(&source->lock);
    if (!wf_find(source->mounts, root))
        wf_set(&source->arena, source->mounts, wf_strdup(&source->arena, root),
               wf_value_copy(&source->arena, commit));
    int status = wf_arena_check(&source->arena, err);
    pthread_mutex_unlock(&source->lock);
    return status;
}

const wf_value *wf_source_mounted(wf_source *source, const char *root)
{
    pthread_mutex_lock(&source->lock);
    const wf_value *commit = wf_value_get(source->mounts, root);
    pthread_mutex_unlock(&source->lock);
    return commit;
}

/* A ref may hold slashes, so the longest root is the right one. */
static int read_mounted(wf_buf *out, const wf_source *source, const char *path, wf_error *err)
{
    const wf_entry *best = NULL;
    WF_EACH(mount, source->mounts) {
        if (wf_path_within(mount->key, path) && (!best || strlen(mount->key) > strlen(best->key)))
            best = mount;
    }
    return best ? wf_snapshot_read(out, best->value, wf_path_within(best->key, path), WF_MAX_FILE_SIZE, err)
                : WF_ENOTFOUND;
}

static int store_file(wf_source *source, const char *path, const wf_value *text, wf_error *err)
{
    const char *copy = wf_format(&source->arena, "%s%s", source->folder, path);
    WF_TRY(wf_make_folders(wf_path_parent(&source->arena, copy), 0700, err));
    return wf_replace_file(copy, wf_value_span(text), err);
}

static int fetch(wf_source *source, const char *path, wf_error *err)
{
    wf_arena *arena = &source->arena;
    WF_AUTO_BUF wf_buf bytes = {0};
    const char *inside = source->snapshot ? wf_path_within(source->root, path) : NULL;
    int status = source->stored ? wf_read_file(&bytes, wf_format(arena, "%s%s", source->stored, path),
                                               WF_MAX_FILE_SIZE, err)
                                : WF_ENOTFOUND;
    if (inside && status == WF_ENOTFOUND)
        status = wf_snapshot_read(&bytes, source->snapshot, inside, WF_MAX_FILE_SIZE, err);
    const char *real = inside && status == WF_ENOTFOUND ? wf_real_path(arena, path) : path;
    if (inside && !wf_streq(real, path) && (inside = wf_path_within(source->root, real)))
        status = wf_snapshot_read(&bytes, source->snapshot, inside, WF_MAX_FILE_SIZE, err);
    bool from_disk = status == WF_ENOTFOUND && !(inside && (source->committed_only || source->stored));
    if (from_disk)
        status = wf_path_within(WF_REMOTE_ROOT, path) ? read_mounted(&bytes, source, path, err)
                                                      : wf_read_file(&bytes, path, WF_MAX_FILE_SIZE, err);
    if (status < 0 && status != WF_ENOTFOUND)
        return status;

    const wf_value *text = status == 0 ? wf_string_from(arena, &bytes) : NULL;
    wf_set(arena, source->files, path = wf_strdup(arena, path), text);
    if (text && from_disk)
        wf_set(arena, source->outside, path, text);
    WF_TRY(wf_arena_check(arena, err));
    return text && from_disk && source->folder ? store_file(source, path, text, err) : WF_OK;
}

int wf_source_supply(wf_source *source, const char *path, wf_span text, wf_error *err)
{
    if (text.len > WF_MAX_FILE_SIZE)
        return wf_fail(err, WF_EINVAL, "%s is larger than the limit of %d MiB", path, WF_MAX_FILE_SIZE >> 20);
    const wf_value *copy = wf_string_copy(&source->arena, text);
    wf_set(&source->arena, source->files, path = wf_strdup(&source->arena, path), copy);
    wf_set(&source->arena, source->outside, path, copy);
    return wf_arena_check(&source->arena, err);
}

int wf_source_read(wf_buf *out, wf_source *source, const char *path, wf_error *err)
{
    pthread_mutex_lock(&source->lock);
    int status = wf_find(source->files, path) ? WF_OK : fetch(source, path, err);
    const wf_value *text = wf_value_get(source->files, path);
    pthread_mutex_unlock(&source->lock);
    WF_TRY(status);
    if (!text)
        return wf_fail(err, WF_ENOTFOUND, "there is no file %s", path);
    wf_buf_add(out, text->text, text->count);
    return wf_buf_check(out, err);
}

int wf_source_keep(wf_source *source, const char *folder, wf_error *err)
{
    source->folder = folder;
    WF_EACH(file, source->outside)
        WF_TRY(store_file(source, file->key, file->value, err));
    return WF_OK;
}

void wf_source_free(wf_source *source)
{
    wf_arena_free(&source->arena);
}
