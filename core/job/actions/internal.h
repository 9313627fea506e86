/* internal.h: core/job/actions does what a step's `uses` says.
 *
 * An action has up to three stages. The pre stages of a job's remote actions run before its first step, the
 * main stage at the step, and the post stages after the last step, latest first. A built-in action is written
 * in Lua and stands in for the real one of its name. An extension is an action or primitive of the host's.
 *
 *   actions.c     the stages, an action's inputs, and composite actions
 *   load.c        finds the action that `uses` names
 *   builtin.h     what a built-in action may ask about the real one
 *   pinned.h      what tells the release of an action that is named by a commit
 *   javascript.c  JavaScript actions, and Node.js for them in a container
 *   named_node.c  finds the Node.js that such an action names
 *   container.c   Docker actions
 *   extension.c   calls to the host's extensions */
#pragma once

#include "job/actions/extension.h"
#include "job/internal.h"

/* actions.c */

/* Runs the stage of the step's action that is due, and loads the action first if need be. */
WF_MUST_USE int wf_step_perform_action(wf_step_run *run, wf_error *err);
/* Runs the pre stages of the remote actions that these steps use. */
void wf_run_pre_steps(wf_frame *frame, const wf_steps *steps);
/* Runs the post stage of an action that a job's step has used, or those of the actions inside it. */
void wf_run_post_steps(wf_action_run *action_run);
/* Gives a step's action run, and makes it on first use. NULL when out of memory. */
wf_action_run *wf_action_run_of(wf_frame *frame, const wf_step *step);

/* load.c */

/* Who waits for an action's files: where they are kept, whose lines are logged, and what ends the wait. */
typedef struct wf_action_waiter {
    wf_step_sequence *sequence;
    int step;
    const wf_stop *stop;
} wf_action_waiter;

/* Sets action_run->action to what its step's `uses` names. */
WF_MUST_USE int wf_action_run_load(wf_action_run *action_run, const wf_action_waiter *waiter, wf_error *err);
/* Sets action_run->action to the one in another repository, even if there is a built-in one of that name. */
WF_MUST_USE int wf_action_run_load_remote(wf_action_run *action_run, const wf_action_waiter *waiter,
                                          const wf_reference *reference, wf_error *err);

/* ../repositories.c */

/* Gives the job a copy of its own of an action's repository, or of the run's if `reference` is NULL. */
WF_MUST_USE int wf_job_copy_repository(const char **out, wf_step_sequence *sequence,
                                       const wf_reference *reference, int step, const wf_stop *stop,
                                       wf_error *err);

/* javascript.c */

/* Runs a stage of a JavaScript action, with the variables in run->action_env. */
WF_MUST_USE int wf_step_run_javascript(wf_step_run *run, const wf_action *action, wf_error *err);
/* Mounts the folder that has the copies of this machine's Node.js. */
WF_MUST_USE int wf_mount_nodejs(wf_mounts *mounts, const wf_run_config *config, wf_error *err);

/* named_node.c. Each gives the path in `fs` of a Node.js with this major version, or NULL. */

/* Looks in the tool cache that a `runner` context names. */
const char *wf_node_in_tool_cache(wf_arena *arena, const wf_fs *fs, const wf_value *runner, unsigned major);
/* Looks on the user's PATH, and then where version managers install. */
const char *wf_node_on_machine(wf_arena *arena, const wf_fs *fs, const wf_value *user_env, unsigned major);

/* container.c */

/* Runs a stage of a Docker action in a container of its own, with the variables in run->action_env. */
WF_MUST_USE int wf_step_run_container(wf_step_run *run, const wf_action *action, wf_error *err);
/* Makes the action that `docker://IMAGE` stands for. */
const wf_action *wf_image_action(wf_arena *arena, const char *uses);
/* Makes the action of a folder that has a Dockerfile but no manifest; NULL if it has no Dockerfile. */
const wf_action *wf_bare_docker_action(wf_step_sequence *sequence, const char *folder);

/* extension.c */

/* Runs an action of the host's as the step's work. */
WF_MUST_USE int wf_step_run_extension(wf_step_run *run, const wf_extension *extension, wf_error *err);
