#include "image/registry.h"

#include "base/json.h"
#include "net/url.h"

#define HUB_HOST "registry-1.docker.io"
#define MANIFEST_TYPES                                                                                       \
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "                  \
    "application/vnd.docker.distribution.manifest.list.v2+json, "                                            \
    "application/vnd.docker.distribution.manifest.v2+json"

static wf_http_request request_for(wf_registry *registry, const char *url, wf_http_request request)
{
    request.net = &registry->net;
    request.stop = registry->images->stop;
    request.messages = registry->images->messages;
    request.pool = &registry->pool;
    request.url = url;
    return request;
}

/* Keeps requests to a loopback registry away from proxies: a proxy's loopback is not ours, and it would read
 * the credentials. */
static void bypass_proxies(wf_registry *registry)
{
    const char *others = wf_text_at(registry->net.env, "no_proxy");
    if (!*others)
        others = wf_text_at(registry->net.env, "NO_PROXY");
    if (wf_streq(others, "*"))
        return;
    wf_value *env = wf_object_clone(registry->arena, registry->net.env);
    wf_set_text(registry->arena, env, "no_proxy",
                wf_format(registry->arena, "localhost,127.0.0.1,127.0.0.0/8,::1,%s", others));
    registry->net.env = env;
}

/* Asks the registry for /v2/ by `scheme`. Returns the answer's status, or an error's code. */
static int probe(wf_registry *registry, const char *scheme)
{
    const char *url = wf_format(registry->arena, "%s://%s/v2/", scheme, registry->reference->registry);
    wf_http_request request = request_for(registry, url, (wf_http_request){0});
    wf_http_response response;
    wf_error ignored;
    int status = wf_http_send(&response, registry->arena, &request, &ignored);
    WF_TRY(status);
    return response.status;
}

/* Finds the registry's URL. Only a registry on this machine may do without TLS. One that has it answers plain
 * HTTP with 400, or hangs up. */
static const char *find_base(wf_registry *registry)
{
    const char *host = registry->reference->registry;
    bool secure = true;
    registry->net = *registry->images->net;
    if (wf_registry_is_loopback(wf_span_of(host))) {
        bypass_proxies(registry);
        int plain = probe(registry, "http");
        secure = plain == 400 || (plain < 0 && probe(registry, "https") != WF_EUNREACHABLE);
    }
    if (wf_streq(host, WF_DOCKER_HUB))
        host = HUB_HOST;
    return wf_format(registry->arena, "%s://%s", secure ? "https" : "http", host);
}

/* Takes a challenge's parameter value, quoted or not, off *text. */
static const char *take_value(wf_arena *arena, const char **text)
{
    WF_AUTO_BUF wf_buf value = {0};
    const char *c = *text;
    bool quoted = *c == '"';
    const char *ends = quoted ? "\"" : ", ";
    if (quoted)
        c++;
    for (; *c && !strchr(ends, *c); c++) {
        if (quoted && *c == '\\' && c[1])
            c++;
        wf_buf_putc(&value, *c);
    }
    if (*c == '"')
        c++;
    *text = c;
    return wf_buf_keep(&value, arena);
}

/* Parses WWW-Authenticate into scheme -> parameters, both in any case. */
static const wf_value *parse_challenges(wf_arena *arena, const char *text)
{
    wf_value *challenges = wf_object(arena);
    wf_value *parameters = NULL;
    for (;;) {
        text += strspn(text, ", \t");
        if (!*text)
            break;
        size_t length = strcspn(text, "=, \t");
        const char *word = wf_strndup(arena, text, length);
        text += length;
        if (*text == '=') {
            text++;
            wf_set_text(arena, parameters, word, take_value(arena, &text));
        } else {
            parameters = wf_object(arena);
            wf_set(arena, challenges, word, parameters);
        }
    }
    return challenges;
}

/* Gives ": " and a registry's own words for a failure, on one line, or "". */
static const char *message_of(wf_arena *arena, const wf_http_response *response)
{
    const wf_value *body;
    wf_error ignored;
    if (wf_json_parse(&body, arena, response->body, 0, &ignored) < 0)
        return "";
    const char *message = wf_get_text(wf_value_at(wf_value_get(body, "errors"), 0), "message");
    if (!message)
        message = wf_text_at(body, "details");
    size_t length = 0;
    while ((unsigned char)message[length] >= ' ')
        length++;
    if (!length)
        return "";
    return wf_format(arena, ": %s", wf_excerpt(arena, (wf_span){message, length}, 200));
}

static const char *advice_for(const wf_registry *registry)
{
    if (!registry->has_refused)
        return "";
    if (registry->credentials.origin)
        return wf_format(registry->arena, "; the credentials came from %s", registry->credentials.origin);
    return wf_format(registry->arena, "; check the image's name, or log in with `docker login %s`",
                     registry->reference->registry);
}

static int check(wf_registry *registry, const wf_http_response *response, wf_error *err)
{
    int code = wf_http_check(response, err);
    if (code == WF_OK)
        return WF_OK;
    registry->has_refused = response->status == 401 || response->status == 403;
    return wf_fail(err, code, "%s%s%s", wf_strdup(registry->arena, err->message),
                   message_of(registry->arena, response), advice_for(registry));
}

static bool is_on_loopback(const char *origin)
{
    const char *host = strstr(origin, "://");
    return host && wf_registry_is_loopback(wf_span_of(host + 3));
}

