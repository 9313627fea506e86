#include "cache/lasting.h"

#include "base/digest.h"
#include "base/pattern.h"
#include "cache/lru.h"
#include "cache/tree_copy.h"
#include "process/subids.h"

#include <errno.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

/* In a store. Its time is that of the store's last use. */
#define LOCK "lock"
/* Names what is being copied or removed. */
#define DRAFT ".draft"

enum { FOLDER_FLAGS = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC };

const char *wf_lasting_store(wf_arena *arena, const char *parent, const char *owner)
{
    return wf_format(arena, "%s/lasting/%s", parent, wf_digest_name(arena, owner));
}

int wf_lasting_hold(int *lock, const char *store, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *path = wf_path_join(&arena, store, LOCK);
    WF_TRY(wf_arena_check(&arena, err));
    WF_TRY(wf_make_folders(store, 0700, err));
    WF_AUTO_FD int held = -1;
    WF_TRY(wf_lock(&held, path, LOCK_EX | LOCK_NB, err));
    struct stat info;
    if (fstat(held, &info) < 0 || !info.st_nlink) /* the one who had it has removed the store meanwhile */
        return wf_fail(err, WF_EEXISTS, "%s was in use", store);
    *lock = wf_take_fd(&held);
    return WF_OK;
}

/* Removes a store that the caller holds, if it has nothing but its lock. */
static void remove_if_empty(const char *store)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    if (wf_value_count(wf_names_in(&arena, store)) != 1)
        return;
    unlink(wf_path_join(&arena, store, LOCK));
    rmdir(store);
}

void wf_lasting_release(int *lock, const char *store)
{
    futimens(*lock, NULL);
    remove_if_empty(store);
    wf_close(lock);
}

bool wf_lasting_has(const char *store, const wf_lasting_cache *cache)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    return wf_value_count(wf_names_in(&arena, wf_path_join(&arena, store, cache->name))) > 0;
}

static bool lasts(const wf_lasting_cache *cache, const char *name)
{
    for (const char *const *pattern = cache->entries; *pattern; pattern++) {
        if (wf_name_matches(*pattern, name))
            return true;
    }
    return false;
}

static int copy_to_draft(int from, int to, const char *name, wf_error *err)
{
    WF_TRY(wf_remove_tree(to, DRAFT, err));
    WF_AUTO_FD int source = openat(from, name, FOLDER_FLAGS);
    if (source < 0 || mkdirat(to, DRAFT, 0755) < 0)
        return wf_fail_errno(err, "copy %s", name);
    WF_AUTO_FD int draft = openat(to, DRAFT, FOLDER_FLAGS);
    if (draft < 0)
        return wf_fail_errno(err, "copy %s", name);
    return wf_copy_tree(source, draft, &(wf_tree_copy){0}, err);
}

/* Moves a folder to another mount. Neither side ever has a part of it under its name. */
static int move_by_copy(int from, int to, const char *name, wf_error *err)
{
    WF_TRY(copy_to_draft(from, to, name, err));
    WF_TRY(wf_remove_tree(from, DRAFT, err));
    if (renameat(to, DRAFT, to, name) < 0 || renameat(from, name, from, DRAFT) < 0)
        return wf_fail_errno(err, "move %s", name);
    return wf_remove_tree(from, DRAFT, err);
}

/* Moves a folder, unless `to` has that name. A link or a file stays behind. */
static int move_entry(int from, int to, const char *name, wf_error *err)
{
    struct stat info;
    if (fstatat(to, name, &info, AT_SYMLINK_NOFOLLOW) == 0)
        return WF_OK;
    if (fstatat(from, name, &info, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(info.st_mode))
        return WF_OK;
    if (renameat(from, name, to, name) == 0)
        return WF_OK;
    if (errno != EXDEV)
        return wf_fail_errno(err, "move %s", name);
    return move_by_copy(from, to, name, err);
}

static int move_entries(const wf_lasting_cache *cache, int from, int to, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *names;
    WF_TRY(wf_list_folder(&names, &arena, from, ".", err));
    WF_EACH(entry, names) {
        const char *name = wf_value_text(entry->value);
        if (lasts(cache, name))
            WF_TRY(move_entry(from, to, name, err));
    }
    return WF_OK;
}

/* Moves a cache's entries between `folder` and the store, which keeps no empty folder for it. */
static int exchange(const char *store, const wf_lasting_cache *cache, int folder, bool into_store,
                    wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *path = wf_path_join(&arena, store, cache->name);
    WF_TRY(wf_arena_check(&arena, err));
    WF_TRY(wf_make_folders(path, 0700, err));
    WF_AUTO_FD int stored = open(path, FOLDER_FLAGS);
    if (stored < 0)
        return wf_fail_errno(err, "open %s", path);
    int status;
    if (into_store)
        status = move_entries(cache, folder, stored, err);
    else
        status = move_entries(cache, stored, folder, err);
    rmdir(path);
    return status;
}

int wf_lasting_take(const char *store, const wf_lasting_cache *cache, int folder, wf_error *err)
{
    return exchange(store, cache, folder, false, err);
}

int wf_lasting_keep(const char *store, const wf_lasting_cache *cache, int folder, wf_error *err)
{
    if (cache->check)
        WF_TRY(cache->check(folder, err));
    return exchange(store, cache, folder, true, err);
}

static void list_caches(wf_buf *items, wf_arena *arena, const char *store)
{
    const wf_value *names = wf_names_in(arena, store);
    WF_EACH(entry, names) {
        const char *name = wf_value_text(entry->value);
        if (!wf_word_in(name, LOCK " " DRAFT))
            wf_lru_add(items, wf_path_join(arena, store, name), wf_path_join(arena, store, LOCK));
    }
}

/* Removes those of the items in `excess` that a store has, unless a job holds it. Each is renamed first, so
 * that an interrupted removal leaves no part of it to be used. Returns the bytes freed. */
static uint64_t trim_store(wf_arena *arena, const char *store, const wf_buf *excess)
{
    const char *draft = wf_path_join(arena, store, DRAFT);
    WF_AUTO_FD int lock = -1;
    wf_error ignored;
    if (arena->failed || wf_lasting_hold(&lock, store, &ignored) < 0 || wf_remove_owned(draft, &ignored) < 0)
        return 0;
    uint64_t freed = 0;
    const wf_lru_item *items = (const wf_lru_item *)excess->ptr;
    for (size_t i = 0; i < excess->len / sizeof *items; i++) {
        if (wf_path_within(store, items[i].path) && rename(items[i].path, draft) == 0 &&
            wf_remove_owned(draft, &ignored) == 0)
            freed += items[i].size;
    }
    remove_if_empty(store);
    return freed;
}

uint64_t wf_lasting_trim(const char *parent, uint64_t limit)
{
    return wf_lru_trim_stores(parent, (wf_lru_stores){"lasting", list_caches, trim_store}, limit);
}
