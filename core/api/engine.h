/* engine.h: the inside of an engine, for api/ and for the commands that wfrun.h does not cover. */
#pragma once

#include "store/gc.h"

#include <stdatomic.h>

typedef struct wf_settings {
    unsigned parallel;
    bool names_parallel; /* else that is this machine's number, which says nothing of a cluster */
    size_t log_limit;
    const char *isolation;
    wf_value *env, *vars;
    wf_value *stubs;   /* pattern -> {outputs, run} */
    wf_value *actions; /* OWNER/REPO@REF -> absolute folder */
    wf_value *junit;   /* job id -> patterns */
    wf_value *devices; /* kind -> {ids, env} */
    wf_value *runners; /* label or group -> {kind, count, missing} */
    const wf_value *inherit_env;
    const wf_value *env_files; /* paths, from the repository's root */
    bool allow_lua, allow_docker;
    const char *digest; /* of the files that they were read from */
    const wf_value *cache_tiers;
    const wf_value *slurm;  /* as executor/slurm.h reads it */
    const wf_value *notify; /* {webhook, command} */
    const char *github_server, *engine;
    wf_value *platforms;
    wf_bounds bounds;
} wf_settings;

struct wf_engine {
    wf_arena arena;
    const char *cwd;
    const char *root; /* of the repository, or else the current folder */
    bool is_repository;
    bool is_guarded; /* it runs someone else's code, which gets no value file that was not named */
    const wf_value *environment; /* HOME and PATH are always set */
    const char *login;
    const char *config_home;
    const char *program;
    wf_store store;
    wf_settings settings;
    const wf_value *info;
    atomic_uint users;
    _Atomic(struct wf_extension *) extensions;
};

/* Adds a user, who ends with wf_engine_free. */
wf_engine *wf_engine_keep(wf_engine *engine);

/* Reads the user's settings, and then the repository's over them. */
WF_MUST_USE int wf_settings_read(wf_engine *engine, wf_error *err);
/* "500M", "5 GB" or a number of bytes. */
bool wf_parse_size(const char *text, uint64_t *out);
