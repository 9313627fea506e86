/* twirp.h: GitHub's results services, which speak Twirp: a POST of one message to /twirp/SERVICE/METHOD. */
#pragma once

#include "net/server.h"
#include "net/twirp_message.h"

#define WF_TWIRP_PATH "/twirp/"

/* One call of a method. */
typedef struct wf_twirp_call {
    wf_incoming *request;
    wf_arena *arena;
    struct wf_job_run *job;
    const wf_value *given; /* see wf_twirp_read_json */
    wf_value *answer;      /* for the method to fill; NULL once it has refused the request by itself */
} wf_twirp_call;

typedef struct wf_twirp_method {
    const char *name;
    int (*serve)(wf_twirp_call *call, wf_error *err);
    wf_twirp_field given[WF_MAX_TWIRP_FIELDS];
    wf_twirp_field answered[WF_MAX_TWIRP_FIELDS]; /* only of a method that also speaks Protocol Buffers */
} wf_twirp_method;

/* The methods of cache_service.c and artifact_service.c. Each list ends in an empty entry. */
extern const wf_twirp_method wf_cache_methods[], wf_artifact_methods[];

/* Handles a request below WF_TWIRP_PATH. */
int wf_serve_twirp(wf_incoming *request, wf_error *err);
/* Sets a 64-bit number in an answer, where it is written as text. */
void wf_twirp_set_integer(wf_arena *arena, wf_value *message, const char *name, double number);
