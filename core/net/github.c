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
    return github->is_named
               ? "set GH_TOKEN or GITHUB_TOKEN, or log in with `gh auth login`"
               : wf_format(
                     github->arena,
                     "log in with `gh auth login`, or set GITHUB_SERVER_URL=%s if GH_TOKEN is meant for that server",
                     github->server);
}

static int rate_limited(const wf_github *github, const wf_value *headers, wf_error *err)
{
    double seconds =
        wf_find(headers, "retry-after")
            ? strtod(wf_text_at(headers, "retry-after"), NULL)
            : strtod(wf_text_at(headers, "x-ratelimit-reset"), NULL) - (double)wf_wall_time() / 1000;
    double minutes = seconds > 60 ? ceil(seconds / 60) : 1;
    return wf_fail(err, WF_EUNREACHABLE, "GitHub's rate limit is reached; try again in %.0f minute%s%s%s",
                   minutes, minutes > 1 ? "s" : "", github->token ? "" : ". A token raises the limit: ",
                   github->token ? "" : advice_on_tokens(github));
}

static int check(const wf_github *github, const wf_http_response *response, const char *url, wf_error *err)
{
    wf_arena *arena = github->arena;
    const wf_value *body = NULL, *headers = response->headers;
    int status = response->status;
    if (status < 400 || status >= 500 || !wf_starts_with(response->url, github->api))
        return wf_http_check(response, err);
    const char *said =
        wf_json_parse(&body, arena, response->body, 0, err) < 0 ? "" : wf_text_at(body, "message");
    if (status == 429 || (status == 403 && (wf_streq(wf_get_text(headers, "x-ratelimit-remaining"), "0") ||
                                            wf_find(headers, "retry-after") || strstr(said, "rate limit"))))
        return rate_limited(github, headers, err);
    const char *advice =
        status == 410    ? "it has expired"
        : !github->token ? wf_format(arena, "it may need a token: %s", advice_on_tokens(github))
        : status == 401  ? "the token is wrong or has expired; renew it"
                         : "check the URL, and that the token may read this repository's actions";
    if (github->token && strstr(said, github->token))
        said = "";
    return wf_fail(err, status == 410 ? WF_ENOTFOUND : WF_EINVAL, "%s answered %d (%s); %s",
                   wf_url_shown(arena, url), status, wf_excerpt(arena, wf_span_of(said), 100), advice);
}

/* The headers, and so the token, do not follow a redirect to another server. */
static int ask(wf_http_response *out, wf_github *github, wf_http_request request, wf_error *err)
{
    wf_arena *arena = github->arena;
    wf_value *headers = wf_object(arena);
    wf_set_text(arena, headers, "Accept", "application/vnd.github+json");
    wf_set_text(arena, headers, "X-GitHub-Api-Version", "2022-11-28");
    wf_set_text(arena, headers, "Authorization",
                github->token ? wf_format(arena, "Bearer %s", github->token) : NULL);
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

/* The API may give a repository with a token that clones it, and these objects go into the event's payload.
 */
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
    WF_TRY(ask(response, github, (wf_http_request){.url = url}, err));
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
    const char *links = wf_text_at(response->headers, "link"), *end = strstr(links, "rel=\"next\""),
               *start = end ? memrchr(links, '<', (size_t)(end - links)) : NULL;
    wf_url next, api;
    *url = NULL;
    if (!start)
        return WF_OK;
    WF_TRY(wf_url_parse(&next, github->arena, response->url,
                        wf_strndup(github->arena, start + 1, strcspn(start + 1, ">")), err));
    WF_TRY(wf_url_parse(&api, github->arena, NULL, github->api, err));
    *url = next.text;
    return wf_streq(next.origin, api.origin)
               ? WF_OK
               : wf_fail(err, WF_EINVAL, "%s says that its next page is on another server, %s", github->api,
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
    return wf_write_all(*(int *)fd, bytes.ptr, bytes.len) < 0 ? wf_fail_errno(err, "store the download")
                                                              : WF_OK;
}

static int start_again(void *fd, wf_error *err)
{
    return ftruncate(*(int *)fd, 0) < 0 || lseek(*(int *)fd, 0, SEEK_SET) < 0
               ? wf_fail_errno(err, "store the download")
               : WF_OK;
}

int wf_github_download(wf_github *github, const char *path, int fd, const char *label, wf_error *err)
{
    wf_http_response response;
    wf_http_sink sink = {write_bytes, start_again, &fd};
    return ask(&response, github,
               (wf_http_request){.url = url_of(github, path), .sink = &sink, .label = label}, err);
}
