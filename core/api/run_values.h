/* run_values.h: the values that a run is given, from its options, their files and the settings. */
#pragma once

#include "base/value.h"

typedef struct wf_run_values {
    wf_value *inputs, *env, *vars, *secrets;
    wf_value *machine_env;
    wf_value *folders, *stubs;
    wf_value *platforms, *mounts;
    wf_value *jobs, *matrix, *environments;
    const wf_value *payload;
    wf_value *secret_files; /* absolute paths, as keys */
    wf_value *by_name;      /* name -> its values that came from the environment or a file */
    /* Where those came from, for the run's record: see `values` in docs/storage.md. */
    wf_value *sources;
    wf_value *warnings; /* about the files that were not read */
    wf_value *notices;  /* about the files that were read */
    /* The options again as command-line words, without the selection. Secrets, and what came from the
     * environment or a file, stand there by name only. */
    wf_value *flags;

    struct {
        wf_secret_cb callback; /* or NULL */
        void *user;
    } keeper;
    const wf_value *no_token; /* the empty GITHUB_TOKEN that stands there unless one is given */
} wf_run_values;

WF_MUST_USE int wf_run_values_read(wf_run_values *out, wf_arena *arena, const wf_engine *engine,
                                   const wf_options *options, wf_error *err);
/* Adds a secret if the host's callback has it, and then sets *out. */
WF_MUST_USE int wf_run_values_ask_secret(const wf_value **out, wf_run_values *given, wf_arena *arena,
                                         const char *name, wf_error *err);
/* The settings' devices with those of --device over them: kind -> {ids, env}. */
WF_MUST_USE int wf_declared_devices(const wf_value **out, wf_arena *arena, const wf_engine *engine,
                                    const char *const *pairs, wf_error *err);
