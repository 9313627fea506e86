/* wfrun.h: checks, plans and runs Lua and GitHub workflows. The manual's page "Embedding" has examples.
 *
 * Errors. A function that can fail returns WF_OK or a negative code, and then says why in `err`, unless that
 * is NULL. Outputs come first and are written only on success. No error spoils a handle.
 *
 * Ownership. What comes through a `**out` is the caller's to free; any other pointer that is returned is
 * borrowed. Arguments are copied, except `user` pointers. A function that frees accepts NULL.
 *
 * The process. The library never exits, prints, handles a signal, reaps a child that is not its own, or
 * changes the folder, environment or locale. Its threads block all signals, and its descriptors are
 * close-on-exec. Callbacks run in the host's locale, and must return: no longjmp and no exception may leave
 * one. */
#ifndef WFRUN_H
#define WFRUN_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef WF_API
#define WF_API __attribute__((visibility("default")))
#endif

#define WF_VERSION "0.2.0"

/* The WF_VERSION of the library that is loaded. Any thread. */
WF_API const char *wf_version(void);

/* Later releases may add codes. */
enum {
    WF_OK = 0,
    WF_ENOMEM = -1,
    WF_EINVAL = -2, /* bad input: a workflow, an expression, an option, a NULL */
    WF_ENOTFOUND = -3,
    WF_EEXISTS = -4,
    WF_ESYSTEM = -5,  /* the machine refused: a full disk, no permission */
    WF_ESTOPPED = -6, /* cancelled or timed out */
    WF_ESTATE = -7,   /* the handle is not in a state for this call */
    WF_ECALLBACK = -8 /* one of the host's callbacks failed */
};

/* Owns no memory. A longer message is cut. */
typedef struct wf_error {
    int code;
    char message[1024];
} wf_error;

/* Values: JSON's data model. NULL reads as null, and a read of the wrong type gives NULL, 0 or "". A value
 * never changes, so any thread may read it. Its parts and texts live as long as it does. */

typedef struct wf_value wf_value;

typedef enum wf_type {
    WF_TYPE_NULL,
    WF_TYPE_BOOLEAN,
    WF_TYPE_NUMBER,
    WF_TYPE_STRING,
    WF_TYPE_ARRAY,
    WF_TYPE_OBJECT
} wf_type;

WF_API wf_type wf_value_type(const wf_value *value);
/* Of an array or an object. */
WF_API size_t wf_value_count(const wf_value *collection);
WF_API const wf_value *wf_value_at(const wf_value *collection, size_t index);
WF_API const char *wf_value_key(const wf_value *object, size_t index);
WF_API const wf_value *wf_value_get(const wf_value *object, const char *key);
/* The text ends in NUL, but a step's output may also hold NUL bytes: see wf_value_length. */
WF_API const char *wf_value_text(const wf_value *string);
WF_API size_t wf_value_length(const wf_value *string);
WF_API double wf_value_number(const wf_value *number);
/* As an `if` would take it. It also reads a boolean. */
WF_API bool wf_value_truthy(const wf_value *value);
/* *out is a string: the value as one line of JSON. */
WF_API int wf_value_json(wf_value **out, const wf_value *value, wf_error *err);
WF_API void wf_value_free(wf_value *value);

/* Engines: a folder with its repository, an environment and the settings. Any thread, at any time. */

typedef struct wf_engine wf_engine;

/* Set `version`, and zero what you do not set. */
#define WF_ENGINE_OPTIONS_VERSION 1
typedef struct wf_engine_options {
    unsigned version;
    const char *directory;          /* acts as the current folder; NULL for the real one */
    const char *const *environment; /* NAME=VALUE, ending in NULL; NULL for the process's */
    const char *program;            /* the wfrun command: WFRUN_BIN for steps. NULL leaves that unset */
} wf_engine_options;

/* Finds the repository and reads the settings. `options` may be NULL. */
WF_API int wf_engine_new(wf_engine **out, const wf_engine_options *options, wf_error *err);
/* What it found: `directory`, `root` (the repository's, or else the directory), `is_repository`, `state` (the
 * folder of stored runs) and the setting `log_limit`. It lives as long as the engine. */
WF_API const wf_value *wf_engine_info(const wf_engine *engine);
/* No other call may be using the engine, but its runs may go on: they keep what they need. */
WF_API void wf_engine_free(wf_engine *engine);

/* The host's own actions and primitives. */

/* One use of either. It lives until the callback returns, and is for one thread at a time. */
typedef struct wf_call wf_call;

