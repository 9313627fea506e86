#include "cache/toolchains.h"

#include "base/digest.h"
#include "base/open_beneath.h"
#include "cache/lru.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#define MARK ".complete"
/* Beside the user's tool folder: says that no job could write to what is in it. */
#define TRUSTED "tools.trusted"
/* Starts the name of a folder in a store that is being written or removed. */
#define DRAFT "draft-"

enum { MAX_MAKER = 4096 };

void wf_toolchains_trust(const char *parent)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    mknod(wf_path_join(&arena, parent, TRUSTED), S_IFREG | 0600, 0);
}

int wf_toolchains_upgrade(const char **moved_to, wf_arena *arena, const char *parent, wf_error *err)
{
    *moved_to = NULL;
    if (wf_toolchains_of_user(arena, parent))
        return WF_OK;
    const char *from = wf_path_join(arena, parent, "tools");
    const char *to = wf_path_join(arena, parent, "tools-0.1.0");
    wf_value *names = NULL;
    if (wf_exists(from))
        WF_TRY(wf_list_folder(&names, arena, AT_FDCWD, from, err));
    WF_EACH(entry, names) {
        const char *name = wf_value_text(entry->value);
        if (wf_streq(name, "lost+found"))
            continue;
        WF_TRY(wf_make_folders(to, 0700, err));
        if (rename(wf_path_join(arena, from, name), wf_path_join(arena, to, name)) == 0)
            *moved_to = to;
        else if (errno != ENOENT) /* another job may be doing the same */
            return wf_fail_errno(err, "move %s/%s to %s", from, name, to);
    }
    WF_TRY(wf_arena_check(arena, err));
    wf_toolchains_trust(parent);
    return WF_OK;
}

const char *wf_toolchains_of_user(wf_arena *arena, const char *parent)
{
    if (!wf_exists(wf_path_join(arena, parent, TRUSTED)))
        return NULL;
    return wf_path_join(arena, parent, "tools");
}

const char *wf_toolchains_store(wf_arena *arena, const char *parent, const char *owner)
{
    return wf_format(arena, "%s/toolchains/%s", parent, wf_digest_name(arena, owner));
}

const char *wf_toolchains_folder(wf_arena *arena, const char *store)
{
    return wf_path_join(arena, store, "tools");
}

static const char *mark_of(wf_arena *arena, const char *store, const char *name)
{
    return wf_format(arena, "%s/%s" MARK, wf_toolchains_folder(arena, store), name);
}

/* Makes a folder that the users of an image can enter, whatever the umask. */
static void make_open_folder(const char *path)
{
    if (mkdir(path, 0755) == 0)
        chmod(path, 0755);
}

int wf_toolchains_hold(int *lock, const char *store, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *lock_file = wf_path_join(&arena, store, "lock");
    const char *folder = wf_toolchains_folder(&arena, store);
    WF_TRY(wf_arena_check(&arena, err));
    /* A collection removes an empty store with its lock, and that may be the lock which was waited for. */
    for (int attempts_left = 3;; attempts_left--) {
        struct stat info;
        WF_TRY(wf_make_folders(store, 0700, err));
        int status = wf_lock(lock, lock_file, LOCK_SH, err);
        if (status == 0 && (!attempts_left || (fstat(*lock, &info) == 0 && info.st_nlink)))
            break;
        if (status < 0 && (status != WF_ENOTFOUND || !attempts_left))
            return status;
        wf_close(lock);
    }
    make_open_folder(folder);
    return WF_OK;
}

/* Lists the names in a folder, but for hidden ones. */
static const wf_value *visible_names(wf_arena *arena, int at, const char *folder)
{
    wf_value *all = NULL;
    wf_value *visible = wf_array(arena);
    wf_error ignored;
    if (wf_list_folder(&all, arena, at, folder, &ignored) < 0)
        return NULL;
    WF_EACH(name, all) {
        if (*wf_value_text(name->value) != '.')
            wf_push(arena, visible, name->value);
    }
    return visible;
}

/* Adds the toolchains in the folder TOOL/VERSION of a tool folder to `names`. */
static void list_version(wf_value *names, wf_arena *arena, int at, const char *folder, const char *version)
{
    const wf_value *files = visible_names(arena, at, wf_path_join(arena, folder, version));
    WF_EACH(file, files) {
        const char *mark = wf_value_text(file->value);
        if (!wf_ends_with(mark, MARK))
            continue;
        const char *name = wf_format(arena, "%s/%.*s", version, (int)(strlen(mark) - strlen(MARK)), mark);
        struct stat info;
        if (fstatat(at, wf_path_join(arena, folder, name), &info, AT_SYMLINK_NOFOLLOW) == 0)
            wf_push(arena, names, wf_string(arena, name));
    }
}

const wf_value *wf_toolchains_list(wf_arena *arena, int at, const char *folder)
{
    wf_value *names = wf_array(arena);
    const wf_value *tools = visible_names(arena, at, folder);
    WF_EACH(entry, tools) {
        const char *tool = wf_value_text(entry->value);
        if (wf_streq(tool, WF_CCACHE))
            continue;
        const wf_value *versions = visible_names(arena, at, wf_path_join(arena, folder, tool));
        WF_EACH(version, versions)
            list_version(names, arena, at, folder, wf_path_join(arena, tool, wf_value_text(version->value)));
    }
    return names;
}

