/* internal.h: what the submitting side's files share. */
#pragma once

#include "cluster/submit.h"

struct wf_cluster {
    wf_session *session;
    wf_executor *executor; /* NULL once closed */
    unsigned queue_limit;  /* jobs at once, queued or running */
    double started;        /* as in the run's record, by which a node knows that it sees this run */
    const wf_value *about; /* the part of every job spec that is not in the session */
};

/* resources.c */

/* Works out what a job needs of a node. */
WF_MUST_USE int wf_cluster_resources(wf_resources *out, wf_arena *arena, const wf_cluster_job *cluster_job,
                                     wf_error *err);
/* Gives what is stored of the resources with a kept job, so that it can be opened on its node: {executor,
 * labels, kind, count}. */
const wf_value *wf_cluster_describe_resources(wf_arena *arena, const wf_cluster *cluster,
                                              const wf_resources *resources);

/* messages.c. executor/submitter_link.h lists the messages. */

/* The submitter's end of the connection to one job's node. */
typedef struct wf_node_connection {
    const wf_cluster_job *cluster_job;
    wf_job_outcome *outcome;
    wf_arena *arena;
    const wf_value *request, *resources; /* the executor's, and what it was made from */
    wf_submission *submission;
    wf_buf inbox, outbox;
    bool is_greeted;
    const char *node, *id; /* once known */
    wf_value *open_steps;  /* by number, the "step.start" of those that have not ended */
    bool has_ended;        /* the outcome is the node's */
    int signal;            /* that the node's wfrun got */
} wf_node_connection;

/* Handles the whole messages in the inbox. After a failure, no further ones may be handled. */
WF_MUST_USE int wf_node_connection_read(wf_node_connection *connection, wf_error *err);
/* Ends the record of the steps that the node has left open. */
void wf_node_connection_close_steps(wf_node_connection *connection);