/* Runs on one of the library's threads, on several at once if jobs or workers use it, and outside any
 * sandbox. Any result but WF_OK fails the call, with the message that it has written to `err`. It cannot be
 * interrupted, so let long work ask wf_call_wait. */
typedef int (*wf_call_cb)(wf_call *call, void *user, wf_error *err);

/* Makes `uses: OWNER/NAME@any-ref` call `callback`, in place of a built-in or remote action of that name.
 * Both functions apply to the checks, plans and runs that are made afterwards, and give WF_EEXISTS for a name
 * that is taken. `user` must last as long as the engine and its runs. */
WF_API int wf_engine_add_action(wf_engine *engine, const char *name, wf_call_cb callback, void *user,
                                wf_error *err);
/* Gives Lua steps `ctx:NAME(argument)`, which raises if the callback fails. */
WF_API int wf_engine_add_primitive(wf_engine *engine, const char *name, wf_call_cb callback, void *user,
                                   wf_error *err);

/* An action's `with`, as an object of strings, or a primitive's argument. */
WF_API const wf_value *wf_call_input(const wf_call *call);
/* The step's contexts by name: `github`, `env`, `matrix`, `secrets` and the rest. They are not masked. */
WF_API const wf_value *wf_call_contexts(const wf_call *call);
/* Adds a line to the step's output. Like a command's, it is masked, and `::warning::` and such count. */
WF_API int wf_call_print(wf_call *call, const char *line, wf_error *err);
/* Sets an output of the step. */
WF_API int wf_call_output(wf_call *call, const char *name, const char *text, wf_error *err);
/* Each sets what a primitive returns, which is otherwise nil. WF_ESTATE in an action. */
WF_API int wf_call_return_text(wf_call *call, const char *text, size_t length, wf_error *err);
WF_API int wf_call_return_json(wf_call *call, const char *json, wf_error *err);
/* Waits until `fd` is readable (-1: none) or `timeout_ms` has passed (-1: no limit; 0 only asks). Gives
 * WF_OK for either, and WF_ESTOPPED as soon as the step is cancelled or has timed out: the callback should
 * then return. */
WF_API int wf_call_wait(wf_call *call, int fd, int timeout_ms, wf_error *err);

/* Options. Their callbacks are called only from inside a wf_ function, on that function's thread. */

/* The event lives until the callback returns. The manual's page "Events" lists them. Any result but 0 makes
 * the function that delivers it give WF_ECALLBACK. */
typedef int (*wf_event_cb)(const wf_value *event, void *user);

/* Sets *value to a secret's text, which is copied at once, or leaves it NULL if there is no such secret. It
 * is asked for each bare NAME in `secrets`, before the environment is; and, when a run starts, for each
 * `secrets.NAME` in the selected jobs' expressions that has no value yet. Any result but WF_OK gives
 * WF_ECALLBACK, with the message that it has written to `err`. */
typedef int (*wf_secret_cb)(const char **value, const char *name, void *user, wf_error *err);

/* What to run and with which values. Set `version`, and zero what you do not set. Lists end in NULL. From
 * `jobs` on, each field means what the command's flag of that name does. NULL stands for the defaults. */
#define WF_OPTIONS_VERSION 6
typedef struct wf_options {
    unsigned version;
    wf_event_cb on_event;
    wf_secret_cb on_secret;
    void *user; /* for both */

    /* The workflow's text, instead of what is at its path. The path, which need not exist, still gives its
     * language, its name in messages and the folder of its modules. */
    const char *text;

    const char *const *jobs;   /* ID or CALLER/ID */
    const char *const *matrix; /* KEY=VALUE */
    const char *event;
    const char *payload_file;
    const char *ref;

    /* NAME=VALUE, or NAME to take the value from the engine's environment. */
    const char *const *inputs;
    const char *const *env;
    const char *const *vars;
    const char *const *secrets;
    const char *const *input_files;
    const char *const *env_files;
    const char *const *var_files;
    const char *const *secret_files;
    bool inherit_env;

    const char *const *actions; /* OWNER/REPO@REF=DIR */
    const char *const *stubs;   /* patterns */
    const char *const *allow;   /* "lua", "docker" */
    const char *isolation;      /* NULL, "host" or "sandbox" */
    unsigned parallel;          /* 0 for the settings' value */
    bool strict;
    const char *const *devices; /* KIND=ID,ID */
    double monitor_seconds;     /* between samples; 0 for none */

    const char *engine;           /* NULL, "builtin", "docker" or "podman" */
    const char *const *platforms; /* LABEL=IMAGE */
    const char *const *mounts;    /* folders */
    bool offline;
    bool publish, no_publish;
    const char *executor; /* NULL, "local" or "slurm", which needs the engine's `program` */

    /* From version 2. */
    const char *const *environments; /* the names whose jobs may run, as --environment gives them */

    /* From version 3. */
    const char *const *shares;     /* folders and files, as --share gives them */
    const char *const *host_ports; /* numbers, as --host-port gives them */

    /* From version 4. */
    bool ignore_filters;

    /* From version 5. */
    bool warm;

    /* From version 6. */
    const char *const *tests; /* names, as --test gives them */
} wf_options;

