/* relay.h: listens on a job's Docker socket, and passes each request on to the job's engine.
 *
 * Each connection has a thread, and carries one request: the engine is told to close it after its answer. So
 * only a request's head has to be read, and all that follows is copied as it is, in both directions. */
#pragma once

#include "job/docker/docker.h"

typedef struct wf_relay wf_relay;

/* Serves a listening socket, which it takes over. */
WF_MUST_USE int wf_relay_start(wf_relay **out, struct wf_job_run *job, int listener, wf_error *err);
/* Makes a blocking connection that is served as the job's own are. Any thread, before wf_relay_end. */
WF_MUST_USE int wf_relay_connect(int *out, wf_relay *relay, wf_error *err);
/* Stops the filters, closes all connections and waits for their threads. Accepts NULL. */
void wf_relay_end(wf_relay *relay);

/* A request on its way to the engine, which runs. A filter may replace its `path` and its `query`. */
typedef struct wf_docker_request {
    struct wf_job_run *job;
    wf_arena *arena;
    const wf_stop *stop; /* holds once the client has gone, or the job ends */
    const char *method;
    const char *path;                        /* decoded, and without the API's version: "/images/create" */
    const wf_value *query;                   /* name -> list of decoded values */
    const wf_value *headers;                 /* name in lower case -> value */
    struct wf_container_filters *containers; /* shared by all the job's requests */
    struct wf_relay_connection *connection;
} wf_docker_request;

/* Looks at a request before the engine gets it. Unless it answers, the request goes on. If it fails, the
 * client gets the message: with the status 404 for WF_ENOTFOUND, 409 for WF_EEXISTS and else 500, or as the
 * last line of a stream. */
typedef int wf_docker_filter(wf_docker_request *request, wf_error *err);

/* filters.c: runs the filters that a request calls for. */
WF_MUST_USE int wf_docker_filter_request(wf_docker_request *request, wf_error *err);

/* Gives the first value of a query's parameter, or "". */
const char *wf_docker_request_parameter(const wf_docker_request *request, const char *name);
/* Reads the whole body into a nameless file, and gives that at its start. It stays the request's. */
WF_MUST_USE int wf_docker_request_body(int *out, wf_docker_request *request, wf_error *err);
/* Reads a JSON body, or none as an empty object, and gives each filter the same object. The engine gets it as
 * they leave it. */
WF_MUST_USE int wf_docker_request_json(wf_value **out, wf_docker_request *request, wf_error *err);
/* Answers in the engine's place, with the status 200 and one more line of a stream of JSON values. With NULL
 * it sends only the head. Any thread may, one at a time. */
void wf_docker_request_answer(wf_docker_request *request, const wf_value *line);
/* Answers in the engine's place, with the status 200, `headers` that each have their CRLF, and a whole file.
 */
void wf_docker_request_answer_file(wf_docker_request *request, const char *headers, int file);
/* Answers in the engine's place that the connection is upgraded, and ends it. */
void wf_docker_request_answer_upgrade(wf_docker_request *request);
/* Puts a few header lines, each with its CRLF, before the headers of the engine's answer. */
void wf_docker_request_add_headers(wf_docker_request *request, const char *lines);
