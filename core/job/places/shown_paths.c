/* The list of the user's paths that a sandbox shows, and the rules for what may never be on it. */
#include "job/places/user_files.h"

#include "container/box.h"
#include "container/sandbox/system.h"

#include <fnmatch.h>
#include <limits.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { MAX_LINKS = 40 }; /* the kernel's */

/* The files of a prefix in which package managers keep tokens and passwords. */
#define CREDENTIAL_FILES                                                                                     \
    "credentials credentials.toml .env .netrc .npmrc etc/npmrc pip.conf etc/gemrc .condarc condarc "         \
    "condarc.d/* .mambarc conda-meta/state etc/conda/activate.d/env_vars.sh pkgs/urls.txt pkgs/urls "        \
    "conf/settings.xml gradle.properties hooks.json .git/config corefx/cryptography/x509stores/*/* "         \
    ".secrets vars init.d/*.gradle*"
/* What a folder of programs has if it is also somebody's project. */
#define PROJECT_FILES ".* *.key *.pem secrets.* */.env* */.secrets */.vars */.git */.netrc */.npmrc"

/* The folders of a home that hold keys. */
static const char *const key_folders[] = {".ssh", ".gnupg", ".aws", ".kube", ".password-store"};
/* The folders of a home in which all kinds of programs keep their data. */
static const char *const data_folders[] = {".config", ".cache", ".local/share", ".local/state", ".cargo"};
/* The variables that move such folders. */
static const char *const data_variables[] = {"XDG_CONFIG_HOME", "XDG_CACHE_HOME",  "XDG_DATA_HOME",
                                             "XDG_STATE_HOME",  "XDG_RUNTIME_DIR", "CARGO_HOME",
                                             "TMPDIR"};

static bool is_inside(const char *folder, const char *path)
{
    return folder && wf_path_within(folder, path);
}

static bool holds(const char *path, const char *folder)
{
    return folder && wf_path_within(path, folder);
}

/* Tells whether a path is in the checkout or in wfrun's folders. Where the checkout is the home or above it,
 * it has the toolchains too, and so does not count. */
static bool is_in_run_folders(const wf_user_files *files, const char *real)
{
    if (is_inside(files->state, real) || is_inside(files->cache, real))
        return true;
    return is_inside(files->checkout, real) && !holds(files->checkout, files->home) && files->checkout[1];
}

bool wf_is_system_path(const wf_user_files *files, const char *real)
{
    return wf_is_in_system(files->system, real) && !is_inside(files->home, real) &&
           !is_in_run_folders(files, real);
}

bool wf_is_shown(const wf_user_files *files, const char *real)
{
    return wf_is_system_path(files, real) || wf_mounts_cover(&files->shown, WF_LAYERED, real) ||
           wf_mounts_cover(&files->shown, WF_READ_ONLY, real);
}

static bool is_private_in_home(const char *relative)
{
    for (size_t i = 0; i < WF_COUNT(key_folders); i++)
        if (is_inside(key_folders[i], relative))
            return true;
    for (size_t i = 0; i < WF_COUNT(data_folders); i++)
        if (holds(relative, data_folders[i]))
            return true;
    return false;
}

bool wf_is_private_path(wf_arena *arena, const wf_user_files *files, const char *real)
{
    if (holds(real, files->home) || holds(real, files->checkout) || holds(real, files->state) ||
        holds(real, files->cache) || is_in_run_folders(files, real))
        return true;
    if (wf_word_in(real, "/tmp /var /var/tmp /run /home /mnt /media") ||
        holds(real, WF_RUNNER_HOME "/work") || is_inside("/proc", real) || is_inside("/sys", real) ||
        is_inside("/dev", real))
        return true;
    for (size_t i = 0; i < WF_COUNT(data_variables); i++) {
        const char *folder = wf_text_at(files->env, data_variables[i]);
        if (*folder == '/' && holds(real, wf_real_path(arena, folder)))
            return true;
    }
    return is_inside(files->home, real) && is_private_in_home(wf_path_within(files->home, real));
}

const char *wf_follow_links(wf_mounts *links, const char *path)
{
    wf_arena *arena = links->arena;
    if (*path != '/' || !wf_exists(path))
        return NULL;
    const char *real = "/";
    int count = 0;
    for (wf_span rest = wf_span_of(path), name; wf_split(&rest, '/', &name);) {
        if (!name.len)
            continue;
        const char *next = wf_path_resolve(arena, real, wf_strndup(arena, name.ptr, name.len));
        char content[PATH_MAX];
        ssize_t length = readlink(next, content, sizeof content);
        if (length <= 0) {
            real = next;
            continue;
        }
        if (++count > MAX_LINKS)
            return NULL;
        const char *target = wf_strndup(arena, content, (size_t)length);
        wf_mounts_add(links, WF_LINK, target, next);
        if (*target == '/')
            real = "/";
        rest = wf_span_of(wf_format(arena, "%s/%s", target, wf_strndup(arena, rest.ptr, rest.len)));
    }
    return real;
}

