#include "net/github.h"

#include "base/file.h"
#include "base/json.h"
#include "net/url.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

enum { RETRIES = 2, MOST_PAGES = 1000 };

static const char *advice_on_tokens(const wf_github *github)
{
    if (github->is_named)
        return "set GH_TOKEN or GITHUB_TOKEN, or log in with `gh auth login`";
    return wf_format(
        github->arena,
        "log in with `gh auth login`, or set GITHUB_SERVER_URL=%s if GH_TOKEN is meant for that server",
        github->server);
}

static bool is_rate_limited(const wf_http_response *response, const char *message)
{
    if (response->status != 403)
        return response->status == 429;
    return wf_streq(wf_get_text(response->headers, "x-ratelimit-remaining"), "0") ||
           wf_find(response->headers, "retry-after") || strstr(message, "rate limit");
}

static double seconds_until_reset(const wf_value *headers)
{
    if (wf_find(headers, "retry-after"))
        return strtod(wf_text_at(headers, "retry-after"), NULL);
    return strtod(wf_text_at(headers, "x-ratelimit-reset"), NULL) - (double)wf_wall_time() / 1000;
}

static int fail_rate_limited(const wf_github *github, const wf_value *headers, wf_error *err)
{
    double seconds = seconds_until_reset(headers);
    double minutes = seconds > 60 ? ceil(seconds / 60) : 1;
    const char *advice = "";
    if (!github->token)
        advice = wf_format(github->arena, ". A token raises the limit: %s", advice_on_tokens(github));
    return wf_fail(err, WF_EUNREACHABLE, "GitHub's rate limit is reached; try again in %.0f minute%s%s",
                   minutes, minutes > 1 ? "s" : "", advice);
}

static const char *advice_on_status(const wf_github *github, int status)
{
    if (status == 410)
        return "it has expired";
    if (!github->token)
        return wf_format(github->arena, "it may need a token: %s", advice_on_tokens(github));
    if (status == 401)
        return "the token is wrong or has expired; renew it";
    return "check the URL, and that the token may read this repository's actions";
}

/* Fails unless the answer is a success. A refusal by the API itself gets advice. */
static int check(const wf_github *github, const wf_http_response *response, const char *url, wf_error *err)
{
    wf_arena *arena = github->arena;
    int status = response->status;
    if (status < 400 || status >= 500 || !wf_starts_with(response->url, github->api))
        return wf_http_check(response, err);
    const wf_value *body = NULL;
    const char *message = "";
    if (wf_json_parse(&body, arena, response->body, 0, err) >= 0)
        message = wf_text_at(body, "message");
    if (is_rate_limited(response, message))
        return fail_rate_limited(github, response->headers, err);
    const char *advice = advice_on_status(github, status);
    if (github->token && strstr(message, github->token))
        message = "";
    int code = status == 410 ? WF_ENOTFOUND : WF_EINVAL;
    return wf_fail(err, code, "%s answered %d (%s); %s", wf_url_shown(arena, url), status,
                   wf_excerpt(arena, wf_span_of(message), 100), advice);
}

/* Sends a request to the API. The headers, and so the token, do not follow a redirect to another server. */
static int send_request(wf_http_response *out, wf_github *github, wf_http_request request, wf_error *err)
{
    wf_arena *arena = github->arena;
    wf_value *headers = wf_object(arena);
    wf_set_text(arena, headers, "Accept", "application/vnd.github+json");
    wf_set_text(arena, headers, "X-GitHub-Api-Version", "2022-11-28");
    if (github->token)
        wf_set_text(arena, headers, "Authorization", wf_format(arena, "Bearer %s", github->token));
    request.net = &github->net;
    request.pool = &github->pool;
    request.headers = headers;
    request.retries = RETRIES;
    request.final_status = 429;
    request.messages = github->messages;
    WF_TRY(wf_http_send(out, arena, &request, err));
    return check(github, out, request.url, err);
}

static const char *url_of(const wf_github *github, const char *path)
{
    return wf_format(github->arena, "%s/repos/%s/%s", github->api, github->repository, path);
}

/* Blanks each token with which the API lets a repository be cloned, since these objects go into the event's
 * payload. */
static void drop_clone_tokens(wf_arena *arena, const wf_value *value)
{
    if (wf_find(value, "temp_clone_token"))
        wf_set(arena, (wf_value *)value, "temp_clone_token", NULL);
    WF_EACH(entry, value)
        drop_clone_tokens(arena, entry->value);
}

static int get_json(const wf_value **out, wf_http_response *response, wf_github *github, const char *url,
                    wf_error *err)
{
    WF_TRY(send_request(response, github, (wf_http_request){.url = url}, err));
    if (wf_json_parse(out, github->arena, response->body, 0, err) < 0)
        return wf_wrap(err, "%s did not answer as GitHub's API does", wf_url_shown(github->arena, url));
    drop_clone_tokens(github->arena, *out);
    return WF_OK;
}

int wf_github_get(const wf_value **out, wf_github *github, const char *path, wf_error *err)
{
    wf_http_response response;
    return get_json(out, &response, github, url_of(github, path), err);
}

static int find_next_page(const char **url, const wf_github *github, const wf_http_response *response,
                          wf_error *err)
{
    const char *links = wf_text_at(response->headers, "link");
    const char *end = strstr(links, "rel=\"next\"");
    *url = NULL;
    if (!end)
        return WF_OK;
    const char *start = memrchr(links, '<', (size_t)(end - links));
    if (!start)
        return WF_OK;
    wf_url next, api;
    WF_TRY(wf_url_parse(&next, github->arena, response->url,
                        wf_strndup(github->arena, start + 1, strcspn(start + 1, ">")), err));
    WF_TRY(wf_url_parse(&api, github->arena, NULL, github->api, err));
    *url = next.text;
    if (wf_streq(next.origin, api.origin))
        return WF_OK;
    return wf_fail(err, WF_EINVAL, "%s says that its next page is on another server, %s", github->api,
                   next.origin);
}

int wf_github_list(const wf_value **out, wf_github *github, const char *path, const char *key, wf_error *err)
{
    wf_value *items = wf_array(github->arena);
    const char *url = wf_format(github->arena, "%s?per_page=100", url_of(github, path));
    for (int pages = 0; url; pages++) {
        wf_http_response response;
        const wf_value *page = NULL;
        WF_TRY(get_json(&page, &response, github, url, err));
        if (pages == MOST_PAGES || wf_kind_of(wf_value_get(page, key)) != WF_ARRAY)
            return wf_fail(err, WF_EINVAL, "%s gives no list of %s that ends", url_of(github, path), key);
        wf_extend(github->arena, items, wf_value_get(page, key));
        WF_TRY(find_next_page(&url, github, &response, err));
    }
    *out = items;
    return wf_arena_check(github->arena, err);
}

static int write_bytes(void *fd, wf_span bytes, wf_error *err)
{
    if (wf_write_all(*(int *)fd, bytes.ptr, bytes.len) < 0)
        return wf_fail_errno(err, "store the download");
    return WF_OK;
}

static int truncate_file(void *fd, wf_error *err)
{
    if (ftruncate(*(int *)fd, 0) < 0 || lseek(*(int *)fd, 0, SEEK_SET) < 0)
        return wf_fail_errno(err, "store the download");
    return WF_OK;
}

int wf_github_download(wf_github *github, const char *path, int fd, const char *label, wf_error *err)
{
    wf_http_response response;
    wf_http_sink sink = {.write = write_bytes, .restart = truncate_file, .user = &fd};
    return send_request(&response, github,
                        (wf_http_request){.url = url_of(github, path), .sink = &sink, .label = label}, err);
}
