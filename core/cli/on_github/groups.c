/* Puts each step's output in a group of GitHub's log, one job after another. */
#include "cli/on_github/on_github.h"

#include "base/file.h"
#include "cli/console/output.h"

#include <stdlib.h>
#include <unistd.h>

typedef struct grouped_job {
    struct grouped_job *next;
    int number;
    int spool; /* -1 while it has none */
    bool is_in_group;
} grouped_job;

static grouped_job *new_job(int number)
{
    grouped_job *job = malloc(sizeof *job);
    if (job)
        *job = (grouped_job){.number = number, .spool = -1};
    return job;
}

static void free_job(grouped_job *job)
{
    if (job)
        wf_close(&job->spool);
    free(job);
}

/* Gives the link to a job, or the one at the list's end. */
static grouped_job **find_job(job_groups *groups, const wf_value *event)
{
    grouped_job **link = &groups->jobs;
    while (*link && (*link)->number != (int)wf_number_at(event, "job"))
        link = &(*link)->next;
    return link;
}

static void end_group(grouped_job *job)
{
    if (job->is_in_group)
        on_github_command("endgroup", NULL, "");
    job->is_in_group = false;
}

/* Prints a job's spool, and removes it. */
static void print_spool(grouped_job *job)
{
    char chunk[64 << 10];
    ssize_t got = 0;
    for (off_t at = 0; job->spool >= 0 && (got = pread(job->spool, chunk, sizeof chunk, at)) > 0; at += got)
        out_write_unguarded((wf_span){chunk, (size_t)got});
    wf_close(&job->spool);
}

void groups_before_event(job_groups *groups, const run_view *view, const wf_value *event, const char *folder)
{
    const char *type = wf_text_at(event, "type");
    grouped_job **link = find_job(groups, event);
    if (!*link && wf_streq(type, "job.start"))
        *link = new_job((int)wf_number_at(event, "job"));
    grouped_job *job = *link;
    if (!job)
        return;
    wf_error ignored; /* without a spool its lines are printed at once, which only spoils the groups */
    bool waits = job != groups->jobs;
    if (waits && (job->spool >= 0 || wf_open_nameless_file(&job->spool, folder, &ignored) == 0))
        out_divert(job->spool);
    if (!wf_word_in(type, "step.start job.end"))
        return;
    end_group(job);
    if (wf_streq(type, "job.end"))
        return;
    WF_AUTO_ARENA wf_arena scratch = {0};
    on_github_command("group", NULL,
                      wf_format(&scratch, "%s: %s", wf_text_at(run_view_job(view, event), "name"),
                                wf_text_at(event, "name")));
    job->is_in_group = true;
}

/* Keeps the spool of a job that has ended before its turn. One file serves all, since they may be hundreds.
 */
static void set_aside(job_groups *groups, grouped_job *job)
{
    if (!groups->ended) {
        groups->ended = job;
        return;
    }
    out_divert(groups->ended->spool);
    print_spool(job);
    out_divert(-1);
    free_job(job);
}

static void print_ended(job_groups *groups)
{
    if (groups->ended)
        print_spool(groups->ended);
    free_job(groups->ended);
    groups->ended = NULL;
}

void groups_after_event(job_groups *groups, const wf_value *event)
{
    out_divert(-1);
    grouped_job **link = find_job(groups, event);
    grouped_job *job = *link;
    if (!job || !wf_streq(wf_text_at(event, "type"), "job.end"))
        return;
    *link = job->next;
    if (link != &groups->jobs) {
        set_aside(groups, job);
        return;
    }
    free_job(job);
    print_ended(groups);
    if (groups->jobs)
        print_spool(groups->jobs);
}

void groups_flush(job_groups *groups)
{
    for (grouped_job *job = groups->jobs; job; job = job->next) {
        print_spool(job);
        end_group(job);
    }
    print_ended(groups);
}

void groups_free(job_groups *groups)
{
    while (groups->jobs) {
        grouped_job *job = groups->jobs;
        groups->jobs = job->next;
        free_job(job);
    }
    free_job(groups->ended);
    groups->ended = NULL;
}
