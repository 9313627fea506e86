/* slurm.h: the Slurm executor, for the files that share its work.
 *
 * Each job is one srun, not a batch job. Its input and output are a connection that Slurm authenticates and
 * stores nowhere, which secrets and live logs need, and srun learns of a job's start and end
 * without asking. */
#pragma once

#include "executor/executor.h"

/* The state of a job that the controller once listed and now does not. */
#define WF_SLURM_UNLISTED "UNLISTED"

/* One srun, and what is known of its job. */
typedef struct wf_slurm_submission {
    wf_submission base;
    struct wf_slurm *slurm;
    struct wf_slurm_submission *next;
    unsigned serial;
    bool has_to_wait;                /* as a step; apart from the flags below, which gcc reads as one word */
    int64_t submitted_at, placed_at; /* `placed_at` is 0 while it is pending */
    char arguments[300];             /* srun's arguments, for messages */
    wf_buf printed;                  /* the last lines that were not mere progress */
    unsigned causes;                 /* the endings that those have named, as bits */

    /* Under the queue's lock. */
    bool is_watched, is_urgent, is_listed, has_several_partitions;
    char state[32], reason[200], listed_id[24];
} wf_slurm_submission;

/* One thread asks the controller about all the submissions at once, and cancels what they have
 * left behind. */
typedef struct wf_slurm_queue {
    pthread_mutex_t lock;
    pthread_t thread;
    int woken;
    wf_alarm closing;
    wf_slurm_submission *submissions;
    unsigned serials;
    char token[40];            /* starts the comment of each of our jobs */
    bool may_have_strays;      /* live jobs of ours that no submission has */
    bool may_have_left_job;    /* some submission has ever ended so that it might leave one */
    int64_t unreachable_since; /* 0 while the controller answers */
    wf_error failure;          /* of the last listing that failed */
    bool was_unreachable;      /* that failure may pass once the controller is back */
} wf_slurm_queue;

/* The Slurm executor. */
typedef struct wf_slurm {
    wf_executor base;
    wf_arena arena;
    const wf_value *settings;
    const char *srun, *search_path;
    const char **env;       /* for Slurm's commands: nothing in it is a secret of the run */
    const char *allocation; /* the job that we are inside, or NULL */
    bool is_in_step;        /* which holds the allocation's resources already */
    wf_value *node_types;   /* of {partition, gres}, for each type of node */
    wf_value *features;     /* by node of the allocation, with commas between them */
    wf_slurm_queue queue;
    wf_launcher watchdog;
} wf_slurm;

/* slurm.c */

WF_MUST_USE int wf_slurm_open(wf_executor **out, const wf_executor_options *options, wf_error *err);
/* Runs one of Slurm's commands. The error is Slurm's own words. After a failure, *is_unreachable (may be
 * NULL) says whether the command may work once the controller is back. */
WF_MUST_USE int wf_slurm_call(wf_buf *out, bool *is_unreachable, const char *const *argv,
                              const char *const *env, const char *search_path, const wf_stop *stop,
                              wf_error *err);

/* slurm_request.c */

bool wf_slurm_keeps_local(const wf_executor *self, const wf_value *labels);
WF_MUST_USE int wf_slurm_request(const wf_value **out, wf_arena *arena, const wf_executor *self,
                                 const wf_resources *resources, wf_error *err);
/* Takes the next entry off a list such as "gpu:a100:2(IDX:0,2),nic:1" whose name is `gres`, or starts with
 * it. *detail is what stands in its brackets. */
bool wf_slurm_next_gres(wf_span *list, const char *gres, uint64_t *count, wf_span *detail);
/* Gives the GRES lists of a job's nodes, from `scontrol --details show job`. */
const wf_value *wf_slurm_job_gres(wf_arena *arena, const char *shown);

/* slurm_queue.c */

WF_MUST_USE int wf_slurm_queue_start(wf_slurm *slurm, wf_error *err);
void wf_slurm_queue_add(wf_slurm_submission *submission);
/* Has a submission looked up from time to time, or no longer. */
void wf_slurm_queue_watch(wf_slurm_submission *submission, bool is_watched);
/* Waits a few seconds at most for a fresh listing. */
void wf_slurm_queue_refresh(wf_slurm_submission *submission, const wf_stop *stop);
/* Forgets a submission. With `may_be_left`, its job is looked for and cancelled. */
void wf_slurm_queue_remove(wf_slurm_submission *submission, bool may_be_left);
/* Ends the thread, and waits until none of our jobs is in the queue. Fails if one may be left. */
WF_MUST_USE int wf_slurm_queue_end(wf_slurm *slurm, const wf_stop *stop, wf_error *err);

/* slurm_status.c */

void wf_slurm_on_line(wf_submission *submission, wf_span line);
wf_queue_status wf_slurm_status(wf_submission *submission, bool is_silent);
wf_queue_status wf_slurm_finish(wf_submission *submission, bool as_planned, const wf_stop *stop);
/* Returns whether a command that printed these words may work once the controller is back. */
bool wf_slurm_is_unreachable(const char *words);

/* slurm_allocation.c */

WF_MUST_USE int wf_slurm_read_allocation(wf_allocation *out, wf_arena *arena, const wf_value *request,
                                         const wf_value *env, wf_error *err);
