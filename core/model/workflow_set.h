/* workflow_set.h: several workflows that one event starts, as one workflow that a run can schedule.
 *
 * Each member of a set is a job that calls the member's workflow and needs no other. So the job `test` of
 * ci.yml has the id "ci/test". Its local id is "test": the one that it has when ci.yml runs alone. */
#pragma once

#include "model/workflow.h"

/* One workflow of a set. */
typedef struct wf_member {
    const char *id;
    const char *name;            /* as its jobs' names start */
    const char *label;           /* of its file */
    unsigned number;             /* from 1, among all the files that were considered */
    const wf_workflow *workflow; /* NULL if there is a fault */
    const char *fault;           /* why it cannot run, or NULL */
    const wf_value *inputs;      /* its `inputs` context, once the event's values are known */
} wf_member;

/* Gives an id for each of these paths: the file's name, without its ending unless another has the same. */
const wf_value *wf_member_ids(wf_arena *arena, const wf_value *paths);
/* Makes the set of `count` members, which it keeps using. Gives NULL when out of memory. */
wf_workflow *wf_workflow_set_build(wf_arena *arena, wf_member *members, size_t count);

/* Finds the member that the job with this id belongs to. Gives NULL unless `workflow` is a set. */
const wf_member *wf_member_of(const wf_workflow *workflow, const char *id);
/* Gives the workflow that the event started: the member's, or without a member the run's own. */
const wf_workflow *wf_started_workflow(const wf_member *member, const wf_workflow *of_run);
/* Gives a job's local id. `member` may be NULL. */
const char *wf_local_id(const wf_member *member, const char *id);
/* Gives the name that a job has when its workflow runs alone. `member` may be NULL. */
const char *wf_local_name(const wf_member *member, const char *name);
