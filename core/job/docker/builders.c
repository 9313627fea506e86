#include "job/docker/builders.h"

#include "process/protocol.h"

/* Docker's own builder has the machine's network, and leaves what it builds in the engine. One in a container
 * would drop the image, and a later `docker run` would take an older one of that name. */
static const char default_builder[] =
    "{\"Name\": \"default\", \"Driver\": \"docker-container\", \"Nodes\": [{\"Name\": \"default\",\n"
    " \"Endpoint\": \"default\", \"Flags\": [\"--allow-insecure-entitlement=network.host\"],\n"
    " \"DriverOpts\": {\"default-load\": \"true\", \"network\": \"host\"}}]}\n";

void wf_builders_set_variables(wf_arena *arena, wf_value *env)
{
    if (!wf_find(env, "DOCKER_BUILDKIT"))
        wf_set_text(arena, env, "DOCKER_BUILDKIT", "0");
    if (!wf_find(env, "BUILDX_CONFIG"))
        wf_set_text(arena, env, "BUILDX_CONFIG", WF_BUILDX_FOLDER);
}

int wf_builders_configure(wf_box *sandbox, wf_error *err)
{
    WF_TRY(wf_box_write(sandbox, WF_BUILDX_FOLDER "/instances/default", default_builder, err));
    return wf_box_write(sandbox, WF_SUDO_BUILDX_FOLDER "/instances/default", default_builder, err);
}
