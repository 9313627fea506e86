/* JavaScript actions. They run on the Node.js that they name if there is one, and else on the PATH's. As on
 * GitHub that is the runner's, not the image's: a copy of this machine's, with its libraries, is in a folder
 * that every job's container has. */
#include "base/digest.h"
#include "base/json.h"
#include "job/actions/internal.h"
#include "job/command_parts.h"
#include "job/context_parts.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Where a container has the copies. */
#define MOUNT_POINT "/__e"
/* Debian's Node.js reads some of its own modules from here. */
#define MODULES "/usr/share/nodejs/"

enum { MAX_MODULE = 32 << 20 };

static const char *copies_folder(wf_arena *arena, const wf_run_config *config)
{
    return wf_path_join(arena, config->store.cache, "node");
}

int wf_mount_nodejs(wf_mounts *mounts, const wf_run_config *config, wf_error *err)
{
    const char *copies = copies_folder(mounts->arena, config);
    wf_mounts_add(mounts, WF_READ_ONLY, copies, MOUNT_POINT);
    WF_TRY(wf_make_folders(copies, 0755, err));
    chmod(copies, 0755);
    return WF_OK;
}

/* Runs a command on this machine, outside the job's place, and gives its trimmed stdout. */
static int capture_on_host(const char **out, wf_step_run *run, const char *const *argv, wf_error *err)
{
    const wf_value *env = run->job->config->machine_env;
    wf_command command = {.argv = argv,
                          .env = wf_variable_list(&run->arena, env),
                          .cwd = "/",
                          .search_path = wf_text_at(env, "PATH")};
    WF_AUTO_BUF wf_buf text = {0};
    WF_TRY(wf_arena_check(&run->arena, err));
    WF_TRY(wf_capture(&text, &command, run->stop, err));
    wf_span output = wf_trim(wf_span_of(wf_buf_text(&text)));
    *out = wf_strndup(&run->arena, output.ptr, output.len);
    return WF_OK;
}

/* Adds to `modules` the files under MODULES whose paths a program or library has in it. */
static void find_modules(wf_arena *arena, wf_value *modules, const char *binary)
{
    WF_AUTO_FD int fd = open(binary, O_RDONLY | O_CLOEXEC);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return;
    size_t size = (size_t)info.st_size;
    const char *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return;
    const char *at = memmem(bytes, size, MODULES, strlen(MODULES));
    while (at) {
        size_t left = size - (size_t)(at - bytes);
        const char *path = wf_strndup(arena, at, strnlen(at, WF_MIN(left, 200)));
        if (wf_ends_with(path, "js") && wf_exists(path) && !wf_is_folder(path))
            wf_push(arena, modules, wf_string(arena, path));
        at = memmem(at + 1, left - 1, MODULES, strlen(MODULES));
    }
    munmap((void *)bytes, size);
}

static int make_executable(const char *path, wf_error *err)
{
    if (chmod(path, 0755) < 0)
        return wf_fail_errno(err, "write %s", path);
    return WF_OK;
}

static int copy_executable(const char *source, const char *path, wf_error *err)
{
    WF_TRY(wf_copy_file(source, path, err));
    return make_executable(path, err);
}

static int write_executable(const char *path, const char *text, wf_error *err)
{
    WF_TRY(wf_write_file(path, wf_span_of(text), err));
    return make_executable(path, err);
}

/* Gives the path in a line of ldd's, such as "libc.so.6 => /lib/libc.so.6 (0x7f00)"; NULL if it has none. */
static const char *library_in(wf_arena *arena, wf_span line)
{
    const char *start = memchr(line.ptr, '/', line.len);
    const char *end = memmem(line.ptr, line.len, " (0x", 4);
    if (!start || !end || end <= start)
        return NULL;
    return wf_strndup(arena, start, (size_t)(end - start));
}

/* Copies Node.js and its libraries into `draft`. Writes about.json there, with the command that runs the copy
 * once the folder is at `inside`, and the modules that it needs. */
static int copy_nodejs(wf_step_run *run, const char *nodejs, const char *draft, const char *inside,
                       wf_error *err)
{
    wf_arena *arena = &run->arena;
    const char *listing = ""; /* which it stays for a static program, on which ldd fails */
    if (capture_on_host(&listing, run, (const char *[]){"ldd", nodejs, NULL}, err) == WF_ESTOPPED)
        return WF_ESTOPPED;
    WF_TRY(copy_executable(nodejs, wf_path_join(arena, draft, "node.bin"), err));
    wf_value *modules = wf_array(arena);
    find_modules(arena, modules, nodejs);
    const char *loader = "";
    wf_span rest = wf_span_of(listing);
    wf_span line;
    while (wf_split(&rest, '\n', &line)) {
        const char *library = library_in(arena, line);
        if (!library)
            continue;
        const char *name = wf_path_name(library);
        WF_TRY(copy_executable(library, wf_path_join(arena, draft, name), err));
        find_modules(arena, modules, library);
        if (wf_starts_with(name, "ld-"))
            loader = wf_format(arena, "%s/%s --library-path %s ", inside, name, inside);
    }
    /* Without start.js, Node.js would take the loader for itself when it starts another Node.js. */
    const char *command = wf_format(arena, "%s%s/node.bin --require %s/start.js", loader, inside, inside);
    WF_TRY(write_executable(wf_path_join(arena, draft, "node"),
                            wf_format(arena, "#!/bin/sh\nexec %s \"$@\"\n", command), err));
    WF_TRY(write_executable(
        wf_path_join(arena, draft, "start.js"),
        "process.execPath = process.argv[0] = __dirname + '/node';\nprocess.execArgv.splice(0, 2);\n", err));
    wf_value *about = wf_object(arena);
    wf_set_text(arena, about, "command", command);
    wf_set(arena, about, "modules", modules);
    return wf_json_save(wf_path_join(arena, draft, "about.json"), about, err);
}

