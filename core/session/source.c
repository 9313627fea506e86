#include "session/source.h"

#include "base/file.h"
#include "git/snapshot.h"
#include "model/loader.h"
#include "model/yaml/reader.h"

void wf_source_init(wf_source *source, const char *root, const wf_value *snapshot, bool committed_only)
{
    *source = (wf_source){.lock = PTHREAD_MUTEX_INITIALIZER,
                          .root = root,
                          .snapshot = snapshot,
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

/* Reads a file of a mounted commit. A ref may hold slashes, so the longest root is the right one. */
static int read_mounted(wf_buf *out, const wf_source *source, const char *path, wf_error *err)
{
    const wf_entry *best = NULL;
    WF_EACH(mount, source->mounts) {
        if (wf_path_within(mount->key, path) && (!best || strlen(mount->key) > strlen(best->key)))
            best = mount;
    }
    if (!best)
        return WF_ENOTFOUND;
    return wf_snapshot_read(out, best->value, wf_path_within(best->key, path), WF_MAX_FILE_SIZE, err);
}

static int store_file(wf_source *source, const char *path, const wf_value *text, wf_error *err)
{
    const char *copy = wf_format(&source->arena, "%s%s", source->folder, path);
    WF_TRY(wf_make_folders(wf_path_parent(&source->arena, copy), 0700, err));
    return wf_replace_file(copy, wf_value_span(text), err);
}

/* Reads a file from the snapshot, also through links on the disk. Sets *is_inside if the file's place is
 * within the root. */
static int read_snapshot(wf_buf *out, bool *is_inside, wf_source *source, const char *path, wf_error *err)
{
    const char *inside = wf_path_within(source->root, path);
    if (!inside)
        return WF_ENOTFOUND;
    *is_inside = true;
    int status = wf_snapshot_read(out, source->snapshot, inside, WF_MAX_FILE_SIZE, err);
    if (status != WF_ENOTFOUND)
        return status;
    const char *real = wf_real_path(&source->arena, path);
    if (wf_streq(real, path))
        return WF_ENOTFOUND;
    inside = wf_path_within(source->root, real);
    *is_inside = inside != NULL;
    if (!inside)
        return WF_ENOTFOUND;
    return wf_snapshot_read(out, source->snapshot, inside, WF_MAX_FILE_SIZE, err);
}

/* Tells whether the user has a file that the merge under test lacks, because its base has deleted it. */
static bool is_deleted_by_merge(wf_source *source, const char *path)
{
    const wf_value *snapshot = source->snapshot;
    const char *inside = wf_path_within(source->root, path);
    WF_AUTO_BUF wf_buf text = {0};
    wf_error absent;
    return wf_streq(wf_get_text(snapshot, "sha"), wf_get_text(snapshot, "merge")) &&
           wf_snapshot_read(&text, wf_snapshot_own_files(&source->arena, snapshot), inside, WF_MAX_FILE_SIZE,
                            &absent) != WF_ENOTFOUND;
}

/* Reads a file from the first place that has it: the earlier run, the snapshot, or else a mounted commit or
 * the disk. Sets *is_outside for the last two. */
static int read_anywhere(wf_buf *out, bool *is_outside, wf_source *source, const char *path, wf_error *err)
{
    int status = WF_ENOTFOUND;
    if (source->stored)
        status =
            wf_read_file(out, wf_format(&source->arena, "%s%s", source->stored, path), WF_MAX_FILE_SIZE, err);
    bool is_inside = false;
    if (status == WF_ENOTFOUND && source->snapshot)
        status = read_snapshot(out, &is_inside, source, path, err);
    if (status != WF_ENOTFOUND)
        return status;
    if (is_inside && (source->committed_only || source->stored || is_deleted_by_merge(source, path)))
        return WF_ENOTFOUND;
    *is_outside = true;
    if (wf_path_within(WF_REMOTE_ROOT, path))
        return read_mounted(out, source, path, err);
    return wf_read_file(out, path, WF_MAX_FILE_SIZE, err);
}

/* Enters a file in `files`, with the lock held. */
static int load_file(wf_source *source, const char *path, wf_error *err)
{
    wf_arena *arena = &source->arena;
    WF_AUTO_BUF wf_buf bytes = {0};
    bool is_outside = false;
    int status = read_anywhere(&bytes, &is_outside, source, path, err);
    if (status < 0 && status != WF_ENOTFOUND)
        return status;
    const wf_value *text = NULL;
    if (status == 0)
        text = wf_string_from(arena, &bytes);
    const char *key = wf_strdup(arena, path);
    wf_set(arena, source->files, key, text);
    if (text && is_outside)
        wf_set(arena, source->outside, key, text);
    WF_TRY(wf_arena_check(arena, err));
    if (text && is_outside && source->folder)
        return store_file(source, key, text, err);
    return WF_OK;
}

int wf_source_supply(wf_source *source, const char *path, wf_span text, wf_error *err)
{
    if (text.len > WF_MAX_FILE_SIZE)
        return wf_fail(err, WF_EINVAL, "%s is larger than the limit of %d MiB", path, WF_MAX_FILE_SIZE >> 20);
    const wf_value *copy = wf_string_copy(&source->arena, text);
    const char *key = wf_strdup(&source->arena, path);
    wf_set(&source->arena, source->files, key, copy);
    wf_set(&source->arena, source->outside, key, copy);
    return wf_arena_check(&source->arena, err);
}

void wf_source_forget(wf_source *source)
{
    source->files = wf_map(&source->arena);
    wf_extend(&source->arena, source->files, source->outside);
}

int wf_source_read(wf_buf *out, wf_source *source, const char *path, wf_error *err)
{
    pthread_mutex_lock(&source->lock);
    int status = WF_OK;
    if (!wf_find(source->files, path))
        status = load_file(source, path, err);
    const wf_value *text = wf_value_get(source->files, path);
    pthread_mutex_unlock(&source->lock);
    WF_TRY(status);
    if (!text)
        return wf_fail(err, WF_ENOTFOUND, "there is no file %s", path);
    wf_buf_add(out, text->text, text->count);
    return wf_buf_check(out, err);
}

int wf_source_peek(wf_buf *out, wf_source *source, const char *path, wf_error *err)
{
    bool is_outside;
    pthread_mutex_lock(&source->lock);
    int status = read_anywhere(out, &is_outside, source, path, err);
    pthread_mutex_unlock(&source->lock);
    return status;
}

int wf_source_check_link(wf_source *source, const char *path, wf_error *err)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    WF_AUTO_BUF wf_buf text = {0};
    if (!wf_path_within(source->root, path) || wf_streq(wf_real_path(&scratch, path), path))
        return wf_arena_check(&scratch, err);
    bool is_inside = false;
    pthread_mutex_lock(&source->lock);
    int status = read_snapshot(&text, &is_inside, source, path, err);
    pthread_mutex_unlock(&source->lock);
    if (status != WF_ENOTFOUND)
        return status;
    return wf_fail(err, WF_EINVAL,
                   "a link leads from here to a file that is not part of the source, so it is not read");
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
