/* image_filters.h: what the relay does to the requests that name an image. images.h says why.
 *
 *   image_filters.c  create, commit, tag, save and load
 *   lending.c        lends stored images, and keeps the ledger
 *   image_names.c    what a name means in the engine
 *   registries.c     where a registry is for the job, and the job's logins
 *   pulls.c, pushes.c, builds.c, image_removal.c */
#pragma once

#include "image/credentials.h"
#include "job/docker/images.h"
#include "job/docker/relay.h"

/* The filters of POST /containers/create, /images/create, /commit and /images/load, and of GET /images/get.
 */
wf_docker_filter wf_docker_filter_container_image, wf_docker_filter_pull_or_import, wf_docker_filter_commit,
    wf_docker_filter_load, wf_docker_filter_save;
/* The filter of DELETE /images/NAME, and of /images/NAME/VERB. It passes over other paths below /images. */
wf_docker_filter wf_docker_filter_named_image;
/* The filter of podman's own API. */
wf_docker_filter wf_docker_filter_libpod;

/* Describes a request as the caller of the functions below. */
struct wf_step_ref wf_docker_request_caller(const wf_docker_request *request);
/* Gives a query's parameter a list of values. */
void wf_docker_request_set_all(wf_docker_request *request, const char *name, const wf_value *values);
/* Gives a query's parameter one value, or with NULL none. */
void wf_docker_request_set(wf_docker_request *request, const char *name, const char *value);
/* Says whether a query's parameter is true, as Docker reads it. */
bool wf_docker_request_flag(const wf_docker_request *request, const char *name);
/* Answers with a line of progress. */
WF_PRINTF(2, 3) void wf_docker_request_status(wf_docker_request *request, const char *format, ...);

/* lending.c */

/* Gives what one of the ledger's tables has for a key, or NULL. It lasts as long as the job. */
const char *wf_ledger_get(wf_image_ledger *ledger, wf_value *const *table, const char *key);
WF_MUST_USE int wf_ledger_set(wf_image_ledger *ledger, wf_value **table, const char *key, const char *value,
                              wf_error *err);
/* Lends an image as wf_docker_lend_image does, and tells the run that a step uses it. */
WF_MUST_USE int wf_docker_lend_to_step(const struct wf_step_ref *caller, const wf_image *image,
                                       const char *reference, wf_error *err);
/* Lends the stored image that a full name or an id leads to, if there is one and the job has not removed it.
 * A name keeps the image that it first had in the job, unless a `platform` (may be NULL) asks for another. */
WF_MUST_USE int wf_docker_lend_stored(const struct wf_step_ref *caller, const char *reference,
                                      const char *platform, wf_error *err);
/* Lends the stored images whose ids start with these digits, and counts them as inputs. */
WF_MUST_USE int wf_docker_lend_by_digits(const struct wf_step_ref *caller, const char *digits, wf_error *err);
/* Lends every stored image, for work that may take any of them. A warm job is then not reused. */
WF_MUST_USE int wf_docker_prepare_for_any_image(const struct wf_step_ref *caller, wf_error *err);
/* Fails if a name, as wf_docker_use_image gave it, leads to a stored image that podman cannot save or push.
 */
WF_MUST_USE int wf_docker_check_saving(const struct wf_step_ref *caller, const char *reference,
                                       wf_error *err);

/* image_names.c */

/* Spells a name that an image is to get in full. What is no name stays as it is. */
const char *wf_docker_full_name(wf_arena *arena, const char *text);
/* Lends the image that a job means by `text`, and gives in *out a text that podman cannot take for another.
 */
WF_MUST_USE int wf_docker_use_image(const char **out, wf_arena *arena, const struct wf_step_ref *caller,
                                    const char *text, const char *platform, wf_error *err);
/* Gives a short name to the image that `docker load` has brought for it, if there is one. */
WF_MUST_USE int wf_docker_adopt_loaded(const struct wf_step_ref *caller, const char *text, wf_error *err);
/* Gives podman's own description of an image, or NULL if it has no such image. Its `Id` has only digits. */
WF_MUST_USE int wf_docker_inspect_image(const wf_value **out, wf_arena *arena,
                                        const struct wf_step_ref *caller, const char *reference,
                                        wf_error *err);
/* Says whether an image so described is for a platform, which is NULL for this machine's. */
bool wf_docker_image_suits(wf_arena *arena, const wf_value *image, const char *platform);
/* Gives an image a full name of the job's own. */
WF_MUST_USE int wf_docker_tag(const struct wf_step_ref *caller, const char *id, const char *name,
                              wf_error *err);
/* Takes such a name from an image, which stays. With NULL it takes all. */
WF_MUST_USE int wf_docker_untag(const struct wf_step_ref *caller, const char *id, const char *name,
                                wf_error *err);

/* registries.c */

/* What a registry's host and port lead to in the job. */
typedef enum wf_registry_place {
    WF_REGISTRY_OUTSIDE,
    WF_REGISTRY_GRANTED, /* a port of the user's loopback */
    WF_REGISTRY_IN_JOB,  /* a server of the job's own */
    WF_REGISTRY_NOWHERE  /* a port of the job's loopback on which nothing listens */
} wf_registry_place;

wf_registry_place wf_docker_registry_place(const struct wf_step_ref *caller, const char *registry);
/* Gives the run's network, without the ports of the user's loopback that are closed to the job. */
wf_net wf_docker_guarded_net(const struct wf_job_run *job);
/* Decodes X-Registry-Auth or X-Registry-Config. */
WF_MUST_USE int wf_docker_request_logins(const wf_value **out, const wf_docker_request *request,
                                         const char *header, wf_error *err);
/* Says whether a login has the job's placeholder for a password. */
bool wf_docker_is_placeholder(const struct wf_job_run *job, const char *password);
wf_docker_filter wf_docker_filter_login;

/* pulls.c */

/* One pull for a job. */
typedef struct wf_docker_pull {
    wf_image_name name;
    const char *platform;     /* NULL for this machine's */
    const wf_value *logins;   /* as in wf_docker_build_spec */
    wf_message_sink progress; /* gets no warnings */

    /* Results. */
    bool is_left_to_podman; /* only podman can reach the registry */
    bool is_new;
    const char *digest; /* may be NULL */
} wf_docker_pull;

/* Makes a name mean in the engine what it means in its registry. */
WF_MUST_USE int wf_docker_pull_image(wf_docker_pull *pull, wf_arena *arena, const struct wf_step_ref *caller,
                                     wf_error *err);
wf_docker_filter wf_docker_filter_pull;

/* pushes.c */

/* Takes a push of the image that `text` names. */
WF_MUST_USE int wf_docker_filter_push(wf_docker_request *request, const char *text, wf_error *err);
/* Warns if another job of the run has pushed this name, and that was held. */
void wf_docker_warn_of_held_push(struct wf_job_run *job, const char *name);

/* image_removal.c */

/* Takes the removal of an image, by what wf_docker_use_image gave. */
WF_MUST_USE int wf_docker_filter_removal(wf_docker_request *request, const char *reference, wf_error *err);

wf_docker_filter wf_docker_filter_prune, wf_docker_filter_prune_builds;

/* builds.c */

wf_docker_filter wf_docker_filter_build;
