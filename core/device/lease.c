#include "device/lease.h"

#include "base/file.h"
#include "base/json.h"
#include "base/stop.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

enum { NUMBER_DIGITS = 16, MAX_RECORD = 1 << 20, LOCK_LIMIT_MS = 10000 };

/* Opens the folder of leases, making it if it is missing. Every user shares it, so no link in it
 * is followed. */
static int open_folder(int *out, const char *path, wf_error *err)
{
    bool made = mkdir(path, 0700) == 0;
    *out = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (*out < 0 || (made && fchmod(*out, 01777) < 0))
        return wf_fail_errno(err, "open the folder of device leases, %s", path);
    return WF_OK;
}

/* Locks the folder of leases until *out is closed. The lock is held only for moments, unless its holder has
 * been suspended. */
static int lock_folder(int *out, int folder, wf_error *err)
{
    *out = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*out < 0)
        return wf_fail_errno(err, "open the folder of device leases");
    int64_t limit = wf_now() + LOCK_LIMIT_MS;
    while (flock(*out, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK || wf_now() > limit)
            return wf_fail_errno(err, "lock the folder of device leases");
        poll(NULL, 0, 1);
    }
    return WF_OK;
}

/* Maps the live requests by name, in order, and removes dead ones where it may. The folder must be locked. */
static int read_requests(wf_value **out, wf_arena *arena, int folder, wf_error *err)
{
    wf_value *names;
    WF_TRY(wf_list_folder(&names, arena, folder, ".", err));
    *out = wf_map(arena);
    WF_EACH(entry, names) {
        const char *name = wf_value_text(entry->value);
        if (strspn(name, "0123456789") != NUMBER_DIGITS || !wf_ends_with(name, ".lease"))
            continue;
        WF_AUTO_FD int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        WF_AUTO_BUF wf_buf text = {0};
        const wf_value *record;
        if (fd < 0 && (errno == ENOENT || errno == ELOOP || errno == EACCES))
            continue;
        if (fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) == 0) {
            unlinkat(folder, name, 0);
            continue;
        }
        if (fd < 0 || wf_read_all(&text, fd, MAX_RECORD) < 0)
            return wf_fail_errno(err, "read the device lease %s", name);
        if (wf_json_parse(&record, arena, (wf_span){wf_buf_text(&text), text.len}, 0, err) < 0)
            return wf_wrap(err, "the device lease %s is damaged", name);
        wf_set(arena, *out, name, record);
    }
    return wf_arena_check(arena, err);
}

/* Writes a lease's record over the old one, since it only grows. One that could not be written is withdrawn
 * before anyone reads it. */
static int write_record(wf_lease *lease, wf_error *err)
{
    const char *text = wf_json_text(&lease->arena, lease->record, 0);
    int status = wf_arena_check(&lease->arena, err);
    if (status == 0 && (lseek(lease->fd, 0, SEEK_SET) < 0 || wf_write_all(lease->fd, text, strlen(text)) < 0))
        status = wf_fail_errno(err, "write a device lease");
    if (status < 0)
        wf_close(&lease->fd);
    return status;
}

