/* docker.h: Docker and podman, through their commands. Any thread. */
#pragma once

#include "container/box.h"

bool wf_docker_is_installed(wf_runtime runtime, const wf_value *env);
/* Asks an engine for its version. Fails, in the engine's own words, unless it answers. */
WF_MUST_USE int wf_docker_version(const char **out, wf_arena *arena, wf_runtime runtime,
                                  const wf_container_host *host, wf_error *err);

/* Finds or pulls an image in the engine's own store, as wf_image_get does in ours. The image has
 * no layers. */
WF_MUST_USE int wf_docker_image(wf_image *out, wf_arena *arena, wf_runtime runtime,
                                const wf_container_host *host, const wf_image_options *options,
                                wf_error *err);
/* Builds in the Dockerfile's folder, and gives the image's id. `scratch` is a folder of ours. */
WF_MUST_USE int wf_docker_build(const char **id, wf_arena *arena, wf_runtime runtime,
                                const wf_container_host *host, const char *dockerfile, const char *scratch,
                                wf_error *err);
/* Writes one of the engine's images to an archive, by `docker save`. */
WF_MUST_USE int wf_docker_save(wf_runtime runtime, const wf_container_host *host, const char *id,
                               const char *archive, wf_error *err);

/* Writes the program `supervisor` in `folder`, and listens on `socket` beside it. The caller closes *out,
 * also after a failure. */
WF_MUST_USE int wf_docker_offer_supervisor(int *out, const char *folder, wf_error *err);
/* Starts the container of a box, and waits for its supervisor to connect. */
WF_MUST_USE int wf_docker_start(wf_box *box, const wf_container_host *host, const wf_box_spec *spec,
                                wf_error *err);
/* Removes the container of a box, and then its mark. */
WF_MUST_USE int wf_docker_remove(wf_box *box, wf_error *err);
/* Removes the containers, networks and credentials that killed runs have left. */
void wf_docker_clear_up(const wf_container_host *host);

/* Lists the sockets by which this user reaches an engine. */
const wf_value *wf_docker_sockets(wf_arena *arena, const wf_value *env);
