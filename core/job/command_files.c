/* GITHUB_ENV, GITHUB_OUTPUT and the other files through which a step talks to the runner. */
#include "base/json.h"
#include "job/command_parts.h"
#include "process/subids.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { MAX_FILE = 16 << 20 };

/* For each wf_command_file: its key in the `github` context, and its variable. */
static const struct {
    const char *key, *variable;
} kinds[WF_FILE_COUNT] = {{"path", "GITHUB_PATH"},
                          {"env", "GITHUB_ENV"},
                          {"output", "GITHUB_OUTPUT"},
                          {"state", "GITHUB_STATE"},
                          {"step_summary", "GITHUB_STEP_SUMMARY"},
                          {"artifacts", "GITHUB_ARTIFACTS"},
                          {"artifacts_list", "GITHUB_ARTIFACTS_LIST"}};

int wf_job_make_commands_folder(const wf_job_run *job, wf_error *err)
{
    WF_AUTO_BUF wf_buf payload = {0};
    wf_json_write(&payload, wf_dig(job->contexts, "github.event"), WF_JSON_INDENT);
    WF_TRY(wf_buf_check(&payload, err));
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_fs *fs = job->place ? &job->place->fs : &wf_host_fs;
    const char *path = job->place ? job->commands : wf_job_host_path(&arena, job, job->commands);
    WF_AUTO_FD int folder = wf_fs_open_folder(fs, path);
    if (folder < 0)
        return wf_fail_errno(err, "make the folder %s", path);
    const char *event = wf_path_join(&arena, path, "event.json");
    WF_TRY(wf_arena_check(&arena, err));
    return wf_fs_write(fs, event, (wf_span){payload.ptr, payload.len}, err);
}

int wf_job_remove_commands_folder(const wf_job_run *job, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *path = wf_job_host_path(&arena, job, job->commands);
    const char *above = wf_path_parent(&arena, path);
    bool is_behind_link = !job->config->commands && !wf_streq(wf_resolve_links(&arena, above), above);
    WF_TRY(wf_arena_check(&arena, err));
    if (is_behind_link)
        return WF_OK;
    return wf_remove_owned(path, err);
}

int wf_job_write_file(const wf_job_run *job, const char *path, wf_span content, wf_error *err)
{
    int status = wf_fs_write(&job->place->fs, path, content, err);
    if (status != WF_ENOTFOUND)
        return status;
    wf_place_reclaim(job->place);
    WF_TRY(wf_job_make_commands_folder(job, err)); /* a step removed it */
    return wf_fs_write(&job->place->fs, path, content, err);
}

static const char *file_path(wf_step_run *run, int kind, int step)
{
    return wf_format(&run->arena, "%s/%s_%d", run->job->commands, kinds[kind].key, step);
}

void wf_step_name_files(wf_step_run *run, wf_value *github)
{
    for (int kind = 0; kind < WF_FILE_COUNT; kind++) {
        run->files[kind] = file_path(run, kind, run->number);
        wf_set_text(&run->arena, github, kinds[kind].key, run->files[kind]);
    }
}

static int open_commands_folder(const wf_job_run *job)
{
    return wf_fs_open(&job->place->fs, job->commands, O_PATH | O_DIRECTORY);
}

/* Whether a file of the commands folder holds just this text. */
static bool holds(int folder, const char *name, const char *text)
{
    WF_AUTO_BUF wf_buf content = {0};
    WF_AUTO_FD int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && wf_read_all(&content, fd, strlen(text)) == 0 && wf_streq(wf_buf_text(&content), text);
}

/* Every step has names of its own, but renaming a file that stayed as it was is cheaper than making one. */
int wf_step_make_files(wf_step_run *run, wf_error *err)
{
    WF_AUTO_FD int folder = open_commands_folder(run->job);
    for (int kind = 0; kind < WF_FILE_COUNT; kind++) {
        const char *name = wf_path_name(run->files[kind]);
        const char *content = "";
        if (kind == WF_FILE_ARTIFACTS_LIST)
            content = wf_subjects_json(&run->arena, &run->job->subjects);
        int spare = run->sequence->spare_files[kind];
        run->sequence->spare_files[kind] = 0;
        if (spare && renameat(folder, wf_path_name(file_path(run, kind, spare)), folder, name) == 0) {
            if (!*content || holds(folder, name, content))
                continue;
            unlinkat(folder, name, 0);
        }
        WF_TRY(wf_job_write_file(run->job, run->files[kind], wf_span_of(content), err));
    }
    return WF_OK;
}

/* Takes lines from `rest` up to the delimiter's, and gives those before it. False if there is
 * no such line. */
static bool read_block(wf_span *value, wf_span *rest, wf_span delimiter)
{
    *value = (wf_span){rest->ptr, 0};
    wf_span line;
    while (wf_split(rest, '\n', &line)) {
        if (wf_span_equal(line, delimiter))
            return true;
        value->len = (size_t)(line.ptr - value->ptr) + line.len;
    }
    return false;
}

