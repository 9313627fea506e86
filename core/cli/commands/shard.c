/* `wfrun shard` and `wfrun timings`. */
#include "cli/cli.h"

#include "api/private.h"
#include "base/json.h"
#include "cli/console/output.h"
#include "options/options.h"
#include "schedule/selection.h"
#include "session/timings.h"
#include "shard/shard.h"

#include <unistd.h>

enum { MAX_INPUT = 256 << 20 };

/* The length of the line end at the start of `text`, or 0. CR LF is two, with an empty line between them. */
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
        if (item.len >= 2 && memcmp(item.ptr, no_break_space, 2) == 0)
            item.ptr += 2;
        else if (item.len < 2 || memcmp(item.ptr + item.len - 2, no_break_space, 2) != 0)
            return item;
        item.len -= 2;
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

static int tell_job(cli *c, bool idle, wf_error *err)
{
    const char *temp = wf_text_at(wf_engine_environment(c->engine), "RUNNER_TEMP");
    const char *mark = wf_path_join(&c->arena, temp, WF_IDLE_MARK);
    if (!*temp || !wf_find(wf_engine_environment(c->engine), "WFRUN"))
        return WF_OK;
    return idle ? wf_write_file(mark, wf_span_of(""), err) : wf_remove_tree(AT_FDCWD, mark, err);
}

static int print_shard(cli *c, wf_error *err)
{
    uint64_t index = 0, total = 0;
    WF_TRY(cli_count(&index, c, "index", 1, err));
    WF_TRY(cli_count(&total, c, "total", 1, err));
    if (!index || index > total)
        return wf_fail(err, WF_EINVAL, "shard needs --total N, and an --index from 1 to N");
    const char *file = cli_value(c, "timings");
    const wf_value *timings = NULL;
    WF_AUTO_BUF wf_buf bytes = {0};
    if (file)
        WF_TRY(wf_read_file(&bytes, wf_path_resolve(&c->arena, c->cwd, file), MAX_INPUT, err));
    if (file && wf_timings_parse(&timings, &c->arena, &bytes, err) < 0)
        return wf_wrap(err, "%s", file);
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
    return tell_job(c, idle, err);
}

int cli_shard(cli *c)
{
    wf_error err;
    return print_shard(c, &err) < 0 ? out_fail(EXIT_UNUSABLE, "%s", err.message) : 0;
}

static bool is_wanted(cli *c, const wf_value *record, const wf_value *matrix)
{
    bool wanted =
        (!cli_has(c, "job") || wf_streq(cli_value(c, "job"), wf_text_at(record, "id"))) &&
        (!cli_operand(c, 0) || wf_streq(wf_path_resolve(&c->arena, c->cwd, cli_operand(c, 0)),
                                        wf_path_resolve(&c->arena, c->root, wf_text_at(record, "file"))));
    WF_EACH(key, matrix)
        wanted &= wf_matrix_matches(wf_value_get(record, "matrix"), key->key, key->value);
    return wanted;
}

int cli_timings(cli *c)
{
    wf_arena *arena = &c->arena;
    wf_error err;
    const char *caches;
    wf_value *matrix = wf_object(arena);
    if (wf_read_matrix_filter(matrix, arena, wf_string_list(arena, wf_value_get(c->flags, "matrix")), &err) <
            0 ||
        wf_store_open(wf_engine_store(c->engine), false, &err) < 0 || cli_cache_folder(&caches, c, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    const char *folder = wf_timings_folder(arena, wf_engine_store(c->engine), caches);
    const wf_value *names = wf_names_in(arena, folder);
    wf_value *records = wf_array(arena), *rows = wf_array(arena);
    out_add_row(arena, rows, (const char *[]){"FILE", "JOB", "MATRIX", "ITEMS", NULL});
    WF_EACH(name, names) {
        const char *path = wf_path_join(arena, folder, wf_value_text(name->value));
        const wf_value *record;
        int status = wf_ends_with(path, ".json") ? wf_json_load(&record, arena, path, &err) : WF_ENOTFOUND;
        if (status == WF_ESYSTEM)
            return out_fail(EXIT_FAILED, "%s", err.message);
        if (status < 0 || !is_wanted(c, record, matrix))
            continue;
        wf_push(arena, records, record);
        out_add_row(arena, rows,
                    (const char *[]){wf_text_at(record, "file"), wf_text_at(record, "id"),
                                     wf_json_text(arena, wf_value_get(record, "matrix"), 0),
                                     wf_format(arena, "%zu", wf_value_count(wf_value_get(record, "seconds"))),
                                     NULL});
    }
    if (wf_arena_check(arena, &err) < 0)
        return out_fail(EXIT_FAILED, "%s", err.message);
    size_t count = wf_value_count(records);
    if (cli_has(c, "job") && count != 1)
        return out_fail(EXIT_UNUSABLE, "%s; `wfrun timings` lists them",
                        count ? "several sets of timings match, so add the workflow's file or --matrix"
                              : "no learned timings match");
    if (cli_has(c, "job"))
        out_json(wf_value_get(wf_value_at(records, 0), "seconds"), WF_JSON_INDENT);
    else if (c->json)
        out_json(records, WF_JSON_INDENT);
    else if (count)
        out_table(rows);
    else
        out_printf("No timings have been learned yet.\n");
    return 0;
}
