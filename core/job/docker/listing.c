/* Makes `docker ps --filter ancestor=NAME` find an image's containers. podman 4 knows only a name in full. */
#include "base/json.h"
#include "job/docker/container_filters.h"
#include "job/docker/image_filters.h"

int wf_docker_filter_list(wf_docker_request *request, wf_error *err)
{
    wf_arena *arena = request->arena;
    const wf_value *filters;
    wf_span text = wf_span_of(wf_docker_request_parameter(request, "filters"));
    if (wf_json_parse(&filters, arena, text, WF_JSON_EXACT_KEYS, err) < 0 || !wf_find(filters, "ancestor"))
        return WF_OK;
    /* A filter's values are a list, or the keys of an object. All must have one form. */
    const wf_value *names = wf_value_get(filters, "ancestor");
    wf_value *ids = wf_kind_of(names) == WF_ARRAY ? wf_array(arena) : wf_map(arena);
    WF_EACH(entry, names) {
        const char *name = entry->key ? entry->key : wf_value_text(entry->value);
        const wf_value *image;
        int status = wf_docker_describe(&image, request, "images", name, err);
        if (status == WF_OK)
            name = wf_text_at(image, "Id");
        else if (status != WF_ENOTFOUND)
            return status;
        if (entry->key)
            wf_set(arena, ids, name, entry->value);
        else
            wf_push(arena, ids, wf_string(arena, name));
    }
    wf_value *changed = wf_object_clone(arena, filters);
    wf_set(arena, changed, "ancestor", ids);
    wf_docker_request_set(request, "filters", wf_json_text(arena, changed, 0));
    return WF_OK;
}
