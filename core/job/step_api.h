/* step_api.h: a running step, as the Lua bindings see it: what they may read of it, and do to it and its job.
 *
 * wf_step_run is opaque. One thread at a time may use a step, except through the functions marked "any
 * thread", which a pool's workers call while another worker has the step. Text that is passed
 * in is copied. */
#pragma once

#include "base/glob.h"
#include "git/checkout.h"
#include "job/exec.h"
#include "session/session.h"

/* A job while it runs. It is opaque too. */
typedef struct wf_job_run wf_job_run;
/* A container beside the job, such as one of ctx:container. It lasts as long as the job, even if stopped. */
typedef struct wf_container wf_container;

/* What a step belongs to. None of this changes while its function runs. Any thread. */

wf_job_run *wf_step_job(const wf_step_run *run);
wf_session *wf_step_session(const wf_step_run *run);
const wf_run_config *wf_step_config(const wf_step_run *run);
const wf_cell *wf_step_cell(const wf_step_run *run);
/* Gives the step's name as the log shows it. */
const char *wf_step_name(const wf_step_run *run);
/* Gives the stop that ends the step's work: at its timeout, or when the job is cancelled. */
const wf_stop *wf_step_stop(const wf_step_run *run);
/* Gives the job's masker, which hides the run's secrets and all that the job's steps have masked. */
wf_masker *wf_step_masker(const wf_step_run *run);

/* Gives the state of the job in a warm run, or NULL. `run` may be NULL. */
struct wf_warm_job *wf_step_warm(const wf_step_run *run);
/* Tells whether the step's function is a built-in action's. */
bool wf_step_is_builtin(const wf_step_run *run);

/* What a step sees. */

/* Gives the contexts of the step's expressions, by name. */
const wf_value *wf_step_contexts(const wf_step_run *run);
/* Gives the arena that lasts until the step ends. */
wf_arena *wf_step_arena(wf_step_run *run);
/* Gives the settings for a search from the step's working directory, with the job's view of the files. */
wf_glob wf_step_glob(const wf_step_run *run);
/* Says whether the step's function may use an absolute, normalised path. In a sandbox or container it may use
 * only the job's folder and its mounts. */
bool wf_step_may_use(const wf_step_run *run, const char *path, bool writes);
/* Says whether what the step writes at an absolute path outlasts its job's sandbox or container. */
bool wf_step_may_publish_to(const wf_step_run *run, const char *path);

/* The log and the events. Both are masked. */

/* Gives the job's log, and the number that marks the step's lines in it. Any thread. */
wf_log *wf_step_log(const wf_step_run *run);
int wf_step_number(const wf_step_run *run);
/* Gives a stream into the log that obeys workflow commands and problem matchers, as a command's output does.
 */
wf_stream wf_step_output_stream(wf_step_run *run);
/* Obeys a line if it is a workflow command, and returns whether it is. A wf_line_handler
 * for a wf_step_run. */
bool wf_step_take_command(void *run, wf_span line, bool whole);
/* Makes an event about the step's job. Any thread. */
wf_value *wf_step_job_event(wf_arena *arena, const wf_step_run *run, const char *type);
/* Emits a masked copy of an event. Any thread. */
void wf_step_emit(const wf_step_run *run, const wf_value *event);
/* Emits a warning about the step's job, which the summary repeats. Any thread. */
WF_PRINTF(2, 3) void wf_step_warn(const wf_step_run *run, const char *format, ...);
/* Emits a routine warning: one that only follows from the user's flags or from a key of the workflow, and so
 * comes in every run. A run that passes under --quiet leaves it out. Any thread. */
WF_PRINTF(2, 3) void wf_job_warn_routinely(wf_job_run *job, const char *format, ...);
/* Warns that a stored download stands in for an unreachable server, which leaves the run incomplete. Any
 * thread. */
void wf_step_warn_stale_download(const wf_step_run *run, const char *message);

/* A step's results, and what it leaves for later steps. */

/* Logs an error and makes the step fail. */
WF_PRINTF(2, 3) void wf_step_fail(wf_step_run *run, const char *format, ...);
/* Logs and emits an annotation. `level` is "error", "warning" or "notice". `properties` (may be NULL) can
 * give a title, file and line. */
void wf_step_annotate(wf_step_run *run, const char *level, const char *message, const wf_value *properties);
void wf_step_set_output(wf_step_run *run, const char *name, wf_span value);
/* Sets a variable for the later steps, and for the rest of this one. */
void wf_step_set_env_now(wf_step_run *run, const char *name, wf_span value);
/* Puts a folder first in the PATH of later commands. */
void wf_step_add_path(wf_step_run *run, wf_span folder);
/* Hides a secret in all that the job logs and emits from now on. */
void wf_step_add_mask(wf_step_run *run, wf_span secret);
/* Sets the list of arguments by which $WFRUN_STEP does the work of the step's function again. */
void wf_step_set_repeat_command(wf_step_run *run, const wf_value *arguments);
/* Adds problem matchers, which are written as in a file's `problemMatcher`. */
WF_MUST_USE int wf_step_add_matchers(wf_step_run *run, const wf_value *documents, wf_error *err);
/* Adds Markdown to the job's summary. */
void wf_step_add_summary(wf_step_run *run, wf_span markdown);

