/* wfrun.h: checks, plans and runs Lua and GitHub workflows.
 *
 * A function that can fail returns WF_OK or a negative code and fills the caller's wf_error. Outputs come
 * first and are written only on success. The library installs no signal handler, prints nothing and leaves
 * the process's folder, environment and locale alone. */
#ifndef WFRUN_H
#define WFRUN_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WF_VERSION "0.1.0"

enum {
    WF_OK = 0,
    WF_ENOMEM = -1,
    WF_EINVAL = -2, /* bad input: a workflow, an expression, an option */
    WF_ENOTFOUND = -3,
    WF_EEXISTS = -4,
    WF_ESYSTEM = -5, /* the machine refused: a full disk, no permission */
    WF_ESTOPPED = -6 /* cancelled or timed out */
};

/* Owns no memory. A longer message is cut. */
typedef struct wf_error {
    int code;
    char message[1024];
} wf_error;

/* Values: JSON's data model. NULL reads as null, and a read of the wrong type gives NULL, 0 or "".
 * A value that the library has handed out never changes, so any thread may read it. */

typedef struct wf_value wf_value;

size_t wf_value_count(const wf_value *collection);
const wf_value *wf_value_at(const wf_value *collection, size_t index);
const char *wf_value_key(const wf_value *object, size_t index);
const wf_value *wf_value_get(const wf_value *object, const char *key);
/* The text ends in NUL, but a step's output may also hold NUL bytes: see wf_value_length. */
const char *wf_value_text(const wf_value *string);
size_t wf_value_length(const wf_value *string);
double wf_value_number(const wf_value *number);
bool wf_value_truthy(const wf_value *value);
/* Releases a value that came through a `wf_value **out`. Accepts NULL. */
void wf_value_free(wf_value *value);

/* Engines. */

typedef struct wf_engine wf_engine;

#define WF_ENGINE_OPTIONS_VERSION 1
typedef struct wf_engine_options {
    unsigned version;
    const char *directory;          /* acts as the current folder; NULL for the real one */
    const char *const *environment; /* NAME=VALUE, ending in NULL; NULL for the process's */
    const char *program;            /* WFRUN_BIN for steps; NULL leaves it unset */
} wf_engine_options;

/* Finds the repository and reads the settings. An engine never changes, so threads may share it. */
int wf_engine_new(wf_engine **out, const wf_engine_options *options, wf_error *err);
/* Free the engine's runs first. Accepts NULL. */
void wf_engine_free(wf_engine *engine);

/* Called only from inside a wf_ function, on that function's thread. The event lives until the callback
 * returns. docs/events.md lists the events. */
typedef void (*wf_event_callback)(const wf_value *event, void *user);

/* What to run and with which values. Lists end in NULL and may be NULL. The fields mirror the flags in
 * docs/cli.md. Everything is copied. */
#define WF_OPTIONS_VERSION 1
typedef struct wf_options {
    unsigned version;
    wf_event_callback on_event;
    void *user;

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
} wf_options;

/* Loads a workflow and reports each fault as a "fault" event. Returns WF_EINVAL if any is an error. */
int wf_check(wf_engine *engine, const char *path, const wf_options *options, wf_error *err);
/* The jobs, their needs and the matrix cells that are known before a run. The caller frees *out. */
int wf_plan(wf_value **out, wf_engine *engine, const char *path, const wf_options *options, wf_error *err);
/* Evaluates an expression. The keys of `context_json` are the only named values; with NULL, the contexts
 * are those of a step in a run with these options. The caller frees *out. */
int wf_eval(wf_value **out, wf_engine *engine, const char *expression, const char *context_json,
            const wf_options *options, wf_error *err);

/* Runs. */

typedef struct wf_run wf_run;

typedef enum wf_verdict {
    WF_RUNNING,
    WF_PASSED,
    WF_FAILED,     /* a job failed or was cancelled, or something could not be stored */
    WF_NOTHING_RUN /* the selection turned out to be empty, or no job is for this platform */
} wf_verdict;

/* Takes the snapshot and loads the workflow. Its jobs start, on threads of their own, at the first dispatch.
 */
int wf_run_start(wf_run **out, wf_engine *engine, const char *path, const wf_options *options, wf_error *err);
/* Delivers the events that are waiting, after waiting up to `timeout_ms` (-1: no limit) for one. Jobs pause
 * while too many wait. Call it from one thread at a time, until the verdict is not WF_RUNNING. */
wf_verdict wf_run_dispatch(wf_run *run, int timeout_ms);
/* Cancels as GitHub does: cleanup still runs. Safe from any thread and from a signal handler. */
void wf_run_cancel(wf_run *run);
/* Cancels, kills what is running now and leaves the remaining cleanup a few seconds. Equally safe. */
void wf_run_hurry(wf_run *run);
/* Hurries a run that has not ended and waits for it. Accepts NULL. */
void wf_run_free(wf_run *run);

#ifdef __cplusplus
}
#endif
#endif
