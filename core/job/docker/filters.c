#include "job/docker/container_filters.h"
#include "job/docker/image_filters.h"
#include "job/docker/request.h"

#include <fnmatch.h>

/* Without this header, which podman 4 lacks, Docker's client refuses --device. */
static int name_the_system(wf_docker_request *request, wf_error *err)
{
    (void)err;
    wf_docker_request_add_headers(request, "Ostype: linux\r\n");
    return WF_OK;
}

/* Every row that matches a request runs, in this order. In a path, `*` also matches slashes, which an image's
 * name may have. */
static const struct {
    const char *method;
    const char *path;
    wf_docker_filter *filter;
} filters[] = {
    {"POST", "/auth", wf_docker_filter_login},
    {"POST", "/build", wf_docker_filter_build},
    {"POST", "/build/prune", wf_docker_filter_prune_builds},
    {"POST", "/commit", wf_docker_filter_commit},
    {"POST", "/images/create", wf_docker_filter_pull_or_import},
    {"GET", "/images/get", wf_docker_filter_save},
    {"POST", "/images/load", wf_docker_filter_load},
    {"POST", "/images/prune", wf_docker_filter_prune},
    {"*", "/images/*", wf_docker_filter_named_image},
    {"*", "/libpod/*", wf_docker_filter_libpod},
    {"POST", "/containers/create", wf_docker_filter_container_image},
    {"POST", "/containers/create", wf_docker_filter_create},
    {"POST", "*/containers/create", wf_docker_filter_secrets}, /* also in podman's own API */
    {"POST", "/containers/*/exec", wf_docker_filter_exec},
    {"POST", "*/containers/*/exec", wf_docker_filter_secrets},
    {"POST", "/containers/*/start", wf_docker_filter_start},
    {"POST", "/containers/*/restart", wf_docker_filter_stop},
    {"POST", "/containers/*/stop", wf_docker_filter_stop},
    {"POST", "/containers/*/attach", wf_docker_filter_attach},
    {"POST", "/containers/*/wait", wf_docker_filter_wait},
    {"GET", "/containers/*/archive", wf_docker_filter_archive},
    {"GET", "/containers/json", wf_docker_filter_list},
    {"POST", "/networks/create", wf_docker_filter_network},
    {"*", "/_ping", name_the_system},
};

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, 0) == 0;
}

int wf_docker_filter_request(wf_docker_request *request, wf_error *err)
{
    for (size_t i = 0; i < WF_COUNT(filters) && !wf_docker_request_is_answered(request); i++) {
        if (matches(filters[i].method, request->method) && matches(filters[i].path, request->path))
            WF_TRY(filters[i].filter(request, err));
    }
    return WF_OK;
}
