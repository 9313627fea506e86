/* on_github.h: what wfrun adds to its output when it runs in a step on GitHub. The runner of that step, the
 * outer runner, reads workflow commands from it. Only the main thread prints.
 *
 *   commands.c      writes a command
 *   groups.c        puts each step's output in a group, one job after another
 *   annotations.c   passes on the run's failures and annotations
 *   step_summary.c  writes the run to the outer step's summary
 *
 * console/output.c keeps all other text from acting as a command. */
#pragma once

#include "cli/run_view.h"

/* commands.c */

/* Prints a workflow command, at the start of a line. `properties` maps names to strings, or is NULL. */
void on_github_command(const char *name, const wf_value *properties, const char *data);

/* groups.c */

/* GitHub's groups can neither nest nor interleave. So only one job is live, and prints as it runs. The others
 * print to a file each, their spool, until it is their turn. A zeroed one has no jobs. */
typedef struct job_groups {
    struct grouped_job *jobs; /* that run, the live one first */
    struct grouped_job
        *ended; /* has the spools of all those that have ended while they waited; may be NULL */
} job_groups;

/* Sends what is printed next to where the output of an event's job goes, and starts or ends its group. Follow
 * with groups_after_event, once the event is shown. `folder` is for the spools. */
void groups_before_event(job_groups *groups, const run_view *view, const wf_value *event, const char *folder);
void groups_after_event(job_groups *groups, const wf_value *event);
/* Ends every group and prints every spool, for when wfrun may soon be killed or is about to end. */
void groups_flush(job_groups *groups);
void groups_free(job_groups *groups);

/* annotations.c */

/* Annotates a diagnostic about a workflow's file. `root` is that of the repository. */
void on_github_annotate_fault(const run_view *view, const wf_value *fault, const char *root);
/* Annotates what failed in a run that has ended, and passes on its annotations and warnings. */
void on_github_annotate(run_view *view, const char *root);

/* step_summary.c */

/* Appends a run that has ended to the file that GITHUB_STEP_SUMMARY names, if that is set. */
void on_github_write_summary(run_view *view);
