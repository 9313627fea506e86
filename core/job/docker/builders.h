/* builders.h: tells a job's Docker client who builds its images. podman does, unless the job asks for buildx.
 * That runs BuildKit in a container, since podman has none. */
#pragma once

#include "container/box.h"

/* Adds to the variables of a job's steps, where the user has not set them. */
void wf_builders_set_variables(wf_arena *arena, wf_value *env);
/* Writes the settings that those name, in a sandbox that has just opened. */
WF_MUST_USE int wf_builders_configure(wf_box *sandbox, wf_error *err);
