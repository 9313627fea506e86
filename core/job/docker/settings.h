/* settings.h: the configuration of the podman that is a job's engine. */
#pragma once

#include "container/engine_box.h"

/* In the engine's box. */
#define WF_PODMAN_DATA WF_ENGINE_FOLDER "/data" /* the job's own images, containers and volumes */
/* The store of image/podman_store.h. A mount names it once for each layer, in options of one page at most. */
#define WF_PODMAN_IMAGES "/run/i"
#define WF_PODMAN_LAYERS WF_ENGINE_FOLDER "/layers"   /* the layers that it links to */
#define WF_PODMAN_CARRIED WF_ENGINE_FOLDER "/carried" /* those of a bundle */

/* Gives the PATH on which podman and its helpers are looked for. `env` is what steps inherit. */
const char *wf_podman_search_path(wf_arena *arena, const wf_value *env);
/* Says whether the containers' networks can have a way out, to the job's and beyond. */
bool wf_podman_has_uplink(const wf_value *env);
/* Finds one of the programs that podman keeps off the PATH, such as netavark. Returns NULL if it is missing.
 */
const char *wf_podman_find_helper(wf_arena *arena, const wf_value *env, const char *name);

/* Writes podman's configuration in an engine's box, and gives the variables with which podman finds it. */
WF_MUST_USE int wf_podman_configure(const wf_value **out, wf_arena *arena, wf_box *box, const wf_value *env,
                                    bool has_many_ids, wf_error *err);
