/* lasting_caches.h: gives a YAML job the caches of cache/lasting.h, if the user's setting `lasting-caches`
 * names its repository.
 *
 * In a box, each cache is where its tool looks by default, so that a workflow which saves or removes that
 * folder works as it is. On the host the tools have the user's own folders, which last anyway, and only
 * ccache is added.
 *
 * lasting_caches.c places the caches. ccache_links.c sends the job's compilers through ccache. */
#pragma once

#include "container/box.h"

struct wf_job_run;

/* A job's lasting caches. Zero it at first. Its texts are in the arena of the job's sequence. */
typedef struct wf_lasting_caches {
    const char *store; /* NULL unless the job holds one */
    int lock;          /* on that store */
    wf_value *folders; /* a cache's name -> its path from the job's folder */
} wf_lasting_caches;

/* Tells whether a job is to have lasting caches. A kept job has them only if its state says that it had. */
bool wf_lasting_caches_apply(const struct wf_job_run *job);
/* Moves the caches into the folder of a job whose box is about to open. `env` is what its steps will start
 * from, and the spec must have all its other mounts. A failure is only a warning. */
void wf_lasting_caches_provide(wf_box_spec *spec, const wf_value *env, struct wf_job_run *job);
/* Does the same for a job on the host, and sets any job's variables. The job's place must be open. */
void wf_lasting_caches_open(struct wf_job_run *job);
/* Gives up the store, and with `keep` first moves the caches back. The job's processes must have ended. */
void wf_lasting_caches_close(struct wf_job_run *job, bool keep);

/* Puts links to ccache, named like the place's compilers, first on the PATH in `env`. Does nothing if the
 * place has no ccache. */
WF_MUST_USE int wf_link_compilers_to_ccache(wf_value *env, struct wf_job_run *job, wf_error *err);
