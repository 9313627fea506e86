/* own_containers.h: the containers that wfrun itself starts in a job's engine: services and container
 * actions.
 *
 * As on GitHub, they are ordinary containers there, which the job's steps can see and change. Their mounts
 * are named by the job's paths. A service runs its image's command. An action's first process is our
 * supervisor, so that it is a box like any other.
 *
 *   uses_docker.c         whether a job's steps use docker
 *   own_containers.c      creates, inspects and removes such a container
 *   service_containers.c  the network of a job's services, and one service
 *   action_containers.c   builds an action's image, and opens its box */
#pragma once

#include "container/box.h"
#include "job/exec.h"
#include "job/step_api.h"

struct wf_job_run;
struct wf_step_ref;
struct wf_step_sequence;

/* uses_docker.c */

/* Says whether the job's definition shows that its steps use docker: as a command, in a script of the
 * repository's that they name, through an action, or by the ids and networks in the `job` context. It gets
 * the actions' repositories, so the job's place must be open. */
bool wf_job_uses_docker(struct wf_step_sequence *sequence, const wf_stop *stop);

/* own_containers.c. The engine must run, but for the first two. Any thread. */

/* Says whether the job's Dockerfile actions belong in its engine, and not in the user's Docker or podman. */
bool wf_docker_takes_containers(const struct wf_job_run *job);
/* Says whether the job's services and `docker://` actions are to run in its engine, and starts that if so. */
bool wf_docker_start_if_used(struct wf_step_sequence *sequence, const struct wf_step_ref *caller);
/* Makes 32 hexadecimal digits that no other name in the engine has. */
const char *wf_docker_unique_name(wf_arena *arena, const wf_container *container);
/* Makes the body of a request to create a container, from its description and options. */
wf_value *wf_docker_describe_container(wf_container *container, const wf_box_spec *spec);
/* Creates and starts a container from such a body, and sets container->engine_id. */
WF_MUST_USE int wf_docker_run_container(wf_container *container, const wf_value *body,
                                        const struct wf_step_ref *caller, wf_error *err);
/* Gives what `docker inspect` says of a container. */
WF_MUST_USE int wf_docker_inspect_container(const wf_value **out, wf_arena *arena,
                                            const wf_container *container, const wf_stop *stop,
                                            wf_error *err);
/* Removes a container that a step has not removed already. */
WF_MUST_USE int wf_docker_remove_container(const wf_container *container, wf_error *err);
/* Runs a command such as podman in the engine's box, with its output going to `output`. */
WF_MUST_USE int wf_docker_run_command(wf_child *ended, const struct wf_step_ref *caller,
                                      const char *const *argv, wf_stream output, wf_error *err);

/* service_containers.c */

/* Makes the network of the job's services, and sets places.services_network. */
WF_MUST_USE int wf_docker_prepare_for_services(const struct wf_step_ref *caller, wf_error *err);
/* Starts a service, whose `engine_ports` are the API's PortBindings. Sets its `engine_pid`, and replaces
 * those ports by the ones that it got. */
WF_MUST_USE int wf_docker_start_service(wf_container *service, const wf_box_spec *spec,
                                        const struct wf_step_ref *caller, wf_error *err);
/* Has the engine check a service that is ready, so that `docker inspect` calls it healthy from the start. */
void wf_docker_note_healthy(const wf_container *service, const wf_stop *stop);

/* action_containers.c */

/* Builds the Dockerfile at a path of the job's, and sets the container's image. */
WF_MUST_USE int wf_docker_build_action(wf_container *container, const char *dockerfile,
                                       const struct wf_step_ref *caller, wf_error *err);
/* Sets the container's image to one that was built so, by its reference. */
WF_MUST_USE int wf_docker_find_built_action(wf_container *container, const char *tag, const wf_stop *stop,
                                            wf_error *err);
/* Starts an action's container, and sets its box. */
WF_MUST_USE int wf_docker_open_action(wf_container *container, const wf_box_spec *spec,
                                      const struct wf_step_ref *caller, wf_error *err);
