/* Describes this machine's tools by the times of their files, so that a warm run sees an upgrade. */
#include "job/warm/internal.h"

#include "base/digest.h"

#include <sys/utsname.h>

/* A package manager replaces files by renaming, which changes their folder's time. */
#define SYSTEM_PROGRAMS "/usr/bin /usr/sbin /bin /sbin"
#define SYSTEM_FILES                                                                                         \
    "etc/os-release etc/ld.so.cache etc/alternatives var/lib/dpkg/status var/lib/rpm/rpmdb.sqlite "          \
    "var/lib/pacman/local lib/apk/db/installed usr/include usr/local/include usr/local/lib opt"
/* Beside a folder of programs: where their languages install packages. */
#define PREFIX_FILES                                                                                         \
    "../lib/python*/site-packages ../lib/python*/dist-packages ../lib/node_modules ../conda-meta"

/* The files of version managers that say what their shims lead to. */
static const struct {
    const char *variable, *in_home, *files;
} managers[] = {
    {"RUSTUP_HOME", ".rustup", "settings.toml toolchains/*/bin toolchains/*/lib/rustlib"},
    {"PYENV_ROOT", ".pyenv", "version versions/*/bin versions/*/lib/python*/site-packages"},
    {"RBENV_ROOT", ".rbenv", "version versions/*/bin"},
    {"NODENV_ROOT", ".nodenv", "version versions/*/bin"},
    {"GOENV_ROOT", ".goenv", "version versions/*/bin"},
    {"JENV_ROOT", ".jenv", "version versions"},
    {"VOLTA_HOME", ".volta", "tools/user/platform.json"},
    {"ELAN_HOME", ".elan", "settings.toml toolchains"},
    {"ASDF_DATA_DIR", ".asdf", "installs/*"},
    {"MISE_DATA_DIR", ".local/share/mise", "installs/*"},
    {"HOME", "", ".tool-versions .config/mise/config.toml"},
};

static void add_status(wf_hasher *hasher, const char *path, const struct stat *info)
{
    int64_t status[] = {info->st_mode, info->st_size, info->st_ctim.tv_sec, info->st_ctim.tv_nsec};
    wf_hasher_add(hasher, path, strlen(path) + 1);
    wf_hasher_add(hasher, status, sizeof status);
}

static void add_file(wf_hasher *hasher, const char *path)
{
    struct stat info;
    if (stat(path, &info) == 0)
        add_status(hasher, path, &info);
}

static void add_matching(wf_hasher *hasher, const char *folder, const char *patterns)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *paths = wf_matching_paths(&arena, folder, patterns);
    WF_EACH(path, paths)
        add_file(hasher, wf_value_text(path->value));
}

/* The user's own programs may be edited in place. Their folder's time says little, as pyenv changes that in
 * each new shell. */
static void add_programs(wf_hasher *hasher, wf_arena *arena, const char *folder)
{
    if (wf_word_in(folder, SYSTEM_PROGRAMS)) {
        add_file(hasher, folder);
        return;
    }
    const wf_value *names = wf_names_in(arena, folder);
    WF_EACH(name, names) {
        struct stat info;
        const char *path = wf_path_join(arena, folder, wf_value_text(name->value));
        if (stat(path, &info) == 0 && S_ISREG(info.st_mode) && info.st_mode & 0111)
            add_status(hasher, path, &info);
    }
    add_matching(hasher, folder, PREFIX_FILES);
}

const wf_value *wf_warm_describe_system(wf_arena *arena, const wf_warm_job *warm, const void *user)
{
    (void)user;
    WF_AUTO_ARENA wf_arena scratch = {0};
    const wf_value *env = warm->config->net.env;
    struct utsname system = {0};
    uname(&system);
    const char *identity = wf_format(&scratch, "%s %s %s", WF_VERSION, system.nodename, system.machine);
    wf_hasher hasher;
    wf_hasher_start(&hasher);
    wf_hasher_add(&hasher, identity, strlen(identity));
    add_file(&hasher, wf_text_at(warm->config->machine_env, "WFRUN_BIN"));
    add_matching(&hasher, "/", SYSTEM_FILES);
    wf_span folders = wf_span_of(wf_text_at(warm->config->outside_env, "PATH"));
    for (wf_span folder; wf_split(&folders, ':', &folder);) {
        if (folder.len && *folder.ptr == '/')
            add_programs(&hasher, &scratch, wf_strndup(&scratch, folder.ptr, folder.len));
    }
    for (size_t i = 0; i < WF_COUNT(managers); i++) {
        const char *root = wf_get_text(env, managers[i].variable);
        add_matching(&hasher,
                     root ? root : wf_path_join(&scratch, wf_text_at(env, "HOME"), managers[i].in_home),
                     managers[i].files);
    }
    wf_digest digest = wf_hasher_finish(&hasher);
    return scratch.failed ? NULL : wf_string_copy(arena, wf_span_of(digest.hex));
}

static bool add_entry(void *hasher, const char *path, const struct stat *info)
{
    if (!S_ISDIR(info->st_mode))
        add_status(hasher, path, info);
    return !wf_streq(path, ".git");
}

const char *wf_warm_folder_digest(wf_arena *arena, const char *folder)
{
    wf_hasher hasher;
    wf_hasher_start(&hasher);
    if (!wf_walk_tree(AT_FDCWD, wf_real_path(arena, folder), add_entry, &hasher))
        return NULL;
    wf_digest digest = wf_hasher_finish(&hasher);
    return wf_strdup(arena, digest.hex);
}
