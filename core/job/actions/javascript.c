/* JavaScript actions. As on GitHub they run on the runner's node, not the image's: a copy of this machine's,
 * with its libraries, is in a folder that every job's container has. */
#include "base/digest.h"
#include "base/json.h"
#include "job/actions/internal.h"
#include "job/command_parts.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define INSIDE "/__e"
/* Debian's node reads some of its own modules from here. */
#define MODULES "/usr/share/nodejs/"

enum { MAX_MODULE = 32 << 20 };

static const char *store_of(wf_arena *arena, const wf_run_config *config)
{
    return wf_path_join(arena, config->store.cache, "node");
}

int wf_mount_nodejs(wf_mounts *mounts, const wf_run_config *config, wf_error *err)
{
    const char *store = store_of(mounts->arena, config);
    wf_mounts_add(mounts, WF_READ_ONLY, store, INSIDE);
    WF_TRY(wf_make_folders(store, 0755, err));
    chmod(store, 0755);
    return WF_OK;
}

static int ask(const char **out, wf_step_run *run, const char *const *argv, wf_error *err)
{
    const wf_value *env = run->job->config->machine_env;
    wf_command command = {argv, wf_variable_list(&run->arena, env), "/", wf_text_at(env, "PATH")};
    WF_AUTO_BUF wf_buf text = {0};
    WF_TRY(wf_arena_check(&run->arena, err));
    WF_TRY(wf_capture(&text, &command, run->stop, err));
    wf_span said = wf_trim(wf_span_of(wf_buf_text(&text)));
    *out = wf_strndup(&run->arena, said.ptr, said.len);
    return WF_OK;
}

static void find_modules(wf_arena *arena, wf_value *modules, const char *binary)
{
    WF_AUTO_FD int fd = open(binary, O_RDONLY | O_CLOEXEC);
    struct stat info;
    const char *bytes = fd < 0 || fstat(fd, &info) < 0
                            ? MAP_FAILED
                            : mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return;
    const char *end = bytes + info.st_size;
    for (const char *at = bytes; (at = memmem(at, (size_t)(end - at), MODULES, strlen(MODULES))); at++) {
        const char *path = wf_strndup(arena, at, strnlen(at, (size_t)WF_MIN(end - at, 200)));
        if (wf_ends_with(path, "js") && wf_exists(path) && !wf_is_folder(path))
            wf_push(arena, modules, wf_string(arena, path));
    }
    munmap((void *)bytes, (size_t)info.st_size);
}

static int put(wf_arena *arena, const char *folder, const char *name, const char *source, const char *text,
               wf_error *err)
{
    const char *path = wf_path_join(arena, folder, name);
    WF_TRY(source ? wf_copy_file(source, path, err) : wf_write_file(path, wf_span_of(text), err));
    return chmod(path, 0755) < 0 ? wf_fail_errno(err, "write %s", path) : WF_OK;
}

/* Fills `draft`, and writes there the command that runs it from `inside`, and the modules that it needs. */
static int copy_node(wf_step_run *run, const char *node, const char *draft, const char *inside, wf_error *err)
{
    wf_arena *arena = &run->arena;
    wf_value *about = wf_object(arena), *modules = wf_array(arena);
    const char *listing = "", *loader = NULL;
    if (ask(&listing, run, (const char *[]){"ldd", node, NULL}, err) ==
        WF_ESTOPPED) /* it fails on a static one */
        return WF_ESTOPPED;
    WF_TRY(put(arena, draft, "node.bin", node, NULL, err));
    find_modules(arena, modules, node);
    for (wf_span rest = wf_span_of(listing), line; wf_split(&rest, '\n', &line);) {
        const char *start = memchr(line.ptr, '/', line.len), *end = memmem(line.ptr, line.len, " (0x", 4);
        const char *library = start && end > start ? wf_strndup(arena, start, (size_t)(end - start)) : NULL;
        if (!library)
            continue;
        WF_TRY(put(arena, draft, wf_path_name(library), library, NULL, err));
        find_modules(arena, modules, library);
        loader = wf_starts_with(wf_path_name(library), "ld-") ? wf_path_name(library) : loader;
    }
    /* Under the loader, node would take that for itself when it starts another node. */
    const char *command = wf_format(
        arena, "%s%s/node.bin --require %s/start.js",
        loader ? wf_format(arena, "%s/%s --library-path %s ", inside, loader, inside) : "", inside, inside);
    WF_TRY(put(arena, draft, "node", NULL, wf_format(arena, "#!/bin/sh\nexec %s \"$@\"\n", command), err));
    WF_TRY(put(arena, draft, "start.js", NULL,
               "process.execPath = process.argv[0] = __dirname + '/node';\nprocess.execArgv.splice(0, 2);\n",
               err));
    wf_set_text(arena, about, "command", command);
    wf_set(arena, about, "modules", modules);
    return wf_json_save(wf_path_join(arena, draft, "about.json"), about, err);
}

