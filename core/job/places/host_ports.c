/* The ports of this machine's loopback that a job may reach: those that the user grants, and their proxy's.
 */
#include "container/names.h"
#include "job/internal.h"

/* Where a proxy's URL leads. */
typedef struct proxy {
    const char *host;
    uint16_t port; /* 0 if the URL has none */
    bool is_https;
} proxy;

/* Reads [SCHEME://][USER[:PASSWORD]@]HOST[:PORT][/PATH], and returns whether it is valid. */
static bool read_proxy(proxy *out, wf_arena *arena, const char *url)
{
    const char *scheme_end = strstr(url, "://");
    const char *start = scheme_end ? scheme_end + strlen("://") : url;
    const char *end = start + strcspn(start, "/?#");
    const char *user_end = memrchr(start, '@', (size_t)(end - start));
    if (user_end)
        start = user_end + 1;
    bool is_bracketed = *start == '[';
    start += is_bracketed;
    size_t host_length = strcspn(start, is_bracketed ? "]/?#" : ":/?#");
    const char *colon = memchr(start + host_length, ':', (size_t)(end - start) - host_length);
    uint64_t port = 0;
    if (colon &&
        (!wf_parse_digits((wf_span){colon + 1, (size_t)(end - colon - 1)}, 10, &port) || port > UINT16_MAX))
        return false;
    *out = (proxy){.host = wf_strndup(arena, start, host_length),
                   .port = (uint16_t)port,
                   .is_https = wf_starts_with(url, "https://")};
    return host_length > 0;
}

/* Forwards one port of a proxy on this machine, so that its URL holds in the box too. */
static int forward_proxy_port(wf_forwarder *forwarder, wf_box *box, const wf_local_host *host, uint16_t port,
                              wf_error *err)
{
    wf_endpoint from = {.box = box, .address = host->in_box, .port = port};
    wf_endpoint to = {.address = host->on_machine, .port = port};
    if (wf_streq(host->on_machine, "127.0.0.1")) { /* as `localhost`, it may mean ::1 */
        from.address = NULL;
        to.address = NULL;
    }
    int status = wf_forward(forwarder, WF_TCP, &from, to, err);
    return status == WF_EEXISTS ? WF_OK : status; /* another variable, a grant or a service has it */
}

static int forward_proxy(wf_forwarder *forwarder, wf_arena *arena, wf_box *box, const char *url,
                         wf_error *err)
{
    /* Without a port, curl takes 1080 and most other clients the scheme's own. */
    enum { HTTP_PORT = 80, HTTPS_PORT = 443, CURL_PORT = 1080 };
    proxy named;
    wf_local_host host;
    if (!read_proxy(&named, arena, url) || !wf_is_local_host(&host, arena, named.host))
        return WF_OK;
    if (named.port)
        return forward_proxy_port(forwarder, box, &host, named.port, err);
    if (named.is_https)
        return forward_proxy_port(forwarder, box, &host, HTTPS_PORT, err);
    WF_TRY(forward_proxy_port(forwarder, box, &host, HTTP_PORT, err));
    return forward_proxy_port(forwarder, box, &host, CURL_PORT, err);
}

int wf_forward_host_ports(wf_forwarder *forwarder, wf_arena *arena, wf_box *box, const wf_step_ref *caller,
                          wf_error *err)
{
    const wf_run_config *config = caller->job->config;
    WF_EACH(entry, config->host_ports) {
        uint16_t port = (uint16_t)entry->value->number;
        int status = wf_forward(forwarder, WF_TCP, &(wf_endpoint){.box = box, .port = port},
                                (wf_endpoint){.port = port}, err);
        if (status == WF_EEXISTS)
            wf_job_warn_routinely(
                caller->job, "the port %u leads to the job's service, not to this machine's (--host-port)",
                port);
        else if (status < 0)
            return wf_wrap(err, "--host-port %u", port);
    }
    if (config->net.offline)
        return WF_OK;
    /* These are the user's own variables: one that a workflow sets opens nothing. */
    WF_EACH(variable, config->machine_env) {
        if (wf_word_in(variable->key, WF_PROXY_VARIABLES) &&
            forward_proxy(forwarder, arena, box, wf_value_text(variable->value), err) < 0)
            return wf_wrap(err, "the proxy in %s", variable->key);
    }
    return wf_arena_check(arena, err);
}
