#include "net/fetch.h"

#include "base/file.h"
#include "net/url.h"

enum {
    RETRIES = 3,
    /* With a copy to fall back on, a server that is away is not waited for long. */
    RETRIES_WITH_COPY = 1,
    CONNECT_TIME_WITH_COPY = 5000,
    STALL_TIME_WITH_COPY = 15000,
    /* Many servers make an ETag from the size and the second, which can miss a change. For a small file it
     * saves too little to take that risk. */
    LEAST_SIZE_FOR_ETAG = 1 << 20
};

typedef struct fetching {
    wf_arena *arena;
    wf_http_request request;
    wf_http_response response;
} fetching;

static int transfer(void *user, const wf_http_sink *sink, wf_error *err)
{
    fetching *f = user;
    f->request.sink = sink;
    f->response = (wf_http_response){0};
    WF_TRY(wf_http_send(&f->response, f->arena, &f->request, err));
    return wf_http_check(&f->response, err);
}

static void prepare(fetching *f, const wf_value *note, int copy)
{
    if (f->request.retries == WF_USUAL_RETRIES)
        f->request.retries = copy < 0 ? RETRIES : RETRIES_WITH_COPY;
    struct stat info;
    if (copy < 0 || fstat(copy, &info) < 0)
        return;
    f->request.connect_time = CONNECT_TIME_WITH_COPY;
    if (!f->request.stall_time)
        f->request.stall_time = STALL_TIME_WITH_COPY;
    if (info.st_size >= LEAST_SIZE_FOR_ETAG) {
        wf_value *headers = wf_object_clone(f->arena, f->request.headers);
        wf_set_text(f->arena, headers, "If-None-Match", wf_get_text(note, "etag"));
        f->request.headers = headers;
    }
}

static void take_note(const fetching *f, const wf_downloads *store, const char *address, const char *sha256)
{
    wf_value *note = wf_object(f->arena);
    wf_set_text(f->arena, note, "sha256", sha256);
    wf_set_text(f->arena, note, "etag", wf_get_text(f->response.headers, "etag"));
    wf_downloads_note(store, address, note);
}

static int explain(const fetching *f, const char *shown, int status, wf_error *err)
{
    if (status == WF_EUNREACHABLE && f->request.net->offline)
        return wf_fail(
            err, status,
            "%s is not stored, and the run is --offline; run the workflow once online to store it, "
            "since `wfrun fetch` cannot see what a function downloads",
            shown);
    return status == WF_EDAMAGED ? wf_wrap(err, "%s", shown) : status;
}

int wf_fetch_url(wf_download *out, const wf_downloads *store, const wf_http_request *request,
                 const char *sha256, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_url url;
    WF_TRY(wf_url_parse(&url, &arena, NULL, request->url, err));
    const char *address = wf_format(&arena, "%s\n%s", url.text, wf_text_at(request->headers, "accept"));
    const char *shown = wf_url_shown(&arena, url.text);
    const wf_value *note = sha256 ? NULL : wf_downloads_find_last(&arena, store, address);
    WF_AUTO_FD int copy = -1;
    if (note && wf_downloads_open(&copy, store, wf_text_at(note, "sha256"), err) == WF_ESTOPPED)
        return WF_ESTOPPED;

    fetching f = {&arena, *request};
    prepare(&f, note, copy);
    int status = wf_downloads_get(out, store, sha256, transfer, &f, err);
    if (status == WF_OK) {
        if (f.response.status)
            take_note(&f, store, address, out->digest.hex);
        return WF_OK;
    }
    if (copy >= 0 && f.response.status == 304)
        wf_downloads_note(store, address, note);
    else if (copy >= 0 && status == WF_EUNREACHABLE && !wf_http_is_refusal(f.response.status))
        wf_downloads_warn_stale(store, request->net, shown, note, err);
    else
        return explain(&f, shown, status, err);
    out->fd = wf_take_fd(&copy);
    memcpy(out->digest.hex, wf_text_at(note, "sha256"), sizeof out->digest.hex);
    return WF_OK;
}
