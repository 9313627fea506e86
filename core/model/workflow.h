/* workflow.h: the model that Lua and YAML both load into. It never changes once loaded.
 *
 * core/model turns a file into a checked workflow or action, and says what is wrong with it. A file is read
 * into a document, the document is checked against a schema, and the model is built from the result.
 *
 *   loader.h           loads a workflow and those that it calls; the place to start
 *   yaml/reader.h      YAML into a document
 *   schema.h           checks a document, and compiles its expressions
 *   workflow_schema.h  the keys of a workflow (workflow_schema.c), of `on` (trigger_schema.c) and of an
 *                      action (action_schema.c)
 *   workflow.h         builds jobs (workflow.c), steps (steps.c) and triggers (triggers.c), and parses
 *                      what follows `uses` (reference.c)
 *   workflow_set.h     several workflows that one event starts, as one
 *   action.h           builds an action
 *   inputs.h           a workflow's inputs, and what a job gives to a workflow that it calls
 *   matrix.h           a job's strategy into its cells
 *   filters.h          whether an event passes the filters under `on`; filter_pattern.h has their patterns
 *   cron.h             the five fields of a schedule
 *   secrets.h          which secrets a part of a workflow reads
 *   diagnostics.h      gathers errors and warnings
 *   lint.h             warnings about a valid workflow
 *   convert.h          a YAML workflow as Lua, laid out by lua_text.h
 *
 * Terms:
 *   document    the tree of values, with positions, that a YAML file holds or a Lua file returns
 *   dialect     whether a document came from YAML or from Lua, which spell some keys differently
 *   schema      a description of what a part of a document may hold
 *   checked     said of a tree that has been through its schema: it has YAML's keys, and compiled templates
 *   diagnostic  an error or a warning about a file, with its position
 *   refusal     a warning about something that wfrun can run, but GitHub refuses
 *   cell        one combination of a matrix, which runs as one job
 *   reference   what follows `uses`
 *   label       a file's path as messages show it; of a cell, its values as the job's name shows them
 *
 * In the structs below, a wf_value field is a part of the checked document, or NULL where the key was left
 * out. */
#pragma once

#include "model/schema.h"

/* The most levels of workflows or composite actions inside each other. */
enum { WF_MAX_NESTING = 10 };
/* The most steps in all the composite actions inside one step of a job. */
enum { WF_MAX_INNER_STEPS = 10000 };

/* The `if` of a job or step. The expression decides first; then a Lua function, if there is one, is asked. */
typedef struct wf_condition {
    const wf_value *expression; /* NULL for success() */
    const wf_value *function;
} wf_condition;

typedef enum wf_step_kind { WF_STEP_RUN, WF_STEP_USES, WF_STEP_WAIT, WF_STEP_CANCEL } wf_step_kind;

typedef struct wf_step {
    wf_step_kind kind;
    const wf_value *document;
    const char *id; /* generated ones start with "__" */
    wf_condition condition;
    const wf_value *name, *env, *timeout_minutes, *continue_on_error;
    const wf_value *run; /* a script, an argument list or a function */
    const wf_value *shell, *working_directory, *ok_exit_codes, *junit;
    const char *uses;
    const wf_value *with;
    unsigned attempts;
    double delay_seconds;
    bool background;
    const wf_value *targets; /* the ids to wait for or cancel; NULL for all */
} wf_step;

typedef struct wf_steps {
    wf_step *items;
    size_t count;
} wf_steps;

typedef struct wf_job {
    const wf_value *document;
    wf_pos pos;
    const char *id;
    size_t *needs; /* indexes into the workflow's jobs */
    size_t need_count;
    wf_condition condition;
    const wf_value *name, *strategy, *concurrency;
    size_t known_cells; /* 1 if an expression makes its matrix */

    /* A job has either steps, */
    const wf_value *runs_on, *timeout_minutes, *cancel_timeout_minutes, *continue_on_error, *env, *outputs;
    const wf_value *defaults; /* what stands under defaults.run */
    wf_steps steps;

    /* or a workflow to call. */
    const wf_value *uses, *with, *secrets;
    const struct wf_workflow *called; /* NULL if it is in a repository that is not at hand */
    struct wf_member *member;         /* what the job stands for in a set (workflow_set.h), or NULL */
} wf_job;