static int check_realm(wf_registry *registry, const char *realm, wf_error *err)
{
    wf_url url;
    if (wf_url_parse(&url, registry->arena, NULL, realm, err) < 0)
        return wf_wrap(err, "the registry names no usable token server");
    if (wf_starts_with(url.origin, "https:") ||
        (is_on_loopback(url.origin) && is_on_loopback(registry->base)))
        return WF_OK;
    return wf_fail(err, WF_EINVAL, "refusing to log in at %s without TLS",
                   wf_url_shown(registry->arena, realm));
}

static wf_http_request token_request(wf_registry *registry, const wf_value *challenge, int retries)
{
    wf_arena *arena = registry->arena;
    const char *realm = wf_text_at(challenge, "realm");
    const char *service = wf_get_text(challenge, "service");
    const char *scope = wf_format(arena, "repository:%s:pull", registry->reference->repository);
    const char *query = wf_format(arena, "scope=%s", wf_url_escape(arena, scope, ""));
    if (service)
        query = wf_format(arena, "%s&service=%s", query, wf_url_escape(arena, service, ""));
    const wf_credentials *who = &registry->credentials;
    if (!who->identity_token)
        return request_for(
            registry, wf_format(arena, "%s%c%s", realm, strchr(realm, '?') ? '&' : '?', query),
            (wf_http_request){.user = who->username, .password = who->password, .retries = retries});
    wf_value *headers = wf_object(arena);
    wf_set_text(arena, headers, "Content-Type", "application/x-www-form-urlencoded");
    const char *form = wf_format(arena, "%s&client_id=wfrun&grant_type=refresh_token&refresh_token=%s", query,
                                 wf_url_escape(arena, who->identity_token, ""));
    return request_for(registry, realm,
                       (wf_http_request){.method = "POST",
                                         .secret_body = true,
                                         .headers = headers,
                                         .body = wf_http_body_text(wf_span_of(form)),
                                         .retries = retries});
}

static int fetch_token(wf_registry *registry, const wf_value *challenge, int retries, wf_error *err)
{
    WF_TRY(check_realm(registry, wf_text_at(challenge, "realm"), err));
    wf_http_request request = token_request(registry, challenge, retries);
    wf_http_response response;
    WF_TRY(wf_http_send(&response, registry->arena, &request, err));
    WF_TRY(check(registry, &response, err));
    const wf_value *answer;
    if (wf_json_parse(&answer, registry->arena, response.body, 0, err) < 0)
        answer = NULL;
    registry->token = wf_text_at(answer, "token");
    if (!*registry->token)
        registry->token = wf_text_at(answer, "access_token");
    if (!*registry->token)
        return wf_fail(err, WF_EINVAL, "%s gave no token", wf_url_shown(registry->arena, request.url));
    return WF_OK;
}

/* Returns whether a response came from the registry itself. A server that it has redirected to may not ask
 * for credentials. */
static bool is_own_answer(const wf_registry *registry, const wf_http_response *response)
{
    wf_url own, answering;
    wf_error ignored;
    return wf_url_parse(&own, registry->arena, NULL, registry->base, &ignored) == 0 &&
           wf_url_parse(&answering, registry->arena, NULL, response->url, &ignored) == 0 &&
           wf_streq(own.origin, answering.origin);
}

/* Answers a refusal's challenge. Fails with the refusal itself if there is nothing new to try. */
static int log_in(wf_registry *registry, const wf_http_response *refusal, int retries, wf_error *err)
{
    if (!registry->credentials.origin && !registry->searched)
        WF_TRY(wf_credentials_find(&registry->credentials, registry->arena, registry->images,
                                   registry->reference, err));
    registry->searched = true;
    const wf_value *challenges =
        parse_challenges(registry->arena, wf_text_at(refusal->headers, "www-authenticate"));
    if (wf_find(challenges, "bearer"))
        return fetch_token(registry, wf_value_get(challenges, "bearer"), retries, err);
    if (registry->basic || !registry->credentials.username || !wf_find(challenges, "basic"))
        return check(registry, refusal, err);
    registry->basic = true;
    return WF_OK;
}

static int send_request(wf_http_response *out, wf_registry *registry, const char *path,
                        wf_http_request request, wf_error *err)
{
    wf_arena *arena = registry->arena;
    wf_value *headers = wf_object(arena);
    if (wf_starts_with(path, "manifests/"))
        wf_set_text(arena, headers, "Accept", MANIFEST_TYPES);
    if (registry->token)
        wf_set_text(arena, headers, "Authorization", wf_format(arena, "Bearer %s", registry->token));
    else if (registry->basic) {
        request.user = registry->credentials.username;
        request.password = registry->credentials.password;
    }
    request.headers = headers;
    request = request_for(
        registry, wf_format(arena, "%s/v2/%s/%s", registry->base, registry->reference->repository, path),
        request);
    return wf_http_send(out, arena, &request, err);
}

int wf_registry_get(wf_http_response *out, wf_registry *registry, const char *path, wf_http_request request,
                    wf_error *err)
{
    if (!registry->base)
        registry->base = find_base(registry);
    WF_TRY(send_request(out, registry, path, request, err));
    if (out->status == 401 && is_own_answer(registry, out)) {
        WF_TRY(log_in(registry, out, request.retries, err));
        WF_TRY(send_request(out, registry, path, request, err));
    }
    return check(registry, out, err);
}
