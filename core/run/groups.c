/* Keeps the cells' places in concurrency groups, which other runs share. */
#include "run/internal.h"

#include "store/concurrency.h"

#include <sys/eventfd.h>

/* A cell's place in a concurrency group. */
typedef struct wf_group_member {
    struct wf_group_member *next;
    wf_cell *cell;
    const char *group;
    wf_ticket ticket;
    bool announced, admitted, cancelled;
} group_member;

/* A bisect shares no group with other runs, which it could cancel. */
static const char *scope_of(const wf_run_config *config)
{
    return config->search ? wf_text_at(config->search, "id") : config->cache_folder;
}

int wf_runner_enter_group(wf_runner *runner, wf_cell *cell, const wf_concurrency *concurrency, wf_error *err)
{
    group_member *member = WF_NEW(runner->arena, group_member);
    if (!member)
        return wf_fail_memory(err);
    *member = (group_member){.next = runner->group_members, .cell = cell, .group = concurrency->group};
    wf_ticket_options options = {.state = runner->config->store.state,
                                 .scope = scope_of(runner->config),
                                 .group = concurrency->group,
                                 .cancel_in_progress = concurrency->cancel_in_progress,
                                 .queue = concurrency->queue};
    WF_TRY(wf_ticket_take(&member->ticket, runner->arena, &options, err));
    runner->group_members = member;
    eventfd_write(runner->wake_fd, 1);
    return WF_OK;
}

void wf_runner_leave_groups(wf_runner *runner, const wf_cell *cell)
{
    for (group_member *member = runner->group_members; member; member = member->next) {
        if (member->cell == cell) {
            wf_ticket_return(&member->ticket);
            eventfd_write(runner->wake_fd, 1);
        }
    }
}

static bool has_left(const group_member *member)
{
    return member->ticket.fd < 0;
}

static void poll_member(wf_runner *runner, group_member *member)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    if (!member->cancelled && wf_ticket_is_cancelled(&member->ticket)) {
        member->cancelled = true;
        wf_schedule_cancel(runner->schedule, member->cell,
                           wf_format(&scratch, "a newer member of the concurrency group '%s' took its place",
                                     member->group));
    } else if (!member->admitted && wf_ticket_is_first(&member->ticket)) {
        member->admitted = true;
        wf_schedule_admit(runner->schedule, member->cell);
    } else if (!member->admitted && !member->announced) {
        member->announced = true;
        wf_session_notice(runner->session, "%s waits for the concurrency group '%s'", member->cell->name,
                          member->group);
    }
}

void wf_runner_poll_groups(wf_runner *runner)
{
    for (group_member *member = runner->group_members; member; member = member->next)
        if (!has_left(member))
            poll_member(runner, member);
    for (group_member **link = &runner->group_members; *link;) {
        if (has_left(*link))
            *link = (*link)->next;
        else
            link = &(*link)->next;
    }
}
