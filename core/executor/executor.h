/* executor.h: the main header of core/executor, which starts one program on a cluster's node.
 *
 * An executor is all that wfrun asks of a cluster's scheduler: to start the program on a node that fits a
 * job, to connect its standard input and output to us, and to say why it waits or has ended. The job itself,
 * its events and its cancellation travel over that connection (core/cluster), so an executor knows nothing of
 * workflows.
 *
 * Resources are what a job needs of a node, and an allocation is what the scheduler gives it. A submission is
 * one program that has been sent to the scheduler; it has arrived once it has spoken from its node. Its
 * launcher is the local process, such as srun, that connects us to it. The submitter is the wfrun that has
 * the run. Any thread may use an executor; a submission belongs to one.
 *
 *   executor.c        chooses an executor by its name
 *   slurm.h           the Slurm executor, in slurm*.c
 *   launcher.h        starts and ends launchers, and their watchdog
 *   wire.h            the framing of messages
 *   submitter_link.h  a node's end of the connection */
#pragma once

#include "executor/launcher.h"

/* What a job needs of a node. */
typedef struct wf_resources {
    const char *name;       /* masked */
    const wf_value *labels; /* its runner labels and group, as a list */
    const char *kind;       /* of devices, or NULL */
    size_t count;           /* 0 for all that one node has */
    bool optional;          /* the job can be skipped for want of them */
    double minutes;         /* with its cleanup; 0 if the job sets no limit */
    const char *node;       /* the only one that will do, or NULL */
} wf_resources;

/* What the scheduler says of a submission. */
typedef struct wf_queue_status {
    enum {
        WF_SUBMITTED, /* nothing to report */
        WF_QUEUED,    /* `why` it waits */
        WF_SUSPENDED, /* so the node is silent */
        WF_RETRY_IT,  /* it never started, because the scheduler was unreachable */
        WF_WITHDRAWN, /* someone cancelled it */
        WF_DROPPED    /* it can never start, or the scheduler has ended it */
    } state;
    char why[800];
    bool cannot_execute; /* from `finish`: the node could not execute the program */
} wf_queue_status;

/* One submitted program. An executor extends it. */
typedef struct wf_submission {
    wf_launcher launcher;
    char id[48]; /* the scheduler's, once known */
    bool has_arrived;
} wf_submission;

typedef struct wf_executor wf_executor;

/* One scheduler's settings and operations. */
struct wf_executor {
    const char *name;        /* as --executor has it */
    const char *title;       /* for messages */
    const char *program;     /* wfrun's path on the nodes */
    const char *workspaces;  /* a folder on each node's own disk, or NULL */
    double silence_seconds;  /* after which a node counts as lost */
    double patience_seconds; /* for which the scheduler may be unreachable */

    /* Returns whether the settings keep a job with these labels on this machine. */
    bool (*keeps_local)(const wf_executor *self, const wf_value *labels);
    /* Makes the request for a node, which also tells the node what it is to get. WF_ENOTFOUND if no node has
     * optional devices. */
    int (*request)(const wf_value **out, wf_arena *arena, const wf_executor *self,
                   const wf_resources *resources, wf_error *err);
    /* Has `argv` started on a node that fits the request. */
    int (*submit)(wf_submission **out, wf_executor *self, const wf_value *request, const wf_value *argv,
                  wf_error *err);
    /* Takes a line that the launcher, or something beside the program, has printed. */
    void (*on_line)(wf_submission *submission, wf_span line);
    /* Says how a submission stands, without blocking. With `is_silent`, the node has sent nothing for a
     * while. */
    wf_queue_status (*status)(wf_submission *submission, bool is_silent);
    /* Frees a submission, and sees to it that it leaves the queue. Unless it went `as_planned`, this waits a
     * moment to learn why it ended; WF_SUBMITTED then has only the launcher's last words. */
    wf_queue_status (*finish)(wf_submission *submission, bool as_planned, const wf_stop *stop);
    /* Gives a command line that runs `argv` on a node that fits the request, on our own streams and with our
     * environment. */
    const wf_value *(*attach)(wf_arena *arena, const wf_executor *self, const wf_value *request,
                              const wf_value *argv, bool has_terminal);
    /* Waits until nothing of ours is queued, and frees the executor. Fails if something may be left. */
    int (*close)(wf_executor *self, const wf_stop *stop, wf_error *err);
};

/* On the node: what the scheduler has given the program. */
typedef struct wf_allocation {
    const char *node, *id;
    unsigned processors;
    wf_value *variables; /* for the steps: the scheduler's own, and the devices as an enclosing lease */
} wf_allocation;

/* What an executor is opened with. */
typedef struct wf_executor_options {
    const char *name;
    const wf_value *settings; /* its part of them */
    const wf_value *env;      /* the user's */
    const char *program;
    const wf_stop *stop;
} wf_executor_options;

/* Opens the executor of that name. Fails unless the scheduler answers. The options' values must outlive the
 * executor. */
WF_MUST_USE int wf_executor_open(wf_executor **out, const wf_executor_options *options, wf_error *err);
/* Reads, on a node, what was allocated for `request`. `env` is what the program was started with. */
WF_MUST_USE int wf_allocation_read(wf_allocation *out, wf_arena *arena, const wf_value *request,
                                   const wf_value *env, wf_error *err);
/* Returns whether a variable describes the submitting process's own allocation or devices, and so is wrong on
 * a node. */
bool wf_is_of_allocation(const char *name);
