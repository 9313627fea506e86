/* Follows the user's PATH to the programs in it, and to the files that those need to run. */
#include "job/places/user_files.h"

#include <dirent.h>
#include <limits.h>
#include <unistd.h>

enum { MAX_SCRIPTS_READ = 500, MAX_CONFIG = 1 << 16 };

/* The folders of a prefix with what its programs load. Anything else in it may be the user's own work. */
#define LIBRARY_PARTS "lib lib32 lib64 libexec include"
#define PREFIX_PARTS "bin sbin share " LIBRARY_PARTS
/* Those of ~/.local, whose `share` has the data of all the user's programs. */
#define LOCAL_PARTS                                                                                          \
    LIBRARY_PARTS " share/aclocal* share/autoconf* share/automake* share/bison share/cmake* share/lua "      \
                  "share/pkgconfig"
/* A prefix that has one of these takes packages, so jobs write to it. */
#define INSTALLERS "bin/pip bin/pip3 bin/npm bin/gem"

/* A prefix that has more than the usual parts. */
static const struct layout {
    const char *marker; /* a path by which it is known */
    const char *parts;  /* those beside the usual ones, or NULL if all of it is the toolchain */
    wf_mount_kind kind;
} layouts[] = {
    {.marker = "pyvenv.cfg", .parts = "pyvenv.cfg", .kind = WF_LAYERED},
    {.marker = "conda-meta", .kind = WF_LAYERED},
    {.marker = "bin/cache/dart-sdk", .kind = WF_LAYERED},                                 /* Flutter */
    {.marker = "Cellar", .parts = "Cellar Homebrew Library etc opt", .kind = WF_LAYERED}, /* Homebrew */
    {.marker = "lib/rustlib", .parts = "etc", .kind = WF_READ_ONLY},
    {.marker = "lib/jvm.cfg", .kind = WF_READ_ONLY},        /* a JDK */
    {.marker = "jre/lib/rt.jar", .kind = WF_READ_ONLY},     /* a JDK up to 8 */
    {.marker = "bin/m2.conf", .kind = WF_READ_ONLY},        /* Maven */
    {.marker = "pkg/tool/*/compile", .kind = WF_READ_ONLY}, /* Go */
    {.marker = "nvvm", .kind = WF_READ_ONLY},               /* CUDA */
    {.marker = "easybuild/*.eb", .kind = WF_READ_ONLY},
};

static bool has(wf_arena *arena, const char *folder, const char *patterns)
{
    return wf_value_count(wf_matching_paths(arena, folder, patterns)) > 0;
}

static void show_parts(wf_user_files *files, wf_mount_kind kind, const char *prefix, const char *patterns)
{
    const wf_value *parts = wf_matching_paths(files->arena, prefix, patterns);
    WF_EACH(part, parts)
        wf_show_path(files, kind, wf_value_text(part->value));
}

/* Shows the Python that a virtualenv was made from. */
static void show_base_python(wf_user_files *files, const char *prefix)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_error ignored;
    if (wf_read_file(&text, wf_path_join(files->arena, prefix, "pyvenv.cfg"), MAX_CONFIG, &ignored) < 0)
        return;
    for (wf_span rest = wf_span_of(wf_buf_text(&text)), line, key; wf_split(&rest, '\n', &line);) {
        if (!wf_split(&line, '=', &key) || !wf_span_is(wf_trim(key), "home"))
            continue;
        wf_span folder = wf_trim(line);
        wf_show_programs(files, wf_strndup(files->arena, folder.ptr, folder.len));
    }
}

/* Shows what a compiler has for each of its targets beside `lib`, such as PREFIX/arm-none-eabi. */
static void show_compiler_targets(wf_user_files *files, const char *prefix)
{
    const wf_value *targets = wf_names_in(files->arena, wf_path_join(files->arena, prefix, "lib/gcc"));
    WF_EACH(target, targets)
        wf_show_path(files, WF_READ_ONLY, wf_path_join(files->arena, prefix, wf_value_text(target->value)));
}

/* Shows all of Spack's packages, since each loads libraries from the prefixes of others. */
static void show_spack_tree(wf_user_files *files, const char *prefix)
{
    if (!has(files->arena, prefix, ".spack"))
        return;
    for (const char *above = prefix; above[0] && above[1]; above = wf_path_parent(files->arena, above))
        if (has(files->arena, above, ".spack-db"))
            wf_show_path(files, WF_READ_ONLY, above);
}

