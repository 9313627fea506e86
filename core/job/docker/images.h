/* images.h: gives a job's engine its images, through wfrun's store. The engine must run. Any thread.
 *
 * The engine lists the stored images, but may read one only after it has been lent (image/podman_store.h).
 * Whatever the job makes of an image, it has asked for that image first, so all that lies under the job's own
 * tags, builds and containers has been lent. */
#pragma once

#include "image/images.h"

struct wf_job_run;
struct wf_step_ref;

/* What a job has done with images. Zero it at first, and free the arena at the end. */
typedef struct wf_image_ledger {
    pthread_mutex_t lock;
    wf_arena arena;
    wf_value *names;  /* a stored image's name or id -> the id that the job got for it, or "" once it has
                         removed that */
    wf_value *pushed; /* a name -> the id of the image whose push was held, or "" if it was not held */
    atomic_bool has_loaded;
} wf_image_ledger;

/* lending.c */

/* Lends an image that wf_image_get gave for `reference`. The engine then knows it by its id, and by that name
 * unless the job has given the name to an image of its own. It becomes an input of a warm job. */
WF_MUST_USE int wf_docker_lend_image(const struct wf_step_ref *caller, const wf_image *image,
                                     const char *reference, wf_error *err);

/* builds.c */

/* What decides which images a build needs. Only `dockerfile` is needed. */
typedef struct wf_docker_build_spec {
    wf_span dockerfile;        /* its text */
    const wf_value *arguments; /* name -> text */
    const char *target;        /* the stage to build; NULL for the last */
    const char *platform;      /* NULL for this machine's */
    const wf_value *logins;    /* registry -> {username, password, identitytoken} */
    bool pulls_anew;           /* as --pull */

    wf_value *ids;   /* if given, it gets: a reference as written -> the digits of its image's id, or null */
    wf_arena *arena; /* for those */
} wf_docker_build_spec;

/* Pulls and lends the images that a build needs, but for those of which the job has its own. It uses none of
 * the user's logins. *is_complete (may be NULL) says whether nothing is left for podman to pull. */
WF_MUST_USE int wf_docker_get_build_images(bool *is_complete, const struct wf_step_ref *caller,
                                           const wf_docker_build_spec *build, wf_error *err);