/* Reads the pair that starts on `line`. The value of a block is taken from `rest`. */
static int read_pair(wf_span *name, wf_span *value, wf_span line, wf_span *rest, wf_error *err)
{
    const char *end = line.ptr + line.len;
    const char *equals = memchr(line.ptr, '=', line.len);
    const char *arrows = memmem(line.ptr, line.len, "<<", 2);
    bool is_block = arrows && (!equals || arrows < equals);
    const char *sign = is_block ? arrows : equals;
    int shown = (int)WF_MIN(line.len, sizeof err->message);
    if (!sign || sign == line.ptr || (is_block && arrows + 2 == end))
        return wf_fail(err, WF_EINVAL, "this line is neither NAME=VALUE nor NAME<<DELIMITER: %.*s", shown,
                       line.ptr);
    *name = (wf_span){line.ptr, (size_t)(sign - line.ptr)};
    if (!is_block) {
        *value = (wf_span){equals + 1, (size_t)(end - equals - 1)};
        return WF_OK;
    }
    wf_span delimiter = {arrows + 2, (size_t)(end - arrows - 2)};
    if (!read_block(value, rest, delimiter))
        return wf_fail(err, WF_EINVAL, "this block is not closed by its delimiter on a line of its own: %.*s",
                       shown, line.ptr);
    return WF_OK;
}

int wf_parse_command_file(wf_span text, wf_pair_handler on_pair, void *user, wf_error *err)
{
    wf_span line;
    while (wf_split(&text, '\n', &line)) {
        if (!line.len)
            continue;
        wf_span name, value;
        WF_TRY(read_pair(&name, &value, line, &text, err));
        WF_AUTO_BUF wf_buf name_text = {0};
        wf_buf_add(&name_text, name.ptr, name.len);
        WF_TRY(wf_buf_check(&name_text, err));
        on_pair(user, name_text.ptr, value);
    }
    return WF_OK;
}

/* The step and the kind of command file that some pairs come from. */
typedef struct pair_source {
    wf_step_run *run;
    int kind;
} pair_source;

static void apply_pair(void *user, const char *name, wf_span value)
{
    const pair_source *source = user;
    if (source->kind == WF_FILE_ENV)
        wf_step_set_env(source->run, name, value);
    else if (source->kind == WF_FILE_OUTPUT)
        wf_step_set_output(source->run, name, value);
    else
        wf_step_save_state(source->run, name, value);
}

static void add_paths(wf_step_run *run, wf_span text)
{
    wf_span line;
    while (wf_split(&text, '\n', &line)) {
        if (line.len && line.ptr[line.len - 1] == '\r')
            line.len--;
        if (line.len)
            wf_step_add_path(run, line);
    }
}

static int apply_file(wf_step_run *run, int kind, wf_error *err)
{
    WF_AUTO_BUF wf_buf bytes = {0};
    size_t limit = kind == WF_FILE_ARTIFACTS ? WF_MAX_SUBJECTS_FILE : MAX_FILE;
    int status = wf_fs_read(&bytes, &run->job->place->fs, run->files[kind], limit, err);
    bool is_long_summary = status == WF_EINVAL && kind == WF_FILE_SUMMARY; /* which is only dropped */
    if (status < 0 && !is_long_summary)
        return status;
    if (wf_starts_with(wf_buf_text(&bytes), BYTE_ORDER_MARK))
        wf_buf_drop(&bytes, strlen(BYTE_ORDER_MARK));
    wf_span text = {wf_buf_text(&bytes), bytes.len};
    switch (kind) {
    case WF_FILE_SUMMARY:
        wf_step_add_summary(run, text);
        return WF_OK;
    case WF_FILE_PATH:
        add_paths(run, text);
        return WF_OK;
    case WF_FILE_ARTIFACTS:
        return wf_step_declare_subjects(run, text, err);
    default:
        return wf_parse_command_file(text, apply_pair, &(pair_source){.run = run, .kind = kind}, err);
    }
}

void wf_step_read_files(wf_step_run *run)
{
    wf_error err;
    WF_AUTO_FD int folder = open_commands_folder(run->job);
    if (folder < 0 && wf_is_resource_error(errno) && wf_fail_errno(&err, "open %s", run->job->commands) < 0)
        wf_step_fail(run, "%s", err.message);
    for (int kind = 0; kind < WF_FILE_COUNT; kind++) {
        const char *name = wf_path_name(run->files[kind]);
        struct stat info;
        if (fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        bool is_link = S_ISLNK(info.st_mode);
        if ((is_link && wf_fs_stat(&run->job->place->fs, run->files[kind], true, &info) < 0) ||
            !S_ISREG(info.st_mode))
            continue;
        bool has_commands = info.st_size && kind != WF_FILE_ARTIFACTS_LIST;
        if (!is_link && !has_commands && info.st_nlink == 1) {
            run->sequence->spare_files[kind] = run->number;
            continue;
        }
        if (has_commands && apply_file(run, kind, &err) < 0)
            wf_step_fail(run, "%s: %s", kinds[kind].variable, err.message);
        unlinkat(folder, name, 0);
    }
}
