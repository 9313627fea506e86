/* wfrun init: a first workflow from stdlib/templates, and the stdlib's types for an editor. */
#include "cli/cli.h"

#include "base/embed.h"
#include "base/glob.h"
#include "cli/console/output.h"

#define TYPES "ci/.types" /* as in luarc.json */

EMBED(init_make, EMBED_FILE("stdlib/templates/make.lua"));
EMBED(init_cmake, EMBED_FILE("stdlib/templates/cmake.lua"));
EMBED(init_pytest, EMBED_FILE("stdlib/templates/pytest.lua"));
EMBED(init_coverage, EMBED_FILE("stdlib/templates/coverage.lua"));
EMBED(init_luarc, EMBED_FILE("stdlib/templates/luarc.json"));
EMBED(init_workflow_types, EMBED_FILE("stdlib/types/workflow.lua"));
EMBED(init_context_types, EMBED_FILE("stdlib/types/context.lua"));
EMBED(init_wfrun_module, EMBED_FILE("stdlib/wfrun/init.lua"));
EMBED(init_ccache_module, EMBED_FILE("stdlib/wfrun/ccache.lua"));
EMBED(init_coverage_module, EMBED_FILE("stdlib/wfrun/coverage.lua"));
EMBED(init_ctest_module, EMBED_FILE("stdlib/wfrun/ctest.lua"));
EMBED(init_json_module, EMBED_FILE("stdlib/wfrun/json.lua"));
EMBED(init_pytest_module, EMBED_FILE("stdlib/wfrun/pytest.lua"));
EMBED(init_recipe_module, EMBED_FILE("stdlib/wfrun/recipe.lua"));

/* A file to write. */
typedef struct new_file {
    const char *path; /* from the repository's root */
    const char *text; /* NULL if the project has no use for it */
    const char *note; /* for the user, once it is written; may be NULL */
} new_file;

/* Reads a file of the repository. Gives NULL unless it is a regular file that can be read. */
static const char *read_text(cli *c, const char *name)
{
    const char *path = wf_path_resolve(&c->arena, c->root, name);
    WF_AUTO_BUF wf_buf text = {0};
    struct stat info;
    wf_error ignored;
    if (stat(path, &info) < 0 || !S_ISREG(info.st_mode) || wf_read_file(&text, path, 64 << 20, &ignored) < 0)
        return NULL;
    return wf_format(&c->arena, "%s", wf_buf_text(&text));
}

static bool file_has(cli *c, const char *name, const char *part)
{
    const char *text = read_text(c, name);
    return text && strstr(text, part);
}

/* Gives the template with `added` put before `mark`, of which `dropped` bytes go. */
static const char *edited(cli *c, const char *template, const char *mark, size_t dropped, const char *added)
{
    const char *at = strstr(template, mark);
    if (!at)
        return template;
    return wf_format(&c->arena, "%.*s%s%s", (int)(at - template), template, added, at + dropped);
}

/* Comments out the step that starts with the text `step`, and notes the reason. */
static void leave_tests_out(cli *c, new_file *file, const char *step, const char *reason)
{
    file->text = edited(c, file->text, step, 0, "-- ");
    file->note = wf_format(&c->arena, "%s only builds, since %s. Its test step is there as a comment.",
                           file->path, reason);
}

/* Tells whether a Makefile has a rule for a target. It goes by the text, since even `make -n` runs some
 * commands. */
static bool has_rule(cli *c, const char *makefile, const char *target)
{
    for (wf_span rest = wf_span_of(makefile), line; wf_split(&rest, '\n', &line);) {
        size_t length = strcspn(line.ptr, ":=#\n");
        const char *after = line.ptr + length;
        if (!line.len || *line.ptr == '\t' || *after != ':')
            continue;
        bool is_assignment = after[strcspn(after, "=;#\n")] == '=';
        if (!is_assignment && wf_word_in(target, wf_strndup(&c->arena, line.ptr, length)))
            return true;
    }
    return false;
}

