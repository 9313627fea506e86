#include "net/fetch.h"

#include "base/file.h"
#include "net/url.h"

enum {
    RETRIES = 3,
    /* With a copy to fall back on, an unreachable server is not waited for long. */
    RETRIES_WITH_COPY = 1,
    CONNECT_TIME_WITH_COPY = 5000,
    STALL_TIME_WITH_COPY = 15000,
    /* Many servers make an ETag from the size and the second, which can miss a change. For a small file it
     * saves too little to take that risk. */
    LEAST_SIZE_FOR_ETAG = 1 << 20
};

typedef struct fetch_state {
    wf_arena *arena;
    wf_http_request request;
    wf_http_response response;
} fetch_state;

static int transfer(void *user, const wf_http_sink *sink, wf_error *err)
{
    fetch_state *fetch = user;
    fetch->request.sink = sink;
    fetch->response = (wf_http_response){0};
    WF_TRY(wf_http_send(&fetch->response, fetch->arena, &fetch->request, err));
    return wf_http_check(&fetch->response, err);
}

/* Adapts the request to the stored copy that is open as `copy` (may be -1). */
static void prepare(fetch_state *fetch, const wf_value *note, int copy)
{
    if (fetch->request.retries == WF_USUAL_RETRIES)
        fetch->request.retries = copy < 0 ? RETRIES : RETRIES_WITH_COPY;
    struct stat info;
    if (copy < 0 || fstat(copy, &info) < 0)
        return;
    fetch->request.connect_time = CONNECT_TIME_WITH_COPY;
    if (!fetch->request.stall_time)
        fetch->request.stall_time = STALL_TIME_WITH_COPY;
    if (info.st_size >= LEAST_SIZE_FOR_ETAG) {
        wf_value *headers = wf_object_clone(fetch->arena, fetch->request.headers);
        wf_set_text(fetch->arena, headers, "If-None-Match", wf_get_text(note, "etag"));
        fetch->request.headers = headers;
    }
}

static void save_note(const fetch_state *fetch, const wf_downloads *store, const char *address,
                      const char *sha256)
{
    wf_value *note = wf_object(fetch->arena);
    wf_set_text(fetch->arena, note, "sha256", sha256);
    wf_set_text(fetch->arena, note, "etag", wf_get_text(fetch->response.headers, "etag"));
    wf_downloads_note(store, address, note);
}

static int explain(const fetch_state *fetch, const char *shown, int status, wf_error *err)
{
    if (status == WF_EUNREACHABLE && fetch->request.net->offline)
        return wf_fail(
            err, status,
            "%s is not stored, and the run is --offline; run the workflow once online to store it, "
            "since `wfrun fetch` cannot see what a function downloads",
            shown);
    if (status == WF_EDAMAGED)
        return wf_wrap(err, "%s", shown);
    return status;
}

int wf_fetch_url(wf_download *out, const wf_downloads *store, const wf_http_request *request,
                 const char *sha256, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_url url;
    WF_TRY(wf_url_parse(&url, &arena, NULL, request->url, err));
    const char *address = wf_format(&arena, "%s\n%s", url.text, wf_text_at(request->headers, "accept"));
    const char *shown = wf_url_shown(&arena, url.text);
    const wf_value *note = NULL;
    if (!sha256)
        note = wf_downloads_find_last(&arena, store, address);
    WF_AUTO_FD int copy = -1;
    if (note && wf_downloads_open(&copy, store, wf_text_at(note, "sha256"), err) == WF_ESTOPPED)
        return WF_ESTOPPED;

    fetch_state fetch = {.arena = &arena, .request = *request};
    prepare(&fetch, note, copy);
    int status = wf_downloads_get(out, store, sha256, transfer, &fetch, err);
    if (status == WF_OK) {
        if (fetch.response.status)
            save_note(&fetch, store, address, out->digest.hex);
        return WF_OK;
    }
    if (copy >= 0 && fetch.response.status == 304)
        wf_downloads_note(store, address, note);
    else if (copy >= 0 && status == WF_EUNREACHABLE && !wf_http_is_refusal(fetch.response.status))
        wf_downloads_warn_stale(store, request->net, shown, note, err);
    else
        return explain(&fetch, shown, status, err);
    out->fd = wf_take_fd(&copy);
    memcpy(out->digest.hex, wf_text_at(note, "sha256"), sizeof out->digest.hex);
    return WF_OK;
}