static int find_copy(const wf_value **about, wf_step_run *run, wf_error *err)
{
    wf_arena *arena = &run->arena;
    const char *node;
    struct stat info;
    WF_TRY(ask(&node, run, (const char *[]){"node", "-p", "process.execPath", NULL}, err));
    if (stat(node, &info) < 0)
        return wf_fail_errno(err, "read %s", node);
    const char *name = wf_digest_name(
        arena, wf_format(arena, "%s %jd %jd", node, (intmax_t)info.st_size, (intmax_t)info.st_mtime));
    const char *folder = wf_path_join(arena, store_of(arena, run->job->config), name),
               *record = wf_path_join(arena, folder, "about.json");
    if (wf_exists(record))
        return wf_json_load(about, arena, record, err);
    char *draft = (char *)wf_format(arena, "%s.new-XXXXXX", folder);
    WF_TRY(wf_arena_check(arena, err));
    if (!mkdtemp(draft) || chmod(draft, 0755) < 0)
        return wf_fail_errno(err, "make %s", draft);
    int status = copy_node(run, node, draft, wf_path_join(arena, INSIDE, name), err);
    if (status == 0 && rename(draft, folder) < 0 && !wf_exists(record))
        status = wf_fail_errno(err, "make %s", folder);
    wf_discard_tree(draft);
    return status < 0 ? status : wf_json_load(about, arena, record, err);
}

static int bring_node(wf_step_run *run, wf_error *err)
{
    wf_step_sequence *sequence = run->sequence;
    const wf_value *about;
    int status = find_copy(&about, run, err);
    if (status < 0 && status != WF_ENOTFOUND)
        return status;
    WF_EACH(module, status == 0 ? wf_value_get(about, "modules") : NULL) {
        WF_AUTO_BUF wf_buf text = {0};
        struct stat info;
        const char *path = wf_value_text(module->value);
        if (wf_fs_stat(&sequence->job->place->fs, path, true, &info) == 0)
            continue;
        WF_TRY(wf_read_file(&text, path, MAX_MODULE, err));
        WF_TRY(wf_box_write(sequence->job->places.box, path, wf_buf_text(&text), err));
    }
    sequence->nodejs_command =
        status == 0 ? wf_strdup(&sequence->arena, wf_text_at(about, "command")) : "node";
    return WF_OK;
}

int wf_step_run_javascript(wf_step_run *run, const wf_action *action, wf_error *err)
{
    wf_arena *arena = &run->arena;
    wf_value *words = wf_array(arena);
    if (run->job->places.container && !run->sequence->nodejs_command)
        WF_TRY(bring_node(run, err));
    wf_split_arguments(arena, words, run->sequence->nodejs_command ? run->sequence->nodejs_command : "node",
                       NULL);
    wf_push(
        arena, words,
        wf_string(arena, wf_path_resolve(arena, action->folder, wf_value_text(action->entry[run->stage]))));
    if (wf_step_run_tool(run, wf_string_list(arena, words), true, err) < 0)
        return err->code == WF_ENOTFOUND ? wf_wrap(err, "%s is a JavaScript action", run->step->uses)
                                         : wf_error_code(err);
    return WF_OK;
}
