/* JavaScript actions. As on GitHub they run on the runner's Node.js, not the image's: a copy of this
 * machine's, with its libraries, is in a folder that every job's container has. */
#include "base/digest.h"
#include "base/json.h"
#include "job/actions/internal.h"
#include "job/command_parts.h"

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
static int find_copy(const wf_value **about, wf_step_run *run, wf_error *err)
{
    wf_arena *arena = &run->arena;
    const char *nodejs;
    struct stat info;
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

/* Gets the job's container ready for JavaScript actions. If this machine has no Node.js, the
 * image's must do. */
static int provide_nodejs(wf_step_run *run, wf_error *err)
{
    wf_step_sequence *sequence = run->sequence;
    const wf_value *about;
    int status = find_copy(&about, run, err);
    if (status == WF_ENOTFOUND) {
        sequence->nodejs_command = "node";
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
    sequence->nodejs_command = wf_strdup(&sequence->arena, wf_text_at(about, "command"));
    return WF_OK;
}

int wf_step_run_javascript(wf_step_run *run, const wf_action *action, wf_error *err)
{
    wf_arena *arena = &run->arena;
    if (run->job->places.container && !run->sequence->nodejs_command)
        WF_TRY(provide_nodejs(run, err));
    const char *nodejs = run->sequence->nodejs_command ? run->sequence->nodejs_command : "node";
    const char *script = wf_path_resolve(arena, action->folder, wf_value_text(action->entry[run->stage]));
    wf_value *words = wf_array(arena);
    wf_split_arguments(arena, words, nodejs, NULL);
    wf_push(arena, words, wf_string(arena, script));
    if (wf_step_run_tool(run, wf_string_list(arena, words), true, err) >= 0)
        return WF_OK;
    if (err->code == WF_ENOTFOUND)
        return wf_wrap(err, "%s is a JavaScript action", run->step->uses);
    return wf_error_code(err);
}
