#include "process/oom.h"

#include "base/file.h"

#include <unistd.h>

/* Opens the file `name` of a cgroup, or of the nearest above it. A cgroup without the memory controller is
 * counted with one above it, and a container may have only the end of its path mounted. */
static wf_oom_counter open_nearest(wf_arena *arena, const char *mount, wf_span cgroup, const char *name)
{
    const char *path = wf_strndup(arena, cgroup.ptr, cgroup.len);
    if (*path != '/' || wf_starts_with(path, "/..")) /* outside our cgroup namespace */
        return (wf_oom_counter){0};
    for (;; path = wf_path_parent(arena, path)) {
        int fd = open(wf_format(arena, "%s%s/%s", mount, path, name), O_RDONLY | O_CLOEXEC);
        if (fd >= 0 || strlen(path) <= 1)
            return (wf_oom_counter){.is_open = fd >= 0, .fd = fd};
    }
}

wf_oom_counter wf_oom_open(const char *root, int pid)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_BUF wf_buf text = {0};
    wf_error ignored;
    const char *process = pid ? wf_format(&arena, "%d", pid) : "self";
    const char *mount = wf_format(&arena, "%s/sys/fs/cgroup", root);
    if (wf_read_file(&text, wf_format(&arena, "%s/proc/%s/cgroup", root, process), 1 << 16, &ignored) < 0)
        return (wf_oom_counter){0};
    /* Lines of "number:controllers:path". Version 2 names none, and has the memory unless version 1 does. */
    wf_span unified = wf_span_of("");
    for (wf_span rest = wf_span_of(wf_buf_text(&text)), line, number, names; wf_split(&rest, '\n', &line);) {
        if (!wf_split(&line, ':', &number) || !wf_split(&line, ':', &names))
            continue;
        if (wf_span_is(names, "memory"))
            return open_nearest(&arena, wf_path_join(&arena, mount, "memory"), line, "memory.oom_control");
        if (!names.len)
            unified = line;
    }
    return open_nearest(&arena, mount, unified, "memory.events");
}

int64_t wf_oom_kills(const wf_oom_counter *counter)
{
    if (!counter || !counter->is_open)
        return -1;
    char text[512];
    ssize_t length = pread(counter->fd, text, sizeof text, 0);
    for (wf_span rest = {text, (size_t)WF_MAX(length, 0)}, line, key; wf_split(&rest, '\n', &line);) {
        uint64_t count;
        if (wf_split(&line, ' ', &key) && wf_span_is(key, "oom_kill") && wf_parse_digits(line, 10, &count))
            return (int64_t)count;
    }
    return -1;
}

void wf_oom_close(wf_oom_counter *counter)
{
    if (counter->is_open)
        wf_close(&counter->fd);
    counter->is_open = false;
}
