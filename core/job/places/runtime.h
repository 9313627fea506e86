/* runtime.h: the image and the runtime (the built-in engine, Docker or podman) that a
 * run's containers get. */
#pragma once

#include "container/box.h"
#include "session/config.h"

/* Gives the run's image store and the folder that marks its containers. */
wf_container_host wf_container_host_of_run(wf_arena *arena, const wf_run_config *config, const wf_stop *stop);
/* Gives the image that -P names for one of a `runs-on`'s labels, or NULL. */
const char *wf_image_for_runner(const wf_value *platforms, const wf_value *runs_on);
/* Gives the runtime that --engine names. Returns false, and leaves *out alone, if it names none. */
bool wf_named_runtime(wf_runtime *out, const wf_run_config *config);
/* Finds Docker or podman: the one that --engine names, or else the first that answers. */
WF_MUST_USE int wf_find_other_runtime(wf_runtime *out, const wf_run_config *config,
                                      const wf_container_host *host, wf_error *err);
/* Gives the id of the image that the engine of this name has stored for a reference, which is the one that a
 * job would get; or NULL. It pulls nothing. */
const char *wf_stored_image_id(wf_arena *arena, const wf_run_config *config, const char *engine,
                               const char *reference, const wf_stop *stop);