/* Gives the about.json of the copy of this machine's Node.js, and makes the copy first if there is none. */
static int find_copy(const wf_value **about, wf_step_run *run, unsigned major, wf_error *err)
{
    wf_arena *arena = &run->arena;
    const char *nodejs = wf_node_on_machine(arena, &wf_host_fs, run->job->config->net.env, major);
    struct stat info;
    if (!nodejs)
        WF_TRY(capture_on_host(&nodejs, run, (const char *[]){"node", "-p", "process.execPath", NULL}, err));
    if (stat(nodejs, &info) < 0)
        return wf_fail_errno(err, "read %s", nodejs);
    const char *name = wf_digest_name(
        arena, wf_format(arena, "%s %jd %jd", nodejs, (intmax_t)info.st_size, (intmax_t)info.st_mtime));
    const char *folder = wf_path_join(arena, copies_folder(arena, run->job->config), name);
    const char *record = wf_path_join(arena, folder, "about.json");
    if (wf_exists(record))
        return wf_json_load(about, arena, record, err);
    char *draft = (char *)wf_format(arena, "%s.new-XXXXXX", folder);
    WF_TRY(wf_arena_check(arena, err));
    if (!mkdtemp(draft) || chmod(draft, 0755) < 0)
        return wf_fail_errno(err, "make %s", draft);
    int status = copy_nodejs(run, nodejs, draft, wf_path_join(arena, MOUNT_POINT, name), err);
    if (status == 0 && rename(draft, folder) < 0 && !wf_exists(record))
        status = wf_fail_errno(err, "make %s", folder);
    wf_discard_tree(draft);
    WF_TRY(status);
    return wf_json_load(about, arena, record, err);
}

/* Says whether a program of the tool cache starts in the job's image, which may have another C library. */
static bool starts_in_job(wf_step_run *run, const char *nodejs)
{
    const char *argv[] = {"/bin/sh", "-c", "\"$0\" --version >/dev/null 2>&1", nodejs, NULL};
    wf_exec_context exec_context = wf_step_exec_context(run, &run->arena);
    wf_child ended;
    wf_error failure;
    return wf_exec_run(&ended, &exec_context, argv, -1, NULL, &failure) == 0 && ended.code == 0;
}

static const char *cached_nodejs(wf_step_run *run, unsigned major)
{
    return wf_node_in_tool_cache(&run->arena, &run->job->place->fs,
                                 wf_value_get(wf_step_contexts(run), "runner"), major);
}

/* Gets the job's container ready for JavaScript actions of one major version, and gives their command. If
 * this machine has no Node.js, the image's must do. */
static int provide_nodejs(const char **command, wf_step_run *run, unsigned major, wf_error *err)
{
    wf_step_sequence *sequence = run->sequence;
    *command = cached_nodejs(run, major);
    if (*command && starts_in_job(run, *command))
        return WF_OK;
    const wf_value *about;
    int status = find_copy(&about, run, major, err);
    if (status == WF_ENOTFOUND) {
        *command = "node";
        return WF_OK;
    }
    WF_TRY(status);
    WF_EACH(module, wf_value_get(about, "modules")) {
        WF_AUTO_BUF wf_buf text = {0};
        struct stat info;
        const char *path = wf_value_text(module->value);
        if (wf_fs_stat(&sequence->job->place->fs, path, true, &info) == 0)
            continue;
        WF_TRY(wf_read_file(&text, path, MAX_MODULE, err));
        WF_TRY(wf_box_write(sequence->job->places.box, path, wf_buf_text(&text), err));
    }
    *command = wf_text_at(about, "command");
    return WF_OK;
}

/* Adds the words that start Node.js for an action to `words`. */
static int add_nodejs(wf_value *words, wf_step_run *run, const wf_action *action, wf_error *err)
{
    wf_arena *arena = &run->arena;
    wf_step_sequence *sequence = run->sequence;
    const char *using = wf_text_at(action->runs, "using");
    unsigned major = (unsigned)strtoul(using + strlen("node"), NULL, 10);
    if (!run->job->places.container) {
        const char *nodejs = cached_nodejs(run, major);
        if (!nodejs)
            nodejs = wf_node_on_machine(arena, &run->job->place->fs, run->job->config->net.env, major);
        wf_push(arena, words, wf_string(arena, nodejs ? nodejs : "node"));
        return WF_OK;
    }
    if (!sequence->nodejs_commands)
        sequence->nodejs_commands = wf_object(&sequence->arena);
    const char *command = wf_get_text(sequence->nodejs_commands, using);
    if (!command) {
        WF_TRY(provide_nodejs(&command, run, major, err));
        wf_set_text(&sequence->arena, sequence->nodejs_commands, using, wf_strdup(&sequence->arena, command));
    }
    wf_split_arguments(arena, words, command, NULL);
    return WF_OK;
}

int wf_step_run_javascript(wf_step_run *run, const wf_action *action, wf_error *err)
{
    wf_arena *arena = &run->arena;
    const char *script = wf_path_resolve(arena, action->folder, wf_value_text(action->entry[run->stage]));
    wf_value *words = wf_array(arena);
    WF_TRY(add_nodejs(words, run, action, err));
    wf_push(arena, words, wf_string(arena, script));
    if (wf_step_run_tool(run, wf_string_list(arena, words), true, err) >= 0)
        return WF_OK;
    if (err->code == WF_ENOTFOUND)
        return wf_wrap(err, "%s is a JavaScript action", run->step->uses);
    return wf_error_code(err);
}
