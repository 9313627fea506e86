/* Finds the Node.js that a JavaScript action names, such as node24. It goes by the names of folders and by
 * header files, and so starts no program. */
#include "job/actions/internal.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_HEADER = 1 << 20 };

/* Where a version manager keeps a folder for each version. */
static const struct {
    const char *variable; /* names the manager's root */
    const char *in_home;  /* the root if that is not set */
    const char *versions; /* in the root */
    const char *program;  /* in a version's folder */
} managers[] = {
    {"NVM_DIR", ".nvm", "versions/node", "bin/node"},
    {"VOLTA_HOME", ".volta", "tools/image/node", "bin/node"},
    {"FNM_DIR", ".local/share/fnm", "node-versions", "installation/bin/node"},
    {"MISE_DATA_DIR", ".local/share/mise", "installs/node", "bin/node"},
    {"ASDF_DATA_DIR", ".asdf", "installs/nodejs", "bin/node"},
};

/* Parses a release's name, such as 24.1.0 or v24.1.0, and says whether it has this major version. */
static bool is_release_of(const char *name, unsigned major)
{
    const char *digits = name + (*name == 'v');
    char *rest;
    return strtoul(digits, &rest, 10) == major && *rest == '.' && !rest[strspn(rest, "0123456789.")];
}

static bool is_file(const wf_fs *fs, const char *path)
{
    struct stat info;
    return wf_fs_stat(fs, path, true, &info) == 0 && S_ISREG(info.st_mode);
}

/* Gives the newest folder in `versions` that is a release of `major` and holds the file `needed`, or NULL. */
static const char *newest_release(wf_arena *arena, const wf_fs *fs, const char *versions, unsigned major,
                                  const char *needed)
{
    WF_AUTO_FD int fd = wf_fs_open(fs, versions, O_RDONLY | O_DIRECTORY);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing)
        return NULL;
    (void)wf_take_fd(&fd);
    const char *best = NULL;
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
        if (!is_release_of(entry->d_name, major))
            continue;
        const char *folder = wf_format(arena, "%s/%s", versions, entry->d_name);
        if ((!best || strverscmp(folder, best) > 0) && is_file(fs, wf_path_join(arena, folder, needed)))
            best = folder;
    }
    closedir(listing);
    return best;
}

const char *wf_node_in_tool_cache(wf_arena *arena, const wf_fs *fs, const wf_value *runner, unsigned major)
{
    const char *arch = wf_lower_ascii(arena, wf_span_of(wf_text_at(runner, "arch")));
    const char *versions = wf_path_join(arena, wf_text_at(runner, "tool_cache"), "node");
    const char *folder = newest_release(arena, fs, versions, major, wf_format(arena, "%s.complete", arch));
    if (!folder)
        return NULL;
    const char *program = wf_format(arena, "%s/%s/bin/node", folder, arch);
    return is_file(fs, program) ? program : NULL;
}

/* Says whether the headers that are installed beside a `bin` folder are those of this major version. */
static bool has_headers_of(wf_arena *arena, const wf_fs *fs, const char *bin, unsigned major)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_error absent;
    const char *header = wf_path_join(arena, bin, "../include/node/node_version.h");
    return wf_fs_read(&text, fs, header, MAX_HEADER, &absent) == 0 &&
           strstr(wf_buf_text(&text), wf_format(arena, "#define NODE_MAJOR_VERSION %u\n", major));
}

static const char *find_on_path(wf_arena *arena, const wf_fs *fs, const char *search_path, unsigned major)
{
    wf_span rest = wf_span_of(search_path);
    wf_span entry;
    while (wf_split(&rest, ':', &entry)) {
        const char *bin = wf_strndup(arena, entry.ptr, entry.len);
        const char *program = wf_find_program(arena, fs, bin, "node");
        if (program && has_headers_of(arena, fs, bin, major))
            return program;
    }
    return NULL;
}

const char *wf_node_on_machine(wf_arena *arena, const wf_fs *fs, const wf_value *user_env, unsigned major)
{
    const char *program = find_on_path(arena, fs, wf_text_at(user_env, "PATH"), major);
    for (size_t i = 0; !program && i < WF_COUNT(managers); i++) {
        const char *root = wf_get_text(user_env, managers[i].variable);
        if (!root)
            root = wf_path_join(arena, wf_text_at(user_env, "HOME"), managers[i].in_home);
        if (*root != '/')
            continue;
        const char *versions = wf_path_join(arena, root, managers[i].versions);
        const char *folder = newest_release(arena, fs, versions, major, managers[i].program);
        if (folder)
            program = wf_path_join(arena, folder, managers[i].program);
    }
    return program;
}
