/* dockerfile.h: works out which images a build needs, so that they can be pulled before it. It does not judge
 * a Dockerfile: what is wrong with one is the builder's to say. Any thread. */
#pragma once

#include "base/stop.h"
#include "base/value.h"

enum { WF_DOCKERFILE_LIMIT = 4 << 20 };

/* A build, as far as it decides which images are needed. Only `dockerfile` is needed. */
typedef struct wf_build_spec {
    wf_span dockerfile;        /* its text */
    const wf_value *arguments; /* name -> text */
    const char *target;        /* the stage to build; NULL for the last */
    const char *platform;      /* NULL for this machine's */
} wf_build_spec;

/* Lists the images that the target and the stages under it name, each once, as {reference} with a `platform`
 * if one is asked for, and `written` if a FROM has a variable in it. *is_complete says whether all could be
 * worked out. Check the arena afterwards. */
const wf_value *wf_dockerfile_images(bool *is_complete, wf_arena *arena, const wf_build_spec *spec);
/* Says whether an instruction has lines of its own, as in `RUN <<EOF`. */
bool wf_dockerfile_has_here_document(wf_span dockerfile);

/* Reads a file of a build's context, which is the tar archive in the file `fd`, compressed or not. It follows
 * links within the archive. WF_ENOTFOUND if there is no such file. */
WF_MUST_USE int wf_build_context_read(wf_span *out, wf_arena *arena, int fd, const char *path,
                                      const wf_stop *stop, wf_error *err);
