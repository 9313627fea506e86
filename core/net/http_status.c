/* What HTTP statuses mean, and the errors that they become. */
#include "net/http.h"

#include "net/url.h"

bool wf_http_is_success(int status)
{
    return status >= 200 && status < 300;
}

bool wf_http_is_transient(int status)
{
    return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

bool wf_http_is_refusal(int status)
{
    return status >= 300 && (status < 502 || status > 504);
}

static const char *meaning_of(int status)
{
    switch (status) {
    case 401:
        return " (credentials are missing or wrong)";
    case 403:
        return " (forbidden)";
    case 404:
        return " (not found)";
    case 429:
        return " (too many requests)";
    case 507:
        return " (the server's disk is full)";
    default:
        return status >= 500 ? " (a fault of the server)" : "";
    }
}

static int error_code_of(int status)
{
    if (status == 404 || status == 410)
        return WF_ENOTFOUND;
    if (wf_http_is_transient(status))
        return WF_EUNREACHABLE;
    return WF_EINVAL;
}

int wf_http_check(const wf_http_response *response, wf_error *err)
{
    int status = response->status;
    if (wf_http_is_success(status) && !response->is_diverted)
        return WF_OK;
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *shown = wf_url_shown(&arena, response->url);
    if (response->is_diverted)
        return wf_fail(err, WF_EINVAL, "the request was redirected to %s, which %s; is that a sign-in page?",
                       shown, response->is_page ? "answered with a web page" : "was not sent its content");
    return wf_fail(err, error_code_of(status), "%s: HTTP %d%s", shown, status, meaning_of(status));
}
