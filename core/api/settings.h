/* settings.h: what the user's config.yml and the repository's .wfrun.yml say. docs/settings.md lists the
 * keys. */
#pragma once

#include "store/gc.h"

typedef struct wf_settings {
    unsigned parallel;
    bool names_parallel; /* a file sets it. Else it is this machine's number, which says nothing of
                          * a cluster */
    size_t log_limit;
    const char *isolation;
    wf_value *env, *vars;
    wf_value *stubs;                 /* pattern -> {outputs, run} */
    wf_value *actions;               /* OWNER/REPO@REF -> absolute folder */
    wf_value *junit;                 /* job id -> patterns */
    wf_value *reuse;                 /* job id -> whether a warm run may reuse it */
    wf_value *devices;               /* kind -> {ids, env} */
    wf_value *runners;               /* label or group -> {kind, count, missing} */
    const wf_value *inherit_env;     /* names */
    const wf_value *env_files;       /* paths, from the repository's root */
    const wf_value *shares, *mounts; /* absolute paths, each with its position in the file */
    const wf_value *host_ports;      /* numbers */
    const wf_value *repositories;    /* OWNER/REPO patterns and URLs */
    const wf_value *lasting_caches;  /* absolute paths, at or below which a repository has them */
    bool allow_lua, allow_docker;
    const char *digest; /* of the files that the settings were read from */
    const wf_value *cache_tiers;
    const wf_value *slurm;  /* as executor/slurm.h reads it */
    const wf_value *notify; /* {webhook, command} */
    const char *github_server, *engine;
    wf_value *platforms;
    wf_bounds bounds;
} wf_settings;

/* Parses "500M", "5 GB", "2GiB" or a number of bytes. Gives false for anything else. */
bool wf_parse_size(const char *text, uint64_t *out);
