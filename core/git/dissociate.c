#include "git/dissociate.h"

#include "base/open_beneath.h"
#include "git/pack_cache.h"

#include <unistd.h>

enum { MAX_ALTERNATES = 1 << 20, MAX_DEPTH = 32 };

/* One call of wf_git_dissociate. */
typedef struct search {
    const wf_value *snapshot;
    const char *mirrors;
    const wf_stop *stop;
    wf_error *err;
} search;

static bool is_store_of(const wf_value *snapshot, const char *store)
{
    WF_EACH(submodule, wf_value_get(snapshot, "submodules")) {
        if (is_store_of(submodule->value, store))
            return true;
    }
    return wf_streq(store, wf_get_text(snapshot, "objects")) ||
           wf_streq(store, wf_get_text(snapshot, "borrowed"));
}

/* Copies the packs or loose objects in the subfolder `part` of a store. */
static int copy_part(const search *self, const char *store, const char *part, int objects)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *from = wf_path_join(&arena, store, part);
    WF_AUTO_FD int to = wf_open_beneath(objects, wf_span_of(part), WF_BENEATH_MAKE);
    if (to < 0)
        return wf_fail_beneath(self->err, part);
    const wf_value *names = wf_names_in(&arena, from);
    WF_EACH(entry, names) {
        const char *name = wf_value_text(entry->value);
        WF_TRY(wf_stop_fail(self->stop, self->err));
        if (wf_ends_with(name, ".pack") || wf_ends_with(name, ".idx") || wf_hex_digit(*name) >= 0)
            WF_TRY(wf_copy_object_file(wf_path_join(&arena, from, name), to, name, self->err));
    }
    return wf_arena_check(&arena, self->err);
}

static int copy_store(const search *self, const char *store, int objects)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *parts = wf_names_in(&arena, store);
    WF_EACH(entry, parts) {
        const char *part = wf_value_text(entry->value);
        if (strlen(part) == 2 || wf_streq(part, "pack"))
            WF_TRY(copy_part(self, store, part, objects));
    }
    return wf_arena_check(&arena, self->err);
}

/* Does the work for the checkout in `folder`, if that is one. Its other alternates stay. */
static int dissociate(const search *self, int folder)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_BUF wf_buf text = {0};
    WF_AUTO_BUF wf_buf others = {0};
    WF_AUTO_FD int objects = wf_open_beneath(folder, wf_span_of(".git/objects"), WF_BENEATH_FIND);
    WF_AUTO_FD int info = wf_open_beneath(objects, wf_span_of("info"), WF_BENEATH_FIND);
    WF_AUTO_FD int file = openat(info, "alternates", O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0 || wf_read_all(&text, file, MAX_ALTERNATES) < 0)
        return WF_OK;
    for (wf_span rest = wf_span_of(wf_buf_text(&text)), line; wf_split(&rest, '\n', &line);) {
        const char *store = wf_path_resolve(&arena, "/", wf_strndup(&arena, line.ptr, line.len));
        if (is_store_of(self->snapshot, store) || wf_path_within(self->mirrors, store))
            WF_TRY(copy_store(self, store, objects));
        else if (line.len)
            wf_buf_printf(&others, "%.*s\n", (int)line.len, line.ptr);
    }
    WF_TRY(wf_arena_check(&arena, self->err));
    if (others.len >= text.len)
        return WF_OK;
    if (unlinkat(info, "alternates", 0) < 0)
        return wf_fail_errno(self->err, "remove a checkout's alternates");
    if (!others.len)
        return WF_OK;
    WF_AUTO_FD int shorter = openat(info, "alternates", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (shorter < 0 || wf_write_all(shorter, others.ptr, others.len) < 0)
        return wf_fail_errno(self->err, "write a checkout's alternates");
    return WF_OK;
}

static int visit(const search *self, int folder, int depth)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *names = NULL;
    wf_error unreadable;
    WF_TRY(wf_stop_fail(self->stop, self->err));
    if (depth > MAX_DEPTH || wf_list_folder(&names, &arena, folder, ".", &unreadable) < 0)
        return WF_OK;
    WF_EACH(entry, names) {
        const char *name = wf_value_text(entry->value);
        WF_AUTO_FD int inner = wf_open_beneath(folder, wf_span_of(name), WF_BENEATH_FIND);
        if (wf_streq(name, ".git"))
            WF_TRY(dissociate(self, folder));
        else if (inner >= 0)
            WF_TRY(visit(self, inner, depth + 1));
    }
    return WF_OK;
}

int wf_git_dissociate(const char *folder, const wf_value *snapshot, const char *mirrors, const wf_stop *stop,
                      wf_error *err)
{
    WF_AUTO_FD int root = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return wf_fail_errno(err, "open %s", folder);
    search self = {.snapshot = snapshot, .mirrors = mirrors, .stop = stop, .err = err};
    return visit(&self, root, 0);
}
