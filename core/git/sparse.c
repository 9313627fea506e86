#include "git/sparse.h"

#include "base/path.h"

static int check_folder(const char *line, wf_error *err)
{
    if (*line == '/' || *line == '!' || strpbrk(line, "*?[]"))
        return wf_fail(
            err, WF_EINVAL,
            "sparse-checkout: '%s' is a pattern, but cone mode takes folders, without a leading slash; "
            "set sparse-checkout-cone-mode to false for patterns",
            line);
    return WF_OK;
}

/* Whether a folder is inside one of `whole`. Both start with a slash. */
static bool is_covered(wf_arena *arena, const wf_value *whole, const char *folder)
{
    while (strlen(folder) > 1) {
        folder = wf_path_parent(arena, folder);
        if (wf_find(whole, folder))
            return true;
    }
    return false;
}

/* Lists the folders, sorted and escaped, that are not inside one of `whole`, nor one of them if they are
 * other folders. */
static const wf_value *uncovered(wf_arena *arena, const wf_value *folders, const wf_value *whole)
{
    wf_value *list = wf_array(arena);
    WF_EACH(folder, folders) {
        if (is_covered(arena, whole, folder->key) || (folders != whole && wf_find(whole, folder->key)))
            continue;
        WF_AUTO_BUF wf_buf escaped = {0};
        for (const char *c = folder->key; *c; c++)
            wf_buf_repeat(&escaped, *c, *c == '\\' ? 2 : 1);
        wf_push(arena, list, wf_string_from(arena, &escaped));
    }
    wf_sort_strings(list);
    return list;
}

int wf_cone_patterns(const char **out, wf_arena *arena, const char *folders, wf_error *err)
{
    wf_value *whole = wf_map(arena);
    wf_value *above = wf_map(arena);
    for (wf_span rest = wf_span_of(folders), line; wf_split(&rest, '\n', &line);) {
        line = wf_trim(line);
        const char *given = wf_strndup(arena, line.ptr, line.len);
        WF_TRY(check_folder(given, err));
        const char *folder = wf_path_resolve(arena, "/", given);
        if (strlen(folder) > 1)
            wf_set(arena, whole, folder, NULL);
        for (folder = wf_path_parent(arena, folder); strlen(folder) > 1;
             folder = wf_path_parent(arena, folder))
            wf_set(arena, above, folder, NULL);
    }
    WF_AUTO_BUF wf_buf patterns = {0};
    const wf_value *parents = uncovered(arena, above, whole);
    const wf_value *wanted = uncovered(arena, whole, whole);
    wf_buf_puts(&patterns, "/*\n!/*/\n");
    WF_EACH(folder, parents)
        wf_buf_printf(&patterns, "%s/\n!%s/*/\n", wf_value_text(folder->value), wf_value_text(folder->value));
    WF_EACH(folder, wanted)
        wf_buf_printf(&patterns, "%s/\n", wf_value_text(folder->value));
    *out = wf_buf_keep(&patterns, arena);
    return wf_arena_check(arena, err);
}
