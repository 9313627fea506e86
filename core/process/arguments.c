/* The parts of place.h that put a command together. */
#include "process/place.h"

void wf_split_arguments(wf_arena *arena, wf_value *argv, const char *text, const char *file)
{
    WF_AUTO_BUF wf_buf word = {0};
    bool quoted = false;
    bool started = false;
    for (const char *c = text;; c++) {
        size_t slashes = strspn(c, "\\");
        if (!*c || (wf_is_space(*c) && !quoted)) {
            if (started)
                wf_push(arena, argv, wf_string_from(arena, &word));
            wf_buf_resize(&word, 0);
            started = false;
            if (!*c)
                return;
            continue;
        }
        started = true;
        if (c[slashes] == '"') {
            wf_buf_repeat(&word, '\\', slashes / 2);
            wf_buf_repeat(&word, '"', slashes % 2);
            if (slashes % 2 == 0)
                quoted = !quoted;
            c += slashes;
        } else if (file && wf_starts_with(c, "{0}")) {
            wf_buf_puts(&word, file);
            c += 2;
        } else {
            wf_buf_putc(&word, *c);
            bool is_doubled_brace = (*c == '{' || *c == '}') && c[1] == *c;
            if (file && is_doubled_brace)
                c++;
        }
    }
}

static bool is_executable_file(const wf_fs *fs, const char *path)
{
    struct stat info;
    return wf_fs_stat(fs, path, true, &info) == 0 && S_ISREG(info.st_mode) && info.st_mode & 0111;
}

const char *wf_find_program(wf_arena *arena, const wf_fs *fs, const char *search_path, const char *name)
{
    for (wf_span rest = wf_span_of(search_path), folder; wf_split(&rest, ':', &folder);) {
        const char *path = wf_format(arena, "%.*s/%s", (int)folder.len, folder.ptr, name);
        if (folder.len && *path == '/' && is_executable_file(fs, path))
            return path;
    }
    return NULL;
}

wf_value *wf_variable_map(wf_arena *arena, const char *const *list)
{
    wf_value *env = wf_map(arena);
    for (; list && *list; list++) {
        const char *equals = strchr(*list, '=');
        if (equals && equals != *list)
            wf_set_text(arena, env, wf_strndup(arena, *list, (size_t)(equals - *list)),
                        wf_strdup(arena, equals + 1));
    }
    return env;
}

const char **wf_variable_list(wf_arena *arena, const wf_value *env)
{
    size_t bytes = 0;
    WF_EACH(entry, env)
        bytes += strlen(entry->key) + wf_value_length(entry->value) + 2;
    const char **list = WF_NEW_ARRAY(arena, const char *, wf_value_count(env) + 1);
    char *text = WF_NEW_ARRAY(arena, char, bytes);
    if (!list || !text)
        return NULL;
    size_t count = 0;
    WF_EACH(entry, env) {
        list[count++] = text;
        text = stpcpy(stpcpy(stpcpy(text, entry->key), "="), wf_value_text(entry->value)) + 1;
    }
    return list;
}
