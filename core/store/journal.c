#include "store/journal.h"

#include "base/file.h"
#include "base/json.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define JOURNAL "events.jsonl"

typedef int (*line_handler)(void *user, wf_span line, wf_error *err);

int wf_journal_create(int *fd, const char *folder, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *path = wf_path_join(&arena, folder, JOURNAL);
    WF_TRY(wf_arena_check(&arena, err));
    *fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (*fd < 0)
        return wf_fail_errno(err, "write %s", path);
    return WF_OK;
}

int wf_journal_write(const char *folder, const wf_value *events, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_BUF wf_buf lines = {0};
    const char *path = wf_path_join(&arena, folder, JOURNAL);
    WF_EACH(event, events) {
        wf_json_write(&lines, event->value, 0);
        wf_buf_putc(&lines, '\n');
    }
    WF_TRY(wf_arena_check(&arena, err));
    WF_TRY(wf_buf_check(&lines, err));
    return wf_write_file(path, (wf_span){lines.ptr, lines.len}, err);
}

int wf_journal_open(wf_journal_reader *out, const char *folder, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *path = wf_path_join(&arena, folder, JOURNAL);
    *out = (wf_journal_reader){.folder = folder, .fd = -1};
    WF_TRY(wf_arena_check(&arena, err));
    out->fd = open(path, O_RDONLY | O_CLOEXEC);
    if (out->fd < 0)
        return wf_fail_errno(err, "read the events in %s", folder);
    return WF_OK;
}

void wf_journal_close(wf_journal_reader *reader)
{
    wf_close(&reader->fd);
    wf_buf_free(&reader->partial);
}

/* Passes on each whole line up to the present end of the file. */
static int read_lines(wf_journal_reader *reader, line_handler on_line, void *user, wf_error *err)
{
    wf_buf *partial = &reader->partial;
    char chunk[64 << 10];
    for (;;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(reader->fd, chunk, sizeof chunk));
        if (got < 0)
            return wf_fail_errno(err, "read the events in %s", reader->folder);
        if (got == 0)
            return WF_OK;
        size_t before = partial->len;
        wf_buf_add(partial, chunk, (size_t)got);
        WF_TRY(wf_buf_check(partial, err));
        const char *last = memrchr(chunk, '\n', (size_t)got);
        if (!last)
            continue;
        size_t whole = before + (size_t)(last - chunk) + 1;
        for (wf_span rest = {partial->ptr, whole}, line; wf_split(&rest, '\n', &line);)
            WF_TRY(on_line(user, line, err));
        wf_buf_drop(partial, whole);
    }
}

typedef struct delivery {
    const char *folder;
    wf_event_callback callback;
    void *user;
} delivery;

static int deliver_line(void *user, wf_span line, wf_error *err)
{
    const delivery *to = user;
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *event;
    if (wf_json_parse(&event, &arena, line, WF_JSON_EXACT_KEYS, err) < 0)
        return wf_wrap(err, "%s/" JOURNAL " is damaged", to->folder);
    to->callback(event, to->user);
    return WF_OK;
}

int wf_journal_read(wf_journal_reader *reader, wf_event_callback callback, void *user, wf_error *err)
{
    delivery to = {.folder = reader->folder, .callback = callback, .user = user};
    return read_lines(reader, deliver_line, &to, err);
}

typedef struct journal_copy {
    FILE *target;
    wf_event_editor edit;
    const void *user;
} journal_copy;

static int copy_line(void *user, wf_span line, wf_error *err)
{
    const journal_copy *copy = user;
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *event;
    if (wf_json_parse(&event, &arena, line, WF_JSON_EXACT_KEYS, err) < 0)
        return wf_wrap(err, "its events are damaged");
    if (wf_kind_of(event) != WF_OBJECT)
        return WF_OK;
    event = copy->edit(copy->user, &arena, event);
    if (event)
        fprintf(copy->target, "%s\n", wf_json_text(&arena, event, WF_JSON_BYTES));
    return wf_arena_check(&arena, err);
}

static int copy_lines(wf_journal_reader *reader, const char *path, wf_event_editor edit, const void *user,
                      wf_error *err)
{
    journal_copy copy = {.target = fopen(path, "we"), .edit = edit, .user = user};
    if (!copy.target)
        return wf_fail_errno(err, "open %s", path);
    int status = read_lines(reader, copy_line, &copy, err);
    bool write_failed = ferror(copy.target);
    bool close_failed = fclose(copy.target) != 0;
    if (status == 0 && (write_failed || close_failed))
        return wf_fail_errno(err, "write %s", path);
    return status;
}

int wf_journal_copy(const char *from, const char *to, wf_event_editor edit, const void *user, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *source = wf_path_join(&arena, from, JOURNAL);
    const char *target = wf_path_join(&arena, to, JOURNAL);
    WF_TRY(wf_arena_check(&arena, err));
    wf_journal_reader reader = {.folder = from, .fd = open(source, O_RDONLY | O_CLOEXEC)};
    if (reader.fd < 0)
        return wf_fail_errno(err, "open %s", source);
    int status = copy_lines(&reader, target, edit, user, err);
    wf_journal_close(&reader);
    return status;
}