typedef struct wf_workflow {
    const wf_value *document;
    wf_dialect dialect;
    const char *path;         /* absolute */
    const char *foreign_root; /* the folder of its repository, unless that is the run's own */
    const char *label;        /* the path as messages show it */
    const char *name;
    const wf_value *triggers; /* event -> its settings; NULL takes any event */
    const wf_value *env, *concurrency, *defaults;
    const wf_value *inputs;  /* Lua's, for every event */
    const wf_value *outputs; /* name -> template */
    bool whole_minutes;      /* timeouts are cut to whole minutes, as on GitHub */
    bool is_set;             /* its jobs are the members of a set; `path` is their folder */
    wf_job *jobs;
    size_t job_count;
    int height;        /* of the calls below it, itself included */
    size_t total_jobs; /* its known cells, with those of the workflows that they call */
} wf_workflow;

/* Builds the model from a document, and reports what is wrong. Calls are left for the loader to resolve.
 * Returns NULL if too little of it is usable. */
wf_workflow *wf_workflow_build(wf_diagnostics *diagnostics, const wf_value *document, wf_dialect dialect);
/* Builds the steps of a job or a composite action from its checked `steps`. */
wf_steps wf_steps_build(wf_diagnostics *diagnostics, const wf_value *list);
/* Builds an object of each event's settings from a checked `on`. NULL stays NULL. */
const wf_value *wf_triggers_build(wf_diagnostics *diagnostics, const wf_value *on);
/* Builds a condition from a checked `if`, which may be NULL. */
wf_condition wf_condition_of(const wf_value *checked);
/* Reports an id that GitHub would refuse. */
void wf_check_id(wf_diagnostics *diagnostics, wf_pos pos, const char *what, const char *id);

/* Finds one of the workflow's own jobs by its id, or returns NULL. */
const wf_job *wf_workflow_job(const wf_workflow *workflow, const char *id);
/* Returns whether the event triggers the workflow. */
bool wf_workflow_takes(const wf_workflow *workflow, const char *event);
/* Returns the definitions of the inputs that the workflow takes on this event. */
const wf_value *wf_workflow_inputs(const wf_workflow *workflow, const char *event);

typedef struct wf_cache_access {
    bool may_restore, may_save;
} wf_cache_access;

/* Returns what `cache-mode` allows the job with a path such as "caller/job". A job's mode beats its
 * workflow's, and a called workflow gets no more than its caller has. If none has a mode, the event decides.
 */
wf_cache_access wf_workflow_cache_access(const wf_workflow *workflow, const char *job_path,
                                         const char *event);

/* What follows `uses`. */
typedef struct wf_reference {
    /* ./path is in the workspace, and $/path in the repository of the file that says so. */
    enum { WF_USES_LOCAL, WF_USES_SELF, WF_USES_REMOTE, WF_USES_IMAGE } kind;
    const char *repository; /* owner/name */
    const char *path;       /* inside the repository or workspace; "" for its root */
    const char *ref;
} wf_reference;

/* Parses what follows `uses`. Returns false if it has none of the allowed forms. */
bool wf_reference_parse(wf_reference *out, wf_arena *arena, const char *uses);

/* Finds the step with this id, name or number from 1. Gives the count of steps if there is none. */
size_t wf_step_index(const wf_steps *steps, const char *name);
/* Adds a key to `names` for each step, for a message: its id, its name, or its number and what it does. */
void wf_add_step_names(wf_arena *arena, wf_value *names, const wf_steps *steps);
/* Finds the job with an id such as "caller/job", or gives NULL. Moves *workflow on to that job's workflow. */
const wf_job *wf_job_by_path(const wf_workflow **workflow, const char *id);