/* A step that uses a built-in action. */

/* Gives the action's inputs, or NULL if the step uses none. */
const wf_value *wf_step_action_inputs(const wf_step_run *run);
/* Gives what the action's stages have saved so far, or NULL if the step uses none. */
const wf_value *wf_step_action_state(const wf_step_run *run);
/* Saves a value for the action's later stages. Does nothing in a step that uses none. */
void wf_step_save_state(wf_step_run *run, const char *name, wf_span value);

/* Deferred functions. Each runs as a step of its own at the job's end. */

/* The working directory and variables that a deferred function takes over from the step that deferred it. */
typedef struct wf_deferral {
    const char *cwd;
    const wf_value *env;
} wf_deferral;

/* Notes that the step defers a function, and gives what that takes over. The result lasts as long as the
 * step. */
wf_deferral wf_step_defer(wf_step_run *run);
/* Gives a deferred function's step what it takes over. If that directory is gone, it runs in the workspace,
 * or else in the job's folder. */
void wf_step_enter_deferred(wf_step_run *run, wf_deferral deferral);

/* Commands. `container` is one that the step's function has started, or NULL for the job's own place. */

/* Gives the exec context for a command of the step's function. `more_env` (may be NULL) beats the step's
 * variables, but not those that the container was given. */
wf_exec_context wf_step_function_context(wf_step_run *run, wf_arena *arena, const wf_container *container,
                                         const wf_value *more_env);
/* Writes a function's script to a file, and gives the command that runs it with Lua's default shell. Sets the
 * search path of `exec_context` to where that shell is. */
WF_MUST_USE int wf_step_function_script(const char ***argv, wf_exec_context *exec_context, wf_step_run *run,
                                        wf_arena *arena, const wf_container *container, wf_span script,
                                        wf_error *err);

/* Containers that a function starts. */

/* Adds a container to the job, without starting it. `options` are those of ctx:container, and `lease` is
 * {kind, ids, env} or NULL. */
WF_MUST_USE int wf_step_add_container(wf_container **out, wf_step_run *run, const wf_value *options,
                                      const wf_value *lease, wf_error *err);
/* Gets an added container's image and starts it. Gives the number by which to find it. Any thread. */
WF_MUST_USE int wf_step_start_container(int *number, wf_step_run *run, wf_container *container,
                                        wf_error *err);
/* Finds a container that one of the job's functions has started. */
WF_MUST_USE int wf_step_find_container(wf_container **out, wf_step_run *run, double number, wf_error *err);
/* Ends a container's processes, and removes what it has changed unless it is the job's own. */
WF_MUST_USE int wf_container_stop(wf_container *container, wf_error *err);

/* Checkouts. `options` are those of ctx:checkout. */

/* The folder that a checkout goes into. */
typedef struct wf_checkout_folder {
    const char *path;
    const char *scratch; /* names a folder for the checkout's temporary files */
    int fd;              /* the caller closes it */
} wf_checkout_folder;

/* Opens the folder for a checkout, making it if need be. Fails if it is outside the workspace. */
WF_MUST_USE int wf_step_open_checkout(wf_checkout_folder *out, wf_arena *arena, wf_step_run *run,
                                      const wf_value *options, wf_error *err);
/* Checks out into an opened folder. If that then holds the run's own source, a rerun in the kept job updates
 * it, and a person's edits to it are kept. Any thread. */
WF_MUST_USE int wf_step_check_out(wf_checked_out *out, wf_arena *arena, wf_step_run *run,
                                  const wf_value *options, const wf_checkout_folder *folder, wf_error *err);

/* Shards. */

/* Gives this shard's part of an array of items. */
WF_MUST_USE int wf_step_shard(const wf_value **out, wf_arena *arena, wf_step_run *run, const wf_value *items,
                              wf_error *err);
/* Records how long an item took, for later splits. Of several times for one item, the longest counts. Any
 * thread. */
void wf_step_record_timing(wf_step_run *run, const char *item, double seconds);

/* Devices. Any thread. */

/* What a function asks of the devices. */
typedef struct wf_lease_options {
    const wf_value *request; /* {kind, count} */
    size_t most;             /* that "all" means; 0 for no limit */
    const void *item;        /* tells a pool's items apart; NULL outside a pool */
} wf_lease_options;

/* Waits for devices, and gives {serial, kind, ids, env, parts}, where `parts` has the variables for each
 * single id. The job holds them until they are released, the step is retried or the job ends. */
WF_MUST_USE int wf_step_lease(const wf_value **out, wf_arena *arena, wf_step_run *run,
                              const wf_lease_options *options, wf_error *err);
/* Releases the job's lease with this serial. */
void wf_step_release(wf_step_run *run, size_t serial);
