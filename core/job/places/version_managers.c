/* Finds the user's version managers, and gives them what they would look for in the home. */
#include "job/places/user_files.h"

enum { MAX_CONFIG = 1 << 20 };

/* Where the managers keep their prefixes, from their roots. */
#define PREFIXES                                                                                             \
    "versions/* versions/node/* installs/*/* candidates/*/* node-versions/*/installation "                   \
    "tools/image/*/* rubies/* cpython-* pypy-*"

static const struct manager {
    const char *variable; /* that names its root */
    const char *roots; /* where that is otherwise: in the home, or after DATA/ or CONFIG/ in the XDG folder */
} managers[] = {
    {.variable = "RUSTUP_HOME", .roots = ".rustup"},
    {.variable = "PYENV_ROOT", .roots = ".pyenv"},
    {.variable = "UV_PYTHON_INSTALL_DIR", .roots = "DATA/uv/python"},
    {.variable = "NVM_DIR", .roots = ".nvm CONFIG/nvm"},
    {.variable = "FNM_DIR", .roots = "DATA/fnm .fnm"},
    {.variable = "VOLTA_HOME", .roots = ".volta"},
    {.variable = "NODENV_ROOT", .roots = ".nodenv"},
    {.variable = "MISE_DATA_DIR", .roots = "DATA/mise"},
    {.variable = "ASDF_DATA_DIR", .roots = ".asdf"},
    {.variable = "ASDF_DIR", .roots = ""},
    {.variable = "SDKMAN_DIR", .roots = ".sdkman"},
    {.variable = "JENV_ROOT", .roots = ".jenv"},
    {.variable = "RBENV_ROOT", .roots = ".rbenv"},
    {.variable = "rvm_path", .roots = ".rvm"},
    {.variable = "GOENV_ROOT", .roots = ".goenv"},
    {.variable = "OPAMROOT", .roots = ".opam"},
    {.variable = "ELAN_HOME", .roots = ".elan"},
};

/* Gives the folder that a variable of the user's names, or else `otherwise` in the home. "" without a home.
 */
static const char *folder_of(const wf_user_files *files, const char *variable, const char *otherwise)
{
    const char *folder = wf_text_at(files->env, variable);
    if (*folder == '/')
        return folder;
    if (!files->home)
        return "";
    return wf_path_join(files->arena, wf_text_at(files->env, "HOME"), otherwise);
}

static const char *default_root(const wf_user_files *files, const char *root)
{
    if (wf_path_within("DATA", root))
        return wf_path_join(files->arena, folder_of(files, "XDG_DATA_HOME", ".local/share"),
                            wf_path_within("DATA", root));
    if (wf_path_within("CONFIG", root))
        return wf_path_join(files->arena, folder_of(files, "XDG_CONFIG_HOME", ".config"),
                            wf_path_within("CONFIG", root));
    return folder_of(files, "", root);
}

/* Shows the prefix that a link in a manager's root leads to, as `rustup toolchain link` and `jenv add` make.
 */
static void show_linked_prefixes(wf_user_files *files, const char *root)
{
    const wf_value *prefixes =
        wf_matching_paths(files->arena, root, "versions/* toolchains/* candidates/*/*");
    WF_EACH(prefix, prefixes) {
        const char *path = wf_value_text(prefix->value);
        if (!wf_path_within(root, wf_real_path(files->arena, path)))
            wf_show_programs(files, wf_path_join(files->arena, path, "bin"));
    }
}

bool wf_show_version_manager(wf_user_files *files, const char *root)
{
    const char *real = NULL;
    if (wf_is_folder(root))
        real = wf_show_path(files, WF_LAYERED, root);
    if (!real || wf_find(files->visited, real))
        return real != NULL;
    wf_set_text(files->arena, files->visited, real, real);
    wf_note_credentials(files, real);
    const wf_value *prefixes = wf_matching_paths(files->arena, real, PREFIXES);
    WF_EACH(prefix, prefixes)
        wf_note_credentials(files, wf_value_text(prefix->value));
    show_linked_prefixes(files, real);
    return true;
}

static void find_manager(wf_user_files *files, const struct manager *manager)
{
    const char *root = wf_text_at(files->env, manager->variable);
    wf_span rest = wf_span_of(manager->roots);
    for (wf_span name; !wf_is_folder(root) && wf_split(&rest, ' ', &name) && name.len;)
        root = default_root(files, wf_strndup(files->arena, name.ptr, name.len));
    if (wf_show_version_manager(files, root))
        wf_set_text(files->arena, files->variables, manager->variable, root);
}

/* ghcup's variable names the folder above its root. */
static void find_ghcup(wf_user_files *files)
{
    const char *above = folder_of(files, "GHCUP_INSTALL_BASE_PREFIX", "");
    if (wf_show_version_manager(files, wf_path_join(files->arena, above, ".ghcup")))
        wf_set_text(files->arena, files->variables, "GHCUP_INSTALL_BASE_PREFIX", above);
}

static void suit_rustup(wf_user_files *files)
{
    wf_arena *arena = files->arena;
    /* An overlay cannot rename a folder of its lower layer, as updating a toolchain does. */
    wf_set_text(arena, files->variables, "RUSTUP_PERMIT_COPY_RENAME", "1");
    /* To update itself, rustup must be able to write beside its program, and be in the job's CARGO_HOME. */
    const char *folder = wf_path_join(arena, folder_of(files, "CARGO_HOME", ".cargo"), "bin");
    const char *program = wf_path_join(arena, folder, "rustup");
    if (wf_exists(program) && wf_show_path(files, WF_LAYERED, folder) &&
        wf_show_path(files, WF_READ_ONLY, program))
        wf_set_text(arena, files->home_links, ".cargo/bin/rustup", program);
}

/* Gives the job's home the lines of a file that choose default versions: all, or those under `heading`. A
 * line with a URL may hold a password. */
static void copy_versions(wf_user_files *files, const char *from, const char *to, const char *heading)
{
    WF_AUTO_BUF wf_buf text = {0};
    WF_AUTO_BUF wf_buf kept = {0};
    wf_error ignored;
    if (*from != '/' || wf_read_file(&text, from, MAX_CONFIG, &ignored) < 0)
        return;
    bool is_wanted = !heading;
    for (wf_span rest = wf_span_of(wf_buf_text(&text)), line; wf_split(&rest, '\n', &line);) {
        line = wf_trim(line);
        if (heading && line.len && *line.ptr == '[')
            is_wanted = wf_starts_with(line.ptr, heading);
        /* Options in braces may set variables. */
        bool is_plain = !memmem(line.ptr, line.len, "://", 3) && !memchr(line.ptr, '{', line.len);
        if (is_wanted && is_plain && line.len && *line.ptr != '#')
            wf_buf_printf(&kept, "%.*s\n", (int)line.len, line.ptr);
    }
    if (kept.len)
        wf_set_text(files->arena, files->home_files, to, wf_buf_keep(&kept, files->arena));
}

void wf_find_version_managers(wf_user_files *files)
{
    for (size_t i = 0; i < WF_COUNT(managers); i++)
        find_manager(files, &managers[i]);
    find_ghcup(files);
    if (wf_find(files->variables, "RUSTUP_HOME"))
        suit_rustup(files);
    bool has_mise = wf_find(files->variables, "MISE_DATA_DIR");
    if (has_mise)
        copy_versions(files, default_root(files, "CONFIG/mise/config.toml"), ".config/mise/config.toml",
                      "[tools]");
    if (has_mise || wf_find(files->variables, "ASDF_DATA_DIR"))
        copy_versions(files, default_root(files, ".tool-versions"), ".tool-versions", NULL);
}
