/* GITHUB_ENV, GITHUB_OUTPUT and the other files through which a step talks to the runner. */
#include "base/json.h"
#include "job/command_parts.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum { MAX_FILE = 16 << 20 };

static const struct {
    const char *key, *variable;
} kinds[WF_FILE_COUNT] = {{"path", "GITHUB_PATH"},
                          {"env", "GITHUB_ENV"},
                          {"output", "GITHUB_OUTPUT"},
                          {"state", "GITHUB_STATE"},
                          {"step_summary", "GITHUB_STEP_SUMMARY"}};

int wf_job_make_commands_folder(const wf_job_run *job, wf_error *err)
{
    WF_AUTO_BUF wf_buf payload = {0};
    wf_json_write(&payload, wf_dig(job->contexts, "github.event"), WF_JSON_INDENT);
    WF_TRY(wf_buf_check(&payload, err));
    const wf_fs *fs = job->place ? &job->place->fs : &wf_host_fs;
    WF_AUTO_FD int folder = wf_fs_open_folder(fs, job->commands);
    if (folder < 0)
        return wf_fail_errno(err, "make the folder %s", job->commands);
    return wf_fs_write(fs, wf_value_text(wf_dig(job->contexts, "github.event_path")),
                       (wf_span){payload.ptr, payload.len}, err);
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
    for (int kind = 0; kind < WF_FILE_COUNT; kind++)
        wf_set_text(&run->arena, github, kinds[kind].key,
                    run->files[kind] = file_path(run, kind, run->number));
}

/* Every step has names of its own, but renaming a file that stayed empty is cheaper than making one. */
int wf_step_make_files(wf_step_run *run, wf_error *err)
{
    for (int kind = 0; kind < WF_FILE_COUNT; kind++) {
        int spare = run->sequence->spare_files[kind];
        run->sequence->spare_files[kind] = 0;
        if (spare && rename(file_path(run, kind, spare), run->files[kind]) == 0)
            continue;
        WF_TRY(wf_job_write_file(run->job, run->files[kind], wf_span_of(""), err));
    }
    return WF_OK;
}

static int read_block(wf_span *value, wf_span *rest, wf_span delimiter)
{
    *value = (wf_span){rest->ptr, 0};
    for (wf_span line; wf_split(rest, '\n', &line); value->len = (size_t)(line.ptr - value->ptr) + line.len)
        if (line.len == delimiter.len && memcmp(line.ptr, delimiter.ptr, line.len) == 0)
            return WF_OK;
    return WF_EINVAL;
}

int wf_parse_command_file(wf_span text, wf_pair_handler on_pair, void *user, wf_error *err)
{
    for (wf_span line; wf_split(&text, '\n', &line);) {
        if (!line.len)
            continue;
        const char *equals = memchr(line.ptr, '=', line.len), *arrows = memmem(line.ptr, line.len, "<<", 2);
        bool block = arrows && (!equals || arrows < equals);
        const char *sign = block ? arrows : equals, *after = sign ? sign + 1 + block : NULL;
        int shown = (int)WF_MIN(line.len, sizeof err->message);
        if (!sign || sign == line.ptr || (block && after == line.ptr + line.len))
            return wf_fail(err, WF_EINVAL, "this line is neither NAME=VALUE nor NAME<<DELIMITER: %.*s", shown,
                           line.ptr);
        wf_span value = {after, (size_t)(line.ptr + line.len - after)};
        if (block && read_block(&value, &text, value) < 0)
            return wf_fail(err, WF_EINVAL,
                           "this block is not closed by its delimiter on a line of its own: %.*s", shown,
                           line.ptr);
        WF_AUTO_BUF wf_buf name = {0};
        wf_buf_add(&name, line.ptr, (size_t)(sign - line.ptr));
        WF_TRY(wf_buf_check(&name, err));
        on_pair(user, name.ptr, value);
    }
    return WF_OK;
}

typedef struct target {
    wf_step_run *run;
    int kind;
} target;

static void apply_pair(void *user, const char *name, wf_span value)
{
    const target *to = user;
    (to->kind == WF_FILE_ENV      ? wf_step_set_env
     : to->kind == WF_FILE_OUTPUT ? wf_step_set_output
                                  : wf_step_save_state)(to->run, name, value);
}

static int apply_file(wf_step_run *run, int kind, wf_error *err)
{
    WF_AUTO_BUF wf_buf bytes = {0};
    int status = wf_fs_read(&bytes, &run->job->place->fs, run->files[kind], MAX_FILE, err);
    if (status < 0 && (status != WF_EINVAL || kind != WF_FILE_SUMMARY))
        return status;
    if (wf_starts_with(wf_buf_text(&bytes), "\xef\xbb\xbf"))
        wf_buf_drop(&bytes, 3);
    wf_span text = {wf_buf_text(&bytes), bytes.len};
    if (kind == WF_FILE_SUMMARY)
        wf_step_add_summary(run, text);
    else if (kind != WF_FILE_PATH)
        return wf_parse_command_file(text, apply_pair, &(target){run, kind}, err);
    for (wf_span line; kind == WF_FILE_PATH && wf_split(&text, '\n', &line);)
        if ((line.len -= line.len && line.ptr[line.len - 1] == '\r'))
            wf_step_sequence_add_path(run->sequence, line);
    return WF_OK;
}

void wf_step_read_files(wf_step_run *run)
{
    for (int kind = 0; kind < WF_FILE_COUNT; kind++) {
        struct stat info;
        wf_error err;
        if (stat(run->files[kind], &info) < 0 || !S_ISREG(info.st_mode))
            continue;
        if (!info.st_size && info.st_nlink == 1) {
            run->sequence->spare_files[kind] = run->number;
            continue;
        }
        if (apply_file(run, kind, &err) < 0)
            wf_step_fail(run, "%s: %s", kinds[kind].variable, err.message);
        unlink(run->files[kind]);
    }
}
