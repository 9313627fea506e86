#include "image/registry.h"

#include "base/json.h"
#include "net/url.h"

#define HUB_HOST "registry-1.docker.io"
#define MANIFEST_TYPES                                                                                       \
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "                  \
    "application/vnd.docker.distribution.manifest.list.v2+json, "                                            \
    "application/vnd.docker.distribution.manifest.v2+json"

static wf_http_request request_for(wf_registry *r, const char *url, wf_http_request request)
{
    request.net = &r->net;
    request.stop = r->images->stop;
    request.messages = r->images->messages;
    request.pool = &r->pool;
    request.url = url;
    return request;
}

/* A proxy's loopback is not ours, and it would read the credentials. */
static void bypass_proxies(wf_registry *r)
{
    const char *others =
        wf_text_at(r->net.env, *wf_text_at(r->net.env, "no_proxy") ? "no_proxy" : "NO_PROXY");
    if (wf_streq(others, "*"))
        return;
    wf_value *env = wf_object_clone(r->arena, r->net.env);
    wf_set_text(r->arena, env, "no_proxy",
                wf_format(r->arena, "localhost,127.0.0.1,127.0.0.0/8,::1,%s", others));
    r->net.env = env;
}

/* The answer's status, or an error's code. */
static int probe(wf_registry *r, const char *scheme)
{
    const char *url = wf_format(r->arena, "%s://%s/v2/", scheme, r->reference->registry);
    wf_http_request request = request_for(r, url, (wf_http_request){0});
    wf_http_response response;
    wf_error ignored;
    int status = wf_http_send(&response, r->arena, &request, &ignored);
    return status < 0 ? status : response.status;
}

/* Only a registry on this machine may do without TLS. One that has it answers plain HTTP with 400, or hangs
 * up. */
static const char *find_base(wf_registry *r)
{
    const char *host = r->reference->registry;
    bool secure = true;
    r->net = *r->images->net;
    if (wf_registry_is_loopback(wf_span_of(host))) {
        bypass_proxies(r);
        int plain = probe(r, "http");
        secure = plain == 400 || (plain < 0 && probe(r, "https") != WF_EUNREACHABLE);
    }
    return wf_format(r->arena, "%s://%s", secure ? "https" : "http",
                     wf_streq(host, WF_DOCKER_HUB) ? HUB_HOST : host);
}

static const char *take_value(wf_arena *arena, const char **text)
{
    WF_AUTO_BUF wf_buf value = {0};
    const char *c = *text;
    bool quoted = *c == '"';
    for (c += quoted; *c && !strchr(quoted ? "\"" : ", ", *c); c++) {
        c += quoted && *c == '\\' && c[1];
        wf_buf_putc(&value, *c);
    }
    *text = c + (*c == '"');
    return wf_buf_keep(&value, arena);
}

/* WWW-Authenticate as scheme -> parameters, both in any case. */
static const wf_value *parse_challenges(wf_arena *arena, const char *text)
{
    wf_value *challenges = wf_object(arena), *parameters = NULL;
    while (*(text += strspn(text, ", \t"))) {
        size_t length = strcspn(text, "=, \t");
        const char *word = wf_strndup(arena, text, length);
        text += length;
        if (*text == '=') {
            text++;
            wf_set_text(arena, parameters, word, take_value(arena, &text));
        } else {
            wf_set(arena, challenges, word, parameters = wf_object(arena));
        }
    }
    return challenges;
}

/* A registry's own words for a failure, on one line. */
static const char *complaint_of(wf_arena *arena, const wf_http_response *response)
{
    const wf_value *body;
    wf_error ignored;
    if (wf_json_parse(&body, arena, response->body, 0, &ignored) < 0)
        return "";
    const char *message = wf_get_text(wf_value_at(wf_value_get(body, "errors"), 0), "message");
    message = message ? message : wf_text_at(body, "details");
    size_t length = 0;
    while ((unsigned char)message[length] >= ' ')
        length++;
    return length ? wf_format(arena, ": %s", wf_excerpt(arena, (wf_span){message, length}, 200)) : "";
}

static const char *advice_for(const wf_registry *r, int status)
{
    if (status != 401 && status != 403)
        return "";
    if (r->credentials.origin)
        return wf_format(r->arena, "; the credentials came from %s", r->credentials.origin);
    return wf_format(r->arena, "; check the image's name, or log in with `docker login %s`",
                     r->reference->registry);
}

static int check(const wf_registry *r, const wf_http_response *response, wf_error *err)
{
    int code = wf_http_check(response, err);
    if (code == WF_OK)
        return WF_OK;
    return wf_fail(err, code, "%s%s%s", wf_strdup(r->arena, err->message), complaint_of(r->arena, response),
                   advice_for(r, response->status));
}

static bool is_on_loopback(const char *origin)
{
    const char *host = strstr(origin, "://");
    return host && wf_registry_is_loopback(wf_span_of(host + 3));
}

