#include "cache/lasting_checks.h"

#include "base/digest.h"
#include "base/open_beneath.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

enum { MAX_DEPTH = 64, MAX_INDEX_FILE = 64 << 20 };

typedef struct cache_walk {
    int root;
    wf_cache_visitor *visit;
    void *user;
} cache_walk;

static int walk_folder(const cache_walk *walk, int folder, const char *path, int depth, wf_error *err)
{
    if (depth == MAX_DEPTH)
        return wf_fail(err, WF_EINVAL, "%s is more than %d folders deep", path, MAX_DEPTH);
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *names;
    WF_TRY(wf_list_folder(&names, &arena, folder, ".", err));
    WF_EACH(entry, names) {
        wf_cache_file file = {.root = walk->root, .folder = folder, .arena = &arena};
        file.name = wf_value_text(entry->value);
        file.path = wf_path_join(&arena, path, file.name);
        WF_AUTO_FD int inner = openat(folder, file.name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (inner >= 0)
            WF_TRY(walk_folder(walk, inner, file.path, depth + 1, err));
        else if (errno == ENOTDIR)
            WF_TRY(walk->visit(&file, walk->user, err));
        else if (errno != ENOENT) /* a visitor may have removed it */
            return wf_fail_errno(err, "open %s", file.path);
    }
    return wf_arena_check(&arena, err);
}

int wf_cache_walk(int root, const char *start, wf_cache_visitor *visit, void *user, wf_error *err)
{
    WF_AUTO_FD int folder = wf_open_beneath(root, wf_span_of(start), WF_BENEATH_FIND);
    if (folder < 0 && (errno == ENOENT || errno == ENOTDIR))
        return WF_OK;
    if (folder < 0)
        return wf_fail_errno(err, "open %s", start);
    return walk_folder(&(cache_walk){.root = root, .visit = visit, .user = user}, folder, start, 0, err);
}

int wf_cache_open_file(int root, const char *path)
{
    const char *name = wf_path_name(path);
    WF_AUTO_FD int folder = wf_open_beneath(root, wf_folder_part(path), WF_BENEATH_FIND);
    struct stat info;
    if (folder < 0 || fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(info.st_mode))
        return -1;
    return openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

static int remove_module_hash(const wf_cache_file *file, void *user, wf_error *err)
{
    (void)user;
    if (!wf_ends_with(file->name, ".ziphash"))
        return WF_OK;
    return wf_remove_tree(file->folder, file->name, err);
}

int wf_check_go_modules(int folder, wf_error *err)
{
    return wf_cache_walk(folder, "download", remove_module_hash, NULL, err);
}

/* Gives the path in a registry's index for the file NAME-VERSION.crate, or NULL. A name has no dots. */
static const char *index_path(wf_arena *arena, const char *file)
{
    const char *dash = memrchr(file, '-', strcspn(file, "."));
    if (!dash || dash == file)
        return NULL;
    size_t length = (size_t)(dash - file);
    const char *name = wf_lower_ascii(arena, (wf_span){file, length});
    if (length < 3 || arena->failed)
        return wf_format(arena, "%zu/%s", length, name);
    if (length == 3)
        return wf_format(arena, "3/%.1s/%s", name, name);
    return wf_format(arena, "%.2s/%.2s/%s", name, name + 2, name);
}

/* Tells whether cargo's copy of the index has the SHA-256 of the file cache/REGISTRY/NAME-VERSION.crate. */
static bool is_in_index(const wf_cache_file *file)
{
    wf_arena *arena = file->arena;
    const char *registry = wf_path_name(wf_path_parent(arena, file->path));
    const char *path = index_path(arena, file->name);
    if (!path)
        return false;
    WF_AUTO_FD int crate = wf_cache_open_file(file->folder, file->name);
    WF_AUTO_FD int index =
        wf_cache_open_file(file->root, wf_format(arena, "index/%s/.cache/%s", registry, path));
    WF_AUTO_BUF wf_buf versions = {0};
    wf_digest digest;
    if (crate < 0 || index < 0 || wf_digest_fd(&digest, crate) < 0 ||
        wf_read_all(&versions, index, MAX_INDEX_FILE) < 0)
        return false;
    return memmem(wf_buf_text(&versions), versions.len, digest.hex, strlen(digest.hex)) != NULL;
}

static int check_crate(const wf_cache_file *file, void *user, wf_error *err)
{
    (void)user;
    if (is_in_index(file))
        return WF_OK;
    return wf_remove_tree(file->folder, file->name, err);
}

int wf_check_cargo_registry(int folder, wf_error *err)
{
    return wf_cache_walk(folder, "cache", check_crate, NULL, err);
}

/* The names of the archives that uv's wheels link to. */
typedef struct linked_archives {
    wf_arena *arena;
    wf_value *names; /* as keys */
} linked_archives;

static int note_archive(const wf_cache_file *file, void *user, wf_error *err)
{
    linked_archives *linked = user;
    char target[PATH_MAX] = "";
    if (readlinkat(file->folder, file->name, target, sizeof target - 1) > 0)
        wf_set(linked->arena, linked->names, wf_strdup(linked->arena, wf_path_name(target)), NULL);
    return wf_arena_check(linked->arena, err);
}

static int remove_other_archives(int root, const char *bucket, const linked_archives *linked, wf_error *err)
{
    WF_AUTO_FD int folder = wf_open_beneath(root, wf_span_of(bucket), WF_BENEATH_FIND);
    if (folder < 0)
        return WF_OK;
    wf_value *names;
    WF_TRY(wf_list_folder(&names, linked->arena, folder, ".", err));
    WF_EACH(name, names) {
        if (!wf_find(linked->names, wf_value_text(name->value)))
            WF_TRY(wf_remove_tree(folder, wf_value_text(name->value), err));
    }
    return WF_OK;
}

int wf_check_uv(int folder, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    linked_archives linked = {.arena = &arena, .names = wf_map(&arena)};
    wf_value *buckets;
    WF_TRY(wf_list_folder(&buckets, &arena, folder, ".", err));
    WF_EACH(bucket, buckets) {
        if (wf_starts_with(wf_value_text(bucket->value), "wheels-v"))
            WF_TRY(wf_cache_walk(folder, wf_value_text(bucket->value), note_archive, &linked, err));
    }
    WF_EACH(bucket, buckets) {
        if (wf_starts_with(wf_value_text(bucket->value), "archive-v"))
            WF_TRY(remove_other_archives(folder, wf_value_text(bucket->value), &linked, err));
    }
    return WF_OK;
}