int wf_toolchain_link(int into, const char *name, const char *target, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *arch = wf_path_name(name);
    WF_AUTO_FD int version = wf_open_beneath(into, wf_folder_part(name), WF_BENEATH_MAKE);
    if (version < 0)
        return wf_fail_beneath(err, name);
    if (symlinkat(target, version, arch) < 0)
        return errno == EEXIST ? WF_OK : wf_fail_errno(err, "link %s", name);
    if (mknodat(version, wf_format(&arena, "%s" MARK, arch), S_IFREG | 0644, 0) < 0 && errno != EEXIST)
        return wf_fail_errno(err, "link %s", name);
    return WF_OK;
}

/* Fills a draft, and renames it to `place`. Another job may have been there first. */
static int fill_draft(const char *draft, const char *place, int from, const wf_tree_copy *how, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_FD int to = open(draft, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (to < 0)
        return wf_fail_errno(err, "open %s", draft);
    WF_TRY(wf_copy_tree(from, to, how, err));
    const char *version = wf_path_parent(&arena, place);
    make_open_folder(wf_path_parent(&arena, version));
    make_open_folder(version);
    /* A folder must be writable to be moved. */
    if (fchmod(to, 0755) < 0 || (rename(draft, place) < 0 && !wf_is_folder(place)))
        return wf_fail_errno(err, "make %s", place);
    if (how->read_only)
        chmod(place, 0555);
    return WF_OK;
}

int wf_toolchain_add(const char *store, const char *name, int from, const char *maker, wf_tree_copy how,
                     wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *mark = mark_of(&arena, store, name);
    const char *place = wf_path_join(&arena, wf_toolchains_folder(&arena, store), name);
    char *draft = (char *)wf_path_join(&arena, store, DRAFT "XXXXXX");
    WF_TRY(wf_arena_check(&arena, err));
    if (wf_exists(mark))
        return WF_OK;
    if (!mkdtemp(draft))
        return wf_fail_errno(err, "make a folder in %s", store);
    int status = fill_draft(draft, place, from, &how, err);
    wf_discard_tree(draft);
    WF_TRY(status);
    return wf_write_file(mark, wf_span_of(maker), err);
}

const char *wf_toolchain_maker(wf_arena *arena, const char *store, const char *name)
{
    WF_AUTO_BUF wf_buf maker = {0};
    wf_error ignored;
    if (wf_read_file(&maker, mark_of(arena, store, name), MAX_MAKER, &ignored) < 0)
        return "";
    return wf_buf_keep(&maker, arena);
}

void wf_toolchain_touch(const char *store, const char *name)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    utimensat(AT_FDCWD, mark_of(&arena, store, name), NULL, AT_SYMLINK_NOFOLLOW);
}

/* Removes a toolchain or the compiler cache from a store that nobody holds. It is moved out of the tool
 * folder first, so that an interrupted removal leaves no part of it there. */
static bool remove_item(wf_arena *arena, const char *store, const char *path)
{
    const char *draft = wf_path_join(arena, store, DRAFT "removed");
    unlink(wf_format(arena, "%s" MARK, path));
    chmod(path, 0755);
    if (rename(path, draft) < 0)
        return false;
    wf_discard_tree(draft);
    const char *tools = wf_toolchains_folder(arena, store);
    const char *version = wf_path_parent(arena, path);
    if (wf_path_within(tools, path) && rmdir(version) == 0)
        rmdir(wf_path_parent(arena, version));
    return true;
}

/* Removes a store's drafts and those of the items in `excess` that it has, and then the store if it is empty.
 * Returns the bytes freed. */
static uint64_t trim_store(wf_arena *arena, const char *store, const wf_buf *excess)
{
    WF_AUTO_FD int lock = -1;
    wf_error ignored;
    const char *lock_path = wf_path_join(arena, store, "lock");
    if (wf_lock(&lock, lock_path, LOCK_EX | LOCK_NB, &ignored) < 0)
        return 0;
    const wf_value *names = wf_names_in(arena, store);
    WF_EACH(name, names) {
        if (wf_starts_with(wf_value_text(name->value), DRAFT))
            wf_discard_tree(wf_path_join(arena, store, wf_value_text(name->value)));
    }
    uint64_t freed = 0;
    const wf_lru_item *items = (const wf_lru_item *)excess->ptr;
    for (size_t i = 0; i < excess->len / sizeof *items; i++) {
        if (wf_path_within(store, items[i].path) && remove_item(arena, store, items[i].path))
            freed += items[i].size;
    }
    const char *tools = wf_toolchains_folder(arena, store);
    rmdir(wf_path_join(arena, store, WF_CCACHE));
    if (!wf_value_count(wf_toolchains_list(arena, AT_FDCWD, tools)) && !arena->failed) {
        wf_discard_tree(tools);
        unlink(lock_path);
        rmdir(store);
    }
    return freed;
}

static void list_items(wf_buf *items, wf_arena *arena, const char *store)
{
    const char *tools = wf_toolchains_folder(arena, store);
    const wf_value *names = wf_toolchains_list(arena, AT_FDCWD, tools);
    WF_EACH(entry, names) {
        const char *name = wf_value_text(entry->value);
        wf_lru_add(items, wf_path_join(arena, tools, name), mark_of(arena, store, name));
    }
    const char *ccache = wf_path_join(arena, store, WF_CCACHE);
    if (wf_value_count(wf_names_in(arena, ccache)))
        wf_lru_add(items, ccache, ccache);
}

uint64_t wf_toolchains_trim(const char *parent, uint64_t limit)
{
    return wf_lru_trim_stores(parent, (wf_lru_stores){"toolchains", list_items, trim_store}, limit);
}
