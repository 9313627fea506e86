/* GITHUB_OUTPUT and its kind are read as a naive reader reads them, and a block keeps any bytes.
 * The first byte chooses the file. */
#include "tests/fuzz/step.h"

#include <errno.h>

/* The artifacts' file names others, which must not be any of this machine's. */
static int open_only_own(const wf_fs *fs, const char *path, int flags, mode_t mode)
{
    (void)fs;
    WF_AUTO_ARENA wf_arena arena = {0};
    if (wf_path_within(wf_path_parent(&arena, fuzz_path(&arena, "file")), path))
        return wf_host_fs.open(&wf_host_fs, path, flags, mode);
    errno = ENOENT;
    return -1;
}

/* Each declared artifact has a name and a digest with its algorithm. */
static void check_subjects(wf_arena *arena, const wf_subjects *subjects)
{
    WF_EACH(subject, subjects->by_name)
        EXPECT(*subject->key && wf_starts_with(wf_text_at(subject->value, "digest"), "sha"), "%s",
               fuzz_show(arena, subject->value));
}

static const wf_value *apply(wf_arena *arena, wf_command_file kind, wf_span content)
{
    fuzz_step *step = fuzz_step_begin(arena, false);
    for (int i = 0; i < WF_FILE_COUNT; i++)
        step->run.files[i] = "";
    step->run.files[kind] = fuzz_write(arena, "file", content);
    step->job.commands = wf_path_parent(arena, step->run.files[kind]);
    step->job.workspace = step->job.commands;
    step->place.fs.open = open_only_own;
    wf_step_read_files(&step->run);
    check_subjects(arena, &step->job.subjects);
    wf_arena_free(&step->job.subjects.arena);
    return fuzz_step_end(arena, step);
}

static bool read_block(wf_buf *value, wf_span *rest, wf_span delimiter)
{
    for (bool first = true; delimiter.len && rest->len; first = false) {
        wf_span line = fuzz_take_until(rest, "\n");
        if (fuzz_same_text(line, delimiter))
            return true;
        wf_buf_puts(value, first ? "" : "\n");
        wf_buf_add(value, line.ptr, line.len);
    }
    return false;
}

/* False at the first fault. */
static bool read_pairs(wf_value *into, wf_arena *arena, wf_span rest, bool is_env)
{
    while (rest.len) {
        wf_span line = fuzz_take_until(&rest, "\n"), plain = line, delimiter = line;
        size_t equals = fuzz_take_until(&plain, "=").len, arrows = fuzz_take_until(&delimiter, "<<").len;
        if (!line.len)
            continue;
        WF_AUTO_BUF wf_buf block = {0};
        if (equals == arrows || !equals || !arrows ||
            (arrows < equals && !read_block(&block, &rest, delimiter)))
            return false;
        const char *name = wf_strndup(arena, line.ptr, WF_MIN(equals, arrows));
        if (!is_env || !wf_equal_folded(name, "NODE_OPTIONS"))
            wf_set(arena, into, name,
                   arrows < equals ? wf_string_from(arena, &block) : wf_string_copy(arena, plain));
    }
    return true;
}

static void check_pairs(wf_arena *arena, const wf_value *done, const char *key, wf_span text)
{
    bool is_env = wf_streq(key, "env");
    wf_value *expected = is_env ? wf_map(arena) : wf_object(arena);
    bool is_valid = read_pairs(expected, arena, text, is_env);
    EXPECT(is_valid == !wf_find(done, "error") && fuzz_same_value(expected, wf_value_get(done, key)),
           "expected %s, but got %s", fuzz_show(arena, expected), fuzz_show(arena, done));
}

/* A folder that is named again moves to the end. */
static void check_paths(wf_arena *arena, const wf_value *done, wf_span text)
{
    const wf_value *paths = wf_value_get(done, "paths");
    wf_value *named = wf_map(arena);
    for (int number = 0; text.len; number++) {
        wf_span line = fuzz_take_until(&text, "\n");
        if ((line.len -= line.len && line.ptr[line.len - 1] == '\r'))
            wf_set_number(arena, named, wf_strndup(arena, line.ptr, line.len), number);
    }
    double before = -1;
    WF_EACH(path, paths) {
        EXPECT(wf_number_at(named, path->value->text) > before, "out of order: %s", fuzz_show(arena, paths));
        before = wf_number_at(named, path->value->text);
    }
    EXPECT(wf_value_count(paths) == wf_value_count(named), "a path is lost: %s", fuzz_show(arena, paths));
}

static void check_block(wf_arena *arena, wf_span text)
{
    const char *delimiter = "EOF";
    while (memmem(text.ptr, text.len, delimiter, strlen(delimiter)))
        delimiter = wf_format(arena, "%s_", delimiter);
    WF_AUTO_BUF wf_buf file = {0};
    wf_buf_printf(&file, "name<<%s\n", delimiter);
    wf_buf_add(&file, text.ptr, text.len);
    wf_buf_printf(&file, "\n%s\n", delimiter);
    const wf_value *done = apply(arena, WF_FILE_OUTPUT, (wf_span){file.ptr, file.len});
    EXPECT(fuzz_same_text(wf_value_span(wf_dig(done, "outputs.name")), text), "%s", fuzz_show(arena, done));
}

void fuzz_one(wf_arena *arena, wf_span input)
{
    wf_command_file kind = fuzz_take_byte(&input) % WF_FILE_COUNT;
    const wf_value *done = apply(arena, kind, input);
    if (kind >= WF_FILE_ARTIFACTS)
        return;
    if (input.len >= 3 && memcmp(input.ptr, "\xef\xbb\xbf", 3) == 0)
        input = (wf_span){input.ptr + 3, input.len - 3};
    if (kind == WF_FILE_SUMMARY)
        check_block(arena, input);
    else if (kind != WF_FILE_PATH)
        check_pairs(arena, done,
                    kind == WF_FILE_ENV      ? "env"
                    : kind == WF_FILE_OUTPUT ? "outputs"
                                             : "state",
                    input);
    else if (!memchr(input.ptr, '\0', input.len))
        check_paths(arena, done, input);
}
