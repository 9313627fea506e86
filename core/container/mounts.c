#include "container/mounts.h"

enum { MAX_TABLE = 64 << 20 };

void wf_mounts_add(wf_mounts *mounts, wf_mount_kind kind, const char *source, const char *target)
{
    wf_mounts_put(mounts, (wf_mount){.kind = kind, .source = source, .target = target ? target : source});
}

void wf_mounts_put(wf_mounts *mounts, wf_mount mount)
{
    mount.target = wf_path_resolve(mounts->arena, "/", mount.target);
    for (size_t i = 0; i < mounts->count; i++) {
        if (wf_streq(mounts->items[i].target, mount.target)) {
            mounts->items[i] = mount;
            return;
        }
    }
    if (mounts->count == mounts->capacity) {
        wf_mount *more = WF_NEW_ARRAY(mounts->arena, wf_mount, mounts->count * 2 + 16);
        if (!more)
            return;
        if (mounts->count)
            memcpy(more, mounts->items, mounts->count * sizeof *more);
        mounts->items = more;
        mounts->capacity = mounts->count * 2 + 16;
    }
    size_t at = mounts->count++;
    for (; at && strlen(mounts->items[at - 1].target) > strlen(mount.target); at--)
        mounts->items[at] = mounts->items[at - 1];
    mounts->items[at] = mount;
}

bool wf_mounts_cover(const wf_mounts *mounts, wf_mount_kind kind, const char *target)
{
    for (size_t i = 0; i < mounts->count; i++)
        if (mounts->items[i].kind == kind && wf_path_within(mounts->items[i].target, target))
            return true;
    return false;
}

static wf_span read_table(wf_buf *text, const char *path)
{
    wf_error ignored;
    if (wf_read_file(text, path, MAX_TABLE, &ignored) < 0)
        return wf_span_of("");
    return wf_span_of(wf_buf_text(text));
}

void wf_mounts_mask_sockets(wf_mounts *mounts, const char *source, const char *target)
{
    wf_arena *arena = mounts->arena;
    WF_AUTO_BUF wf_buf text = {0};
    wf_value *seen = wf_map(arena);
    for (wf_span rest = read_table(&text, "/proc/net/unix"), line; wf_split(&rest, '\n', &line);) {
        const char *start = memmem(line.ptr, line.len, " /", 2);
        if (!start)
            continue;
        const char *path = wf_strndup(arena, start + 1, (size_t)(line.ptr + line.len - start - 1));
        if (wf_find(seen, path))
            continue;
        wf_set(arena, seen, path, NULL);
        struct stat info;
        const char *inside = wf_path_within(source, wf_real_path(arena, path));
        if (!inside)
            continue;
        const char *there = wf_path_resolve(arena, target, inside);
        if (!wf_mounts_cover(mounts, WF_WRITABLE, there) && stat(path, &info) == 0 && S_ISSOCK(info.st_mode))
            wf_mounts_add(mounts, WF_MASK, "/dev/null", there);
    }
}

/* Decodes a path of the mount table, where the kernel writes blanks and backslashes as octal escapes. */
static const char *unescape(wf_arena *arena, wf_span text)
{
    WF_AUTO_BUF wf_buf plain = {0};
    for (size_t i = 0; i < text.len; i++) {
        uint64_t code = 0;
        bool escaped = text.ptr[i] == '\\' && i + 3 < text.len &&
                       wf_parse_digits((wf_span){text.ptr + i + 1, 3}, 8, &code);
        if (escaped) {
            wf_buf_putc(&plain, (char)code);
            i += 3;
        } else {
            wf_buf_putc(&plain, text.ptr[i]);
        }
    }
    return wf_buf_keep(&plain, arena);
}

const wf_value *wf_mount_table(wf_arena *arena)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_value *table = wf_map(arena);
    for (wf_span rest = read_table(&text, "/proc/self/mounts"), line, device, path, type;
         wf_split(&rest, '\n', &line);) {
        if (!wf_split(&line, ' ', &device) || !wf_split(&line, ' ', &path) || !wf_split(&line, ' ', &type))
            continue;
        wf_value *mount = wf_object(arena);
        wf_set(arena, mount, "type", wf_string_copy(arena, type));
        wf_set(arena, mount, "read_only", wf_bool(line.len > 1 && line.ptr[1] == 'o'));
        wf_set(arena, table, unescape(arena, path), mount);
    }
    return table;
}