static new_file for_make(cli *c)
{
    static const char *const names[] = {"GNUmakefile", "makefile", "Makefile"};
    const char *makefile = NULL;
    for (size_t i = 0; i < WF_COUNT(names) && !makefile; i++)
        makefile = read_text(c, names[i]);
    new_file file = {.path = "ci/make.lua", .text = makefile ? init_make : NULL};
    if (!makefile || has_rule(c, makefile, "test"))
        return file;
    if (has_rule(c, makefile, "check"))
        file.text = edited(c, file.text, "make test", strlen("make test"), "make check");
    else
        leave_tests_out(c, &file, "wf.step({ name = \"Test\"", "the Makefile has no rule for test or check");
    return file;
}

static bool enables_ctest(cli *c, const char *lists)
{
    for (wf_span rest = wf_span_of(lists), line; wf_split(&rest, '\n', &line);) {
        const char *code = wf_strndup(&c->arena, line.ptr, strcspn(line.ptr, "#\n"));
        if (strcasestr(code, "enable_testing") || (strcasestr(code, "include") && strstr(code, "CTest")))
            return true;
    }
    return false;
}

static new_file for_cmake(cli *c)
{
    const char *lists = read_text(c, "CMakeLists.txt");
    new_file file = {.path = "ci/cmake.lua", .text = lists ? init_cmake : NULL};
    if (lists && !enables_ctest(c, lists))
        leave_tests_out(c, &file, "require(\"wfrun.ctest\")",
                        "CMakeLists.txt has neither enable_testing() nor include(CTest)");
    return file;
}

typedef struct file_search {
    cli *c;
    const char *part;
    bool found;
} file_search;

static int look_for_part(const wf_glob_hit *hit, void *user, wf_error *err)
{
    (void)err;
    file_search *search = user;
    if (!search->found)
        search->found = file_has(search->c, hit->path, search->part);
    return WF_OK;
}

/* Tells whether a file that matches the globs, one on each line, holds the text `part`. */
static bool any_file_has(cli *c, const char *patterns, const char *part)
{
    file_search search = {.c = c, .part = part};
    wf_glob glob = {.fs = &wf_host_fs, .base = c->root, .skip_hidden = true};
    wf_error err;
    if (wf_glob_compile(&glob, &c->arena, patterns, &err) < 0 ||
        wf_glob_walk(&glob, look_for_part, &search, &err) < 0)
        out_notice("while looking at the project's files: %s", err.message);
    return search.found;
}

static bool uses_pytest(cli *c)
{
    static const struct {
        const char *file, *text;
    } settings[] = {{"pytest.ini", ""},
                    {"conftest.py", ""},
                    {"pyproject.toml", "[tool.pytest"},
                    {"tox.ini", "[pytest]"},
                    {"setup.cfg", "[tool:pytest]"}};
    static const char *const folders[] = {".", "*", "test/**", "tests/**", "*/tests/**", "src/**"};
    bool found = false;
    for (size_t i = 0; i < WF_COUNT(settings) && !found; i++)
        found = file_has(c, settings[i].file, settings[i].text);
    for (size_t i = 0; i < WF_COUNT(folders) && !found; i++)
        found = any_file_has(c, wf_format(&c->arena, "%s/test_*.py\n%s/*_test.py", folders[i], folders[i]),
                             "def test");
    return found;
}

static bool has_src_layout(cli *c)
{
    return wf_is_folder(wf_path_join(&c->arena, c->root, "src")) && !read_text(c, "src/__init__.py");
}

static const char *with_python_path(cli *c, const char *template)
{
    if (!has_src_layout(c))
        return template;
    return edited(c, template, "${{ github.workspace }}", 0, "${{ github.workspace }}/src:");
}

static new_file for_pytest(cli *c)
{
    return (new_file){.path = "ci/pytest.lua",
                      .text = uses_pytest(c) ? with_python_path(c, init_pytest) : NULL};
}