static int check_realm(wf_registry *r, const char *realm, wf_error *err)
{
    wf_url url;
    if (wf_url_parse(&url, r->arena, NULL, realm, err) < 0)
        return wf_wrap(err, "the registry names no usable token server");
    if (wf_starts_with(url.origin, "https:") || (is_on_loopback(url.origin) && is_on_loopback(r->base)))
        return WF_OK;
    return wf_fail(err, WF_EINVAL, "refusing to log in at %s without TLS", wf_url_shown(r->arena, realm));
}

static wf_http_request token_request(wf_registry *r, const wf_value *challenge, int retries)
{
    wf_arena *arena = r->arena;
    const char *realm = wf_text_at(challenge, "realm"), *service = wf_get_text(challenge, "service");
    const char *scope = wf_format(arena, "repository:%s:pull", r->reference->repository);
    const char *query = wf_format(arena, "scope=%s", wf_url_escape(arena, scope, ""));
    if (service)
        query = wf_format(arena, "%s&service=%s", query, wf_url_escape(arena, service, ""));
    const wf_credentials *who = &r->credentials;
    if (!who->identity_token)
        return request_for(
            r, wf_format(arena, "%s%c%s", realm, strchr(realm, '?') ? '&' : '?', query),
            (wf_http_request){.user = who->username, .password = who->password, .retries = retries});
    wf_value *headers = wf_object(arena);
    wf_set_text(arena, headers, "Content-Type", "application/x-www-form-urlencoded");
    const char *form = wf_format(arena, "%s&client_id=wfrun&grant_type=refresh_token&refresh_token=%s", query,
                                 wf_url_escape(arena, who->identity_token, ""));
    return request_for(r, realm,
                       (wf_http_request){.method = "POST",
                                         .secret_body = true,
                                         .headers = headers,
                                         .body = wf_http_body_text(wf_span_of(form)),
                                         .retries = retries});
}

static int fetch_token(wf_registry *r, const wf_value *challenge, int retries, wf_error *err)
{
    WF_TRY(check_realm(r, wf_text_at(challenge, "realm"), err));
    wf_http_request request = token_request(r, challenge, retries);
    wf_http_response response;
    WF_TRY(wf_http_send(&response, r->arena, &request, err));
    WF_TRY(check(r, &response, err));
    const wf_value *answer;
    if (wf_json_parse(&answer, r->arena, response.body, 0, err) < 0)
        answer = NULL;
    r->token = wf_text_at(answer, *wf_text_at(answer, "token") ? "token" : "access_token");
    if (!*r->token)
        return wf_fail(err, WF_EINVAL, "%s gave no token", wf_url_shown(r->arena, request.url));
    return WF_OK;
}

/* Only the registry itself may ask for credentials, not a server that it has redirected to. */
static bool is_own_answer(const wf_registry *r, const wf_http_response *response)
{
    wf_url own, answering;
    wf_error ignored;
    return wf_url_parse(&own, r->arena, NULL, r->base, &ignored) == 0 &&
           wf_url_parse(&answering, r->arena, NULL, response->url, &ignored) == 0 &&
           wf_streq(own.origin, answering.origin);
}

/* Fails with the refusal itself if there is nothing new to try. */
static int log_in(wf_registry *r, const wf_http_response *refusal, int retries, wf_error *err)
{
    if (!r->credentials.origin && !r->searched)
        WF_TRY(wf_credentials_find(&r->credentials, r->arena, r->images, r->reference, err));
    r->searched = true;
    const wf_value *challenges = parse_challenges(r->arena, wf_text_at(refusal->headers, "www-authenticate"));
    if (wf_find(challenges, "bearer"))
        return fetch_token(r, wf_value_get(challenges, "bearer"), retries, err);
    if (r->basic || !r->credentials.username || !wf_find(challenges, "basic"))
        return check(r, refusal, err);
    r->basic = true;
    return WF_OK;
}

static int ask(wf_http_response *out, wf_registry *r, const char *path, wf_http_request request,
               wf_error *err)
{
    wf_arena *arena = r->arena;
    wf_value *headers = wf_object(arena);
    if (wf_starts_with(path, "manifests/"))
        wf_set_text(arena, headers, "Accept", MANIFEST_TYPES);
    if (r->token)
        wf_set_text(arena, headers, "Authorization", wf_format(arena, "Bearer %s", r->token));
    else if (r->basic) {
        request.user = r->credentials.username;
        request.password = r->credentials.password;
    }
    request.headers = headers;
    request =
        request_for(r, wf_format(arena, "%s/v2/%s/%s", r->base, r->reference->repository, path), request);
    return wf_http_send(out, arena, &request, err);
}

int wf_registry_get(wf_http_response *out, wf_registry *registry, const char *path, wf_http_request request,
                    wf_error *err)
{
    if (!registry->base)
        registry->base = find_base(registry);
    WF_TRY(ask(out, registry, path, request, err));
    if (out->status == 401 && is_own_answer(registry, out)) {
        WF_TRY(log_in(registry, out, request.retries, err));
        WF_TRY(ask(out, registry, path, request, err));
    }
    return check(registry, out, err);
}
