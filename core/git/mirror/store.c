#include "git/mirror/store.h"

#include "base/budget.h"
#include "base/digest.h"
#include "base/json.h"

#include <errno.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#define RECORD "wfrun.json"

enum { LOCK_POLL_MS = 20, ANNOUNCE_WAIT_MS = 3000, MAX_NAME = 40 };

const char *wf_mirror_folder(wf_arena *arena, const char *store, const char *url, bool restricted)
{
    size_t length = strlen(url);
    while (length && url[length - 1] == '/')
        length--;
    if (length > 4 && memcmp(url + length - 4, ".git", 4) == 0)
        length -= 4;
    const char *plain = wf_strndup(arena, url, length);
    WF_AUTO_BUF wf_buf name = {0};
    for (const char *c = wf_path_name(plain); *c && name.len < MAX_NAME; c++)
        wf_buf_putc(&name, (char)(wf_is_letter(*c) || wf_is_digit(*c) ? *c : '-'));
    if (restricted)
        plain = wf_format(arena, "restricted\n%s", plain);
    return wf_format(arena, "%s/%s-%s", store, wf_buf_keep(&name, arena), wf_digest_name(arena, plain));
}

/* Gives the path of a mirror's lock. Locks stand apart from their mirror and are never removed, so that all
 * processes agree on the file. */
static const char *lock_path(wf_arena *arena, const char *folder, const char *kind)
{
    return wf_format(arena, "%s/locks/%s.%s", wf_path_parent(arena, folder), wf_path_name(folder), kind);
}

int wf_mirror_lock(int *out, const char *folder, const wf_message_sink *messages, const wf_stop *stop,
                   wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *path = lock_path(&arena, folder, "update");
    WF_TRY(wf_make_folders(wf_path_parent(&arena, path), 0777, err));
    for (int64_t announce_at = wf_now() + ANNOUNCE_WAIT_MS;;) {
        int status = wf_lock(out, path, LOCK_EX | LOCK_NB, err);
        if (status != WF_EEXISTS)
            return status;
        if (wf_now() >= announce_at) {
            wf_say(messages, false, "waiting for another job or run to update %s", folder);
            announce_at = WF_NEVER;
        }
        WF_TRY(wf_stop_wait(stop, -1, 0, wf_now() + LOCK_POLL_MS, err));
    }
}

int wf_mirror_hold(const char *folder)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_error ignored; /* a store that cannot be written cannot be collected either */
    int fd = -1;
    if (wf_lock(&fd, lock_path(&arena, folder, "use"), LOCK_SH, &ignored) == 0)
        futimens(fd, NULL);
    return fd;
}

static void remove_leftovers(wf_arena *arena, const char *folder)
{
    const wf_value *names = wf_names_in(arena, folder);
    WF_EACH(entry, names) {
        const char *name = wf_value_text(entry->value);
        if (wf_starts_with(name, "tmp_") || wf_ends_with(name, ".lock") || wf_ends_with(name, ".keep"))
            unlink(wf_path_join(arena, folder, name));
    }
}

int wf_mirror_prepare(const char *folder, wf_error *err)
{
    static const char *const folders[] = {"", "objects/pack", "refs/kept"};
    static const char *const files[][2] = {
        {"HEAD", "ref: refs/heads/none\n"},
        {"config", "[core]\n\trepositoryformatversion = 0\n\tbare = true\n"}};
    WF_AUTO_ARENA wf_arena arena = {0};
    for (size_t i = 0; i < WF_COUNT(folders); i++) {
        WF_TRY(wf_make_folders(wf_path_join(&arena, folder, folders[i]), 0777, err));
        remove_leftovers(&arena, wf_path_join(&arena, folder, folders[i]));
    }
    for (size_t i = 0; i < WF_COUNT(files); i++)
        WF_TRY(wf_replace_file(wf_path_join(&arena, folder, files[i][0]), wf_span_of(files[i][1]), err));
    return wf_arena_check(&arena, err);
}

int wf_mirror_set_aside(const char *folder, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *aside = wf_format(&arena, "%s.damaged", folder);
    WF_TRY(wf_arena_check(&arena, err));
    wf_discard_tree(aside);
    if (rename(folder, aside) < 0 && errno != ENOENT)
        return wf_fail_errno(err, "set %s aside", folder);
    return WF_OK;
}

int wf_mirror_read_record(const wf_value **out, wf_arena *arena, const char *folder, wf_error *err)
{
    if (wf_json_load(out, arena, wf_path_join(arena, folder, RECORD), err) < 0 ||
        wf_kind_of(*out) != WF_OBJECT)
        *out = NULL;
    if (wf_number_at(*out, "format") > WF_MIRROR_FORMAT)
        return wf_fail(err, WF_EINVAL, "the mirror %s was written by a newer wfrun", folder);
    return wf_arena_check(arena, err);
}

int wf_mirror_write_record(const char *folder, const wf_value *record, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    return wf_json_save(wf_path_join(&arena, folder, RECORD), record, err);
}

/* Removes a mirror unless it is in use. It is renamed first, so that nobody finds half a mirror. */
static bool remove_unused(wf_arena *arena, const char *folder)
{
    WF_AUTO_FD int use = -1;
    WF_AUTO_FD int update = -1;
    const wf_value *record;
    wf_error busy;
    if (wf_lock(&use, lock_path(arena, folder, "use"), LOCK_EX | LOCK_NB, &busy) < 0 ||
        wf_lock(&update, lock_path(arena, folder, "update"), LOCK_EX | LOCK_NB, &busy) < 0)
        return false;
    if (wf_mirror_read_record(&record, arena, folder, &busy) < 0) /* a newer release's */
        return false;
    if (wf_mirror_set_aside(folder, &busy) < 0)
        return false;
    wf_close(&use);
    wf_discard_tree(wf_format(arena, "%s.damaged", folder));
    return true;
}

bool wf_mirrors_owns(const char *name)
{
    const char *dash = strrchr(name, '-');
    return dash && wf_starts_with_digest(dash + 1);
}

uint64_t wf_mirrors_trim(const char *store, uint64_t bytes)
{
    enum { STAMP = 20, DAY = 86400 };
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *names = wf_names_in(&arena, store);
    wf_value *by_age = wf_array(&arena);
    wf_budget budget = {.left = bytes};
    uint64_t freed = 0;
    WF_EACH(name, names) {
        const char *folder = wf_path_join(&arena, store, wf_value_text(name->value));
        if (!wf_mirrors_owns(wf_path_name(folder)))
            continue;
        bool scratch = *wf_path_name(folder) == '.';
        struct stat used = {0};
        if (scratch)
            stat(folder, &used);
        else
            stat(lock_path(&arena, folder, "use"), &used);
        if (wf_ends_with(folder, ".damaged") || (scratch && time(NULL) - used.st_mtime > DAY)) {
            freed += wf_tree_size(AT_FDCWD, folder);
            wf_discard_tree(folder);
        } else if (!scratch) {
            const char *sort_key = wf_format(&arena, "%0*lld%s", STAMP, (long long)used.st_mtime, folder);
            wf_push(&arena, by_age, wf_string(&arena, sort_key));
        }
    }
    wf_sort_strings(by_age);
    if (arena.failed)
        return freed;
    for (size_t i = wf_value_count(by_age); i--;) {
        const char *folder = wf_value_text(wf_value_at(by_age, i)) + STAMP;
        uint64_t size = wf_tree_size(AT_FDCWD, folder);
        if (!wf_budget_take(&budget, size) && remove_unused(&arena, folder))
            freed += size;
    }
    return freed;
}