/* A source on pytest's command line would replace those of the project's settings, or add to them. */
static bool chooses_measured_python(cli *c)
{
    static const char *const files[] = {".coveragerc", "pyproject.toml", "setup.cfg", "tox.ini",
                                        "pytest.ini"};
    for (size_t i = 0; i < WF_COUNT(files); i++) {
        const char *text = read_text(c, files[i]);
        bool in_run = false, in_pytest = false;
        for (wf_span rest = wf_span_of(text ? text : ""), line; wf_split(&rest, '\n', &line);) {
            const char *copy = wf_strndup(&c->arena, line.ptr, line.len);
            if (*copy == '[') {
                in_run =
                    strstr(copy, "coverage.run]") || strstr(copy, "coverage:run]") || strstr(copy, "[run]");
                in_pytest = strstr(copy, "pytest");
            }
            if (in_run && (wf_starts_with(copy, "source") || wf_starts_with(copy, "include")))
                return true;
            if (in_pytest && (strstr(copy, "--cov=") || strstr(copy, "--cov ")))
                return true;
        }
    }
    return false;
}

/* Takes a job's paragraph out of the coverage template, and its name out of `needs`. */
static const char *without_job(cli *c, const char *text, const char *job)
{
    const char *start = wf_format(&c->arena, "local %s = ", job);
    const char *paragraph = strstr(text, start);
    text = edited(c, text, start, (size_t)(strstr(paragraph, "\n\n") + 2 - paragraph), "");
    const char *need = wf_format(&c->arena, " %s,", job);
    return edited(c, text, need, strlen(need), "");
}

/* Has a job for each of the other workflows that has tests to measure. */
static new_file for_coverage(cli *c, const new_file *build, const new_file *pytest)
{
    /* Beside pytest, a Makefile may only be a list of commands, and a build may have no tests of its own. */
    const char *sources = "**/*.c\n**/*.cc\n**/*.cpp\n**/*.cxx\n!**/site-packages/**\n!**/node_modules/**";
    bool builds = build->text && (!pytest->text || (!build->note && any_file_has(c, sources, "")));
    bool is_cmake = strcmp(build->path, "ci/cmake.lua") == 0;
    new_file file = {.path = "ci/coverage.lua", .text = with_python_path(c, init_coverage)};
    if (!builds || !is_cmake)
        file.text = without_job(c, file.text, "cmake");
    if (!builds || is_cmake)
        file.text = without_job(c, file.text, "make");
    if (!pytest->text)
        file.text = edited(c, without_job(c, file.text, "pytest"), ", pytest }", strlen(", pytest"), "");

    if (builds && strstr(build->text, "make check"))
        file.text = edited(c, file.text, "make test", strlen("make test"), "make check");
    if (builds && build->note) {
        file.text = edited(c, file.text, is_cmake ? "require(\"wfrun.ctest\")" : "\"make test\"", 0, "-- ");
        file.note = "It fails until you give it a step that runs the tests.";
    }
    if (pytest->text && chooses_measured_python(c))
        file.text = edited(c, file.text, "--cov=.", strlen("--cov=."), "--cov");
    return file;
}

/* Gives a Lua module without its code: the annotations that stand alone, and its members with theirs. */
static const char *declarations(cli *c, const char *name, const char *source)
{
    WF_AUTO_BUF wf_buf out = {0};
    wf_buf_printf(&out, "---@meta %s\nlocal M = {}\n\n", name);
    const char *block = source; /* where the annotations above this line start */
    for (wf_span rest = wf_span_of(source), line; wf_split(&rest, '\n', &line);) {
        if (wf_starts_with(line.ptr, "---"))
            continue;
        int above = (int)(line.ptr - block);
        if (wf_starts_with(line.ptr, "function M."))
            wf_buf_printf(&out, "%.*s end\n\n", above + (int)line.len, block);
        else if (wf_starts_with(line.ptr, "M."))
            wf_buf_printf(&out, "%.*s = nil\n\n", above + (int)strcspn(line.ptr, " \n"), block);
        else if (above && !line.len)
            wf_buf_printf(&out, "%.*s\n", above, block);
        block = rest.ptr;
    }
    return wf_format(&c->arena, "%sreturn M\n", wf_buf_text(&out));
}