int wf_lease_ask(wf_lease **out, const wf_lease_request *request, wf_error *err)
{
    wf_lease *lease = malloc(sizeof *lease);
    *out = lease;
    if (!lease)
        return wf_fail_memory(err);
    *lease = (wf_lease){.folder = -1, .fd = -1, .passes_queue = request->passes_queue};
    wf_arena *arena = &lease->arena;
    wf_value *record = wf_object(arena);
    lease->record = record;
    wf_set_text(arena, record, "kind", wf_strdup(arena, request->kind));
    wf_set_text(arena, record, "within", wf_strdup(arena, request->within));
    wf_set(arena, record, "candidates", wf_value_copy(arena, request->candidates));
    wf_set_number(arena, record, "count", (double)request->count);
    wf_set_text(arena, record, "holder", wf_strdup(arena, request->holder));
    wf_set_number(arena, record, "pid", getpid());

    WF_AUTO_ARENA wf_arena scratch = {0};
    WF_AUTO_FD int folder_lock = -1;
    WF_TRY(open_folder(&lease->folder, request->folder, err));
    WF_TRY(lock_folder(&folder_lock, lease->folder, err));
    wf_value *others;
    WF_TRY(read_requests(&others, &scratch, lease->folder, err));
    uint64_t last = 0;
    if (others->count)
        wf_parse_digits((wf_span){wf_value_key(others, others->count - 1), NUMBER_DIGITS}, 10, &last);
    lease->name = wf_format(arena, "%0*" PRIu64 "-%d-%" PRId64 ".lease", NUMBER_DIGITS, last + 1, getpid(),
                            wf_wall_time());
    lease->fd = openat(lease->folder, lease->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (lease->fd < 0 || fchmod(lease->fd, 0644) < 0 || flock(lease->fd, LOCK_EX | LOCK_NB) < 0)
        return wf_fail_errno(err, "write a device lease in %s", request->folder);
    return write_record(lease, err);
}

bool wf_lease_competes(const wf_value *request, const char *kind, const char *within)
{
    return wf_streq(wf_text_at(request, "kind"), kind) && wf_streq(wf_text_at(request, "within"), within);
}

int wf_lease_try(wf_lease *lease, wf_error *err)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    WF_AUTO_FD int folder_lock = -1;
    wf_value *requests;
    wf_value *taken = wf_map(&scratch);
    wf_value *ids = wf_array(&scratch);
    WF_TRY(lock_folder(&folder_lock, lease->folder, err));
    WF_TRY(read_requests(&requests, &scratch, lease->folder, err));
    if (!wf_find(requests, lease->name))
        return wf_fail(err, WF_EINVAL, "the request for devices was removed from the folder of leases");
    WF_EACH(other, requests) {
        if (!wf_lease_competes(other->value, wf_text_at(lease->record, "kind"),
                               wf_text_at(lease->record, "within")))
            continue;
        const wf_value *claimed = wf_value_get(other->value, "ids");
        if (!claimed && !lease->passes_queue && strcmp(other->key, lease->name) < 0)
            claimed = wf_value_get(other->value, "candidates");
        WF_EACH(id, claimed)
            wf_set(&scratch, taken, wf_value_text(id->value), NULL);
    }
    size_t count = (size_t)wf_number_at(lease->record, "count");
    WF_EACH(id, wf_value_get(lease->record, "candidates")) {
        if (wf_value_count(ids) < count && !wf_find(taken, wf_value_text(id->value)))
            wf_push(&scratch, ids, id->value);
    }
    WF_TRY(wf_arena_check(&scratch, err));
    if (ids->count < count)
        return WF_OK;
    wf_set(&lease->arena, lease->record, "ids", wf_value_copy(&lease->arena, ids));
    WF_TRY(write_record(lease, err));
    lease->ids = wf_value_get(lease->record, "ids");
    return WF_OK;
}

void wf_lease_release(wf_lease **handle)
{
    wf_lease *lease = *handle;
    if (!lease)
        return;
    if (lease->fd >= 0)
        unlinkat(lease->folder, lease->name, 0);
    wf_close(&lease->fd);
    wf_close(&lease->folder);
    wf_arena_free(&lease->arena);
    free(lease);
    *handle = NULL;
}

int wf_lease_list(const wf_value **out, wf_arena *arena, const char *path, wf_error *err)
{
    WF_AUTO_FD int folder = -1;
    WF_AUTO_FD int folder_lock = -1;
    wf_value *requests = NULL;
    if (wf_exists(path)) {
        WF_TRY(open_folder(&folder, path, err));
        WF_TRY(lock_folder(&folder_lock, folder, err));
        WF_TRY(read_requests(&requests, arena, folder, err));
    }
    *out = requests;
    return WF_OK;
}
