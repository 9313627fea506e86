/* run_values.h: the values that a run is given, from its options, their files and the settings. */
#pragma once

#include "options/options.h"

/* The options that are lists or pairs, parsed and laid over the settings. */
typedef struct wf_run_values {
    wf_value *inputs, *env, *vars, *secrets;
    wf_value *machine_env;     /* what steps inherit */
    wf_value *folders;         /* --action: OWNER/REPO@REF -> absolute folder */
    wf_value *stubs;           /* patterns */
    wf_value *platforms;       /* runner label -> image */
    wf_value *mounts, *shares; /* absolute paths */
    wf_value *host_ports;      /* numbers */
    wf_value *jobs, *matrix, *tests, *environments;
    const wf_value *payload; /* or NULL */
    wf_value *secret_files;  /* the value files, which stay out of the snapshot: absolute paths, as keys */
    wf_value *by_name;       /* name -> its values that came from the environment or a file */
    /* Where those came from, for the run's record: see `values` in docs/storage.md. */
    wf_value *sources;
    wf_value *warnings; /* about the files that were not read */
    wf_value *notices;  /* about the files that were read */
    /* The options as command-line words, without the selection. Secrets, and what came from the
     * environment or a file, stand there by name only. */
    wf_value *flags;

    struct {
        wf_secret_cb callback; /* or NULL */
        void *user;
    } on_secret;
    const wf_value *no_token; /* the empty GITHUB_TOKEN that stands there unless one is given */
} wf_run_values;

/* Reads the options, and the files that they and the settings name. With `only_named_secrets`, .secrets is
 * not read by default. */
WF_MUST_USE int wf_run_values_read(wf_run_values *out, wf_arena *arena, const wf_engine *engine,
                                   const wf_options *options, bool only_named_secrets, wf_error *err);
/* Asks the host's callback for a secret. If it has one, adds that to `given` and sets *out. */
WF_MUST_USE int wf_run_values_ask_secret(const wf_value **out, wf_run_values *given, wf_arena *arena,
                                         const char *name, wf_error *err);
/* Gives the settings' devices with those of --device over them: kind -> {ids, env}. */
WF_MUST_USE int wf_declared_devices(const wf_value **out, wf_arena *arena, const wf_engine *engine,
                                    const char *const *pairs, wf_error *err);

/* For run_values.c. */

/* What the parts of wf_run_values_read work with. */
typedef struct wf_values_reader {
    wf_run_values *given;
    wf_arena *arena;
    const wf_engine *engine;
    bool only_named_secrets;
    wf_error *err;
} wf_values_reader;

/* Reads the values of one option, such as --env, and of its files. */
WF_MUST_USE int wf_read_given_values(wf_values_reader *reader, const wf_options *options,
                                     const wf_option *option);
/* Reads the file of --payload. */
WF_MUST_USE int wf_read_payload(wf_values_reader *reader, const char *file);
/* Fills `machine_env`, once the secrets are read. `everything` is --inherit-env. */
void wf_read_inherited_env(wf_values_reader *reader, bool everything);