/* Writes a file, unless something has that name, be it a dangling link. *written says which. */
static int create(bool *written, cli *c, const new_file *file, wf_error *err)
{
    const char *path = wf_path_join(&c->arena, c->root, file->path);
    WF_TRY(wf_make_folders(wf_path_parent(&c->arena, path), 0777, err));
    int status = wf_create_file(path, wf_span_of(file->text), err);
    *written = status >= 0;
    return status == WF_EEXISTS ? WF_OK : status;
}

static const char *relative_to_cwd(cli *c, const char *path)
{
    return wf_path_relative(&c->arena, c->cwd, wf_path_join(&c->arena, c->root, path));
}

static int create_all(cli *c, const new_file *files, size_t count, wf_error *err)
{
    for (const new_file *file = files; file < files + count; file++) {
        if (!file->text)
            continue;
        bool written = false;
        WF_TRY(create(&written, c, file, err));
        if (!written) {
            out_printf("Kept  %s, which already exists\n", relative_to_cwd(c, file->path));
            continue;
        }
        out_printf("Wrote %s\n", relative_to_cwd(c, file->path));
        if (file->note)
            out_printf("      %s\n", file->note);
    }
    return WF_OK;
}

static int set_up_editor(cli *c, wf_error *err)
{
    /* The language server would read a new .luarc.json in place of a .luarc.jsonc. */
    const char *settings = ".luarc.json";
    if (read_text(c, ".luarc.jsonc") && !read_text(c, ".luarc.json"))
        settings = ".luarc.jsonc";
    const new_file files[] = {
        {TYPES "/workflow.lua", init_workflow_types},
        {TYPES "/context.lua", init_context_types},
        {TYPES "/wfrun/init.lua", declarations(c, "wfrun", init_wfrun_module)},
        {TYPES "/wfrun/ccache.lua", declarations(c, "wfrun.ccache", init_ccache_module)},
        {TYPES "/wfrun/coverage.lua", declarations(c, "wfrun.coverage", init_coverage_module)},
        {TYPES "/wfrun/ctest.lua", declarations(c, "wfrun.ctest", init_ctest_module)},
        {TYPES "/wfrun/json.lua", declarations(c, "wfrun.json", init_json_module)},
        {TYPES "/wfrun/pytest.lua", declarations(c, "wfrun.pytest", init_pytest_module)},
        {TYPES "/wfrun/recipe.lua", declarations(c, "wfrun.recipe", init_recipe_module)},
        {settings, init_luarc},
    };
    WF_TRY(create_all(c, files, WF_COUNT(files), err));
    if (!file_has(c, settings, TYPES))
        out_printf("      For the types, add \"" TYPES "\" to its \"workspace.library\".\n");
    return WF_OK;
}

int cli_init(cli *c)
{
    /* A Makefile beside CMakeLists.txt is CMake's output, or a wrapper around it. */
    new_file build = for_cmake(c);
    if (!build.text)
        build = for_make(c);
    new_file pytest = for_pytest(c);
    if (!build.text && !pytest.text)
        return out_fail(EXIT_UNUSABLE,
                        "found no Makefile, CMakeLists.txt or pytest tests in %s, so nothing was written",
                        c->root);
    const new_file workflows[] = {build, pytest, for_coverage(c, &build, &pytest)};
    wf_error err;
    if (create_all(c, workflows, WF_COUNT(workflows), &err) < 0 || set_up_editor(c, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    out_printf("\nTo run it:\n");
    for (size_t i = 0; i < WF_COUNT(workflows); i++)
        if (workflows[i].text)
            out_printf("  wfrun %s\n", relative_to_cwd(c, workflows[i].path));
    return 0;
}
