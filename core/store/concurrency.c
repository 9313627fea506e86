#include "store/concurrency.h"

#include "base/digest.h"
#include "base/file.h"

#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>

static const char *ticket_path(wf_arena *arena, const char *folder, uint64_t number)
{
    return wf_format(arena, "%s/%020" PRIu64, folder, number);
}

/* Takes the one lock that guards all groups, so that an empty group's folder can be removed. */
static int lock_groups(int *out, wf_arena *arena, const char *folder, wf_error *err)
{
    return wf_lock(out, wf_path_join(arena, wf_path_parent(arena, folder), "lock"), LOCK_EX, err);
}

int wf_ticket_take(wf_ticket *out, wf_arena *arena, const wf_ticket_options *options, wf_error *err)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    WF_AUTO_BUF wf_buf key = {0};
    wf_buf_printf(&key, "%s\n", options->scope);
    wf_fold(&key, wf_span_of(options->group));
    const char *folder =
        wf_format(arena, "%s/groups/%s", options->state, wf_digest_name(arena, wf_buf_keep(&key, arena)));
    *out = (wf_ticket){.folder = folder, .fd = -1};
    WF_AUTO_FD int lock = -1;
    wf_value *names = NULL;
    WF_TRY(wf_arena_check(arena, err));
    WF_TRY(wf_make_folders(wf_path_parent(&scratch, folder), 0700, err));
    WF_TRY(lock_groups(&lock, &scratch, folder, err));
    WF_TRY(wf_make_folders(folder, 0700, err));
    WF_TRY(wf_list_folder(&names, &scratch, AT_FDCWD, folder, err));

    bool is_first = true; /* the first member is running, and the others are pending */
    WF_EACH(name, names) {
        const char *path = wf_path_join(&scratch, folder, wf_value_text(name->value));
        if (!wf_parse_digits(wf_value_span(name->value), 10, &out->number) || !wf_is_locked(path)) {
            unlink(path);
            continue;
        }
        bool cancels = is_first ? options->cancel_in_progress : !options->queue;
        /* Its holder takes a ticket that is not empty for cancelled. */
        if (cancels && truncate(path, 1) < 0)
            return wf_fail_errno(err, "cancel an earlier member of the concurrency group '%s'",
                                 options->group);
        is_first = false;
    }
    out->found_nobody = is_first;
    out->number++;
    return wf_lock(&out->fd, ticket_path(&scratch, folder, out->number), LOCK_EX, err);
}

bool wf_ticket_is_first(const wf_ticket *ticket)
{
    if (ticket->found_nobody)
        return true;
    WF_AUTO_ARENA wf_arena scratch = {0};
    const wf_value *names = wf_names_in(&scratch, ticket->folder);
    WF_EACH(name, names) {
        uint64_t number;
        if (wf_parse_digits(wf_value_span(name->value), 10, &number) && number < ticket->number &&
            wf_is_locked(ticket_path(&scratch, ticket->folder, number)))
            return false;
    }
    return names != NULL || !wf_exists(ticket->folder);
}

bool wf_ticket_is_cancelled(const wf_ticket *ticket)
{
    struct stat info;
    return fstat(ticket->fd, &info) == 0 && info.st_size > 0;
}

void wf_ticket_return(wf_ticket *ticket)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    WF_AUTO_FD int lock = -1;
    wf_error ignored;
    if (ticket->fd >= 0 && lock_groups(&lock, &scratch, ticket->folder, &ignored) == 0) {
        unlink(ticket_path(&scratch, ticket->folder, ticket->number));
        rmdir(ticket->folder);
    }
    wf_close(&ticket->fd);
}