static const struct layout *layout_of(wf_arena *arena, const char *prefix)
{
    for (size_t i = 0; i < WF_COUNT(layouts); i++)
        if (has(arena, prefix, layouts[i].marker))
            return &layouts[i];
    return NULL;
}

/* Shows a prefix. One that is not `on_path` only lends a program, so no job installs into it. */
static void show_prefix(wf_user_files *files, const char *prefix, bool on_path)
{
    wf_arena *arena = files->arena;
    if (wf_word_in(prefix, "/ /usr") || wf_streq(prefix, files->home))
        return;
    wf_note_credentials(files, prefix);
    if (files->home && wf_streq(prefix, wf_real_path(arena, wf_path_join(arena, files->home, ".local")))) {
        show_parts(files, WF_READ_ONLY, prefix, LOCAL_PARTS);
        return;
    }
    const struct layout *layout = layout_of(arena, prefix);
    wf_mount_kind kind = WF_READ_ONLY;
    if (on_path && ((layout && layout->kind == WF_LAYERED) || has(arena, prefix, INSTALLERS)))
        kind = WF_LAYERED;
    if (layout && layout->parts)
        show_parts(files, kind, prefix, layout->parts);
    if (!layout || layout->parts || !wf_show_path(files, kind, prefix))
        show_parts(files, kind, prefix, PREFIX_PARTS);
    const wf_value *environments = wf_matching_paths(arena, prefix, "envs/*"); /* conda's */
    WF_EACH(environment, environments)
        wf_note_credentials(files, wf_value_text(environment->value));
    show_base_python(files, prefix);
    show_compiler_targets(files, prefix);
    show_spack_tree(files, prefix);
}

static bool is_bin_folder(const char *folder)
{
    return wf_word_in(wf_path_name(folder), "bin sbin condabin");
}

static void show_folder(wf_user_files *files, const char *folder, bool on_path);

/* Shows a program that a link or a script's first line names, with what it needs. */
static void show_program(wf_user_files *files, const char *path)
{
    wf_arena *arena = files->arena;
    struct stat info;
    if (wf_find(files->programs, path)) /* many scripts name the same interpreter */
        return;
    wf_set(arena, files->programs, path, NULL);
    if (stat(path, &info) < 0 || !S_ISREG(info.st_mode) || !(info.st_mode & 0111))
        return;
    /* Python finds a virtualenv's packages from the link by which it is started. */
    if (!wf_is_shown(files, path) && is_bin_folder(wf_path_parent(arena, path)))
        show_folder(files, wf_path_parent(arena, path), false);
    const char *real = wf_show_path(files, WF_READ_ONLY, path);
    if (!real || wf_is_system_path(files, real))
        return;
    const char *folder = wf_path_parent(arena, real);
    const char *modules = strstr(real, "/node_modules/");
    if (modules)
        wf_show_path(files, WF_READ_ONLY,
                     wf_strndup(arena, real, (size_t)(modules - real) + strlen("/node_modules")));
    else if (is_bin_folder(folder))
        show_folder(files, folder, false);
    else if (!wf_is_private_path(arena, files, folder))
        show_parts(files, WF_READ_ONLY, folder, LIBRARY_PARTS);
}

/* Shows the interpreter that a script's first line names. */
static void show_interpreter(wf_user_files *files, int at, const char *name)
{
    char start[256] = "";
    WF_AUTO_FD int fd = openat(at, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || read(fd, start, sizeof start - 1) < 3 || !wf_starts_with(start, "#!"))
        return;
    const char *word = start + 2 + strspn(start + 2, " ");
    const char *path = wf_strndup(files->arena, word, strcspn(word, " \t\r\n"));
    if (*path == '/' && !wf_is_system_path(files, path))
        show_program(files, path);
}

static void show_link_target(wf_user_files *files, int at, const char *folder, const char *name)
{
    char content[PATH_MAX] = "";
    if (readlinkat(at, name, content, sizeof content - 1) <= 0 || !strchr(content, '/'))
        return;
    const char *target = wf_path_resolve(files->arena, folder, content);
    /* The links of a prefix to its own files are many, and need nothing more. */
    if (*content == '/' || !wf_is_shown(files, target))
        show_program(files, target);
}

