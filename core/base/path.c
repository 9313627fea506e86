#include "base/path.h"

const char *wf_path_join(wf_arena *arena, const char *folder, const char *name)
{
    bool slash = *folder && *name && !wf_ends_with(folder, "/");
    return wf_format(arena, "%s%s%s", folder, slash ? "/" : "", name);
}

static void add_segments(wf_buf *out, const char *path)
{
    for (wf_span rest = wf_span_of(path), name; wf_split(&rest, '/', &name);) {
        if (wf_span_is(name, "..")) {
            if (out->len)
                wf_buf_resize(out, (size_t)(strrchr(out->ptr, '/') - out->ptr));
        } else if (name.len && !wf_span_is(name, ".")) {
            wf_buf_putc(out, '/');
            wf_buf_add(out, name.ptr, name.len);
        }
    }
}

const char *wf_path_resolve(wf_arena *arena, const char *base, const char *path)
{
    WF_AUTO_BUF wf_buf out = {0};
    if (path[0] != '/')
        add_segments(&out, base);
    add_segments(&out, path);
    if (!out.len)
        wf_buf_putc(&out, '/');
    return wf_buf_keep(&out, arena);
}

const char *wf_path_within(const char *folder, const char *path)
{
    size_t length = wf_streq(folder, "/") ? 0 : strlen(folder);
    if (strncmp(path, folder, length) != 0)
        return NULL;
    const char *rest = path + length;
    if (*rest == '/')
        return rest + 1;
    return *rest ? NULL : rest;
}

const char *wf_path_relative(wf_arena *arena, const char *from, const char *to)
{
    const char *up = "";
    const char *rest = wf_path_within(from, to);
    while (!rest) {
        if (!strchr(from, '/') || wf_streq(from, "/"))
            return to;
        from = wf_path_parent(arena, from);
        up = wf_path_join(arena, up, "..");
        rest = wf_path_within(from, to);
    }
    if (!*up && !*rest)
        return ".";
    return wf_path_join(arena, up, rest);
}

const char *wf_path_parent(wf_arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return ".";
    if (slash == path)
        return "/";
    return wf_strndup(arena, path, (size_t)(slash - path));
}

const char *wf_path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool wf_path_stays_inside(const char *path)
{
    for (wf_span rest = wf_span_of(path), name; wf_split(&rest, '/', &name);)
        if (!name.len || wf_span_is(name, ".") || wf_span_is(name, ".."))
            return false;
    return *path && !wf_ends_with(path, "/");
}
