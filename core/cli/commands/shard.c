/* wfrun shard. */
#include "cli/cli.h"

#include "api/api.h"
#include "cli/console/output.h"
#include "session/timings.h"
#include "shard/shard.h"

#include <unistd.h>

enum { MAX_INPUT = 256 << 20 };

/* Gives the length of the line end at the start of `text`, or 0. CR LF is two line ends, with an empty line
 * between them. */
static size_t line_end_length(const char *text)
{
    static const char *const ends[] = {"\n", "\r", "\xc2\x85", "\xe2\x80\xa8", "\xe2\x80\xa9"};
    for (size_t i = 0; i < WF_COUNT(ends); i++)
        if (*text == *ends[i] && strncmp(text, ends[i], strlen(ends[i])) == 0)
            return strlen(ends[i]);
    return 0;
}

/* Takes spaces off both ends, no-break ones too. */
static wf_span trim_item(wf_span item)
{
    static const char no_break_space[] = "\xc2\xa0";
    for (;;) {
        item = wf_trim(item);
        if (item.len < 2)
            return item;
        if (memcmp(item.ptr, no_break_space, 2) == 0)
            item = (wf_span){item.ptr + 2, item.len - 2};
        else if (memcmp(item.ptr + item.len - 2, no_break_space, 2) == 0)
            item.len -= 2;
        else
            return item;
    }
}

static int read_items(wf_value *items, wf_arena *arena, wf_error *err)
{
    WF_AUTO_BUF wf_buf text = {0};
    if (wf_read_all(&text, STDIN_FILENO, MAX_INPUT) < 0)
        return wf_fail_errno(err, "read the items");
    WF_TRY(wf_decode_text(&text, err));
    const char *rest = wf_buf_text(&text);
    if (strlen(rest) < text.len)
        return wf_fail(err, WF_EINVAL, "the input has a NUL byte; give one item to a line");
    while (*rest) {
        size_t length = 0;
        while (rest[length] && !line_end_length(rest + length))
            length++;
        wf_span item = trim_item((wf_span){rest, length});
        if (item.len)
            wf_push(arena, items, wf_string_copy(arena, item));
        rest += length + line_end_length(rest + length);
    }
    return wf_arena_check(arena, err);
}

/* Inside a job of wfrun, leaves or removes the mark that says that other shards got all the items. */
static int set_idle_mark(cli *c, bool idle, wf_error *err)
{
    const wf_value *env = wf_engine_environment(c->engine);
    const char *temp = wf_text_at(env, "RUNNER_TEMP");
    if (!*temp || !wf_find(env, "WFRUN"))
        return WF_OK;
    const char *mark = wf_path_join(&c->arena, temp, WF_IDLE_MARK);
    if (idle)
        return wf_write_file(mark, wf_span_of(""), err);
    return wf_remove_tree(AT_FDCWD, mark, err);
}

static int print_shard(cli *c, wf_error *err)
{
    uint64_t index = 0;
    uint64_t total = 0;
    WF_TRY(cli_count(&index, c, "index", 1, err));
    WF_TRY(cli_count(&total, c, "total", 1, err));
    if (!index || index > total)
        return wf_fail(err, WF_EINVAL, "shard needs --total N, and an --index from 1 to N");
    const char *file = cli_value(c, "timings");
    const wf_value *timings = NULL;
    WF_AUTO_BUF wf_buf bytes = {0};
    if (file) {
        WF_TRY(wf_read_file(&bytes, wf_path_resolve(&c->arena, c->cwd, file), MAX_INPUT, err));
        if (wf_timings_parse(&timings, &c->arena, &bytes, err) < 0)
            return wf_wrap(err, "%s", file);
    }
    wf_value *items = wf_array(&c->arena);
    wf_shard_plan plan;
    WF_TRY(read_items(items, &c->arena, err));
    WF_TRY(wf_shard_split(&plan, &c->arena, items, timings, total, err));
    bool idle = items->count > 0;
    for (size_t i = 0; i < items->count; i++) {
        if (plan.shards[i] == index) {
            idle = false;
            out_write(wf_value_span(wf_value_at(items, i)));
            out_write(wf_span_of("\n"));
        }
    }
    return set_idle_mark(c, idle, err);
}

int cli_shard(cli *c)
{
    wf_error err;
    if (print_shard(c, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    return 0;
}