bool wf_can_layer(const char *real)
{
    enum { FAT = 0x4d44, EXFAT = 0x2011bab0 }; /* overlayfs refuses them, since they ignore case */
    struct statfs disk;
    return statfs(real, &disk) < 0 || (disk.f_type != FAT && disk.f_type != EXFAT);
}

const char *wf_show_path(wf_user_files *files, wf_mount_kind kind, const char *path)
{
    wf_mounts links = {.arena = files->arena};
    const char *real = wf_follow_links(&links, path);
    struct stat info;
    if (!real || stat(real, &info) < 0 || (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode)))
        return NULL;
    bool is_system = wf_is_system_path(files, real);
    if (!is_system && wf_is_private_path(files->arena, files, real))
        return NULL;
    for (size_t i = 0; i < links.count; i++)
        wf_mounts_add(&files->shown, WF_LINK, links.items[i].source, links.items[i].target);
    /* Where the user's home is the job's too, steps install into its ~/.local/bin. */
    if (wf_path_within(WF_RUNNER_HOME, real))
        kind = WF_LAYERED;
    if (info.st_uid != geteuid() || !S_ISDIR(info.st_mode) || !wf_can_layer(real))
        kind = WF_READ_ONLY;
    if (!is_system && !wf_mounts_cover(&files->shown, WF_LAYERED, real))
        wf_mounts_add(&files->shown, kind, real, NULL);
    return real;
}

/* Adds the paths in `folder` that match one pattern to `found`. */
static void add_matches(wf_value *found, wf_arena *arena, const char *folder, const char *pattern)
{
    const char *star = strchr(pattern, '*');
    if (!star) {
        const char *path = wf_path_join(arena, folder, pattern);
        if (wf_exists(path))
            wf_push(arena, found, wf_string(arena, path));
        return;
    }
    const char *start = star;
    while (start > pattern && start[-1] != '/')
        start--;
    size_t length = strcspn(start, "/");
    const char *parent =
        wf_path_resolve(arena, folder, wf_strndup(arena, pattern, (size_t)(start - pattern)));
    const char *wanted = wf_strndup(arena, start, length);
    const wf_value *names = wf_names_in(arena, parent);
    WF_EACH(name, names) {
        if (fnmatch(wanted, wf_value_text(name->value), 0) != 0)
            continue;
        const char *path = wf_path_join(arena, parent, wf_value_text(name->value));
        if (start[length])
            add_matches(found, arena, path, start + length + 1);
        else
            wf_push(arena, found, wf_string(arena, path));
    }
}

const wf_value *wf_matching_paths(wf_arena *arena, const char *folder, const char *patterns)
{
    wf_value *found = wf_array(arena);
    for (wf_span rest = wf_span_of(patterns), pattern; wf_split(&rest, ' ', &pattern);)
        add_matches(found, arena, folder, wf_strndup(arena, pattern.ptr, pattern.len));
    return found;
}

void wf_note_credentials(wf_user_files *files, const char *prefix)
{
    const wf_value *paths = wf_matching_paths(files->arena, prefix, CREDENTIAL_FILES);
    WF_EACH(path, paths) {
        struct stat info;
        const char *real = wf_real_path(files->arena, wf_value_text(path->value));
        if (stat(real, &info) < 0 || !S_ISREG(info.st_mode) || !info.st_size)
            continue;
        /* What the administrator has set up for all users, such as a mirror's address, is no secret. */
        bool is_public = info.st_uid == 0 && (info.st_mode & S_IROTH) && wf_is_system_path(files, real);
        if (!is_public)
            wf_set(files->arena, files->credentials, real, NULL);
    }
}

void wf_note_project_files(wf_user_files *files, const char *folder)
{
    wf_note_credentials(files, folder);
    if (wf_is_system_path(files, folder))
        return;
    const wf_value *paths = wf_matching_paths(files->arena, folder, PROJECT_FILES);
    WF_EACH(path, paths) {
        struct stat info;
        const char *name = wf_value_text(path->value);
        bool has_no_link = wf_streq(wf_real_path(files->arena, name), name);
        if (has_no_link && stat(name, &info) == 0 && (S_ISDIR(info.st_mode) || S_ISREG(info.st_mode)))
            wf_set(files->arena, files->credentials, name, NULL);
    }
}
