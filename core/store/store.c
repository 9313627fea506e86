#include "store/store.h"

#include "base/digest.h"
#include "cache/toolchains.h"
#include "store/internal.h"
#include "store/ownership.h"

#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>

/* Gives wfrun's folder under the XDG variable `name`, or else under `fallback` in the home. Gives NULL if
 * there is no home that it can be made in. */
static const char *xdg_folder(wf_arena *arena, const wf_value *environment, const char *name,
                              const char *fallback)
{
    const char *given = wf_text_at(environment, name);
    const char *home = wf_text_at(environment, "HOME");
    if (*given == '/')
        return wf_path_resolve(arena, given, "wfrun");
    if (*home != '/' || wf_streq(home, "/"))
        return NULL;
    const char *folder = wf_path_join(arena, wf_path_join(arena, home, fallback), "wfrun");
    if (access(home, W_OK) != 0 && !wf_exists(folder))
        return NULL;
    return folder;
}

/* Makes the state folder of a user without a home. Others can write to /var/tmp, so the folder must prove to
 * be ours. */
static int private_folder(const char **out, wf_arena *arena, wf_error *err)
{
    struct stat info;
    *out = wf_format(arena, "/var/tmp/wfrun-%u", geteuid());
    mkdir(*out, 0700);
    if (lstat(*out, &info) < 0 || !S_ISDIR(info.st_mode) || info.st_uid != geteuid() || info.st_mode & 077)
        return wf_fail(err, WF_ESYSTEM,
                       "there is no home folder, and %s is not a private folder; set WFRUN_HOME", *out);
    return WF_OK;
}

int wf_store_locate(wf_store *out, wf_arena *arena, const wf_value *environment, const char *cwd,
                    wf_error *err)
{
    const char *home = wf_text_at(environment, "WFRUN_HOME");
    const char *state;
    const char *cache = NULL;
    if (*home) {
        state = wf_path_resolve(arena, cwd, home);
    } else {
        state = xdg_folder(arena, environment, "XDG_STATE_HOME", ".local/state");
        cache = xdg_folder(arena, environment, "XDG_CACHE_HOME", ".cache");
    }
    if (!state)
        WF_TRY(private_folder(&state, arena, err));
    if (!cache)
        cache = state;
    *out = (wf_store){.state = wf_resolve_links(arena, state), .cache = wf_resolve_links(arena, cache)};
    return wf_arena_check(arena, err);
}

int wf_read_count(uint64_t *out, const char *path, wf_error *err)
{
    WF_AUTO_BUF wf_buf text = {0};
    WF_TRY(wf_read_file(&text, path, 1 << 20, err));
    if (!wf_parse_digits(wf_trim(wf_span_of(wf_buf_text(&text))), 10, out))
        return wf_fail(err, WF_EINVAL, "%s is damaged: it should hold a number", path);
    return WF_OK;
}

int wf_write_count(wf_arena *arena, const char *path, uint64_t count, wf_error *err)
{
    return wf_replace_file(path, wf_span_of(wf_format(arena, "%" PRIu64 "\n", count)), err);
}

static int check_format(const char *folder, const char *path, wf_error *err)
{
    struct stat info;
    uint64_t format = 0;
    if (stat(path, &info) < 0)
        return wf_fail_errno(err, "read %s", path);
    int status = WF_EINVAL;
    if (S_ISREG(info.st_mode))
        status = wf_read_count(&format, path, err);
    if (status == WF_EINVAL || (status == 0 && !format))
        return wf_fail(err, WF_EINVAL,
                       "%s is not wfrun's folder, or its file `format` is damaged. " WF_HOME_ADVICE, folder);
    if (status == 0 && format > WF_STORE_FORMAT)
        return wf_fail(err, WF_EINVAL,
                       "%s has format %" PRIu64
                       ", from a newer wfrun; this one reads format %d. " WF_HOME_ADVICE,
                       folder, format, WF_STORE_FORMAT);
    return status;
}

/* Tells whether the file `format` proves the folder to be wfrun's, which writes it for its owner alone. One
 * with another mode may be a copy, or a user's file of the same name. */
static bool has_own_format(const char *folder, const char *path)
{
    struct stat info;
    wf_error ignored;
    return lstat(path, &info) == 0 && !(info.st_mode & 077) && check_format(folder, path, &ignored) == 0;
}

static int check_folder(wf_arena *arena, const char *folder, wf_error *err)
{
    const char *path = wf_path_join(arena, folder, "format");
    if (has_own_format(folder, path))
        return WF_OK;
    int status = check_format(folder, path, err);
    if (status < 0 && status != WF_ENOTFOUND)
        return status;
    status = wf_check_own_folder(folder, err);
    /* Another wfrun may have claimed the folder meanwhile, and begun to fill it. */
    if (status < 0 && has_own_format(folder, path))
        return WF_OK;
    return status;
}

static int claim_folder(wf_arena *arena, const wf_store *store, const char *folder, wf_error *err)
{
    const char *path = wf_path_join(arena, folder, "format");
    if (wf_exists(path))
        return WF_OK;
    WF_TRY(wf_make_folders(folder, 0700, err));
    if (wf_streq(folder, store->cache))
        wf_toolchains_trust(folder);
    return wf_write_count(arena, path, WF_STORE_FORMAT, err);
}

int wf_store_open(const wf_store *store, bool create, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *folders[] = {store->state, store->cache};
    size_t count = wf_streq(store->cache, store->state) ? 1 : 2;
    for (size_t i = 0; i < count; i++)
        WF_TRY(check_folder(&arena, folders[i], err));
    for (size_t i = 0; create && i < count; i++)
        WF_TRY(claim_folder(&arena, store, folders[i], err));
    return WF_OK;
}

const char *wf_store_path(wf_arena *arena, const wf_store *store, const char *kind, uint64_t run)
{
    return wf_format(arena, "%s/%s/%" PRIu64, store->state, kind, run);
}

const char *wf_store_cache(wf_arena *arena, const wf_store *store, const char *origin, const char *root)
{
    bool is_url = origin && strchr(origin, ':');
    return wf_format(arena, "%s/cache/%s", store->cache, wf_digest_name(arena, is_url ? origin : root));
}

int wf_store_lock(int *out, wf_arena *arena, const wf_store *store, wf_error *err)
{
    return wf_lock(out, wf_path_join(arena, store->state, "lock"), LOCK_EX, err);
}
