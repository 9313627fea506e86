/* request.h: serves the one request of a connection to a job's Docker socket. relay.h has what filters may do
 * with it. */
#pragma once

#include "job/docker/relay.h"

/* Reads a request from a non-blocking socket, which stays the caller's, and sees to its answer. `stop` must
 * give WF_CANCELLED once the client has gone, and WF_KILLED when the job ends. */
void wf_docker_request_serve(struct wf_job_run *job, struct wf_container_filters *containers, int client,
                             const wf_stop *stop);
/* Sends an error as the answer to a request that is not going to be read. Does not wait. */
void wf_docker_request_refuse(int client, const wf_error *why);
/* Says whether a filter has answered in the engine's place. */
bool wf_docker_request_is_answered(const wf_docker_request *request);