/* These run no step, though loading a Lua file runs its top level; YAML may call one only if `allow` has
 * "lua". Any thread. */

/* Loads a workflow and reports each fault as a "fault" event. Gives WF_EINVAL if any is an error; without
 * `on_event`, the message then has the errors. wf_plan and wf_run_start do the same. */
WF_API int wf_check(wf_engine *engine, const char *path, const wf_options *options, wf_error *err);
/* What `wfrun plan --json` prints: the jobs, their needs and the matrix cells known before a run. */
WF_API int wf_plan(wf_value **out, wf_engine *engine, const char *path, const wf_options *options,
                   wf_error *err);
/* Evaluates an expression. The keys of `context_json` are the only named values; with NULL, the contexts are
 * those of a step in a run with these options. */
WF_API int wf_eval(wf_value **out, wf_engine *engine, const char *expression, const char *context_json,
                   const wf_options *options, wf_error *err);

/* Runs: new, start, dispatch until there is a verdict, read the result, free. A run is for one thread at a
 * time, except where it says otherwise. */

typedef struct wf_run wf_run;

typedef enum wf_verdict {
    WF_RUNNING,
    WF_PASSED,
    WF_FAILED,      /* a job failed or was cancelled, or something could not be stored */
    WF_NOTHING_RUN, /* the selection turned out to be empty, or no job is for this platform */
    WF_INCOMPLETE   /* nothing failed, but not all ran on this source: see the result's `missing` */
} wf_verdict;

/* Reads the options, and the files of values that they name. With the event push or pull_request, `path` may
 * be a folder, here and in wf_plan: then every workflow in it runs that the event would start. A final slash
 * makes it a folder even if only the commit under test has it. */
WF_API int wf_run_new(wf_run **out, wf_engine *engine, const char *path, const wf_options *options,
                      wf_error *err);
/* Takes the snapshot, fetches and loads the workflow, and begins the stored run. That may take a while; a
 * cancel ends it with WF_ESTOPPED. Before it fails, it delivers the events that say why. It can be tried
 * once. */
WF_API int wf_run_start(wf_run *run, wf_error *err);
/* Delivers the events that are waiting, after waiting up to `timeout_ms` (-1: no limit) for one; it may
 * return sooner. Jobs start at the first call, on threads of their own, and pause while too many events wait.
 * After WF_ECALLBACK the run goes on, and the next call delivers the next event. WF_ESTATE unless the run has
 * started, or if another such call is under way. */
WF_API int wf_run_dispatch(wf_verdict *out, wf_run *run, int timeout_ms, wf_error *err);
/* For poll and its kind: readable whenever a started run wants wf_run_dispatch. Do not read or close it. -1
 * for NULL. Any thread. */
WF_API int wf_run_fd(const wf_run *run);
/* Cancels as GitHub does: cleanup still runs. The first `cause` that is not NULL ends the sentence "the run
 * was cancelled", as "by SIGINT" does. Any thread or signal handler, until the run is freed. Accepts NULL. */
WF_API void wf_run_cancel(wf_run *run, const char *cause);
/* The same, but it also kills what is running now, and leaves the remaining cleanup a few seconds. */
WF_API void wf_run_hurry(wf_run *run, const char *cause);
/* The keys of the "run.end" event, with `jobs` (the "job.end" events), `artifacts` (the "artifact" events)
 * and `warnings` (the messages about what was not run or was stubbed, among others). WF_ESTATE until
 * wf_run_dispatch has given the verdict, and so in the event callback. */
WF_API int wf_run_result(wf_value **out, wf_run *run, wf_error *err);
/* Unpacks an artifact into `folder`, which is made if need be, over the files that are there. In a run of
 * several workflows its name is WORKFLOW/NAME. WF_ESTATE as for wf_run_result. */
WF_API int wf_run_extract(wf_run *run, const char *artifact, const char *folder, wf_error *err);
/* Hurries a run that has not ended, and waits for it without delivering events. From the run's own event
 * callback it takes effect as the function that called back returns, which gives WF_ESTOPPED. Never call it
 * from one of the run's actions or primitives. */
WF_API void wf_run_free(wf_run *run);

#ifdef __cplusplus
}
#endif
#endif