/* Shows what the links in a folder lead to, and with `reads_scripts` the interpreters of its scripts. */
static void show_dependencies(wf_user_files *files, const char *folder, bool reads_scripts)
{
    DIR *listing = opendir(folder);
    if (!listing) {
        wf_note_resource_error(files->arena);
        return;
    }
    int scripts = 0;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        bool is_unknown = entry->d_type == DT_UNKNOWN;
        if (entry->d_type == DT_LNK || is_unknown)
            show_link_target(files, dirfd(listing), folder, entry->d_name);
        if ((entry->d_type == DT_REG || is_unknown) && reads_scripts && scripts++ < MAX_SCRIPTS_READ)
            show_interpreter(files, dirfd(listing), entry->d_name);
    }
    closedir(listing);
}

static void show_folder(wf_user_files *files, const char *folder, bool on_path)
{
    wf_arena *arena = files->arena;
    const char *real = NULL;
    if (wf_is_folder(folder))
        real = wf_show_path(files, WF_READ_ONLY, folder);
    const char *key = wf_format(arena, "%d%s", on_path, real ? real : "");
    if (!real || wf_find(files->visited, key) || arena->failed)
        return;
    wf_set_text(arena, files->visited, key, real);
    if (wf_word_in(real, "/usr/bin /usr/sbin /bin /sbin") || wf_path_within("/nix", real) ||
        wf_path_within("/gnu", real))
        return; /* a package manager's thousands of links stay in the system */
    const char *above = wf_path_parent(arena, real);
    if (wf_streq(wf_path_name(real), "shims") && has(arena, above, "versions installs")) {
        wf_show_version_manager(files, above);
        return;
    }
    if (is_bin_folder(real))
        show_prefix(files, above, on_path);
    if (!is_bin_folder(real) || wf_streq(above, files->home))
        wf_note_project_files(files, real);
    show_dependencies(files, real, on_path && !layout_of(arena, above));
}

void wf_show_programs(wf_user_files *files, const char *folder)
{
    show_folder(files, folder, false);
}

/* Tells whether a folder is on a drive that WSL has from Windows, whose programs cannot run in a sandbox. */
static bool is_on_windows_drive(const wf_user_files *files, const char *folder)
{
    const char *below = wf_path_within("/mnt", folder);
    return below && strcspn(below, "/") == 1 && wf_find(files->env, "WSL_DISTRO_NAME");
}

/* Lists the absolute folders in an inherited variable that has them with colons between. */
static const wf_value *folders_in(const wf_user_files *files, const char *variable)
{
    wf_value *folders = wf_array(files->arena);
    for (wf_span rest = wf_span_of(wf_text_at(files->inherited, variable)), entry;
         wf_split(&rest, ':', &entry);) {
        const wf_value *folder = wf_string_copy(files->arena, entry);
        if (*wf_value_text(folder) == '/' && !is_on_windows_drive(files, wf_value_text(folder)))
            wf_push(files->arena, folders, folder);
    }
    return folders;
}

void wf_find_toolchains(wf_user_files *files)
{
    static const char *const prefixes[] = {"JAVA_HOME", "GOROOT",      "CUDA_HOME",
                                           "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"};
    static const char *const searched[] = {"LD_LIBRARY_PATH", "LIBRARY_PATH",       "CPATH",
                                           "C_INCLUDE_PATH",  "CPLUS_INCLUDE_PATH", "PKG_CONFIG_PATH"};
    const wf_value *folders = folders_in(files, "PATH");
    WF_EACH(folder, folders)
        show_folder(files, wf_value_text(folder->value), true);
    for (size_t i = 0; i < WF_COUNT(prefixes); i++) {
        folders = folders_in(files, prefixes[i]);
        WF_EACH(folder, folders)
            show_folder(files, wf_path_join(files->arena, wf_value_text(folder->value), "bin"), true);
    }
    for (size_t i = 0; i < WF_COUNT(searched); i++) {
        folders = folders_in(files, searched[i]);
        WF_EACH(folder, folders)
            wf_show_path(files, WF_READ_ONLY, wf_value_text(folder->value));
    }
}
